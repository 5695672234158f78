//! Reads the session store `openclaw-agent.sqlite`. It is only ever opened read-only, and briefly.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::{Mutex, PoisonError};

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, params};
use serde::{Deserialize, Serialize};
use warden_core::text::stable_hash;
use warden_core::{Cursor, Error, ErrorKind, EventSink, Result, Wants};
use warden_extract::jsonl::{MAX_LINE, read_record};

use super::{Entries, FORMAT_CHANGE_REMEDY, OwnTranscript, Place, Row, parse_entry};
use crate::entry::Entry;
use crate::transcript::Transcript;

/// The range of database rows that holds one generation's events: those after a reset event, up to
/// the next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rows {
    pub database: PathBuf,
    session_id: String,
    after: i64,
    /// Whether the range continues past later reset events.
    #[serde(default)]
    whole: bool,
}

/// How far each transcript has been searched for reset events, so that a pass searches new rows only.
#[derive(Default)]
pub struct Resets(Mutex<HashMap<String, Searched>>);

#[derive(Clone)]
struct Searched {
    up_to: i64,
    last_reset: Option<(i64, String)>,
}

pub(super) struct Database<'a> {
    path: &'a Path,
    connection: Connection,
}

impl<'a> Database<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        Ok(Self { connection: connection.map_err(|error| fault(path, &error))?, path })
    }

    pub fn query<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&self.connection).map_err(|error| fault(self.path, &error))
    }

    /// The key, session id and entry of each live chat, or of the one with the key `only`.
    fn nodes(&self, only: Option<&str>) -> Result<Vec<(String, String, String)>> {
        let live = if self.has_column("session_nodes", "archived_at")? {
            "archived_at IS NULL"
        } else {
            "1"
        };
        let which = if only.is_some() { "session_key = ?1" } else { "?1 IS NULL" };
        // Skip nodes with an empty entry, which only keep the transcript of a chat that is gone.
        let sql = format!(
            "SELECT session_key, current_session_id, entry_json FROM session_nodes \
             WHERE {live} AND {which} AND entry_json != '{{}}' ORDER BY session_key"
        );
        self.query(|db| db.prepare(&sql)?.query_map([only], |row| row.try_into())?.collect())
    }

    /// Whether `table` has `column`. The schema changes often, so we check for columns instead of a
    /// version number.
    pub fn has_column(&self, table: &str, column: &str) -> Result<bool> {
        self.query(|db| {
            db.prepare("SELECT 1 FROM pragma_table_info(?) WHERE name = ?")?.exists([table, column])
        })
    }
}

fn fault(path: &Path, error: &rusqlite::Error) -> Error {
    let cause = format!("cannot read the session database: {error}");
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            Error::new(ErrorKind::Unavailable, cause)
                .at(path)
                .remedy("It is tried again at the next scan")
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            Error::invalid(path, cause).remedy("Restore it from a backup, or run `openclaw doctor`")
        }
        Some(ErrorCode::CannotOpen) => {
            Error::invalid(path, cause).remedy("Check that this user may read it")
        }
        _ => Error::invalid(path, cause).remedy(FORMAT_CHANGE_REMEDY),
    }
}

/// Whether the database is a session store. Older releases have the file, without sessions in it.
pub fn holds_sessions(path: &Path) -> Result<bool> {
    let database = Database::open(path)?;
    let has_table = |name| {
        database
            .query(|db| db.prepare("SELECT 1 FROM sqlite_schema WHERE name = ?")?.exists([name]))
    };
    if has_table("session_nodes")? {
        return Ok(true);
    } else if has_table("transcript_events")? || has_table("session_entries")? {
        return Err(Error::invalid(path, "it holds sessions, but has no table session_nodes")
            .remedy(FORMAT_CHANGE_REMEDY));
    }
    Ok(false)
}

pub fn entries(path: &Path) -> Result<Entries> {
    let nodes = Database::open(path)?.nodes(None)?;
    Ok(nodes.iter().map(|(key, _, json)| (key.clone(), hashed_entry(path, key, json))).collect())
}

fn hashed_entry(path: &Path, key: &str, json: &str) -> Result<Arc<Entry>> {
    let mut entry = parse_entry(path, key, json)?;
    entry.hash = stable_hash(json.as_bytes());
    Ok(Arc::new(entry))
}

