//! Builds a `Guard` for each kind of runtime that has hooks, and gives the supervisor access to the
//! guards' handoffs.

use std::sync::Arc;

use warden_core::{HookedSessions, KindInfo, Result, RuntimeId, RuntimeKind, Timestamp};
use warden_guard::{Checkpointing, Guard};
use warden_memory::{Handoff, Summary};
use warden_supervisor::HookedHandoffs;

use super::App;

/// A placeholder with no sessions, so that `own_guard` can return a guard even if no kind of
/// runtime has hooks.
struct NoSessions;

impl HookedSessions for NoSessions {}

impl App {
    /// The guard of the sessions of `kind`, if that kind has hooks.
    pub fn guard_of(&self, kind: &dyn RuntimeKind) -> Option<Guard> {
        let sessions = kind.hooks()?.sessions(&self.env, &self.settings.config.kinds)?;
        Some(self.guard_with(kind.info(), sessions))
    }

    fn guard_with(&self, kind: KindInfo, sessions: Arc<dyn HookedSessions>) -> Guard {
        let config = &self.settings.config;
        let others = self.settings.catalog.kinds().iter().filter(|other| other.id != kind.id);
        let is_under_a_gateway =
            others.flat_map(|other| other.child_variables).any(|name| self.env.get(name).is_some());
        Guard {
            state: self.folders.state.clone(),
            settings: config.guard.clone(),
            ladder: config.supervisor.ladder.clone(),
            env: self.env.clone(),
            now: self.now(),
            kind,
            sessions,
            is_under_a_gateway,
        }
    }

    /// A guard for each runtime that has hooks.
    pub fn guards(&self) -> Vec<Guard> {
        self.frontend.kinds.iter().filter_map(|kind| self.guard_of(*kind)).collect()
    }

    /// The guard for the session that started this process. If no session did, it is the guard of
    /// the first kind of runtime that has hooks.
    pub fn own_guard(&self) -> Guard {
        let guard = self.guards().into_iter().min_by_key(|guard| guard.own_session().is_none());
        guard.unwrap_or_else(|| {
            self.guard_with(KindInfo::new("none", "agent"), Arc::new(NoSessions))
        })
    }

    /// Like `guards`, but the guards do not know which session started this process, so they treat
    /// all sessions alike.
    fn guards_for_all_sessions(&self) -> Vec<Guard> {
        let forget_caller = |guard: Guard| Guard {
            env: guard.env.without(guard.sessions.session_variable()),
            ..guard
        };
        self.guards().into_iter().map(forget_caller).collect()
    }

    /// The periodic job that seals every open session.
    pub fn checkpointing(&self) -> Checkpointing {
        Checkpointing(self.guards_for_all_sessions())
    }

    pub(super) fn hooked_handoffs(&self) -> impl HookedHandoffs + use<> {
        Guards { all: self.guards_for_all_sessions(), clock: Box::new(self.clock()) }
    }
}

/// Gives the supervisor access to what the hooks have saved about each session. A `Guard` holds a
/// fixed time and a supervisor can run for months, so this keeps a clock too.
struct Guards {
    all: Vec<Guard>,
    clock: Box<dyn Fn() -> Timestamp + Send + Sync>,
}

impl Guards {
    fn of(&self, runtime: &RuntimeId) -> Option<&Guard> {
        self.all.iter().find(|guard| guard.kind.id == runtime.kind())
    }
}

impl HookedHandoffs for Guards {
    fn handoff(&self, runtime: &RuntimeId, session: &str, seals: bool) -> Option<Handoff> {
        Guard { now: (self.clock)(), ..self.of(runtime)?.clone() }.handoff_of(session, seals)
    }

    fn keep_summary(&self, runtime: &RuntimeId, session: &str, summary: &Summary) -> Result<()> {
        self.of(runtime).map_or(Ok(()), |guard| guard.keep_summary(session, summary))
    }

    fn compaction_began(&self, session: &str) -> Option<Timestamp> {
        self.all.iter().find_map(|guard| guard.compaction_began(session))
    }
}
