//! The daily clean-up, which runs the supervisor's own clean-up, deletes the learning loop's old
//! quotes of chats, and trims the logs.

use std::path::PathBuf;
use std::time::Duration;

use warden_config::{LogFile, Setup};
use warden_core::time::between;
use warden_core::{Result, async_trait};
use warden_host::files;
use warden_supervisor::{Job, Plan, Supervisor, Timing};

/// How long to keep the fleet review's samples and the journals of interrupted runs, which quote
/// many chats.
const QUOTES_KEPT: Duration = Duration::from_hours(30 * 24);

/// The daily clean-up job.
pub struct Cleanup(pub Setup);

/// Returns the paths of the main log and of the other logs in the state folder.
pub(crate) fn logs(setup: &Setup) -> Vec<PathBuf> {
    let mut logs = files::list(&setup.folders.state).unwrap_or_default();
    let own = &setup.settings.log.path;
    logs.retain(|path| path != own && path.extension().is_some_and(|ending| ending == "log"));
    logs.into_iter().chain([own.clone()]).collect()
}

impl Cleanup {
    /// Cleans up, and returns a sentence for each change.
    pub async fn sweep(&self, supervisor: &Supervisor, dry_run: bool) -> Result<Vec<String>> {
        let mut done = supervisor.clean_up(dry_run).await?;
        let state = &self.0.folders.state;
        let now = supervisor.now();
        let is_old =
            |path: &PathBuf| files::modified(path).is_some_and(|at| between(at, now) > QUOTES_KEPT);
        for path in warden_learn::quoting_files(state, None)?.into_iter().filter(is_old) {
            (!dry_run).then(|| files::remove_all(&path)).transpose()?;
            done.push(format!("delete {}", path.display()));
        }
        for path in logs(&self.0) {
            done.extend(LogFile { path, ..self.0.settings.log }.trim(dry_run)?);
        }
        Ok(done)
    }

    /// Joins `changes` into the one-line result of a run of the job.
    pub fn summary(changes: &[String]) -> String {
        if changes.is_empty() { "nothing was due".into() } else { changes.join("; ") }
    }
}

#[async_trait]
impl Job for Cleanup {
    fn plan(&self) -> Plan {
        Plan::new("cleanup", Timing::Daily(3, 30), Duration::from_secs(1800))
    }

    async fn run(&self, supervisor: &Supervisor) -> Result<String> {
        self.sweep(supervisor, false).await.map(|changes| Self::summary(&changes))
    }
}
