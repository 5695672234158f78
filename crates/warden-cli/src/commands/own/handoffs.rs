//! The commands for a person's own handoffs: `note --next`, `seal`, and `restore` of a
//! git checkpoint.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use warden_app::{App, here};
use warden_core::{Error, ErrorKind};
use warden_guard::{Restored, SavedHandoff};

use super::Which;
use crate::output::{Done, say, say_json, warn};

#[derive(clap::Args)]
pub struct Intent {
    /// Write the next step into your session's handoff. Give "" to remove it
    #[arg(long, value_name = "STEP", allow_hyphen_values = true)]
    pub next: Option<String>,
    /// Write the goal of the work into your session's handoff. Give "" to remove it
    #[arg(long, value_name = "GOAL", allow_hyphen_values = true)]
    pub objective: Option<String>,
    /// Mark an open item in your session's handoff as done, by its id, such as o-1a2b3c4d
    #[arg(long, value_name = "ID")]
    done: Vec<String>,
    #[command(flatten)]
    which: Which,
}

pub fn as_json(saved: &SavedHandoff) -> Value {
    let handoff = &saved.handoff;
    json!({
        "session": saved.session,
        "at": saved.at,
        "handoff": handoff.full_text_at.as_ref().map(|path| path.to_string_lossy()),
        "next": handoff.next_step(),
        "objective": handoff.goal,
        "checkpoint": saved.checkpoint(),
        "leftOut": saved.left_out(),
    })
}

fn file_of(saved: &SavedHandoff) -> String {
    saved.handoff.full_text_at.as_ref().map(|path| path.display().to_string()).unwrap_or_default()
}

/// Records `--next`, `--objective` and `--done` in the session's handoff. Returns the output both
/// as JSON and as text, or `None` if none of those flags was given.
pub fn note(app: &App, intent: &Intent) -> warden_core::Result<Option<(Value, String)>> {
    let next = intent.next.as_deref();
    let goal = intent.objective.as_deref();
    if next.or(goal).is_none() && intent.done.is_empty() {
        return Ok(None);
    }
    let (guard, session) = intent.which.find(app)?;
    let saved = guard.note(session.as_deref(), &here()?, next, goal, &intent.done)?;
    Ok(Some((as_json(&saved), format!("Noted in {}", file_of(&saved)))))
}

pub fn seal(app: &App, which: &Which, why: &str, json: bool) -> Done {
    let (guard, session) = which.find(app)?;
    let saved = guard.seal(session.as_deref(), &here()?, why)?;
    saved
        .fault()
        .into_iter()
        .for_each(|fault| warn(&format!("there is no git checkpoint: {fault}")));
    if json {
        return say_json(&as_json(&saved));
    }
    say(&format!("The handoff is saved in {}", file_of(&saved)))?;
    saved
        .checkpoint()
        .into_iter()
        .try_for_each(|name| say(&format!("The uncommitted files are in the checkpoint {name}")))?;
    if !saved.left_out().is_empty() {
        let names = saved.left_out().join(", ");
        say(&format!("Left out (too large, secret, or not a regular file): {names}"))?;
    }
    match saved.handoff.next_step() {
        Some(step) => say(&format!("Next action: {step}")),
        None => say("It has no next action yet: `session-warden note --next STEP` adds one."),
    }
}

pub fn restore(app: &App, name: &str, paths: &[PathBuf], to: Option<&Path>, json: bool) -> Done {
    let all = [PathBuf::from(".")];
    // Require a path when restoring in place, or one mistake would overwrite all the work done
    // since the checkpoint.
    let paths = match (paths, to) {
        ([], None) => {
            let error = Error::new(ErrorKind::Invalid, "no file was named");
            return Err(error.remedy("Name one, or unpack them all with --to FOLDER").into());
        }
        ([], Some(_)) => &all,
        _ => paths,
    };
    let Restored { files, set_aside } = app.own_guard().restore(&here()?, name, paths, to)?;
    if json {
        let entry = |path: &PathBuf| json!({"path": path.to_string_lossy(), "written": true});
        return say_json(&json!({"files": files.iter().map(entry).collect::<Vec<_>>(),
            "setAside": set_aside.map(|folder| folder.to_string_lossy().into_owned())}));
    }
    files.iter().try_for_each(|file| say(&format!("Restored {}", file.display())))?;
    set_aside
        .iter()
        .try_for_each(|folder| say(&format!("What was there is in {}", folder.display())))
}
