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

/// The names of the files in a session's record folder.
pub mod file {
    /// The figures that the status line last saw, as a `StatusRecord`.
    pub const STATUS_RECORD: &str = "sensed.json";
    /// When a hook first saw the session.
    pub const START: &str = "start.json";
    /// How far the session's transcripts have been read and what they contained, as a
    /// `TranscriptState`.
    pub const TRANSCRIPT_STATE: &str = "story.json";
    /// The handoff that the session inherited from its predecessor.
    pub const CARRIED: &str = "carried.json";
    /// The id of the session's predecessor, whose handoff it inherited.
    pub const FOLLOWS: &str = "follows.json";
    /// A model's summary of the session.
    pub const SUMMARY: &str = "summary.json";
    /// The ids of the handoff's open items that the session has closed.
    pub const DONE: &str = "done.json";
    /// The next action, as written with `note --next`.
    pub const NEXT: &str = "next.json";
    /// The goal, as written with `note --objective`.
    pub const GOAL: &str = "goal.json";
    /// The session's latest seal.
    pub const SEAL: &str = "seal.json";
    /// If this file exists, the session that follows a `/clear` is given its text. If the file is
    /// empty, that session is given the handoff's digest.
    pub const ARMED: &str = "armed";
    /// When `/reboot` was typed. It exists only during that turn.
    pub const REBOOT_ASKED: &str = "reboot-asked.json";
    /// Exists while `/clear` is to be typed for the person, after a `/reboot`.
    pub const CLEARING: &str = "clearing";
    /// Exists from a `/clear` that we typed after a `/reboot` until the new session's first prompt.
    pub const UNUSED: &str = "unused";
    /// Exists if the session is pinned, so that it is neither rotated nor reaped.
    pub const KEPT: &str = "kept";
    /// Exists if the session continues another one and has not yet stated its goal.
    pub const OWES_GOAL: &str = "owes-goal";
    /// The referee's verdict that has stopped the session. Deleting the file lifts the verdict.
    pub const BLOCKED: &str = "blocked";
    /// A folder with one file for each running subagent.
    pub const SUBAGENTS: &str = "subagents";
    /// The text that is added to each request, in a runtime that does not keep added text.
    pub const SHOWN: &str = "shown.json";
    /// When the session last asked for the person's permission.
    pub const ASKED: &str = "asked.json";
    /// A folder with each handoff that `continue` has given to another session.
    pub const HANDED_ON: &str = "handed-on";
    /// When the session's last compaction began. Only a session that a gateway runs has this file.
    pub const COMPACTING: &str = "compacting";
}

/// The folder of small files that the guard keeps for one session.
pub struct Record {
    pub id: String,
    folder: PathBuf,
}

/// When a session started, and how long the machine had been asleep in total by then.
#[derive(Serialize, Deserialize)]
pub struct Start {
    at: Timestamp,
    asleep: Duration,
}

impl Start {
    pub fn at(now: Timestamp) -> Self {
        Self { at: now, asleep: warden_host::clocks::time_asleep() }
    }

    /// The session's age, not counting the time that the machine was asleep.
    pub fn age(&self, now: Timestamp) -> Duration {
        between(self.at, now)
            .saturating_sub(warden_host::clocks::time_asleep().saturating_sub(self.asleep))
    }
}

impl Guard {
    pub(crate) fn record(&self, id: &str) -> Record {
        Record { id: id.to_owned(), folder: self.path("sessions").join(unique_name(id)) }
    }

    /// The file that holds the id of the current session of the runtime's process `pid`.
    pub(crate) fn process_file(&self, pid: &str) -> PathBuf {
        self.path("processes").join(unique_name(pid))
    }

    /// Pins or unpins `session`. A pinned session is neither rotated nor reaped, and the pin passes
    /// on to the sessions that follow it in its terminal.
    pub fn keep(&self, session: &str, is_kept: bool) -> Result<()> {
        self.record(session).mark(file::KEPT, is_kept)
    }

    /// When the last compaction of `session` began, if a gateway runs that session.
    pub fn compaction_began(&self, session: &str) -> Option<Timestamp> {
        files::read_text(&self.record(session).path(file::COMPACTING)).ok()??.parse().ok()
    }

    /// When `session` last asked for the person's permission, if its runtime does not record that.
    pub fn asked_permission_at(&self, session: &str) -> Option<Timestamp> {
        self.record(session).load(file::ASKED)
    }

    /// The record folders of the sessions of every runtime.
    pub(crate) fn records_of_every_runtime(&self) -> Vec<PathBuf> {
        let runtimes = files::list(&self.state).unwrap_or_default().into_iter();
        runtimes
            .flat_map(|folder| files::list(&folder.join("sessions")).unwrap_or_default())
            .collect()
    }

    /// Whether a session is pinned.
    pub fn is_kept(&self, session: &str) -> bool {
        self.record(session).has(file::KEPT)
    }

    /// Whether our hooks run in `session`, so that a handoff would reach its successor.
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

    /// Replaces the file `name` without syncing it to disk. Use this for data that can be rebuilt.
    pub fn publish(&self, name: &str, value: &impl Serialize) -> Result<()> {
        files::publish(&self.path(name), &files::to_json(value))
    }

    /// Replaces the file `name` and syncs it to disk. Use this for data that must survive a power
    /// cut.
    pub fn save(&self, name: &str, value: &impl Serialize) -> Result<()> {
        files::write(&self.path(name), &files::to_json(value)).map(drop)
    }

    /// Creates the empty flag file `name` if `is_set`, and deletes it otherwise.
    pub fn mark(&self, name: &str, is_set: bool) -> Result<()> {
        let path = self.path(name);
        if is_set { files::publish(&path, b"") } else { files::remove(&path).map(drop) }
    }

    /// Returns true only on the session's first call with this `occasion`. If the call cannot be
    /// recorded on disk, it returns false.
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
