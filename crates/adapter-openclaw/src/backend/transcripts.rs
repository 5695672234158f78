use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use warden_core::time::{after, apart, between};
use warden_core::{Cursor, Event, EventKind, EventSink, Timestamp, Vitals, Wants};
use warden_extract::claude::{self, project_folder};
use warden_extract::jsonl;
use warden_host::files;

use super::Children;
use crate::Home;
use crate::entry::{Entry, Number, Status, is_file_name};
use crate::installation::{Agent, Installation};
use crate::store::Row;

/// How long Claude Code may take to record its first prompt, on a busy machine.
const START_UP: Duration = Duration::from_secs(120);
/// How many bytes are read from the start or the end of a transcript. This is enough to hold a
/// message.
const END_BYTES: u64 = 1 << 20;
const MAX_CANDIDATES: usize = 64;

/// The folder of Claude Code's own memory for sessions that run in `folder`.
pub fn memory_folder(folder: &Path, home: &Home) -> PathBuf {
    let repository = folder.ancestors().find(|above| above.join(".git").is_dir());
    project_of(repository.unwrap_or(folder), home).join("memory")
}

fn project_of(folder: &Path, home: &Home) -> PathBuf {
    home.claude_projects.join(project_folder(&folder.to_string_lossy()))
}

/// The Claude Code transcript that a chat's last turn may have begun, when the chat's entry is not
/// bound to that session.
#[derive(Clone)]
pub enum Unbound {
    Certain(PathBuf),
    /// Transcripts that began at the right time but may belong to other chats. Only the errors in
    /// them may be used.
    OneOf(Vec<PathBuf>),
}

/// Finds the Claude Code transcripts of a chat.
#[derive(Default)]
pub struct Transcripts {
    /// The folder in which a transcript was last found, by agent id.
    folders: Mutex<HashMap<String, PathBuf>>,
    /// The cached result of the search for an unbound transcript, by chat key, with the start time
    /// of the turn. It is cached once the turn has ended or its process is identified.
    unbound: Mutex<HashMap<String, (Timestamp, Unbound)>>,
}

impl Transcripts {
    /// The transcript of the Claude Code session that `entry` is bound to. If it is not in the
    /// expected project folder, all are searched, because a workspace can move.
    pub fn bound(&self, agent: &Agent, entry: &Entry, home: &Home) -> Option<PathBuf> {
        let name = format!("{}.jsonl", entry.claude_session()?);
        let holds_it = |folder: &PathBuf| folder.join(&name).exists();
        let search = || files::list(&home.claude_projects).ok()?.into_iter().find(holds_it);
        let folder = self.likely_folders(agent, home).into_iter().find(holds_it).or_else(search)?;
        self.folders
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .insert(agent.id.clone(), folder.clone());
        Some(folder.join(name))
    }

    pub fn likely_folders(&self, agent: &Agent, home: &Home) -> Vec<PathBuf> {
        let last =
            self.folders.lock().unwrap_or_else(PoisonError::into_inner).get(&agent.id).cloned();
        let mut folders = vec![project_of(&agent.run_folder, home)];
        folders.extend(last.filter(|last| *last != folders[0]));
        folders
    }

