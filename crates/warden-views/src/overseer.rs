//! The overseer, which writes a small JSON status file about the gateways and the subagents, for an
//! agent's heartbeat to read.

use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use walkdir::{DirEntry, WalkDir};
use warden_config::{OverseerConfig, Setup};
use warden_core::time::to_the_second;
use warden_core::{Error, ErrorKind, Pulse, Result, Runtime, async_trait};
use warden_host::process::{Load, own_uid};
use warden_host::{Lock, blocking, files};
use warden_supervisor::{ChatReport, Job, Plan, Subagent, Supervisor, Timing};

/// Folders that are skipped when changed files are counted, because tools write to them on their
/// own.
const UNWATCHED: [&str; 5] = [".git", "node_modules", "target", ".venv", "__pycache__"];
/// The most directory entries that one search for changed files looks at.
const MOST_FILES: usize = 200_000;

/// Writes the status file, either for the `oversee` command or as a periodic job.
pub struct Overseer {
    /// The path of the status file.
    pub file: PathBuf,
    link: Option<PathBuf>,
    workdir: Option<PathBuf>,
    config: OverseerConfig,
    /// The number of cycles so far, and when the last one began.
    cycles: Mutex<(u64, Option<SystemTime>)>,
}

impl Overseer {
    /// Builds an overseer from the settings.
    pub fn new(setup: &Setup) -> Self {
        let config = setup.settings.config.overseer.clone();
        let env = &setup.settings.env;
        let workdir = (!config.workdir.is_empty()).then(|| env.expand(&config.workdir));
        let (file, link) = match config.file == OverseerConfig::USUAL_FILE {
            true => (
                setup.folders.state.join("overseer/status.json"),
                Some(OverseerConfig::USUAL_FILE.into()),
            ),
            false => (env.expand(&config.file), None),
        };
        Self { file, link, workdir, config, cycles: Mutex::default() }
    }

    /// Takes the lock that gives the right to write the status file. Returns `None` if another
    /// overseer holds it.
    pub fn claim(&self) -> Result<Option<Lock>> {
        let folder =
            self.file.parent().filter(|up| !up.as_os_str().is_empty()).unwrap_or(Path::new("."));
        files::create_folder(folder)?;
        // Check the owners first. In a shared folder, another user could have planted a symlink to
        // one of this user's files.
        let lock = self.file.with_added_extension("lock");
        [folder, &self.file, &lock].into_iter().try_for_each(|path| ensure_own(path, &[0]))?;
        Lock::try_take(&lock)
    }

    /// Checks the gateways, the subagents and the working folder once, writes the status file, and
    /// returns its content. The caller must hold the lock from `claim`.
    pub async fn cycle(&self, supervisor: &Supervisor) -> Result<Value> {
        let (cycle, last) = {
            let mut cycles = self.cycles.lock().unwrap_or_else(PoisonError::into_inner);
            cycles.0 += 1;
            (cycles.0, cycles.1.replace(SystemTime::now()))
        };
        let since = last
            .or(SystemTime::now().checked_sub(self.config.interval))
            .unwrap_or(SystemTime::UNIX_EPOCH);
        let workdir = self.workdir.clone();
        let changed =
            blocking(move || workdir.map(|folder| changed_files(&folder, since)).transpose());
        let changed = changed.await?.unwrap_or_default();
        let survey = supervisor.survey_changes().await?;
        let mut gateways = Vec::new();
        for runtime in supervisor.runtimes() {
            gateways.extend(gateway(&**runtime).await);
        }
        let details: Vec<_> = (survey.chats.iter())
            .flat_map(|chat| chat.subagents.iter().map(|one| self.subagent(one, chat, supervisor)))
            .collect();
        let status = json!({
            "timestamp": to_the_second(supervisor.now()),
            "cycle": cycle,
            "interval": self.config.interval.as_secs(),
            "max_stale": self.config.max_stale,
            "gateway": gateways.first().cloned().unwrap_or(json!({"health": {"alive": false}})),
            "gateways": gateways,
            "filesystem": {
                "workdir": self.workdir.as_ref().map(|folder| folder.to_string_lossy()),
                "changes_since_last": changed.len(),
                "recent_files": changed[..changed.len().min(10)],
            },
            "subagents": {"count": details.len(), "details": details},
            "problems": survey.problems,
        });
        files::write(&self.file, format!("{status:#}\n").as_bytes())?;
        self.link.iter().try_for_each(|link| link_privately(link, &self.file))?;
        Ok(status)
    }

