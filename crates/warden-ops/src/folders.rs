use std::path::PathBuf;

use warden_core::{Env, Error, ErrorKind, Result};

/// Where session-warden keeps its own files.
#[derive(Clone, Debug)]
pub struct Folders {
    /// `config.toml` and `secrets.env`.
    pub config: PathBuf,
    /// The store, the log, archives and handoffs.
    pub state: PathBuf,
    /// The bash tool's home, from which `config/thresholds.env` and `hooks/` are still read.
    pub bash_home: PathBuf,
}

impl Folders {
    /// The folders that `env` implies.
    pub fn of(env: &Env) -> Result<Self> {
        let homeless = || {
            Error::new(ErrorKind::Invalid, "HOME is not set")
                .remedy("Set it to the agents' home folder")
        };
        let home = env.home().ok_or_else(homeless)?;
        let xdg = |variable, default| {
            let base = env.path(variable).filter(|path| path.is_absolute());
            base.unwrap_or_else(|| home.join(default)).join("session-warden")
        };
        let chosen = env.path("WARDEN_HOME");
        Ok(Self {
            config: xdg("XDG_CONFIG_HOME", ".config"),
            state: chosen
                .as_ref()
                .map_or_else(|| xdg("XDG_STATE_HOME", ".local/state"), |home| home.join("state")),
            bash_home: chosen.unwrap_or_else(|| home.join("session-warden")),
        })
    }

    /// The file that `config set` writes.
    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    /// The user's own prices.
    pub fn prices_file(&self) -> PathBuf {
        self.config.join("prices.json")
    }

    /// The bash tool's `agent-paths.env` if there is one, or else ours.
    pub fn path_rules(&self) -> PathBuf {
        let inherited =
            Some(self.bash_home.join("config/agent-paths.env")).filter(|file| file.exists());
        inherited.unwrap_or_else(|| self.config.join("agent-paths.env"))
    }

    /// The bash tool's folder of hooks if there is one, or else ours.
    pub fn hooks(&self) -> PathBuf {
        let inherited =
            Some(self.bash_home.join("hooks/post-summary")).filter(|folder| folder.is_dir());
        inherited.unwrap_or_else(|| self.config.join("hooks/post-summary"))
    }
}
