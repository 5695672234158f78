//! `doctor`: checking the installation, and making the safe repairs.

use std::fmt;

use warden_core::text::shell_word;
use warden_core::{Check, Error, ErrorKind};
use warden_ops::doctor::Report;
use warden_supervisor::Job;

use crate::app::App;

/// Makes the safe repairs of `doctor --fix`, and returns a description of each.
pub async fn repair(app: &App) -> Vec<String> {
    let mut repairs = set_damaged_stores_aside(app);
    match app.doctor().repair(app.inspector().ok().as_ref(), app.is_dry()).await {
        Ok(made) => repairs.extend(made),
        Err(error) => app.warn(&error.to_string()),
    }
    repairs
}

/// A report whose only check is the failure to load the settings. Nothing else can be checked
/// without them.
pub fn broken_settings(error: &Error) -> Report {
    let file = error.path().map(|path| shell_word(&path.to_string_lossy()).into_owned());
    let fix = file.map_or("env | grep WARDEN_".into(), |file| format!("$EDITOR {file}"));
    Report(vec![Check::fail("settings", error.to_string(), fix)])
}

/// Replaces a damaged store with a new one, and returns a description of the repair. It only has to
/// check the stores with a writable supervisor, which sets a damaged one aside by itself.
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

/// Runs every check. With `alerts`, a failure is also sent as an alert.
pub async fn examine(app: &App, alerts: bool) -> Report {
    let doctor = app.doctor();
    let supervisor = if alerts { app.supervisor() } else { app.inspector() };
    let report = doctor.examine(supervisor.as_ref()).await;
    if !alerts {
        return report;
    }
    app.start_log();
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
