//! The queries about chats.

use std::collections::HashSet;
use std::path::PathBuf;

use warden_core::{Result, SessionKey};
use warden_memory::Handoff;

use super::values::Json;
use super::{Changes, Sql, Store};
use crate::base::chat::ChatId;
use crate::base::chat_record::ChatRecord;
use crate::base::keys;

impl Store {
    pub fn chat_record(&self, chat: &ChatId) -> Result<Option<ChatRecord>> {
        self.json("SELECT lineage FROM chats WHERE chat = ?", [chat.name()])
    }

    /// The handoff with which the generation named in the chat's `ChatRecord` began.
    pub fn carried(&self, chat: &ChatId) -> Result<Option<Handoff>> {
        self.json("SELECT handoff FROM chats WHERE chat = ?", [chat.name()])
    }

    /// The names of the chats that are being rotated.
    pub fn open_rotations(&self) -> Result<HashSet<String>> {
        let sql = "SELECT chat FROM rotations WHERE closed_at IS NULL";
        self.with(|db| db.prepare_cached(sql)?.query_map([], |row| row.get(0))?.collect())
    }

    pub fn is_rotating(&self, chat: &ChatId) -> Result<bool> {
        let sql = "SELECT 1 FROM rotations WHERE chat = ? AND closed_at IS NULL";
        self.with(|db| db.prepare_cached(sql)?.exists([chat.name()]))
    }

    /// The archive folders that a chat's handoff or an unfinished rotation still refers to.
    pub fn archives_in_use(&self) -> Result<HashSet<PathBuf>> {
        let sql = "SELECT handoff ->> 'archive' FROM chats UNION \
            SELECT rotation ->> 'archive' FROM rotations WHERE closed_at IS NULL";
        let named: Vec<Option<String>> =
            self.with(|db| db.prepare(sql)?.query_map([], |row| row.get(0))?.collect())?;
        Ok(named.into_iter().flatten().map(PathBuf::from).collect())
    }

    /// The names of all chats that the store has data about, each with its session key if that is
    /// stored.
    pub fn stored_chats(&self) -> Result<Vec<(String, Option<SessionKey>)>> {
        let sql = "SELECT chat, NULL FROM chats UNION SELECT chat, NULL FROM rotations \
            UNION SELECT chat, reading -> '$.sources[0].source.session' FROM readings";
        let named = |row: &rusqlite::Row<'_>| {
            Ok((row.get(0)?, row.get::<_, Option<Json<SessionKey>>>(1)?.map(|key| key.0)))
        };
        self.with(|db| db.prepare(sql)?.query_map([], named)?.collect())
    }

    /// Rewrites the database file to erase deleted text, which SQLite otherwise keeps in its free
    /// pages and its write-ahead log.
    pub fn drop_deleted_text(&self) -> Result<()> {
        self.with(|db| db.execute_batch("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"))
    }
}

impl Changes<'_> {
    pub fn set_chat_record(&self, chat: &ChatId, chat_record: &ChatRecord) -> Sql {
        let sql = "INSERT INTO chats (chat, lineage) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET lineage = ?2";
        self.run(sql, (chat.name(), Json(chat_record))).map(drop)
    }

    pub fn set_carried(&self, chat: &ChatId, handoff: Option<&Handoff>) -> Sql {
        self.run("UPDATE chats SET handoff = ? WHERE chat = ?", (handoff.map(Json), chat.name()))
            .map(drop)
    }

    /// Stores the record and the handoff of a chat's new generation, and deletes the readings of
    /// its other generations.
    pub fn begin_generation(
        &self,
        chat: &ChatId,
        chat_record: &ChatRecord,
        handoff: Option<&Handoff>,
    ) -> Sql {
        self.set_chat_record(chat, chat_record)?;
        self.set_carried(chat, handoff)?;
        self.run(
            "DELETE FROM readings WHERE chat = ? AND generation != ?",
            (chat.name(), &chat_record.generation),
        )
        .map(drop)
    }

    pub fn forget_chat(&self, name: &str) -> Sql {
        self.run("DELETE FROM chats WHERE chat = ?", [name])?;
        self.run("DELETE FROM readings WHERE chat = ?", [name])?;
        self.run("DELETE FROM rotations WHERE chat = ? AND closed_at IS NOT NULL", [name])?;
        self.run("DELETE FROM facts WHERE name = ?", [keys::last_wake(name)]).map(drop)
    }
}