/// The row of every chat, or only of the chat with the key `only`. An entry in `known` is reused if
/// its JSON has not changed.
pub fn rows(
    path: &Path,
    only: Option<&str>,
    known: &Entries,
    resets: &Resets,
) -> Result<Vec<Result<Row>>> {
    let database = Database::open(path)?;
    // Read in one transaction, or a reset could happen between reading an entry and reading its
    // events.
    database.query(|db| db.execute_batch("BEGIN"))?;
    let mut rows = Vec::new();
    for (key, session_id, json) in database.nodes(only)? {
        let Searched { up_to, last_reset } = database.query(|db| resets.search(db, &session_id))?;
        let (after, reset_reason) = last_reset.map_or((-1, None), |(seq, why)| (seq, Some(why)));
        let entry = match known.by_key.get(&key) {
            Some(Ok(entry)) if entry.hash == stable_hash(json.as_bytes()) => Ok(entry.clone()),
            _ => hashed_entry(path, &key, &json),
        };
        let has_status = entry.as_ref().is_ok_and(|entry| entry.status.is_some());
        let has_messages = has_status
            || database.query(|db| {
                db.prepare_cached(
                    "SELECT 1 FROM transcript_events WHERE session_id = ? AND seq > ? \
                 AND (event_json IS NULL OR instr(event_json, '\"role\"')) LIMIT 1",
                )?
                .exists(params![session_id, after])
            })?;
        rows.push(entry.map(|entry| Row {
            // In this store a reset keeps the session id, so the generation also includes the
            // position of the last reset.
            generation: format!("{session_id}/{}", after + 1),
            transcript: Some(OwnTranscript {
                place: Place::Rows(Rows {
                    database: path.to_owned(),
                    session_id,
                    after,
                    whole: false,
                }),
                stamp: up_to.to_string(),
                has_messages,
            }),
            key,
            entry,
            reset_reason,
        }));
    }
    Ok(rows)
}

/// A session with all its generations.
pub struct WholeSession {
    pub rows: Rows,
    pub id: String,
    /// The key of the session's chat.
    pub chat: Option<String>,
    pub last_event: i64,
    /// Whether a rewind has copied this session's events to a new session.
    pub is_superseded: bool,
}

pub fn whole_sessions(path: &Path) -> Result<Vec<WholeSession>> {
    let sql = format!(
        "SELECT session_id, session_key, \
        (SELECT coalesce(max(seq), -1) FROM transcript_events e WHERE e.session_id = w.session_id), \
        session_id IN (SELECT previous_session_id FROM session_windows later WHERE previous_session_id NOT NULL \
        AND EXISTS (SELECT 1 FROM transcript_events WHERE session_id = later.session_id AND {IS_LEAF})) \
        FROM session_windows w"
    );
    let session = |row: &rusqlite::Row<'_>| {
        let (id, chat, last_event, is_superseded): (String, _, _, _) = row.try_into()?;
        let rows =
            Rows { database: path.to_owned(), session_id: id.clone(), after: -1, whole: true };
        Ok(WholeSession { rows, id, chat, last_event, is_superseded })
    };
    Database::open(path)?.query(|db| db.prepare(&sql)?.query_map([], session)?.collect())
}

/// An SQL condition that matches the `leaf` event, which a rewind adds after the events that it
/// copies.
const IS_LEAF: &str = "CASE WHEN instr(event_json, '\"leaf\"') AND json_valid(event_json) \
    THEN event_json ->> 'type' = 'leaf' END";

impl Resets {
    fn search(&self, db: &Connection, session_id: &str) -> rusqlite::Result<Searched> {
        let last = "SELECT coalesce(max(seq), -1) FROM transcript_events WHERE session_id = ?";
        let up_to = db.prepare_cached(last)?.query_row([session_id], |row| row.get(0))?;
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let before = known().get(session_id).filter(|before| before.up_to <= up_to).cloned();
        let newer = db
            .prepare_cached(
                "SELECT seq, coalesce(event_json ->> 'reason', '') FROM transcript_events \
                 WHERE session_id = ? AND seq > ? AND CASE WHEN instr(event_json, '\"reset\"') \
                 AND json_valid(event_json) THEN event_json ->> 'type' = 'reset' END \
                 ORDER BY seq DESC LIMIT 1",
            )?
            .query_row(params![session_id, before.as_ref().map_or(-1, |b| b.up_to)], |row| {
                row.try_into()
            })
            .optional()?;
        let searched = Searched { up_to, last_reset: newer.or(before.and_then(|b| b.last_reset)) };
        known().insert(session_id.to_owned(), searched.clone());
        Ok(searched)
    }
}

