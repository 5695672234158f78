//! The count of our own model calls, which the daily caps rest on.

use std::time::Duration;

use warden_core::{Result, Timestamp, Usage};

use super::values::whole;
use super::{Changes, Sql, Store};

/// How the subject of a job's call starts. These calls have a daily cap of their own.
pub const OF_JOBS: &str = "job ";
/// How the subject of a probe starts. These calls have a daily cap of their own.
pub const OF_PROBES: &str = "probe ";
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
    /// Counts a model call, unless `cap` of its sort were made in the last 24 hours.
    pub fn start_model_call(&self, chat: &str, cap: u64, now: Timestamp) -> Sql<Option<i64>> {
        let sql = "INSERT INTO model_calls (at, chat) SELECT ?1, ?2 \
            WHERE (SELECT count(*) FROM model_calls WHERE abs(at - ?1) < ?3 \
            AND (instr(chat, ?5) = 1) = (instr(?2, ?5) = 1) \
            AND (instr(chat, ?6) = 1) = (instr(?2, ?6) = 1)) < ?4";
        let day = DAY.as_millis() as i64;
        let values = (now.as_millisecond(), chat, day, whole(cap), OF_JOBS, OF_PROBES);
        Ok(self.run(sql, values)?.then(|| self.0.last_insert_rowid()))
    }

    /// Takes back a call that could not be made.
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
