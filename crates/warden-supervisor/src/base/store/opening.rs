//! Opening a store's SQLite file, and migrating it to the current schema.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, TransactionBehavior};
use warden_core::{Error, ErrorKind, Result};
use warden_host::{Lock, files};

use super::{Access, Schema, Sql, fault, repair};

/// The size in bytes that SQLite truncates its write-ahead log to. Without such a limit it never
/// shrinks the log.
const LOG_KEPT: i64 = 8 << 20;

/// A file's device and inode.
pub type FileId = (u64, u64);

/// An open connection to a store, and the identity of the files that it uses.
pub struct Open {
    pub connection: Connection,
    /// The database file that the connection has open, or `None` for an in-memory database.
    pub file: Option<FileId>,
    /// The `-wal` and `-shm` files, if the connection writes to them.
    companions: Vec<(PathBuf, FileId)>,
}

/// Why a store is being opened.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    First,
    /// The file that this connection has open is no longer at the store's path.
    Moved(&'a Open),
    Damaged(&'a Open),
}

pub fn file_at(path: &Path) -> Option<FileId> {
    path.metadata().ok().map(|file| (file.dev(), file.ino()))
}

impl Open {
    fn new(connection: Connection, file: Option<FileId>) -> Self {
        Self { connection, file, companions: Vec::new() }
    }

    pub fn in_memory(schema: Schema) -> Sql<Self> {
        let mut open = Self::new(Connection::open_in_memory()?, None);
        open.migrate(schema).map(|()| open)
    }

    /// Opens the store at `path` read-only. Returns `None` if there is no store yet.
    pub fn to_read(path: &Path, schema: Schema) -> Result<Option<Self>> {
        let Some(file) = file_at(path) else { return Ok(None) };
        let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY);
        let open = Self::new(connection.map_err(|error| fault(path, error))?, Some(file));
        // A process that was killed while creating the store leaves a journal behind, which only a
        // writable connection can roll back.
        let code =
            |error: rusqlite::Error| error.sqlite_error().map(|error| error.extended_code.get());
        if open.version().err().and_then(code) == Some(rusqlite::ffi::SQLITE_READONLY_ROLLBACK) {
            let _ = Connection::open(path).and_then(|db| db.execute_batch("PRAGMA user_version"));
        }
        Ok((open.known_version(path, schema)? > 0).then_some(open))
    }

    /// Opens the store at `path` for writing, and creates or migrates it if necessary.
    ///
    /// If the file is damaged and `access` allows repair, it is moved aside and replaced first. The
    /// second result is then the damaged file's new path.
    pub fn to_write(
        path: &Path,
        schema: Schema,
        access: Access,
        occasion: Occasion<'_>,
    ) -> Result<(Self, Option<PathBuf>)> {
        // SQLite does not wait when another process is also switching to WAL, so take a lock.
        let _opening = Lock::take(&path.with_file_name("locks").join("store"))?;
        repair::finish_replacing(path)?;
        if let Occasion::Moved(old) = occasion {
            old.remove_companions()?;
        }
        if !path.exists() {
            // A daemon may still have the deleted store's `-shm` file open, so do not reuse that
            // file.
            files::remove(&repair::beside(path, "-shm"))?;
            files::write(path, b"")?;
        }
        let sound = match occasion {
            Occasion::Damaged(old) if !old.has_moved(path) => None,
            _ => Some(Self::connect(path, schema)),
        };
        let (open, aside) =
            match sound.filter(|open| !open.as_ref().is_err_and(|e| access.repairs(e))) {
                Some(open) => (open, None),
                None => {
                    let aside = repair::replace(path, schema)?;
                    aside.iter().for_each(|aside| tracing::error!("ERROR {}", repair::news(aside)));
                    (Self::connect(path, schema), aside)
                }
            };
        let open = open.map_err(|error| fault(path, error))?;
        open.known_version(path, schema).map(|_| (open, aside))
    }

    fn connect(path: &Path, schema: Schema) -> Sql<Self> {
        let db = Connection::open(path)?;
        let (patience, cache_kb) = if schema.takes_bulk { (60, 3500) } else { (5, 500) };
        db.busy_timeout(Duration::from_secs(patience))?;
        db.pragma_update(None, "journal_mode", "WAL")?;
        db.pragma_update(None, "journal_size_limit", LOG_KEPT)?;
        // On macOS a plain sync leaves the data in the drive's cache.
        db.pragma_update(None, "fullfsync", true)?;
        db.pragma_update(None, "cache_size", -cache_kb)?;
        let mut open = Self::new(db, file_at(path));
        open.migrate(schema)?;
        let companions = ["-wal", "-shm"].map(|ending| repair::beside(path, ending));
        open.companions =
            companions.into_iter().filter_map(|path| file_at(&path).map(|id| (path, id))).collect();
        Ok(open)
    }

    /// Deletes this connection's `-wal` and `-shm` files. SQLite finds them by name, and would use
    /// them for the next store at the same path. It would then replay the old log into the new
    /// store, and lose its locks on the `-shm` file when this connection closes.
    fn remove_companions(&self) -> Result<()> {
        let mut own = self.companions.iter().filter(|(path, id)| file_at(path) == Some(*id));
        own.try_for_each(|(path, _)| files::remove(path).map(drop))
    }

    pub fn has_moved(&self, path: &Path) -> bool {
        self.file.is_some() && self.file != file_at(path)
    }

    fn version(&self) -> Sql<usize> {
        let version = self.connection.pragma_query_value(None, "user_version", |row| row.get(0));
        version.map(|version: i32| version.unsigned_abs() as usize)
    }

    /// The file's schema version. Fails if it is newer than `schema`.
    fn known_version(&self, path: &Path, schema: Schema) -> Result<usize> {
        let version = self.version().map_err(|error| fault(path, error))?;
        let cause = format!("it was written by a newer session-warden (schema {version})");
        match version <= schema.steps.len() {
            true => Ok(version),
            false => Err(Error::new(ErrorKind::Unsupported, cause)
                .at(path)
                .remedy("Update session-warden")),
        }
    }

    fn migrate(&mut self, schema: Schema) -> Sql {
        (1_u32..).zip(schema.steps).skip(self.version()?).try_for_each(|(version, step)| {
            let changes =
                self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            changes.execute_batch(step)?;
            changes.pragma_update(None, "user_version", version)?;
            changes.commit()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::super::{JOURNAL, Store};
    use super::*;

    fn store_that_says(path: &Path, word: &str) -> Store {
        let store = Store::open(path, JOURNAL, Access::Repair).unwrap();
        store.commit(|changes| changes.set_value("word", &word)).unwrap();
        store
    }

    #[test]
    fn a_store_shares_no_log_or_index_with_the_one_whose_place_it_took() {
        for successor in [None, Some("restored"), Some("another process")] {
            let folder = tempfile::tempdir().unwrap();
            let [path, backup, index] =
                ["db", "backup", "db-shm"].map(|name| folder.path().join(name));
            let store = store_that_says(&path, "old");
            let old_index = std::fs::File::open(&index).unwrap();
            std::fs::remove_file(&path).unwrap();
            let _other = match successor {
                Some(word @ "restored") => {
                    drop(store_that_says(&backup, word));
                    std::fs::rename(&backup, &path).map(|()| None).unwrap()
                }
                other => other.map(|word| store_that_says(&path, word)),
            };
            assert_eq!(store.value::<String>("word").unwrap_err().kind(), ErrorKind::Unavailable);
            assert_eq!(store.value::<String>("word").unwrap().as_deref(), successor);
            assert_eq!(old_index.metadata().unwrap().nlink(), 0, "{successor:?}");
        }
    }
}
