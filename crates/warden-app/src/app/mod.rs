//! The settings in force, and everything that is built from them.

mod frontend;
mod guards;
mod learning;
pub mod mcp_servers;
pub mod rate_guard;
mod runtimes;
mod services;
mod supervisors;

pub use frontend::Frontend;
pub use runtimes::HORIZON;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use warden_config::{Folders, Loaded, LogFile, Setup};
use warden_core::{Env, Error, ErrorKind, Problem, Result, Timestamp};
use warden_guard::Guard;
use warden_supervisor::Survey;

use crate::logging::{self, Destination};

/// One run of the program, with its settings.
#[derive(Clone)]
pub struct App {
    /// What the command line has given.
    pub frontend: Frontend,
    /// The environment, with what the settings files export.
    pub env: Env,
    /// Where our own files are.
    pub folders: Folders,
    /// The settings in force.
    pub settings: Loaded,
    /// If it is set, a person's sessions whose id starts with it are listed, however old they are.
    /// Otherwise the recent ones are.
    pub looks_back_for: Option<String>,
    /// Whether no gateway may be contacted.
    pub is_offline: bool,
    fixed_now: Option<Timestamp>,
}

impl App {
    /// Reads the settings. It fails if one of them is wrong.
    pub fn load(frontend: &Frontend, env: Env) -> Result<Self> {
        Self::load_in(frontend, env, None)
    }

    /// Reads the settings, with those of the `project` in this folder.
    pub fn load_in(frontend: &Frontend, env: Env, project: Option<&Path>) -> Result<Self> {
        Self::with(frontend, Folders::of(&env)?, &env, project)
    }

    fn with(
        frontend: &Frontend,
        folders: Folders,
        env: &Env,
        project: Option<&Path>,
    ) -> Result<Self> {
        let settings = warden_config::load(&frontend.catalog(), &folders, env, project)?;
        let fixed_now = env.get("WARDEN_NOW").map(|text| {
            let now =
                text.trim().parse().ok().and_then(|second| Timestamp::from_second(second).ok());
            now.ok_or_else(|| {
                Error::new(
                    ErrorKind::Invalid,
                    format!("WARDEN_NOW is {text:?}, and must be seconds since 1970"),
                )
            })
        });
        Ok(Self {
            frontend: frontend.clone(),
            fixed_now: fixed_now.transpose()?,
            env: settings.env.clone(),
            folders,
            settings,
            looks_back_for: None,
            is_offline: false,
        })
    }

    /// Reads the settings, or warns and uses the defaults. For commands that must always work, such as `uninstall`.
    pub fn load_anyhow(frontend: &Frontend, env: Env) -> Result<Self> {
        let (app, fault) = Self::load_or_default(frontend, env, None)?;
        fault
            .iter()
            .for_each(|fault| app.warn(&format!("the default settings are used, as {fault}")));
        Ok(app)
    }

    /// Reads as many of the settings as it can. Also returns what is wrong with the rest.
    pub fn load_or_default(
        frontend: &Frontend,
        env: Env,
        project: Option<&Path>,
    ) -> Result<(Self, Option<Error>)> {
        let folders = Folders::of(&env)?;
        let fault = match Self::with(frontend, folders.clone(), &env, project) {
            Ok(app) => return Ok((app, None)),
            Err(fault) => fault,
        };
        let app = Self::with(frontend, folders.clone(), &env, None).or_else(|_| {
            let nowhere = std::path::PathBuf::from("/nonexistent");
            let blind = Folders { config: nowhere.clone(), bash_home: nowhere, ..folders.clone() };
            let plain = env.iter().filter(|(name, _)| !name.starts_with("WARDEN_")).collect();
            let app = Self::with(frontend, blind.clone(), &env, None)
                .or_else(|_| Self::with(frontend, blind, &plain, None));
            app.map(|mut app| {
                // The settings that cannot be read may forbid these.
                let guard = &mut app.settings.config.guard;
                guard.git_checkpoints = false;
                guard.days_kept = 36_500;
                Self { folders, ..app }
            })
        });
        Ok((app?, Some(fault)))
    }

