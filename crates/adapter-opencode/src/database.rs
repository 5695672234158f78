//! Reads the rows of sessions from OpenCode's database. It never writes, and never reads the tables
//! of credentials.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use adapter_common::{Header, Transcript};
use rusqlite::{Connection, ErrorCode, OpenFlags, Row};
use serde_json::Value;
use warden_core::text::safe_name;
use warden_core::{Error, ErrorKind, Result, Timestamp};

use crate::message::Message;

const LOCK_WAIT: Duration = Duration::from_secs(5);

type Sql<T> = rusqlite::Result<T>;

pub struct Database {
    path: PathBuf,
    connection: Connection,
    /// Whether the database has the journal `event`, which older versions lack.
    has_journal: bool,
}

/// The columns of a `session` row that we read.
pub struct SessionRow {
    pub title: String,
    pub parent: Option<String>,
    created: i64,
    /// The first message that an undo has taken back. The next prompt deletes it and those after it.
    undone_from: Option<String>,
}

fn instant(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or_default()
}

/// The JSON in a column, or null if it is damaged.
fn json_in(row: &Row<'_>, column: usize) -> Sql<Value> {
    Ok(serde_json::from_slice(row.get_ref(column)?.as_bytes().unwrap_or_default())
        .unwrap_or_default())
}

fn fault(path: &Path, error: rusqlite::Error) -> Error {
    let is_busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
    let kind = if is_busy { ErrorKind::Busy } else { ErrorKind::Invalid };
    Error::new(kind, format!("OpenCode's database cannot be read: {error}"))
        .at(path)
        .remedy("If OpenCode itself works, update session-warden")
        .with_source(error)
}

impl Database {
    pub fn open(path: &Path) -> Result<Self> {
        path.metadata().map_err(|error| Error::io("open", path, &error))?;
        let open = || {
            let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            connection.busy_timeout(LOCK_WAIT)?;
            // One transaction gives all queries the same state, while OpenCode goes on writing.
            connection.execute_batch("BEGIN")?;
            let has_journal = connection.table_exists(None, "event_sequence")?;
            Ok(Self { path: path.into(), connection, has_journal })
        };
        open().map_err(|error| fault(path, error))
    }

    /// Opens the database that the transcript's `path` is in, and returns it with the session's id.
    pub fn of(path: &Path) -> Result<(Self, &str)> {
        let id = path.file_name().and_then(OsStr::to_str).unwrap_or_default();
        Ok((Self::open(path.parent().unwrap_or(path))?, id))
    }

    fn query<T>(&self, work: impl FnOnce(&Connection) -> Sql<T>) -> Result<T> {
        work(&self.connection).map_err(|error| fault(&self.path, error))
    }

    /// Fails if the database has sessions in the tables of a later format.
    pub fn ensure_known_format(&self) -> Result<()> {
        let has_rows = |db: &Connection| {
            Ok(db.table_exists(None, "session_v2")?
                && db.prepare("SELECT 1 FROM session_v2")?.exists([])?)
        };
        match self.query(has_rows)? {
            true => Err(Error::invalid(
                &self.path,
                "it has sessions in the unknown format of OpenCode 2",
            )
            .remedy("Update session-warden")),
            false => Ok(()),
        }
    }

