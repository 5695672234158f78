//! Keeping the state folder from growing without end.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use warden_core::time::before;
use warden_core::{Error, Result, Timestamp};
use warden_host::{blocking, files};

use crate::chat::{ChatId, Subject};
use crate::survey::fact;
use crate::{Record, Supervisor};

/// A crash can leave a scratch folder behind. No hook runs for this long.
const SCRATCH_DAYS: u64 = 2;
/// Runtimes drop chats without notice. One that has not been listed for this long is gone.
const UNLISTED_DAYS: u64 = 30;
const LISTING_WAIT: Duration = Duration::from_secs(60);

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
    /// Removes what has outlived its retention, and returns a sentence for each sort.
    pub async fn clean_up(&self, dry_run: bool) -> Result<Vec<String>> {
        if !dry_run {
            self.ensure_may_act()?;
        }
        let (this, listed) = (self.clone(), self.listed_chats().await);
        blocking(move || this.remove_the_old(listed, dry_run)).await
    }

    /// The names of all chats, or `None` if a fault may hide some.
    async fn listed_chats(&self) -> Option<HashSet<String>> {
        let mut names = HashSet::new();
        for runtime in self.runtimes() {
            let listing = tokio::time::timeout(LISTING_WAIT, runtime.list_sessions()).await.ok()?;
            let listing = listing.ok().filter(|listing| listing.problems.is_empty())?;
            let name = |key| ChatId { runtime: runtime.id().clone(), key }.name();
            names.extend(listing.sessions.into_iter().map(|state| name(state.key)));
        }
        Some(names)
    }

    /// The stored chats that are not `listed`, each with the time at which it was first missed.
    fn unlisted_chats(
        &self,
        listed: Option<HashSet<String>>,
        now: Timestamp,
    ) -> Result<BTreeMap<String, Timestamp>> {
        let Some(listed) = listed else { return Ok(BTreeMap::new()) };
        let missed: BTreeMap<String, Timestamp> =
            self.store().fact(fact::UNLISTED)?.unwrap_or_default();
        let unlisted =
            self.store().stored_chats()?.into_iter().filter(|name| !listed.contains(name));
        let since = |name: &String| missed.get(name).map_or(now, |at| now.min(*at));
        Ok(unlisted.map(|name| (name.clone(), since(&name))).collect())
    }

    fn remove_the_old(
        &self,
        listed: Option<HashSet<String>>,
        dry_run: bool,
    ) -> Result<Vec<String>> {
        let (now, keep) = (self.now(), self.settings().retention);
        let trusted = self.past(now)?.trusted(now);
        let cutoff = |days: u64| match days {
            0 => Timestamp::MIN,
            _ => before(trusted, Duration::from_secs(days.saturating_mul(86_400))),
        };
        let records = self.store().forget_history(cutoff(keep.history_days), dry_run)?;
        let calls = self.fold_calls(cutoff(keep.call_days), dry_run)?;
        let archives = self.old_archives(cutoff(keep.archive_days))?;
        let is_whole = listed.is_some();
        let (gone, unlisted): (BTreeMap<_, _>, BTreeMap<_, _>) = (self
            .unlisted_chats(listed, now)?)
        .into_iter()
        .partition(|(_, since)| *since < cutoff(UNLISTED_DAYS));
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
            (gone.len(), format!("entries of chats that have been gone for {UNLISTED_DAYS} days")),
            (strays.len(), "files that nothing uses any more".to_owned()),
        ];
        let done = done.iter().filter(|(count, _)| *count > 0);
        let done: Vec<_> = done.map(|(count, what)| format!("delete {count} {what}")).collect();
        if !dry_run {
            let record = Record::new(now, Subject::Fleet, "cleanup", "retention", &done.join("; "));
            self.store().commit(|changes| {
                changes.forget_closed(trusted)?;
                gone.keys().try_for_each(|name| changes.forget_chat(name))?;
                is_whole.then(|| changes.set_fact(fact::UNLISTED, &unlisted)).transpose()?;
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
