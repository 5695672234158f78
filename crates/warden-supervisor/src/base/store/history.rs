//! The `history` table, which records what the supervisor did.

use std::path::PathBuf;

use serde::Serialize;
use warden_core::{Result, RuntimeId, SessionKey, Timestamp};
use warden_extract::redact;

use super::{ActionKind, Changes, Sql, Store};
use crate::base::chat::{ChatId, Subject};

/// Something that the supervisor did, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Record {
    /// The record's id, which increases with each record.
    pub id: i64,
    /// When the action was taken.
    pub at: Timestamp,
    /// The runtime that the action was taken in, if any.
    pub runtime: Option<String>,
    /// The agent that the action affected, if any.
    pub agent: Option<String>,
    /// The chat that the action affected, if any.
    pub channel: Option<String>,
    /// The name of the action, such as `rotate`. [`kind`](Self::kind) returns it as an enum. In a
    /// trial, which only records what it would do, the name starts with `would-`.
    pub action: String,
    /// A keyword for the reason.
    pub reason: String,
    /// The figures or the explanation that led to the action.
    pub evidence: String,
    /// The id of the session that was replaced.
    pub session: Option<String>,
    /// The folder that holds the archive of the replaced session.
    pub archive: Option<PathBuf>,
}

impl Record {
    /// The kind of action that was taken, or that a trial would have taken.
    pub fn kind(&self) -> ActionKind {
        ActionKind::named(self.action.trim_start_matches("would-"))
    }

    /// Whether the record comes from a trial, in which the action was recorded but not taken.
    pub fn is_trial(&self) -> bool {
        self.action.starts_with("would-")
    }

    /// The chat that the record is about, if it is about one.
    pub(crate) fn chat(&self) -> Option<ChatId> {
        let key = SessionKey::new(self.agent.as_ref()?, self.channel.as_ref()?);
        Some(ChatId { runtime: RuntimeId::new(self.runtime.as_ref()?), key })
    }

    pub(crate) fn new<'a>(
        at: Timestamp,
        about: impl Into<Subject<'a>>,
        action: ActionKind,
        reason: &str,
        evidence: &str,
    ) -> Self {
        Self::named(at, about, action.as_str(), reason, evidence)
    }

    /// A record whose action has no [`ActionKind`] of its own, such as a trial's or a job's.
    pub(crate) fn named<'a>(
        at: Timestamp,
        about: impl Into<Subject<'a>>,
        action: &str,
        reason: &str,
        evidence: &str,
    ) -> Self {
        let about = about.into();
        Self {
            id: 0,
            at,
            runtime: about.agent().map(|(runtime, _)| runtime.to_string()),
            agent: about.agent().map(|(_, agent)| agent.to_owned()),
            channel: about.session().map(|session| session.channel.clone()),
            action: action.to_owned(),
            reason: reason.to_owned(),
            evidence: evidence.to_owned(),
            session: None,
            archive: None,
        }
    }
}

impl Store {
    /// Deletes the history records and model calls from before `cutoff`, unless `dry_run` is set.
    /// Returns the number of such history records.
    pub fn forget_history(&self, cutoff: Timestamp, dry_run: bool) -> Result<usize> {
        let before = [cutoff.as_millisecond()];
        let sql = "SELECT count(*) FROM history WHERE at < ?";
        let count: u32 = self.with(|db| db.query_row(sql, before, |row| row.get(0)))?;
        if !dry_run {
            self.commit(|changes| {
                changes.run("DELETE FROM history WHERE at < ?", before)?;
                changes.run("DELETE FROM model_calls WHERE at < ?", before)
            })?;
        }
        Ok(count as usize)
    }
}

impl Changes<'_> {
    pub fn forget_record(&self, id: i64) -> Sql {
        self.run("DELETE FROM history WHERE id = ?", [id]).map(drop)
    }

    pub fn record(&self, record: &Record) -> Sql {
        let Record {
            at, runtime, agent, channel, action, reason, evidence, session, archive, ..
        } = record;
        let reason = redact(reason).into_owned();
        let evidence = redact(evidence).into_owned();
        let archive = archive.as_ref().map(|path| path.to_string_lossy());
        self.run(
            "INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                at.as_millisecond(),
                runtime,
                agent,
                channel,
                action,
                &reason,
                &evidence,
                session,
                archive,
            ),
        )?;
        // Subscribers get the record as it is stored, with its secrets masked.
        let id = self.0.last_insert_rowid();
        self.1.borrow_mut().push(Record { id, reason, evidence, ..record.clone() });
        Ok(())
    }
}
