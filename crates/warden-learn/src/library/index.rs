//! The SQLite full-text index of the library's pages.

use std::collections::HashMap;
use std::time::Duration;

use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use warden_core::{Error, ErrorKind, Result, Timestamp};
use warden_host::files;
use warden_memory::words;

use super::{HANDOFF_PREFIX, Library};

/// The name of the index file. A new schema gets a new name instead of a migration, because the
/// index can be rebuilt from the pages.
const FILE: &str = "knowledge-1.sqlite";
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS pages (id INTEGER PRIMARY KEY, slug TEXT UNIQUE, stamp TEXT, at INTEGER, tags TEXT);
    CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
        title, body, content = '', contentless_delete = 1, tokenize = 'porter unicode61 remove_diacritics 2'
    );";
/// How many of the newest matching pages are ranked when every word of a query occurs in most
/// pages.
const NEWEST: usize = 1000;

type Sql<T = ()> = rusqlite::Result<T>;

pub struct Index(Connection);

impl Library {
    /// Removes deleted pages from the index, and then compacts it. Without the compaction, the
    /// words of those pages would stay in the index file.
    pub(super) fn drop_deleted_words(&self) -> Result<()> {
        if !self.state.join(FILE).exists() {
            return Ok(());
        }
        self.with_index(|index| {
            index.catch_up(self, true)?;
            index.0.execute_batch("INSERT INTO words (words) VALUES ('optimize'); VACUUM")
        })
    }

    /// Opens the index and runs `work` on it. An index that is missing or damaged is rebuilt.
    pub(super) fn with_index<T>(&self, mut work: impl FnMut(&mut Index) -> Sql<T>) -> Result<T> {
        let path = self.state.join(FILE);
        files::create_folder(&self.state)?;
        let mut attempt = || {
            let mut index = Index(Connection::open(&path)?);
            index.0.busy_timeout(Duration::from_secs(60))?;
            // Syncing to disk is not needed, because an index that a power cut damages is rebuilt.
            index.0.pragma_update(None, "synchronous", "OFF")?;
            if index.0.pragma_query_value(None, "user_version", |row| row.get(0)) == Ok(0) {
                index.0.execute_batch(SCHEMA)?;
                index.catch_up(self, true)?;
                index.0.pragma_update(None, "user_version", 1)?;
            }
            work(&mut index)
        };
        let mut outcome = attempt();
        let code = outcome.as_ref().err().and_then(rusqlite::Error::sqlite_error_code);
        if matches!(code, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) {
            files::remove(&path)?;
            outcome = attempt();
        }
        outcome.map_err(|error| {
            Error::new(ErrorKind::Io, error)
                .at(&path)
                .remedy("It is only an index, and can be deleted")
        })
    }
}

fn remove(db: &Connection, slug: &str) -> Sql {
    db.prepare_cached("DELETE FROM words WHERE rowid = (SELECT id FROM pages WHERE slug = ?)")?
        .execute([slug])?;
    db.prepare_cached("DELETE FROM pages WHERE slug = ?")?.execute([slug]).map(drop)
}

fn replace(db: &Connection, library: &Library, slug: &str) -> Sql {
    remove(db, slug)?;
    let file = library.file_of(slug);
    let stamp = files::stamp(&file);
    let at = files::modified(&file).map(Timestamp::as_second);
    let Some(page) = library.load(slug) else { return Ok(()) };
    let row = (slug, stamp, at, format!(" {} ", page.tags.join(" ")));
    db.prepare_cached("INSERT INTO pages (slug, stamp, at, tags) VALUES (?, ?, ?, ?)")?
        .execute(row)?;
    let [title, body] =
        [&format!("{} {slug}", page.title), &page.body].map(|text| words::spaced(text));
    let mut insert = db.prepare_cached(
        "INSERT INTO words (rowid, title, body) VALUES (last_insert_rowid(), ?, ?)",
    )?;
    insert.execute((title, body)).map(drop)
}

