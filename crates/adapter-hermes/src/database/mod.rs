//! Access to Hermes's `state.db`. It is opened read-only and briefly, except by [`end_sessions`].

mod messages;
mod sessions;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use messages::{Message, Role};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row};
pub use sessions::{Conversation, Session};
use warden_core::{Error, ErrorKind, Result, Timestamp};

use crate::Home;

pub const FORMAT_CHANGE_REMEDY: &str =
    "This Hermes may be newer than session-warden knows; update session-warden";
/// How long to wait for a locked database. Hermes holds its locks for milliseconds, and a hook must
/// not keep a turn waiting.
const LOCK_WAIT: Duration = Duration::from_secs(2);

const NEEDED: [(&str, &str); 2] = [
    (
        "sessions",
        "id source user_id model model_config parent_session_id started_at ended_at end_reason \
         api_call_count input_tokens output_tokens cache_read_tokens cache_write_tokens",
    ),
    ("messages", "id session_id role content tool_call_id tool_calls timestamp"),
];
const NEEDED_IF_MODERN: [(&str, &str); 3] = [
    ("gateway_routing", "scope session_key entry_json"),
    ("sessions", "session_key"),
    ("messages", "active compacted"),
];

pub struct Database {
    path: PathBuf,
    connection: Connection,
    /// The columns that exist, as `table.column`. We rely on these because Hermes adds columns
    /// regardless of its schema version.
    columns: HashSet<String>,
    /// Whether this is the schema of a newer Hermes, whose gateway writes a turn while it runs and
    /// drops a route whose session has ended.
    pub is_modern: bool,
    resets: OnceCell<Vec<Session>>,
}

impl Database {
    pub fn path(home: &Home) -> PathBuf {
        home.folder.join("state.db")
    }

    /// Opens a read-only snapshot of the database, or returns `None` if the home has none.
    pub fn open(home: &Home) -> Result<Option<Self>> {
        let path = Self::path(home);
        if !path.exists() {
            return Ok(None);
        }
        let connection = connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.execute_batch("BEGIN").map_err(|error| fault(&path, &error))?;
        let (columns, resets) = Default::default();
        let mut database = Self { path, connection, columns, is_modern: false, resets };
        let sql = "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c \
            WHERE t.name IN ('sessions', 'messages', 'gateway_routing', 'session_model_usage', \
            'async_delegations', 'state_meta', 'telegram_dm_topic_bindings')";
        database.columns = database.rows(sql, [], |row| row.get(0))?.into_iter().collect();
        database.is_modern =
            database.columns.iter().any(|name| name.starts_with("gateway_routing."));

        let needed = NEEDED.iter().chain(NEEDED_IF_MODERN.iter().filter(|_| database.is_modern));
        let mut needed = needed.flat_map(|(table, columns)| {
            columns.split_whitespace().map(move |column| format!("{table}.{column}"))
        });
        match needed.find(|column| !database.has(column)) {
            None => Ok(Some(database)),
            Some(_) if database.columns.is_empty() => {
                let error = Error::invalid(&database.path, "it has no table of sessions");
                Err(error.remedy("Restore it from a backup, or start Hermes to make a new one"))
            }
            Some(column) => {
                Err(Error::invalid(&database.path, format!("it lacks the column {column}"))
                    .remedy(FORMAT_CHANGE_REMEDY))
            }
        }
    }

    fn has(&self, column: &str) -> bool {
        self.columns.contains(column)
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let query = || self.connection.prepare_cached(sql)?.query_map(params, read)?.collect();
        let rows: rusqlite::Result<_> = query();
        rows.map_err(|error| fault(&self.path, &error))
    }

    fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        self.rows(sql, params, |_| Ok(())).map(|rows| !rows.is_empty())
    }

    /// The goal that `/goal` has set in `session`, while it is active. After a reset it stays
    /// behind with the old session.
    pub fn goal(&self, session: &Session) -> Result<Option<String>> {
        let sql = "SELECT value ->> 'goal' FROM state_meta WHERE key = 'goal:' || ? \
            AND CASE WHEN json_valid(value) THEN value ->> 'status' = 'active' END";
        let read = || self.rows(sql, [&session.id], |row| text(row, 0));
        Ok(self.has("state_meta.value").then(read).transpose()?.and_then(|mut rows| rows.pop()?))
    }

    /// Whether the chat is a Telegram topic that is bound to a session. Hermes returns to that
    /// session whatever the route says.
    pub fn is_pinned(&self, key: &str) -> Result<bool> {
        let sql = "SELECT 1 FROM telegram_dm_topic_bindings WHERE session_key = ?";
        Ok(self.has("telegram_dm_topic_bindings.session_key") && self.exists(sql, [key])?)
    }

    /// Whether a subagent in the process `pid` has yet to report to the chat.
    pub fn awaits_delegation(&self, key: &str, pid: u32) -> Result<bool> {
        let sql = "SELECT 1 FROM async_delegations WHERE origin_session = ? AND owner_pid = ? AND completed_at IS NULL";
        Ok(self.has("async_delegations.owner_pid") && self.exists(sql, (key, pid))?)
    }

    /// Whether a scheduled job that began after `since` has not ended.
    pub fn has_open_job(&self, since: Timestamp) -> Result<bool> {
        let sql =
            "SELECT 1 FROM sessions WHERE source = 'cron' AND started_at > ? AND ended_at IS NULL";
        self.exists(sql, [seconds(since)])
    }

    /// The scope, key and JSON of each route in the table.
    pub fn routes(&self) -> Result<Vec<(String, String, String)>> {
        let sql = "SELECT scope, session_key, entry_json FROM gateway_routing";
        if self.is_modern { self.rows(sql, [], |row| row.try_into()) } else { Ok(Vec::new()) }
    }
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let connect = || {
        let connection = Connection::open_with_flags(path, flags)?;
        connection.busy_timeout(LOCK_WAIT)?;
        // Without this, closing the connection would checkpoint and delete a write-ahead log that
        // the gateway still uses.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        Ok(connection)
    };
    connect().map_err(|error| fault(path, &error))
}

/// Ends the sessions `stale` and `current` as `/new` would. This is our only write to the database.
pub fn end_sessions(home: &Home, stale: &[String], current: &str) -> Result<()> {
    let path = Database::path(home);
    let connection = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    // Stale sessions get an old end time, because the next generation is named after the session
    // that ended last.
    let sql = "UPDATE sessions SET end_reason = 'session_reset', \
        ended_at = CASE id WHEN ?1 THEN ?2 ELSE coalesce(ended_at, started_at) END \
        WHERE id = ?1 OR id IN (SELECT value FROM json_each(?3))";
    let values = (current, seconds(Timestamp::now()), serde_json::json!(stale).to_string());
    (connection.pragma_update(None, "wal_autocheckpoint", 0))
        .and_then(|()| connection.execute(sql, values))
        .map(drop)
        .map_err(|error| fault(&path, &error))
}

pub fn instant(seconds: f64) -> Timestamp {
    Timestamp::from_microsecond((seconds * 1e6) as i64).unwrap_or_default()
}

fn seconds(instant: Timestamp) -> f64 {
    instant.as_microsecond() as f64 / 1e6
}

/// Reads a text or blob column as a string, replacing invalid UTF-8, and gives `None` for any other
/// type. Hermes's Python code stores whatever it is given, so an unexpected type must not be an
/// error.
fn text(row: &Row<'_>, column: usize) -> rusqlite::Result<Option<String>> {
    let bytes = row.get_ref(column)?.as_bytes().ok();
    Ok(bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned()))
}

fn fault(path: &Path, error: &rusqlite::Error) -> Error {
    let (kind, remedy) = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            (ErrorKind::Unavailable, "It is tried again at the next scan")
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => {
            (ErrorKind::Invalid, "Restore it from a backup, or run `hermes doctor`")
        }
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::SystemIoFailure) => {
            (ErrorKind::Io, "Check that this user may read and write it")
        }
        Some(ErrorCode::DiskFull) => (ErrorKind::Io, "Free some disk space"),
        _ => (ErrorKind::Invalid, FORMAT_CHANGE_REMEDY),
    };
    Error::new(kind, format!("cannot use Hermes's database: {error}")).at(path).remedy(remedy)
}
