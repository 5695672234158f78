//! The `oversee` command, which keeps a status file about the subagents up to date.

use std::time::Duration;

use serde_json::Value;
use warden_app::App;
use warden_app::commands::oversee;
use warden_config::length;
use warden_core::Result;

use crate::output::{Done, say};

#[derive(clap::Args)]
pub struct Asked {
    /// Count the changed files in this folder
    #[arg(long, value_name = "FOLDER")]
    workdir: Option<String>,
    /// How many seconds pass between two checks [default: 180]
    #[arg(long, value_name = "SECONDS", value_parser = interval)]
    interval: Option<Duration>,
    /// Report a subagent as stuck after this many checks without progress [default: 4]
    #[arg(long, value_name = "CYCLES", value_parser = clap::value_parser!(u64).range(1..))]
    max_stale: Option<u64>,
    /// Say aloud when a subagent has gone quiet or is stuck
    #[arg(long)]
    voice: bool,
    /// Check once, and exit
    #[arg(long)]
    once: bool,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let is_sensible = |length: &Duration| (1..=86_400).contains(&length.as_secs());
    length(text)
        .filter(is_sensible)
        .ok_or("it must be a time from a second to a day, such as 180 or 3m")
}

pub async fn run(mut app: App, asked: Asked, json: bool) -> Done {
    app.ensure_runtime()?;
    let config = &mut app.settings.config.overseer;
    config.workdir = asked.workdir.unwrap_or(std::mem::take(&mut config.workdir));
    config.interval = asked.interval.unwrap_or(config.interval);
    config.max_stale = asked.max_stale.unwrap_or(config.max_stale);
    let show = |status: &Value, details: &[Value]| {
        say(&if json { status.to_string() } else { summary(status, details) })
    };
    oversee::run(&app, asked.once, asked.voice, show).await
}

fn summary(status: &Value, details: &[Value]) -> String {
    let count = |state: &str| {
        format!("{} {state}", details.iter().filter(|one| one["status"] == state).count())
    };
    let counts = ["active", "idle", "warning", "stuck"].map(count).join(", ");
    let changed = &status["filesystem"]["changes_since_last"];
    format!("cycle {}: subagents {counts}; {changed} files changed", status["cycle"])
}
