//! The doctor's checks of the supervisor's own loops, jobs and outbox.

use std::time::Duration;

use warden_config::Setup;
use warden_core::text::shell_word;
use warden_core::time::{apart, roughly};
use warden_core::{Check, Error, ErrorKind, Result};
use warden_supervisor::Supervisor;

use crate::service::Service;

/// The number of waiting outbox items above which the doctor warns. It is more than a bad night
/// leaves behind.
const LONG_BACKLOG: u32 = 100;
/// How long after the service is installed a loop that has never run is only a warning. cron takes
/// up to a minute to start the daemon.
const START: Duration = Duration::from_secs(90);
const LOGS: &str = "session-warden logs";

pub fn checks(setup: &Setup, supervisor: &Supervisor, is_a_service: bool) -> Result<Vec<Check>> {
    let condition = supervisor.condition()?;
    let config = &setup.settings.config;
    let is_new =
        Service(setup).installed_at().is_some_and(|at| apart(at, supervisor.now()) < START);
    let heartbeat = |name: &str, since: Option<Duration>, limit: Duration| {
        let start = if is_a_service {
            "session-warden doctor --fix"
        } else {
            "session-warden install service"
        };
        match since.map(|since| (is_recent(since, limit, setup), roughly(since))) {
            Some((true, age)) => Check::ok(name, format!("it last ran {age} ago")),
            Some((false, age)) => Check::fail(name, format!("it has not run for {age}"), start),
            None if is_new => Check::warn(
                name,
                "it is due to start within a minute",
                "sleep 60 && session-warden doctor",
            ),
            None => Check::fail(name, "it has never run", start),
        }
    };
    let mut checks = vec![heartbeat("scan", condition.since_scan, config.doctor.max_scan_age)];
    let runtimes = supervisor.runtimes();
    if !is_a_service && !runtimes.is_empty() && runtimes.iter().all(|it| it.control().is_none()) {
        checks[0] = Check::ok("scan", "nothing here is rotated, so it needs no daemon");
    } else if !is_a_service && checks[0].fix.is_none() {
        let finding = "none is installed, so session-warden does not start after a reboot";
        checks.insert(0, Check::warn("service", finding, "session-warden install service"));
    }
    if config.supervisor.limits.reap
        && runtimes.iter().any(|runtime| runtime.can_abort(warden_core::policy::Reason::Stall))
    {
        // A pass also ends stalled turns, so a reaper that has never run is only a warning while
        // passes run. All that is lost is the reaper's independence from them.
        let reaper = heartbeat("reap-stalls", condition.since_reap, config.doctor.max_reap_age);
        let is_covered = condition.since_reap.is_none()
            && checks.iter().all(|check| check.status != warden_core::Status::Fail);
        checks.push(match (is_covered, reaper.fix.clone()) {
            (true, Some(fix)) => Check::warn("reap-stalls", reaper.finding, fix),
            _ => reaper,
        });
    }
    for job in supervisor.jobs()?.into_iter().filter(|job| job.plan.name != "doctor") {
        let name = job.plan.name;
        let failed = job.last.filter(|last| last.failed && job.next.is_some());
        checks.extend(failed.map(|last| {
            Check::warn(
                "jobs",
                format!("{name} failed: {}", last.result),
                format!("session-warden {name}"),
            )
        }));
    }

    let waiting = format!("items waiting: {}", condition.waiting);
    checks.push(match condition.failing {
        0 if condition.waiting > LONG_BACKLOG => Check::warn("outbox", waiting, LOGS),
        0 => Check::ok("outbox", waiting),
        failing => Check::fail("outbox", format!("{waiting}, and {failing} keep failing"), LOGS),
    });
    checks.extend(condition.stalled_stores.iter().map(|(name, fault)| {
        Check::warn("knowledge", format!("pages wait for {name}: {fault}"), "session-warden dream")
    }));
    checks.extend(condition.set_aside.iter().map(|path| {
        let path = shell_word(&path.to_string_lossy()).into_owned();
        Check::warn("store", "a damaged one has been set aside", format!("rm {path}*"))
    }));
    if condition.notifiers.is_empty() {
        let finding =
            "they reach only the log and `history`; Telegram, Discord and webhooks can be set up";
        checks.push(Check::warn("alerts", finding, "session-warden config set webhook_url URL"));
    }
    checks.extend(condition.notifiers.into_iter().map(|(name, fault)| match fault {
        None => Check::ok("alerts", format!("they go to {name}")),
        Some(fault) => Check::fail(
            "alerts",
            format!("{name} does not work: {fault}"),
            "session-warden notify test",
        ),
    }));
    Ok(checks)
}

fn is_recent(since: Duration, limit: Duration, setup: &Setup) -> bool {
    since <= limit.max(setup.settings.config.supervisor.poll_interval * 2)
}

/// Whether the scan loop or the stall reaper has never run, or has not run recently.
pub fn has_stalled_loop(setup: &Setup, supervisor: &Supervisor) -> bool {
    let config = &setup.settings.config.doctor;
    supervisor.condition().is_ok_and(|now| {
        [(now.since_scan, config.max_scan_age), (now.since_reap, config.max_reap_age)]
            .into_iter()
            .any(|(since, limit)| since.is_none_or(|since| !is_recent(since, limit, setup)))
    })
}

pub fn broken_store(fault: &Error) -> Check {
    let fix = match fault.path().map(|path| shell_word(&path.to_string_lossy()).into_owned()) {
        Some(_) if fault.kind() == ErrorKind::Invalid => "session-warden doctor --fix".into(),
        Some(path) => format!("ls -ld {path}"),
        None => "session-warden config".into(),
    };
    Check::fail("store", fault.to_string(), fix)
}
