//! `App`: the loaded settings, and the methods that build runtimes, supervisors, guards and
//! services from them.

pub mod accounts;
pub mod find;
mod frontend;
mod guards;
mod learning;
pub mod matching;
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

/// The context that a command runs in: the settings, the environment, the folders and the frontend.
#[derive(Clone)]
pub struct App {
    /// The kinds of runtime and the output callbacks that the command line supplies.
    pub frontend: Frontend,
    /// The process's environment, plus the variables that the settings files export.
    pub env: Env,
    /// The folders that hold session-warden's own settings and state.
    pub folders: Folders,
    /// The settings in force.
    /// They take several kilobytes, and copying them from frame to frame would slow each hook down.
    pub settings: Box<Loaded>,
    /// A session id prefix. If it is set, a person's own sessions are listed if their id starts
    /// with it, however old they are. If it is `None`, the recent ones are listed.
    pub looks_back_for: Option<String>,
    /// If true, no gateway is contacted, and neither GBrain nor Discord's message history is used.
    pub is_offline: bool,
    fixed_now: Option<Timestamp>,
}

impl App {
    /// Loads the settings. It fails if any setting is invalid.
    pub fn load(frontend: &Frontend, env: Env) -> Result<Self> {
        Self::load_in(frontend, env, None)
    }

    /// Like `load`, but also applies the settings of the project in the folder `project`.
    pub fn load_in(frontend: &Frontend, env: Env, project: Option<&Path>) -> Result<Self> {
        Self::with(frontend, Folders::of(&env)?, &env, project)
    }

    fn with(
        frontend: &Frontend,
        folders: Folders,
        env: &Env,
        project: Option<&Path>,
    ) -> Result<Self> {
        let settings = Box::new(warden_config::load(&frontend.catalog(), &folders, env, project)?);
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

    /// Like `load`, but an invalid setting causes a warning and a fallback to the defaults. It is
    /// for commands that must always work, such as `uninstall`.
    pub fn load_anyhow(frontend: &Frontend, env: Env) -> Result<Self> {
        let (app, fault) = Self::load_or_default(frontend, env, None)?;
        fault
            .iter()
            .for_each(|fault| app.warn(&format!("the default settings are used, because {fault}")));
        Ok(app)
    }

    /// Loads the settings, leaving out sources until the rest are valid: first the project's
    /// settings, then the settings files, then the `WARDEN_` variables. Also returns the error that
    /// made it leave any out.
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
                // The unreadable settings may forbid git checkpoints or keep files for longer, so
                // make no checkpoints and expire nothing.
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

    /// Turns on dry-run mode if `dry_run` is true. It never turns off a dry run that the settings
    /// ask for.
    pub fn dry(mut self, dry_run: bool) -> Self {
        self.settings.config.dry_run |= dry_run;
        self
    }

    /// Whether this is a dry run, in which nothing may be changed.
    pub fn is_dry(&self) -> bool {
        self.settings.config.dry_run
    }

    /// The current time, or the fixed time in `WARDEN_NOW` if that is set.
    pub fn now(&self) -> Timestamp {
        self.clock()()
    }

    /// A function that returns [`now`](Self::now).
    pub fn clock(&self) -> impl Fn() -> Timestamp + Send + Sync + use<> {
        let fixed_now = self.fixed_now;
        move || fixed_now.unwrap_or_else(Timestamp::now)
    }

    /// Describes this installation of session-warden for `warden-ops` and `warden-views`, which
    /// cannot use an `App`.
    pub fn setup(&self) -> Setup {
        let guard = self.own_guard();
        Setup {
            folders: self.folders.clone(),
            settings: Loaded::clone(&self.settings),
            program: self.program(),
            commands: (self.frontend.commands)(),
            plan_limits: Arc::new(move |now| Guard { now, ..guard.clone() }.plan()),
        }
    }

    /// The path that hooks and services should use to run this program. A link to it on `PATH` is
    /// preferred, because the link stays valid after an update.
    pub fn own_program(&self) -> Option<PathBuf> {
        let real = std::env::current_exe().ok()?;
        let linked = warden_host::find_program("session-warden", &self.env);
        linked.filter(|link| link.canonicalize().is_ok_and(|to| to == real)).or(Some(real))
    }

    /// Like `own_program`, but falls back to the bare name `session-warden`.
    pub fn program(&self) -> PathBuf {
        self.own_program().unwrap_or_else(|| "session-warden".into())
    }

    /// Expands the value of a setting into a path. Returns `None` if the value is empty.
    pub fn path(&self, setting: &str) -> Option<PathBuf> {
        (!setting.is_empty()).then(|| self.env.expand(setting))
    }

    /// Writes a setting to `config.toml`. It takes effect in later runs, and not in this `App`.
    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        warden_config::set(&self.settings.catalog, &self.folders.config_file(), key, value)
    }

    /// Shows the person a warning.
    pub fn warn(&self, message: &str) {
        (self.frontend.warn)(message);
    }

    /// Starts writing log events to the log file.
    pub fn start_log(&self) {
        self.log_to(Some(self.settings.log.clone()), false);
    }

    /// Starts writing log events to `file`, if one is given. With `echo`, they are also shown to
    /// the user.
    pub fn log_to(&self, file: Option<LogFile>, echo: bool) {
        logging::start(Destination {
            file,
            echo: echo.then_some(self.frontend.echo),
            warn: self.frontend.warn,
        });
    }

    /// Shows each of `problems` as a warning. If no runtime was found, that is first added to the
    /// list.
    pub fn report_problems(&self, problems: &mut Vec<Problem>) {
        problems.extend(self.ensure_runtime().err().map(|error| Problem::new(None, &error)));
        problems.iter().for_each(|problem| self.warn(&problem.message));
    }

    /// Warns about each agent that is named in the settings but has no chat in `survey`.
    pub fn warn_of_unknown_agents(&self, survey: &Survey) {
        let named = &self.settings.config.supervisor.agents;
        warden_ops::doctor::agents_without_chats(survey, named)
            .for_each(|finding| self.warn(&finding));
    }

    /// Warns about config lines and environment variables that look like settings but have no
    /// effect.
    pub fn warn_of_remarks(&self) {
        let suspect = self.settings.remarks.iter().filter(|remark| remark.is_suspect);
        suspect.for_each(|remark| self.warn(&remark.to_string()));
    }
}

/// The folder that the command was started in.
pub fn here() -> Result<PathBuf> {
    std::env::current_dir().map_err(|error| Error::io("open", ".".as_ref(), &error))
}
