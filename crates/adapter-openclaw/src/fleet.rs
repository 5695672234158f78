//! Reading the agents and their chats.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use warden_core::time::after;
use warden_core::{
    Activity, Began, Error, ErrorKind, Failure, Listing, Problem, Result, SessionKey, SessionState,
    Timestamp, Vitals,
};
use warden_host::files;
use warden_host::process::ProcessTable;

use crate::backend::{Children, Transcripts, mark_running};
use crate::config::Config;
use crate::entry::{Entry, Number, Status, is_file_name};
use crate::store::{self, Cache, Entries, Row, Store};
use crate::{Home, gateway, slots};

/// From taking its lock to resuming the turns, on a busy machine.
const RESUMES_WITHIN: Duration = Duration::from_secs(180);

pub struct Fleet {
    pub home: Home,
    pub processes: Box<dyn ProcessTable>,
    pub transcripts: Transcripts,
    pub cache: Cache,
    last_good: Mutex<Option<Arc<Config>>>,
}

/// An agent that has a store.
pub struct Agent {
    pub id: String,
    pub declared: bool,
    pub store: Store,
    /// All of its chats, or the one that was asked for.
    pub rows: Vec<Row>,
    entries: Arc<Entries>,
    pub config: Arc<Config>,
}

impl Agent {
    pub fn key(&self, row: &Row) -> SessionKey {
        SessionKey::new(&self.id, &row.key)
    }

    /// Whether [`chats`](Self::chats) leaves none out.
    pub fn is_fully_read(&self) -> bool {
        self.entries.values().all(Result::is_ok)
    }

    /// The key and entry of each of its chats.
    pub fn chats(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let own = self.entries.iter().filter(|(key, _)| belongs_to(key, &self.id));
        own.filter_map(|(key, entry)| Some((key.as_str(), entry.as_ref().ok()?)))
    }

    pub fn runs_on_claude(&self, row: &Row) -> bool {
        row.entry.ran_on_claude() || self.config.runs_on_claude(&self.id, row.entry.chosen_model())
    }

    pub fn row(&self, session: &SessionKey) -> Result<&Row> {
        self.rows.iter().find(|row| row.key == session.channel).ok_or_else(|| no_such_chat(session))
    }
}

/// Agents can share a store.
pub fn belongs_to(key: &str, agent: &str) -> bool {
    key.strip_prefix("agent:").is_none_or(|rest| rest.split(':').next() == Some(agent))
}

fn no_such_chat(session: &SessionKey) -> Error {
    Error::new(ErrorKind::NotFound, format!("OpenClaw has no chat {session}"))
}

impl Fleet {
    pub fn new(home: Home, processes: Box<dyn ProcessTable>) -> Self {
        let (transcripts, cache, last_good) = Default::default();
        Self { home, processes, transcripts, cache, last_good }
    }

    /// The config to read by, and the fault in today's. The gateway also runs on with the last good one.
    fn config(&self) -> (Arc<Config>, Option<Error>) {
        let loaded = Config::load(&self.home);
        let mut last_good = self.last_good.lock().unwrap_or_else(PoisonError::into_inner);
        match loaded {
            Ok(config) => (last_good.insert(Arc::new(config)).clone(), None),
            Err(error) => {
                let kept =
                    last_good.clone().or_else(|| Config::last_good(&self.home).map(Arc::new));
                (kept.unwrap_or_default(), Some(error))
            }
        }
    }

    /// The config to act by. Without any, we cannot tell a retired agent or find the gateway.
    pub fn trusted_config(&self) -> Result<Arc<Config>> {
        match self.config() {
            (config, Some(error)) if config.is_absent() => Err(error),
            (config, _) => Ok(config),
        }
    }

    fn agent_ids(&self, config: &Config) -> Result<BTreeSet<String>> {
        let folders =
            files::list(&self.home.state.join("agents"))?.into_iter().filter(|path| path.is_dir());
        let on_disk = folders.filter_map(|folder| Some(folder.file_name()?.to_str()?.to_owned()));
        let mut ids: BTreeSet<_> =
            config.roster().into_iter().map(|(id, _)| id).chain(on_disk).collect();
        if ids.is_empty() {
            ids.insert("main".into());
        }
        Ok(ids.into_iter().filter(|id| is_file_name(id)).collect())
    }

    fn read_agent(
        &self,
        id: &str,
        only: Option<&str>,
        (config, agent_count): (&Arc<Config>, usize),
        faults: &mut Vec<Error>,
    ) -> Result<Option<Agent>> {
        let Some(declared) = config.declares(id, agent_count == 1, &self.home.pools) else {
            return Ok(None);
        };
        let Some(store) = Store::find(&config.store(id, &self.home), id)? else { return Ok(None) };

        let is_own = |row: &Row| belongs_to(&row.key, id);
        let rows = store.rows(only, &self.cache)?.into_iter();
        let rows = rows
            .filter_map(|row| row.map_err(|fault| faults.push(fault)).ok())
            .filter(is_own)
            .collect();
        let entries = store.entries(&self.cache)?;
        let mut agent =
            Agent { id: id.to_owned(), declared, store, rows, entries, config: config.clone() };
        mark_running(&mut agent, self);
        Ok(Some(agent))
    }

