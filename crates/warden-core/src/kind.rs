//! How the command line finds a runtime on a machine, and what it tells people about it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::{ArchiveFormat, Consent, Env, Hooks, Runtime, RuntimeId, Timestamp};

/// One program that runs agents, such as a gateway or a coding tool. A machine can have several
/// installations of it, and each of them is a [`Runtime`].
pub trait RuntimeKind: Sync {
    /// Its names, its settings and its environment variables.
    fn info(&self) -> KindInfo;

    /// Its installations on this machine. This is called often, so it should read little.
    fn discover(&self, discovery: &Discovery) -> Vec<Arc<dyn Runtime>>;

    /// The chat whose tool has started this process, if `env` shows that it is a chat of this kind.
    fn calling_chat(&self, _env: &Env) -> Option<CallingChat> {
        None
    }

    /// The protocol of its hooks, if it runs session-warden as a hook.
    fn hooks(&self) -> Option<&dyn Hooks> {
        None
    }

    /// The reader of its archived transcripts, which `extract` uses without any installation.
    fn archive_format(&self) -> Option<&'static dyn ArchiveFormat> {
        None
    }
}

/// Fixed facts about a [`RuntimeKind`]. Text that is left empty is left out of messages.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct KindInfo {
    /// What [`RuntimeId::kind`] returns for its installations.
    pub id: &'static str,
    /// Its name in messages.
    pub name: &'static str,
    /// Its name in `session-warden install NAME`. Its hooks keep their files in a folder of this name.
    pub install_name: &'static str,
    /// Whether its sessions are a person's own. Those are never paused.
    pub is_personal: bool,
    /// The folders in which it is looked for, the usual one first.
    pub folders: &'static [&'static str],
    /// The environment variable that names another folder.
    pub folder_variable: &'static str,
    /// The key of the setting that names another folder.
    pub folder_setting: &'static str,
    /// The settings that it adds to session-warden's own.
    pub settings: &'static [KindSetting],
    /// The environment variables that the service needs to find it. None may hold a secret.
    pub service_variables: &'static [&'static str],
    /// Environment variables that show that a process was started by this runtime. In such a
    /// process the hooks of other kinds do nothing, because the session is not a person's own.
    pub child_variables: &'static [&'static str],
    /// The folder for daily notes that belong to no agent. It may start with `~`.
    pub notes_folder: &'static str,
    /// Tells a person how to go back to an earlier session. The session's id is appended.
    pub how_to_resume: &'static str,
    /// The command that adds an agent to its config. The agent's name is appended.
    pub declare_command: &'static str,
    /// The command that repairs its files.
    pub repair_command: &'static str,
}

impl KindInfo {
    /// The facts of a kind that has only an `id` and a `name`.
    pub fn new(id: &'static str, name: &'static str) -> Self {
        Self { id, name, install_name: id, ..Self::default() }
    }
}

/// A setting that a [`RuntimeKind`] declares. People set it like any other.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct KindSetting {
    /// Its key in `config.toml`. Its environment variable is the key in capitals, after `WARDEN_`.
    pub key: &'static str,
    /// The type of its value.
    pub value_type: ValueType,
    /// Its default, as a person would write it.
    pub default: &'static str,
    /// A sentence that says what it does.
    pub about: &'static str,
    /// The key of the setting in front of which it is listed. Without one it is listed last.
    pub listed_before: Option<&'static str>,
}

impl KindSetting {
    /// A setting whose default is empty, zero or off.
    pub const fn new(key: &'static str, value_type: ValueType, about: &'static str) -> Self {
        Self { key, value_type, default: "", about, listed_before: None }
    }

    /// Gives the setting another default.
    #[must_use]
    pub const fn with_default(self, default: &'static str) -> Self {
        Self { default, ..self }
    }

    /// Lists the setting in front of the one with this `key`.
    #[must_use]
    pub const fn before(self, key: &'static str) -> Self {
        Self { listed_before: Some(key), ..self }
    }
}

