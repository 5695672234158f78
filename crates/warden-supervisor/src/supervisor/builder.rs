//! The builder with which a host program configures a supervisor.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::tz::TimeZone;
use warden_burn::Prices;
use warden_core::{
    ChatService, Env, Hosts, Knowledge, Model, Notifier, Result, Runtime, Timestamp,
};

use super::Supervisor;
use super::components::Components;
use super::job::Job;
use crate::base::{Options, Proposal, Settings, WithDeadlines};
use crate::handoffs::HookedHandoffs;
use crate::quota::Plans;
use crate::rotator::{Moment, Step};

/// Where a supervisor keeps its state.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Storage {
    /// In memory only, so nothing outlives the supervisor. No archive is made, and no post-summary
    /// hook runs.
    #[default]
    Memory,
    /// In this folder, which holds the store, the archives, and the full text of handoffs.
    Folder(PathBuf),
}

/// Configures and builds a [`Supervisor`].
pub struct Builder {
    pub(super) base: Options,
    pub(super) model: Option<Arc<dyn Model>>,
    pub(super) asks_chats_models: bool,
    pub(super) notifiers: Vec<Box<dyn Notifier>>,
    pub(super) chat_services: Vec<Box<dyn ChatService>>,
    pub(super) knowledge: Vec<Box<dyn Knowledge>>,
    pub(super) jobs: Vec<Arc<dyn Job>>,
    pub(super) env: Env,
    pub(super) on_step: Arc<dyn Fn(Step, Moment) + Send + Sync>,
    pub(super) plans: Option<Arc<dyn Plans>>,
    pub(super) hooked: Option<Box<dyn HookedHandoffs>>,
    pub(super) prices: Option<Prices>,
    pub(super) hosts: Option<Arc<dyn Hosts>>,
}

impl Builder {
    pub(super) fn new() -> Self {
        let base = Options {
            folder: None,
            settings: Settings::default(),
            runtimes: Vec::new(),
            clock: Box::new(Timestamp::now),
            zone: TimeZone::UTC,
            veto: Box::new(|_| false),
            read_only: false,
        };
        Self {
            base,
            model: None,
            asks_chats_models: false,
            notifiers: Vec::new(),
            chat_services: Vec::new(),
            knowledge: Vec::new(),
            jobs: Vec::new(),
            env: Env::default(),
            on_step: Arc::new(|_, _| {}),
            plans: None,
            hooked: None,
            prices: None,
            hosts: None,
        }
    }

    /// Sets where the supervisor keeps its state. The default is in memory.
    #[must_use]
    pub fn store(mut self, storage: Storage) -> Self {
        self.base.folder = match storage {
            Storage::Memory => None,
            // The path must be absolute, because handoffs name files in this folder to agents that
            // run in other folders.
            Storage::Folder(folder) => Some(std::path::absolute(&folder).unwrap_or(folder)),
        };
        self
    }

    /// Adds a runtime to supervise.
    #[must_use]
    pub fn runtime(self, runtime: impl Runtime + 'static) -> Self {
        self.shared_runtime(Arc::new(runtime))
    }

    /// Adds a runtime to supervise, which the caller can keep using through its own `Arc`.
    #[must_use]
    pub fn shared_runtime(mut self, runtime: Arc<dyn Runtime>) -> Self {
        self.base.runtimes.push(Arc::new(WithDeadlines(runtime)));
        self
    }

    /// Sets the model that writes summaries. Without one, handoffs hold only what was observed.
    #[must_use]
    pub fn model(mut self, model: impl Model + 'static) -> Self {
        self.model = Some(Arc::new(model));
        self
    }

    /// Has the summaries of each chat written by its own model, in runtimes that can [ask
    /// it](warden_core::Control::ask_model). If that fails, the [`model`](Self::model) is used
    /// instead.
    #[must_use]
    pub fn summaries_on_chats_models(mut self) -> Self {
        self.asks_chats_models = true;
        self
    }

