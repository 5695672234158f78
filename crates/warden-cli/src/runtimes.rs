//! Finding the runtimes of this machine.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use adapter_hermes::Hermes;
use adapter_openclaw::OpenClaw;
use adapter_standalone::Standalone;
use warden_core::time::before;
use warden_core::{ArchiveFormat, Runtime};
use warden_host::OwnCommand;

use crate::app::App;

/// A session of a person's or of a single job drops out of sight once it has been quiet this long.
pub const HORIZON: Duration = Duration::from_secs(86_400);

/// The formats of the gateways' transcripts in an archive.
pub const ARCHIVE_FORMATS: [&dyn ArchiveFormat; 2] =
    [&adapter_hermes::Archived, &adapter_openclaw::Transcript];

impl App {
    pub fn runtimes(&self) -> Vec<Arc<dyn Runtime>> {
        let (gateways, mut all) = (self.openclaw(), Vec::<Arc<dyn Runtime>>::new());
        all.extend(gateways.iter().map(|gateway| Arc::new(gateway.clone()) as _));
        all.extend(self.hermes().map(|hermes| Arc::new(hermes) as _));
        all.extend(self.standalone(gateways).map(|standalone| Arc::new(standalone) as _));
        all
    }

    /// The path in a setting, unless that is empty.
    pub fn path(&self, setting: &str) -> Option<PathBuf> {
        (!setting.is_empty()).then(|| self.env.expand(setting))
    }

    pub fn openclaw(&self) -> Vec<OpenClaw> {
        use adapter_openclaw::Home;
        let (config, env) = (&self.settings.config, &self.env);
        let named = self.path(&config.openclaw_home).map(|state| vec![Home::at(state, env)]);
        let set_up = |home: Home| {
            let mut home = home
                .with_pools(config.unmanaged_agents.clone())
                .with_notices(config.fleet.quiet_limits, config.fleet.plain_errors);
            home = self
                .path(&config.claude_projects)
                .into_iter()
                .fold(home, Home::with_claude_projects);
            home = self.own_command().into_iter().fold(home, Home::with_command);
            OpenClaw::new(if self.is_offline { home.offline() } else { home })
        };
        named.unwrap_or_else(|| Home::discover(env)).into_iter().map(set_up).collect()
    }

    fn hermes(&self) -> impl Iterator<Item = Hermes> {
        use adapter_hermes::Home;
        let (config, env) = (&self.settings.config, &self.env);
        let homes = match &config.hermes_homes[..] {
            [] => Home::discover(env),
            named => named.iter().map(|folder| Home::at(env.expand(folder), env)).collect(),
        };
        homes.into_iter().map(|mut home| {
            if !config.hermes_unit.is_empty() {
                home = home.with_unit(&config.hermes_unit);
            }
            home = self.path(&config.hermes_bin).into_iter().fold(home, Home::with_program);
            home = self.own_command().into_iter().fold(home, Home::with_command);
            Hermes::new(self.own_program().into_iter().fold(home, Home::with_hook_program))
        })
    }

    /// The name on `PATH` if that is this program, because a link there outlasts an update.
    pub fn own_program(&self) -> Option<PathBuf> {
        let real = std::env::current_exe().ok()?;
        let linked = warden_host::find_program("session-warden", &self.env);
        linked.filter(|link| link.canonicalize().is_ok_and(|to| to == real)).or(Some(real))
    }

    fn own_command(&self) -> Option<OwnCommand> {
        let carried = warden_ops::service::CARRIED.into_iter();
        let env = carried.filter_map(|name| Some((name, self.env.get(name)?))).collect();
        Some(OwnCommand { program: self.own_program()?, env })
    }

    /// Claude Code's folders, with no means to change a session.
    pub fn claude_code(&self) -> Option<Standalone> {
        let (config, env) = (&self.settings.config, &self.env);
        let named = self.path(&config.claude_projects).map(|projects| vec![projects]);
        let cowork = if named.is_some() { Vec::new() } else { Standalone::discover_cowork(env) };
        let mut projects = named.unwrap_or_else(|| Standalone::discover(env));
        projects
            .extend(config.claude_config_dirs.iter().map(|root| env.expand(root).join("projects")));
        let is_there = !projects.is_empty() || !cowork.is_empty();
        is_there.then(|| Standalone::new(projects, env).with_cowork(cowork))
    }

    fn standalone(&self, gateways: Vec<OpenClaw>) -> Option<Standalone> {
        let config = &self.settings.config;
        let rules = self.path(&config.agent_path_map).unwrap_or_else(|| self.folders.path_rules());
        let guard = self.settings.guard(&self.folders, self.now());
        let mut standalone = self
            .claude_code()?
            .with_path_rules(rules)
            .with_reported_windows(move |session| guard.reported_window(session));
        if config.guard.enabled && config.guard.auto_rotate {
            standalone =
                standalone.rotating_in_tmux(self.folders.state.join("claude/chats"), self.guards());
        }
        for gateway in gateways {
            standalone =
                standalone.leaving_out(gateway.id().clone(), move || gateway.claude_footprint());
        }
        let clock = self.clock();
        let cutoff = move || before(clock(), HORIZON);
        Some(match &self.looks_back_for {
            Some(prefix) => standalone.with_id_prefix(prefix),
            None => standalone.active_since(cutoff),
        })
    }

    /// The chat whose tool is running us, as each runtime tells it, and its installation if that is needed.
    pub fn own_chat(&self) -> Option<(Option<String>, String)> {
        let given = |variable| self.env.get(variable).map(str::to_owned);
        // Every Hermes home uses the same keys.
        let of_hermes = given("HERMES_SESSION_KEY").map(|key| {
            let folder =
                self.env.path("HERMES_HOME").unwrap_or_else(|| self.env.expand("~/.hermes"));
            (Some(Hermes::new(adapter_hermes::Home::at(folder, &self.env)).id().to_string()), key)
        });
        let ids = ["HERMES_SESSION_ID", "OPENCLAW_MCP_SESSION_KEY", "CLAUDE_CODE_SESSION_ID"];
        of_hermes.or_else(|| Some((None, ids.into_iter().find_map(given)?)))
    }
}
