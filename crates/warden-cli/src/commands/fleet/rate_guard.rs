//! `rate-guard`, and its job.

use std::time::Duration;

use serde_json::{Value, json};
use warden_burn::quota::{News, Sample};
use warden_burn::wall::Axis;
use warden_core::time::{after, between};
use warden_core::{Error, Result, Timestamp, async_trait};
use warden_host::files;
use warden_supervisor::{Guarded, Job, Plan, RateLimits, Supervisor};

use crate::app::App;
use crate::logging;
use crate::output::{Done, Failure, say_json, warn};

/// The endpoint answers 429 to those who ask often, and can name a wait of zero.
const BETWEEN_ASKINGS: Duration = Duration::from_secs(110);
const AFTER_A_FAILURE: Duration = Duration::from_mins(15);
const LONGEST_REST: Duration = Duration::from_hours(6);

#[derive(clap::Args)]
pub struct Asked {
    /// Look once, and change what is due. It is the default
    #[arg(long, conflicts_with = "status")]
    once: bool,
    /// Print what is demoted, and change nothing
    #[arg(long)]
    status: bool,
    /// Give every agent its own chain back now, until the limit's reset
    #[arg(long, conflicts_with = "status")]
    restore: bool,
    /// Print what would be done, and do nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

pub struct Guarding(pub App);

impl Guarding {
    async fn look(&self, supervisor: &Supervisor, restores_now: bool) -> Result<Guarded> {
        let (app, mut guard) = (&self.0, self.0.settings.config.rate_guard.clone());
        guard.quota = Some(app.own_guard().quota_log());
        let asks = app.settings.config.fleet.asks_usage && guard.demotes && !app.is_dry();
        let unknown = if asks { self.ask_for_usage().await.err() } else { None };
        let mut done = guard.look(supervisor, restores_now).await?;
        done.warnings.extend(unknown.map(|fault| format!("the weekly figure is unknown: {fault}")));
        Ok(done)
    }

    /// Adds the endpoint's figure to the quota that the status lines record.
    async fn ask_for_usage(&self) -> Result<()> {
        let (app, guard, note) =
            (&self.0, self.0.own_guard(), self.0.folders.state.join("rate-guard/ask-after"));
        let due = files::read_text(&note)?.and_then(|text| text.parse::<Timestamp>().ok());
        if due.is_some_and(|due| due > guard.now && between(guard.now, due) <= LONGEST_REST) {
            return Ok(());
        }
        let login = guard.claude_home().join(".credentials.json");
        let answer =
            warden_services::weekly_usage(&app.settings.config.fleet.usage_url, &login).await;
        let rest = |fault: &Error| {
            fault.retry_after().unwrap_or_default().clamp(AFTER_A_FAILURE, LONGEST_REST)
        };
        files::write(
            &note,
            after(guard.now, answer.as_ref().err().map_or(BETWEEN_ASKINGS, rest))
                .to_string()
                .as_bytes(),
        )?;
        let mut sample =
            answer.map(|(used, resets_at)| Sample::new(Axis::SevenDay, used, resets_at))?;
        sample.is_fresh = true;
        guard.quota_log_for(&[sample]).add(guard.now, &[News::Sample(sample)])
    }
}

#[async_trait]
impl Job for Guarding {
    fn plan(&self) -> Plan {
        self.0.settings.config.rate_guard.plan()
    }

    async fn run(&self, supervisor: &Supervisor) -> Result<String> {
        Ok(self.look(supervisor, false).await?.to_string())
    }
}

fn standing(action: &str, limits: &RateLimits) -> Value {
    let active = limits.active.first().map(|first| {
        let mut active = json!(first);
        active["demoted"] = json!(limits.demoted().collect::<Vec<_>>());
        active["handoffFailed"] =
            json!(limits.failed().map(|(agent, _)| agent).collect::<Vec<_>>());
        active
    });
    let last = limits.ended.last().map(|ended| json!({"provider": ended.provider, "at": ended.since, "demotionResetsAt": ended.resets_at}));
    json!({"action": action, "active": active, "limited": limits.active, "stillDemoted": limits.demoted().collect::<Vec<_>>(), "lastRestored": last})
}

/// As in the bash tool, the output is always one JSON object.
pub async fn run(app: App, asked: Asked) -> Done {
    if asked.status {
        return say_json(&standing("status", &app.observer()?.rate_limits()?));
    }
    app.ensure_runtime()?;
    let job = Guarding(app.clone());
    let done = if app.is_dry() {
        Some(job.look(&app.observer()?, asked.restore).await?)
    } else {
        logging::start(Some(app.settings.log.clone()), false);
        let supervisor = app.supervisor()?;
        supervisor.perform(&job.plan(), job.look(&supervisor, asked.restore)).await?
    };
    let Some(done) = done else {
        return say_json(&json!({"action": "noop", "alreadyRunning": true}));
    };
    let action = match (done.demoted.is_empty(), done.restored.is_empty()) {
        (false, _) => "demoted",
        (_, false) => "restored",
        _ => "noop",
    };
    let (mut result, moved) =
        (standing(action, &done.limits), done.demoted.iter().chain(&done.restored));
    result["changed"] =
        moved.map(|(agent, model)| json!({"agent": agent, "model": model})).collect();
    result["failed"] =
        done.failed.iter().map(|(agent, why)| json!({"agent": agent, "why": why})).collect();
    (result["warnings"], result["dryRun"]) = (json!(done.warnings), app.is_dry().into());
    done.warnings.iter().for_each(|warning| warn(warning));
    say_json(&result)?;
    match done.failed.first() {
        Some((agent, why)) => {
            Err(Failure::Exit(1, format!("{agent} is unchanged, and is tried again: {why}")))
        }
        None => Ok(()),
    }
}
