//! The periodic checkpoint of every open session, and forgetting old ones.

use std::path::Path;
use std::time::Duration;

use warden_core::time::between;
use warden_core::{OpenSession, Result, async_trait};
use warden_host::{blocking, files};
use warden_supervisor::{Job, Plan, Supervisor, Timing};

use crate::Guard;
use crate::handoff::Purpose;
use crate::record::file;

/// The job that seals every open session, in the runtime of each of these guards.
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
                sealed.map(|count| format!("open {name} sessions that were sealed: {count}")),
            );
        }
        // A failure in one runtime has not kept the others from being sealed.
        Ok(results.into_iter().collect::<Result<Vec<_>>>()?.join("; "))
    }
}

impl Guard {
    /// Seals each open session. One that fails holds up no other.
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
        let is_due = self.path("").exists() && self.is_first_today("pruned");
        sealed.and(if is_due { self.prune_records() } else { Ok(()) }).map(|()| open.len())
    }

    /// True at most once in 24 hours for each `occasion`.
    pub(crate) fn is_first_today(&self, occasion: &str) -> bool {
        let hour = self.now.as_second() / 3600;
        let folder = self.path("daily");
        let path = |hour: i64| folder.join(format!("{occasion}-{hour}"));
        (hour - 24..hour).all(|earlier| !path(earlier).exists()) && files::claim(&path(hour))
    }

    /// Deletes what has not been written to for as long as handoffs are kept.
    pub(crate) fn prune_records(&self) -> Result<()> {
        let kept = Duration::from_hours(24 * self.settings.days_kept);
        // The files' times are the machine's, whatever our clock is set to.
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
            // It stays unless it is empty.
            let _ = std::fs::remove_dir(place);
        }
        self.prune_checkpoints()
    }

    /// Forgets in which sessions the hooks run.
    pub(crate) fn unhook_sessions(&self) -> Result<()> {
        let records = files::list(&self.path("sessions"))?;
        records.iter().try_for_each(|record| files::remove(&record.join(file::START)).map(drop))
    }
}
