//! Access to our SQLite files, and the tables of the main one.

mod action_kind;
mod chats;
mod history;
mod model_calls;
mod opening;
mod queue;
pub mod repair;
mod values;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::broadcast;
use warden_core::{Error, ErrorKind, Result};

use self::opening::{Occasion, Open, file_at};
use super::locked;

pub use self::action_kind::ActionKind;
pub use self::history::Record;
pub use self::model_calls::{JOB_SUBJECT_PREFIX, PROBE_SUBJECT_PREFIX};
pub use self::opening::FileId;
pub use self::queue::{Lane, Queued};
pub use self::repair::{copy_rows, each_row};
pub use self::values::{Json, whole};

/// The schema of the main store.
pub const JOURNAL: Schema = Schema {
    steps: &[include_str!("001.sql")],
    salvage: repair::salvage_journal,
    takes_bulk: false,
};
/// How many history records a subscriber may fall behind before it misses some.
const RECORDS_BUFFERED: usize = 1024;
const REPLACED: &str = "it has been replaced meanwhile";

/// The schema of one store, and how to migrate and salvage it.
#[derive(Clone, Copy)]
pub struct Schema {
    /// The SQL migrations, each of which raises the version by one. A migration is never changed
    /// once it has been released.
    pub steps: &'static [&'static str],
    /// Copies what can be read from a damaged store (the first argument) into an empty one.
    pub salvage: fn(&Connection, &Connection) -> Sql,
    /// Whether the store is written in large batches, so that other connections must wait longer
    /// for it.
    pub takes_bulk: bool,
}

/// What may be done to a store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// The store may be written, and is also moved aside and replaced if it is found to be damaged.
    Repair,
}

impl Access {
    fn repairs(self, error: &rusqlite::Error) -> bool {
        self == Self::Repair && repair::is_damage(error)
    }
}

/// One SQLite database, which is reopened if its file is moved, replaced or found to be damaged.
pub struct Store {
    path: PathBuf,
    schema: Schema,
    open: Mutex<Open>,
    access: Access,
    /// Broadcasts new history records. The channel's buffer is large, so it is created only when
    /// someone subscribes.
    records: OnceLock<broadcast::Sender<Record>>,
}

/// An open transaction, and the history records that were added in it.
pub struct Changes<'a>(&'a Connection, RefCell<Vec<Record>>);

pub type Sql<T = ()> = rusqlite::Result<T>;

impl Store {
    /// Opens the store at `path` for writing, and creates or upgrades it if necessary.
    pub fn open(path: &Path, schema: Schema, access: Access) -> Result<Self> {
        let (open, _) = Open::to_write(path, schema, access, Occasion::First)?;
        Ok(Self::new(path, schema, open, access))
    }

    /// Opens the main store read-only, or an empty in-memory store if the file does not exist yet.
    pub fn open_read_only(path: &Path) -> Result<Self> {
        match Open::to_read(path, JOURNAL)? {
            Some(open) => Ok(Self::new(path, JOURNAL, open, Access::Read)),
            None => Self::in_memory(JOURNAL, true),
        }
    }

    pub fn in_memory(schema: Schema, read_only: bool) -> Result<Self> {
        let path = Path::new(":memory:");
        let open = Open::in_memory(schema).map_err(|error| fault(path, error))?;
        Ok(Self::new(path, schema, open, if read_only { Access::Read } else { Access::Write }))
    }

