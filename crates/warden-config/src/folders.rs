use std::path::PathBuf;

use warden_core::{Env, Error, ErrorKind, Result};

const HOME_FILE: &str = "warden-home";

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
        let config = xdg("XDG_CONFIG_HOME", ".config");
        let noted = warden_host::files::read_text(&config.join(HOME_FILE))?;
        let noted = noted.map(|line| PathBuf::from(line.trim())).filter(|path| path.is_absolute());
        let chosen = env.path("WARDEN_HOME").or(noted);
        Ok(Self {
            config,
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

    /// The file whose line stands in for `WARDEN_HOME`.
    pub fn home_file(&self) -> PathBuf {
        self.config.join(HOME_FILE)
    }

    /// The file for tokens and keys.
    pub fn secrets_file(&self) -> PathBuf {
        self.config.join("secrets.env")
    }

    /// The folder of the user's systemd units.
    pub fn units_folder(&self) -> PathBuf {
        self.config.with_file_name("systemd").join("user")
    }

    /// The bash tool's settings.
    pub fn thresholds_file(&self) -> PathBuf {
        self.bash_home.join("config/thresholds.env")
    }

    /// A list such as `fleet-roster.tsv`.
    pub fn list(&self, name: &str) -> PathBuf {
        self.own_or_inherited(name, &format!("config/{name}"))
    }

    /// The folder of post-summary hooks.
    pub fn hooks(&self) -> PathBuf {
        self.own_or_inherited("hooks/post-summary", "hooks/post-summary")
    }

    /// What is beside `config.toml`, unless only the bash tool has it.
    fn own_or_inherited(&self, own: &str, inherited: &str) -> PathBuf {
        let own = self.config.join(own);
        let inherited = self.bash_home.join(inherited);
        if inherited.exists() && !own.exists() { inherited } else { own }
    }
}