    fn subagent(&self, subagent: &Subagent, chat: &ChatReport, supervisor: &Supervisor) -> Value {
        let stale = subagent.silence.as_secs() / self.config.interval.as_secs().max(1);
        let limits = supervisor.settings().limits_of(&chat.state.key.agent);
        let is_excused = subagent.in_tool_call && subagent.silence <= limits.stall_extension;
        let status = match stale {
            _ if stale >= self.config.max_stale && !is_excused => "stuck",
            0 => "active",
            1 => "idle",
            _ => "warning",
        };
        json!({
            "id": subagent.id,
            "label": subagent.label,
            "status": status,
            "stale": stale,
            "in_tool_call": subagent.in_tool_call,
            "last_progress": to_the_second(subagent.last_progress),
            "runtime": chat.runtime.kind(),
            "agent": chat.state.key.agent,
            "channel": chat.state.key.channel,
        })
    }
}

/// Fails if `path` exists and its owner is neither the current user nor one of the `trusted` user
/// ids.
fn ensure_own(path: &Path, trusted: &[u32]) -> Result<()> {
    match path.symlink_metadata().map(|found| found.uid()) {
        Ok(owner) if owner != own_uid() && !trusted.contains(&owner) => {
            let error = Error::new(ErrorKind::Refused, "it belongs to another user").at(path);
            Err(error
                .remedy("Choose another place with `session-warden config set overseer_file FILE`"))
        }
        _ => Ok(()),
    }
}

/// Makes `link` a symlink to `file`, after closing the link's folder to all other users.
fn link_privately(link: &Path, file: &Path) -> Result<()> {
    let folder = link.parent().unwrap_or(link);
    files::create_folder(folder)?;
    ensure_own(folder, &[])?;
    files::close_to_others(folder)?;
    let file = std::path::absolute(file).unwrap_or(file.into());
    if link.read_link().is_ok_and(|target| target == file) {
        return Ok(());
    }
    files::remove(link)?;
    symlink(file, link).map_err(|error| Error::io("create", link, &error))
}

async fn gateway(runtime: &dyn Runtime) -> Option<Value> {
    let pulse = runtime.gateway()?.pulse().await;
    let load = pulse.pid().and_then(Load::of);
    let health = json!({
        "alive": pulse != Pulse::Down,
        "responsive": matches!(pulse, Pulse::Up(_)),
        "cpu_seconds": load.map(|load| load.cpu.as_secs_f64()),
        "rss_mb": load.map(|load| load.memory >> 20),
        "threads": load.and_then(|load| load.threads),
    });
    Some(json!({"runtime": runtime.id(), "pid": pulse.pid(), "health": health}))
}

/// The files under `root` that were written after `since`, newest first. Links are not followed.
fn changed_files(root: &Path, since: SystemTime) -> Result<Vec<String>> {
    root.read_dir().map_err(|error| Error::io("open", root, &error))?;
    let is_watched = |entry: &DirEntry| {
        !entry.file_type().is_dir() || !UNWATCHED.iter().any(|name| entry.path().ends_with(name))
    };
    let entries = WalkDir::new(root).min_depth(1).into_iter().filter_entry(is_watched);
    let change = |entry: DirEntry| {
        let file = entry.metadata().ok().filter(|file| !file.is_dir())?;
        let name = entry.path().strip_prefix(root).ok()?.to_string_lossy().into_owned();
        Some((file.modified().ok().filter(|at| *at > since)?, name))
    };
    let mut changed: Vec<_> = entries.flatten().take(MOST_FILES).filter_map(change).collect();
    changed.sort();
    Ok(changed.into_iter().rev().map(|(_, name)| name).collect())
}

#[async_trait]
impl Job for Overseer {
    fn plan(&self) -> Plan {
        Plan::new("oversee", Timing::Every(self.config.interval), Duration::from_secs(300))
    }

    async fn run(&self, supervisor: &Supervisor) -> Result<String> {
        let Some(_claim) = self.claim()? else {
            return Ok("another `oversee` is already writing the file".into());
        };
        Ok(format!("{} subagents at work", self.cycle(supervisor).await?["subagents"]["count"]))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn an_open_folder_is_closed_and_what_was_planted_there_gives_way() {
        let top = tempfile::tempdir().unwrap();
        let [folder, link, file] =
            ["shared", "shared/status.json", "own.json"].map(|name| top.path().join(name));
        files::write(&link, b"planted").unwrap();
        files::write(&file, b"ours").unwrap();
        std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o777)).unwrap();
        link_privately(&link, &file).unwrap();
        assert_eq!(std::fs::read(link).unwrap(), b"ours");
        assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
    }
}
