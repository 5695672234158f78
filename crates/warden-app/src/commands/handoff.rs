//! `handoff`: choosing the chats whose work is to be saved.

use warden_core::{Error, ErrorKind, Result, RuntimeId, SessionKey};
use warden_supervisor::{ActiveChats, Supervisor};

use super::find::{self, AgentError};
use crate::app::App;

/// The chats of one agent that `handoff` is to save.
pub struct Chosen {
    /// The agent's runtime.
    pub runtime: RuntimeId,
    /// The chats that have had a message since their last reset.
    pub sessions: Vec<SessionKey>,
    /// The errors for the agent's chats that could not be read.
    pub faults: Vec<Error>,
    /// The read-only supervisor that read the chats.
    pub observer: Supervisor,
}

/// Selects the chats of `agent` that have had a message since their last reset, or only the one
/// named `channel`. It fails if there are none, unless `force` or the setting `handoff_force` is
/// set, or the result's `faults` explain why.
pub async fn choose(
    app: &mut App,
    agent: &str,
    channel: Option<&str>,
    installation: Option<&str>,
    force: bool,
) -> Result<Chosen, AgentError> {
    app.looks_back_for = channel.map(Into::into);
    let (runtime, chats) = find::agent_with_chat(app, agent, channel, installation).await?;
    let named = |name: &str| chats.iter().find(|chat| find::is_named(chat, name));
    let channel = channel.map(|name| named(name).map_or(name, |chat| &chat.key.channel));
    let runtime = runtime.id();
    let observer = app.observer()?;
    let ActiveChats { sessions, faults, .. } =
        observer.active_chats(runtime, agent, channel).await?;
    if sessions.is_empty() && !faults.is_empty() {
        // The read errors are the cause, so they must not be reported as a missing or empty chat.
        return Ok(Chosen { runtime: runtime.clone(), sessions, faults, observer });
    } else if let Some(name) = channel.filter(|name| named(name).is_none()) {
        let keys: String = chats.iter().map(|chat| format!("\n  {}", chat.key.channel)).collect();
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("{agent} has no chat {name}. Its chats are:{keys}"),
        )
        .into());
    } else if sessions.is_empty() && !force && !app.settings.config.handoff_force {
        let cause = format!(
            "nothing was captured, as {} has had no message since its last reset",
            channel.unwrap_or(agent)
        );
        return Err(Error::new(ErrorKind::NotFound, cause).into());
    }
    Ok(Chosen { runtime: runtime.clone(), sessions, faults, observer })
}
