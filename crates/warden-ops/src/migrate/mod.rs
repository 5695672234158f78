//! Migration from the bash tool, session-warden's predecessor. It is planned first, journalled, and
//! reversible.

mod files;
mod journal;
mod pending;
mod schedule;

use std::fmt;
use std::path::PathBuf;

use warden_config::Setup;
use warden_core::{Error, ErrorKind, Result, RuntimeId, SessionKey};
use warden_supervisor::{Inheritance, Supervisor};

use crate::bash::bash_schedule;
use crate::service::{Manager, Service};

pub(crate) use files::is_forwarder;
pub use journal::{changes_to_undo, undo};

/// One change that a migration makes.
enum Step {
    Write {
        path: PathBuf,
        content: Vec<u8>,
        /// The file's permission bits, if it is executable.
        mode: Option<u32>,
        what: String,
    },
    /// Removes a file, and keeps a copy in the migration's backup folder.
    Retire(PathBuf),
    StopUnit(String),
    /// Unloads the launchd agent that this file defines.
    Unload(PathBuf),
    DropCronLines(Vec<Vec<u8>>),
    DisablePlugin(RuntimeId, &'static str),
    /// Takes over a chat's cooldown or unfinished recovery from the bash tool.
    Adopt(RuntimeId, SessionKey, Box<Inheritance>),
    InstallService(Manager),
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Write { path, what, .. } => write!(f, "write {}: {what}", path.display()),
            Self::Retire(path) => write!(f, "retire {}", path.display()),
            Self::StopUnit(unit) => write!(f, "stop {unit}"),
            Self::Unload(path) => write!(f, "unload {}", path.display()),
            Self::DropCronLines(lines) => {
                write!(f, "take out of the crontab:")?;
                lines
                    .iter()
                    .try_for_each(|line| write!(f, "\n    {}", String::from_utf8_lossy(line)))
            }
            Self::DisablePlugin(runtime, id) => write!(f, "turn off the plugin {id} in {runtime}"),
            Self::Adopt(_, chat, left) if left.handoff.is_some() => {
                write!(f, "finish the recovery of {chat}")
            }
            Self::Adopt(_, chat, _) => write!(f, "keep the cooldown of {chat}"),
            Self::InstallService(manager) => {
                write!(f, "install the service with {}", format!("{manager:?}").to_lowercase())
            }
        }
    }
}

/// The plan of a migration: every change that it would make.
#[derive(Default)]
pub struct Migration {
    steps: Vec<Step>,
    /// Notes for the user on what is not migrated or is left running, and why.
    pub notes: Vec<String>,
}

/// Returns the number of days after which the bash tool deletes archives, if the user has not yet
/// adopted that setting.
pub fn unadopted_retention(setup: &Setup) -> Option<&str> {
    setup.settings.unadopted_retention.as_deref()
}

impl Migration {
    /// Inspects the bash tool's files and schedule, and plans the migration. This changes nothing.
    pub async fn plan(
        setup: &Setup,
        supervisor: &Supervisor,
        adopts_retention: bool,
    ) -> Result<Self> {
        let schedule = bash_schedule(setup).await?;
        if schedule.is_empty()
            && !["config", "state", "bin"]
                .iter()
                .any(|name| setup.folders.bash_home.join(name).exists())
        {
            return Err(Error::new(ErrorKind::NotFound, "there is no bash session-warden")
                .at(&setup.folders.bash_home)
                .remedy("If it is elsewhere, name its folder in WARDEN_HOME"));
        }
        let mut migration = Self::default();
        let mut setup = setup.clone();
        if schedule::has_demoted(&setup) {
            setup.commands.retain(|command| command != "rate-guard");
            migration.notes.push("its rate guard has demoted a provider, and stays until it has restored that. Then run `migrate` again".into());
        }
        let setup = &setup;
        let mut scheduled = schedule::scheduled_jobs(&schedule);
        let jobs = supervisor.jobs()?;
        scheduled.retain(|name| {
            setup.has_command(name)
                && jobs.iter().any(|job| job.plan.name == *name && job.plan.needs_consent)
        });
        migration.plan_settings(setup, scheduled, adopts_retention)?;
        migration.plan_home(setup)?;
        migration.plan_copies(setup)?;
        // Stop the bash tool before taking over its queues, so that it does not work on them too.
        let takes_over =
            schedule::scheduled_jobs(&schedule).iter().any(|job| setup.has_command(job));
        migration.plan_retirement(setup, schedule);
        migration.plan_plugins(setup, supervisor)?;
        migration.plan_pending(setup, supervisor).await?;
        migration.plan_forwarders(setup)?;
        let service = Service(setup);
        // Check the journal too, because an earlier migration may have removed the bash tool's
        // schedule and then failed before installing the service.
        if service.manager().is_none() && (takes_over || journal::has_retired_schedule(setup)?) {
            migration.steps.push(Step::InstallService(service.choose_manager().await?));
        }
        Ok(migration)
    }

    /// Returns a sentence for each planned change.
    pub fn changes(&self) -> Vec<String> {
        self.steps.iter().map(ToString::to_string).collect()
    }

    /// Makes the planned changes. After an error, the migration can be planned and run again, or
    /// undone.
    pub async fn apply(self, setup: &Setup, supervisor: &Supervisor) -> Result<()> {
        let mut journal = journal::Journal::open(setup)?;
        for step in self.steps {
            let what = step.to_string();
            journal.apply(step, supervisor).await.map_err(|error| {
                Error::new(error.kind(), format!("cannot {what}: {error}")).remedy(
                    "Fix that and run `session-warden migrate` again, or go back with --undo",
                )
            })?;
        }
        journal.reload_units().await;
        Ok(())
    }
}
