use std::collections::HashSet;
use std::time::Duration;

use warden_core::{Result, Timestamp, Usage};

use super::{Changes, Json, Sql, Store, whole};
use crate::asking::{OF_JOBS, OF_PROBES};
use crate::chat::ChatId;
use crate::rotation::Rotation;

const DAY: Duration = Duration::from_secs(86_400);

impl Store {
    /// How many model calls of the last 24 hours have a subject that starts with `prefix`.
    pub fn model_calls(&self, prefix: &str, now: Timestamp) -> Result<u64> {
        let sql = "SELECT count(*) FROM model_calls WHERE abs(at - ?) < ? AND instr(chat, ?) = 1";
        let values = (now.as_millisecond(), DAY.as_millis() as i64, prefix);
        self.with(|db| db.query_row(sql, values, |row| row.get::<_, u32>(0))).map(u64::from)
    }

    pub fn rotation(&self, id: i64) -> Result<Option<Rotation>> {
        self.json("SELECT rotation FROM rotations WHERE id = ?", [id])
    }

    /// The names of the chats that are being rotated.
    pub fn open_rotations(&self) -> Result<HashSet<String>> {
        let sql = "SELECT chat FROM rotations WHERE closed_at IS NULL";
        self.with(|db| db.prepare_cached(sql)?.query_map([], |row| row.get(0))?.collect())
    }

    pub fn open_rotation(&self, chat: &ChatId) -> Result<Option<Rotation>> {
        self.json(
            "SELECT rotation FROM rotations WHERE chat = ? AND closed_at IS NULL",
            [chat.name()],
        )
    }
}

impl Changes<'_> {
    /// Journals the rotation that `make` builds from its id.
    pub fn start_rotation(
        &self,
        chat: &ChatId,
        make: impl FnOnce(i64) -> Rotation,
    ) -> Sql<Rotation> {
        self.run("INSERT INTO rotations (chat, rotation) VALUES (?, '')", [chat.name()])?;
        let rotation = make(self.0.last_insert_rowid());
        self.save_rotation(&rotation).map(|()| rotation)
    }

    pub fn save_rotation(&self, rotation: &Rotation) -> Sql {
        self.run("UPDATE rotations SET rotation = ? WHERE id = ?", (Json(rotation), rotation.id))
            .map(drop)
    }

    /// It stays in the journal for its follow-up.
    pub fn close_rotation(&self, rotation: &Rotation, now: Timestamp) -> Sql {
        self.save_rotation(rotation)?;
        self.run(
            "UPDATE rotations SET closed_at = ? WHERE id = ?",
            (now.as_millisecond(), rotation.id),
        )
        .map(drop)
    }

    /// Its id is never given out again.
    pub fn forget_rotation(&self, id: i64) -> Sql {
        self.run("DELETE FROM rotations WHERE id = ?", [id]).map(drop)
    }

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
