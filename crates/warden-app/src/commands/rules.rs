//! `rules --agent`: listing and changing the rules of a gateway's chats. A project's rules are
//! handled by the guard.

use warden_core::{Error, ErrorKind, Result, RuntimeId, SessionState};
use warden_memory::Item;
use warden_supervisor::RuleChange;

use super::find::{self, AgentError};
use crate::app::App;

/// The chats of one agent that a `rules` command applies to.
pub struct Chats {
    agent: String,
    runtime: RuntimeId,
    chats: Vec<SessionState>,
}

impl Chats {
    /// Selects the chats of `agent` other than one-shot sessions, or only the chat named `channel`.
    pub async fn find(
        app: &App,
        agent: &str,
        channel: Option<&str>,
        installation: Option<&str>,
    ) -> Result<Self, AgentError> {
        let (runtime, mut chats) = find::agent(app, agent, installation).await?;
        chats.retain(|chat| channel.map_or(!chat.one_shot, |name| find::is_named(chat, name)));
        ensure_gateway_chats(&chats, agent)?;
        Ok(Self { agent: agent.to_owned(), runtime: runtime.id().clone(), chats })
    }

    /// The rules of each selected chat, with the chat's key.
    pub async fn rules(&self, app: &App) -> Result<Vec<(Option<&str>, Vec<Item>)>> {
        let observer = app.observer()?;
        let mut all = Vec::new();
        for chat in &self.chats {
            all.push((Some(&*chat.key.channel), observer.rules(&self.runtime, &chat.key).await?));
        }
        Ok(all)
    }

    /// Applies `change`, and returns the rule that was added or dropped. It fails if more than one
    /// chat is selected.
    pub async fn change(&self, app: &App, change: RuleChange) -> Result<Item> {
        let [chat] = &self.chats[..] else {
            let names: Vec<_> = self.chats.iter().map(SessionState::short_channel).collect();
            let error = Error::new(ErrorKind::Invalid, format!("{} has several chats", self.agent));
            return Err(error.remedy(format!("Choose one with --channel: {}", names.join(", "))));
        };
        app.supervisor()?.change_rules(&self.runtime, &chat.key, change).await
    }
}

/// Fails if `chats` is empty, or if they are a person's own sessions and not a gateway's chats.
fn ensure_gateway_chats(chats: &[SessionState], agent: &str) -> Result<()> {
    match chats.first() {
        None => Err(Error::new(ErrorKind::NotFound, format!("{agent} has no such chat"))
            .remedy("`session-warden status` lists its chats")),
        Some(chat) if chat.personal => Err(Error::new(
            ErrorKind::Invalid,
            "the rules of your own sessions belong to their project",
        )
        .remedy("Run `session-warden rules` in its folder, without --agent")),
        Some(_) => Ok(()),
    }
}
