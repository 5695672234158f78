//! Resolves the names that a user types to runtimes, agents and chats.

use std::sync::Arc;

use warden_core::{Error, ErrorKind, Listing, Result, Runtime, RuntimeId, SessionState};

use crate::app::App;

/// Lists the chats of each runtime that matches `installation`, or of all runtimes if it is `None`.
/// An exact runtime id is tried first, and then a kind such as `openclaw`.
pub async fn listings(
    app: &App,
    installation: Option<&str>,
) -> Result<Vec<(Arc<dyn Runtime>, Listing)>> {
    let runtimes = app.runtimes();
    let mut listings = Vec::new();
    let is_named =
        |id: &RuntimeId| installation.is_none_or(|name| name == id.as_str() || name == id.kind());
    let is_exact = |runtime: &Arc<dyn Runtime>| Some(runtime.id().as_str()) == installation;
    let has_exact = runtimes.iter().any(is_exact);
    for runtime in runtimes
        .iter()
        .filter(|runtime| if has_exact { is_exact(runtime) } else { is_named(runtime.id()) })
    {
        listings.push((runtime.clone(), runtime.list_sessions().await?));
    }
    if let Some(name) = installation.filter(|_| listings.is_empty()) {
        let ids: Vec<_> = runtimes.iter().map(|runtime| runtime.id().as_str()).collect();
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("there is no installation {name}, only: {}", ids.join(", ")),
        ));
    }
    Ok(listings)
}

/// Whether `name` is the chat's key, in full or as `status` shows it, or the id of its session.
pub fn is_named(chat: &SessionState, name: &str) -> bool {
    let ids = [&chat.session_id, &chat.backend_session].into_iter().flatten();
    [&chat.key.channel, chat.short_channel()]
        .into_iter()
        .chain(ids.map(String::as_str))
        .any(|own| own == name)
}

/// Finds the runtime that has `agent`, and that agent's chats. If the name matches both a gateway's
/// agent and a person's own sessions, the gateway's agent wins.
pub async fn agent(
    app: &App,
    agent: &str,
    installation: Option<&str>,
) -> Result<(Arc<dyn Runtime>, Vec<SessionState>), AgentError> {
    agent_with_chat(app, agent, None, installation).await
}

/// Like [`agent`], but a runtime that has the chat `channel` wins. A person's tools name their
/// agents after the same folders, so without a chat the first of those tools is taken.
pub async fn agent_with_chat(
    app: &App,
    agent: &str,
    channel: Option<&str>,
    installation: Option<&str>,
) -> Result<(Arc<dyn Runtime>, Vec<SessionState>), AgentError> {
    let mut found = Vec::new();
    let mut hiding = None;
    for (runtime, mut listing) in listings(app, installation).await? {
        listing.sessions.retain(|chat| chat.key.agent == agent && chat.declared);
        match runtime.models().map(|models| models.chain(agent)) {
            Some(Ok(_)) => found.push((runtime, listing.sessions)),
            _ if !listing.sessions.is_empty() => found.push((runtime, listing.sessions)),
            Some(Err(fault)) if fault.kind() != ErrorKind::NotFound => hiding = Some(fault),
            _ => {}
        }
    }
    let has_chat = |chats: &[SessionState]| {
        chats.iter().any(|chat| channel.is_some_and(|name| is_named(chat, name)))
    };
    if found.iter().any(|(_, chats)| has_chat(chats)) {
        found.retain(|(_, chats)| has_chat(chats));
    }
    if found.iter().any(|(runtime, _)| runtime.models().is_some()) {
        found.retain(|(runtime, _)| runtime.models().is_some());
    }
    let ids: Vec<_> = found.iter().map(|(runtime, _)| runtime.id().to_string()).collect();
    let is_personal = |chats: &[SessionState]| chats.first().is_some_and(|chat| chat.personal);
    if found.len() > 1 && found.iter().all(|(_, chats)| is_personal(chats)) {
        app.warn(&format!(
            "this is the agent {agent} of {}. For that of {}, add --runtime",
            ids[0],
            ids[1..].join(" or ")
        ));
        found.truncate(1);
    }
    let why = match (found.pop(), hiding) {
        (Some(only), _) if found.is_empty() => return Ok(only),
        (Some(_), _) => format!(
            "several installations have {agent}. Choose one with --runtime: {}",
            ids.join(", ")
        ),
        (None, Some(fault)) => return Err(fault.into()),
        (None, None) => format!(
            "there is no agent named {agent}. `session-warden status` lists those with a chat"
        ),
    };
    Err(AgentError::Unknown(why))
}

/// The error from looking up an agent by name.
pub enum AgentError {
    /// No runtime has the agent, or several do. The string is the message for the user.
    Unknown(String),
    /// Any other error, such as a runtime that could not be read.
    Failed(Error),
}

impl From<Error> for AgentError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}
