//! The table of our own model calls, which is used to enforce the daily caps.

use std::time::Duration;

use warden_core::{Result, Timestamp, Usage};

use super::values::whole;
use super::{Changes, Sql, Store};

/// The prefix of the subject of a model call that a job makes. Jobs have their own daily cap.
pub const JOB_SUBJECT_PREFIX: &str = "job ";
/// The prefix of the subject of a probe's model call. Probes have their own daily cap.
pub const PROBE_SUBJECT_PREFIX: &str = "probe ";
const DAY: Duration = Duration::from_secs(86_400);

impl Store {
    /// How many model calls of the last 24 hours have a subject that starts with `prefix`.
    pub fn model_calls(&self, prefix: &str, now: Timestamp) -> Result<u64> {
        let sql = "SELECT count(*) FROM model_calls WHERE abs(at - ?) < ? AND instr(chat, ?) = 1";
        let values = (now.as_millisecond(), DAY.as_millis() as i64, prefix);
        self.with(|db| db.query_row(sql, values, |row| row.get::<_, u32>(0))).map(u64::from)
    }
}

impl Changes<'_> {
    /// Records the start of a model call and returns its id. Returns `None` if `cap` calls of the
    /// same kind (job, probe or other) were already made in the last 24 hours.
    pub fn start_model_call(&self, chat: &str, cap: u64, now: Timestamp) -> Sql<Option<i64>> {
        let sql = "INSERT INTO model_calls (at, chat) SELECT ?1, ?2 \
            WHERE (SELECT count(*) FROM model_calls WHERE abs(at - ?1) < ?3 \
            AND (instr(chat, ?5) = 1) = (instr(?2, ?5) = 1) \
            AND (instr(chat, ?6) = 1) = (instr(?2, ?6) = 1)) < ?4";
        let day = DAY.as_millis() as i64;
        let values =
            (now.as_millisecond(), chat, day, whole(cap), JOB_SUBJECT_PREFIX, PROBE_SUBJECT_PREFIX);
        Ok(self.run(sql, values)?.then(|| self.0.last_insert_rowid()))
    }

    /// Deletes the record of a call that could not be made, so that it does not count toward the
    /// cap.
    pub fn forget_model_call(&self, id: i64) -> Sql {
        self.run("DELETE FROM model_calls WHERE id = ?", [id]).map(drop)
    }

    pub fn meter_model_call(&self, id: i64, usage: &Usage) -> Sql {
        let sql = "UPDATE model_calls SET model = ?, input = ?, output = ?, cache_write = ?, cache_read = ? WHERE id = ?";
        let [input, output, write, read] =
            [usage.input, usage.output, usage.cache_write, usage.cache_read].map(whole);
        self.run(sql, (&usage.model, input, output, write, read, id)).map(drop)
    }
}
