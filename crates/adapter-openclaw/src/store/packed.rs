//! Transcripts that OpenClaw has archived ("packed"): those of deleted and replaced sessions, those
//! of subagents within an hour, and old ones if cold storage is on. They are read only for their
//! usage.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warden_core::{Cursor, Error, EventSink, Result, Timestamp};
use warden_extract::jsonl::{self, Format};
use warden_host::files;

use super::sqlite::Database;
use crate::transcript::Transcript;

/// The cursor of a packed transcript that has been read. Such a transcript never changes, so it is
/// either unread or read to its end.
const READ_TO_ITS_END: &str = "1:end";
const REMOVED: &str = "session_transcript_archives";
const COLD: &str = "session_transcript_cold_archives";

/// The location of a transcript that OpenClaw has archived.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Packed {
    /// The database that lists the transcript, and may hold its content.
    database: Option<PathBuf>,
    /// The file that holds the transcript if the database does not.
    pub file: PathBuf,
    is_cold: bool,
}

/// A packed transcript that a database lists.
pub struct Listed {
    pub packed: Packed,
    pub session: String,
    pub chat: Option<String>,
    pub packed_at: Option<Timestamp>,
}

/// The folder of the transcript files that belong to `database`.
pub fn folder_of(database: &Path) -> PathBuf {
    let folder = database.parent().unwrap_or(database);
    if folder.ends_with("agent") { folder.with_file_name("sessions") } else { folder.to_owned() }
}

pub fn listed_in(path: &Path) -> Result<Vec<Listed>> {
    let database = Database::open(path)?;
    let mut all = Vec::new();
    for (table, columns) in [
        (REMOVED, "session_key, created_at"),
        (
            COLD,
            "(SELECT session_key FROM session_windows WHERE session_id = a.session_id), archived_at",
        ),
    ] {
        if !database.has_column(table, "archive_name")? {
            continue;
        }
        let is_cold = table == COLD;
        let folder = if is_cold { folder_of(path).join("cold") } else { folder_of(path) };
        let listed = |row: &rusqlite::Row<'_>| {
            let (name, session, chat, millis): (String, _, _, _) = row.try_into()?;
            let packed = Packed { database: Some(path.into()), file: folder.join(name), is_cold };
            Ok(Listed {
                packed,
                session,
                chat,
                packed_at: Timestamp::from_millisecond(millis).ok(),
            })
        };
        let sql = format!("SELECT archive_name, session_id, {columns} FROM {table} a");
        let rows: Vec<_> =
            database.query(|db| db.prepare(&sql)?.query_map([], listed)?.collect())?;
        all.extend(rows);
    }
    Ok(all)
}

impl Packed {
    /// A packed transcript in `file` that no database lists.
    pub fn in_file(file: PathBuf) -> Self {
        Self { database: None, file, is_cold: false }
    }

    pub fn read(&self, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor> {
        match from.as_str() {
            READ_TO_ITS_END => return Ok(from.clone()),
            "" => {}
            _ => sink.restart(),
        }
        let format: &dyn Format = if self.is_cold { &Cold } else { &Transcript };
        self.unpack(|content| jsonl::read_all(content, format, sink))?;
        Ok(Cursor::new(READ_TO_ITS_END))
    }

    pub fn unpack(&self, visit: impl FnOnce(&mut dyn Read) -> io::Result<()>) -> Result<()> {
        let unpack = |stored: &mut dyn Read| match self.file.extension() {
            Some(ending) if ending == "zst" => visit(&mut zstd::Decoder::new(stored)?),
            _ => visit(stored),
        };
        match self.content_in_database()? {
            Some(content) => unpack(&mut content.as_slice())
                .map_err(|error| Error::io("unpack", &self.file, &error)),
            None => files::read_with(&self.file, |mut file| unpack(&mut file)),
        }
    }

    fn content_in_database(&self) -> Result<Option<Vec<u8>>> {
        let Some(path) = &self.database else { return Ok(None) };
        let table = if self.is_cold { COLD } else { REMOVED };
        let sql = format!("SELECT (SELECT archive_blob FROM {table} WHERE archive_name = ?)");
        let name = self.file.file_name().and_then(|name| name.to_str());
        Database::open(path)?.query(|db| db.query_row(&sql, [name], |row| row.get(0)))
    }
}

/// The format of a cold-storage file, which has one line for each row of several tables. The row of
/// an event holds one transcript record.
struct Cold;

impl Format for Cold {
    fn parse(&self, line: &str, memo: &mut String, sink: &mut dyn EventSink) -> bool {
        let Ok(line) = serde_json::from_str::<serde_json::Value>(line) else { return false };
        if let Some(record) = line["row"]["event_json"].as_str() {
            jsonl::read_record(record.as_bytes(), &Transcript, memo, sink);
        }
        true
    }

    fn record_keys(&self) -> &[&str] {
        &["kind", "row"]
    }
}
