//! Installs `session-warden run` as a service under systemd, launchd or cron.

mod changes;
pub mod daemon;
mod definitions;
mod health;

use std::path::PathBuf;
use std::time::Duration;

use changes::Changes;
use definitions::{LABEL, SIGNATURE, ServiceSpec, cron_line};
use serde::{Deserialize, Serialize};
use warden_config::Setup;
use warden_core::{Error, ErrorKind, Result};
use warden_host::process::own_uid;
use warden_host::systemd::with_user_bus;
use warden_host::{Command, Output, files, find_program};

use crate::crontab::Crontab;

const UNIT: &str = "session-warden.service";
const DEADLINE: Duration = Duration::from_secs(120);

/// The service manager that starts the daemon and restarts it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "each is a program's name")]
pub enum Manager {
    Systemd,
    Launchd,
    Cron,
}

/// Runs `program`, which is `systemctl`, `loginctl` or `launchctl`.
pub async fn control(setup: &Setup, program: &str, words: &[&str]) -> Result<Output> {
    let env = with_user_bus(&setup.settings.env);
    let missing = || Error::new(ErrorKind::NotFound, format!("{program} is not on PATH"));
    let command = Command::new(&find_program(program, &env).ok_or_else(missing)?, &env);
    let output = command.args(words).run(DEADLINE).await?;
    output.succeeded(&format!("`{program} {}`", words.join(" ")))
}

/// Installs, checks, repairs and removes the service for one installation of session-warden.
pub struct Service<'a>(pub &'a Setup);