    /// The transcript of the session `only`, or of every session.
    pub fn transcripts(&self, only: Option<&str>) -> Result<Vec<Transcript>> {
        let changes = match self.has_journal {
            true => "SELECT seq FROM event_sequence WHERE aggregate_id = own.id",
            false => "SELECT max(time_updated) FROM part WHERE session_id = own.id",
        };
        // `opencode run` forbids questions, because nobody is there to answer.
        let is_scripted = match self.query(|db| db.column_exists(None, "session", "permission"))? {
            true => r#"instr(permission, '"question","pattern":"*","action":"deny"') > 0"#,
            false => "0",
        };
        let filter = if only.is_some() { "id = ?1" } else { "?1 IS NULL" };
        let sql = format!(
            "SELECT id, directory, time_created, time_updated, ({changes}), \
                (SELECT time_updated FROM message WHERE session_id = own.id ORDER BY time_created DESC LIMIT 1), \
                (WITH RECURSIVE above(id, depth) AS (SELECT own.parent_id, 0 UNION ALL \
                    SELECT parent_id, depth + 1 FROM session JOIN above USING (id) WHERE depth < 16) \
                SELECT id FROM above WHERE id IS NOT NULL ORDER BY depth DESC LIMIT 1), \
                {is_scripted} \
            FROM session AS own WHERE {filter}"
        );
        let describe = |row: &Row<'_>| {
            let id: String = row.get(0)?;
            let times: [Option<i64>; 3] = [row.get(3)?, row.get(4)?, row.get(5)?];
            let header = Header {
                parent: row.get(6)?,
                folder: Some(row.get::<_, String>(1)?.into()),
                started_at: Some(instant(row.get(2)?)),
                is_scripted: row.get::<_, Option<bool>>(7)? == Some(true),
                ..Header::default()
            };
            Ok(Transcript {
                path: self.path.join(safe_name(&id)),
                session: id.clone(),
                id,
                stamp: format!("{times:?}"),
                modified: instant(times[0].max(times[2]).unwrap_or_default()),
                header: Some(header),
                ..Transcript::default()
            })
        };
        self.query(|db| db.prepare(&sql)?.query_map([only], describe)?.collect())
    }

    pub fn transcript(&self, id: &str) -> Result<Transcript> {
        let missing =
            || Error::new(ErrorKind::NotFound, format!("it has no session {id}")).at(&self.path);
        self.transcripts(Some(id))?.pop().ok_or_else(missing)
    }

    pub fn session(&self, id: &str) -> Result<SessionRow> {
        let sql = "SELECT title, parent_id, time_created, revert FROM session WHERE id = ?";
        let describe = |row: &Row<'_>| {
            let undone_from = json_in(row, 3)?["messageID"].as_str().map(Into::into);
            Ok(SessionRow {
                title: row.get(0)?,
                parent: row.get(1)?,
                created: row.get(2)?,
                undone_from,
            })
        };
        self.query(|db| db.query_row(sql, [id], describe))
    }

    /// How many summaries of compactions the session has.
    pub fn compactions(&self, id: &str) -> Result<u64> {
        let sql = "SELECT count(*) FROM message WHERE session_id = ? AND json_valid(data) \
            AND json_type(data, '$.summary') = 'true' AND data ->> '$.finish' IS NOT NULL";
        self.query(|db| db.query_row(sql, [id], |row| row.get::<_, u32>(0)).map(Into::into))
    }

    /// Passes each message of the session `id` to `take`, oldest first. That includes the calls of
    /// undone turns, because they were paid for. Only the `parts_of` so many last messages are read.
    pub fn messages(&self, id: &str, parts_of: usize, take: &mut dyn FnMut(Message)) -> Result<()> {
        let session = self.session(id)?;
        self.query(|db| {
            let mut all = self.deleted_calls(id)?;
            // A prompt's row holds the diffs of its whole turn, which are not needed.
            let sql = "SELECT id, time_created, \
                CASE WHEN NOT json_valid(data) THEN 'null' \
                    WHEN data ->> '$.role' = 'user' THEN json_remove(data, '$.summary') ELSE data END \
                FROM message WHERE session_id = ? ORDER BY time_created, id";
            let mut select = db.prepare(sql)?;
            let mut rows = select.query([id])?;
            let mut is_undone = false;
            while let Some(row) = rows.next()? {
                let id = row.get(0)?;
                is_undone |= session.undone_from.as_ref() == Some(&id);
                all.push(Message { id, created: row.get(1)?, data: json_in(row, 2)?, is_undone, ..Message::default() });
            }
            all.sort_by_key(|message| message.created);
            let first_with_parts = all.len().saturating_sub(parts_of);
            let mut parts = db.prepare("SELECT data FROM part WHERE message_id = ? ORDER BY id")?;
            for (at, mut message) in all.into_iter().enumerate() {
                if at >= first_with_parts && !message.is_undone {
                    message.parts = parts.query_map([&message.id], |row| json_in(row, 0))?.collect::<Sql<_>>()?;
                }
                // A fork's copies of its parent's messages keep their old times.
                message.is_copy = message.created < session.created;
                message.in_subagent = session.parent.is_some();
                take(message);
            }
            Ok(())
        })
    }

    /// The last state of each answer that an undo has deleted, which only the journal still has.
    fn deleted_calls(&self, session: &str) -> Sql<Vec<Message>> {
        if !self.has_journal {
            return Ok(Vec::new());
        }
        let sql = "SELECT data -> '$.info' FROM event \
            WHERE aggregate_id = ? AND type = 'message.updated.1' AND json_valid(data) \
            AND data ->> '$.info.role' = 'assistant' \
            AND NOT EXISTS (SELECT 1 FROM message WHERE id = event.data ->> '$.info.id') ORDER BY seq";
        let mut latest = BTreeMap::new();
        for data in self.connection.prepare(sql)?.query_map([session], |row| json_in(row, 0))? {
            let data = data?;
            let id = data["id"].as_str().unwrap_or_default().to_owned();
            let created = data["time"]["created"].as_i64().unwrap_or_default();
            latest.insert(
                id.clone(),
                Message { id, created, data, is_undone: true, ..Message::default() },
            );
        }
        Ok(latest.into_values().collect())
    }
}
