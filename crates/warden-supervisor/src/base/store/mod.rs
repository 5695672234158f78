//! Our SQLite files, and what the main one holds.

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
pub use self::model_calls::{OF_JOBS, OF_PROBES};
pub use self::opening::FileId;
pub use self::queue::{Lane, Queued};
pub use self::repair::{copy_rows, each_row};
pub use self::values::{Json, whole};

pub const JOURNAL: Schema = Schema {
    steps: &[include_str!("001.sql")],
    salvage: repair::salvage_journal,
    takes_bulk: false,
};
/// How far a subscriber may fall behind.
const RECORDS_BUFFERED: usize = 1024;
const REPLACED: &str = "it has been replaced meanwhile";

/// What a store holds.
#[derive(Clone, Copy)]
pub struct Schema {
    /// Each takes it one version up. A released step is never changed.
    pub steps: &'static [&'static str],
    /// Carries what can be read of a damaged store into an empty one.
    pub salvage: fn(&Connection, &Connection) -> Sql,
    /// Whether it takes large batches, which others have to wait for.
    pub takes_bulk: bool,
}

/// What may be done to a store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// It is also set aside if it is found damaged.
    Repair,
}

impl Access {
    fn repairs(self, error: &rusqlite::Error) -> bool {
        self == Self::Repair && repair::is_damage(error)
    }
}

pub struct Store {
    path: PathBuf,
    schema: Schema,
    open: Mutex<Open>,
    access: Access,
    /// Its buffer is large, so it is made only for a subscriber.
    records: OnceLock<broadcast::Sender<Record>>,
}

/// Changes that are committed together, and the records among them.
pub struct Changes<'a>(&'a Connection, RefCell<Vec<Record>>);

pub type Sql<T = ()> = rusqlite::Result<T>;

impl Store {
    /// Creates or upgrades it if need be.
    pub fn open(path: &Path, schema: Schema, access: Access) -> Result<Self> {
        let (open, _) = Open::to_write(path, schema, access, Occasion::First)?;
        Ok(Self::new(path, schema, open, access))
    }

    /// The store as it is, or an empty one in memory if there is none yet.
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

    /// The file that it has open, unless it is in memory.
    pub fn file(&self) -> Option<FileId> {
        locked(&self.open).file
    }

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

    /// It always fails, because the work at hand may rest on what the old file said.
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

    /// Makes changes that survive a power cut.
    pub fn commit<T>(&self, work: impl FnOnce(&Changes<'_>) -> Sql<T>) -> Result<T> {
        self.transaction(self.file(), "FULL", work)
    }

    /// Makes changes that can be worked out again, without waiting for the disk.
    pub fn note<T>(&self, work: impl FnOnce(&Changes<'_>) -> Sql<T>) -> Result<T> {
        self.note_in(self.file(), work)
    }

    /// The same, for changes that rest on what was read from `file`.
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

    /// The JSON in the first column of the row that `sql` selects, if there is a row and a value.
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
    pub fn run(&self, sql: &str, params: impl rusqlite::Params) -> Sql<bool> {
        self.0.prepare_cached(sql)?.execute(params).map(|rows| rows > 0)
    }

    pub fn set_value(&self, key: &str, value: &impl Serialize) -> Sql {
        self.run("REPLACE INTO facts VALUES (?, ?)", (key, Json(value))).map(drop)
    }
}

fn fault(path: &Path, error: rusqlite::Error) -> Error {
    use ErrorCode::*;
    let (kind, remedy) = match error.sqlite_error_code() {
        _ if repair::is_damage(&error) => {
            (ErrorKind::Invalid, "The next pass, or `session-warden doctor --fix`, sets it aside")
        }
        Some(DatabaseBusy | DatabaseLocked | FileLockingProtocolFailed) => {
            (ErrorKind::Unavailable, "Another program has it locked; try again")
        }
        Some(OutOfMemory) => (ErrorKind::Io, "Free some memory"),
        Some(DiskFull) => (ErrorKind::Io, "Free some disk space"),
        // A full disk shows so too, where SQLite creates a file or syncs one.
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