    /// Finds the transcript of the chat's last turn by its start time and message text. OpenClaw
    /// binds a chat to a Claude Code session only when a turn succeeds, so a hung or failed turn
    /// must be found this way. With an older gateway, this transcript is the only record of why a
    /// turn failed.
    pub fn unbound(
        &self,
        agent: &Agent,
        row: &Row,
        installation: &Installation,
    ) -> Option<Unbound> {
        let home = &installation.home;
        let status = row.entry.status.filter(|status| *status != Status::Done)?;
        let started = row.entry.turn_started().filter(|_| agent.runs_on_claude(row))?;
        let known = || self.unbound.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, found)) = known().get(&row.key).filter(|(turn, _)| *turn == started) {
            return Some(found.clone());
        }
        if self.bound(agent, &row.entry, home).and_then(|bound| end_of(&bound)?.last_progress)
            >= Some(started)
        {
            return None;
        }
        let ended = row.entry.ended_at.and_then(Number::instant).filter(|ended| *ended >= started);
        let latest = after(started, START_UP).min(ended.unwrap_or(Timestamp::MAX));
        let mut candidates = self.unbound_since(started, agent, home);
        candidates.retain(|(_, (at, _))| between(*at, started).is_zero() && *at <= latest);
        let served = || Children::find(installation).of_chat(agent, &row.key)?.session;
        if let Some(session) =
            candidates.first().filter(|_| status == Status::Running).and_then(|_| served())
            && let Some((path, _)) = candidates
                .iter()
                .find(|(path, _)| path.file_stem().is_some_and(|id| *id == *session))
        {
            known().insert(row.key.clone(), (started, Unbound::Certain(path.clone())));
            return Some(Unbound::Certain(path.clone()));
        }
        let message = candidates.first().and_then(|_| open_message(row)).unwrap_or_default();
        let (quoting, others): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|(_, (_, prompt))| quotes(prompt, &message));
        let paths = |found: Vec<(PathBuf, _)>| found.into_iter().map(|(path, _)| path).collect();
        let found = match &quoting[..] {
            [(path, (_, prompt))] if !has_rival(agent, row, started, prompt, installation) => {
                Unbound::Certain(path.clone())
            }
            // If an RPC started the turn, an older gateway records its message only on success, so
            // there is no text to match.
            [] if status == Status::Failed && message.is_empty() => Unbound::OneOf(paths(others)),
            _ => Unbound::OneOf(paths(quoting)),
        };
        if status != Status::Running {
            known().insert(row.key.clone(), (started, found.clone()));
        }
        Some(found)
    }

    /// The vitals of other transcripts that the running turn of `row` may be writing. If the turn's
    /// own transcript is not known, these are all recent unbound ones; otherwise they are those in
    /// which the gateway may have restarted the turn. A turn that looks stalled gets killed, so
    /// activity in any of them counts as its progress.
    pub fn vitals_of_candidate_transcripts(
        &self,
        agent: &Agent,
        row: &Row,
        installation: &Installation,
    ) -> Vec<Vitals> {
        let Some(started) = row.entry.turn_started().filter(|_| agent.runs_on_claude(row)) else {
            return Vec::new();
        };
        let own = self.unbound(agent, row, installation);
        let mut others = self.unbound_since(started, agent, &installation.home);
        if !others.is_empty() && !matches!(own, Some(Unbound::OneOf(_))) {
            let message = open_message(row);
            others.retain(|(path, (at, prompt))| {
                !matches!(&own, Some(Unbound::Certain(own)) if own == path)
                    && *at >= started
                    && message.as_ref().is_none_or(|message| quotes(prompt, message))
            });
        }
        let with_subagents = |(path, _): (PathBuf, _)| {
            let beside = files::walk(&path.with_extension(""), 4).into_iter();
            beside.filter(|path| claude::holds_events(path)).chain([path])
        };
        others.into_iter().flat_map(with_subagents).filter_map(|path| end_of(&path)).collect()
    }

    /// Whether the agent's Claude Code transcripts are in the folders that we search. If none is,
    /// Claude Code keeps them elsewhere.
    pub fn has_visible_transcripts(&self, agent: &Agent, home: &Home) -> bool {
        self.likely_folders(agent, home).iter().any(|folder| folder.is_dir())
            || agent.chats().any(|(_, entry)| self.bound(agent, entry, home).is_some())
    }

    /// The transcripts that no chat is bound to and that were written to since `started`, each with
    /// the time and text of its first prompt.
    fn unbound_since(
        &self,
        started: Timestamp,
        agent: &Agent,
        home: &Home,
    ) -> Vec<(PathBuf, (Timestamp, String))> {
        let mut folders = self.likely_folders(agent, home);
        if !folders.iter().any(|folder| folder.is_dir()) {
            let of_a_sibling = agent.chats().find_map(|(_, entry)| self.bound(agent, entry, home));
            folders.extend(of_a_sibling.and_then(|path| path.parent().map(Path::to_owned)));
        }
        let bound: HashSet<_> =
            agent.chats().filter_map(|(_, entry)| entry.claude_session()).collect();
        let is_bound = |path: &Path| {
            path.file_stem().and_then(|id| id.to_str()).is_some_and(|id| bound.contains(id))
        };
        let mut written: Vec<_> =
            (folders.iter().flat_map(|folder| files::list(folder).unwrap_or_default()))
                .filter(|path| path.extension().is_some_and(|ending| ending == "jsonl"))
                .filter_map(|path| Some((files::modified(&path)?, path)))
                .filter(|(modified, path)| *modified >= started && !is_bound(path))
                .collect();
        written.sort();
        let with_prompt = |(_, path): (_, PathBuf)| Some((path.clone(), first_prompt(&path)?));
        written.into_iter().take(MAX_CANDIDATES).filter_map(with_prompt).collect()
    }
}

