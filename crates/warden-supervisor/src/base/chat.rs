//! Identifiers for chats, and a handle for working on one chat.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use warden_core::text::{stable_hash, unique_name};
use warden_core::{
    Brake, Control, Error, Mark, MemoryLayout, Pulse, Result, Runtime, RuntimeId, SessionKey,
};
use warden_host::blocking;

/// Identifies a chat across all runtimes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChatId {
    pub runtime: RuntimeId,
    pub key: SessionKey,
}

impl ChatId {
    /// The chat's unique name, as used in the store and in file names.
    pub fn name(&self) -> String {
        unique_name(&format!("{} {} {}", self.key.channel, self.key.agent, self.runtime))
    }

    /// Builds the tag that identifies a turn that we start. It is deterministic, so every warden
    /// that acts on this chat at `mark` gets the same tag.
    pub fn tag(&self, purpose: &str, mark: &Mark) -> String {
        let occasion = format!("{} {} {}", self.name(), mark.generation, mark.progress);
        format!("{purpose}-{:016x}", stable_hash(occasion.as_bytes()))
    }
}

/// What a history record or an alert is about: all agents, one agent or one chat.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    Fleet,
    Agent(&'a RuntimeId, &'a str),
    Chat(&'a ChatId),
}

impl<'a> Subject<'a> {
    pub fn agent(self) -> Option<(&'a RuntimeId, &'a str)> {
        match self {
            Self::Fleet => None,
            Self::Agent(runtime, agent) => Some((runtime, agent)),
            Self::Chat(chat) => Some((&chat.runtime, &chat.key.agent)),
        }
    }

    pub fn session(self) -> Option<&'a SessionKey> {
        if let Self::Chat(chat) = self { Some(&chat.key) } else { None }
    }

    /// A name that is unique to this subject. It is empty for the fleet.
    pub fn name(self) -> String {
        match self {
            Self::Fleet => String::new(),
            Self::Agent(runtime, agent) => unique_name(&format!("{agent} {runtime}")),
            Self::Chat(chat) => chat.name(),
        }
    }
}

impl<'a> From<Option<&'a ChatId>> for Subject<'a> {
    fn from(chat: Option<&'a ChatId>) -> Self {
        chat.map_or(Self::Fleet, Self::Chat)
    }
}

/// Formats the subject for a log line, with a leading space. The fleet prints as nothing.
impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fleet => Ok(()),
            Self::Agent(_, agent) => write!(f, " agent={agent}"),
            Self::Chat(chat) => write!(f, " {}", chat.key),
        }
    }
}

/// A handle on one chat and its runtime.
#[derive(Clone)]
pub struct Chat {
    pub runtime: Arc<dyn Runtime>,
    pub id: ChatId,
    /// Limits how many of the runtime's chats are read at once.
    pub(super) workers: Arc<Semaphore>,
}

impl fmt::Display for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key().fmt(f)
    }
}

impl Chat {
    pub fn key(&self) -> &SessionKey {
        &self.id.key
    }

    /// Runs `work`, which reads or writes files, on a worker thread. It is given a clone of `component`.
    pub async fn off_thread<C: Clone + Send + Sync + 'static, T: Send + 'static>(
        &self,
        component: &C,
        work: impl FnOnce(&C, &Self) -> T + Send + 'static,
    ) -> T {
        let _worker = self.workers.acquire().await;
        let component = component.clone();
        let chat = self.clone();
        blocking(move || work(&component, &chat)).await
    }

    /// Where the runtime keeps this chat's memory files, and how a handoff reaches its model.
    pub fn layout(&self) -> Result<MemoryLayout> {
        self.runtime
            .memory()
            .map_or(Ok(MemoryLayout::default()), |memory| memory.layout(self.key()))
    }

    pub fn brake(&self) -> Result<&dyn Brake> {
        self.runtime.brake().ok_or_else(|| Error::unsupported("stop a turn"))
    }

    /// Checks whether the runtime's gateway is up. A runtime without a gateway counts as up.
    pub async fn pulse(&self) -> Pulse {
        let Some(gateway) = self.runtime.gateway() else { return Pulse::Up(None) };
        gateway.pulse().await
    }

    pub fn control(&self) -> Result<&dyn Control> {
        self.runtime.control().ok_or_else(|| Error::unsupported("reset a session"))
    }
}
