//! Joining what runs inside Claude Code to the adapter and the supervisor.

use std::path::Path;
use std::sync::Arc;

use adapter_standalone::Consent;
use warden_core::{Result, RuntimeId, Timestamp};
use warden_guard::install::Installer;
use warden_guard::{Guard, Open};
use warden_memory::{Handoff, Summary};
use warden_supervisor::HookedHandoffs;

use crate::app::App;

impl App {
    pub fn guard(self: &Arc<Self>) -> Guard {
        let app = self.clone();
        let as_open = |open: adapter_standalone::Open| Open {
            id: open.id,
            folder: open.folder,
            transcript: open.transcript,
            started_at: open.started_at,
            version: open.version,
        };
        let open_sessions = move || {
            let open = app.claude_code().map(|claude| claude.open()).unwrap_or_default();
            open.into_iter().map(as_open).collect()
        };
        Guard {
            open_sessions: Arc::new(open_sessions),
            ..self.settings.guard(&self.folders, self.now())
        }
    }

    pub fn own_guard(&self) -> Guard {
        Arc::new(self.clone()).guard()
    }

    /// For a process that lasts: a guard at the time of each call, and for no session of its own.
    pub fn guards(&self) -> Guards {
        let mut guard = self.own_guard();
        guard.env = guard.env.without("CLAUDE_CODE_SESSION_ID");
        Guards(guard, Arc::new(self.clock()))
    }

    pub fn installer(&self) -> Installer {
        let program = self.own_program().unwrap_or_else(|| "session-warden".into());
        Installer { guard: self.own_guard(), program }
    }
}

pub struct Guards(Guard, Arc<dyn Fn() -> Timestamp + Send + Sync>);

impl Guards {
    pub fn now(&self) -> Guard {
        Guard { now: (self.1)(), ..self.0.clone() }
    }
}

impl Consent for Guards {
    fn replace_above(&self, session: &str) -> Option<u64> {
        (self.0.is_hooked(session) && !self.0.is_kept(session))
            .then_some(self.0.settings.rotate_percent)
    }

    fn compacts_in(&self, folder: &Path) -> bool {
        self.0.compacts_in(folder)
    }

    fn hand_over(&self, session: &str, text: Option<&str>) -> Result<()> {
        self.0.hand_over(session, text)
    }
}

impl HookedHandoffs for Guards {
    fn handoff(&self, runtime: &RuntimeId, session: &str, seals: bool) -> Option<Handoff> {
        (runtime.kind() == "standalone").then(|| self.now().handoff_of(session, seals))?
    }

    fn keep_summary(&self, runtime: &RuntimeId, session: &str, summary: &Summary) -> Result<()> {
        if runtime.kind() == "standalone" { self.0.keep_summary(session, summary) } else { Ok(()) }
    }
}
