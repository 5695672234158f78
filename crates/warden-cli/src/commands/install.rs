use std::time::{Duration, Instant};

use serde_json::json;
use warden_core::time::between;
use warden_core::{Activity, Error, ErrorKind, Result, Runtime, SessionState};

use crate::app::App;
use crate::args::{Target, Wiring};
use crate::output::{Done, last_of, say, say_json, warn};

const QUIET_WAIT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    In,
    Out,
}

pub async fn run(app: &App, direction: Direction, asked: &Wiring, json: bool) -> Done {
    let (kind, missing) = match asked.target {
        Some(Target::Openclaw) => {
            (Some("openclaw"), "no OpenClaw was found in ~/.openclaw or OPENCLAW_STATE_DIR")
        }
        Some(Target::Hermes) => {
            (Some("hermes"), "no Hermes was found in ~/.hermes, ~/.hermes-* or HERMES_HOME")
        }
        None => {
            (None, "neither OpenClaw nor Hermes was found, and Claude Code needs nothing installed")
        }
    };
    let mut runtimes = app.runtimes();
    runtimes.retain(|runtime| {
        runtime.wiring().is_some() && kind.is_none_or(|kind| kind == runtime.id().kind())
    });
    if runtimes.is_empty() {
        return Err(Error::new(ErrorKind::NotFound, missing).into());
    }

    let dry_run = asked.dry_run || app.is_dry();
    let (mut changes, mut advice, mut faults) = (Vec::new(), Vec::new(), Vec::new());
    for (runtime, wiring) in
        runtimes.iter().filter_map(|runtime| Some((runtime, runtime.wiring()?)))
    {
        let apply = |dry_run| match direction {
            Direction::In => wiring.install(dry_run),
            Direction::Out => wiring.uninstall(dry_run),
        };
        let mut made = apply(true);
        if !dry_run && made.as_ref().is_ok_and(|planned| !planned.is_empty()) {
            if wiring.disturbs_turns() {
                wait_for_quiet(&**runtime, app).await?;
            }
            made = apply(false);
        }
        let made = made.map_err(|fault| faults.push(fault)).unwrap_or_default();
        if direction == Direction::In && !made.is_empty() {
            let unsaid: Vec<_> =
                wiring.advice().into_iter().filter(|line| !advice.contains(line)).collect();
            advice.extend(unsaid);
        }
        changes.extend(made);
    }

    if changes.is_empty() && !faults.is_empty() {
        return last_of(faults);
    } else if json {
        say_json(&json!({"changes": changes, "advice": advice, "dryRun": dry_run}))?;
    } else if changes.is_empty() {
        say("Nothing needed changing.")?;
    } else {
        changes.iter().try_for_each(|change| {
            say(&format!("{}: {change}", if dry_run { "would" } else { "done" }))
        })?;
        advice.iter().try_for_each(|line| say(line))?;
        if direction == Direction::In && !dry_run {
            say("Next: `session-warden run`")?;
        }
    }
    last_of(faults)
}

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
