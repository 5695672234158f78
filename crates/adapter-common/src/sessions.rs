//! Lists the sessions of a [`Tool`], and works out the state of each.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use warden_core::{
    Activity, ChatName, Discovery, Env, Error, ErrorKind, Footprint, History, HookedSessions,
    KindSettings, Listing, Liveness, Mark, Problem, Result, Runtime, RuntimeId, SessionKey,
    SessionState, Timestamp, WindowSource, async_trait,
};
use warden_host::blocking;
use warden_host::files::Stamper;
use warden_host::git::project_name;
use warden_host::process::{Process, ProcessTable, ThisMachine};

use crate::{Attribution, Header, Latest, Tool, Transcript};

/// The sessions in some accounts of a tool. They belong to a person, so they are only observed.
/// Clones share their caches.
#[derive(Clone)]
pub struct Sessions {
    pub(crate) tool: &'static dyn Tool,
    pub(crate) homes: Vec<PathBuf>,
    pub(crate) discovery: Discovery,
    pub(crate) rules_file: PathBuf,
    id: RuntimeId,
    cache: Arc<Mutex<Cache>>,
}

#[derive(Default)]
struct Cache {
    headers: HashMap<PathBuf, Header>,
    /// What the end of each listed transcript said, and the transcript's stamp at that time.
    ends: HashMap<PathBuf, (String, Latest)>,
    footprints: Option<Arc<[(RuntimeId, Footprint)]>>,
}

/// A session, with the transcript that it goes on in.
pub(crate) struct Session {
    pub state: SessionState,
    pub transcript: Transcript,
}

impl Sessions {
    /// The runtime for all of the tool's accounts, or none if the tool has no folder here.
    pub fn discover(tool: &'static dyn Tool, discovery: &Discovery) -> Vec<Arc<dyn Runtime>> {
        match tool.homes().folders(&discovery.env, &discovery.settings) {
            homes if homes.is_empty() => Vec::new(),
            homes => vec![Arc::new(Self::new(tool, homes, discovery.clone()))],
        }
    }

    /// The sessions of the account that `env` selects, for the hooks.
    pub fn hooked(
        tool: &'static dyn Tool,
        env: &Env,
        settings: &KindSettings,
    ) -> Option<Arc<dyn HookedSessions>> {
        let mut discovery = Discovery::new(env.clone(), PathBuf::from("/nonexistent"));
        discovery.settings = settings.clone();
        Some(Arc::new(Self::new(tool, vec![tool.homes().current(env).folder], discovery)))
    }

