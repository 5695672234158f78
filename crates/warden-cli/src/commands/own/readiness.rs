//! `doctor --resume`, which checks whether a fresh session could continue the work.

use serde_json::json;
use warden_app::App;
use warden_app::commands::readiness;

use super::Which;
use crate::output::{BOLD, Done, Failure, say, say_checks, say_in, say_json};

pub async fn run(app: App, which: &Which, is_cold: bool, json: bool) -> Done {
    let (report, answer) = readiness::check(&app, which.session.as_deref(), is_cold).await?;
    if json {
        say_json(
            &json!({"resumable": report.is_healthy(), "checks": report.0, "coldRead": answer}),
        )?;
    } else {
        answer.iter().try_for_each(|answer| {
            say(&format!("A model that has only the handoff says:\n\n{answer}\n"))
        })?;
        say_checks(&report.0)?;
        say_in(BOLD, if report.is_healthy() { "RESUMABLE" } else { "NOT RESUMABLE" })?;
    }
    if report.is_healthy() { Ok(()) } else { Err(Failure::Exit(1, String::new())) }
}
