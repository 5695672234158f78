//! `jobs`: when each periodic job runs, and turning one on or off.

use std::time::Duration;

use warden_core::time::{after, before};
use warden_core::{Error, ErrorKind, Result, Timestamp};
use warden_supervisor::{JobReport, Timing};

use crate::app::App;

/// The daemon's built-in loops, which `jobs` lists beside the jobs, each with the setting that
/// controls it.
const LOOPS: [(&str, &str); 4] = [
    ("scan", "poll_seconds"),
    ("reap-stalls", "reap_enabled"),
    ("context-sync", "context_sync_seconds"),
    ("meter", "burn_enabled"),
];

/// One row of the `jobs` listing: a periodic job, or one of the daemon's built-in loops.
pub struct Row {
    /// The name of the job or loop.
    pub name: String,
    /// The schedule.
    pub timing: Timing,
    /// When the last run started.
    pub last: Option<Timestamp>,
    /// When the next run is due, or `None` if the job is turned off.
    pub next: Option<Timestamp>,
    /// Whether the last run failed.
    pub failed: bool,
    /// The message that the last run ended with.
    pub result: String,
}

impl From<JobReport> for Row {
    fn from(JobReport { plan, last, next, .. }: JobReport) -> Self {
        let started = last.as_ref().map(|last| last.started);
        let failed = last.as_ref().is_some_and(|last| last.failed);
        let result = last
            .map(|last| last.ended.map_or("it is running, or was cut off".into(), |_| last.result));
        Self {
            name: plan.name,
            timing: plan.timing,
            last: started,
            next,
            failed,
            result: result.unwrap_or_default(),
        }
    }
}

/// The rows of the `jobs` listing: the daemon's built-in loops, and then the periodic jobs.
pub fn rows(app: &App) -> Result<Vec<Row>> {
    let supervisor = app.inspector()?;
    let now = app.now();
    let condition = supervisor.condition()?;
    let settings = supervisor.settings();
    let poll = settings.poll_interval;
    let scanned = condition.since_scan;
    let paces: [(Duration, _, _); 4] = [
        (poll, scanned, true),
        (poll, condition.since_reap, settings.limits.reap),
        (settings.sync_interval, scanned, !settings.sync_interval.is_zero()),
        (poll, scanned, settings.meter),
    ];
    let loops = LOOPS.iter().zip(paces).map(|((name, _), (pace, since, is_on))| {
        let last = since.filter(|_| is_on).map(|since| before(now, since));
        let next = is_on.then(|| last.map_or(now, |last| after(last, poll)));
        Row {
            name: (*name).into(),
            timing: Timing::Every(pace),
            last,
            next,
            failed: false,
            result: String::new(),
        }
    });
    Ok(loops.chain(supervisor.jobs()?.into_iter().map(Row::from)).collect())
}

/// Turns the job `name` on or off, by editing `jobs_enabled` and `jobs_disabled` in `config.toml`.
pub fn switch(app: &App, name: &str, on: bool) -> Result<()> {
    let rows = rows(app)?;
    if let Some((_, setting)) = LOOPS.iter().find(|(own, _)| *own == name) {
        let error = Error::new(
            ErrorKind::Invalid,
            format!("{name} is a fixed part of `run`, and not a job that can be switched"),
        );
        return Err(error.remedy(format!("The setting {setting} controls it")));
    } else if !rows.iter().any(|row| row.name == name) {
        let error = Error::new(ErrorKind::NotFound, format!("there is no job {name}"));
        return Err(error.remedy("`session-warden jobs` lists them"));
    }
    let now = &app.settings.config.supervisor;
    for (key, list, holds_it) in
        [("jobs_enabled", &now.enabled_jobs, on), ("jobs_disabled", &now.disabled_jobs, !on)]
    {
        let others = list.iter().map(String::as_str).filter(|other| *other != name);
        let new: Vec<_> = others.chain(holds_it.then_some(name)).collect();
        if new.len() != list.len() {
            app.set(key, &new.join(" "))?;
        }
    }
    Ok(())
}
