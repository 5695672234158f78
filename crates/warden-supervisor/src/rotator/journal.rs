//! The rotation journal, which stores each rotation's progress so that it can resume after a crash.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warden_core::policy::Finding;
use warden_core::{Mark, Message, Result, Timestamp};
use warden_memory::{Ending, Handoff};

use super::abort::Turn;
use crate::base::store::{ActionKind, Changes, Json, Sql, Store};
use crate::base::{ChatId, Record};
use crate::reader::Tracked;
use crate::summarizer::Summarised;

/// The steps of a rotation, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Step {
    /// Stopping the running turn, if it loops or has stalled.
    Abort,
    /// Giving the agent a turn to save its own state, if that is turned on.
    SaveState,
    /// Copying the conversation to the archive.
    Archive,
    /// Asking a model for a summary, unless the chat is broken and cannot wait for one.
    Summarise,
    /// Writing the handoff.
    Remember,
    /// Resetting the chat, which starts its next generation.
    Reset,
    /// Adding to the archive and the handoff whatever arrived just before the reset.
    Sweep,
    /// Restarting the gateway, if that is turned on.
    Restart,
    /// Queuing the wake, the late summary and the hooks.
    Recover,
}

impl Step {
    /// Every step, in order.
    pub const ALL: &[Self] = &[
        Self::Abort,
        Self::SaveState,
        Self::Archive,
        Self::Summarise,
        Self::Remember,
        Self::Reset,
        Self::Sweep,
        Self::Restart,
        Self::Recover,
    ];
}

/// Where a rotation is within a [`Step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Moment {
    /// The step is journalled and has not run.
    Before,
    /// The step has taken effect, but the journal has not yet moved on to the next.
    After,
}

/// A rotation's entry in the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rotation {
    pub id: i64,
    pub chat: ChatId,
    pub archive: Option<PathBuf>,
    pub started_at: Timestamp,
    pub next: Step,
    pub occasion: Occasion,
    /// Whether the runtime has been asked to reset, whatever it answered.
    pub reset_asked: bool,
    pub reset_timed_out: bool,
    /// The chat's sources and their cursors at the time of the archive. `prompts` is the number of
    /// prompts up to those cursors.
    pub sources: Vec<Tracked>,
    pub prompts: u64,
    pub summary: Option<Summarised>,
    /// Whether the summary came after the handoff was written.
    pub summary_is_unwritten: bool,
    pub handoff: Handoff,
    /// Whether the new generation may have begun without seeing all of the unanswered messages.
    pub may_have_missed: bool,
    pub new_generation: String,
    /// The messages of the turn that was stopped, kept so that they can be retried if the session
    /// is not replaced after all.
    #[serde(default)]
    pub stopped: Vec<Message>,
    /// The messages that waited in the runtime's queue when the reset was asked for.
    #[serde(default)]
    pub waiting: Vec<Message>,
    pub failures: u32,
    pub retry_at: Option<Timestamp>,
}

/// A snapshot of the chat that a rotation acts on, with the reason for rotating it. The snapshot is
/// retaken if the chat's mark moves.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Occasion {
    pub finding: Finding,
    pub mark: Mark,
    pub session: String,
    pub ending: Ending,
    /// How many remedies in a row had not helped before this rotation.
    pub unhelpful: u64,
    pub dormant: bool,
    /// Whether the session is a person's own.
    #[serde(default)]
    pub personal: bool,
    #[serde(default)]
    pub window: Option<u64>,
    #[serde(default)]
    pub folder: Option<PathBuf>,
    /// The turn that is to be stopped.
    pub turn: Option<Turn>,
    /// The signature of the error that the last turn failed with, if its cause is unknown.
    #[serde(default)]
    pub unknown_error: Option<String>,
}

impl Rotation {
    pub fn ended_generation(&self) -> &str {
        &self.occasion.mark.generation
    }

    pub fn session(&self) -> &str {
        &self.occasion.session
    }

    /// Whether the session did not end with a finished turn.
    pub fn is_broken(&self) -> bool {
        self.occasion.ending != Ending::Finished
    }

    pub fn record(&self, now: Timestamp, action: ActionKind, evidence: &str) -> Record {
        let mut record = Record::new(
            now,
            Some(&self.chat),
            action,
            self.occasion.finding.reason.as_str(),
            evidence,
        );
        record.session = Some(self.session().to_owned());
        record.archive = self.archive.clone().filter(|archive| archive.exists());
        record
    }
}

impl Rotation {
    pub fn load(store: &Store, id: i64) -> Result<Option<Self>> {
        store.json("SELECT rotation FROM rotations WHERE id = ?", [id])
    }

    /// The chat's unfinished rotation, if it has one.
    pub fn open_in(store: &Store, chat: &ChatId) -> Result<Option<Self>> {
        store.json(
            "SELECT rotation FROM rotations WHERE chat = ? AND closed_at IS NULL",
            [chat.name()],
        )
    }

    /// Adds a rotation to the journal. `make` builds it from the id that it is assigned.
    pub fn start(
        changes: &Changes<'_>,
        chat: &ChatId,
        make: impl FnOnce(i64) -> Self,
    ) -> Sql<Self> {
        changes.run("INSERT INTO rotations (chat, rotation) VALUES (?, '')", [chat.name()])?;
        let rotation = make(changes.connection().last_insert_rowid());
        rotation.save(changes).map(|()| rotation)
    }

    pub fn save(&self, changes: &Changes<'_>) -> Sql {
        changes
            .run("UPDATE rotations SET rotation = ? WHERE id = ?", (Json(self), self.id))
            .map(drop)
    }

    /// Marks the rotation as finished. It stays in the journal until its follow-up is done.
    pub fn close(&self, changes: &Changes<'_>, now: Timestamp) -> Sql {
        self.save(changes)?;
        let sql = "UPDATE rotations SET closed_at = ? WHERE id = ?";
        changes.run(sql, (now.as_millisecond(), self.id)).map(drop)
    }

    /// Removes the rotation `id` from the journal. That id is never reused.
    pub fn delete(changes: &Changes<'_>, id: i64) -> Sql {
        changes.run("DELETE FROM rotations WHERE id = ?", [id]).map(drop)
    }
}
