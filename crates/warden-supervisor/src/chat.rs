use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::policy::{Level, Limits, Remedies};
use warden_core::text::{stable_hash, unique_name};
use warden_core::{Error, ErrorKind, Mark, Result, Runtime, RuntimeId, SessionKey, Timestamp};
use warden_host::{blocking, within};
use warden_memory::Handoff;

use crate::Supervisor;
use crate::locks::Held;
use crate::store::Store;

/// How long a person's command waits for a chat that the daemon is busy with.
const LOCK_WAIT: Duration = Duration::from_secs(30);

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

/// What we remember about a chat from one generation to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    /// The generation that the rest is about.
    pub generation: String,
    pub remedies: Remedies,
    /// The signature of the unknown error that ended the generation before.
    pub rotated_for: Option<String>,
    /// Whether the handoff still has to reach this generation in a wake.
    pub owes_briefing: bool,
    /// The progress at which the runtime was last settled, if we began this generation.
    pub settled: Option<String>,
    /// When the handoff was last refreshed, and at what progress.
    pub synced: Option<(Timestamp, String)>,
    /// When a rotation was last given up for want of a summary.
    pub summary_failed_at: Option<Timestamp>,
    /// Whether a person brought this generation back with `undo`.
    pub was_brought_back: bool,
    /// The level and the number of compactions at which facts last went to the daily notes.
    pub facts_saved_at: (Level, u64),
}

/// One chat, and the means to work on it.
#[derive(Clone)]
pub struct Chat {
    pub supervisor: Supervisor,
    pub runtime: Arc<dyn Runtime>,
    pub id: ChatId,
}

impl Chat {
    pub fn new(supervisor: &Supervisor, runtime: &Arc<dyn Runtime>, key: &SessionKey) -> Self {
        let id = ChatId { runtime: runtime.id().clone(), key: key.clone() };
        Self { supervisor: supervisor.clone(), runtime: runtime.clone(), id }
    }

    /// The chat `id`, if `supervisor` has its runtime.
    pub fn find(supervisor: &Supervisor, id: &ChatId) -> Option<Self> {
        supervisor.chat(&id.runtime, &id.key).ok()
    }

    pub fn key(&self) -> &SessionKey {
        &self.id.key
    }

    pub fn limits(&self) -> &Limits {
        self.supervisor.settings().limits_of(&self.key().agent)
    }

    pub fn store(&self) -> &Store {
        self.supervisor.store()
    }

    /// The right to change this chat, unless another task or process has it.
    pub fn try_lock(&self) -> Result<Option<Held>> {
        let name = unique_name(&format!("{} {}", self.key().channel, self.key().agent));
        self.supervisor.latch(&*self.runtime, &name).try_take()
    }

    pub async fn lock_soon(&self) -> Result<Held> {
        let taken = || Error::new(ErrorKind::Unavailable, "another warden is working on this chat");
        within(LOCK_WAIT, || self.try_lock()).await?.ok_or_else(|| taken().remedy("Try again"))
    }

    /// The handoff with which `generation` began.
    pub fn carried(&self, generation: &str) -> Result<Option<Handoff>> {
        match self.store().lineage(&self.id)? {
            Some(lineage) if lineage.generation == generation => self.store().carried(&self.id),
            _ => Ok(None),
        }
    }

    /// Runs `work`, which reads or writes files, on a worker thread.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let _worker = self.supervisor.0.workers[&self.id.runtime].acquire().await;
        let chat = self.clone();
        blocking(move || work(&chat)).await
    }
}

impl fmt::Display for Chat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.key().fmt(f)
    }
}
