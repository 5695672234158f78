//! The SQLite file that holds the search index.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::path::Path;

use rusqlite::{Connection, OptionalExtension, params};
use warden_core::{Cursor, Timestamp};
use warden_memory::words::spaced;

use super::passages::Passage;
use crate::archives::Origin;
use crate::base::store::{Json, Sql};

/// How many low bits of a passage's id hold its position in its source. The higher bits hold the
/// source's number. Neighbouring passages therefore have consecutive ids, and an id gives its
/// source without a lookup.
const PLACE_BITS: u32 = 24;
/// The index's tables. The `secure-delete` option erases a deleted passage's words from the file
/// immediately.
const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE sources (
        number INTEGER PRIMARY KEY, name TEXT UNIQUE, stamp TEXT, origin TEXT, passages INTEGER, cursor TEXT
    );
    CREATE TABLE passages (id INTEGER PRIMARY KEY, at INTEGER, speaker TEXT, text TEXT);
    CREATE VIRTUAL TABLE words USING fts5(
        text, content = '', columnsize = 0, tokenize = 'porter unicode61 remove_diacritics 2'
    );
    INSERT INTO words (words, rank) VALUES ('secure-delete', 1);
    PRAGMA user_version = 1;
    COMMIT;";

/// A source that is in the index.
pub struct IndexedSource {
    pub name: String,
    pub stamp: String,
    pub origin: Origin,
    pub passages: i64,
}

/// The indexed sources, by source number.
pub type Sources = HashMap<i64, IndexedSource>;

pub struct Index(Connection);

pub fn id_of(source: i64, place: i64) -> i64 {
    source << PLACE_BITS | place.min((1 << PLACE_BITS) - 1)
}

/// Splits a passage's id into its source's number and its position in that source.
pub fn parts_of(id: i64) -> (i64, i64) {
    (id >> PLACE_BITS, id & ((1 << PLACE_BITS) - 1))
}

impl Index {
    pub fn open(path: Option<&Path>) -> Sql<Self> {
        let db = path.map_or_else(Connection::open_in_memory, Connection::open)?;
        db.execute_batch("PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL")?;
        if db.pragma_query_value(None, "user_version", |row| row.get::<_, i64>(0))? == 0 {
            db.execute_batch(SCHEMA)?;
        }
        Ok(Self(db))
    }

    pub fn run(&self, sql: &str) -> Sql {
        self.0.execute_batch(sql)
    }

    pub fn sources(&self) -> Sql<Sources> {
        let known = |row: &rusqlite::Row<'_>| {
            let (number, name, stamp, Json(origin), passages) = row.try_into()?;
            Ok((number, IndexedSource { name, stamp, origin, passages }))
        };
        let sql = "SELECT number, name, stamp, origin, passages FROM sources";
        self.0.prepare(sql)?.query_map([], known)?.collect()
    }

    /// Adds a source that has not been read, and returns its number.
    pub fn add_source(&self, name: &str) -> Sql<i64> {
        self.0
            .prepare_cached("INSERT INTO sources VALUES (NULL, ?, '', '{}', 0, '')")?
            .insert([name])
    }

    pub fn cursor(&self, source: i64) -> Sql<Cursor> {
        let mut select = self.0.prepare_cached("SELECT cursor FROM sources WHERE number = ?")?;
        select.query_row([source], |row| row.get::<_, String>(0)).map(Cursor::new)
    }

    pub fn set_source(&self, number: i64, known: &IndexedSource, cursor: &Cursor) -> Sql {
        let sql =
            "UPDATE sources SET stamp = ?, origin = ?, passages = ?, cursor = ? WHERE number = ?";
        let values =
            params![known.stamp, Json(&known.origin), known.passages, cursor.as_str(), number];
        self.0.prepare_cached(sql)?.execute(values).map(drop)
    }

    pub fn remove_source(&self, number: i64) -> Sql {
        self.remove_from(number, 0)?;
        self.0.prepare_cached("DELETE FROM sources WHERE number = ?")?.execute([number]).map(drop)
    }

    pub fn add(&self, id: i64, passage: &Passage) -> Sql {
        let values =
            (id, passage.at.map(Timestamp::as_millisecond), &passage.speaker, &passage.text);
        if self
            .0
            .prepare_cached("INSERT OR IGNORE INTO passages VALUES (?, ?, ?, ?)")?
            .execute(values)?
            > 0
        {
            let mut insert =
                self.0.prepare_cached("INSERT INTO words (rowid, text) VALUES (?, ?)")?;
            insert.execute((id, spaced(&passage.text)))?;
        }
        Ok(())
    }

    /// Removes a source's passages from position `place` onwards.
    pub fn remove_from(&self, source: i64, place: i64) -> Sql {
        let ids = (id_of(source, place), id_of(source, i64::MAX));
        let mut select =
            self.0.prepare_cached("SELECT id, text FROM passages WHERE id BETWEEN ? AND ?")?;
        let mut remove = self
            .0
            .prepare_cached("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)")?;
        for row in select.query_map(ids, |row| <(i64, String)>::try_from(row))? {
            let (id, text) = row?;
            remove.execute((id, spaced(&text)))?;
        }
        self.0
            .prepare_cached("DELETE FROM passages WHERE id BETWEEN ? AND ?")?
            .execute(ids)
            .map(drop)
    }

    /// The position of a source's first passage that is not older than `time`.
    pub fn first_since(&self, source: i64, time: Timestamp) -> Sql<Option<i64>> {
        let sql =
            "SELECT id FROM passages WHERE id BETWEEN ? AND ? AND at >= ? ORDER BY id LIMIT 1";
        let values = (id_of(source, 0), id_of(source, i64::MAX), time.as_millisecond());
        let id = self.0.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()?;
        Ok(id.map(|id| parts_of(id).1))
    }

    /// The ids of the passages that contain `term`, in ascending order.
    pub fn ids_with(&self, term: &str) -> Sql<Vec<i64>> {
        let mut select = self.0.prepare_cached("SELECT rowid FROM words WHERE words MATCH ?")?;
        select.query_map([format!("\"{}\"", spaced(term))], |row| row.get(0))?.collect()
    }

    pub fn passages(&self, ids: RangeInclusive<i64>) -> Sql<Vec<(i64, Passage)>> {
        let passage = |row: &rusqlite::Row<'_>| {
            let (id, at, speaker, text): (_, Option<i64>, _, _) = row.try_into()?;
            let at = at.and_then(|at| Timestamp::from_millisecond(at).ok());
            Ok((id, Passage { at, speaker, text }))
        };
        let mut select =
            self.0.prepare_cached("SELECT * FROM passages WHERE id BETWEEN ? AND ?")?;
        select.query_map(ids.into_inner(), passage)?.collect()
    }
}
