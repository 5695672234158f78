//! Finds Claude Code's sessions, and works out the state of each.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use adapter_common::Attribution;
use warden_core::{
    Activity, Error, ErrorKind, Listing, Liveness, Mark, Problem, Result, RuntimeId, SessionFilter,
    SessionKey, SessionState, Timestamp, WindowSource,
};
use warden_extract::claude::{Registered, Setting, project_folder, window_of};
use warden_host::files;
use warden_host::git::work_tree_of;
use warden_host::process::Identity;

use crate::ends::{self, TranscriptEnds};
use crate::{Gateway, Standalone};

/// The name prefix of the temporary folders in which session-warden's own model calls run.
const MODEL_CALL_FOLDER_PREFIX: &str = "session-warden-model-";

pub struct Session {
    pub state: SessionState,
    /// The path of the transcript. A session has none until its first prompt.
    pub transcript: Option<PathBuf>,
}

/// A session that a person has open.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Open {
    /// The session's id.
    pub id: String,
    /// The id of the session's process.
    pub pid: u32,
    /// The identity of the process, if its start time matches the one in Claude Code's session
    /// registry.
    pub identity: Option<Identity>,
    /// When the process started.
    pub started_at: Option<Timestamp>,
    /// The folder that the session was started in.
    pub folder: PathBuf,
    /// The session's transcript, once it has one.
    pub transcript: Option<PathBuf>,
    /// Whether a turn, a subagent or a background command is running.
    pub is_at_work: bool,
    /// The version of Claude Code that runs the session.
    pub version: Option<String>,
}

impl Standalone {
    /// The sessions that people have open, oldest first. This call blocks, but reads no transcript.
    pub fn open(&self) -> Vec<Open> {
        let is_a_persons = |open: &Registered| !open.entrypoint.as_deref().is_some_and(is_sdk);
        let describe = |open: Registered| Open {
            identity: Identity::of(open.pid)
                .filter(|found| found.started_at(open.start_ticks()) == Some(true)),
            pid: open.pid,
            started_at: open.started_at.and_then(|at| Timestamp::from_millisecond(at).ok()),
            transcript: self
                .transcripts(Some(&open.session_id), &mut Vec::new())
                .into_iter()
                .find(|path| path.is_file()),
            is_at_work: !matches!(open.status.as_deref(), Some("idle" | "waiting")),
            version: open.version,
            folder: open.cwd.unwrap_or_default().into(),
            id: open.session_id,
        };
        let mut all: Vec<_> =
            self.open_sessions().into_values().filter(is_a_persons).map(describe).collect();
        all.sort_by_key(|open| (open.started_at, open.pid));
        all
    }

    pub(crate) fn session(&self, key: &SessionKey) -> Result<Session> {
        let (mut sessions, mut problems) = self.sessions(Some(&key.channel));
        let missing =
            || Error::new(ErrorKind::NotFound, format!("Claude Code has no session {key}"));
        problems.retain(|problem| {
            problem.path.as_ref().is_some_and(|path| id_of(path) == Some(&key.channel))
        });
        let unreadable = |problem: Problem| Error::new(ErrorKind::Io, problem.message);
        let found = sessions.pop().filter(|session| session.state.key == *key);
        found.ok_or_else(|| problems.pop().map_or_else(missing, unreadable))
    }