    /// Every agent that can be read, and the problems with the rest.
    pub fn agents(&self) -> (Vec<Agent>, Vec<Problem>) {
        let (config, config_fault) = self.config();
        let ids = match self.home.state.metadata() {
            Ok(_) => self.agent_ids(&config),
            Err(error) => Err(Error::io("open", &self.home.state, &error)),
        };
        let faults = config_fault.iter().chain(ids.as_ref().err());
        let mut problems: Vec<_> = faults.map(|fault| Problem::new(None, fault)).collect();
        let ids = ids.unwrap_or_default();
        let mut agents = Vec::new();
        for id in &ids {
            let mut faults = Vec::new();
            match self.read_agent(id, None, (&config, ids.len()), &mut faults) {
                Ok(agent) => agents.extend(agent),
                Err(fault) => faults.push(fault),
            }
            // After a change of format every entry is at fault, and a few of them say it all.
            problems.extend(faults.iter().take(3).map(|fault| Problem::new(Some(id), fault)));
        }
        (agents, problems)
    }

    /// The agent of `session`, with that chat's row.
    pub fn agent(&self, session: &SessionKey) -> Result<Agent> {
        let config = self.config().0;
        let ids = self.agent_ids(&config)?;
        let id = ids.get(&session.agent).ok_or_else(|| no_such_chat(session))?;
        let only = Some(session.channel.as_str());
        let mut faults = Vec::new();
        let agent = self.read_agent(id, only, (&config, ids.len()), &mut faults)?;
        let agent = agent.ok_or_else(|| no_such_chat(session))?;
        match (agent.row(session), faults.pop()) {
            (Ok(_), _) => Ok(agent),
            (Err(missing), fault) => Err(fault.unwrap_or(missing)),
        }
    }

    pub fn listing(&self) -> Listing {
        let mut listing = Listing::default();
        let (agents, problems) = self.agents();
        let children = Children::find(self);
        for agent in &agents {
            listing
                .sessions
                .extend(agent.rows.iter().map(|row| self.describe(agent, row, &children)));
        }
        listing.problems = problems;
        listing
    }

    pub fn state(&self, session: &SessionKey) -> Result<SessionState> {
        let agent = self.agent(session)?;
        Ok(self.describe(&agent, agent.row(session)?, &Children::find(self)))
    }

    fn describe(&self, agent: &Agent, row: &Row, children: &Children) -> SessionState {
        let entry = &row.entry;
        let updated_at = entry.updated_at.and_then(Number::instant).unwrap_or_default();
        let mut state = SessionState::new(agent.key(row), row.mark(), activity(row), updated_at);
        let turn = entry.ended_at.and_then(Number::instant).max(entry.turn_started());
        state.turn_changed_at = turn.map(|turn| {
            entry.last_interaction_at.and_then(Number::instant).map_or(turn, |at| at.max(turn))
        });
        if state.activity == Activity::Running {
            let unseen = self.transcripts.work_in_doubt(agent, row, self);
            let last_work = unseen.iter().filter_map(|work| work.last_progress).max();
            state.in_unseen_call = unseen.iter().any(Vitals::has_open_call);
            state.turn_changed_at = state.turn_changed_at.max(last_work).max(self.resumed_by(row));
        }
        state.route = entry.channel_route(&row.key);
        state.context_tokens = entry.total_tokens.map(Number::count);
        state.context_window = entry.context_tokens.map(Number::count);
        state.turns = entry.num_turns.map(Number::count);
        state.compactions = entry.compaction_count.map(Number::count);
        state.model.clone_from(&entry.model);
        state.model_override = entry.chosen_model();
        state.session_id.clone_from(&entry.session_id);
        state.backend_session = entry.claude_session().map(str::to_owned);
        state.process = children.liveness(agent, row, &self.home);
        state.declared = agent.declared;
        state.one_shot = matches!(row.key.split(':').nth(2), Some("subagent" | "acp"))
            || row.key.contains(":run:");
        state.began = match row.reset_reason.as_deref() {
            Some("new") => Began::ByPerson,
            Some("daily" | "idle") => Began::ByRuntime,
            _ => slots::who_began(&self.home, &row.key),
        };
        state
    }

    /// A gateway takes up the turns that the one before left running. They are its own until then.
    fn resumed_by(&self, row: &Row) -> Option<Timestamp> {
        let is_job = matches!(row.key.split(':').nth(2), Some("cron" | "subagent" | "acp"));
        let started = gateway::started_at(&self.home, &*self.processes).filter(|_| !is_job)?;
        (row.entry.turn_started() < Some(started)).then(|| after(started, RESUMES_WITHIN))
    }

    pub fn store_folders(&self) -> Vec<PathBuf> {
        let config = self.config().0;
        let mut folders = BTreeSet::from([self.home.state.join("agents")]);
        for id in self.agent_ids(&config).unwrap_or_default() {
            let json = config.store(&id, &self.home);
            let stores = store::databases_for(&json, &id).into_iter().chain([json]);
            folders.extend(stores.filter_map(|store| store.parent().map(PathBuf::from)));
        }
        folders.into_iter().collect()
    }
}

fn activity(row: &Row) -> Activity {
    let entry = &row.entry;
    let error =
        |otherwise: &str| Failure::new(None, entry.last_run_error.as_deref().unwrap_or(otherwise));
    // With no transcript to go by, the figures are all that there is.
    let has_figures =
        row.transcript.is_none() && entry.total_tokens.is_some_and(|tokens| tokens.count() > 0);
    match entry.status {
        Some(Status::Running) => Activity::Running,
        Some(Status::Killed) => Activity::Aborted,
        Some(Status::Failed) => Activity::Failed(error("")),
        Some(Status::Timeout) => Activity::Failed(error("the turn timed out")),
        None if !row.has_messages() && !has_figures && entry.claude_session().is_none() => {
            Activity::Fresh
        }
        Some(Status::Done) | None => Activity::Idle,
    }
}
