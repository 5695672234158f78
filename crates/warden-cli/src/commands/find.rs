//! From the names that a person gives to a runtime and a chat.

use std::sync::Arc;

use warden_core::{Error, ErrorKind, Problem, Runtime, SessionState};

use super::short_channel;
use crate::app::App;
use crate::output::Failure;

/// The exit code for an agent that no runtime has.
const UNKNOWN_AGENT: u8 = 2;

/// Every chat with its runtime, and what could not be read.
pub async fn chats(app: &App) -> (Vec<(Arc<dyn Runtime>, SessionState)>, Vec<Problem>) {
    let (mut chats, mut problems) = (Vec::new(), Vec::new());
    for runtime in app.runtimes() {
        match runtime.list_sessions().await {
            Ok(listing) => {
                chats.extend(listing.sessions.into_iter().map(|chat| (runtime.clone(), chat)));
                problems.extend(listing.problems);
            }
            Err(error) => problems.push(Problem::new(None, &error)),
        }
    }
    (chats, problems)
}

/// Whether `name` is the chat's key, in full or as `status` shows it, or the id of its session.
pub fn is_named(chat: &SessionState, name: &str) -> bool {
    let ids = [&chat.session_id, &chat.backend_session].into_iter().flatten();
    [&chat.key.channel, short_channel(chat)]
        .into_iter()
        .chain(ids.map(String::as_str))
        .any(|own| own == name)
}

/// The runtime of `agent`, and its chats. A gateway's agent comes before a person's sessions.
pub async fn agent(
    app: &App,
    agent: &str,
    installation: Option<&str>,
) -> Result<(Arc<dyn Runtime>, Vec<SessionState>), Failure> {
    let (mut chats, problems) = chats(app).await;
    chats.retain(|(_, chat)| chat.key.agent == agent && chat.declared);
    let mut runtimes = app.runtimes();
    runtimes.retain(|runtime| {
        let id = runtime.id();
        let knows_it = |models: &dyn warden_core::Models| models.chain(agent).is_ok();
        installation.is_none_or(|name| name == id.as_str() || name == id.kind())
            && (runtime.models().is_some_and(knows_it) || chats.iter().any(|(of, _)| of.id() == id))
    });
    if runtimes.iter().any(|runtime| runtime.models().is_some()) {
        runtimes.retain(|runtime| runtime.models().is_some());
    }
    let hides_it = |problem: &&Problem| problem.agent.as_ref().is_none_or(|of| of == agent);
    match (&runtimes[..], problems.iter().find(hides_it)) {
        ([runtime], _) => {
            let own = chats.into_iter().filter(|(of, _)| of.id() == runtime.id());
            Ok((runtime.clone(), own.map(|(_, chat)| chat).collect()))
        }
        ([], Some(problem)) => Err(Error::new(ErrorKind::Invalid, &problem.message).into()),
        ([], None) => Err(Failure::Exit(
            UNKNOWN_AGENT,
            format!(
                "there is no agent named {agent}. `session-warden status` lists those with a chat"
            ),
        )),
        (several, _) => {
            let ids: Vec<_> = several.iter().map(|runtime| runtime.id().as_str()).collect();
            let choose = format!(
                "several installations have {agent}. Choose one with --runtime: {}",
                ids.join(", ")
            );
            Err(Failure::Exit(UNKNOWN_AGENT, choose))
        }
    }
}
