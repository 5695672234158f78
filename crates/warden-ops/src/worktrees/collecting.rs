//! Removes the worktrees whose work is safely stored elsewhere, and reports those that seem
//! forgotten.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::text::shell_word;
use warden_core::time::{between, roughly};
use warden_core::{Check, Result, Timestamp, async_trait};
use warden_host::process::{ProcessTable, ThisMachine};
use warden_host::{Lock, blocking, files};
use warden_supervisor::{Job, Plan, Supervisor, Timing};

use super::work_state::Measure;
use super::{WorkState, Worktree, Worktrees};

const LAST_SWEEP: &str = "worktrees.json";

/// The result of one sweep of the worktrees: what it removed, or would remove, and what it left.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Swept {
    /// The worktrees that were removed, each with the reason.
    pub removed: Vec<(PathBuf, String)>,
    /// The worktrees that need a person's attention, each with the reason.
    pub stale: Vec<(PathBuf, String)>,
    /// How many worktrees remain.
    pub left: u64,
    /// The total size of the remaining worktrees, in bytes.
    pub bytes: u64,
}

impl fmt::Display for Swept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} removed, {} left, {} of them in need of a person",
            self.removed.len(),
            self.left,
            self.stale.len()
        )
    }
}

impl Worktrees {
    /// Removes the worktrees that are due for removal, and reports on the rest. A dry run removes
    /// nothing.
    pub fn sweep(&self, now: Timestamp, dry_run: bool) -> Result<Swept> {
        let mut swept = Swept::default();
        let dry_run = dry_run || self.settings.dry_run;
        for worktree in self.list()? {
            let Measure { bytes, changed, .. } = Measure::of(&worktree.path);
            let is_left = self
                .sweep_one(&worktree, changed, now, dry_run, &mut swept)
                .unwrap_or_else(|fault| {
                    swept.stale.push((worktree.path, fault.to_string()));
                    true
                });
            swept.left += u64::from(is_left);
            swept.bytes += bytes * u64::from(is_left);
        }
        let file = self.state.join(LAST_SWEEP);
        if !dry_run && (swept.left > 0 || file.exists()) {
            files::write(&file, &files::to_json(&swept))?;
        }
        Ok(swept)
    }

    /// Removes `worktree` if it is due, and records a removed or stale worktree in `swept`. Returns
    /// whether the worktree remains.
    fn sweep_one(
        &self,
        worktree: &Worktree,
        changed: Option<Timestamp>,
        now: Timestamp,
        dry_run: bool,
        swept: &mut Swept,
    ) -> Result<bool> {
        let _alone = Lock::take_folder(&self.registry())?;
        let settings = &self.settings;
        let path = &worktree.path;
        let work_state = self.work_state(path)?;
        let age = between(worktree.created, now);
        if work_state == WorkState::Missing && !path.exists() {
            return (!dry_run).then(|| files::remove(&worktree.entry)).transpose().map(|_| false);
        }
        let quiet = changed.max(files::modified(&worktree.entry)).map(|at| between(at, now));
        let is_active =
            quiet.is_some_and(|quiet| quiet < Duration::from_mins(settings.active_minutes));
        let is_old = age >= Duration::from_hours(settings.clean_hours);
        let mut trouble = (work_state != WorkState::Clean).then(|| format!("it is {work_state}"));
        let why = match work_state {
            WorkState::Dirty | WorkState::Unfinished | WorkState::Nested | WorkState::Missing => {
                None
            }
            _ if !self.is_merged(path)? => {
                (work_state == WorkState::Clean && is_old).then_some("pushed")
            }
            _ if self.has_committed(path)? => Some("merged"),
            _ if self.irreplaceable_in(path)?.is_empty() => is_old.then_some("unused"),
            _ => {
                trouble = Some("all its work is in ignored files".into());
                None
            }
        };
        match why {
            _ if is_active => {}
            Some(why) if !is_in_use(path) => {
                let mut why = why.to_owned();
                if !dry_run {
                    if let Some(folder) = self.remove(path)? {
                        why += &format!("; its ignored files are in {}", folder.display());
                    }
                    tracing::info!("WORKTREE removed {} reason={why}", path.display());
                }
                swept.removed.push((path.clone(), why));
                return Ok(false);
            }
            None if age >= Duration::from_hours(24 * settings.stale_days) => {
                let stale = |trouble| (path.clone(), format!("{trouble} after {}", roughly(age)));
                swept.stale.extend(trouble.map(stale));
            }
            _ => {}
        }
        Ok(true)
    }

    /// Returns the doctor's checks of the worktrees, based on the saved result of the last sweep.
    pub(crate) fn checks(&self) -> Vec<Check> {
        let last: Swept = files::read_json(&self.state.join(LAST_SWEEP)).unwrap_or_default();
        let stale = last.stale.iter().filter(|(path, _)| path.exists()).map(|(path, why)| {
            let fix = format!("session-warden wt done {}", shell_word(&path.to_string_lossy()));
            Check::warn("worktrees", format!("{}: {why}", path.display()), fix)
        });
        let finding = format!("there are {}, in {} MB", last.left, last.bytes >> 20);
        let whole = match last.left > self.settings.warn_count
            || last.bytes >> 20 > self.settings.warn_mb
        {
            true => Check::warn("worktrees", finding, "session-warden wt list"),
            false => Check::ok("worktrees", finding),
        };
        let folder = self.set_aside_folder();
        let count = files::list(&folder).unwrap_or_default().len();
        let aside = (count > 0).then(|| {
            let place = folder.display();
            Check::ok(
                "worktrees",
                format!("{place} has {count} folders of files that were set aside"),
            )
        });
        (last.left > 0).then_some(whole).into_iter().chain(stale).chain(aside).collect()
    }
}

/// Whether any process has its working directory inside `path`. File times are not enough, because
/// an agent can think for a long time without changing a file.
fn is_in_use(path: &Path) -> bool {
    let real = path.canonicalize().unwrap_or(path.into());
    let all = ThisMachine.find(&[""], &[]);
    all.into_iter().flatten().any(|process| process.cwd.is_some_and(|cwd| cwd.starts_with(&real)))
}

/// The periodic job that sweeps the worktrees.
pub struct Collector(pub Worktrees);

#[async_trait]
impl Job for Collector {
    fn plan(&self) -> Plan {
        Plan::new("reap-worktrees", Timing::Every(Duration::from_mins(15)), Duration::from_mins(30))
    }

    async fn run(&self, supervisor: &Supervisor) -> Result<String> {
        let worktrees = self.0.clone();
        let now = supervisor.now();
        Ok(blocking(move || worktrees.sweep(now, false)).await?.to_string())
    }
}
