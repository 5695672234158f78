use std::time::{Duration, Instant};

use adapter_openclaw::OpenClaw;
use serde_json::json;
use warden_core::time::between;
use warden_core::{Activity, Result, Runtime, SessionState};

use crate::app::App;
use crate::args::Wiring;
use crate::output::{Done, say, say_json, warn};

const QUIET_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub enum Direction {
    In,
    Out,
}

pub async fn run(app: &App, direction: Direction, asked: &Wiring, json: bool) -> Done {
    app.ensure_runtime()?;
    let (dry_run, mut changes) = (asked.dry_run || app.is_dry(), Vec::new());
    for runtime in app.homes.iter().cloned().map(OpenClaw::new) {
        let Some(wiring) = runtime.wiring() else { continue };
        let apply = |dry_run| match direction {
            Direction::In => wiring.install(dry_run),
            Direction::Out => wiring.uninstall(dry_run),
        };
        let mut made = apply(true)?;
        if !dry_run && !made.is_empty() {
            wait_for_quiet(&runtime, app).await?;
            made = apply(false)?;
        }
        for change in made {
            if !json {
                say(&format!("{}: {change}", if dry_run { "would" } else { "done" }))?;
            }
            changes.push(change);
        }
    }
    match direction {
        _ if json => say_json(&json!({"changes": changes, "dryRun": dry_run})),
        _ if changes.is_empty() => say("Nothing needed changing."),
        Direction::In if !dry_run => {
            say("A running gateway loads the plugin by itself. Next: `session-warden run`")
        }
        _ => Ok(()),
    }
}

/// A gateway reloads all its plugins for this, and a turn that is under way can lose its reply.
async fn wait_for_quiet(runtime: &dyn Runtime, app: &App) -> Result<()> {
    let stall = app.settings.config.supervisor.limits.stall;
    let works = |chat: &SessionState| {
        chat.activity == Activity::Running && between(chat.updated_at, app.now()) < stall
    };
    let mut waiting_since = None;
    while runtime.list_sessions().await?.sessions.iter().any(works) {
        let since = *waiting_since.get_or_insert_with(|| {
            warn("waiting up to a minute for running turns to end");
            Instant::now()
        });
        if since.elapsed() > QUIET_WAIT {
            warn(
                "a turn is still running, and may lose its reply when the gateway reloads its plugins",
            );
            break;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}
