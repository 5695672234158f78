use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Semaphore;
use warden_core::{
    ChatService, Env, Error, ErrorKind, Knowledge, Model, Notifier, Result, Runtime, RuntimeId,
    Timestamp,
};
use warden_host::files;

use crate::deadlines::WithDeadlines;
use crate::handoffs::HookedHandoffs;
use crate::ledger::Ledger;
use crate::locks::LocalLocks;
use crate::rest::Rests;
use crate::store::{Access, JOURNAL, Store};
use crate::{Job, Moment, Prices, Proposal, Settings, Step, Supervisor, TimeZone};

const WORKERS: usize = 6;
/// Each call may be a whole Claude Code process.
const MODEL_CALLS_AT_ONCE: usize = 2;
const STORE: &str = "warden.sqlite";

/// Where a supervisor keeps what it knows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Storage {
    /// Nowhere that outlives it. No archive is made, and no post-summary hook runs.
    #[default]
    Memory,
    /// In this folder: the store, the archives, and the full text of handoffs.
    Folder(PathBuf),
}

/// Puts a [`Supervisor`] together.
pub struct Builder {
    parts: Parts,
    read_only: bool,
}

pub(crate) struct Parts {
    folder: Option<PathBuf>,
    pub settings: Settings,
    pub runtimes: Vec<Arc<dyn Runtime>>,
    pub model: Option<Box<dyn Model>>,
    pub asks_chats_models: bool,
    pub notifiers: Vec<Box<dyn Notifier>>,
    pub chat_services: Vec<Box<dyn ChatService>>,
    pub knowledge: Vec<Box<dyn Knowledge>>,
    pub jobs: Vec<Arc<dyn Job>>,
    pub env: Env,
    pub clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    pub on_step: Box<dyn Fn(Step, Moment) + Send + Sync>,
    pub veto: Box<dyn Fn(&Proposal<'_>) -> bool + Send + Sync>,
    pub hooked: Option<Box<dyn HookedHandoffs>>,
    pub zone: TimeZone,
    pub prices: Option<Prices>,
    pub hosts: Option<Box<dyn warden_core::Hosts>>,
}

pub(crate) struct Engine {
    pub parts: Parts,
    pub store: Store,
    pub model_calls: Semaphore,
    /// Jobs take turns among themselves, so that no rotation waits for one.
    pub job_calls: Semaphore,
    /// For the rounds of care that passes start. With two, a long one holds up no new chat.
    pub rounds: Semaphore,
    /// For reading and archiving a runtime's chats, each of which takes several megabytes meanwhile.
    pub workers: HashMap<RuntimeId, Semaphore>,
    pub locks: Arc<LocalLocks>,
    pub ledger: Ledger,
    pub rests: Rests,
}

impl Builder {
    /// Sets where things are kept. The default is memory.
    #[must_use]
    pub fn store(mut self, storage: Storage) -> Self {
        self.parts.folder = match storage {
            Storage::Memory => None,
            // Handoffs point to files here, for agents that run in other folders.
            Storage::Folder(folder) => Some(std::path::absolute(&folder).unwrap_or(folder)),
        };
        self
    }

    /// Adds a runtime to supervise.
    #[must_use]
    pub fn runtime(self, runtime: impl Runtime + 'static) -> Self {
        self.shared_runtime(Arc::new(runtime))
    }

    /// Adds a runtime that the caller keeps a hold on.
    #[must_use]
    pub fn shared_runtime(mut self, runtime: Arc<dyn Runtime>) -> Self {
        self.parts.runtimes.push(Arc::new(WithDeadlines(runtime)));
        self
    }

    /// Sets the model that writes summaries. Without one, handoffs hold only what was observed.
    #[must_use]
    pub fn model(mut self, model: impl Model + 'static) -> Self {
        self.parts.model = Some(Box::new(model));
        self
    }

    /// Has each chat's own model write its summaries, where the runtime can
    /// [ask it](warden_core::Control::ask_model). The [`model`](Self::model) steps in if that fails.
    #[must_use]
    pub fn summaries_on_chats_models(mut self) -> Self {
        self.parts.asks_chats_models = true;
        self
    }

    /// Adds a way to reach a person. Alerts always go to the log and the history too.
    #[must_use]
    pub fn notifier(self, notifier: impl Notifier + 'static) -> Self {
        self.boxed_notifier(Box::new(notifier))
    }

    /// Adds one whose type is chosen at run time.
    #[must_use]
    pub fn boxed_notifier(mut self, notifier: Box<dyn Notifier>) -> Self {
        self.parts.notifiers.push(notifier);
        self
    }

    /// Adds a place to look for messages that a broken session never got.
    #[must_use]
    pub fn chat_service(mut self, service: impl ChatService + 'static) -> Self {
        self.parts.chat_services.push(Box::new(service));
        self
    }

    /// Has the plan's budgets count what the wardens on these `hosts` have spent too.
    #[must_use]
    pub fn hosts(mut self, hosts: impl warden_core::Hosts + 'static) -> Self {
        self.parts.hosts = Some(Box::new(hosts));
        self
    }

    /// Adds a store that gets a page for each rotation, checkpoint and live chat.
    #[must_use]
    pub fn knowledge(mut self, store: impl Knowledge + 'static) -> Self {
        self.parts.knowledge.push(Box::new(store));
        self
    }