    fn new(tool: &'static dyn Tool, homes: Vec<PathBuf>, discovery: Discovery) -> Self {
        let rules_file = Attribution::file_in(&discovery);
        let id = RuntimeId::new(tool.info().id);
        Self { tool, homes, discovery, rules_file, id, cache: Arc::default() }
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Every transcript of every account, newest first. Of two copies, only the newer is listed.
    pub(crate) fn transcripts(&self, faults: &mut Vec<Error>) -> Vec<Transcript> {
        let mut all = Vec::new();
        for home in &self.homes {
            match home.read_dir() {
                Ok(_) => all.extend(self.tool.transcripts(&self.discovery.env, home, faults)),
                Err(error) => faults.push(Error::io("open", home, &error)),
            }
        }
        all.sort_by_key(|transcript| Reverse(transcript.modified));
        let mut ids = HashSet::new();
        all.retain(|transcript| ids.insert(transcript.id.clone()));
        let mut cache = self.cache();
        cache.footprints = None;
        let known = all.iter().filter_map(|own| Some((own.path.clone(), own.header.clone()?)));
        cache.headers.extend(known);
        all
    }

    pub(crate) fn header(&self, path: &Path) -> Result<Header> {
        if let Some(known) = self.cache().headers.get(path) {
            return Ok(known.clone());
        }
        let header = self.tool.header(path)?;
        // A header without a time could not be parsed, and may still be being written.
        if header.started_at.is_some() {
            self.cache().headers.insert(path.to_owned(), header.clone());
        }
        Ok(header)
    }

    fn latest_of(&self, transcript: &Transcript) -> Result<Latest> {
        let Transcript { path, stamp, .. } = transcript;
        if let Some((_, known)) = self.cache().ends.get(path).filter(|(then, _)| then == stamp) {
            return Ok(known.clone());
        }
        let latest = self.tool.latest(path)?;
        self.cache().ends.insert(path.clone(), (stamp.clone(), latest.clone()));
        Ok(latest)
    }

    /// Whether a gateway on this machine started the session as its client. Such a gateway
    /// records the conversation and its usage itself.
    pub(crate) fn is_recorded_by_a_gateway(&self, header: &Header) -> bool {
        let started_it =
            |other: &Arc<dyn Runtime>| header.started_by.as_deref() == Some(other.id().kind());
        self.discovery.found.iter().any(started_it)
    }

    /// The gateway that runs the session as a backend, and the name of the gateway's agent.
    pub(crate) fn gateways_agent(
        &self,
        session: &str,
        header: &Header,
    ) -> Option<(RuntimeId, String)> {
        let footprint =
            |other: &Arc<dyn Runtime>| Some((other.id().clone(), other.footprint(self.id.kind())?));
        let all = || self.discovery.found.iter().filter_map(footprint).collect();
        let footprints = self.cache().footprints.get_or_insert_with(all).clone();
        footprints.iter().find_map(|(gateway, (folders, bound))| {
            let by_id = bound.iter().find(|(id, _)| id == session).map(|(_, agent)| agent);
            let by_folder =
                folders.iter().find(|(folder, _)| header.folder.as_ref() == Some(folder));
            Some((gateway.clone(), by_id.or(by_folder.map(|(_, agent)| agent))?.clone()))
        })
    }

    /// Describes the sessions whose transcripts are `wanted`, newest first, and adds those that
    /// cannot be read to `faults`. Subagents and the sessions of gateways are left out.
    pub(crate) fn describe_all<'a>(
        &'a self,
        wanted: impl Iterator<Item = &'a Transcript> + 'a,
        faults: &'a mut Vec<Error>,
    ) -> impl Iterator<Item = Session> + 'a {
        let (attribution, _) = Attribution::load(Some(&self.rules_file), &self.discovery.env);
        wanted.filter(|transcript| !transcript.is_superseded).filter_map(move |transcript| {
            let state = self.describe(transcript, &attribution).map_err(|fault| {
                // A tool may delete a file at any time, so a missing one is not a problem.
                faults.extend(Some(fault).filter(|fault| fault.kind() != ErrorKind::NotFound));
            });
            Some(Session { state: state.ok()??, transcript: transcript.clone() })
        })
    }

    fn describe(
        &self,
        transcript: &Transcript,
        attribution: &Attribution<'_>,
    ) -> Result<Option<SessionState>> {
        let id = &transcript.session;
        let header = self.header(&transcript.path)?;
        if header.parent.is_some()
            || self.is_recorded_by_a_gateway(&header)
            || self.gateways_agent(id, &header).is_some()
        {
            return Ok(None);
        }
        let latest = self.latest_of(transcript)?;
        if latest.is_only_imported {
            return Ok(None);
        }
        let turn = &latest.turn;
        let process =
            self.tool.process(transcript, &header, turn.ending == Some(Activity::Running));
        let activity = match (turn.ending.clone(), process) {
            (None, _) if turn.is_damaged => Activity::Idle,
            (None, _) => Activity::Fresh,
            // The process was killed in the middle of a turn.
            (Some(Activity::Running), Liveness::Gone) => Activity::Aborted,
            (Some(ending), _) => ending,
        };
        let folder = header.folder.as_deref();
        let key = SessionKey::new(attribution.agent(folder.and_then(Path::to_str)), id);
        let updated_at = turn.last_at.unwrap_or(transcript.modified);
        let waiting_for = match activity {
            Activity::Running if turn.is_asking => Some("an answer"),
            Activity::Running if self.waits_for_permission(id, updated_at) => Some("permission"),
            _ => None,
        };
        let mut state =
            SessionState::new(key, Mark::new(id, &transcript.stamp), activity, updated_at);
        let reported = latest.window.map(|window| (window, WindowSource::Reported));
        state.set_window(
            reported.or_else(|| self.tool.window(&self.discovery.env, folder, &latest)),
        );
        state.waiting_for = waiting_for.map(Into::into);
        state.model = turn.last_call.as_ref().map(|(model, _)| model.clone());
        state.title = latest.title.clone().or_else(|| turn.last_request.clone());
        state.process = if process == Liveness::Gone { Liveness::NotExpected } else { process };
        state.has_ended = process == Liveness::Gone && self.is_closed(transcript, &header);
        state.folder = header.folder;
        state.branch = header.branch;
        state.is_scripted = header.is_scripted;
        state.session_id = Some(id.clone());
        state.compacts_itself = true;
        state.personal = true;
        Ok(Some(state))
    }

    /// Whether no process can have the session open. Some tools do not record which process has a
    /// session, so this looks for one that could. That is slow, and is done only for recent sessions.
    fn is_closed(&self, transcript: &Transcript, header: &Header) -> bool {
        transcript.modified < (self.discovery.cutoff)()
            || self.tool.process(transcript, header, true) == Liveness::Gone
    }

    /// Whether the session asked for permission after its last event at `last_at`, and has started
    /// no command since. A transcript shows nothing of a command until the command has ended.
    fn waits_for_permission(&self, session: &str, last_at: Timestamp) -> bool {
        let variable = self.tool.session_variable();
        (self.discovery.asked_permission_at)(session).is_some_and(|asked_at| {
            let was_allowed = |process: &Process| {
                process.env.get(variable) == Some(session)
                    && process.identity.start_time() > Some(asked_at)
            };
            asked_at >= last_at
                && !ThisMachine.find(&[""], &[variable]).iter().flatten().any(was_allowed)
        })
    }

    /// Of `all` transcripts, the sessions that are open or were active after the cutoff.
    pub(crate) fn listed(&self, all: &[Transcript], faults: &mut Vec<Error>) -> Vec<Session> {
        let prefix = self.discovery.id_prefix.as_deref();
        let cutoff = prefix.map_or_else(|| (self.discovery.cutoff)(), |_| Timestamp::MIN);
        let is_open =
            |own: &Transcript| self.tool.process(own, &Header::default(), false) != Liveness::Gone;
        let wanted = all.iter().filter(|own| {
            own.session.starts_with(prefix.unwrap_or_default())
                && (own.modified >= cutoff || is_open(own))
        });
        let mut sessions: Vec<_> = self.describe_all(wanted, faults).collect();
        sessions.retain(|Session { state, .. }| {
            state.updated_at >= cutoff || state.process != Liveness::NotExpected
        });
        sessions.sort_by_cached_key(|Session { state, .. }| {
            (state.key.agent.clone(), Reverse(state.updated_at))
        });
        let current: HashSet<_> = sessions.iter().map(|session| &session.transcript.path).collect();
        self.cache().ends.retain(|path, _| current.contains(path));
        sessions
    }

    /// The session `key` among `all` transcripts, however old it is.
    pub(crate) fn session(&self, all: &[Transcript], key: &SessionKey) -> Result<Session> {
        let mut faults = Vec::new();
        let wanted = all.iter().filter(|own| own.session == key.channel);
        let found = self.describe_all(wanted, &mut faults).find(|own| own.state.key == *key);
        let missing = || {
            Error::new(
                ErrorKind::NotFound,
                format!("{} has no session {key}", self.tool.info().name),
            )
        };
        found.ok_or_else(|| faults.pop().unwrap_or_else(missing))
    }

    /// The transcripts of the subagents that have worked for the session of `main`, oldest first.
    pub(crate) fn subagents<'a>(
        &self,
        all: &'a [Transcript],
        main: &Transcript,
    ) -> Vec<&'a Transcript> {
        let files = all.iter().filter(|own| own.session == main.session);
        let started_at = files.filter_map(|own| self.header(&own.path).ok()?.started_at).min();
        let later = all.iter().take_while(|own| Some(own.modified) >= started_at);
        let is_its = |own: &&Transcript| {
            self.header(&own.path).is_ok_and(|header| header.parent.as_ref() == Some(&main.session))
        };
        let mut found: Vec<_> = later.filter(is_its).collect();
        found.sort_by_key(|own| &own.id);
        found
    }
}

