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
use crate::sender::Noted;
use crate::store::{self, Cache, Entries, Row, Store};

pub struct Fleet {
    pub home: Home,
    pub processes: Box<dyn ProcessTable>,
    pub transcripts: Transcripts,
    pub cache: Cache,
    pub answers: Answers,
    pub has_published_manners: std::sync::atomic::AtomicBool,
    last_good: Mutex<Option<Arc<Config>>>,
}

/// An agent that has a store.
pub struct Agent {
    pub id: String,
    pub declared: bool,
    pub store: Store,
    /// All of its chats, or the one that was asked for.
    pub rows: Vec<Row>,
    pub entries: Arc<Entries>,
    pub config: Arc<Config>,
    /// The real path of the folder in which its turns run.
    pub run_folder: PathBuf,
}

/// The chats whose rows are wanted.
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

    /// The key and entry of each of its chats.
    pub fn chats(&self) -> impl Iterator<Item = (&str, &Entry)> {
        let own = self.entries.by_key.iter().filter(|(key, _)| belongs_to(key, &self.id));
        own.filter_map(|(key, entry)| Some((key.as_str(), &**entry.as_ref().ok()?)))
    }

    /// The key and entry of each of its sessions that another started.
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

/// Agents can share a store.
pub fn belongs_to(key: &str, agent: &str) -> bool {
    key.strip_prefix("agent:").is_none_or(|rest| rest.split(':').next() == Some(agent))
}

fn no_such_chat(session: &SessionKey) -> Error {
    Error::new(ErrorKind::NotFound, format!("OpenClaw has no chat {session}"))
}

impl Fleet {
    pub fn new(home: Home, processes: Box<dyn ProcessTable>) -> Self {
        let (transcripts, cache, answers, has_published_manners, last_good) = Default::default();
        Self { home, processes, transcripts, cache, answers, has_published_manners, last_good }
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

    /// A message that the plugin noted, as the history would have it.
    pub fn message_of(&self, noted: Noted) -> Message {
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
