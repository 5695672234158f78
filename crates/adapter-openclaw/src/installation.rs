//! Reading the agents and their chats.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use warden_core::{Error, ErrorKind, Message, Problem, Result, SessionKey};
use warden_host::files::{self, Stamper};
use warden_host::process::ProcessTable;

use crate::Home;
use crate::backend::{Transcripts, mark_running, registry};
use crate::config::Config;
use crate::entry::{Entry, is_file_name};
use crate::runs::Answers;
use crate::sender::RecordedMessage;
use crate::store::{self, Cache, Entries, Row, Store};

/// The agents and chats of one OpenClaw installation, with the caches used in reading them.
pub struct Installation {
    pub home: Home,
    pub processes: Box<dyn ProcessTable>,
    pub transcripts: Transcripts,
    pub cache: Cache,
    pub answers: Answers,
    pub has_published_manners: std::sync::atomic::AtomicBool,
    last_good: Mutex<Option<Arc<Config>>>,
}

/// An agent that has a session store, as it was read at one moment.
pub struct Agent {
    pub id: String,
    pub declared: bool,
    pub store: Store,
    /// The rows of all the agent's chats, or only of those that the caller asked for.
    pub rows: Vec<Row>,
    pub entries: Arc<Entries>,
    pub config: Arc<Config>,
    /// The real path of the folder in which the agent's turns run.
    pub run_folder: PathBuf,
}

/// Selects the chats whose rows are loaded when an agent is read.
#[derive(Clone, Copy)]
pub enum Chats<'a> {
    All,
    One(&'a str),
    None,
}

impl Agent {
    pub fn key(&self, row: &Row) -> SessionKey {
        SessionKey::new(&self.id, &row.key)
    }

    /// The key and entry of each of the agent's chats.
    pub fn chats(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let own = self.entries.by_key.iter().filter(|(key, _)| belongs_to(key, &self.id));
        own.filter_map(|(key, entry)| Some((key.as_str(), &**entry.as_ref().ok()?)))
    }

    /// The key and entry of each of the agent's sessions that another session started as a
    /// subagent.
    pub fn subagents(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let own = self.entries.subagents.iter().filter(|(key, _)| belongs_to(key, &self.id));
        own.map(|(key, entry)| (key.as_str(), &**entry))
    }

    pub fn runs_on_claude(&self, row: &Row) -> bool {
        row.entry.ran_on_claude()
            || self.config.runs_on_claude(&self.id, row.entry.model_override())
    }

    pub fn row(&self, session: &SessionKey) -> Result<&Row> {
        self.rows.iter().find(|row| row.key == session.channel).ok_or_else(|| no_such_chat(session))
    }
}

/// Whether the session `key` belongs to `agent`. This must be checked because agents can share a
/// store.
pub fn belongs_to(key: &str, agent: &str) -> bool {
    key.strip_prefix("agent:").is_none_or(|rest| rest.split(':').next() == Some(agent))
}

fn no_such_chat(session: &SessionKey) -> Error {
    Error::new(ErrorKind::NotFound, format!("OpenClaw has no chat {session}"))
}

impl Installation {
    pub fn new(home: Home, processes: Box<dyn ProcessTable>) -> Self {
        let (transcripts, cache, answers, has_published_manners, last_good) = Default::default();
        Self { home, processes, transcripts, cache, answers, has_published_manners, last_good }
    }

    /// The config to use for reading, and the error if the current file does not load. In that case
    /// the last good config is used, as the gateway does too.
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

    /// The config to use for actions. Fails if the current file does not load and there is no last
    /// good one, because we then cannot recognise a retired agent or find the gateway.
    pub fn trusted_config(&self) -> Result<Arc<Config>> {
        match self.config() {
            (config, Some(error)) if config.is_absent() => Err(error),
            (config, _) => Ok(config),
        }
    }

    /// Converts a message that the plugin recorded to a `Message`, and marks its sender as the
    /// owner if the config makes them one.
    pub fn message_of(&self, noted: RecordedMessage) -> Message {
        let mut message = noted.into_message();
        message.sender.iter_mut().for_each(|sender| self.config().0.recognise_owner(sender));
        message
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
        wanted: Chats<'_>,
        (config, agent_count): (&Arc<Config>, usize),
        faults: &mut Vec<Error>,
    ) -> Result<Option<Agent>> {
        let Some(declared) = config.declares(id, agent_count == 1, &self.home.pools) else {
            return Ok(None);
        };
        let Some(store) = Store::find(&config.store(id, &self.home), id, &self.cache)? else {
            return Ok(None);
        };

        let is_own = |row: &Row| belongs_to(&row.key, id);
        let entries = store.entries(&self.cache)?;
        let rows = match wanted {
            Chats::All => store.rows(&entries, None, &self.cache)?,
            Chats::One(key) => store.rows(&entries, Some(key), &self.cache)?,
            Chats::None => Vec::new(),
        };
        let rows = rows
            .into_iter()
            .filter_map(|row| row.map_err(|fault| faults.push(fault)).ok())
            .filter(is_own)
            .collect();
        let run_folder = config.run_folder(id, &self.home);
        let config = config.clone();
        let mut agent =
            Agent { id: id.to_owned(), declared, store, rows, entries, config, run_folder };
        self.answers.apply(&mut agent);
        mark_running(&mut agent, self);
        Ok(Some(agent))
    }

    /// Every agent that can be read, and the problems with the rest.
    pub fn agents(&self) -> (Vec<Agent>, Vec<Problem>) {
        self.read_agents(Chats::All)
    }

    pub fn read_agents(&self, wanted: Chats<'_>) -> (Vec<Agent>, Vec<Problem>) {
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
            match self.read_agent(id, wanted, (&config, ids.len()), &mut faults) {
                Ok(agent) => agents.extend(agent),
                Err(fault) => faults.push(fault),
            }
            // Report at most three errors: after a format change every entry is invalid, and a few
            // are enough to show that.
            problems.extend(faults.iter().take(3).map(|fault| Problem::new(Some(id), fault)));
        }
        (agents, problems)
    }

    /// The agent of `session`, with that chat's row.
    pub fn agent(&self, session: &SessionKey) -> Result<Agent> {
        let config = self.config().0;
        let ids = self.agent_ids(&config)?;
        let id = ids.get(&session.agent).ok_or_else(|| no_such_chat(session))?;
        let only = Chats::One(&session.channel);
        let mut faults = Vec::new();
        let agent = self.read_agent(id, only, (&config, ids.len()), &mut faults)?;
        let agent = agent.ok_or_else(|| no_such_chat(session))?;
        match (agent.row(session), faults.pop()) {
            (Ok(_), _) => Ok(agent),
            (Err(missing), fault) => Err(fault.unwrap_or(missing)),
        }
    }

    pub fn stamp(&self) -> Option<u64> {
        let (agents, problems) = self.read_agents(Chats::None);
        let mut stamper = Stamper::default();
        stamper.add(self.config().0.text_form());
        self.store_folders().iter().for_each(|folder| stamper.add_folder(folder, 0));
        stamper.add_folder(&registry(&self.home), 0);
        let folders =
            agents.iter().flat_map(|agent| self.transcripts.likely_folders(agent, &self.home));
        BTreeSet::from_iter(folders).iter().for_each(|folder| stamper.add_folder(folder, 5));
        stamper.settled().filter(|_| problems.is_empty())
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