    /// Adds a notifier, which delivers alerts to a person. Alerts always go to the log and the
    /// history too.
    #[must_use]
    pub fn notifier(self, notifier: impl Notifier + 'static) -> Self {
        self.boxed_notifier(Box::new(notifier))
    }

    /// Adds a notifier whose type is chosen at run time.
    #[must_use]
    pub fn boxed_notifier(mut self, notifier: Box<dyn Notifier>) -> Self {
        self.notifiers.push(notifier);
        self
    }

    /// Adds a chat service whose history is searched for messages that a broken session never
    /// received.
    #[must_use]
    pub fn chat_service(mut self, service: impl ChatService + 'static) -> Self {
        self.chat_services.push(Box::new(service));
        self
    }

    /// Makes the plan's budgets also count what the wardens on these `hosts` have spent.
    #[must_use]
    pub fn hosts(mut self, hosts: impl Hosts + 'static) -> Self {
        self.hosts = Some(Arc::new(hosts));
        self
    }

    /// Adds a knowledge store, which gets a page for each rotation, checkpoint and live chat.
    #[must_use]
    pub fn knowledge(mut self, store: impl Knowledge + 'static) -> Self {
        self.knowledge.push(Box::new(store));
        self
    }

    /// Adds periodic work for [`Supervisor::run`].
    #[must_use]
    pub fn job(mut self, job: impl Job + 'static) -> Self {
        self.jobs.push(Arc::new(job));
        self
    }

    /// Also alerts about the limits that `plans` knows of.
    #[must_use]
    pub fn plans(mut self, plans: impl Plans + 'static) -> Self {
        self.plans = Some(Arc::new(plans));
        self
    }

    /// Delegates to `hooked` the handoffs of sessions that run with our hooks installed.
    #[must_use]
    pub fn hooked_handoffs(mut self, hooked: impl HookedHandoffs + 'static) -> Self {
        self.hooked = Some(Box::new(hooked));
        self
    }

    /// Replaces the default settings.
    #[must_use]
    pub fn settings(mut self, settings: Settings) -> Self {
        self.base.settings = settings;
        self
    }

    /// Sets the environment of post-summary hooks.
    #[must_use]
    pub fn env(mut self, env: Env) -> Self {
        self.env = env;
        self
    }

    /// Replaces the system's clock.
    #[must_use]
    pub fn clock(mut self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        self.base.clock = Box::new(clock);
        self
    }

    /// Replaces the built-in model prices, which are used for budgets in dollars.
    #[must_use]
    pub fn prices(mut self, prices: Prices) -> Self {
        self.prices = Some(prices);
        self
    }

    /// Sets the time zone in which the days of the daily notes and the digest begin. The default is
    /// UTC.
    #[must_use]
    pub fn time_zone(mut self, zone: TimeZone) -> Self {
        self.base.zone = zone;
        self
    }

    /// Sets a veto: each proposed action for which `forbids` returns true is held back, for as long
    /// as it keeps returning true.
    ///
    /// `forbids` is called in every survey and again just before acting, so it must be quick.
    #[must_use]
    pub fn veto(mut self, forbids: impl Fn(&Proposal<'_>) -> bool + Send + Sync + 'static) -> Self {
        self.base.veto = Box::new(forbids);
        self
    }

    /// Calls `observer` around each step of a rotation, so that a test can crash there.
    #[must_use]
    #[cfg(feature = "testing")]
    pub fn on_step(mut self, observer: impl Fn(Step, Moment) + Send + Sync + 'static) -> Self {
        self.on_step = Arc::new(observer);
        self
    }

    /// Makes the supervisor read-only. It can survey and show its history, but changes nothing.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.base.read_only = true;
        self
    }

    /// Builds the supervisor. This opens the store, and creates or upgrades it if necessary.
    pub fn build(self) -> Result<Supervisor> {
        Ok(Supervisor(Arc::new(Components::assemble(self)?)))
    }
}
