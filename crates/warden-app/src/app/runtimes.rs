//! Finds the runtimes that are installed on this machine.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use warden_core::text::one_of;
use warden_core::time::before;
use warden_core::{
    CallingChat, Discovery, Error, ErrorKind, KindInfo, Result, Runtime, RuntimeId, RuntimeKind,
};

use super::App;

/// How long a person's own session, or a one-shot session such as a subagent's, stays listed after
/// its last activity.
pub const HORIZON: Duration = Duration::from_secs(86_400);

impl App {
    /// Finds the installations of every kind of runtime.
    pub fn runtimes(&self) -> Vec<Arc<dyn Runtime>> {
        let mut found = Vec::new();
        let program = self.own_program();
        for kind in self.frontend.kinds.iter() {
            let mut discovery = self.discovery_with(*kind, program.clone());
            discovery.found.clone_from(&found);
            found.extend(kind.discover(&discovery));
        }
        found
    }

    /// Finds the installation with this `id`.
    pub fn runtime(&self, id: &RuntimeId) -> Option<Arc<dyn Runtime>> {
        self.runtimes().into_iter().find(|runtime| runtime.id() == id)
    }

    /// Builds the `Discovery` that `kind` needs to find its installations.
    pub fn discovery(&self, kind: &dyn RuntimeKind) -> Discovery {
        self.discovery_with(kind, self.own_program())
    }

    fn discovery_with(&self, kind: &dyn RuntimeKind, program: Option<PathBuf>) -> Discovery {
        let config = &self.settings.config;
        let folders = self.folders.clone();
        let clock = self.clock();
        let variables = self.settings.catalog.service_variables();
        let mut discovery =
            Discovery::new(self.env.clone(), folders.state.join(kind.info().install_name));
        discovery.settings = config.kinds.clone();
        discovery.config_file = Arc::new(move |name| folders.list(name));
        discovery.program = program;
        discovery.program_env =
            variables.filter_map(|name| Some((name, self.env.get(name)?))).collect();
        discovery.is_offline = self.is_offline;
        discovery.cutoff = Arc::new(move || before(clock(), HORIZON));
        discovery.id_prefix.clone_from(&self.looks_back_for);
        if let Some(guard) = self.guard_of(kind).map(Arc::new) {
            discovery.consent =
                (config.guard.enabled && config.guard.auto_rotate).then(|| guard.clone() as _);
            let asked = guard.clone();
            discovery.asked_permission_at =
                Arc::new(move |session| asked.asked_permission_at(session));
            discovery.reported_window = Arc::new(move |session| guard.reported_window(session));
        }
        discovery
    }

    /// Fails if there is no runtime, so that finding nothing is never reported as good health.
    pub fn ensure_runtime(&self) -> Result<()> {
        if !self.runtimes().is_empty() {
            return Ok(());
        }
        let kinds = self.settings.catalog.kinds();
        let names = one_of(kinds.iter().map(|kind| kind.name));
        let folders = one_of(kinds.iter().filter_map(|kind| kind.folders.first().copied()));
        let variables = one_of(kinds.iter().map(|kind| kind.folder_variable));
        let error = Error::new(ErrorKind::NotFound, format!("no {names} was found in {folders}"));
        Err(error.remedy(format!("Set {variables}, or try `session-warden demo`")))
    }

    /// The description of the kind of runtime that `runtime` is an installation of.
    pub fn kind_of(&self, runtime: &RuntimeId) -> Option<&KindInfo> {
        self.settings.catalog.kinds().iter().find(|kind| kind.id == runtime.kind())
    }

    /// The chat whose agent started this process with a tool call, if the environment names one.
    pub fn calling_chat(&self) -> Option<CallingChat> {
        self.frontend.kinds.iter().find_map(|kind| kind.calling_chat(&self.env))
    }
}
