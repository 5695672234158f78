//! Keeping the state folder from growing without end.

use std::path::{Path, PathBuf};
use std::time::Duration;

use warden_core::time::before;
use warden_core::{Error, Result, Timestamp};
use warden_host::files;

use crate::chat::Subject;
use crate::{Record, Supervisor};

/// A crash can leave a scratch folder behind. No hook runs for this long.
const SCRATCH_DAYS: u64 = 2;

/// How many days each sort of thing is kept. Zero is for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Retention {
    /// Archived conversations.
    pub archive_days: u64,
    /// Single calls in the ledger. Their sums stay.
    pub call_days: u64,
    /// Records in the history, and the files of kept messages.
    pub history_days: u64,
}

impl Default for Retention {
    fn default() -> Self {
        Self { archive_days: 0, call_days: 90, history_days: 400 }
    }
}

impl Supervisor {
    /// Removes what has outlived its retention, and returns a sentence for each sort. It blocks.
    pub fn clean_up(&self, dry_run: bool) -> Result<Vec<String>> {
        if !dry_run {
            self.ensure_may_act()?;
        }
        let (now, keep) = (self.now(), self.settings().retention);
        let trusted = self.past(now)?.trusted(now);
        let cutoff = |days: u64| match days {
            0 => Timestamp::MIN,
            _ => before(trusted, Duration::from_secs(days.saturating_mul(86_400))),
        };
        let records = self.store().forget_history(cutoff(keep.history_days), dry_run)?;
        let calls = self.fold_calls(cutoff(keep.call_days), dry_run)?;
        let archives = self.old_archives(cutoff(keep.archive_days))?;
        let mut strays = self.older("handoffs", "kept-", cutoff(keep.history_days))?;
        strays.extend(self.older("health", "", cutoff(keep.history_days))?);
        for prefix in ["hook-", files::STAGING_PREFIX] {
            strays.extend(self.older("", prefix, cutoff(SCRATCH_DAYS))?);
        }
        let done = [
            (archives.len(), format!("archives older than {} days", keep.archive_days)),
            (records, format!("records of the history older than {} days", keep.history_days)),
            (
                calls,
                format!(
                    "entries of single calls older than {} days; their sums stay",
                    keep.call_days
                ),
            ),
            (strays.len(), "files that nothing uses any more".to_owned()),
        ];
        let done = done.iter().filter(|(count, _)| *count > 0);
        let done: Vec<_> = done.map(|(count, what)| format!("delete {count} {what}")).collect();
        if !dry_run {
            let record = Record::new(now, Subject::Fleet, "cleanup", "retention", &done.join("; "));
            self.store().commit(|changes| {
                changes.forget_closed(trusted)?;
                done.first().map_or(Ok(()), |_| changes.record(&record))
            })?;
            archives.iter().chain(&strays).try_for_each(|path| remove(path))?;
        }
        Ok(done)
    }

    /// What is in `folder` of the state folder, starts with `prefix`, and was last written before `cutoff`.
    fn older(&self, folder: &str, prefix: &str, cutoff: Timestamp) -> Result<Vec<PathBuf>> {
        let mut paths = self.path(folder).map_or(Ok(Vec::new()), |folder| files::list(&folder))?;
        paths.retain(|path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
                && files::modified(path).is_some_and(|at| at < cutoff)
        });
        Ok(paths)
    }

    /// One that a chat's present handoff points to stays, however old.
    fn old_archives(&self, cutoff: Timestamp) -> Result<Vec<PathBuf>> {
        let Some(all) = self.path("archives").filter(|_| cutoff > Timestamp::MIN) else {
            return Ok(Vec::new());
        };
        let (in_use, mut old) = (self.store().archives_in_use()?, Vec::new());
        for agent in files::list(&all)?.iter().filter(|agent| agent.is_dir()) {
            old.extend(files::list(agent)?.into_iter().filter(|archive| {
                crate::archive::made_at(archive).is_some_and(|at| at < cutoff)
                    && !in_use.contains(archive)
            }));
        }
        Ok(old)
    }
}

fn remove(path: &Path) -> Result<()> {
    match path.is_dir() {
        true => std::fs::remove_dir_all(path).map_err(|error| Error::io("delete", path, &error)),
        false => files::remove(path).map(drop),
    }
}
