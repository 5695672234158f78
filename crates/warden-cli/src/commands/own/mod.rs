//! The commands for a person's own sessions.

pub mod continuing;
pub mod handoffs;
pub mod readiness;
pub mod reap;
pub mod resume;
pub mod walls;

use serde_json::json;
use warden_app::commands::upkeep;
use warden_app::{App, here};
use warden_core::{Error, ErrorKind, Result};
use warden_guard::Guard;

use crate::output::{Done, say, say_changes, say_json, stdout_is_terminal};

#[derive(clap::Args)]
pub struct Which {
    /// The session's name, or the start of its id. The default is the session that runs the
    /// command, or else the last session on this git branch
    #[arg(long, value_name = "NAME")]
    pub session: Option<String>,
}

impl Which {
    /// The guard of the session's tool, and the session's id if one was named.
    fn find(&self, app: &App) -> Result<(Guard, Option<String>)> {
        app.guard_for(self.session.as_deref())
    }
}

pub fn keep(app: &App, which: &Which, is_kept: bool, json: bool) -> Done {
    let (guard, session) = which.find(app)?;
    let missing = || {
        Error::new(ErrorKind::NotFound, "no session has worked here")
            .remedy("Name one with --session")
    };
    let session = session.or(guard.real_session_at(&here()?)).ok_or_else(missing)?;
    guard.keep(&session, is_kept)?;
    let name = app.session_names(&guard, [&*session]).remove(0);
    match (json, is_kept) {
        (true, _) => say_json(&json!({"session": session, "kept": is_kept})),
        (_, true) => say(&format!(
            "Kept: {name}\nWe will not rotate or end it until you run `session-warden keep --off --session {}`.",
            name.short_key()
        )),
        (_, false) => say(&format!("No longer kept: {name}")),
    }
}

pub fn init(app: &App, json: bool) -> Done {
    let changes = app.own_guard().wire_project(app.program(), &here()?, app.is_dry())?;
    let dry_run = app.is_dry();
    let advice = (!changes.is_empty())
        .then_some("That file names a path on this machine, so keep it out of git.");
    match json {
        true => say_json(
            &json!({"changes": changes, "advice": Vec::from_iter(advice), "dryRun": dry_run}),
        ),
        false => say_changes(&changes, dry_run).and_then(|()| advice.into_iter().try_for_each(say)),
    }
}

pub async fn checkpoint(app: &App, json: bool) -> Done {
    let result = upkeep::checkpoint(app).await?;
    match json {
        true => say_json(&json!({"result": result})),
        false if stdout_is_terminal() => say(&result),
        false => Ok(()),
    }
}

pub async fn mcp(app: App) -> Done {
    Ok(warden_guard::mcp::serve(app.own_guard(), app.program()).await?)
}
