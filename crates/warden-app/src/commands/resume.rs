//! `resume`: finding the work to go on with, in any tool.

use std::cmp::Reverse;
use std::collections::HashSet;

use serde_json::{Value, json};
use warden_core::text::one_line;
use warden_core::{
    Activity, ChatName, Error, Problem, Result, SessionFilter, SessionState, short_channel,
};
use warden_extract::redact;
use warden_guard::{Choice, Guard, Resumption, choose, limit_hit_by};

use crate::{App, here};

/// The most sessions that `resume --list` shows.
const LISTED: usize = 20;

/// The accounts whose sessions the caller may be shown. An agent sees only those of its own tool,
/// because what it is shown reaches its provider.
pub(super) fn visible_guards(app: &App, is_agent: bool) -> Vec<Guard> {
    let own = app.own_guard();
    let mut guards = app.guards_in_use();
    if (is_agent || own.own_session().is_some()) && !own.settings.share_across_tools {
        guards.retain(|guard| guard.kind.id == own.kind.id);
    }
    if guards.is_empty() { vec![own] } else { guards }
}

/// The handoff of the session whose id starts with `prefix`, or else the best one for the current
/// folder. A session that runs this command becomes that session's successor.
pub fn find(app: &App, prefix: Option<&str>, is_agent: bool) -> Result<Resumption> {
    let session =
        prefix.map(|prefix| app.guard_for(Some(prefix))).transpose()?.and_then(|(_, id)| id);
    let folder = here()?;
    let session = session.as_deref();
    let in_another_tool = |missing: Error| {
        match choose(&app.guards_in_use(), session, &folder, Choice::Resume, &|_| {}) {
            Ok(other) => missing.remedy(format!(
                "{} has one. The person can bring it here with `session-warden continue --session {} --in {}`",
                other.guard.title(),
                short_channel(&other.saved.session, true),
                app.own_guard().name()
            )),
            Err(_) => missing,
        }
    };
    let warn = |problem: &Problem| app.warn(&problem.message);
    let found = choose(&visible_guards(app, is_agent), session, &folder, Choice::Resume, &warn)
        .map_err(in_another_tool)?;
    let own = app.own_guard();
    if let Some(session) = own.own_session().filter(|_| !app.is_dry()) {
        own.carry_on(session, &found.saved).unwrap_or_else(|fault| app.warn(&fault.to_string()));
    }
    Ok(found)
}

/// A session that can be continued.
pub struct Listed {
    /// The tool and the account, as `continue --in` takes them.
    pub account: String,
    /// The session's state. The secrets in its title are masked.
    pub state: SessionState,
    /// What people call the session.
    pub name: ChatName,
}

impl Listed {
    /// How the session's last turn ended, in a word.
    pub fn ending(&self) -> &'static str {
        match self.state.activity {
            _ if limit_hit_by(&self.state).is_some() => "limit",
            Activity::Failed(_) => "failed",
            Activity::Running => "running",
            Activity::Aborted => "stopped",
            _ => "done",
        }
    }

    /// The session as JSON.
    pub fn as_json(&self) -> Value {
        let state = &self.state;
        json!({
            "session": state.mark.generation,
            "account": self.account,
            "state": self.ending(),
            "project": state.folder.as_ref().map(|folder| folder.to_string_lossy()),
            "branch": state.branch,
            "title": state.title,
            "at": state.updated_at,
            "resetsAt": limit_hit_by(state).and_then(|failure| failure.clears_at),
        })
    }
}

/// The latest sessions of all tools and projects, newest first.
pub fn list(app: &App) -> Vec<Listed> {
    let shows_titles = app.shows_titles();
    let mut all = Vec::new();
    for guard in visible_guards(app, false) {
        let listing = guard.sessions.latest(SessionFilter::Any, LISTED);
        listing.problems.iter().for_each(|problem| app.warn(&problem.message));
        let ids = listing.sessions.iter().map(|state| &*state.mark.generation);
        let names = app.session_names(&guard, ids);
        all.extend(listing.sessions.into_iter().zip(names).map(|(mut state, name)| {
            state.title =
                state.title.filter(|_| shows_titles).map(|title| one_line(&redact(&title), 80));
            state.branch = state.branch.take().or_else(|| guard.branch_of(&state.mark.generation));
            Listed { account: guard.name(), state, name }
        }));
    }
    // A copy of an account's folder has the same sessions.
    let mut seen = HashSet::new();
    all.retain(|listed| seen.insert(listed.state.mark.generation.clone()));
    all.sort_by_key(|listed| Reverse(listed.state.updated_at));
    all.truncate(LISTED);
    all
}