    fn new(path: &Path, schema: Schema, open: Open, access: Access) -> Self {
        Self {
            path: path.to_owned(),
            schema,
            open: Mutex::new(open),
            access,
            records: OnceLock::new(),
        }
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Record> {
        self.records.get_or_init(|| broadcast::Sender::new(RECORDS_BUFFERED)).subscribe()
    }

    /// Fails if SQLite finds the file damaged.
    pub fn check_integrity(&self) -> Result<()> {
        self.with(|db| {
            match db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
                verdict if verdict == "ok" => Ok(()),
                damage => {
                    let code = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_CORRUPT);
                    Err(rusqlite::Error::SqliteFailure(code, Some(damage)))
                }
            }
        })
    }

    pub fn is_read_only(&self) -> bool {
        self.access == Access::Read
    }

    /// The identity of the open database file, or `None` for an in-memory store.
    pub fn file(&self) -> Option<FileId> {
        locked(&self.open).file
    }

    /// Runs `work` on the connection. If the file has moved, or is damaged and may be repaired, the
    /// store is reopened and the call fails.
    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> Sql<T>) -> Result<T> {
        let mut open = locked(&self.open);
        // SQLite would go on using a file that has been moved or deleted.
        if !self.is_read_only() && open.has_moved(&self.path) {
            return Err(self.reopen(&mut open, false));
        }
        match work(&mut open.connection) {
            Err(error) if self.access.repairs(&error) => Err(self.reopen(&mut open, true)),
            done => done.map_err(|error| fault(&self.path, error)),
        }
    }

    /// Reopens a store whose file has moved or is damaged. It returns an error even if that
    /// succeeds, because the caller's work may depend on what it read from the old file.
    fn reopen(&self, open: &mut Open, is_damaged: bool) -> Error {
        let occasion = if is_damaged { Occasion::Damaged(open) } else { Occasion::Moved(open) };
        let cause = match Open::to_write(&self.path, self.schema, self.access, occasion) {
            Err(fault) => return fault,
            Ok((new, aside)) => {
                *open = new;
                aside.map_or(REPLACED.into(), |aside| repair::news(&aside))
            }
        };
        self.try_again(&cause)
    }

    fn try_again(&self, cause: &str) -> Error {
        Error::new(ErrorKind::Unavailable, cause).at(&self.path).remedy("Try again")
    }

    /// Runs `work` in a transaction that is synced to disk, so that it survives a power cut.
    pub fn commit<T>(&self, work: impl FnOnce(&Changes<'_>) -> Sql<T>) -> Result<T> {
        self.transaction(self.file(), "FULL", work)
    }

    /// Runs `work` in a transaction that does not wait for the disk. Use it for data that can be
    /// worked out again.
    pub fn note<T>(&self, work: impl FnOnce(&Changes<'_>) -> Sql<T>) -> Result<T> {
        self.note_in(self.file(), work)
    }

    /// Like `note`, for changes that depend on what was read from `file`. Fails if the store's file
    /// has been replaced since.
    pub fn note_in<T>(
        &self,
        file: Option<FileId>,
        work: impl FnOnce(&Changes<'_>) -> Sql<T>,
    ) -> Result<T> {
        self.transaction(file, "NORMAL", work)
    }

    fn transaction<T>(
        &self,
        file: Option<FileId>,
        sync: &str,
        work: impl FnOnce(&Changes<'_>) -> Sql<T>,
    ) -> Result<T> {
        let done = self.with(|db| {
            db.pragma_update(None, "synchronous", sync)?;
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            if file.is_some() && file != file_at(&self.path) && !self.is_read_only() {
                return Ok(None);
            }
            let changes = Changes(&transaction, RefCell::default());
            let value = work(&changes)?;
            let records = changes.1.into_inner();
            transaction.commit()?;
            // Sending fails only if nobody listens.
            if let Some(subscribers) = self.records.get() {
                records.into_iter().for_each(|record| drop(subscribers.send(record)));
            }
            Ok(Some(value))
        });
        done?.ok_or_else(|| self.try_again(REPLACED))
    }

    /// Runs `sql` and parses the first column of its first row as JSON. Returns `None` if there is
    /// no row, or the column is null.
    pub fn json<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
    ) -> Result<Option<T>> {
        let value = |row: &rusqlite::Row<'_>| row.get::<_, Option<Json<T>>>(0);
        let found = self.with(|db| db.prepare_cached(sql)?.query_row(params, value).optional())?;
        Ok(found.flatten().map(|json| json.0))
    }

    /// The value that is stored under `key`.
    pub fn value<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        self.json("SELECT value FROM facts WHERE name = ?", [key])
    }
}

impl Changes<'_> {
    pub fn connection(&self) -> &Connection {
        self.0
    }
    /// Executes `sql`, and returns whether it changed any row.
    pub fn run(&self, sql: &str, params: impl rusqlite::Params) -> Sql<bool> {
        self.0.prepare_cached(sql)?.execute(params).map(|rows| rows > 0)
    }

    pub fn set_value(&self, key: &str, value: &impl Serialize) -> Sql {
        self.run("REPLACE INTO facts VALUES (?, ?)", (key, Json(value))).map(drop)
    }
}

/// Converts a SQLite error into our error type, with a remedy for the user.
fn fault(path: &Path, error: rusqlite::Error) -> Error {
    use ErrorCode::*;
    let (kind, remedy) = match error.sqlite_error_code() {
        _ if repair::is_damage(&error) => {
            (ErrorKind::Invalid, "The next scan, or `session-warden doctor --fix`, sets it aside")
        }
        Some(DatabaseBusy | DatabaseLocked | FileLockingProtocolFailed) => {
            (ErrorKind::Unavailable, "Another program has it locked; try again")
        }
        Some(OutOfMemory) => (ErrorKind::Io, "Free some memory"),
        Some(DiskFull) => (ErrorKind::Io, "Free some disk space"),
        // A full disk also gives these codes, when SQLite creates or syncs a file.
        Some(CannotOpen | ReadOnly | PermissionDenied | SystemIoFailure) => {
            (ErrorKind::Io, "Check that the disk has room, and that this user may write there")
        }
        _ => (
            ErrorKind::Refused,
            "If that lasts, move it aside; archives and memory files are not in it",
        ),
    };
    Error::new(kind, format!("cannot use session-warden's store: {error}"))
        .at(path)
        .remedy(remedy)
        .with_source(error)
}
