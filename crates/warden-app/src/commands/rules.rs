//! `rules --agent`: listing and changing the rules of a gateway's chats. A project's rules are
//! handled by the guard.

use warden_core::{Error, ErrorKind, Result, RuntimeId, SessionState};
use warden_memory::Item;
use warden_supervisor::RuleChange;

use crate::app::App;
use crate::app::find::{self, AgentError, Wanted};

/// The chats of one agent that a `rules` command applies to.
pub struct Chats {
    agent: String,
    runtime: RuntimeId,
    chats: Vec<SessionState>,
}

impl Chats {
    /// Selects the chats of `agent` other than one-shot sessions, or only the chat named `channel`.
    pub async fn find(
        app: &mut App,
        agent: &str,
        channel: Option<&str>,
        installation: Option<&str>,
    ) -> Result<Self, AgentError> {
        let (runtime, chats) = match channel {
            Some(name) => {
                let (runtime, chat) =
                    find::chat(app, Wanted::new(name, Some(agent), installation)).await?;
                (runtime, vec![chat])
            }
            None => {
                let (runtime, mut chats) = find::agent(app, agent, installation).await?;
                chats.retain(|chat| !chat.one_shot);
                (runtime, chats)
            }
        };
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
            let names = app
                .names(&app.runtimes(), self.chats.iter().map(|chat| (&self.runtime, &chat.key)));
            let cause = format!(
                "{} has several chats. Choose one with --channel:{}",
                self.agent,
                app.list_of(names.iter())
            );
            return Err(Error::new(ErrorKind::Invalid, cause));
        };
        app.supervisor()?.change_rules(&self.runtime, &chat.key, change).await
    }
}

/// Fails if `chats` is empty, or if they are a person's own sessions and not a gateway's chats.
fn ensure_gateway_chats(chats: &[SessionState], agent: &str) -> Result<()> {
    match chats.first() {
        None => Err(Error::new(ErrorKind::NotFound, format!("{agent} has no chat yet"))),
        Some(chat) if chat.personal => Err(Error::new(
            ErrorKind::Invalid,
            "the rules of your own sessions belong to their project",
        )
        .remedy("Run `session-warden rules` in its folder, without --agent")),
        Some(_) => Ok(()),
    }
}
