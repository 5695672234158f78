use adapter_openclaw::OpenClaw;
use serde_json::json;
use warden_core::Runtime;

use crate::app::App;
use crate::args::Wiring;
use crate::output::{Done, say, say_json};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    In,
    Out,
}

pub fn run(app: &App, asked: &Wiring, direction: Direction, json: bool) -> Done {
    app.ensure_runtime()?;
    let (dry_run, mut changes) = (asked.dry_run || app.is_dry(), Vec::new());
    for runtime in app.homes.iter().cloned().map(OpenClaw::new) {
        let Some(wiring) = runtime.wiring() else { continue };
        let made = if direction == Direction::In {
            wiring.install(dry_run)
        } else {
            wiring.uninstall(dry_run)
        }?;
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
