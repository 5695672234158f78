//! What every component uses: the store, the locks, the clock, the settings and the runtimes.

mod chat;
mod chat_record;
mod deadlines;
mod history;
mod incident_log;
pub mod keys;
mod locks;
mod names;
mod pass_context;
mod pauses;
mod settings;
pub mod store;
mod timekeeping;
mod veto;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;
use tokio::sync::Semaphore;
use warden_core::policy::Limits;
use warden_core::{Error, ErrorKind, Result, Runtime, RuntimeId, SessionKey, Timestamp};
use warden_host::files;

pub use self::chat::{Chat, ChatId, Subject};
pub use self::chat_record::ChatRecord;
pub use self::deadlines::{WithDeadlines, within};
pub use self::history::{ActionCount, Happenings};
pub use self::incident_log::{Incident, IncidentLog};
use self::locks::LocalLocks;
pub use self::locks::{LockGuard, locked};
pub use self::names::name_chats;
pub use self::pass_context::PassContext;
pub use self::pauses::{Pause, Pauses};
pub use self::settings::{BudgetSet, Retention, Settings, spans_of};
pub use self::store::Record;
use self::store::{Access, JOURNAL, Store, repair};
pub use self::veto::{Deed, Proposal};

/// The state that all components share: the store, locks, clock, settings, runtimes and veto.
pub struct Base {
    /// The state folder, unless everything is kept in memory.
    folder: Option<PathBuf>,
    settings: Settings,
    runtimes: Vec<Arc<dyn Runtime>>,
    workers: HashMap<RuntimeId, Arc<Semaphore>>,
    clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    zone: TimeZone,
    veto: Box<dyn Fn(&Proposal<'_>) -> bool + Send + Sync>,
    store: Store,
    locks: Arc<LocalLocks>,
}

/// The arguments for opening a [`Base`].
pub struct Options {
    pub folder: Option<PathBuf>,
    pub settings: Settings,
    pub runtimes: Vec<Arc<dyn Runtime>>,
    pub clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    pub zone: TimeZone,
    pub veto: Box<dyn Fn(&Proposal<'_>) -> bool + Send + Sync>,
    pub read_only: bool,
}

/// How many chats of one runtime are read or archived at once. Each needs several megabytes of
/// memory while it is processed.
const WORKERS: usize = 6;
const STORE: &str = "warden.sqlite";

impl Base {
    /// Opens the store, and creates or upgrades it if need be.
    pub fn open(options: Options) -> Result<Self> {
        let Options { folder, settings, runtimes, clock, zone, veto, read_only } = options;
        let mut workers = HashMap::new();
        for id in runtimes.iter().map(|runtime| runtime.id()) {
            if workers.insert(id.clone(), Arc::new(Semaphore::new(WORKERS))).is_some() {
                return Err(Error::new(
                    ErrorKind::Invalid,
                    format!("two runtimes have the id {id}"),
                ));
            }
        }
        let store = match (&folder, read_only) {
            (None, read_only) => Store::in_memory(JOURNAL, read_only)?,
            (Some(folder), true) => Store::open_read_only(&folder.join(STORE))?,
            (Some(folder), false) => files::make_private(folder)
                .and_then(|()| Store::open(&folder.join(STORE), JOURNAL, Access::Repair))?,
        };
        Ok(Self {
            folder,
            settings,
            runtimes,
            workers,
            clock,
            zone,
            veto,
            store,
            locks: Arc::default(),
        })
    }

    pub fn now(&self) -> Timestamp {
        (self.clock)()
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn time_zone(&self) -> &TimeZone {
        &self.zone
    }

    pub fn runtimes(&self) -> &[Arc<dyn Runtime>] {
        &self.runtimes
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Fails if this supervisor is read-only.
    pub fn ensure_may_act(&self) -> Result<()> {
        match self.store.is_read_only() {
            true => Err(Error::new(ErrorKind::Refused, "this supervisor is read-only")),
            false => Ok(()),
        }
    }

    /// The path of `name` in the state folder, or `None` if there is no state folder.
    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.folder.as_ref().map(|folder| folder.join(name))
    }

    pub fn runtime(&self, id: &RuntimeId) -> Result<&Arc<dyn Runtime>> {
        let unknown = || Error::new(ErrorKind::NotFound, format!("there is no runtime {id}"));
        self.runtimes.iter().find(|runtime| runtime.id() == id).ok_or_else(unknown)
    }

    /// A handle on the chat `key` of the runtime with the given id. Fails if there is no such
    /// runtime.
    pub fn chat(&self, runtime: &RuntimeId, key: &SessionKey) -> Result<Chat> {
        Ok(self.chat_in(self.runtime(runtime)?, key))
    }

    /// A handle on the chat `key` of `runtime`, which must be one of this supervisor's runtimes.
    pub fn chat_in(&self, runtime: &Arc<dyn Runtime>, key: &SessionKey) -> Chat {
        let id = ChatId { runtime: runtime.id().clone(), key: key.clone() };
        Chat { runtime: runtime.clone(), workers: self.workers[&id.runtime].clone(), id }
    }

    /// A handle on the chat `id`, or `None` if this supervisor does not have its runtime.
    pub fn find_chat(&self, id: &ChatId) -> Option<Chat> {
        self.chat(&id.runtime, &id.key).ok()
    }
}

/// The progress of a job that reads many sources.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Progress {
    /// How many sources have been read.
    pub done: usize,
    /// How many sources have new content to read.
    pub total: usize,
}

impl Base {
    pub fn limits_of(&self, chat: &Chat) -> &Limits {
        self.settings().limits_of(&chat.key().agent)
    }

    /// Lists the damaged store files that have been moved aside.
    pub fn set_aside(&self) -> Result<Vec<PathBuf>> {
        self.path("").map_or(Ok(Vec::new()), |folder| repair::set_aside_in(&folder))
    }

    /// The path of the file with the full text of one of this chat's handoffs. An empty `suffix`
    /// names the live handoff.
    pub fn handoff_path(&self, chat: &Chat, suffix: &str) -> Option<PathBuf> {
        self.path(&format!("handoffs/{}{suffix}.md", chat.id.name()))
    }

    /// The folder for a chat's texts other than handoffs: its observed facts, the messages that
    /// arrived during a pause, and the text that was removed from its agent's files.
    pub fn folder_of(&self, chat: &ChatId) -> Option<PathBuf> {
        self.path(&format!("handoffs/{}", chat.name()))
    }
}
