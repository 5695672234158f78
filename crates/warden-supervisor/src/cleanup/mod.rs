//! Deletes old and unwanted data, so that the state folder does not grow without limit.

mod forgetting;
mod inventory;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use warden_core::time::before;
use warden_core::{Result, Timestamp};
use warden_host::{blocking, files};

use crate::alerts::Alerts;
use crate::archives::Archives;
use crate::base::store::ActionKind;
use crate::base::{Base, Record, Subject};
use crate::ledger::Ledger;
use crate::memory::MemoryFiles;
use crate::pages::Pages;
use crate::recall::Recall;

pub use self::forgetting::{Copies, Forget};

/// The age in days at which a scratch folder is deleted. A crash can leave one behind, and no hook
/// runs for this long.
const SCRATCH_DAYS: u64 = 2;
/// How many days a chat must be missing from its runtime's listing before our copies of it are
/// deleted. Runtimes drop chats without notice.
const GONE_DAYS: u64 = 30;

/// Deletes data that is past its retention period, and data that a person asks us to forget.
#[derive(Clone)]
pub struct Cleanup {
    pub base: Arc<Base>,
    pub ledger: Arc<Ledger>,
    pub archives: Arc<Archives>,
    pub alerts: Arc<Alerts>,
    pub pages: Arc<Pages>,
    pub recall: Arc<Recall>,
    pub memory: Arc<MemoryFiles>,
}

impl Cleanup {
    /// Deletes data that is past its retention period, and returns a sentence for each kind of work
    /// done. Implements `Supervisor::clean_up`.
    pub async fn clean_up(&self, dry_run: bool) -> Result<Vec<String>> {
        if !dry_run {
            self.base.ensure_may_act()?;
        }
        let now = self.base.now();
        let mut done = Vec::new();
        let trusted = self.base.past(now)?.trusted(now);
        let gone = self.forget_missing_chats(cutoff(trusted, GONE_DAYS), dry_run).await?;
        done.extend((gone > 0).then(|| {
            format!("delete our copies of {gone} chats that have been gone for {GONE_DAYS} days")
        }));
        for runtime in self.base.runtimes().iter().filter(|_| !self.base.settings().share_handoffs)
        {
            // A file that cannot be edited must not keep the rest from being cleaned up.
            match self.memory.unshare(runtime, dry_run).await {
                Ok(files) => done.extend(files.iter().map(|file| {
                    format!("move our text from {} to the state folder", file.display())
                })),
                Err(fault) if !dry_run => self.alerts.report_fault(None, &fault)?,
                Err(_) => {}
            }
        }
        let this = self.clone();
        blocking(move || {
            let copied = this
                .base
                .settings()
                .archive_own_sessions
                .then(|| this.archives.archive_own_sessions(dry_run));
            let copied = copied.transpose()?.filter(|count| *count > 0);
            done.extend(copied.map(|count| format!("archive {count} of your own sessions")));
            let done = this.remove_expired(trusted, done, dry_run)?;
            (!dry_run).then(|| this.recall.prune_index()).transpose().map(|_| done)
        })
        .await
    }

    /// Deletes expired history records, archives and stray files, and folds old ledger calls into
    /// their sums. Appends a line for each kind to `done`, records all of `done` in the history,
    /// and returns it.
    fn remove_expired(
        &self,
        trusted: Timestamp,
        mut done: Vec<String>,
        dry_run: bool,
    ) -> Result<Vec<String>> {
        let now = self.base.now();
        let keep = self.base.settings().retention;
        let cutoff = |days| cutoff(trusted, days);
        let records = self.base.store().forget_history(cutoff(keep.history_days), dry_run)?;
        let calls = self.ledger.fold_calls(cutoff(keep.call_days), dry_run)?;
        let archives = self.archives.old_archives(cutoff(keep.archive_days))?;
        let mut strays = self.older("handoffs", "kept-", cutoff(keep.history_days))?;
        let of_chats =
            self.base.path("handoffs").map_or(Ok(Vec::new()), |all| files::list(&all))?;
        for folder in of_chats.iter().filter(|path| path.is_dir()) {
            let is_old = |path: &PathBuf| {
                files::modified(path).is_some_and(|at| at < cutoff(keep.history_days))
            };
            strays.extend(files::list(folder)?.into_iter().filter(is_old));
        }
        strays.extend(self.older("health", "", cutoff(keep.history_days))?);
        for prefix in ["hook-", files::STAGING_PREFIX] {
            strays.extend(self.older("", prefix, cutoff(SCRATCH_DAYS))?);
        }
        let counts = [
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
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        done.extend(counts.map(|(count, what)| format!("delete {count} {what}")));
        if !dry_run {
            let record = Record::new(
                now,
                Subject::Fleet,
                ActionKind::Cleanup,
                "retention",
                &done.join("; "),
            );
            self.base.store().commit(|changes| {
                changes.forget_closed(trusted)?;
                done.first().map_or(Ok(()), |_| changes.record(&record))
            })?;
            archives.iter().chain(&strays).try_for_each(|path| files::remove_all(path))?;
        }
        Ok(done)
    }

    /// The entries in `folder`, a subfolder of the state folder, whose names start with `prefix`
    /// and that were last modified before `cutoff`.
    fn older(&self, folder: &str, prefix: &str, cutoff: Timestamp) -> Result<Vec<PathBuf>> {
        let mut paths =
            self.base.path(folder).map_or(Ok(Vec::new()), |folder| files::list(&folder))?;
        paths.retain(|path| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix))
                && files::modified(path).is_some_and(|at| at < cutoff)
        });
        Ok(paths)
    }
}

/// The time before which data is more than `days` old. Zero days means "keep forever", and gives
/// the earliest possible time.
fn cutoff(now: Timestamp, days: u64) -> Timestamp {
    match days {
        0 => Timestamp::MIN,
        _ => before(now, Duration::from_secs(days.saturating_mul(86_400))),
    }
}
