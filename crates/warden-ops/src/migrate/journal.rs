//! Applies the steps of a migration, and records how to undo each one before making it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warden_config::Setup;
use warden_core::text::stable_hash;
use warden_core::{Error, ErrorKind, Result, RuntimeId, SessionKey};
use warden_host::{Lock, files};
use warden_supervisor::Supervisor;

use super::Step;
use crate::crontab::{self, Crontab};
use crate::service::{Service, control};

/// A change that a migration made, with what is needed to undo it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Undo {
    /// A change to the file at `path`. `kept` is the backup of the original, if there was one, and
    /// `wrote` is the hash of the content that the migration wrote, if any.
    File {
        path: PathBuf,
        kept: Option<PathBuf>,
        wrote: Option<u64>,
    },
    Unit(String),
    Agent(PathBuf),
    Crontab {
        before: Vec<u8>,
        lines: Vec<Vec<u8>>,
    },
    Plugin(RuntimeId, String),
    Wakes(RuntimeId, SessionKey),
    Service,
}

pub struct Journal<'a> {
    setup: &'a Setup,
    folder: PathBuf,
    entries: Vec<Undo>,
    _alone: Option<Lock>,
}

impl<'a> Journal<'a> {
    fn read(setup: &'a Setup, _alone: Option<Lock>) -> Result<Self> {
        let folder = setup.folders.state.join("migration");
        let path = folder.join("journal.json");
        let entries = files::read(&path)?.map(|json| serde_json::from_slice(&json)).transpose();
        let entries = entries
            .map_err(|error| Error::invalid(&path, format!("it cannot be read: {error}")))?;
        Ok(Self { setup, folder, entries: entries.unwrap_or_default(), _alone })
    }

    pub fn open(setup: &'a Setup) -> Result<Self> {
        let busy = || Error::new(ErrorKind::Busy, "another migration is under way");
        let lock =
            Lock::try_take(&setup.folders.state.join("locks/migration"))?.ok_or_else(busy)?;
        Self::read(setup, Some(lock))
    }

    fn save(&self) -> Result<()> {
        let json = serde_json::to_vec(&self.entries)
            .map_err(|error| Error::invalid(&self.folder, error))?;
        files::write(&self.folder.join("journal.json"), &json).map(drop)
    }

    fn note(&mut self, entry: Undo) -> Result<()> {
        self.entries.push(entry);
        self.save()
    }

    /// Backs up the file at `path`, if there is one, and records how to restore it. `wrote` is the
    /// hash of the content that is about to replace it.
    fn keep(&mut self, path: &Path, wrote: Option<u64>) -> Result<()> {
        let name =
            format!("{}-{}", self.entries.len(), path.file_name().unwrap_or_default().display());
        let kept = path.symlink_metadata().is_ok().then(|| self.folder.join(name));
        kept.iter().try_for_each(|kept| files::copy_exactly(path, kept))?;
        self.note(Undo::File { path: path.to_owned(), kept, wrote })
    }

