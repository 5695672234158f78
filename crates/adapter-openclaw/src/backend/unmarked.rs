//! Detects running turns that the gateway does not mark as running.
//!
//! When an RPC such as our wake starts a turn on Claude Code, the chat's entry does not change
//! until the turn has ended. Claude Code's registry of processes does show the turn.

use warden_extract::claude::Registered;
use warden_host::files;

use super::children::{Child, Children, registry};
use super::transcripts::began_with_message_of;
use crate::entry::{Number, Status};
use crate::installation::{Agent, Installation};
use crate::store::Row;

fn is_busy(entry: &Registered) -> bool {
    entry.status.as_deref().is_some_and(|status| status != "idle")
}

/// Marks a row of `agent` as running if Claude Code's registry shows a turn that the gateway has
/// not recorded.
pub fn mark_running(agent: &mut Agent, installation: &Installation) {
    let may_hide_one =
        |row: &Row| row.entry.status != Some(Status::Running) && agent.runs_on_claude(row);
    // Check the registry first, because reading it is cheaper than scanning every process.
    let anyone_is_busy = || {
        let files = files::list(&registry(&installation.home)).unwrap_or_default().into_iter();
        files
            .filter_map(|path| Registered::parse(&files::read(&path).ok()??))
            .any(|entry| is_busy(&entry))
    };
    if !agent.rows.iter().any(may_hide_one) || !anyone_is_busy() {
        return;
    }
    let children = Children::find(installation).all().filter(|child| child.is_of(agent));
    let turn = |child: Child| {
        let at = agent
            .rows
            .iter()
            .position(|row| may_hide_one(row) && is_in_turn(&child, agent, row, installation))?;
        let entry = child.registered?;
        let resumes = child.session.as_deref() == agent.rows[at].entry.claude_session();
        Some((at, if resumes { entry.status_updated_at } else { entry.started_at }?))
    };
    for (at, millis) in children.filter_map(turn).collect::<Vec<_>>() {
        let entry = std::sync::Arc::make_mut(&mut agent.rows[at].entry);
        entry.status = Some(Status::Running);
        entry.started_at = Some(millis.into());
        entry.ended_at = None;
    }
}

fn is_in_turn(child: &Child, agent: &Agent, row: &Row, installation: &Installation) -> bool {
    let Some(entry) = child.registered.as_ref().filter(|entry| is_busy(entry)) else {
        return false;
    };
    let busy_since = entry.status_updated_at.map(Number::from).and_then(Number::instant);
    let began_it = || {
        child.is_unclaimed(agent)
            && began_with_message_of(&entry.session_id, agent, row, installation)
    };
    // A process can stay busy for a while after its turn or after a reset, so it counts only if it
    // became busy later than those.
    let last_end = row.entry.ended_at.or(row.entry.session_started_at).and_then(Number::instant);
    busy_since > last_end && (child.serves(&row.key, &row.entry) || began_it())
}
