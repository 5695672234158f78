//! Builds supervisors from the settings. There are several variants, so that each command gets only
//! the parts and the write access that it needs.

use warden_core::{Error, ErrorKind, Result, Timestamp};
use warden_ops::cleanup::Cleanup;
use warden_ops::worktrees::{Collector, Worktrees};
use warden_services::{AnthropicApi, ClaudeCli};
use warden_supervisor::{Builder, Metered, Storage, Supervisor, TimeZone};
use warden_views::board::Board;
use warden_views::overseer::Overseer;

use super::App;
use super::mcp_servers::McpServersJob;
use super::rate_guard::RateGuardJob;

impl App {
    /// A basic supervisor that falls back to an in-memory store if the real one cannot be opened.
    pub fn supervisor_anyhow(&self) -> Result<Supervisor> {
        self.builder().build().or_else(|_| self.builder().store(Storage::Memory).build())
    }

    /// Adds all periodic jobs, the knowledge stores and the notifiers to `builder`.
    fn with_jobs_and_notifiers(&self, builder: Builder) -> Builder {
        let setup = self.setup();
        let builder = builder
            .plans(self.clone())
            .job(self.doctor())
            .job(Cleanup(setup.clone()))
            .job(Overseer::new(&setup))
            .job(self.checkpointing())
            .job(RateGuardJob(self.clone()));
        let builder = (self.frontend.add_jobs)(self, builder)
            .job(Collector(Worktrees::of(&setup)))
            .job(McpServersJob(self.clone()))
            .job(Board { setup, is_private: false });
        self.notifiers().into_iter().fold(self.with_learning(builder), Builder::boxed_notifier)
    }

    /// Starts logging to the log file, and builds the full supervisor.
    pub fn logged_supervisor(&self) -> Result<Supervisor> {
        self.start_log();
        self.supervisor()
    }

    /// The full supervisor, or a read-only one in a dry run.
    pub fn supervisor_unless_dry(&self) -> Result<Supervisor> {
        if self.is_dry() { self.observer() } else { self.supervisor() }
    }

    /// Brings the token ledger up to date for the time from `since` on, and shows a progress bar
    /// meanwhile.
    pub fn catch_up(&self, supervisor: &Supervisor, since: Timestamp) -> Result<Metered> {
        supervisor.meter(since, (self.frontend.progress_bar)())
    }

    /// A read-only supervisor that has the jobs and the notifiers registered, so that it can report
    /// on them.
    pub fn inspector(&self) -> Result<Supervisor> {
        self.with_jobs_and_notifiers(self.judging()).read_only().build()
    }

    /// Like [`inspector`](Self::inspector), but it can write to the store, so what it reads is
    /// saved for the next run.
    pub fn reporter(&self) -> Result<Supervisor> {
        self.with_jobs_and_notifiers(self.judging()).build()
    }

    fn builder(&self) -> Builder {
        let builder = Supervisor::builder()
            .store(Storage::Folder(self.folders.state.clone()))
            .settings(self.settings.config.supervisor.clone())
            .hooked_handoffs(self.hooked_handoffs())
            .time_zone(TimeZone::system())
            .clock(self.clock());
        self.runtimes().into_iter().fold(builder, Builder::shared_runtime)
    }

    /// A builder with the summary model added, because a verdict can depend on whether there is a
    /// model. A misconfigured model is left out.
    fn judging(&self) -> Builder {
        self.with_model(self.builder()).unwrap_or_else(|_| self.builder())
    }

    /// A read-only supervisor without jobs or notifiers, for judging chats and reading the history.
    pub fn observer(&self) -> Result<Supervisor> {
        self.judging().read_only().build()
    }

    /// A read-only supervisor for `recall`. It writes only to the search index.
    pub fn searcher(&self) -> Result<Supervisor> {
        self.builder().read_only().build()
    }

    /// A supervisor that can write to the store but has no model, jobs or notifiers. That is enough
    /// for work such as updating the ledger.
    pub fn meter(&self) -> Result<Supervisor> {
        self.builder().build()
    }

    /// The full supervisor, which can act on chats. It has the summary model, the jobs and the
    /// notifiers.
    pub fn supervisor(&self) -> Result<Supervisor> {
        let builder =
            self.with_model(self.with_jobs_and_notifiers(self.builder()).env(self.env.clone()))?;
        let builder = self.discord_history().into_iter().fold(builder, Builder::chat_service);
        let prometheus =
            Some(&self.settings.config.burn_prometheus_url).filter(|url| !url.is_empty());
        let builder = prometheus
            .map(|url| warden_services::Prometheus::new(url))
            .into_iter()
            .fold(builder, Builder::hosts);
        // A mistake in the prices file must not stop supervision.
        let prices = warden_config::prices::load(&self.folders)
            .map_err(|fault| self.warn(&format!("the built-in prices are used, because {fault}")));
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

    /// Adds the model that writes summaries, as `summary_model` and `summary_provider` choose it.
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
