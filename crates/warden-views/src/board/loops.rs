//! Lists the recurring tasks ("loops") for the board: session-warden's jobs, systemd timers, cron
//! lines and the gateways' jobs.

use std::time::Duration;

use serde_json::{Value, json};
use warden_config::Setup;
use warden_core::{Error, ErrorKind, Recurring, Result, Timestamp};
use warden_extract::redact;
use warden_host::systemd::with_user_bus;
use warden_host::{Command, files, find_program};
use warden_ops::crontab::{self, Crontab};
use warden_supervisor::Supervisor;

use super::Names;
use super::labels::{Label, Labels};

/// The `source` of session-warden's own jobs.
const OWN_JOBS_SOURCE: &str = "session-warden";
/// The agent name that is shown for a task that belongs to no agent on the board.
const DEFAULT_AGENT: &str = "ops";

/// One recurring task, with the scheduler that it was found in.
struct Loop {
    source: String,
    /// The task's name, schedule and run times. The name is the key under which its label is looked
    /// up.
    found: Recurring,
    command: Option<String>,
}

/// The supervisor's own recurring tasks: the scan, and each job that is enabled.
fn ours(supervisor: &Supervisor) -> Result<Vec<Loop>> {
    let poll = supervisor.settings().poll_interval;
    let now = supervisor.now();
    let mut scan = Recurring::new("scan", warden_supervisor::Timing::Every(poll).to_string());
    scan.last = supervisor.condition()?.since_scan.map(|age| warden_core::time::before(now, age));
    scan.next = scan.last.map(|last| warden_core::time::after(last, poll));
    let jobs = supervisor.jobs()?.into_iter().filter(|job| job.next.is_some()).map(|job| {
        let mut found = Recurring::new(job.plan.name, job.plan.timing.to_string());
        found.last = job.last.as_ref().map(|last| last.started);
        found.next = job.next;
        found.has_failed = job.last.is_some_and(|last| last.failed);
        found
    });
    Ok([scan]
        .into_iter()
        .chain(jobs)
        .map(|found| Loop { source: OWN_JOBS_SOURCE.into(), found, command: None })
        .collect())
}

async fn of_systemd(setup: &Setup) -> Result<Vec<Loop>> {
    let env = with_user_bus(&setup.settings.env);
    let Some(program) = find_program("systemctl", &env) else { return Ok(Vec::new()) };
    let list = Command::new(&program, &env).args(["--user", "list-timers", "--output=json"]);
    let output = list.run(Duration::from_secs(10)).await?;
    if output.stderr.contains("Failed to connect to") {
        return Ok(Vec::new());
    }
    let timers: Vec<Value> =
        serde_json::from_str(&output.succeeded("`systemctl list-timers`")?.stdout).map_err(
            |_| Error::new(ErrorKind::Unsupported, "this systemd does not list its timers as JSON"),
        )?;
    let timer = |timer: &Value| {
        let unit = timer["unit"].as_str()?;
        let text = files::read_text(&setup.folders.units_folder().join(unit))
            .ok()
            .flatten()
            .unwrap_or_default();
        let cadence = text.lines().find_map(|line| match line.trim().split_once('=')? {
            ("OnCalendar", times) => Some(times.to_owned()),
            ("OnUnitActiveSec" | "OnUnitInactiveSec", gap) => Some(format!("every {gap}")),
            _ => None,
        });
        let time = |key: &str| {
            Timestamp::from_microsecond(timer[key].as_i64().filter(|micros| *micros > 0)?).ok()
        };
        let mut found =
            Recurring::new(unit.trim_end_matches(".timer"), cadence.unwrap_or_default());
        found.last = time("last");
        found.next = time("next");
        Some(Loop {
            source: "systemd".into(),
            found,
            command: timer["activates"].as_str().map(Into::into),
        })
    };
    Ok(timers.iter().filter_map(timer).collect())
}