impl Rows {
    /// Sends the events after the cursor `from` to `sink`, and returns the new cursor. A cursor
    /// holds the last row's number and hash, so that a rewritten transcript is noticed.
    pub fn read(&self, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor> {
        let position =
            |seq: i64, event: &[u8]| Cursor::new(format!("1:{seq}:{:x}", stable_hash(event)));
        let mut start = self.after + 1;
        if !from.as_str().is_empty() {
            let seq =
                from.as_str().split(':').nth(1).and_then(|seq| seq.parse().ok()).unwrap_or(-1);
            let mut fits = false;
            self.each(seq, seq, |seq, event| {
                fits = position(seq, event) == *from;
                Ok(())
            })?;
            if fits { start = seq + 1 } else { sink.restart() }
        }
        let mut last = (start, Vec::new());
        // Rewound calls were paid for, so a reader of usage alone gets them. Any other would take the
        // last of them for the size of the context.
        let wants_branch = start == self.after + 1 && sink.wants() != Wants::USAGE;
        let rewound = if wants_branch { self.rewound()? } else { HashSet::new() };
        self.each(start, i64::MAX, |seq, event| {
            if !rewound.contains(&seq) {
                read_record(event, &Transcript, &mut String::new(), sink);
            }
            last.0 = seq;
            event.clone_into(&mut last.1);
            Ok(())
        })?;
        Ok(match last {
            (seq, event) if !event.is_empty() => position(seq, &event),
            _ if start > self.after + 1 => from.clone(),
            _ => Cursor::default(),
        })
    }

    /// The sequence numbers of the events that a rewind took back. A rewind copies all events to a
    /// new session, and adds a `leaf` event that names the last one that still counts.
    pub fn rewound(&self) -> Result<HashSet<i64>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Link {
            id: String,
            parent_id: Option<String>,
        }
        let sql = format!(
            "SELECT seq, event_json ->> 'targetId' FROM transcript_events \
             WHERE session_id = ? AND seq > ? AND {IS_LEAF} ORDER BY seq DESC LIMIT 1"
        );
        let find = |db: &Connection| {
            db.query_row(&sql, params![self.session_id, self.after], |row| row.try_into())
                .optional()
        };
        let leaf: Option<(i64, Option<String>)> = Database::open(&self.database)?.query(find)?;
        let (Some((end, mut live)), mut links) = (leaf, HashMap::new()) else {
            return Ok(HashSet::new());
        };
        self.each(0, end, |seq, event| {
            links.extend(
                serde_json::from_slice(event).map(|link: Link| (link.id, (seq, link.parent_id))),
            );
            Ok(())
        })?;
        while let Some((_, parent)) = live.and_then(|id| links.remove(&id)) {
            live = parent;
        }
        Ok(links.into_values().map(|(seq, _)| seq).collect())
    }

    /// Visits the generation's events whose numbers are in `first..=last`.
    pub fn each(
        &self,
        first: i64,
        last: i64,
        mut visit: impl FnMut(i64, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let database = Database::open(&self.database)?;
        let packed = if database.has_column("transcript_events", "event_zstd")? {
            "event_zstd"
        } else {
            "NULL"
        };
        let sql = format!(
            "SELECT seq, event_json, {packed} FROM transcript_events \
             WHERE session_id = ? AND seq BETWEEN ? AND ? ORDER BY seq"
        );
        let failed = |error| fault(&self.database, &error);
        let mut statement = database.connection.prepare(&sql).map_err(failed)?;
        let mut rows = statement
            .query(params![self.session_id, first.max(self.after + 1), last])
            .map_err(failed)?;
        let mut unpacker = zstd::bulk::Decompressor::default();
        while let Some(row) = rows.next().map_err(failed)? {
            let bytes = |column| row.get_ref(column).ok().and_then(|value| value.as_bytes().ok());
            let unpacked =
                bytes(2).and_then(|packed| unpacker.decompress(packed, unpacked_size(packed)).ok());
            // A frame that does not decompress is passed on unchanged, so that the reader counts it
            // as damaged.
            let event = bytes(1).or(unpacked.as_deref()).or(bytes(2)).unwrap_or_default();
            if !self.whole && is_reset(event) {
                break;
            }
            visit(row.get(0).map_err(failed)?, event)?;
        }
        Ok(())
    }
}

fn unpacked_size(frame: &[u8]) -> usize {
    let stated = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten();
    stated.and_then(|size| size.try_into().ok()).unwrap_or(MAX_LINE).min(MAX_LINE)
}

fn is_reset(event: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Typed<'a> {
        r#type: &'a str,
    }
    event.len() < 1024
        && serde_json::from_slice::<Typed<'_>>(event).is_ok_and(|event| event.r#type == "reset")
}
