//! The runtime, agent, chat and session that a conversation came from.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warden_core::RuntimeId;

use crate::base::ChatId;

/// The runtime, agent, chat and session that a conversation or a note came from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Origin {
    /// The runtime, or `None` for daily notes.
    pub runtime: Option<RuntimeId>,
    /// The agent's name.
    pub agent: String,
    /// The chat, if that is known.
    pub channel: Option<String>,
    /// The session's id, or the name of a file of notes.
    pub session: String,
    /// The folder that the session worked in.
    pub folder: Option<PathBuf>,
    /// Whether the session is a person's own.
    pub personal: bool,
}

impl Origin {
    pub(crate) fn of_chat(chat: &ChatId, session: &str) -> Self {
        let runtime = Some(chat.runtime.clone());
        let channel = Some(chat.key.channel.clone());
        Self {
            runtime,
            agent: chat.key.agent.clone(),
            channel,
            session: session.into(),
            ..Self::default()
        }
    }

    pub(crate) fn of_owner(runtime: &RuntimeId, owner: warden_core::Owner) -> Self {
        let warden_core::Owner { session, agent, channel, folder, personal, .. } = owner;
        Self { runtime: Some(runtime.clone()), agent, channel, session, folder, personal }
    }
}
