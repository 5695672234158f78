//! Making passes until told to stop.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use warden_core::time::between;
use warden_core::{Error, ErrorKind, Result, Runtime};

use crate::locks::Held;
use crate::outbox::Lane;
use crate::pass::Tasks;
use crate::slow::{DAEMON_PATIENCE, Slow};
use crate::survey::Scope;
use crate::watcher::Watcher;
use crate::{Outcome, Supervisor, Survey};

/// A turn writes many times, and a pass a second is enough to follow it.
pub const LEAST_GAP: Duration = Duration::from_secs(1);
/// What is still going after this is cut off, and the journal takes it up at the next start.
const STOP_GRACE: Duration = Duration::from_secs(3);

impl Supervisor {
    /// Supervises until `stop` completes. File events, timers and finished rotations start a pass.
    ///
    /// The stall reaper and the [jobs](crate::Job) run in tasks of their own.
    ///
    /// While another warden holds a runtime's lock, this one stands by to take over. It runs no job
    /// while another has its first runtime.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<()> {
        self.ensure_may_act()?;
        self.0.rests.share_stamps(self.runtimes());
        let (in_charge_of, guarded) = watch::channel(Vec::new());
        let (runs_jobs, may_run_jobs) = watch::channel(false);
        let mut daemon = Daemon {
            runs_jobs,
            slow: Slow::new(DAEMON_PATIENCE),
            supervisor: self,
            in_charge_of,
            tasks: Tasks::new(),
            homes: Vec::new(),
            watcher: Watcher::new(),
        };
        let mut beside = JoinSet::new();
        beside.spawn(self.clone().keep_reaping(guarded.clone()));
        beside.spawn(self.clone().keep_watching_gateways(guarded.clone()));
        beside.spawn(self.clone().keep_scheduling(may_run_jobs));
        let outcome = tokio::select! {
            () = stop => Ok(()),
            Some(Err(panic)) = beside.join_next() => Err(Error::new(ErrorKind::Io, panic)),
            () = daemon.keep_passing() => Ok(()),
            () = self.keep_guarding(guarded) => Ok(()),
        };
        let _ =
            timeout(STOP_GRACE, async { while daemon.tasks.join_next().await.is_some() {} }).await;
        daemon.tasks.shutdown().await;
        beside.shutdown().await;
        outcome
    }

    /// It runs beside the passes, which a long first reading of the history must not hold up.
    async fn keep_guarding(&self, mut runtimes: watch::Receiver<Vec<Arc<dyn Runtime>>>) {
        let mut said = None;
        let mut stamping = Slow::new(DAEMON_PATIENCE);
        loop {
            let in_charge_of = runtimes.borrow_and_update().clone();
            let guarded = async {
                self.guard(in_charge_of, Some(&mut stamping)).await?;
                // What it has queued must not wait for a pass.
                self.drain(Lane::Wakes).await.and(self.drain(Lane::Alerts).await)
            };
            let fault = guarded.await.err().map(|error| error.to_string());
            fault
                .iter()
                .filter(|_| fault != said)
                .for_each(|fault| tracing::warn!("ERROR {fault}"));
            said = fault;
            let _ = timeout(self.until_next_poll(), runtimes.changed()).await;
        }
    }
}

struct Daemon<'a> {
    supervisor: &'a Supervisor,
    tasks: Tasks,
    in_charge_of: watch::Sender<Vec<Arc<dyn Runtime>>>,
    homes: Vec<(Arc<dyn Runtime>, Held)>,
    watcher: Watcher,
    runs_jobs: watch::Sender<bool>,
    slow: Slow<Survey>,
}

impl Daemon<'_> {
    async fn keep_passing(&mut self) {
        let mut said = HashSet::new();
        loop {
            let mut notes = Vec::new();
            let wait = self.pass(&mut notes).await.unwrap_or_else(|error| {
                notes.push(format!("ERROR {error}"));
                self.supervisor.settings().poll_interval
            });
            // These cannot be de-duplicated in the store, which may be what is at fault.
            notes
                .iter()
                .filter(|note| !said.contains(*note))
                .for_each(|note| tracing::warn!("{note}"));
            said = notes.into_iter().collect();

            sleep(wait.clamp(LEAST_GAP / 10, LEAST_GAP)).await;
            if timeout(wait.saturating_sub(LEAST_GAP), self.something_changed()).await.is_ok() {
                self.supervisor.0.rests.note_change();
            }
        }
    }

    /// Makes a pass, and returns how long the next may wait.
    async fn pass(&mut self, notes: &mut Vec<String>) -> Result<Duration> {
        let supervisor = self.supervisor;
        while let Some(ended) = self.tasks.try_join_next() {
            notes.extend(ended.err().map(|panic| format!("ERROR {panic}")));
        }
        // Jobs work on all runtimes, so only one warden may run them: the one that has the first.
        let mut runs_jobs = true;
        for (place, runtime) in supervisor.runtimes().iter().enumerate() {
            if !self.homes.iter().any(|(held, _)| held.id() == runtime.id()) {
                match supervisor.lock_home(runtime) {
                    Ok(Some(lock)) => self.homes.push((runtime.clone(), lock)),
                    Ok(None) => {
                        runs_jobs &= place > 0;
                        notes.push(format!(
                            "STANDBY another warden is supervising {}",
                            runtime.id()
                        ));
                    }
                    Err(error) => notes.push(format!("ERROR {error}")),
                }
            }
        }
        self.runs_jobs.send_replace(runs_jobs);
        let runtimes: Vec<_> = self.homes.iter().map(|(runtime, _)| runtime.clone()).collect();
        if self.in_charge_of.borrow().len() != runtimes.len() {
            self.in_charge_of.send_replace(runtimes.clone());
        }
        self.watcher.watch(runtimes.iter().flat_map(|runtime| runtime.watch_folders()));
        let survey =
            supervisor.pass(&runtimes, Scope::Stirring, &mut self.slow, &mut self.tasks).await?;
        for lane in Lane::ALL {
            let supervisor = supervisor.clone();
            self.tasks.spawn(async move {
                supervisor
                    .drain(lane)
                    .await
                    .unwrap_or_else(|error| tracing::error!("ERROR {error}"));
                None
            });
        }
        let own = supervisor.clone();
        self.tasks.spawn(async move {
            own.deliver_pages().await.unwrap_or_else(|error| tracing::error!("ERROR {error}"));
            None
        });
        let wait = survey.look_again().map_or(Duration::MAX, |at| between(supervisor.now(), at));
        Ok(wait.min(supervisor.until_next_poll()))
    }

    async fn something_changed(&mut self) {
        loop {
            tokio::select! {
                () = self.watcher.changed.notified() => return,
                Some(ended) = self.tasks.join_next() => match ended {
                    Ok(Some(taken)) if matches!(taken.outcome, Outcome::Rotated(_)) => return,
                    Ok(_) => {}
                    Err(panic) => tracing::error!("ERROR {panic}"),
                },
            }
        }
    }
}