impl Index {
    fn replace_all<'a>(
        &mut self,
        library: &Library,
        mut slugs: impl Iterator<Item = &'a str>,
    ) -> Sql {
        let changes = self.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        slugs.try_for_each(|slug| replace(&changes, library, slug))?;
        changes.commit()
    }

    pub fn add(&mut self, library: &Library, slug: &str) -> Sql {
        self.replace_all(library, [slug].into_iter())
    }

    /// Updates the index from the files on disk: the handoffs of a person's own sessions, or with
    /// `all` every page. Returns how many files it found.
    pub fn catch_up(&mut self, library: &Library, all: bool) -> Sql<usize> {
        let mut found = library.on_disk(HANDOFF_PREFIX);
        found.extend(all.then(|| library.on_disk("")).into_iter().flatten());
        let sql = "SELECT slug, stamp FROM pages WHERE slug >= ?1 AND slug < ?1 || char(1114111)";
        let prefix = [if all { "" } else { HANDOFF_PREFIX }];
        let mut known: HashMap<String, Option<String>> =
            self.0.prepare(sql)?.query_map(prefix, |row| row.try_into())?.collect::<Sql<_>>()?;
        let count = found.len();
        found.retain(|(slug, stamp)| known.remove(slug).flatten().as_ref() != Some(stamp));
        if !found.is_empty() || !known.is_empty() {
            let changed = found.iter().map(|(slug, _)| slug).chain(known.keys());
            self.replace_all(library, changed.map(String::as_str))?;
        }
        Ok(count)
    }

    /// Returns the slugs of the best pages that contain all of the `terms`. If there are none, it
    /// looks for pages that contain any of them.
    pub fn search(&self, terms: &[String], tag: Option<&str>, limit: usize) -> Sql<Vec<String>> {
        let phrases: Vec<_> =
            terms.iter().map(|term| format!("\"{}\"", words::spaced(term))).collect();
        // A word that occurs in most pages adds nothing to the ranking, but forces all those pages
        // to be ranked. So find the terms that are rarer than that.
        let most = "SELECT 1 FROM words WHERE words MATCH ? LIMIT 1 OFFSET (SELECT count(*) / 2 FROM pages)";
        let mut is_in_most = self.0.prepare(most)?;
        let mut telling = Vec::new();
        for phrase in &phrases {
            telling.extend((!is_in_most.exists([phrase])?).then_some(phrase.as_str()));
        }
        let hits = "FROM words JOIN pages ON id = words.rowid \
            WHERE words MATCH ?1 AND (?2 IS NULL OR instr(tags, ' ' || ?2 || ' '))";
        let newest = format!("+id IN (SELECT id {hits} ORDER BY at DESC LIMIT max(?3, {NEWEST}))");
        let among = if telling.is_empty() { &newest } else { "true" };
        let sql =
            format!("SELECT slug {hits} AND {among} ORDER BY bm25(words, 4, 1), at DESC LIMIT ?3");
        let find = |query: String| -> Sql<Vec<String>> {
            self.0.prepare(&sql)?.query_map((query, tag, limit as i64), |row| row.get(0))?.collect()
        };
        let found = if phrases.is_empty() { Vec::new() } else { find(phrases.join(" AND "))? };
        if !found.is_empty() || phrases.len() < 2 {
            return Ok(found);
        }
        let found = if telling.is_empty() { Vec::new() } else { find(telling.join(" OR "))? };
        if found.len() == limit || telling.len() == phrases.len() {
            Ok(found)
        } else {
            find(phrases.join(" OR "))
        }
    }

    pub fn tagged(&self, tag: &str, since: Timestamp, limit: usize) -> Sql<Vec<String>> {
        let sql = "SELECT slug FROM pages WHERE at >= ? AND instr(tags, ' ' || ? || ' ') ORDER BY at DESC, slug LIMIT ?";
        let values = (since.as_second(), tag, limit as i64);
        self.0.prepare(sql)?.query_map(values, |row| row.get(0))?.collect()
    }
}