async fn of_cron(setup: &Setup, supervisor: &Supervisor, labels: &Labels) -> Result<Vec<Loop>> {
    let Some(crontab) = Crontab::find(setup) else { return Ok(Vec::new()) };
    let now = supervisor.now().to_zoned_datetime(supervisor.time_zone().clone());
    let of_line = |line: &Vec<u8>| {
        let line = String::from_utf8_lossy(line);
        let words = line.split_whitespace().collect::<Vec<_>>();
        let is_named = line.trim_start().starts_with('@');
        let (times, command) = words.split_at_checked(if is_named { 1 } else { 5 })?;
        let times = times.join(" ");
        let next = times.parse::<croner::Cron>().ok()?.find_next_occurrence(&now, false).ok();
        let (run, tag) = command.split_at(
            command.iter().position(|word| word.starts_with('#')).unwrap_or(command.len()),
        );
        let runs = |script: &str| {
            run.iter()
                .any(|word| word.trim_matches(['"', '\'', ';']).rsplit('/').next() == Some(script))
        };
        let pinned = labels
            .iter()
            .find(|(_, label)| label.script.as_deref().is_some_and(runs))
            .map(|(id, _)| id.clone());
        let tag = Some(tag.join(" ").trim_start_matches(['#', ' ']).to_owned())
            .filter(|tag| !tag.is_empty());
        let labelled = tag.clone().filter(|tag| labels.contains_key(tag));
        let mut found = Recurring::new(labelled.or(pinned).or(tag).unwrap_or_default(), times);
        found.next = next.map(|next| next.timestamp());
        Some(Loop { source: "cron".into(), found, command: Some(run.join(" ")) })
    };
    Ok(crontab::split(&crontab.read().await?, |_| true).0.iter().filter_map(of_line).collect())
}

/// The recurring tasks that the board may show, as JSON, and the errors from schedulers that could
/// not be read.
pub async fn loops(
    setup: &Setup,
    supervisor: &Supervisor,
    labels: &Labels,
    names: &Names,
) -> Result<(Value, Vec<Error>)> {
    let (timers, lines) = tokio::join!(of_systemd(setup), of_cron(setup, supervisor, labels));
    let of_gateways = supervisor.runtimes().iter().filter_map(|runtime| {
        let own = |found| Loop { source: runtime.id().to_string(), found, command: None };
        Some(runtime.gateway()?.recurring().map(|all| all.into_iter().map(own).collect()))
    });
    let mut all = ours(supervisor)?;
    let mut faults = Vec::new();
    for found in [timers, lines].into_iter().chain(of_gateways) {
        all.extend(found.map_err(|fault| faults.push(fault)).unwrap_or_default());
    }
    let shown = |Loop { source, found, command }: Loop| {
        let kind = source.split(':').next().unwrap_or_default();
        let is_private = names.audience.is_private;
        let label = labels.get(&found.name).filter(|label| {
            !found.name.is_empty() && label.source.as_ref().is_none_or(|own| own == kind)
        });
        let Label { label, agent, cadence, public, desc, log, .. } =
            label.cloned().unwrap_or_default();
        let is_public = public.unwrap_or(source == OWN_JOBS_SOURCE);
        (is_public || is_private).then_some(())?;
        let agent = agent
            .filter(|name| names.audience.shows(name))
            .or_else(|| names.of(&source, found.agent.as_deref()?));
        let mut entry = json!({
            "id": found.name,
            "label": label.unwrap_or(found.name),
            "desc": desc,
            "agent": agent.unwrap_or(DEFAULT_AGENT.into()),
            "source": kind,
            "cadence": cadence.unwrap_or(found.cadence),
            "lastRun": found.last.or_else(|| files::modified(&setup.settings.env.expand(&log?))),
            "nextRun": found.next,
            "failed": found.has_failed,
            "public": is_public,
        });
        if is_private {
            entry["command"] = json!(command.as_deref().map(redact));
        }
        Some(entry)
    };
    Ok((
        json!({"generatedAt": supervisor.now(), "private": names.audience.is_private, "loops": all.into_iter().filter_map(shown).collect::<Vec<_>>()}),
        faults,
    ))
}