    /// Adds periodic work for [`Supervisor::run`].
    #[must_use]
    pub fn job(mut self, job: impl Job + 'static) -> Self {
        self.parts.jobs.push(Arc::new(job));
        self
    }

    /// Leaves the handoffs of sessions that have our hooks to `hooked`.
    #[must_use]
    #[doc(hidden)]
    pub fn hooked_handoffs(mut self, hooked: impl HookedHandoffs + 'static) -> Self {
        self.parts.hooked = Some(Box::new(hooked));
        self
    }

    /// Replaces the default settings.
    #[must_use]
    pub fn settings(mut self, settings: Settings) -> Self {
        self.parts.settings = settings;
        self
    }

    /// Sets the environment of post-summary hooks.
    #[must_use]
    pub fn env(mut self, env: Env) -> Self {
        self.parts.env = env;
        self
    }

    /// Replaces the system's clock.
    #[must_use]
    pub fn clock(mut self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        self.parts.clock = Box::new(clock);
        self
    }

    /// Replaces the built-in prices, by which budgets in dollars are judged.
    #[must_use]
    pub fn prices(mut self, prices: Prices) -> Self {
        self.parts.prices = Some(prices);
        self
    }

    /// Sets the zone whose days the daily notes and the digest follow. The default is UTC.
    #[must_use]
    pub fn time_zone(mut self, zone: TimeZone) -> Self {
        self.parts.zone = zone;
        self
    }

    /// Holds back each deed for which `forbids` returns true, for as long as it does.
    ///
    /// It is asked in every survey and again just before acting, so it must be quick.
    #[must_use]
    pub fn veto(mut self, forbids: impl Fn(&Proposal<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.parts.veto = Box::new(forbids);
        self
    }

    /// Calls `observer` around each step of a rotation.
    #[must_use]
    #[doc(hidden)]
    pub fn on_step(mut self, observer: impl Fn(Step, Moment) + Send + Sync + 'static) -> Self {
        self.parts.on_step = Box::new(observer);
        self
    }

    /// Makes a supervisor that can survey and show its history, and that changes nothing.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.read_only = true;
        self
    }

    /// Opens the store, and creates or upgrades it if need be.
    pub fn build(self) -> Result<Supervisor> {
        let mut ids = std::collections::HashSet::new();
        if let Some(twin) = self.parts.runtimes.iter().find(|runtime| !ids.insert(runtime.id())) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("two runtimes have the id {}", twin.id()),
            ));
        }
        let store = match (&self.parts.folder, self.read_only) {
            (None, read_only) => Store::in_memory(JOURNAL, read_only)?,
            (Some(folder), true) => Store::open_read_only(&folder.join(STORE))?,
            (Some(folder), false) => files::make_private(folder)
                .and_then(|()| Store::open(&folder.join(STORE), JOURNAL, Access::Mend))?,
        };
        let model_calls = Semaphore::new(MODEL_CALLS_AT_ONCE);
        let workers = ids.into_iter().map(|id| (id.clone(), Semaphore::new(WORKERS))).collect();
        Ok(Supervisor(Arc::new(Engine {
            workers,
            parts: self.parts,
            store,
            model_calls,
            job_calls: Semaphore::new(1),
            rounds: Semaphore::new(2),
            locks: Arc::default(),
            ledger: Ledger::new(),
            rests: Rests::default(),
        })))
    }
}

impl Supervisor {
    /// Starts on a supervisor with no runtime, the default settings, and a store in memory.
    pub fn builder() -> Builder {
        let parts = Parts {
            folder: None,
            veto: Box::new(|_| false),
            hooked: None,
            zone: TimeZone::UTC,
            prices: None,
            hosts: None,
            settings: Settings::default(),
            runtimes: Vec::new(),
            model: None,
            asks_chats_models: false,
            notifiers: Vec::new(),
            chat_services: Vec::new(),
            knowledge: Vec::new(),
            jobs: Vec::new(),
            env: Env::default(),
            clock: Box::new(Timestamp::now),
            on_step: Box::new(|_, _| {}),
        };
        Builder { parts, read_only: false }
    }

    /// The time on its clock.
    pub fn now(&self) -> Timestamp {
        (self.0.parts.clock)()
    }

    /// The settings that it was built with.
    pub fn settings(&self) -> &Settings {
        &self.0.parts.settings
    }

    /// The zone whose days it follows.
    pub fn time_zone(&self) -> &TimeZone {
        &self.0.parts.zone
    }

    /// The runtimes that it supervises.
    pub fn runtimes(&self) -> &[Arc<dyn Runtime>] {
        &self.0.parts.runtimes
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    pub(crate) fn ensure_may_act(&self) -> Result<()> {
        match self.store().is_read_only() {
            true => Err(Error::new(ErrorKind::Refused, "this supervisor is read-only")),
            false => Ok(()),
        }
    }

    /// A path in the state folder, if there is one.
    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        self.0.parts.folder.as_ref().map(|folder| folder.join(name))
    }

    pub(crate) fn runtime(&self, id: &RuntimeId) -> Result<&Arc<dyn Runtime>> {
        let unknown = || Error::new(ErrorKind::NotFound, format!("there is no runtime {id}"));
        self.0.parts.runtimes.iter().find(|runtime| runtime.id() == id).ok_or_else(unknown)
    }
}
