//! Builds a `Guard` for each kind of runtime that has hooks, and gives the supervisor access to the
//! guards' handoffs.

use std::cmp::Reverse;
use std::sync::Arc;

use warden_core::{
    Account, Error, ErrorKind, HookedSessions, KindInfo, Result, RuntimeId, RuntimeKind,
    SessionFilter, Timestamp,
};
use warden_guard::{Checkpointing, Guard};
use warden_host::block_on;
use warden_memory::{Handoff, Summary};
use warden_supervisor::HookedHandoffs;

use super::find::{self, Wanted};
use super::matching::Fit;
use super::{App, here};

/// The fewest characters of a session's id that `status` shows.
const SHOWN_OF_AN_ID: usize = 8;

/// A placeholder with no sessions, so that `own_guard` can return a guard even if no kind of
/// runtime has hooks.
struct NoSessions;

impl HookedSessions for NoSessions {}

/// Whether the account of `guard` has a folder, or its runtime does not say which.
fn is_in_use(guard: &Guard) -> bool {
    let home = guard.sessions.home();
    home.as_os_str().is_empty() || home.is_dir()
}

/// Tells `guard` which session has started this process, if its runtime says only that one did. It
/// is then the session that was last active in the current folder.
fn with_calling_session(mut guard: Guard) -> Guard {
    if guard.own_session().is_none() && guard.env.get(guard.kind.shell_variable).is_some() {
        let latest = here().ok().and_then(|folder| guard.sessions.latest_in(&folder));
        guard.env = guard.env.with(guard.sessions.session_variable(), latest.unwrap_or_default());
    }
    guard
}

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
            account: None,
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
        let (mut callers, others): (Vec<_>, Vec<_>) = self
            .guards()
            .into_iter()
            .map(with_calling_session)
            .partition(|guard| guard.own_session().is_some());
        // A tool that runs inside another inherits its variable. The inner session is the one that
        // has just recorded this command, or that keeps no transcript.
        if callers.len() > 1 {
            callers.sort_by_cached_key(|guard| {
                let own = SessionFilter::IdPrefix(guard.own_session().unwrap_or_default());
                guard.sessions.latest(own, 1).sessions.pop().map(|state| Reverse(state.updated_at))
            });
        }
        callers.into_iter().chain(others).next().unwrap_or_else(|| {
            self.guard_with(KindInfo::new("none", "agent"), Arc::new(NoSessions))
        })
    }

    /// A guard for each account of each runtime that has hooks, whether or not it has been used.
    pub fn guards_of_all_accounts(&self) -> Vec<Guard> {
        let settings = &self.settings.config.kinds;
        let mut all = Vec::new();
        for kind in self.frontend.kinds.iter() {
            let Some(first) = self.guard_of(*kind).map(with_calling_session) else { continue };
            let other = |account: Account| {
                let env = account.select(first.env.clone(), first.kind.folder_variable);
                let sessions = kind.hooks()?.sessions(&env, settings)?;
                Some(Guard { account: Some(account), sessions, ..first.clone() })
            };
            let others: Vec<_> =
                kind.accounts(&self.env, settings).into_iter().skip(1).filter_map(other).collect();
            all.push(first);
            all.extend(others);
        }
        all
    }

    /// The guards of the accounts that have a folder. The first guard is always among them, so that
    /// it can say what to install.
    pub fn guards_in_use(&self) -> Vec<Guard> {
        let all = self.guards_of_all_accounts().into_iter().enumerate();
        all.filter(|(at, guard)| *at == 0 || is_in_use(guard)).map(|(_, guard)| guard).collect()
    }

    /// The guard of the session whose id starts with `prefix`, and that session's whole id.
    fn session_with_id(&self, prefix: &str) -> Result<(Guard, String)> {
        for guard in self.guards_in_use() {
            match guard.session_named(prefix) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                named => return named.map(|id| (guard, id)),
            }
        }
        let own = self.own_guard();
        own.session_named(prefix).map(|id| (own, id))
    }

    /// The guard and the whole id of the person's session that `text` stands for: the start of its id,
    /// or a name that fits at least as closely as `loosest`.
    pub fn session_named(&self, text: &str, loosest: Fit) -> Result<(Guard, String)> {
        let by_id = || self.session_with_id(text);
        let by_name = || {
            let wanted = Wanted { is_personal: true, loosest, ..Wanted::new(text, None, None) };
            let (_, state) = block_on(find::chat(&mut self.clone(), wanted))??;
            self.session_with_id(&state.mark.generation)
        };
        // A short word such as `db` or `e2e` is also the start of many ids, so there a name comes first.
        // `by_id` also knows the sessions of which only a handoff is left.
        let is_like_an_id =
            text.len() >= SHOWN_OF_AN_ID && text.contains(|c: char| c.is_ascii_digit());
        let ways: &[&dyn Fn() -> _] = match (is_like_an_id, loosest) {
            (true, _) => &[&by_id, &by_name],
            (false, Fit::Start) => &[&by_name, &by_id],
            (false, _) => &[&by_name],
        };
        let is_there = |found: &Result<_>| {
            !found.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        };
        ways.iter().map(|way| way()).find(is_there).unwrap_or_else(|| {
            let error = Error::new(
                ErrorKind::NotFound,
                format!("no session is named {text}, or has an id that starts with it"),
            );
            Err(error.remedy("`session-warden status --all` lists them"))
        })
    }

    /// The guard of the session that `name` stands for, and that session's whole id. Without a name, it
    /// is the guard of the calling session, or else of the runtime that was last used here.
    pub fn guard_for(&self, name: Option<&str>) -> Result<(Guard, Option<String>)> {
        if let Some(name) = name {
            return self.session_named(name, Fit::Start).map(|(guard, id)| (guard, Some(id)));
        }
        let own = self.own_guard();
        let guards = if own.own_session().is_some() { Vec::new() } else { self.guards_in_use() };
        let folder = here()?;
        let last_used = |guard: &Guard| {
            let latest = guard.sessions.latest(SessionFilter::InWorkTree(&folder), 1);
            Reverse(latest.sessions.first().map(|state| state.updated_at))
        };
        let guard = if guards.len() > 1 { guards.into_iter().min_by_key(last_used) } else { None };
        Ok((guard.unwrap_or(own), None))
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
        let all = self.guards_for_all_sessions().into_iter().enumerate();
        Checkpointing(
            all.filter(|(at, guard)| *at == 0 || is_in_use(guard))
                .map(|(_, guard)| guard)
                .collect(),
        )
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

    fn handed_on(&self, runtime: &RuntimeId, name: &str) -> Option<Handoff> {
        self.of(runtime)?.handed_on(name)
    }

    fn compaction_began(&self, session: &str) -> Option<Timestamp> {
        self.all.iter().find_map(|guard| guard.compaction_began(session))
    }
}
