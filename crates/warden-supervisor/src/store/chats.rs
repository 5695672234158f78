use std::collections::HashSet;
use std::path::PathBuf;

use warden_core::{Result, Timestamp};
use warden_memory::Handoff;

use super::{Changes, Json, Sql, Store};
use crate::chat::{ChatId, Lineage};
use crate::reading::{Glance, Reading};
use crate::survey::fact;

impl Store {
    pub fn lineage(&self, chat: &ChatId) -> Result<Option<Lineage>> {
        self.json("SELECT lineage FROM chats WHERE chat = ?", [chat.name()])
    }

    /// The handoff with which the generation in the chat's lineage began.
    pub fn carried(&self, chat: &ChatId) -> Result<Option<Handoff>> {
        self.json("SELECT handoff FROM chats WHERE chat = ?", [chat.name()])
    }

    /// The archives that a chat's handoff or an unfinished rotation names.
    pub fn archives_in_use(&self) -> Result<HashSet<PathBuf>> {
        let sql = "SELECT handoff ->> 'archive' FROM chats UNION \
            SELECT rotation ->> 'archive' FROM rotations WHERE closed_at IS NULL";
        let named: Vec<Option<String>> =
            self.with(|db| db.prepare(sql)?.query_map([], |row| row.get(0))?.collect())?;
        Ok(named.into_iter().flatten().map(PathBuf::from).collect())
    }

    /// The names of the chats of which something is stored, but for those in the journal.
    pub fn stored_chats(&self) -> Result<Vec<String>> {
        let sql = "SELECT chat FROM chats UNION SELECT chat FROM readings \
            EXCEPT SELECT chat FROM rotations";
        self.with(|db| db.prepare(sql)?.query_map([], |row| row.get(0))?.collect())
    }

    /// A reading is only a cache, so one that cannot be loaded counts as none.
    pub fn glance(&self, chat: &ChatId, generation: &str) -> Option<Glance> {
        self.json(
            "SELECT glance FROM readings WHERE chat = ? AND generation = ?",
            (chat.name(), generation),
        )
        .ok()?
    }

    pub fn reading(&self, chat: &ChatId, generation: &str) -> Option<Reading> {
        self.json(
            "SELECT reading FROM readings WHERE chat = ? AND generation = ?",
            (chat.name(), generation),
        )
        .ok()?
    }
}

impl Changes<'_> {
    pub fn set_lineage(&self, chat: &ChatId, lineage: &Lineage) -> Sql {
        let sql = "INSERT INTO chats (chat, lineage) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET lineage = ?2";
        self.run(sql, (chat.name(), Json(lineage))).map(drop)
    }

    pub fn set_carried(&self, chat: &ChatId, handoff: Option<&Handoff>) -> Sql {
        self.run("UPDATE chats SET handoff = ? WHERE chat = ?", (handoff.map(Json), chat.name()))
            .map(drop)
    }

    /// Starts the chat's lineage at a new generation, and forgets the readings of the others.
    pub fn begin_generation(
        &self,
        chat: &ChatId,
        lineage: &Lineage,
        handoff: Option<&Handoff>,
    ) -> Sql {
        self.set_lineage(chat, lineage)?;
        self.set_carried(chat, handoff)?;
        self.run(
            "DELETE FROM readings WHERE chat = ? AND generation != ?",
            (chat.name(), &lineage.generation),
        )
        .map(drop)
    }

    pub fn forget_chat(&self, name: &str) -> Sql {
        self.run("DELETE FROM chats WHERE chat = ?", [name])?;
        self.run("DELETE FROM readings WHERE chat = ?", [name])?;
        self.run("DELETE FROM facts WHERE name = ?", [fact::last_wake(name)]).map(drop)
    }

    pub fn set_reading(
        &self,
        chat: &ChatId,
        generation: &str,
        reading: &Reading,
        closed_at: Option<Timestamp>,
    ) -> Sql {
        let values = (
            chat.name(),
            generation,
            Json(&reading.glance),
            Json(reading),
            closed_at.map(Timestamp::as_millisecond),
        );
        self.run("REPLACE INTO readings VALUES (?, ?, ?, ?, ?)", values).map(drop)
    }
}
