use std::fmt;

use serde_json::json;
use warden_core::{Check, Error, ErrorKind, Result};
use warden_ops::doctor::Report;
use warden_supervisor::Job;

use crate::app::App;
use crate::logging;
use crate::output::{BOLD, Done, Failure, say_changes, say_checks, say_in, say_json, warn};

#[derive(clap::Args)]
pub struct Asked {
    /// Send an alert if a check fails
    #[arg(long)]
    alert: bool,
    /// First make the safe repairs: close secrets to other users, set a damaged store aside, and put the service back or restart it
    #[arg(long)]
    fix: bool,
    /// Say what --fix would repair, and send nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// Check only whether a fresh Claude Code session could continue the work in this folder
    #[arg(long, conflicts_with_all = ["alert", "fix"])]
    pub resume: bool,
    /// The same, and try the handoff on a model that has never seen the session
    #[arg(long, conflicts_with_all = ["alert", "fix"])]
    pub cold: bool,
    #[command(flatten)]
    pub which: super::claude::Which,
}

pub async fn run(app: Result<App>, asked: &Asked, json: bool) -> Done {
    let (report, repairs, dry_run) = match app.map(|app| app.dry(asked.dry_run)) {
        Ok(app) => {
            let mut rebuilt = if asked.fix { set_damaged_stores_aside(&app) } else { Vec::new() };
            let (doctor, inspector) = (app.doctor(), app.inspector().ok());
            let repairs = if asked.fix {
                doctor.mend(inspector.as_ref(), app.is_dry()).await
            } else {
                Ok(Vec::new())
            };
            rebuilt.extend(repairs.map_err(|fault| warn(&fault.to_string())).unwrap_or_default());
            (examine(&app, asked.alert && !app.is_dry()).await, rebuilt, app.is_dry())
        }
        Err(fault) => {
            let file = fault
                .path()
                .map(|path| warden_core::text::shell_word(&path.to_string_lossy()).into_owned());
            let fix = file.map_or("env | grep WARDEN_".into(), |file| format!("$EDITOR {file}"));
            (Report(vec![Check::fail("settings", fault.to_string(), fix)]), Vec::new(), false)
        }
    };
    match json {
        true => say_json(
            &json!({"healthy": report.is_healthy(), "checks": report.0, "repairs": repairs}),
        )?,
        false => print(&report, &repairs, dry_run)?,
    }
    if report.is_healthy() { Ok(()) } else { Err(Failure::Exit(1, String::new())) }
}

/// A supervisor that may write does that as soon as it finds the damage.
fn set_damaged_stores_aside(app: &App) -> Vec<String> {
    let fault = app.observer().and_then(|observer| observer.check_stores()).err();
    let damaged = fault.iter().filter(|fault| fault.kind() == ErrorKind::Invalid);
    let repair = |fault: &Error| {
        if !app.is_dry() {
            let _ = app.meter().and_then(|supervisor| supervisor.check_stores());
        }
        Some(format!("set {} aside, and keep what can be read", fault.path()?.display()))
    };
    damaged.filter_map(repair).collect()
}

async fn examine(app: &App, alerts: bool) -> Report {
    let doctor = app.doctor();
    let supervisor = if alerts { app.supervisor() } else { app.inspector() };
    let report = doctor.examine(supervisor.as_ref()).await;
    if !alerts {
        return report;
    }
    logging::start(Some(app.settings.log.clone()), false);
    let told = async {
        let supervisor = supervisor?;
        let told = async {
            doctor.alert(&supervisor, &report).await.map(|()| &report as &(dyn fmt::Display + Sync))
        };
        supervisor.perform(&doctor.plan(), told).await
    };
    if told.await.is_err() && !report.is_healthy() {
        app.alert_without_store(&report.as_alert()).await;
    }
    report
}

fn print(report: &Report, repairs: &[String], dry_run: bool) -> Done {
    repairs.first().map(|_| say_changes(repairs, dry_run)).transpose()?;
    say_checks(&report.0)?;
    say_in(BOLD, &report.to_string())
}
