//! How chats are named, and a handle on one.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use warden_core::text::{stable_hash, unique_name};
use warden_core::{
    Brake, Control, Error, Mark, MemoryLayout, Pulse, Result, Runtime, RuntimeId, SessionKey,
};
use warden_host::blocking;

/// Names a chat among those of all runtimes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ChatId {
    pub runtime: RuntimeId,
    pub key: SessionKey,
}

impl ChatId {
    /// The form in which the store and file names know it.
    pub fn name(&self) -> String {
        unique_name(&format!("{} {} {}", self.key.channel, self.key.agent, self.runtime))
    }

    /// A tag for a turn of ours. Any warden that acts on this chat at `mark` comes to the same one.
    pub fn tag(&self, purpose: &str, mark: &Mark) -> String {
        let occasion = format!("{} {} {}", self.name(), mark.generation, mark.progress);
        format!("{purpose}-{:016x}", stable_hash(occasion.as_bytes()))
    }
}

/// Whom a record or an alert is about.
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

    /// Tells it from any other.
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

/// The form that log lines use, with a space in front.
impl fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fleet => Ok(()),
            Self::Agent(_, agent) => write!(f, " agent={agent}"),
            Self::Chat(chat) => write!(f, " {}", chat.key),
        }
    }
}

/// One chat, with its runtime.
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

    pub fn layout(&self) -> Result<MemoryLayout> {
        self.runtime
            .memory()
            .map_or(Ok(MemoryLayout::default()), |memory| memory.layout(self.key()))
    }

    pub fn brake(&self) -> Result<&dyn Brake> {
        self.runtime.brake().ok_or_else(|| Error::unsupported("stop a turn"))
    }

    pub async fn pulse(&self) -> Pulse {
        let Some(gateway) = self.runtime.gateway() else { return Pulse::Up(None) };
        gateway.pulse().await
    }

    pub fn control(&self) -> Result<&dyn Control> {
        self.runtime.control().ok_or_else(|| Error::unsupported("reset a session"))
    }
}
