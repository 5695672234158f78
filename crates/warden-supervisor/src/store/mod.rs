//! Our SQLite files, and what the main one holds.

mod chats;
mod history;
mod queue;
mod rotations;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

pub use history::Record;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, ToSql, TransactionBehavior};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::broadcast;
use warden_core::{Error, ErrorKind, Result};
use warden_host::{Lock, files};

/// What a store holds.
#[derive(Clone, Copy)]
pub struct Schema {
    /// Each takes it one version up. A released step is never changed.
    pub steps: &'static [&'static str],
    pub if_broken: &'static str,
}

pub const JOURNAL: Schema = Schema {
    steps: &[include_str!("001.sql")],
    if_broken: "Move it aside to start a new one; archives and memory files are not in it",
};

/// How far a subscriber may fall behind.
const RECORDS_BUFFERED: usize = 1024;

pub struct Store {
    path: PathBuf,
    schema: Schema,
    connection: Mutex<Connection>,
    read_only: bool,
    records: broadcast::Sender<Record>,
}

/// Changes that are committed together, and the records among them.
pub struct Changes<'a>(&'a Connection, RefCell<Vec<Record>>);

pub type Sql<T = ()> = rusqlite::Result<T>;

impl Store {
    pub fn open(path: &Path, schema: Schema) -> Result<Self> {
        // Switching to WAL does not wait for another process that is doing the same.
        let _opening = Lock::take(&path.with_file_name("locks").join("store"))?;
        if !path.exists() {
            files::write(path, b"")?;
        }
        let store = Self::new(path, schema, Connection::open(path), false)?;
        store.with(|db| db.pragma_update(None, "journal_mode", "WAL"))?;
        // The system caches the file too.
        store.with(|db| db.pragma_update(None, "cache_size", -500))?;
        store.migrate()?;
        Ok(store)
    }

    /// The store as it is, or an empty one in memory if there is none yet.
    pub fn open_read_only(path: &Path) -> Result<Self> {
        if path.exists() {
            let store = Self::new(
                path,
                JOURNAL,
                Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY),
                true,
            )?;
            if store.version()? > 0 {
                return Ok(store);
            }
        }
        Self::in_memory(JOURNAL, true)
    }

    pub fn in_memory(schema: Schema, read_only: bool) -> Result<Self> {
        let store =
            Self::new(Path::new(":memory:"), schema, Connection::open_in_memory(), read_only)?;
        store.migrate().map(|()| store)
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Record> {
        self.records.subscribe()
    }

    fn new(
        path: &Path,
        schema: Schema,
        connection: Sql<Connection>,
        read_only: bool,
    ) -> Result<Self> {
        let connection = Mutex::new(connection.map_err(|error| fault(path, schema, &error))?);
        Ok(Self {
            path: path.to_owned(),
            schema,
            connection,
            read_only,
            records: broadcast::Sender::new(RECORDS_BUFFERED),
        })
    }

    fn version(&self) -> Result<usize> {
        let version: u32 =
            self.with(|db| db.pragma_query_value(None, "user_version", |row| row.get(0)))?;
        if version as usize > self.schema.steps.len() {
            let cause = format!("it was written by a newer session-warden (schema {version})");
            return Err(Error::invalid(&self.path, cause).remedy("Update session-warden"));
        }
        Ok(version as usize)
    }

    fn migrate(&self) -> Result<()> {
        let steps = (1_u32..).zip(self.schema.steps).skip(self.version()?);
        steps.into_iter().try_for_each(|(version, step)| {
            self.commit(|Changes(db, _)| {
                db.execute_batch(step)?;
                db.pragma_update(None, "user_version", version)
            })
        })
    }

    /// For a store that takes large batches, and whose every change can be made again.
    pub fn prepare_for_bulk(&self) -> Result<()> {
        self.with(|db| {
            db.busy_timeout(std::time::Duration::from_secs(60))?;
            db.pragma_update(None, "cache_size", -6000)
        })
    }

    /// Fails if SQLite finds the file damaged.
    pub fn check_integrity(&self) -> Result<()> {
        match self
            .with(|db| db.query_row("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0)))?
        {
            verdict if verdict == "ok" => Ok(()),
            damage => Err(Error::invalid(&self.path, format!("it is damaged: {damage}"))
                .remedy(self.schema.if_broken)),
        }
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> Sql<T>) -> Result<T> {
        let mut connection = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        work(&mut connection).map_err(|error| fault(&self.path, self.schema, &error))
    }

    /// Makes changes that survive a power cut.
    pub fn commit<T>(&self, work: impl FnOnce(&Changes<'_>) -> Sql<T>) -> Result<T> {
        self.transaction("FULL", work)
    }

    /// Makes changes that can be worked out again, without waiting for the disk.
    pub fn note<T>(&self, work: impl FnOnce(&Changes<'_>) -> Sql<T>) -> Result<T> {
        self.transaction("NORMAL", work)
    }

    fn transaction<T>(&self, sync: &str, work: impl FnOnce(&Changes<'_>) -> Sql<T>) -> Result<T> {
        self.with(|db| {
            db.pragma_update(None, "synchronous", sync)?;
            let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let changes = Changes(&transaction, RefCell::default());
            let (value, records) = (work(&changes)?, changes.1.into_inner());
            transaction.commit()?;
            // Sending fails only if nobody listens.
            records.into_iter().for_each(|record| drop(self.records.send(record)));
            Ok(value)
        })
    }

    /// The JSON in the first column of the row that `sql` selects, if there is a row and a value.
    fn json<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
    ) -> Result<Option<T>> {
        let value = |row: &rusqlite::Row<'_>| row.get::<_, Option<Json<T>>>(0);
        let found = self.with(|db| db.prepare_cached(sql)?.query_row(params, value).optional())?;
        Ok(found.flatten().map(|json| json.0))
    }

    pub fn fact<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.json("SELECT value FROM facts WHERE name = ?", [name])
    }
}

impl Changes<'_> {
    pub fn connection(&self) -> &Connection {
        self.0
    }
    fn run(&self, sql: &str, params: impl rusqlite::Params) -> Sql<bool> {
        self.0.prepare_cached(sql)?.execute(params).map(|rows| rows > 0)
    }

    pub fn set_fact(&self, name: &str, value: &impl Serialize) -> Sql {
        self.run("REPLACE INTO facts VALUES (?, ?)", (name, Json(value))).map(drop)
    }
}

fn fault(path: &Path, schema: Schema, error: &rusqlite::Error) -> Error {
    let (kind, remedy) = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            (ErrorKind::Unavailable, "Another program has it locked; try again")
        }
        Some(ErrorCode::DiskFull) => (ErrorKind::Io, "Free some disk space"),
        Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::SystemIoFailure) => {
            (ErrorKind::Io, "Check that this user may write to it and to its folder")
        }
        _ => (ErrorKind::Invalid, schema.if_broken),
    };
    Error::new(kind, format!("cannot use session-warden's store: {error}")).at(path).remedy(remedy)
}

/// SQLite has no unsigned numbers.
pub fn whole(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
}

/// A value that is stored as JSON text.
pub struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, parameter: Assign<'_>) -> Sql {
        let text = serde_json::to_string(&self.0);
        text.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?
            .to_sql(parameter)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(FromSqlError::other)
    }
}
