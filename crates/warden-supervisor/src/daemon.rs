//! Making passes until told to stop.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use notify::event::{EventKind, ModifyKind};
use notify::{RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use warden_core::time::between;
use warden_core::{Result, Runtime};

use crate::locks::Held;
use crate::outbox::Lane;
use crate::pass::Tasks;
use crate::{Outcome, Supervisor};

/// A turn writes many times, and a pass a second is enough to follow it.
const LEAST_GAP: Duration = Duration::from_secs(1);
/// What is still going after this is cut off, and the journal takes it up at the next start.
const STOP_GRACE: Duration = Duration::from_secs(3);

impl Supervisor {
    /// Supervises until `stop` completes. File events, timers and finished rotations start a pass.
    ///
    /// While another warden holds a runtime's lock, this one stands by to take over.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<()> {
        self.ensure_may_act()?;
        let (in_charge_of, guarded) = watch::channel(Vec::new());
        let mut daemon = Daemon {
            supervisor: self,
            in_charge_of,
            tasks: Tasks::new(),
            homes: Vec::new(),
            watcher: Watcher::new(),
        };
        tokio::select! {
            () = stop => {}
            () = daemon.keep_passing() => {}
            () = self.keep_guarding(guarded) => {}
        }
        let _ =
            timeout(STOP_GRACE, async { while daemon.tasks.join_next().await.is_some() {} }).await;
        daemon.tasks.shutdown().await;
        Ok(())
    }

    /// It runs beside the passes, which a long first reading of the history must not hold up.
    async fn keep_guarding(&self, mut runtimes: watch::Receiver<Vec<Arc<dyn Runtime>>>) {
        let mut said = None;
        loop {
            let in_charge_of = runtimes.borrow_and_update().clone();
            let guarded = async {
                self.guard(in_charge_of).await?;
                // What it has queued must not wait for a pass.
                self.drain(Lane::Wakes).await.and(self.drain(Lane::Alerts).await)
            };
            let fault = guarded.await.err().map(|error| error.to_string());
            fault
                .iter()
                .filter(|_| fault != said)
                .for_each(|fault| tracing::warn!("ERROR {fault}"));
            said = fault;
            let _ = timeout(self.settings().poll_interval, runtimes.changed()).await;
        }
    }
}

struct Daemon<'a> {
    supervisor: &'a Supervisor,
    tasks: Tasks,
    in_charge_of: watch::Sender<Vec<Arc<dyn Runtime>>>,
    homes: Vec<(Arc<dyn Runtime>, Held)>,
    watcher: Watcher,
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

            sleep(LEAST_GAP).await;
            let _ = timeout(wait.saturating_sub(LEAST_GAP), self.something_changed()).await;
        }
    }

    /// Makes a pass, and returns how long the next may wait.
    async fn pass(&mut self, notes: &mut Vec<String>) -> Result<Duration> {
        let supervisor = self.supervisor;
        while let Some(ended) = self.tasks.try_join_next() {
            notes.extend(ended.err().map(|panic| format!("ERROR {panic}")));
        }
        for runtime in &supervisor.0.parts.runtimes {
            if !self.homes.iter().any(|(held, _)| held.id() == runtime.id()) {
                match supervisor.lock_home(runtime) {
                    Ok(Some(lock)) => self.homes.push((runtime.clone(), lock)),
                    Ok(None) => notes
                        .push(format!("STANDBY another warden is supervising {}", runtime.id())),
                    Err(error) => notes.push(format!("ERROR {error}")),
                }
            }
        }
        let runtimes: Vec<_> = self.homes.iter().map(|(runtime, _)| runtime.clone()).collect();
        if self.in_charge_of.borrow().len() != runtimes.len() {
            self.in_charge_of.send_replace(runtimes.clone());
        }
        self.watcher.watch(runtimes.iter().flat_map(|runtime| runtime.watch_folders()));
        let survey = supervisor.pass(&runtimes, &mut self.tasks).await?;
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
        let soonest = survey.chats.iter().filter_map(|chat| chat.decision.look_again).min();
        let wait = soonest.map_or(Duration::MAX, |at| between(supervisor.now(), at));
        Ok(wait.min(supervisor.settings().poll_interval))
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

/// File events only start a pass, so one that is lost costs no more than a tick of the timer.
struct Watcher {
    inner: Option<RecommendedWatcher>,
    folders: HashSet<PathBuf>,
    changed: Arc<Notify>,
}

impl Watcher {
    fn new() -> Self {
        let changed = Arc::new(Notify::new());
        let signal = changed.clone();
        let inner = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if event.as_ref().map_or(true, is_a_write) {
                signal.notify_one();
            }
        });
        let inner = inner.map_err(|error| {
            tracing::warn!("WATCH unavailable, so only the timer starts a pass: {error}")
        });
        Self { inner: inner.ok(), folders: HashSet::new(), changed }
    }

    fn watch(&mut self, folders: impl Iterator<Item = PathBuf>) {
        let Some(inner) = &mut self.inner else { return };
        self.folders.retain(|folder| folder.is_dir());
        for folder in folders {
            if !self.folders.contains(&folder)
                && inner.watch(&folder, RecursiveMode::NonRecursive).is_ok()
            {
                self.folders.insert(folder);
            }
        }
    }
}

/// Our own reading opens files and touches SQLite's shared memory, and must not start a pass.
fn is_a_write(event: &notify::Event) -> bool {
    let is_read =
        matches!(event.kind, EventKind::Access(_) | EventKind::Modify(ModifyKind::Metadata(_)));
    event.need_rescan()
        || !is_read && !event.paths.iter().all(|path| path.to_string_lossy().ends_with("-shm"))
}