pub(crate) fn problems(faults: &[Error]) -> Vec<Problem> {
    faults.iter().map(|fault| Problem::new(None, fault)).collect()
}

#[async_trait]
impl Runtime for Sessions {
    fn id(&self) -> &RuntimeId {
        &self.id
    }

    async fn list_sessions(&self) -> Result<Listing> {
        let this = self.clone();
        let list = move || {
            let mut faults = Vec::new();
            let sessions = this.listed(&this.transcripts(&mut faults), &mut faults);
            let mut listing: Listing = sessions.into_iter().map(|session| session.state).collect();
            listing.problems = problems(&faults);
            listing
        };
        Ok(blocking(list).await)
    }

    async fn read_state(&self, session: &SessionKey) -> Result<SessionState> {
        let this = self.clone();
        let key = session.clone();
        let found = blocking(move || this.session(&this.transcripts(&mut Vec::new()), &key));
        found.await.map(|session| session.state)
    }

    fn fill_in_names(&self, chats: &mut [ChatName]) {
        let all = self.transcripts(&mut Vec::new());
        let current = all.iter().rev().filter(|own| !own.is_superseded);
        let by_session: HashMap<_, _> = current.map(|own| (&own.session, own)).collect();
        let titles: HashMap<_, _> =
            self.homes.iter().flat_map(|home| self.tool.titles(home)).collect();
        for name in chats {
            let Some(transcript) = by_session.get(&name.key.channel) else { continue };
            let header = self.header(&transcript.path).unwrap_or_default();
            let latest = self.latest_of(transcript).unwrap_or_default();
            name.project =
                header.folder.map(|folder| project_name(&folder, self.discovery.env.home()));
            name.branch = header.branch;
            name.title = titles.get(&name.key.channel).cloned().or(latest.title);
            name.last_request = latest.turn.last_request;
        }
    }

    fn history(&self) -> Option<Arc<dyn History>> {
        Some(Arc::new(self.clone()))
    }

    fn stamp(&self) -> Option<u64> {
        let mut stamper = Stamper::default();
        stamper.add_file(&self.rules_file);
        self.homes
            .iter()
            .for_each(|home| self.tool.add_to_stamp(&self.discovery.env, home, &mut stamper));
        stamper.settled()
    }
}
