//! Periodically seals every open session, and deletes old records, handoffs and git checkpoints.

use std::path::Path;
use std::time::Duration;

use warden_core::time::between;
use warden_core::{OpenSession, Result, async_trait};
use warden_host::{blocking, files};
use warden_supervisor::{Job, Plan, Supervisor, Timing};

use crate::Guard;
use crate::handoff::Purpose;
use crate::record::file;

/// The periodic job that seals every open session. It holds one guard for each runtime.
pub struct Checkpointing(pub Vec<Guard>);

#[async_trait]
impl Job for Checkpointing {
    fn plan(&self) -> Plan {
        Plan::new("checkpoint", Timing::Every(Duration::from_mins(15)), Duration::from_mins(10))
    }

    async fn run(&self, supervisor: &Supervisor) -> Result<String> {
        let mut results = Vec::new();
        for guard in &self.0 {
            let name = guard.kind.name;
            let guard = Guard { now: supervisor.now(), ..guard.clone() };
            let sealed = blocking(move || guard.checkpoint_all()).await;
            results.push(
                sealed
                    .map(|count| format!("open {name} sessions whose handoff was saved: {count}")),
            );
        }
        // Errors are returned only after the loop, so that a failure in one runtime does not keep
        // the others from being sealed.
        Ok(results.into_iter().collect::<Result<Vec<_>>>()?.join("; "))
    }
}

impl Guard {
    /// Seals every open session, and returns their number. A failure in one session does not stop
    /// the others. Once a day it also deletes old records.
    fn checkpoint_all(&self) -> Result<usize> {
        let upgraded = self.upgrade_checkpoints(false).map(drop);
        let mut open = if self.settings.enabled { self.sessions.open() } else { Vec::new() };
        open.retain(|open| open.transcript.is_some());
        let seal = |open: &OpenSession| {
            // Git checkpoints are made only for a person who has installed the hooks.
            let purpose =
                if self.is_hooked(&open.id) { Purpose::Checkpoint } else { Purpose::Seal };
            let record = self.record(&open.id);
            let place = record
                .load(file::TRANSCRIPT_STATE)
                .and_then(|state: crate::handoff::TranscriptState| state.place);
            let folder = place.map_or(open.folder.clone(), |place| place.root);
            self.refresh(&record, open.transcript.as_deref(), &folder, purpose("the timer"))
                .map(drop)
        };
        let sealed = open.iter().map(seal).fold(upgraded, Result::and);
        let is_due = self.path("").exists() && self.once_a_day("pruned");
        sealed.and(if is_due { self.prune_records() } else { Ok(()) }).map(|()| open.len())
    }

    /// Returns true at most once in 24 hours for each `occasion`.
    pub(crate) fn once_a_day(&self, occasion: &str) -> bool {
        let hour = self.now.as_second() / 3600;
        let folder = self.path("daily");
        let path = |hour: i64| folder.join(format!("{occasion}-{hour}"));
        (hour - 24..hour).all(|earlier| !path(earlier).exists()) && files::claim(&path(hour))
    }

    /// Deletes the session records, handoffs and related files that have not been written for
    /// `days_kept` days, and prunes the git checkpoints.
    pub(crate) fn prune_records(&self) -> Result<()> {
        let kept = Duration::from_hours(24 * self.settings.days_kept);
        // Modification times come from the machine's clock, so a `now` that is set ahead of it must
        // not make files look old.
        let now = self.now.min(warden_core::Timestamp::now());
        let is_old = |path: &Path| files::modified(path).is_some_and(|at| between(at, now) > kept);
        for record in
            files::list(&self.path("sessions"))?.into_iter().filter(|record| is_old(record))
        {
            let _ = std::fs::remove_dir_all(record);
        }
        let loose = ["handoffs", "recent", "processes", "daily", "runs"]
            .map(|name| files::walk(&self.path(name), 1));
        for path in loose.iter().flatten().filter(|path| is_old(path)) {
            files::remove(path)?;
        }
        for place in
            [files::list(&self.path("handoffs"))?, files::list(&self.path("recent"))?].concat()
        {
            // `remove_dir` deletes only an empty folder, which is what we want.
            let _ = std::fs::remove_dir(place);
        }
        self.prune_checkpoints()
    }

    /// Deletes every session's start file, so that no session counts as running our hooks.
    pub(crate) fn unhook_sessions(&self) -> Result<()> {
        let records = files::list(&self.path("sessions"))?;
        records.iter().try_for_each(|record| files::remove(&record.join(file::START)).map(drop))
    }
}
