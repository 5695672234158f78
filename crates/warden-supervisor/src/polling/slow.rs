//! Lets slow work on one runtime continue in the background, so that the other runtimes need not
//! wait.
//!
//! An adapter's blocking call cannot be cancelled, so no second call is started while the first is
//! still running.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};
use warden_core::time::roughly;
use warden_core::{Error, ErrorKind, Result, RuntimeId};

/// How long a daemon's loop waits for one runtime before it turns to the next.
pub const DAEMON_PATIENCE: Duration = Duration::from_secs(5);
/// How long work on one runtime may take before it is reported as an error. The first read of a
/// large history takes minutes.
pub const OVERDUE: Duration = Duration::from_secs(600);

/// The unfinished background tasks of one loop or command, at most one for each runtime.
pub struct BackgroundTasks<T> {
    patience: Duration,
    unfinished: HashMap<RuntimeId, (Instant, JoinHandle<T>)>,
}

impl<T: Send + 'static> BackgroundTasks<T> {
    pub fn new(patience: Duration) -> Self {
        Self { patience, unfinished: HashMap::new() }
    }

    /// Starts `work`, unless earlier work on `runtime` is still unfinished, and returns the result
    /// of whichever is running. Returns `None` if that work outlasts `patience`, and fails once it
    /// has run for `OVERDUE`.
    pub async fn run(
        &mut self,
        runtime: &RuntimeId,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<Option<T>> {
        let (since, task) = self
            .unfinished
            .entry(runtime.clone())
            .or_insert_with(|| (Instant::now(), tokio::spawn(work)));
        let Ok(ended) = timeout(self.patience.saturating_sub(since.elapsed()), task).await else {
            let cause = format!(
                "reading {runtime} has not ended after {}, so its chats are not supervised",
                roughly(OVERDUE)
            );
            let overdue = Error::new(ErrorKind::Timeout, cause)
                .remedy("Check the disk that its files are on");
            return if since.elapsed() < OVERDUE { Ok(None) } else { Err(overdue) };
        };
        self.unfinished.remove(runtime);
        let broke = |panic| Error::new(ErrorKind::Io, format!("reading {runtime} failed: {panic}"));
        ended.map(Some).map_err(broke)
    }

    /// How long the newest unfinished task has been running, which is a reasonable time to wait
    /// before checking again.
    pub fn wait(&self) -> Option<Duration> {
        self.unfinished.values().map(|(since, _)| since.elapsed()).min()
    }
}

impl<T> Drop for BackgroundTasks<T> {
    fn drop(&mut self) {
        self.unfinished.values().for_each(|(_, task)| task.abort());
    }
}