    /// Narrows supervision to `agent`, if one is given.
    pub fn only(mut self, agent: Option<String>) -> Self {
        if let Some(agent) = agent {
            self.settings.config.supervisor.agents = vec![agent];
        }
        self
    }

    /// Makes this a dry run if `dry_run` is set. The setting of that name does so too.
    pub fn dry(mut self, dry_run: bool) -> Self {
        self.settings.config.dry_run |= dry_run;
        self
    }

    /// Whether nothing may be changed.
    pub fn is_dry(&self) -> bool {
        self.settings.config.dry_run
    }

    /// The time, which `WARDEN_NOW` can fix.
    pub fn now(&self) -> Timestamp {
        self.clock()()
    }

    /// A function that returns [`now`](Self::now).
    pub fn clock(&self) -> impl Fn() -> Timestamp + Send + Sync + use<> {
        let fixed_now = self.fixed_now;
        move || fixed_now.unwrap_or_else(Timestamp::now)
    }

    /// This installation, for the tools that look after the machine.
    pub fn setup(&self) -> Setup {
        let guard = self.own_guard();
        Setup {
            folders: self.folders.clone(),
            settings: self.settings.clone(),
            program: self.program(),
            commands: (self.frontend.commands)(),
            plan_limits: Arc::new(move |now| Guard { now, ..guard.clone() }.plan()),
        }
    }

    /// The path by which others should run this program: its link on `PATH` if there is one, because
    /// that outlasts an update.
    pub fn own_program(&self) -> Option<PathBuf> {
        let real = std::env::current_exe().ok()?;
        let linked = warden_host::find_program("session-warden", &self.env);
        linked.filter(|link| link.canonicalize().is_ok_and(|to| to == real)).or(Some(real))
    }

    /// The program's path, or its bare name if the path is unknown.
    pub fn program(&self) -> PathBuf {
        self.own_program().unwrap_or_else(|| "session-warden".into())
    }

    /// The path in a setting, unless that is empty.
    pub fn path(&self, setting: &str) -> Option<PathBuf> {
        (!setting.is_empty()).then(|| self.env.expand(setting))
    }

    /// Writes a setting to `config.toml`, for later runs.
    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        warden_config::set(&self.settings.catalog, &self.folders.config_file(), key, value)
    }

    /// Shows the person a warning.
    pub fn warn(&self, message: &str) {
        (self.frontend.warn)(message);
    }

    /// From now on, writes the log to its file.
    pub fn start_log(&self) {
        self.log_to(Some(self.settings.log.clone()), false);
    }

    /// From now on, writes the log to `file` if there is one, and with `echo` shows it to the person.
    pub fn log_to(&self, file: Option<LogFile>, echo: bool) {
        logging::start(Destination {
            file,
            echo: echo.then_some(self.frontend.echo),
            warn: self.frontend.warn,
        });
    }

    /// Warns of `problems`, after adding one if no runtime was found.
    pub fn report_problems(&self, problems: &mut Vec<Problem>) {
        problems.extend(self.ensure_runtime().err().map(|error| Problem::new(None, &error)));
        problems.iter().for_each(|problem| self.warn(&problem.message));
    }

    /// Warns of each agent that the settings name and that has no chat.
    pub fn warn_of_unknown_agents(&self, survey: &Survey) {
        let named = &self.settings.config.supervisor.agents;
        warden_ops::doctor::agents_without_chats(survey, named)
            .for_each(|finding| self.warn(&finding));
    }

    /// Warns of the lines and variables that look like settings and have no effect.
    pub fn warn_of_remarks(&self) {
        let suspect = self.settings.remarks.iter().filter(|remark| remark.is_suspect);
        suspect.for_each(|remark| self.warn(&remark.to_string()));
    }
}

/// The folder that the command was started in.
pub fn here() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| Error::io("open", ".".as_ref(), &error))
}
