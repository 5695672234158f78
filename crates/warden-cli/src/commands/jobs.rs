use std::time::Duration;

use anstyle::Style;
use serde_json::json;
use warden_core::time::{after, before};
use warden_core::{Error, ErrorKind, Result, Timestamp};
use warden_ops::settings;
use warden_supervisor::{JobReport, Timing};

use crate::app::App;
use crate::output::{Done, RED, Table, local_time, say, say_json};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show each job's last and next run
    List,
    /// Have `run` do a job at its times
    Enable { name: String },
    /// Have `run` leave a job out
    Disable { name: String },
}

/// The loops of `run`, each with the setting that governs it.
const LOOPS: [(&str, &str); 4] = [
    ("scan", "poll_seconds"),
    ("reap-stalls", "reap_enabled"),
    ("context-sync", "context_sync_seconds"),
    ("meter", "burn_enabled"),
];

struct Row {
    name: String,
    timing: Timing,
    last: Option<Timestamp>,
    next: Option<Timestamp>,
    failed: bool,
    result: String,
}

impl From<JobReport> for Row {
    fn from(JobReport { plan, last, next, .. }: JobReport) -> Self {
        let (started, failed) =
            (last.as_ref().map(|last| last.started), last.as_ref().is_some_and(|last| last.failed));
        let result =
            last.map(|last| last.ended.map_or("it runs, or was cut off".into(), |_| last.result));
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

fn rows(app: &App) -> Result<Vec<Row>> {
    let (supervisor, now) = (app.inspector()?, app.now());
    let (condition, settings) = (supervisor.condition()?, supervisor.settings());
    let (poll, scanned) = (settings.poll_interval, condition.since_scan);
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

pub fn run(app: &App, action: Option<Action>, json: bool) -> Done {
    let rows = rows(app)?;
    match action.unwrap_or(Action::List) {
        Action::Enable { name } => switch(app, &rows, &name, true, json),
        Action::Disable { name } => switch(app, &rows, &name, false, json),
        Action::List if json => {
            let each = rows.iter().map(|row| {
                json!({"name": row.name, "schedule": row.timing.to_string(), "enabled": row.next.is_some(),
                    "lastRun": row.last, "nextRun": row.next, "failed": row.failed, "result": row.result})
            });
            say_json(&json!({"jobs": each.collect::<Vec<_>>()}))
        }
        Action::List => {
            let mut table = Table::new(&["JOB", "SCHEDULE", "LAST RUN", "NEXT RUN", "RESULT"]);
            for row in &rows {
                let next = match row.next {
                    Some(next) if next <= app.now() => "due".into(),
                    next => next.map_or("off".into(), local_time),
                };
                let (last, timing) =
                    (row.last.map_or("never".into(), local_time), row.timing.to_string());
                table.row(
                    if row.failed { RED } else { Style::new() },
                    &[&row.name, &timing, &last, &next, &row.result],
                );
            }
            table.print()
        }
    }
}

fn switch(app: &App, rows: &[Row], name: &str, on: bool, json: bool) -> Done {
    if let Some((_, setting)) = LOOPS.iter().find(|(own, _)| *own == name) {
        let error =
            Error::new(ErrorKind::Invalid, format!("{name} is a loop of `run`, and no job"));
        return Err(error.remedy(format!("The setting {setting} governs it")).into());
    } else if !rows.iter().any(|row| row.name == name) {
        let error = Error::new(ErrorKind::NotFound, format!("there is no job {name}"));
        return Err(error.remedy("`session-warden jobs` lists them").into());
    }
    let now = &app.settings.config.supervisor;
    for (key, list, holds_it) in
        [("jobs_enabled", &now.enabled_jobs, on), ("jobs_disabled", &now.disabled_jobs, !on)]
    {
        let others = list.iter().map(String::as_str).filter(|other| *other != name);
        let new: Vec<_> = others.chain(holds_it.then_some(name)).collect();
        if new.len() != list.len() {
            settings::set(&app.folders.config_file(), key, &new.join(" "))?;
        }
    }
    match json {
        true => say_json(&json!({"name": name, "enabled": on})),
        false => say(&format!("{name} is {}.", if on { "enabled" } else { "disabled" })),
    }
}
