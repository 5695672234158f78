//! Moving a damaged store aside, and copying what can still be read into a new one.

use std::path::{Path, PathBuf};

use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, OpenFlags, params_from_iter};
use warden_core::Result;
use warden_host::files;

use super::{Schema, Sql, fault};

/// Part of the file name of every store that has been moved aside.
const DAMAGED_MARKER: &str = "sqlite.damaged-";
/// The suffix of a replacement store that is complete but has not been moved into place yet.
const READY: &str = ".ready";

/// Whether `error` shows that the database file is damaged.
pub fn is_damage(error: &rusqlite::Error) -> bool {
    match error {
        rusqlite::Error::FromSqlConversionFailure(_, _, cause) => cause
            .downcast_ref::<serde_json::Error>()
            .is_some_and(|json| json.is_syntax() || json.is_eof()),
        rusqlite::Error::Utf8Error(..) => true,
        _ => matches!(
            error.sqlite_error_code(),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)
        ),
    }
}

/// Lists the damaged stores in `folder` that have been moved aside.
pub fn set_aside_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_one = |name: &str| {
        name.contains(DAMAGED_MARKER) && !name.ends_with("-wal") && !name.ends_with("-shm")
    };
    let mut paths = files::list(folder)?;
    paths.retain(|path| path.file_name().is_some_and(|name| is_one(&name.to_string_lossy())));
    Ok(paths)
}

/// The message that tells a person that a damaged store was moved to `aside`.
pub fn news(aside: &Path) -> String {
    format!(
        "a store was damaged, and has been set aside as {}. A new one has all that could still be \
         read, and what the transcripts hold is read again",
        aside.display()
    )
}

/// `path` with `ending` appended to its file name.
pub fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

/// Replaces the damaged store at `path` with a new one, and returns the damaged file's new path.
/// The caller must hold the lock for opening the store.
pub fn replace(path: &Path, schema: Schema) -> Result<Option<PathBuf>> {
    // Hold a write transaction on the old file, so that other writers wait and then find it moved.
    // If the transaction cannot be started, their writes fail too.
    let _writing = Connection::open(path).and_then(|old| {
        old.execute_batch("PRAGMA writable_schema = ON; BEGIN IMMEDIATE").map(|()| old)
    });
    let new = beside(path, ".new");
    files::remove(&new)?;
    files::write(&new, b"")?;
    fill(&new, path, schema).map_err(|error| fault(&new, error))?;
    files::move_to(&new, &beside(path, READY))?;
    finish_replacing(path)
}

/// If a replacement store is ready, moves the damaged store aside and the replacement into its
/// place. Returns the damaged file's new path.
pub fn finish_replacing(path: &Path) -> Result<Option<PathBuf>> {
    let ready = beside(path, READY);
    let Some(made_at) = files::modified(&ready) else { return Ok(None) };
    let dated = format!(".damaged-{}", made_at.strftime("%Y%m%d-%H%M%S"));
    let mut names = (1..).map(|number| beside(path, &format!("{dated}-{number}")));
    let aside = names.find(|name| !name.exists()).filter(|_| path.exists());
    if let Some(aside) = &aside {
        // The old write-ahead log must never be replayed into the new file.
        let log = beside(path, "-wal");
        log.exists().then(|| files::move_to(&log, &beside(aside, "-wal"))).transpose()?;
        files::remove(&beside(path, "-shm"))?;
        files::move_to(path, aside)?;
    }
    files::move_to(&ready, path).map(|()| aside)
}

fn fill(new: &Path, old: &Path, schema: Schema) -> Sql {
    let old = Connection::open_with_flags(old, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    // With `writable_schema` on, SQLite can read the start of a truncated file.
    let _ = old.pragma_update(None, "writable_schema", true);
    let mut new = Connection::open(new)?;
    new.pragma_update(None, "journal_mode", "MEMORY")?;
    let changes = new.transaction()?;
    schema.steps.iter().try_for_each(|step| changes.execute_batch(step))?;
    changes.pragma_update(None, "user_version", schema.steps.len() as i64)?;
    (schema.salvage)(&old, &changes)?;
    changes.commit()
}

/// Calls `take` with each readable row of `table`, and with some rows twice. Returns true if every
/// row could be read and `take` returned true for each.
pub fn each_row(
    old: &Connection,
    table: &str,
    mut take: impl FnMut(Vec<Value>) -> Sql<bool>,
) -> Sql<bool> {
    // A scan stops at the first bad page, so the rows after that page are read in reverse order.
    for order in ["ASC", "DESC"] {
        let sql = format!("SELECT * FROM {table} NOT INDEXED ORDER BY rowid {order}");
        let Ok(mut select) = old.prepare(&sql) else { return Ok(false) };
        let width = select.column_count();
        let mut is_whole = order == "ASC";
        let mut rows = select.raw_query();
        loop {
            match rows.next() {
                Ok(Some(row)) => match (0..width).map(|at| row.get(at)).collect::<Sql<_>>() {
                    Ok(values) => is_whole &= take(values)?,
                    Err(_) => is_whole = false,
                },
                Ok(None) => return Ok(is_whole),
                Err(_) => break,
            }
        }
    }
    Ok(false)
}

/// Copies the readable rows of `table` from `old` to `new`. Returns whether every row was copied.
pub fn copy_rows(old: &Connection, new: &Connection, table: &str) -> Sql<bool> {
    let columns = new.prepare(&format!("SELECT * FROM {table}"))?;
    each_row(old, table, |values| {
        // A store of an older format lacks the last columns.
        let names: Vec<_> = columns.column_names().take(values.len()).collect();
        let places = vec!["?"; values.len()].join(",");
        let sql = format!("INSERT OR IGNORE INTO {table} ({}) VALUES ({places})", names.join(","));
        let inserted = new.prepare_cached(&sql)?.execute(params_from_iter(values));
        match inserted.as_ref().err().and_then(rusqlite::Error::sqlite_error_code) {
            Some(ErrorCode::ConstraintViolation | ErrorCode::TypeMismatch) => Ok(false),
            _ => inserted.map(|_| true),
        }
    })
}

/// Copies what can be read of a damaged main store into `new`. The `readings` table is skipped,
/// because it is rebuilt from the transcripts.
pub fn salvage_journal(old: &Connection, new: &Connection) -> Sql {
    for table in ["facts", "chats", "rotations", "outbox", "history", "model_calls"] {
        copy_rows(old, new, table)?;
    }
    new.execute_batch(
        "DELETE FROM facts WHERE NOT json_valid(value);
         DELETE FROM chats WHERE NOT json_valid(lineage);
         UPDATE chats SET handoff = NULL WHERE NOT json_valid(handoff);
         DELETE FROM rotations WHERE NOT json_valid(rotation);
         DELETE FROM outbox WHERE NOT json_valid(item);
         -- The id of a lost rotation is still in the keys of what it queued.
         DELETE FROM sqlite_sequence WHERE name = 'rotations';
         INSERT INTO sqlite_sequence SELECT 'rotations', ifnull(max(id), 0) FROM (
             SELECT id FROM rotations UNION ALL
             SELECT CAST(substr(key, 11) AS INTEGER) FROM outbox WHERE key GLOB 'follow-up *');",
    )
}
