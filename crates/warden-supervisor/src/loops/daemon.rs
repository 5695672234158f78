//! The daemon, which makes passes until it is told to stop.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use warden_core::time::between;
use warden_core::{Error, ErrorKind, Result, Runtime};

use super::pass::Tasks;
use super::watcher::Watcher;
use super::{Loops, Queue};
use crate::base::LockGuard;
use crate::jobs::{Jobs, Runnable};
use crate::polling::{BackgroundTasks, DAEMON_PATIENCE};
use crate::rotator::Outcome;
use crate::surveyor::{Scope, Survey};

/// The shortest gap before a file event starts another pass. A turn writes many times, and one pass
/// a second is enough to follow it.
pub const MIN_PASS_GAP: Duration = Duration::from_secs(1);
/// How long the daemon waits for running tasks when it stops. Any that remain are cancelled, and
/// resume from the journal at the next start.
const STOP_GRACE: Duration = Duration::from_secs(3);

struct Daemon<'a> {
    loops: &'a Loops,
    tasks: Tasks,
    in_charge_of: watch::Sender<Vec<Arc<dyn Runtime>>>,
    homes: Vec<(Arc<dyn Runtime>, LockGuard)>,
    watcher: Watcher,
    runs_jobs: watch::Sender<bool>,
    slow: BackgroundTasks<Survey>,
}

impl Daemon<'_> {
    async fn run_passes(&mut self) {
        let mut said = HashSet::new();
        loop {
            let mut notes = Vec::new();
            let wait = self.pass(&mut notes).await.unwrap_or_else(|error| {
                notes.push(format!("ERROR {error}"));
                self.loops.base.settings().poll_interval
            });
            // Log each note only when it is new. The store cannot deduplicate these, because the
            // store itself may be what is failing.
            notes
                .iter()
                .filter(|note| !said.contains(*note))
                .for_each(|note| tracing::warn!("{note}"));
            said = notes.into_iter().collect();

            sleep(wait.clamp(MIN_PASS_GAP / 10, MIN_PASS_GAP)).await;
            if timeout(wait.saturating_sub(MIN_PASS_GAP), self.something_changed()).await.is_ok() {
                self.loops.polling.note_change();
            }
        }
    }

    /// Makes a pass, and returns the longest time to wait before the next. Lines for the log are
    /// added to `notes`.
    async fn pass(&mut self, notes: &mut Vec<String>) -> Result<Duration> {
        let loops = self.loops;
        while let Some(ended) = self.tasks.try_join_next() {
            notes.extend(ended.err().map(|panic| format!("ERROR {panic}")));
        }
        // Jobs cover all runtimes, so only one warden may run them: the one that holds the first
        // runtime's lock.
        let mut runs_jobs = true;
        for (place, runtime) in loops.base.runtimes().iter().enumerate() {
            if !self.homes.iter().any(|(held, _)| held.id() == runtime.id()) {
                match loops.base.lock_home(runtime) {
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
        let survey = loops.pass(&runtimes, Scope::Changed, &mut self.slow, &mut self.tasks).await?;
        for queue in Queue::ALL {
            let loops = loops.clone();
            self.tasks.spawn(async move {
                loops.flush(queue).await.unwrap_or_else(|error| tracing::error!("ERROR {error}"));
                None
            });
        }
        let wait = survey.look_again().map_or(Duration::MAX, |at| between(loops.base.now(), at));
        Ok(wait.min(loops.until_next_poll()))
    }

    /// Waits until a watched folder is written to or a rotation finishes.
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

impl Loops {
    /// Runs the passes, the stall reaper, the budgets, the gateway checks and `jobs` until `stop`
    /// completes. Implements `Supervisor::run`.
    pub async fn run(
        &self,
        jobs: Vec<Arc<dyn Runnable>>,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        self.base.ensure_may_act()?;
        self.polling.share_stamps(self.base.runtimes());
        let (in_charge_of, guarded) = watch::channel(Vec::new());
        let (runs_jobs, may_run_jobs) = watch::channel(false);
        let mut daemon = Daemon {
            runs_jobs,
            slow: BackgroundTasks::new(DAEMON_PATIENCE),
            loops: self,
            in_charge_of,
            tasks: Tasks::new(),
            homes: Vec::new(),
            watcher: Watcher::new(),
        };
        let mut beside = JoinSet::new();
        beside.spawn(self.clone().keep_reaping(guarded.clone()));
        beside.spawn(self.clone().keep_watching_gateways(guarded.clone()));
        beside.spawn(Jobs::clone(&self.jobs).keep_scheduling(jobs, may_run_jobs));
        let outcome = tokio::select! {
            () = stop => Ok(()),
            Some(Err(panic)) = beside.join_next() => Err(Error::new(ErrorKind::Io, panic)),
            () = daemon.run_passes() => Ok(()),
            () = self.keep_enforcing_budgets(guarded) => Ok(()),
        };
        let _ =
            timeout(STOP_GRACE, async { while daemon.tasks.join_next().await.is_some() {} }).await;
        daemon.tasks.shutdown().await;
        beside.shutdown().await;
        outcome
    }

    /// Enforces budgets at every poll. This loop is separate from the passes, so that a long first
    /// metering of the history does not delay them.
    async fn keep_enforcing_budgets(&self, mut runtimes: watch::Receiver<Vec<Arc<dyn Runtime>>>) {
        let mut said = None;
        let mut stamping = BackgroundTasks::new(DAEMON_PATIENCE);
        loop {
            let in_charge_of = runtimes.borrow_and_update().clone();
            let guarded = async {
                self.budgets.enforce(in_charge_of, Some(&mut stamping)).await?;
                // Send the wakes and alerts that `enforce` queued right away, without waiting for a
                // pass.
                self.wakes.flush().await.and(self.alerts.flush().await)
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

    async fn keep_watching_gateways(self, mut runtimes: watch::Receiver<Vec<Arc<dyn Runtime>>>) {
        loop {
            let in_charge_of = runtimes.borrow_and_update().clone();
            for runtime in in_charge_of {
                // The error is ignored here, because the passes report errors of the store.
                let _ = self.gateways.look_at_gateway(&*runtime).await;
            }
            let _ = timeout(self.until_next_poll(), runtimes.changed()).await;
        }
    }
}