impl Service<'_> {
    fn file_of(&self, manager: Manager) -> PathBuf {
        match manager {
            Manager::Systemd => self.0.folders.units_folder().join(UNIT),
            Manager::Launchd => {
                self.0.settings.env.expand(&format!("~/Library/LaunchAgents/{LABEL}.plist"))
            }
            Manager::Cron => self.0.folders.state.join("start.sh"),
        }
    }

    fn wanted_file(&self) -> PathBuf {
        self.0.folders.state.join("service.json")
    }

    fn wanted(&self) -> Option<ServiceSpec> {
        files::read_json(&self.wanted_file())
    }

    /// Returns the manager that the service was installed with, or `None` if it is not installed.
    pub fn manager(&self) -> Option<Manager> {
        self.wanted().map(|wanted| wanted.manager)
    }

    pub(crate) fn installed_at(&self) -> Option<warden_core::Timestamp> {
        files::modified(&self.wanted_file())
    }

    /// Returns the manager that the service was installed with, or else the first of systemd,
    /// launchd and cron that is available.
    pub async fn choose_manager(&self) -> Result<Manager> {
        if let Some(manager) = self.manager() {
            Ok(manager)
        } else if control(self.0, "systemctl", &["--user", "show-environment"]).await.is_ok() {
            Ok(Manager::Systemd)
        } else if find_program("launchctl", &self.0.settings.env).is_some() {
            Ok(Manager::Launchd)
        } else {
            self.crontab().map(|_| Manager::Cron)
        }
    }

    fn crontab(&self) -> Result<Crontab<'_>> {
        Crontab::find(self.0).ok_or_else(|| {
            Error::new(
                ErrorKind::NotFound,
                "there is no systemd for this user, no launchd and no crontab",
            )
            .remedy("Install cron, or have `session-warden run` started in another way")
        })
    }

    /// Installs and starts the service, and returns a sentence for each change. It is safe to
    /// repeat.
    pub async fn install(&self, manager: Manager, dry_run: bool) -> Result<Vec<String>> {
        let wanted = ServiceSpec::of(self.0, manager)?;
        let mut changes = self.changes(dry_run);
        (!dry_run).then(|| files::make_private(&self.0.folders.state)).transpose()?;
        self.ensure_installed(&wanted, &mut changes).await?;
        for other in MANAGERS.into_iter().filter(|other| *other != manager) {
            self.remove(other, &mut changes).await?;
        }
        if !dry_run {
            files::write(&self.wanted_file(), serde_json::json!(wanted).to_string().as_bytes())?;
        }
        if daemon::is_outdated(&self.0.folders) {
            changes.made.extend(self.restart(dry_run).await?);
        }
        Ok(changes.made)
    }

    /// Restores whatever is missing from the installed service, and returns a sentence for each
    /// change.
    pub async fn repair(&self, dry_run: bool) -> Result<Vec<String>> {
        let mut changes = self.changes(dry_run);
        if let Some(wanted) = self.wanted().filter(|wanted| wanted.program.exists()) {
            self.ensure_installed(&wanted, &mut changes).await?;
        }
        Ok(changes.made)
    }

    /// Restarts the daemon through its service manager. Under cron it only stops the daemon, which
    /// cron then starts again.
    pub async fn restart(&self, dry_run: bool) -> Result<Vec<String>> {
        let mut changes = self.changes(dry_run);
        match self.manager() {
            Some(Manager::Systemd) => {
                changes.run("systemctl", &["--user", "restart", UNIT]).await?
            }
            Some(Manager::Launchd) => {
                changes.run("launchctl", &["kickstart", "-k", &launchd_target()]).await?
            }
            Some(Manager::Cron) => {
                let what =
                    "stop the daemon, for cron to start anew; if it does not, see that cron runs";
                changes.make(what.into(), daemon::stop(&self.0.folders)).await?;
            }
            None => {}
        }
        Ok(changes.made)
    }

    /// Stops the service, and removes what [`install`](Self::install) added and nothing else.
    pub async fn uninstall(&self, dry_run: bool) -> Result<Vec<String>> {
        let mut changes = self.changes(dry_run);
        for manager in MANAGERS {
            self.remove(manager, &mut changes).await?;
        }
        (!dry_run).then(|| files::remove(&self.wanted_file())).transpose()?;
        Ok(changes.made)
    }

    fn changes(&self, dry_run: bool) -> Changes<'_> {
        Changes { setup: self.0, dry_run, made: Vec::new() }
    }

    /// Makes the service match `wanted`: writes its definition if that differs, and has the manager
    /// enable and start it.
    async fn ensure_installed(
        &self,
        wanted: &ServiceSpec,
        changes: &mut Changes<'_>,
    ) -> Result<()> {
        let path = self.file_of(wanted.manager);
        let setup = self.0;
        let log = setup.folders.state.join("service.log");
        let text = wanted.definition(&log);
        let old = files::read_text(&path)?;
        let is_new = old.as_ref() != Some(&text);
        if is_new {
            if is_foreign(&path) {
                let error = Error::new(ErrorKind::Refused, "it is there, and we did not write it");
                return Err(error.at(&path).remedy(
                    "Move it away, or if it runs the bash tool, run `session-warden migrate`",
                ));
            } else if old.is_some() && old != self.wanted().map(|last| last.definition(&log)) {
                let keep = async { files::back_up(&path, "bak") };
                changes.make(format!("keep your edits in {}.bak", path.display()), keep).await?;
            }
            let write = async { files::write(&path, text.as_bytes()) };
            changes.make(format!("write {}", path.display()), write).await?;
        }
        match wanted.manager {
            Manager::Systemd => {
                if is_new {
                    changes.run("systemctl", &["--user", "daemon-reload"]).await?;
                }
                if control(setup, "systemctl", &["--user", "is-enabled", UNIT]).await.is_err() {
                    changes.run("systemctl", &["--user", "enable", UNIT]).await?;
                }
                if is_new
                    || control(setup, "systemctl", &["--user", "is-active", UNIT]).await.is_err()
                {
                    changes.run("systemctl", &["--user", "restart", UNIT]).await?;
                }
            }
            Manager::Launchd => {
                if is_new {
                    self.boot_out(changes).await?;
                }
                if is_new || !self.is_loaded().await {
                    let domain = format!("gui/{}", own_uid());
                    changes
                        .run("launchctl", &["bootstrap", &domain, &path.to_string_lossy()])
                        .await?;
                }
            }
            Manager::Cron => {
                changes.set_cron_line(&self.crontab()?, Some(cron_line(&path))).await?;
                if is_new && !changes.dry_run {
                    daemon::stop(&setup.folders).await?;
                }
            }
        }
        Ok(())
    }

    async fn is_loaded(&self) -> bool {
        control(self.0, "launchctl", &["print", &launchd_target()]).await.is_ok()
    }

    async fn boot_out(&self, changes: &mut Changes<'_>) -> Result<()> {
        match self.is_loaded().await {
            true => changes.run("launchctl", &["bootout", &launchd_target()]).await,
            false => Ok(()),
        }
    }

    async fn remove(&self, manager: Manager, changes: &mut Changes<'_>) -> Result<()> {
        let path = self.file_of(manager);
        match manager {
            _ if is_foreign(&path) || !path.exists() && self.manager() != Some(manager) => {
                return Ok(());
            }
            // If systemd cannot be reached, deleting the unit's files is enough.
            Manager::Systemd => {
                let link = path.with_file_name("default.target.wants").join(UNIT);
                if let Err(error) =
                    changes.run("systemctl", &["--user", "disable", "--now", UNIT]).await
                {
                    changes.made.push(format!("go on, though {error}"));
                    let _ = changes.run("systemctl", &["--user", "stop", UNIT]).await;
                }
                (!changes.dry_run).then(|| files::remove(&link)).transpose()?;
            }
            Manager::Launchd => self.boot_out(changes).await?,
            Manager::Cron => {
                changes.set_cron_line(&self.crontab()?, None).await?;
                changes.make("stop the daemon".into(), daemon::stop(&self.0.folders)).await?;
            }
        }
        changes.make(format!("delete {}", path.display()), async { files::remove(&path) }).await?;
        if manager == Manager::Systemd {
            let _ = changes.run("systemctl", &["--user", "daemon-reload"]).await;
        }
        Ok(())
    }
}

const MANAGERS: [Manager; 3] = [Manager::Systemd, Manager::Launchd, Manager::Cron];

/// Whether `path` holds a file that session-warden did not write.
fn is_foreign(path: &std::path::Path) -> bool {
    files::read(path)
        .ok()
        .flatten()
        .is_some_and(|content| !String::from_utf8_lossy(&content).contains(SIGNATURE))
}

fn launchd_target() -> String {
    format!("gui/{}/{LABEL}", own_uid())
}
