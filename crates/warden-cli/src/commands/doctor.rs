//! The `doctor` command, which checks the installation and can make safe repairs.

use serde_json::json;
use warden_app::App;
use warden_app::commands::doctor;
use warden_core::Result;
use warden_ops::doctor::Report;

use crate::output::{BOLD, Done, Failure, say_changes, say_checks, say_in, say_json};

#[derive(clap::Args)]
pub struct Asked {
    /// Send an alert if a check fails
    #[arg(long)]
    alert: bool,
    /// First make the safe repairs: make files with secrets private, move a damaged database aside,
    /// and reinstall or restart the service
    #[arg(long)]
    fix: bool,
    /// Say what --fix would repair, and send nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// Check only whether a fresh Claude Code session could continue the work in this folder
    #[arg(long, conflicts_with_all = ["alert", "fix"])]
    pub resume: bool,
    /// Like --resume, but also test the handoff on a model that has never seen the session
    #[arg(long, conflicts_with_all = ["alert", "fix"])]
    pub cold: bool,
    #[command(flatten)]
    pub which: super::own::Which,
}

pub async fn run(app: Result<App>, asked: &Asked, json: bool) -> Done {
    let (report, repairs, dry_run) = match app.map(|app| app.dry(asked.dry_run)) {
        Ok(app) => {
            let repairs = if asked.fix { doctor::repair(&app).await } else { Vec::new() };
            (doctor::examine(&app, asked.alert && !app.is_dry()).await, repairs, app.is_dry())
        }
        Err(error) => (doctor::broken_settings(&error), Vec::new(), false),
    };
    match json {
        true => say_json(
            &json!({"healthy": report.is_healthy(), "checks": report.0, "repairs": repairs}),
        )?,
        false => print(&report, &repairs, dry_run)?,
    }
    if report.is_healthy() { Ok(()) } else { Err(Failure::Exit(1, String::new())) }
}

fn print(report: &Report, repairs: &[String], dry_run: bool) -> Done {
    repairs.first().map(|_| say_changes(repairs, dry_run)).transpose()?;
    say_checks(&report.0)?;
    say_in(BOLD, &report.to_string())
}
