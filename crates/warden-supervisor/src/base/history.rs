//! Reading and adding to the history of the supervisor's actions.

use std::path::PathBuf;

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use warden_core::{Result, Timestamp};

use super::Base;
use super::chat::Subject;
use super::store::Record;

/// A stream of the supervisor's history records, delivered as they are stored.
#[derive(Debug)]
pub struct Happenings {
    receiver: Receiver<Record>,
    missed: u64,
}

impl Happenings {
    /// Waits for the next record. Returns `None` once the supervisor has been dropped. This method
    /// is cancel-safe.
    pub async fn next(&mut self) -> Option<Record> {
        loop {
            match self.receiver.recv().await {
                Ok(record) => return Some(record),
                Err(RecvError::Lagged(count)) => self.missed += count,
                Err(RecvError::Closed) => return None,
            }
        }
    }

    /// How many records this stream has skipped, because the supervisor never waits for a slow
    /// reader. [`Supervisor::history`](crate::Supervisor::history) still returns them.
    pub fn missed(&self) -> u64 {
        self.missed
    }
}

/// How often one action was taken for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ActionCount {
    /// The action, as in [`Record::action`].
    pub action: String,
    /// The reason, as in [`Record::reason`].
    pub reason: String,
    /// How many records have this action and this reason.
    pub count: u64,
}

impl Base {
    /// Subscribes to the history records that are stored from now on.
    pub fn subscribe(&self) -> Happenings {
        Happenings { receiver: self.store().subscribe(), missed: 0 }
    }

    /// The last `limit` history records about `agent`, or about anything if it is `None`, newest
    /// first.
    pub fn history(&self, agent: Option<&str>, limit: u32) -> Result<Vec<Record>> {
        self.records(agent, None, limit)
    }

    /// The last `limit` history records of `action`, newest first.
    pub fn history_of(&self, action: &str, limit: u32) -> Result<Vec<Record>> {
        self.records(None, Some(action), limit)
    }

    pub(super) fn records(
        &self,
        agent: Option<&str>,
        action: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Record>> {
        let record = |row: &rusqlite::Row<'_>| {
            let (id, at, runtime, agent, channel, action, reason, evidence, session, archive) =
                row.try_into()?;
            let at = Timestamp::from_millisecond(at).unwrap_or_default();
            let archive = Option::<String>::map(archive, PathBuf::from);
            Ok(Record {
                id,
                at,
                runtime,
                agent,
                channel,
                action,
                reason,
                evidence,
                session,
                archive,
            })
        };
        let sql = "SELECT id, at, runtime, agent, channel, action, reason, evidence, session, archive \
            FROM history WHERE (?1 IS NULL OR agent = ?1) AND (?2 IS NULL OR action = ?2) ORDER BY id DESC LIMIT ?3";
        self.store()
            .with(|db| db.prepare(sql)?.query_map((agent, action, limit), record)?.collect())
    }

    /// Adds a history record that says that `action` was done to `agent`.
    pub fn record(
        &self,
        agent: (&warden_core::RuntimeId, &str),
        action: &str,
        reason: &str,
        evidence: &str,
    ) -> Result<()> {
        let record =
            Record::named(self.now(), Subject::Agent(agent.0, agent.1), action, reason, evidence);
        self.store().commit(|changes| changes.record(&record))
    }

    /// Counts the history records from `since` onwards, by action and reason.
    pub fn action_counts(&self, since: Timestamp) -> Result<Vec<ActionCount>> {
        let sql = "SELECT action, reason, count(*) FROM history WHERE at >= ? GROUP BY 1, 2";
        let count = |row: &rusqlite::Row<'_>| {
            let (action, reason, count): (_, _, i64) = row.try_into()?;
            Ok(ActionCount { action, reason, count: count.unsigned_abs() })
        };
        self.store()
            .with(|db| db.prepare(sql)?.query_map([since.as_millisecond()], count)?.collect())
    }
}