    /// The sessions that are open or were active after the cutoff, sorted by agent and then newest
    /// first, and any problems in reading them. With `only`, it returns just the chat with that id,
    /// however old.
    pub(crate) fn sessions(&self, only: Option<&str>) -> (Vec<Session>, Vec<Problem>) {
        let (attribution, mut faults) = Attribution::load(self.rules_file.as_deref(), &self.env);
        let cutoff = if only.is_some() { Timestamp::MIN } else { (self.cutoff)() };
        let open = self.open_sessions();
        let mut found = BTreeMap::new();
        let chat_of = |open: &Registered| {
            Some((open.session_id.clone(), self.rotating.as_ref()?.chat_of(open)?))
        };
        let chats: HashMap<_, _> = open.values().filter_map(chat_of).collect();
        let successor =
            |id: &str| chats.iter().find(|(_, chat)| *chat == id).map(|(own, _)| own.as_str());
        let only = only.map(|chat| successor(chat).unwrap_or(chat));
        let has_prefix = |id: &str| {
            chats
                .get(id)
                .map(String::as_str)
                .into_iter()
                .chain([id])
                .any(|name| name.starts_with(&self.id_prefix))
        };
        let is_wanted =
            |id: &str| only.map_or(has_prefix(id) && successor(id).is_none(), |only| only == id);
        found.extend(open.keys().map(|id| (id.clone(), None)));
        for path in self.transcripts(only, &mut faults) {
            let Some(id) = id_of(&path).filter(|id| is_wanted(id)) else {
                continue;
            };
            // A session that was copied to another project folder has two transcripts, and
            // continues in the newer one.
            let id = id.to_owned();
            let file = files::modified(&path).map(|at| (at, path));
            if open.contains_key(&id) || file.as_ref().is_some_and(|(at, _)| *at >= cutoff) {
                let known = found.entry(id).or_default();
                *known = file.max(known.take());
            }
        }
        found.retain(|id, _| is_wanted(id));
        if only.is_none() {
            let current: HashSet<_> = found.values().flatten().map(|(_, path)| &**path).collect();
            self.ends_cache.retain(|path| current.contains(path));
        }

        let gateways =
            LazyCell::new(|| self.gateways.iter().map(|footprint| footprint()).collect::<Vec<_>>());
        let mut sessions = Vec::new();
        for (id, file) in found {
            let written = file.as_ref().map(|(at, _)| *at);
            let transcript = file.map(|(_, path)| path);
            let open = open.get(&id);
            let mut ends =
                match transcript.as_ref().map(|path| self.ends_cache.get(path)).transpose() {
                    Ok(ends) => ends.unwrap_or_default(),
                    Err(fault) => {
                        faults.extend(
                            Some(fault).filter(|fault| fault.kind() != ErrorKind::NotFound),
                        );
                        continue;
                    }
                };
            if let Some(open) = open.filter(|_| ends.setting.cwd.is_none()) {
                ends.setting.cwd = open.cwd.clone();
                ends.setting.entrypoint = open.entrypoint.clone();
            }
            let setting = &ends.setting;
            let is_anothers = || {
                let cwd = setting.cwd.as_deref();
                cwd.is_some_and(|cwd| cwd.contains(MODEL_CALL_FOLDER_PREFIX))
                    || gateways_agent(&id, cwd, &gateways).is_some()
            };
            if is_scripted(setting) && (transcript.is_none() || is_anothers()) {
                continue;
            }
            let key = SessionKey::new(
                attribution.agent(setting.cwd.as_deref()),
                chats.get(&id).unwrap_or(&id),
            );
            let reported =
                (self.reported_window)(&id).map(|window| (window, WindowSource::Reported));
            let mut state = describe(key, id, &ends, open, written);
            state.set_window(
                reported.or_else(|| Some((window_of(ends.model()?)?, WindowSource::Table))),
            );
            state.replace_above =
                open.and_then(|open| self.replace_above(open, &state, ends.tokens()));
            let consent = self.rotating.as_ref().map(|rotating| &rotating.consent);
            let asked =
                consent.zip(state.folder.as_ref()).filter(|_| state.replace_above.is_some());
            state.compacts_itself =
                asked.is_none_or(|(consent, folder)| consent.compacts_in(folder));
            sessions.extend(
                (open.is_some() || state.updated_at >= cutoff)
                    .then_some(Session { state, transcript }),
            );
        }
        sessions.sort_by_cached_key(|Session { state, .. }| {
            (state.key.agent.clone(), std::cmp::Reverse(state.updated_at))
        });
        (sessions, faults.iter().map(|fault| Problem::new(None, fault)).collect())
    }

    /// Of the sessions that pass `filter`, the `count` whose transcripts were written last.
    pub(crate) fn latest(&self, filter: SessionFilter<'_>, count: usize) -> Listing {
        let mut folders = self.project_folders(&mut Vec::new());
        let work_tree = if let SessionFilter::InWorkTree(folder) = filter {
            Some(work_tree_of(folder))
        } else {
            None
        };
        if let Some(work_tree) = &work_tree {
            // The name of a long path is cut, and ends in a hash.
            let start: String =
                project_folder(&work_tree.to_string_lossy()).chars().take(200).collect();
            folders.retain(|folder| {
                folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&start))
            });
        }
        let prefix = if let SessionFilter::IdPrefix(prefix) = filter { prefix } else { "" };
        let mut paths: Vec<_> =
            folders.iter().flat_map(|folder| list(folder, &mut Vec::new())).collect();
        paths.retain(|path| id_of(path).is_some_and(|id| id.starts_with(prefix)));
        paths.sort_by_cached_key(|path| std::cmp::Reverse(files::modified(path)));
        let is_here = |path: &&PathBuf| {
            work_tree.as_ref().is_none_or(|wanted| {
                let folder = ends::opening(path, false).ok().and_then(|setting| setting.cwd);
                folder.is_some_and(|folder| work_tree_of(folder.as_ref()) == *wanted)
            })
        };
        let ids = paths.iter().filter(is_here).filter_map(|path| id_of(path));
        let states = ids.flat_map(|id| self.sessions(Some(id)).0).map(|session| session.state);
        states.filter(|state| state.activity != Activity::Fresh).take(count).collect()
    }

    pub(crate) fn project_folders(&self, faults: &mut Vec<Error>) -> Vec<PathBuf> {
        let roots = self.projects.iter().filter_map(|projects| projects.parent());
        faults.extend(
            roots.filter_map(|root| {
                root.read_dir().err().map(|error| Error::io("open", root, &error))
            }),
        );
        self.projects
            .iter()
            .flat_map(|projects| list(projects, faults))
            .filter(|path| path.is_dir())
            .collect()
    }

    pub(crate) fn transcripts(&self, only: Option<&str>, faults: &mut Vec<Error>) -> Vec<PathBuf> {
        let folders = self.project_folders(faults);
        match only {
            Some(id) => folders.iter().map(|folder| folder.join(format!("{id}.jsonl"))).collect(),
            None => folders.iter().flat_map(|folder| list(folder, faults)).collect(),
        }
    }

    /// The entries in Claude Code's session registry whose process still exists, keyed by session
    /// id.
    pub(crate) fn open_sessions(&self) -> HashMap<String, Registered> {
        let registries = self.projects.iter().map(|projects| projects.with_file_name("sessions"));
        let paths = registries.flat_map(|folder| files::list(&folder).unwrap_or_default());
        // The other files in the registry's folder hold keys, which we must not read.
        let entries = paths.filter(|path| path.extension().is_some_and(|ending| ending == "json"));
        let entries = entries.filter_map(|path| Registered::parse(&files::read(&path).ok()??));
        entries
            .filter(|entry| {
                self.processes.liveness(entry.pid, entry.start_ticks()) != Liveness::Gone
            })
            .map(|entry| (entry.session_id.clone(), entry))
            .collect()
    }
}

