//! From the environment and the settings to a supervisor.

use std::path::Path;

use clap::CommandFactory;
use warden_core::{Env, Error, ErrorKind, Result, Timestamp};
use warden_guard::Checkpointing;
use warden_ops::cleanup::Cleanup;
use warden_ops::overseer::Overseer;
use warden_ops::settings::{self, Loaded};
use warden_ops::{Folders, Setup};
use warden_services::{AnthropicApi, ClaudeCli};
use warden_supervisor::{Builder, Storage, Supervisor, TimeZone};

use crate::args::Args;
use crate::output::warn;

#[derive(Clone)]
pub struct App {
    pub env: Env,
    pub folders: Folders,
    pub settings: Loaded,
    /// The start of the ids of a person's sessions that are listed however long they have been
    /// quiet. With `None`, the recent ones are listed instead.
    pub looks_back_for: Option<String>,
    /// Whether no gateway may be contacted.
    pub is_offline: bool,
    fixed_now: Option<Timestamp>,
}

impl App {
    pub fn load(env: Env) -> Result<Self> {
        Self::load_in(env, None)
    }

    /// With the settings of the project in this folder too.
    pub fn load_in(env: Env, project: Option<&Path>) -> Result<Self> {
        Self::with(Folders::of(&env)?, &env, project)
    }