/// What a [`KindSetting`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueType {
    /// A text, such as a name or a path.
    Text,
    /// A list of words.
    Words,
    /// A list of paths, which can hold spaces.
    Paths,
    /// On or off.
    Switch,
    /// A length of time.
    Seconds,
}

/// The values of the kinds' settings, by key. A key that is missing is empty, zero or off.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct KindSettings {
    /// The values of type [`ValueType::Text`].
    pub texts: BTreeMap<&'static str, String>,
    /// The values of type [`ValueType::Words`] or [`ValueType::Paths`].
    pub lists: BTreeMap<&'static str, Vec<String>>,
    /// The values of type [`ValueType::Switch`].
    pub switches: BTreeMap<&'static str, bool>,
    /// The values of type [`ValueType::Seconds`].
    pub durations: BTreeMap<&'static str, Duration>,
}

impl KindSettings {
    /// The text under `key`, unless it is empty.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.texts.get(key).map(String::as_str).filter(|text| !text.is_empty())
    }

    /// The text under `key` as a path, with a leading `~` expanded.
    pub fn path(&self, key: &str, env: &Env) -> Option<PathBuf> {
        self.text(key).map(|text| env.expand(text))
    }

    /// The words or paths under `key`.
    pub fn list(&self, key: &str) -> &[String] {
        self.lists.get(key).map_or(&[], Vec::as_slice)
    }

    /// Whether the switch under `key` is on.
    pub fn is_on(&self, key: &str) -> bool {
        self.switches.get(key).copied().unwrap_or_default()
    }

    /// The length of time under `key`.
    pub fn duration(&self, key: &str) -> Duration {
        self.durations.get(key).copied().unwrap_or_default()
    }
}

/// A function from a name to what belongs to that name.
type Lookup<T> = Arc<dyn Fn(&str) -> T + Send + Sync>;

/// Everything that a [`RuntimeKind`] is given to find its installations.
#[derive(Clone)]
#[non_exhaustive]
pub struct Discovery {
    /// The environment.
    pub env: Env,
    /// The values of the settings that the kinds declare.
    pub settings: KindSettings,
    /// A folder in session-warden's state folder for this kind's files. It may not exist yet.
    pub state: PathBuf,
    /// Gives the path of a file that a person keeps beside `config.toml`, from the file's name.
    pub config_file: Lookup<PathBuf>,
    /// The path by which a hook or a plugin can run session-warden.
    pub program: Option<PathBuf>,
    /// The environment variables that the program needs to find its files and the runtimes.
    pub program_env: Env,
    /// Whether gateways must not be contacted.
    pub is_offline: bool,
    /// Gives the time before which a person's closed sessions need not be listed.
    pub cutoff: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    /// If it is set, list the sessions whose id starts with it, and ignore the cutoff.
    pub id_prefix: Option<String>,
    /// Gives the context window that a session has reported to our status line, from its id.
    pub reported_window: Lookup<Option<u64>>,
    /// Set if the person allows their sessions to be rotated.
    pub consent: Option<Arc<dyn Consent>>,
    /// The installations of the kinds that come before this one.
    pub found: Vec<Arc<dyn Runtime>>,
}

impl Discovery {
    /// A discovery in `env`, with no settings and no cutoff.
    pub fn new(env: Env, state: PathBuf) -> Self {
        let config = state.clone();
        Self {
            env,
            settings: KindSettings::default(),
            state,
            config_file: Arc::new(move |name| config.join(name)),
            program: None,
            program_env: Env::default(),
            is_offline: false,
            cutoff: Arc::new(|| Timestamp::MIN),
            id_prefix: None,
            reported_window: Arc::new(|_| None),
            consent: None,
            found: Vec::new(),
        }
    }
}

/// The chat whose tool is running session-warden.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallingChat {
    /// Its key, or the id of its session.
    pub name: String,
    /// Its installation, if several of them can have a chat of that name.
    pub runtime: Option<RuntimeId>,
}

impl CallingChat {
    /// The chat with this key or session id, in any installation.
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), runtime: None }
    }
}