    fn crontab(&self) -> Result<Crontab<'a>> {
        Crontab::find(self.setup)
            .ok_or_else(|| Error::new(ErrorKind::NotFound, "crontab is not on PATH"))
    }

    pub(super) async fn apply(&mut self, step: Step, supervisor: &Supervisor) -> Result<()> {
        let setup = self.setup;
        match step {
            Step::Write { path, content, mode, .. } => {
                let is_program = mode.is_some();
                // A settings file may be a symlink into someone's dotfiles. Write to its target, so
                // that the link is preserved.
                let path = path.canonicalize().ok().filter(|_| !is_program).unwrap_or(path);
                self.keep(&path, Some(stable_hash(&content)))?;
                if path.canonicalize().ok() == setup.folders.secrets_file().canonicalize().ok() {
                    files::close_to_others(&path)?;
                }
                match mode {
                    Some(mode) => files::replace(&path, &content, mode),
                    None => files::write(&path, &content).map(drop),
                }
            }
            Step::Retire(path) => {
                self.keep(&path, None).and_then(|()| files::remove(&path)).map(drop)
            }
            // A failure to stop the unit is only a warning. Its files are removed next, so it will
            // not be started again.
            Step::StopUnit(unit) => {
                self.note(Undo::Unit(unit.clone()))?;
                warn_of(control(setup, "systemctl", &["--user", "stop", &unit]).await);
                Ok(())
            }
            Step::Unload(path) => {
                self.note(Undo::Agent(path.clone()))?;
                warn_of(control(setup, "launchctl", &["unload", &path.to_string_lossy()]).await);
                Ok(())
            }
            Step::DropCronLines(lines) => {
                let crontab = self.crontab()?;
                let before = self.crontab()?.read().await?;
                let rest = without(&before, &lines);
                self.note(Undo::Crontab { before, lines })?;
                crontab.write(rest).await
            }
            Step::DisablePlugin(runtime, id) => {
                self.note(Undo::Plugin(runtime.clone(), id.into()))?;
                switch_plugin(supervisor, &runtime, id, false)
            }
            Step::Adopt(runtime, chat, left) => {
                if left.handoff.is_some() {
                    self.note(Undo::Wakes(runtime.clone(), chat.clone()))?;
                }
                supervisor.adopt(&runtime, &chat, *left).await
            }
            Step::InstallService(manager) => {
                self.note(Undo::Service)?;
                self.reload_units().await;
                Service(setup).install(manager, false).await.map(drop)
            }
        }
    }

    pub async fn reload_units(&self) {
        let units = self.setup.folders.units_folder();
        if self
            .entries
            .iter()
            .any(|entry| matches!(entry, Undo::File { path, .. } if path.starts_with(&units)))
        {
            warn_of(control(self.setup, "systemctl", &["--user", "daemon-reload"]).await);
        }
    }

    async fn take_back(&self, entry: &Undo, supervisor: &Supervisor) -> Result<()> {
        match entry {
            Undo::File { path, kept, wrote } => {
                let present = fingerprint(path)?;
                let old = kept.as_deref().map(fingerprint).transpose()?.flatten();
                if present.is_some() && present != *wrote && present != old {
                    let copy = files::back_up_anew(path, "after-migration")?.unwrap_or_default();
                    tracing::warn!(
                        "{} was edited since, and that is kept in {}",
                        path.display(),
                        copy.display()
                    );
                }
                match kept {
                    Some(kept) => files::copy_exactly(kept, path),
                    // Also remove the parent folder if it is empty, because an empty hooks folder
                    // would hide the bash tool's hooks.
                    None => {
                        files::remove(path).map(|_| drop(path.parent().map(std::fs::remove_dir)))
                    }
                }
            }
            Undo::Unit(unit) => {
                warn_of(control(self.setup, "systemctl", &["--user", "daemon-reload"]).await);
                warn_of(control(self.setup, "systemctl", &["--user", "start", unit]).await);
                Ok(())
            }
            Undo::Agent(path) => {
                warn_of(control(self.setup, "launchctl", &["load", &path.to_string_lossy()]).await);
                Ok(())
            }
            Undo::Crontab { before, lines } => {
                let rest = without(&self.crontab()?.read().await?, lines);
                self.crontab()?.write(crontab::put_back(&rest, before, lines)).await
            }
            Undo::Plugin(runtime, id) => switch_plugin(supervisor, runtime, id, true),
            Undo::Wakes(runtime, chat) => supervisor.disown(runtime, chat),
            Undo::Service => Service(self.setup).uninstall(false).await.map(drop),
        }
    }
}

pub fn has_retired_schedule(setup: &Setup) -> Result<bool> {
    let is_schedule =
        |entry: &Undo| matches!(entry, Undo::Crontab { .. } | Undo::Unit(_) | Undo::Agent(_));
    Ok(Journal::read(setup, None)?.entries.iter().any(is_schedule))
}

/// Returns a sentence for each change that [`undo`] would make.
pub fn changes_to_undo(setup: &Setup) -> Result<Vec<String>> {
    let describe = |entry: &Undo| match entry {
        Undo::File { path, kept: Some(_), .. } => format!("put {} back", path.display()),
        Undo::File { path, .. } => format!("delete {}", path.display()),
        Undo::Unit(unit) => format!("start {unit}"),
        Undo::Agent(path) => format!("load {}", path.display()),
        Undo::Crontab { lines, .. } => format!("put {} lines back into the crontab", lines.len()),
        Undo::Plugin(runtime, id) => format!("turn on the plugin {id} in {runtime}"),
        Undo::Wakes(_, chat) => format!("leave the recovery of {chat} to the bash tool"),
        Undo::Service => "uninstall the service".into(),
    };
    Ok(Journal::read(setup, None)?.entries.iter().rev().map(describe).collect())
}

/// Undoes the changes of all migrations so far, last change first.
pub async fn undo(setup: &Setup, supervisor: &Supervisor) -> Result<()> {
    let mut journal = Journal::open(setup)?;
    while let Some(entry) = journal.entries.last() {
        journal.take_back(entry, supervisor).await?;
        if let Some(Undo::File { kept: Some(kept), .. }) = journal.entries.pop() {
            journal.save().and_then(|()| files::remove(&kept))?;
        }
        journal.save()?;
    }
    Ok(())
}

fn without(content: &[u8], lines: &[Vec<u8>]) -> Vec<u8> {
    crontab::split(content, |line| {
        lines.iter().any(|own| String::from_utf8_lossy(own).trim() == line)
    })
    .1
}

fn switch_plugin(supervisor: &Supervisor, runtime: &RuntimeId, id: &str, on: bool) -> Result<()> {
    let found = supervisor.runtimes().iter().find(|known| known.id() == runtime);
    found
        .and_then(|runtime| runtime.wiring())
        .map_or(Ok(()), |wiring| wiring.switch_plugin(id, on, false).map(drop))
}

fn warn_of<T>(outcome: Result<T>) {
    outcome.err().iter().for_each(|error| tracing::warn!("{error}"));
}

/// Returns a hash of the file at `path`, or `None` if there is none. A symlink is hashed by its
/// target path, because the backup of a relative link does not resolve from the backup folder.
fn fingerprint(path: &Path) -> Result<Option<u64>> {
    Ok(match path.read_link() {
        Ok(target) => Some(stable_hash(target.as_os_str().as_encoded_bytes())),
        Err(_) => files::read(path)?.map(|content| stable_hash(&content)),
    })
}