    fn with(folders: Folders, env: &Env, project: Option<&Path>) -> Result<Self> {
        let settings = settings::load_in(&folders, env, project)?;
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
            fixed_now: fixed_now.transpose()?,
            env: settings.env.clone(),
            folders,
            settings,
            looks_back_for: None,
            is_offline: false,
        })
    }

    /// With the default settings if the user's cannot be read, for the commands that are a way out.
    pub fn load_anyhow(env: Env) -> Result<Self> {
        let (app, fault) = Self::load_or_default(env, None)?;
        fault.iter().for_each(|fault| warn(&format!("the default settings are used, as {fault}")));
        Ok(app)
    }

    /// With as many of the settings as can be read, and what is wrong with the rest.
    pub fn load_or_default(env: Env, project: Option<&Path>) -> Result<(Self, Option<Error>)> {
        let folders = Folders::of(&env)?;
        let fault = match Self::with(folders.clone(), &env, project) {
            Ok(app) => return Ok((app, None)),
            Err(fault) => fault,
        };
        let app = Self::with(folders.clone(), &env, None).or_else(|_| {
            let nowhere = std::path::PathBuf::from("/nonexistent");
            let blind = Folders { config: nowhere.clone(), bash_home: nowhere, ..folders.clone() };
            let plain = env.iter().filter(|(name, _)| !name.starts_with("WARDEN_")).collect();
            let app =
                Self::with(blind.clone(), &env, None).or_else(|_| Self::with(blind, &plain, None));
            app.map(|mut app| {
                // The settings that cannot be read may forbid these.
                let guard = &mut app.settings.config.guard;
                (guard.git_checkpoints, guard.days_kept) = (false, 36_500);
                Self { folders, ..app }
            })
        });
        Ok((app?, Some(fault)))
    }

    /// A supervisor that knows the runtimes, even if its store is damaged.
    pub fn supervisor_anyhow(&self) -> Result<Supervisor> {
        self.builder().build().or_else(|_| self.builder().store(Storage::Memory).build())
    }

    /// Narrows supervision to `agent`, if one is given.
    pub fn only(mut self, agent: Option<String>) -> Self {
        if let Some(agent) = agent {
            self.settings.config.supervisor.agents = vec![agent];
        }
        self
    }

    pub fn dry(mut self, dry_run: bool) -> Self {
        self.settings.config.dry_run |= dry_run;
        self
    }

    pub fn is_dry(&self) -> bool {
        self.settings.config.dry_run
    }

    pub fn now(&self) -> Timestamp {
        self.clock()()
    }

    pub fn clock(&self) -> impl Fn() -> Timestamp + Send + Sync + use<> {
        let fixed_now = self.fixed_now;
        move || fixed_now.unwrap_or_else(Timestamp::now)
    }

    /// Finding nothing is not health.
    pub fn ensure_runtime(&self) -> Result<()> {
        if !self.runtimes().is_empty() {
            return Ok(());
        }
        let error = Error::new(
            ErrorKind::NotFound,
            "no OpenClaw, Hermes or Claude Code was found in ~/.openclaw, ~/.hermes or ~/.claude",
        );
        Err(error.remedy("Set OPENCLAW_STATE_DIR, HERMES_HOME or CLAUDE_CONFIG_DIR, or try `session-warden demo`"))
    }

    pub fn setup(&self) -> Setup {
        let commands =
            Args::command().get_subcommands().map(|command| command.get_name().into()).collect();
        let program = self.own_program().unwrap_or_else(|| "session-warden".into());
        Setup { folders: self.folders.clone(), settings: self.settings.clone(), program, commands }
    }

    /// Tells of the lines and variables that may have been meant as settings, and are none.
    pub fn warn_of_remarks(&self) {
        let suspect = self.settings.remarks.iter().filter(|remark| remark.is_suspect);
        suspect.for_each(|remark| warn(&remark.to_string()));
    }

    fn with_upkeep(&self, builder: Builder) -> Builder {
        let builder = builder
            .job(self.doctor())
            .job(Cleanup(self.setup()))
            .job(Overseer::new(&self.setup()))
            .job(Checkpointing(self.guards().now()));
        self.notifiers()
            .into_iter()
            .fold(self.with_learning(self.with_fleet_jobs(builder)), Builder::boxed_notifier)
    }

    /// A supervisor that only looks, and knows the jobs and the notifiers.
    pub fn inspector(&self) -> Result<Supervisor> {
        self.with_upkeep(self.judging()).read_only().build()
    }

    /// The same, and it keeps what it has read for the next time.
    pub fn reporter(&self) -> Result<Supervisor> {
        self.with_upkeep(self.judging()).build()
    }

    fn builder(&self) -> Builder {
        let builder = Supervisor::builder()
            .store(Storage::Folder(self.folders.state.clone()))
            .settings(self.settings.config.supervisor.clone())
            .hooked_handoffs(self.guards())
            .time_zone(TimeZone::system())
            .clock(self.clock());
        self.runtimes().into_iter().fold(builder, Builder::shared_runtime)
    }

    /// A verdict can depend on whether there is a model. One that is set up wrongly counts as none.
    fn judging(&self) -> Builder {
        self.with_model(self.builder()).unwrap_or_else(|_| self.builder())
    }

    /// A supervisor that only looks.
    pub fn observer(&self) -> Result<Supervisor> {
        self.judging().read_only().build()
    }

    /// A supervisor for `recall`, which changes nothing but its index.
    pub fn searcher(&self) -> Result<Supervisor> {
        self.builder().read_only().build()
    }

    /// A supervisor for the ledger, which needs no model.
    pub fn meter(&self) -> Result<Supervisor> {
        self.builder().build()
    }

    /// A supervisor that acts.
    pub fn supervisor(&self) -> Result<Supervisor> {
        let builder = self.with_model(self.with_upkeep(self.builder()).env(self.env.clone()))?;
        let builder = self.discord_history().into_iter().fold(builder, Builder::chat_service);
        let prometheus =
            Some(&self.settings.config.burn_prometheus_url).filter(|url| !url.is_empty());
        let builder = prometheus
            .map(|url| warden_services::Prometheus::new(url))
            .into_iter()
            .fold(builder, Builder::hosts);
        // A slip in that file must not stop the supervising.
        let prices = warden_ops::prices::load(&self.folders)
            .map_err(|fault| warn(&format!("the built-in prices are used, as {fault}")));
        let builder = prices.into_iter().fold(builder, Builder::prices);
        #[cfg(feature = "crash-points")]
        let builder = match self.env.get("WARDEN_CRASH_AT").map(str::to_owned) {
            None => builder,
            Some(point) => builder.on_step(move |step, moment| {
                if format!("{moment:?}-{step:?}") == point {
                    std::process::abort();
                }
            }),
        };
        builder.build()
    }

    fn with_model(&self, builder: Builder) -> Result<Builder> {
        let config = &self.settings.config;
        let setting = |own: &str, variable| {
            Some(own).filter(|own| !own.is_empty()).or(self.env.get(variable)).map(str::to_owned)
        };
        match (config.summary_model.as_str(), config.summary_provider.as_str()) {
            ("none", _) => Ok(builder),
            (model, "api") => {
                let missing = || {
                    Error::new(ErrorKind::Invalid, "summary_provider is api, and there is no key")
                        .remedy("Put WARDEN_ANTHROPIC_API_KEY in secrets.env, beside config.toml")
                };
                let key =
                    setting(&config.anthropic_api_key, "ANTHROPIC_API_KEY").ok_or_else(missing)?;
                let url = setting(&config.anthropic_base_url, "ANTHROPIC_BASE_URL");
                Ok(builder.model(AnthropicApi::new(
                    url.as_deref().unwrap_or("https://api.anthropic.com"),
                    &key,
                    model,
                )))
            }
            (model, _) => {
                let is_named = ["summary_model", "summary_provider"].iter().any(|key| {
                    self.settings.get(key).is_ok_and(|setting| setting.source != "default")
                });
                let builder = if is_named { builder } else { builder.summaries_on_chats_models() };
                let claude = ClaudeCli::find(model, &self.env).into_iter();
                let claude =
                    claude.map(|own| if is_named { own } else { own.for_its_own_provider() });
                Ok(claude.fold(builder, Builder::model))
            }
        }
    }
}
