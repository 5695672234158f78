use std::path::PathBuf;

use warden_core::{Env, Error, ErrorKind, Result};

const HOME_FILE: &str = "warden-home";

/// Where session-warden keeps its own files.
#[derive(Clone, Debug)]
pub struct Folders {
    /// The folder for `config.toml` and `secrets.env`.
    pub config: PathBuf,
    /// The folder for the store, the log, archives and handoffs.
    pub state: PathBuf,
    /// The bash tool's home, from which `config/thresholds.env` and `hooks/` are still read.
    pub bash_home: PathBuf,
}

impl Folders {
    /// Works out the folders from `HOME`, the XDG variables, and `WARDEN_HOME` or the file that
    /// stands in for it.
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

    /// The file with the user's own model prices.
    pub fn prices_file(&self) -> PathBuf {
        self.config.join("prices.json")
    }

    /// The file that holds the path to use when `WARDEN_HOME` is not set.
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

    /// The bash tool's settings file, `thresholds.env`.
    pub fn thresholds_file(&self) -> PathBuf {
        self.bash_home.join("config/thresholds.env")
    }

    /// The path of the list file `name`, such as `fleet-roster.tsv`. It is beside `config.toml`,
    /// unless only the bash tool has that file.
    pub fn list(&self, name: &str) -> PathBuf {
        self.own_or_inherited(name, &format!("config/{name}"))
    }

    /// The folder of post-summary hooks.
    pub fn hooks(&self) -> PathBuf {
        self.own_or_inherited("hooks/post-summary", "hooks/post-summary")
    }

    /// The path `own` in the config folder, unless that is missing and `inherited` exists in the
    /// bash tool's home.
    fn own_or_inherited(&self, own: &str, inherited: &str) -> PathBuf {
        let own = self.config.join(own);
        let inherited = self.bash_home.join(inherited);
        if inherited.exists() && !own.exists() { inherited } else { own }
    }
}
