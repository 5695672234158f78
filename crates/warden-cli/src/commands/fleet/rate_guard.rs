//! The `rate-guard` command, which demotes a provider while its weekly limit is near.

use serde_json::json;
use warden_app::{App, rate_guard};

use crate::output::{Done, Failure, say_json, warn};

#[derive(clap::Args)]
pub struct Asked {
    /// Check the limits once, and move agents as needed. This is the default
    #[arg(long, conflicts_with = "status")]
    once: bool,
    /// Print which agents have been moved off a provider, and change nothing
    #[arg(long)]
    status: bool,
    /// Move every agent back to its own models now, and do not move it again before the limit
    /// resets
    #[arg(long, conflicts_with = "status")]
    restore: bool,
    /// Print what would be done, and do nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

/// Runs `rate-guard`. Like the bash tool, it prints one JSON object even without `--json`.
pub async fn run(app: App, asked: Asked) -> Done {
    if asked.status {
        return say_json(&rate_guard::status(&app)?);
    }
    let Some(done) = rate_guard::run(&app, asked.restore).await? else {
        return say_json(&json!({"action": "noop", "alreadyRunning": true}));
    };
    done.warnings.iter().for_each(|warning| warn(warning));
    say_json(&rate_guard::as_json(&done, app.is_dry()))?;
    match done.failed.first() {
        Some((agent, why)) => {
            Err(Failure::Exit(1, format!("{agent} is unchanged, and is tried again: {why}")))
        }
        None => Ok(()),
    }
}
