//! An agent's daily notes, which are files named `YYYY-MM-DD.md`, and a safe way to edit an agent's
//! files. All calls here block.

use std::path::{Path, PathBuf};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use warden_core::{Result, Timestamp};
use warden_extract::redact;
use warden_host::{Lock, files};
use warden_memory::files::with_facts;

/// A folder of daily notes.
#[derive(Clone, Debug)]
pub struct DailyNotes {
    folder: PathBuf,
    zone: TimeZone,
}

impl DailyNotes {
    /// Refers to the notes in `folder`. `zone` decides which day a time belongs to.
    pub fn new(folder: impl Into<PathBuf>, zone: TimeZone) -> Self {
        Self { folder: folder.into(), zone }
    }

    /// Adds `facts` to the note for the day of `now`, with secrets masked, and skips any that it
    /// already has. Returns the note's path and how many facts were added.
    pub fn add(&self, facts: &[String], now: Timestamp) -> Result<(PathBuf, usize)> {
        let local = now.to_zoned_datetime(self.zone.clone());
        let path = self.folder.join(format!("{}.md", local.date()));
        let time = local.strftime("%H:%M").to_string();
        let facts: Vec<_> = facts.iter().map(|fact| redact(fact).into_owned()).collect();
        let _alone = Lock::take_folder(&self.folder)?;
        let mut added = 0;
        edit(&path, |old| {
            let (new, count) = with_facts(old, &time, &facts);
            added = count;
            new
        })?;
        Ok((path, added))
    }

    /// Lists the notes from the day of `since` onwards, oldest first, including archived ones.
    pub fn since(&self, since: Timestamp) -> Vec<PathBuf> {
        let first = since.to_zoned_datetime(self.zone.clone()).date();
        let mut all = files::walk(&self.folder, 1);
        all.retain(|path| date_of(path) >= Some(first));
        all.sort_by_key(|path| date_of(path));
        all
    }

    /// Lists the notes that are dated more than `keep_days` before the day of `now`.
    pub fn older_than(&self, keep_days: u64, now: Timestamp) -> Result<Vec<PathBuf>> {
        let today = now.to_zoned_datetime(self.zone.clone()).date();
        let is_old = |path: &PathBuf| {
            let age = date_of(path).map(|date| today.duration_since(date).as_hours() / 24);
            path.is_file() && age.and_then(|days| u64::try_from(days).ok()) > Some(keep_days)
        };
        Ok(files::list(&self.folder)?.into_iter().filter(is_old).collect())
    }

    /// Moves `file` into the `archive` subfolder, overwriting nothing. Returns its new path.
    pub fn archive(&self, file: &Path) -> Result<PathBuf> {
        let _alone = Lock::take_folder(&self.folder)?;
        files::move_into(file, &self.folder.join("archive"))
    }
}

/// The date in a daily note's file name, or `None` if the name is not `YYYY-MM-DD.md`.
pub fn date_of(path: &Path) -> Option<Date> {
    let stem = path.file_name()?.to_str()?.strip_suffix(".md")?;
    stem.parse().ok().filter(|date: &Date| date.to_string() == stem)
}

/// Edits one of an agent's files. `change` gets the old content and returns the new content.
///
/// If the change only adds text at the end, that text is appended. An agent that has the file open
/// would go on writing to the old file if we replaced it.
pub fn edit(path: &Path, mut change: impl FnMut(&[u8]) -> Vec<u8>) -> Result<PathBuf> {
    let edit = |old: Option<&[u8]>| {
        let old = old.unwrap_or_default();
        files::refuse_utf16(path, old)?;
        let new = change(old);
        let is_read_only = path.metadata().is_ok_and(|file| file.permissions().readonly());
        match new.strip_prefix(old).map(str::from_utf8) {
            Some(Ok("")) => Ok(None),
            Some(Ok(added)) if !is_read_only => files::append(path, added).map(|()| None),
            _ => Ok(Some(new)),
        }
    };
    files::update(path, edit).map(|_| path.to_owned())
}
