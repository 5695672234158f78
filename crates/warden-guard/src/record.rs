//! The small files that are kept for each session. Each is replaced whole, or is only ever created.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use warden_core::text::unique_name;
use warden_core::time::between;
use warden_core::{Consent, Result, Timestamp};
use warden_host::files;

use crate::Guard;

/// The names of the files.
pub mod file {
    /// What the status line saw last.
    pub const STATUS_RECORD: &str = "sensed.json";
    /// When a hook first saw the session.
    pub const START: &str = "start.json";
    /// How far its transcripts have been read, and what they told.
    pub const TRANSCRIPT_STATE: &str = "story.json";
    /// The handoff that it began with.
    pub const CARRIED: &str = "carried.json";
    /// The id of the session that this handoff came from.
    pub const FOLLOWS: &str = "follows.json";
    /// A model's summary of it.
    pub const SUMMARY: &str = "summary.json";
    /// The ids of the open items that it has closed.
    pub const DONE: &str = "done.json";
    pub const NEXT: &str = "next.json";
    pub const GOAL: &str = "goal.json";
    pub const SEAL: &str = "seal.json";
    /// The session after a `/clear` is to be handed this text, or if it is empty the digest.
    pub const ARMED: &str = "armed";
    pub const KEPT: &str = "kept";
    pub const OWES_GOAL: &str = "owes-goal";
    /// The referee's verdict.
    pub const BLOCKED: &str = "blocked";
    pub const SUBAGENTS: &str = "subagents";
    /// When its last compaction began. Only a session that a gateway runs has this file.
    pub const COMPACTING: &str = "compacting";
}

/// One session's folder.
pub struct Record {
    pub id: String,
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Start {
    at: Timestamp,
    asleep: Duration,
}

impl Start {
    pub fn at(now: Timestamp) -> Self {
        Self { at: now, asleep: warden_host::clocks::time_asleep() }
    }

    /// The time since then in which the machine was awake.
    pub fn age(&self, now: Timestamp) -> Duration {
        between(self.at, now)
            .saturating_sub(warden_host::clocks::time_asleep().saturating_sub(self.asleep))
    }
}

impl Guard {
    pub(crate) fn record(&self, id: &str) -> Record {
        Record { id: id.to_owned(), folder: self.path("sessions").join(unique_name(id)) }
    }

    /// The file that names the session which a process of the runtime is in.
    pub(crate) fn process_file(&self, pid: &str) -> PathBuf {
        self.path("processes").join(unique_name(pid))
    }

    /// Pins a session and those that follow it in its terminal, so that none is rotated or reaped.
    pub fn keep(&self, session: &str, is_kept: bool) -> Result<()> {
        self.record(session).mark(file::KEPT, is_kept)
    }

    /// When the last compaction of `session` began, if a gateway runs that session.
    pub fn compaction_began(&self, session: &str) -> Option<Timestamp> {
        files::read_text(&self.record(session).path(file::COMPACTING)).ok()??.parse().ok()
    }

    /// Whether a session is pinned.
    pub fn is_kept(&self, session: &str) -> bool {
        self.record(session).has(file::KEPT)
    }

    /// Whether our hooks run in a session, so that a handoff would reach the one after it.
    pub fn is_hooked(&self, session: &str) -> bool {
        self.settings.enabled && self.record(session).has(file::START)
    }
}

impl Record {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        files::read_json(&self.path(name))
    }

    /// For what can be worked out again.
    pub fn publish(&self, name: &str, value: &impl Serialize) -> Result<()> {
        files::publish(&self.path(name), &files::to_json(value))
    }

    /// For what must outlast a power cut.
    pub fn save(&self, name: &str, value: &impl Serialize) -> Result<()> {
        files::write(&self.path(name), &files::to_json(value)).map(drop)
    }

    pub fn mark(&self, name: &str, is_set: bool) -> Result<()> {
        let path = self.path(name);
        if is_set { files::publish(&path, b"") } else { files::remove(&path).map(drop) }
    }

    /// True the first time for each `occasion`. If that cannot be remembered, it never is.
    pub fn once(&self, occasion: &str) -> bool {
        files::claim(&self.path("once").join(unique_name(occasion)))
    }
}

impl Consent for Guard {
    fn replace_above(&self, session: &str) -> Option<u64> {
        (self.is_hooked(session) && !self.is_kept(session)).then_some(self.settings.rotate_percent)
    }

    fn compacts_in(&self, folder: &Path) -> bool {
        self.sessions.compacts_in(folder)
    }

    fn hand_over(&self, session: &str, text: Option<&str>) -> Result<()> {
        let record = self.record(session);
        match text {
            Some(text) => files::write(&record.path(file::ARMED), text.as_bytes()).map(drop),
            None => record.mark(file::ARMED, false),
        }
    }
}
