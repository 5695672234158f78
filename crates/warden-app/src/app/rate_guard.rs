//! The rate guard, which moves a provider to the end of each agent's model chain while its weekly
//! limit is near. It runs as a periodic job and as the `rate-guard` command.

use std::time::Duration;

use serde_json::{Value, json};
use warden_burn::quota::{News, Sample};
use warden_burn::wall::Axis;
use warden_core::time::{after, between};
use warden_core::{Error, Result, Timestamp, async_trait};
use warden_host::files;
use warden_supervisor::{Guarded, Job, Plan, RateLimits, Supervisor};

use super::App;

/// The time to wait after a successful request to the usage endpoint, which answers 429 if it is
/// asked often.
const REQUEST_GAP: Duration = Duration::from_secs(110);

/// The shortest wait after a failed request to the usage endpoint, whose `Retry-After` can be zero.
const SHORTEST_BACKOFF: Duration = Duration::from_mins(15);

const LONGEST_BACKOFF: Duration = Duration::from_hours(6);

/// The periodic job that moves a provider to the end of the model chains while its weekly limit is
/// near.
pub(super) struct RateGuardJob(pub App);

impl RateGuardJob {
    /// Runs the rate guard once, after fetching the weekly usage if the settings allow that.
    async fn look(&self, supervisor: &Supervisor, restores_now: bool) -> Result<Guarded> {
        let app = &self.0;
        let mut guard = app.settings.config.rate_guard.clone();
        guard.quota = Some(app.own_guard().quota_log());
        let asks = app.settings.config.fleet.asks_usage && guard.demotes && !app.is_dry();
        let unknown = if asks { self.ask_for_usage().await.err() } else { None };
        let mut done = guard.look(supervisor, restores_now).await?;
        done.warnings.extend(unknown.map(|fault| format!("the weekly figure is unknown: {fault}")));
        Ok(done)
    }

    /// Fetches the weekly usage from the provider's endpoint, and adds it to the quota log that the
    /// status lines write. It does nothing if the wait after the last request has not passed.
    async fn ask_for_usage(&self) -> Result<()> {
        let app = &self.0;
        let guard = app.own_guard();
        let note = app.folders.state.join("rate-guard/ask-after");
        let due = files::read_text(&note)?.and_then(|text| text.parse::<Timestamp>().ok());
        if due.is_some_and(|due| due > guard.now && between(guard.now, due) <= LONGEST_BACKOFF) {
            return Ok(());
        }
        let login = guard.sessions.login_file().unwrap_or_default();
        let answer =
            warden_services::weekly_usage(&app.settings.config.fleet.usage_url, &login).await;
        let backoff = |fault: &Error| {
            fault.retry_after().unwrap_or_default().clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF)
        };
        files::write(
            &note,
            after(guard.now, answer.as_ref().err().map_or(REQUEST_GAP, backoff))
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
impl Job for RateGuardJob {
    fn plan(&self) -> Plan {
        self.0.settings.config.rate_guard.plan()
    }

    async fn run(&self, supervisor: &Supervisor) -> Result<String> {
        Ok(self.look(supervisor, false).await?.to_string())
    }
}

fn limits_as_json(action: &str, limits: &RateLimits) -> Value {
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

/// The JSON for `rate-guard --status`: which providers are demoted now.
pub fn status(app: &App) -> Result<Value> {
    Ok(limits_as_json("status", &app.observer()?.rate_limits()?))
}

/// Runs the rate guard once. Returns `None` if it is running already. With `restores_now`, every
/// agent gets its original model chain back at once.
pub async fn run(app: &App, restores_now: bool) -> Result<Option<Guarded>> {
    app.ensure_runtime()?;
    let job = RateGuardJob(app.clone());
    if app.is_dry() {
        return job.look(&app.observer()?, restores_now).await.map(Some);
    }
    let supervisor = app.logged_supervisor()?;
    supervisor.perform(&job.plan(), job.look(&supervisor, restores_now)).await
}

/// The JSON that `rate-guard` prints for the result of one run.
pub fn as_json(done: &Guarded, dry_run: bool) -> Value {
    let action = match (done.demoted.is_empty(), done.restored.is_empty()) {
        (false, _) => "demoted",
        (_, false) => "restored",
        _ => "noop",
    };
    let mut result = limits_as_json(action, &done.limits);
    let moved = done.demoted.iter().chain(&done.restored);
    result["changed"] =
        moved.map(|(agent, model)| json!({"agent": agent, "model": model})).collect();
    result["failed"] =
        done.failed.iter().map(|(agent, why)| json!({"agent": agent, "why": why})).collect();
    result["warnings"] = json!(done.warnings);
    result["dryRun"] = dry_run.into();
    result
}