/// Whether the Claude Code `session` began with the unanswered message of `row`, and cannot have
/// begun with another chat's message.
pub fn began_with_message_of(
    session: &str,
    agent: &Agent,
    row: &Row,
    installation: &Installation,
) -> bool {
    let folders = installation.transcripts.likely_folders(agent, &installation.home).into_iter();
    let mut paths = folders
        .filter(|_| is_file_name(session))
        .map(|folder| folder.join(format!("{session}.jsonl")));
    let Some((at, prompt)) = paths.find_map(|path| first_prompt(&path)) else { return false };
    let touched = row.entry.updated_at.and_then(Number::instant).unwrap_or_default();
    between(touched, at) <= START_UP
        && open_message(row).is_some_and(|message| quotes(&prompt, &message))
        && !has_rival(agent, row, at, &prompt, installation)
}

/// Whether another chat has a turn that started near `started`, has not succeeded, and may also
/// have begun with `prompt`.
fn has_rival(
    agent: &Agent,
    own: &Row,
    started: Timestamp,
    prompt: &str,
    installation: &Installation,
) -> bool {
    let overlaps = |(key, entry): &(&str, &Entry)| {
        *key != own.key
            && entry.status != Some(Status::Done)
            && entry.turn_started().is_some_and(|at| apart(at, started) <= START_UP)
    };
    agent.chats().filter(overlaps).any(|(key, _)| {
        let Some(Ok(row)) = agent
            .store
            .rows(&agent.entries, Some(key), &installation.cache)
            .ok()
            .and_then(|mut rows| rows.pop())
        else {
            return true;
        };
        open_message(&row).is_some_and(|message| quotes(prompt, &message))
    })
}

/// Whether `prompt` contains `message` as OpenClaw passes it on: at the start of a line or after a
/// prefix, and ending its line. A match in replayed history does not count.
fn quotes(prompt: &str, message: &str) -> bool {
    let message = message.trim();
    let follows = |before: &str| {
        let replayed = before.ends_with("User: ") || before.ends_with("Assistant: ");
        !replayed
            && (before.is_empty()
                || before.ends_with('\n')
                || before.ends_with("] ")
                || before.ends_with(": "))
    };
    !message.is_empty()
        && prompt.match_indices(message).any(|(at, _)| {
            follows(&prompt[..at])
                && prompt[at + message.len()..].chars().next().is_none_or(|c| c == '\n')
        })
}

/// An event sink that keeps a transcript's first prompt, and its last prompt if that has no reply.
#[derive(Default)]
struct Prompts {
    first: Option<(Timestamp, String)>,
    last: Option<String>,
}

impl EventSink for Prompts {
    fn wants(&self) -> Wants {
        Wants::MESSAGES
    }

    fn event(&mut self, event: Event) {
        match event.kind {
            EventKind::Prompt(prompt) => {
                self.first = self.first.take().or_else(|| Some((event.at?, prompt.text.clone())));
                self.last = Some(prompt.text);
            }
            EventKind::Reply(_) => self.last = None,
            _ => {}
        }
    }
}

fn first_prompt(path: &Path) -> Option<(Timestamp, String)> {
    let start = File::open(path).ok()?.take(END_BYTES);
    let mut prompts = Prompts::default();
    jsonl::read_all(start, &claude::Transcript, &mut prompts).ok()?;
    prompts.first
}

/// The vitals of the last `END_BYTES` of the transcript at `path`.
fn end_of(path: &Path) -> Option<Vitals> {
    let end = files::tail(path, END_BYTES).ok()?;
    let mut vitals = Vitals::default();
    jsonl::read_all(&end[..], &claude::Transcript, &mut vitals).ok()?;
    Some(vitals)
}

/// The last message in the chat's OpenClaw transcript, if it has no reply.
fn open_message(row: &Row) -> Option<String> {
    let mut prompts = Prompts::default();
    crate::history::read_own(&row.transcript.as_ref()?.place, &Cursor::default(), &mut prompts)
        .ok()?;
    prompts.last
}
