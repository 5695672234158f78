use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Semaphore;
use warden_core::text::unique_name;
use warden_core::{Env, Error, ErrorKind, Model, Notifier, Result, Runtime, Timestamp};

use warden_host::files;

use crate::store::Store;
use crate::{Moment, Settings, Step, Supervisor};

/// Each call may be a whole Claude Code process.
const MODEL_CALLS_AT_ONCE: usize = 2;

/// Puts a [`Supervisor`] together.
pub struct Builder {
    parts: Parts,
    read_only: bool,
}

pub(crate) struct Parts {
    pub folder: PathBuf,
    pub settings: Settings,
    pub runtimes: Vec<Arc<dyn Runtime>>,
    pub model: Option<Box<dyn Model>>,
    pub notifiers: Vec<Box<dyn Notifier>>,
    pub env: Env,
    pub clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
    pub on_step: Box<dyn Fn(Step, Moment) + Send + Sync>,
}

pub(crate) struct Engine {
    pub parts: Parts,
    pub store: Store,
    pub model_calls: Semaphore,
}

impl Builder {
    /// Adds a runtime to supervise.
    #[must_use]
    pub fn runtime(mut self, runtime: impl Runtime + 'static) -> Self {
        self.parts.runtimes.push(Arc::new(runtime));
        self
    }

    /// Sets the model that writes summaries. Without one, handoffs hold only what was observed.
    #[must_use]
    pub fn model(mut self, model: impl Model + 'static) -> Self {
        self.parts.model = Some(Box::new(model));
        self
    }

    /// Adds a way to reach a person. Alerts always go to the log and the history too.
    #[must_use]
    pub fn notifier(mut self, notifier: impl Notifier + 'static) -> Self {
        self.parts.notifiers.push(Box::new(notifier));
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

    /// Calls `observer` around each step of a rotation.
    #[must_use]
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
        let path = self.parts.folder.join("warden.sqlite");
        let store = match self.read_only {
            true => Store::open_read_only(&path)?,
            false => files::make_private(&self.parts.folder).and_then(|()| Store::open(&path))?,
        };
        let model_calls = Semaphore::new(MODEL_CALLS_AT_ONCE);
        Ok(Supervisor(Arc::new(Engine { parts: self.parts, store, model_calls })))
    }
}

impl Supervisor {
    /// Starts on a supervisor that keeps its store, archives and handoffs in `state_folder`.
    pub fn builder(state_folder: impl Into<PathBuf>) -> Builder {
        let folder = state_folder.into();
        let parts = Parts {
            // Handoffs point to files here, for agents that run in other folders.
            folder: std::path::absolute(&folder).unwrap_or(folder),
            settings: Settings::default(),
            runtimes: Vec::new(),
            model: None,
            notifiers: Vec::new(),
            env: Env::default(),
            clock: Box::new(Timestamp::now),
            on_step: Box::new(|_, _| {}),
        };
        Builder { parts, read_only: false }
    }

    pub(crate) fn now(&self) -> Timestamp {
        (self.0.parts.clock)()
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.0.parts.settings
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

    /// The lock `name`, in a place that every warden of `runtime` shares if there is one.
    pub(crate) fn lock_path(&self, runtime: &dyn Runtime, name: &str) -> PathBuf {
        let own = || self.0.parts.folder.join("locks").join(unique_name(runtime.id().as_str()));
        runtime.lock_folder().unwrap_or_else(own).join(name)
    }
}