/// The session id in a transcript's file name. Returns `None` for a subagent's transcript, which
/// older versions of Claude Code kept beside those of the sessions.
pub fn id_of(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_suffix(".jsonl").filter(|id| !id.starts_with("agent-"))
}

fn list(folder: &Path, faults: &mut Vec<Error>) -> Vec<PathBuf> {
    files::list(folder).map_err(|fault| faults.push(fault)).unwrap_or_default()
}

/// Whether this `entrypoint` of Claude Code is one by which a program starts it.
pub fn is_sdk(entrypoint: &str) -> bool {
    entrypoint.starts_with("sdk")
}

pub fn is_scripted(setting: &Setting) -> bool {
    setting.entrypoint.as_deref().is_none_or(is_sdk)
}

/// The gateway that started the scripted session `id` in `cwd`, if any, and the name of the
/// gateway's agent.
pub fn gateways_agent(
    id: &str,
    cwd: Option<&str>,
    gateways: &[Gateway],
) -> Option<(RuntimeId, String)> {
    let cwd = Path::new(cwd.unwrap_or_default());
    let bound = gateways.iter().find_map(|(gateway, (_, bound))| {
        bound.iter().find(|(bound, _)| bound == id).map(|(_, agent)| (gateway, agent))
    });
    let by_folder = || {
        gateways.iter().find_map(|(gateway, (folders, _))| {
            folders.iter().find(|(folder, _)| folder == cwd).map(|(_, agent)| (gateway, agent))
        })
    };
    if let Some((gateway, agent)) = bound.or_else(by_folder) {
        return Some((gateway.clone(), agent.clone()));
    }
    // If the gateway is gone or the agent is no longer in its config, the working folder's path
    // still identifies both.
    let is_state = |name: &&str| *name == ".openclaw" || name.starts_with(".openclaw-");
    let names = cwd.iter().filter_map(|name| name.to_str());
    let below: Vec<_> = names.skip_while(|name| !is_state(name)).collect();
    let agent = match below[..] {
        [_, "agents", agent, ..] => agent,
        _ => below.get(1).and_then(|name| name.strip_prefix("workspace-")).unwrap_or("main"),
    };
    let gateway = below.first()?.trim_start_matches('.').replacen('-', ":", 1);
    Some((RuntimeId::new(gateway), agent.to_owned()))
}

fn describe(
    key: SessionKey,
    id: String,
    ends: &TranscriptEnds,
    open: Option<&Registered>,
    written: Option<Timestamp>,
) -> SessionState {
    let status = open.and_then(|open| open.status.as_deref());
    let activity = match (ends.turn.ending.clone(), status) {
        (None, _) if !ends.turn.is_damaged && status != Some("busy") => Activity::Fresh,
        (_, Some("busy" | "waiting")) => Activity::Running,
        (Some(Activity::Running), None) if open.is_some() => Activity::Running,
        // The process was killed in the middle of a turn.
        (Some(Activity::Running), None) => Activity::Aborted,
        (None | Some(Activity::Running), _) => Activity::Idle,
        (Some(ending), _) => ending,
    };
    let changed_at =
        open.and_then(|open| Timestamp::from_millisecond(open.status_updated_at?).ok());
    let updated_at = ends.turn.last_at.max(changed_at).or(written).unwrap_or_default();

    let mut state = SessionState::new(key, Mark::new(&id, &ends.stamp), activity, updated_at);
    state.model = ends.model().map(str::to_owned);
    state.folder = ends.setting.cwd.as_ref().map(PathBuf::from);
    state.branch.clone_from(&ends.branch);
    state.title = ends.title.clone().or_else(|| ends.turn.last_request.clone());
    state.is_scripted = ends.setting.entrypoint.as_deref().is_some_and(is_sdk);
    state.waiting_for = open
        .filter(|_| status == Some("waiting"))
        .map(|open| open.waiting_for.clone().unwrap_or_else(|| "an answer".into()));
    state.process = open.map_or(Liveness::NotExpected, |open| Liveness::Alive(open.pid));
    state.has_ended = open.is_none();
    state.session_id = Some(id.clone());
    state.backend_session = Some(id);
    state.personal = true;
    state
}
