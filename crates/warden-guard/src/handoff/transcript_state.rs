//! Reads a session's transcripts incrementally, so that each hook reads only what is new.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use warden_core::{Cursor, Event, EventKind, EventSink, HookedSessions, Timestamp, Vitals};
use warden_extract::Redacting;
use warden_memory::Observed;

use super::Place;

const FAILURES_KEPT: usize = 64;
/// The version of the transcript state. Increase it when events are read or folded differently, so
/// that the transcripts are read again.
const VERSION: u32 = 1;

/// What has been read from a session's transcripts, with the cursors that mark how far. Every such
/// state is valid by itself, so two hooks that read at the same time need no lock.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct TranscriptState {
    pub place: Option<Place>,
    pub transcript: Option<PathBuf>,
    /// Whether a program, rather than a person, started the session.
    pub is_scripted: bool,
    cursors: BTreeMap<PathBuf, Cursor>,
    #[serde(rename = "told")]
    pub contents: Contents,
    version: u32,
}

/// The data that is accumulated from the events in a session's transcripts.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    pub observed: Observed,
    pub vitals: Vitals,
    /// The total of the input, output and cache-write tokens of the conversation's model calls.
    pub consumed: u64,
    /// The id of the last model call, and the tokens already counted for it. The first entry is for
    /// the main thread, and the second for subagents.
    last_calls: [(String, u64); 2],
    /// The times of the turns that have failed since the last successful call. Failures with a
    /// cause outside the session, such as an outage, are not included.
    pub failures: Vec<Timestamp>,
    #[serde(skip)]
    was_replaced: bool,
}

impl TranscriptState {
    /// Reads the new parts of the transcripts for at most `patience`. The next call continues where
    /// this one stopped.
    pub fn catch_up(&mut self, sessions: &dyn HookedSessions, patience: Duration) {
        let Some(transcript) = self.transcript.clone() else { return };
        if self.is_outdated() && is_there(&transcript) {
            (self.cursors, self.contents) = Default::default();
        }
        if self.cursors.is_empty() {
            self.version = VERSION;
        }
        let paths = sessions.files_of(&transcript);
        let until = Instant::now() + patience;
        for _attempt in 0..2 {
            paths.iter().for_each(|path| self.read(sessions, path, until));
            if !self.contents.was_replaced {
                return;
            }
            // A transcript was replaced. Its old events cannot be subtracted from the state, so
            // everything is read again.
            (self.cursors, self.contents) = Default::default();
        }
    }

    /// Whether another release built this state. An earlier release may have kept less of the
    /// transcripts.
    pub fn is_outdated(&self) -> bool {
        self.version != VERSION && !self.cursors.is_empty()
    }

    /// Sets the path of the session's transcript, and moves the cursors along if its folder has
    /// changed. The runtime may move a transcript when the session enters a work tree. A transcript
    /// with another name replaces the old one, as after a rewind, and is read from its start.
    pub fn follow(&mut self, transcript: PathBuf) {
        if self.transcript.as_ref().is_some_and(|old| old.file_name() != transcript.file_name()) {
            (self.cursors, self.contents) = Default::default();
        }
        if let Some(from) = self.transcript.as_deref().and_then(Path::parent)
            && let Some(to) = transcript.parent().filter(|to| *to != from)
        {
            let moved = |(path, cursor): (PathBuf, _)| {
                (path.strip_prefix(from).map_or(path.clone(), |name| to.join(name)), cursor)
            };
            self.cursors = std::mem::take(&mut self.cursors).into_iter().map(moved).collect();
        }
        self.transcript = Some(transcript);
    }

    /// Reads the new events in `path` until the deadline `until`. A missing file is not an error: a
    /// transcript does not exist before the first prompt, and Claude Code deletes it after a month.
    fn read(&mut self, sessions: &dyn HookedSessions, path: &Path, until: Instant) {
        if !is_there(path) {
            return;
        }
        let cursor = self.cursors.entry(path.to_owned()).or_default();

        if let Ok(further) = sessions.read(path, cursor, until, &mut Redacting(&mut self.contents))
        {
            *cursor = further;
        }
    }
}

impl EventSink for Contents {
    fn event(&mut self, event: Event) {
        self.observed.add(&event);
        self.vitals.add(&event);
        match &event.kind {
            EventKind::Usage(usage) if !usage.is_aside => {
                // The lines of one response are consecutive and each repeats its usage, so only the
                // increase is counted.
                let (id, counted) = &mut self.last_calls[usize::from(event.in_subagent)];
                if *id != usage.call_id {
                    *id = usage.call_id.clone();
                    *counted = 0;
                }
                let consumed =
                    usage.input.saturating_add(usage.output).saturating_add(usage.cache_write);
                self.consumed = self.consumed.saturating_add(consumed.saturating_sub(*counted));
                *counted = consumed.max(*counted);
                self.failures.clear();
            }
            EventKind::ApiError(failure) if !failure.cause.is_outside() && !event.in_subagent => {
                self.failures.extend(event.at);
                self.failures.drain(..self.failures.len().saturating_sub(FAILURES_KEPT));
            }
            _ => {}
        }
    }

    fn restart(&mut self) {
        self.was_replaced = true;
    }
}

/// Whether the transcript at `path` exists. A transcript in a database has the database's path,
/// followed by a name.
pub(super) fn is_there(path: &Path) -> bool {
    path.ancestors().take(2).any(Path::is_file)
}
