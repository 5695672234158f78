use std::path::{Path, PathBuf};
use std::time::Duration;

use warden_core::text::shell_word;
use warden_core::{Env, RuntimeId};
use warden_host::{OwnCommand, files};

use crate::config::Config;

/// The variables by which OpenClaw finds its state.
pub(crate) const LOCATION_VARIABLES: [&str; 5] =
    ["HOME", "OPENCLAW_HOME", "OPENCLAW_STATE_DIR", "OPENCLAW_PROFILE", "OPENCLAW_CONFIG_PATH"];

/// Where one installation of OpenClaw keeps its files.
#[derive(Clone, Debug)]
pub struct Home {
    pub(crate) id: RuntimeId,
    pub(crate) state: PathBuf,
    pub(crate) config: PathBuf,
    pub(crate) claude_projects: PathBuf,
    pub(crate) profile: Option<String>,
    pub(crate) env: Env,
    /// Whether the gateway is taken to be stopped, and is never contacted.
    pub(crate) offline: bool,
    pub(crate) pools: Vec<String>,
    /// The plugin's settings for notices: the least time between two limit notices in one chat, and
    /// whether to reword raw errors in plain language.
    pub(crate) notices: Option<(Duration, bool)>,
    /// How the plugin runs session-warden, for its `recall` tool and for clicks on a card.
    pub(crate) command: Option<OwnCommand>,
}

impl Home {
    /// The installation whose state folder is `state`.
    pub fn at(state: impl Into<PathBuf>, env: &Env) -> Self {
        let state = state.into();
        let name = state.file_name().and_then(|name| name.to_str()?.strip_prefix(".openclaw-"));
        let claude = env.path("CLAUDE_CONFIG_DIR").unwrap_or_else(|| env.expand("~/.claude"));
        Self {
            id: RuntimeId::new(name.map_or("openclaw".into(), |name| format!("openclaw:{name}"))),
            config: env.path("OPENCLAW_CONFIG_PATH").unwrap_or_else(|| state.join("openclaw.json")),
            claude_projects: claude.join("projects"),
            profile: name.map(str::to_owned),
            env: env.clone(),
            offline: false,
            notices: None,
            command: None,
            pools: ["claude", "claude-code", "main"].map(Into::into).into(),
            state,
        }
    }

    /// Finds the installation that `env` selects, as OpenClaw would, or else the default one and
    /// every profile. A profile with the same port as another is taken for a copy and left out,
    /// unless its gateway is running.
    pub fn discover(env: &Env) -> Vec<Self> {
        let Some(selected) = Self::state_for(env) else { return Vec::new() };
        let named = LOCATION_VARIABLES[2..].iter().any(|name| env.get(name).is_some());
        let siblings = selected.parent().filter(|_| !named).and_then(|home| files::list(home).ok());
        let profiles = siblings.into_iter().flatten().map(|state| Self::at(state, env));

        let mut homes =
            Vec::from_iter((named || selected.is_dir()).then(|| Self::at(selected, env)));
        let port = |home: &Self| Config::load(home).unwrap_or_default().port(&Env::default());
        for profile in profiles.filter(|home| home.profile.is_some() && home.config.is_file()) {
            let is_copy = homes.iter().any(|home| port(home) == port(&profile));
            if !is_copy || crate::gateway::holds_lock(&profile) {
                homes.push(profile);
            }
        }
        homes
    }

    /// The state folder of an OpenClaw that runs in `env`.
    pub(crate) fn state_for(env: &Env) -> Option<PathBuf> {
        env.path("OPENCLAW_STATE_DIR").or_else(|| {
            let home = env.path("OPENCLAW_HOME").or_else(|| env.home().map(Path::to_owned))?;
            Some(match env.get("OPENCLAW_PROFILE") {
                None | Some("default") => home.join(".openclaw"),
                Some(profile) => home.join(format!(".openclaw-{profile}")),
            })
        })
    }

    /// Whether this is the installation that an `openclaw` command in our environment would use.
    pub(crate) fn is_selected(&self) -> bool {
        Self::state_for(&self.env).is_some_and(|state| state == self.state)
    }

    /// Reads Claude Code's transcripts from this `projects` folder.
    #[must_use]
    pub fn with_claude_projects(mut self, projects: impl Into<PathBuf>) -> Self {
        self.claude_projects = projects.into();
        self
    }

    /// Treats these agents as OpenClaw's own pools of subagents, which are not supervised unless
    /// the config declares them.
    #[must_use]
    pub fn with_pools(mut self, agents: Vec<String>) -> Self {
        self.pools = agents;
        self
    }

    /// The `openclaw` command as a person types it for this installation.
    pub(crate) fn command_line(&self, rest: &str) -> String {
        let profile = self.profile.as_ref().map(|name| format!(" --profile {}", shell_word(name)));
        format!("openclaw{} {rest}", profile.unwrap_or_default())
    }

    /// Our folder inside OpenClaw's state folder. It holds locks, published handoffs and our device
    /// key.
    pub(crate) fn own_folder(&self) -> PathBuf {
        self.state.join("session-warden")
    }

    /// Resolves a path from the config. `~` means `OPENCLAW_HOME` if that is set, and a relative
    /// path starts at the state folder.
    pub(crate) fn resolve(&self, path: &str) -> PathBuf {
        let expanded = match (self.env.path("OPENCLAW_HOME"), Path::new(path).strip_prefix("~")) {
            (Some(home), Ok(rest)) => home.join(rest),
            _ => self.env.expand(path),
        };
        self.state.join(expanded)
    }
}
