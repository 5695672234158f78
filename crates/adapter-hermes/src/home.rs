use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use warden_core::{Env, Error, ErrorKind, Result, RuntimeId};
use warden_host::process::Identity;
use warden_host::{OwnCommand, files};

/// Where one Hermes agent keeps its files.
#[derive(Clone, Debug)]
pub struct Home {
    pub(crate) id: RuntimeId,
    pub(crate) agent: String,
    pub(crate) folder: PathBuf,
    pub(crate) env: Env,
    pub(crate) unit: Option<String>,
    pub(crate) program: Option<PathBuf>,
    pub(crate) hook_program: Option<PathBuf>,
    pub(crate) command: Option<OwnCommand>,
}

impl Home {
    /// The home in `folder`. The agent of `~/.hermes` is named `hermes`, that of `~/.hermes-ada` or
    /// of a profile `ada` is named `ada`, and any other after its folder.
    pub fn at(folder: impl Into<PathBuf>, env: &Env) -> Self {
        let folder = folder.into();
        let folder = std::path::absolute(&folder).unwrap_or(folder);
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let agent =
            name.strip_prefix(".hermes-").unwrap_or(name.trim_start_matches('.')).to_owned();
        let id = match folder.parent() {
            _ if folder == env.expand("~/.hermes") => "hermes".to_owned(),
            parent if parent == env.home() && name.starts_with(".hermes-") => {
                format!("hermes:{agent}")
            }
            Some(parent) if parent == env.expand("~/.hermes/profiles") => {
                format!("hermes:profiles/{agent}")
            }
            _ => format!("hermes:{}", folder.display()),
        };
        let id = RuntimeId::new(id);
        let env = env.clone();
        Self {
            id,
            agent,
            folder,
            env,
            unit: None,
            program: None,
            hook_program: None,
            command: None,
        }
    }

    /// Finds every home: `~/.hermes`, each `~/.hermes-<name>`, `HERMES_HOME`, and the profiles of
    /// each.
    pub fn discover(env: &Env) -> Vec<Self> {
        let named = |folder: PathBuf, prefix: &'static str| {
            let is_named = move |path: &PathBuf| {
                let name = path.file_name().and_then(|name| name.to_str()?.strip_prefix(prefix));
                name.is_some_and(is_profile_name)
            };
            files::list(&folder).unwrap_or_default().into_iter().filter(is_named)
        };
        let mut roots = Vec::from_iter(env.home().map(|home| home.join(".hermes")));
        roots.extend(env.home().into_iter().flat_map(|home| named(home.to_owned(), ".hermes-")));
        let chosen = env.path("HERMES_HOME");
        roots.extend(chosen.clone());

        let with_profiles =
            |root: PathBuf| [root.clone()].into_iter().chain(named(root.join("profiles"), ""));
        // `HERMES_HOME` is kept even if it is not a valid home, so that the mistake is reported.
        let is_home = |folder: &PathBuf| {
            Some(folder) == chosen.as_ref()
                || ["config.yaml", "state.db"].iter().any(|file| folder.join(file).exists())
        };
        let mut seen = HashSet::new();
        let folders = roots.into_iter().flat_map(with_profiles).filter(is_home);
        folders
            .filter(|folder| seen.insert(folder.canonicalize().unwrap_or_else(|_| folder.clone())))
            .map(|folder| Self::at(folder, env))
            .collect()
    }

    /// Sets the systemd unit of this home's gateway. `{agent}` in `unit` is replaced by the agent's
    /// name.
    #[must_use]
    pub fn with_unit(mut self, unit: &str) -> Self {
        self.unit = Some(unit.replace("{agent}", &self.agent));
        self
    }

    /// Sets the path of the `hermes` command, for when it is not on the `PATH`.
    #[must_use]
    pub fn with_program(mut self, program: impl Into<PathBuf>) -> Self {
        self.program = Some(program.into());
        self
    }

    /// Sets the program that an install registers as the hook. Hermes runs it with the arguments
    /// `hermes-hook` and the home's folder, and it must print the result of
    /// [`answer_hook`](crate::Hermes::answer_hook).
    #[must_use]
    pub fn with_hook_program(mut self, program: impl Into<PathBuf>) -> Self {
        self.hook_program = Some(program.into());
        self
    }

    pub(crate) fn ensure_agent(&self, agent: &str) -> Result<()> {
        let unknown = || Error::new(ErrorKind::NotFound, format!("Hermes has no agent {agent}"));
        (agent == self.agent).then_some(()).ok_or_else(unknown)
    }

    pub(crate) fn is_profile(&self) -> bool {
        self.folder.parent().is_some_and(|parent| parent.ends_with(Path::new("profiles")))
    }

    /// The home that this home is a profile of. Returns `None` if this is not a profile, or if it
    /// runs its own gateway.
    pub(crate) fn root(&self) -> Option<Self> {
        let own_gateway =
            || Identity::of(self.json("gateway.pid")["pid"].as_u64()?.try_into().ok()?);
        let may_be_served = self.is_profile() && own_gateway().is_none();
        let folder = self.folder.parent()?.parent().filter(|_| may_be_served)?;
        let program = self.program.clone();
        let hook_program = self.hook_program.clone();
        Some(Self { program, hook_program, ..Self::at(folder, &self.env) })
    }

    /// The JSON in this home's file `name`, or null if the file is missing or invalid.
    pub(crate) fn json(&self, name: &str) -> Value {
        let bytes = files::read(&self.folder.join(name)).ok().flatten();
        serde_json::from_slice(&bytes.unwrap_or_default()).unwrap_or_default()
    }

    /// The parent home, if this is a profile and the parent's gateway serves it.
    pub(crate) fn serving_home(&self) -> Option<Self> {
        let root = self.root()?;
        root.served_profiles().iter().any(|profile| profile.agent == self.agent).then_some(root)
    }

    /// The home that holds the files of this agent's gateway.
    pub(crate) fn gateway_home(&self) -> Self {
        self.serving_home().unwrap_or_else(|| self.clone())
    }

    /// The profiles that this home's gateway said it serves.
    pub(crate) fn served_profiles(&self) -> Vec<Self> {
        let state = self.json("gateway_state.json");
        let names = state["served_profiles"].as_array().into_iter().flatten();
        names.filter_map(|name| self.profile(name.as_str()?)).collect()
    }

    /// This home's profile `name`, if it exists and has a database.
    pub(crate) fn profile(&self, name: &str) -> Option<Self> {
        let folder = self.folder.join("profiles").join(name);
        (is_profile_name(name) && folder.join("state.db").exists())
            .then(|| Self::at(folder, &self.env))
    }

    /// Our folder inside the home. It holds locks, and the notes that we share with the hook.
    pub(crate) fn own_folder(&self) -> PathBuf {
        self.folder.join("session-warden")
    }
}

/// Whether `name` is a valid profile name by Hermes's own rule. This also excludes copies such as
/// `.hermes-ada.bak`.
fn is_profile_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}
