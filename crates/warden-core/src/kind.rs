//! How the command line finds a runtime's installations on a machine, and how it describes the
//! runtime to people.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::{Account, ArchiveFormat, Consent, Env, Hooks, Launch, Runtime, RuntimeId, Timestamp};

/// One program that runs agents, such as a gateway or a coding tool. A machine can have several
/// installations of it, and each of them is a [`Runtime`].
pub trait RuntimeKind: Sync {
    /// The kind's names, settings and environment variables.
    fn info(&self) -> KindInfo;

    /// Finds the kind's installations on this machine. This is called often, so it should read
    /// little.
    fn discover(&self, discovery: &Discovery) -> Vec<Arc<dyn Runtime>>;

    /// The chat whose tool call started this process, if `env` shows that a chat of this kind did.
    fn calling_chat(&self, _env: &Env) -> Option<CallingChat> {
        None
    }

    /// The kind's hook protocol, if the runtime runs session-warden as a hook.
    fn hooks(&self) -> Option<&dyn Hooks> {
        None
    }

    /// The accounts that a person has for this tool, starting with the one that `env` selects.
    /// Without any, the kind counts as having one account that has no name.
    fn accounts(&self, _env: &Env, _settings: &KindSettings) -> Vec<Account> {
        Vec::new()
    }

    /// How to start a new session whose first prompt is `prompt`, for the `continue` command. The
    /// prompt quotes other texts, so escape whatever the tool would expand in it.
    fn launch(&self, _prompt: &str, _has_terminal: bool) -> Option<Launch> {
        None
    }

    /// The parser for the kind's archived transcripts. The `extract` command uses it without
    /// needing an installation.
    fn archive_format(&self) -> Option<&'static dyn ArchiveFormat> {
        None
    }
}

/// Fixed facts about a [`RuntimeKind`]. A text field that is left empty is omitted from messages.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct KindInfo {
    /// What [`RuntimeId::kind`] returns for the kind's installations.
    pub id: &'static str,
    /// The kind's name in messages.
    pub name: &'static str,
    /// The kind's name in `session-warden install NAME`. Its hooks keep their files in a folder of
    /// this name.
    pub install_name: &'static str,
    /// Whether the kind's sessions are ones that a person runs for themselves. Such sessions are
    /// never paused.
    pub is_personal: bool,
    /// The folders that are searched for an installation, with the usual folder first.
    pub folders: &'static [&'static str],
    /// The environment variable that points to an installation outside the usual `folders`.
    pub folder_variable: &'static str,
    /// The key of the setting that points to an installation outside the usual `folders`.
    pub folder_setting: &'static str,
    /// The settings that the kind adds to session-warden's own.
    pub settings: &'static [KindSetting],
    /// The environment variables that session-warden's service needs to find the runtime. None of
    /// them may hold a secret.
    pub service_variables: &'static [&'static str],
    /// Environment variables that show that a process was started by this runtime. In such a
    /// process the hooks of other kinds do nothing, because the session is not a person's own.
    pub child_variables: &'static [&'static str],
    /// An environment variable that is set in the commands that a session runs, for a runtime that
    /// does not tell them the session's id.
    pub shell_variable: &'static str,
    /// The program that starts a session, for the `continue` command.
    pub program: &'static str,
    /// The maker of the models that the runtime's subscription covers: `claude`, `openai` or
    /// `google`.
    pub plan_provider: &'static str,
    /// The model calls that the runtime does not record, such as `calls for titles`. If there are
    /// any, its totals are reported as a lower bound.
    pub unrecorded_calls: &'static str,
    /// The folder for daily notes that belong to no agent. It may start with `~`.
    pub notes_folder: &'static str,
    /// Tells a person how to go back to an earlier session. The session's id is appended.
    pub how_to_resume: &'static str,
    /// The command that adds an agent to the runtime's config. The agent's name is appended.
    pub declare_command: &'static str,
    /// The command that repairs the runtime's files.
    pub repair_command: &'static str,
}

impl KindInfo {
    /// Creates the facts of a kind from its `id` and `name`. `install_name` is set to `id`, and the
    /// other fields are empty.
    pub fn new(id: &'static str, name: &'static str) -> Self {
        Self { id, name, install_name: id, ..Self::default() }
    }
}

/// A setting that a [`RuntimeKind`] declares. People set it like any of session-warden's own
/// settings.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct KindSetting {
    /// The setting's key in `config.toml`. Its environment variable is `WARDEN_` followed by the
    /// key in capitals.
    pub key: &'static str,
    /// The type of the setting's value.
    pub value_type: ValueType,
    /// The default value, as a person would write it.
    pub default: &'static str,
    /// A sentence that says what the setting does.
    pub about: &'static str,
    /// The key of the setting that this setting is listed before. With `None` it is listed last.
    pub listed_before: Option<&'static str>,
}

impl KindSetting {
    /// Declares a setting whose default is empty, zero or off.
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

/// The type of the value of a [`KindSetting`].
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

/// The values of the settings that runtime kinds declare, by key. A missing key reads as empty,
/// zero or off.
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

/// A shared function that looks up a value by name.
type Lookup<T> = Arc<dyn Fn(&str) -> T + Send + Sync>;

/// Everything that a [`RuntimeKind`] is given to find its installations.
#[derive(Clone)]
#[non_exhaustive]
pub struct Discovery {
    /// The environment variables that session-warden runs with.
    pub env: Env,
    /// The values of the settings that the kinds declare.
    pub settings: KindSettings,
    /// A folder in session-warden's state folder for this kind's files. It may not exist yet.
    pub state: PathBuf,
    /// Gives the path of a file that a person keeps beside `config.toml`, from the file's name.
    pub config_file: Lookup<PathBuf>,
    /// The path by which a hook or a plugin can run session-warden.
    pub program: Option<PathBuf>,
    /// The environment variables that `program` needs to find its own files and the runtimes.
    pub program_env: Env,
    /// Whether gateways must not be contacted.
    pub is_offline: bool,
    /// Returns the cutoff time. A person's sessions that were closed before it need not be listed.
    pub cutoff: Arc<dyn Fn() -> Timestamp + Send + Sync>,
    /// If this is set, list the sessions whose id starts with this prefix, and ignore `cutoff`.
    pub id_prefix: Option<String>,
    /// Given a session's id, returns the context window that the session has reported to
    /// session-warden's status line.
    pub reported_window: Lookup<Option<u64>>,
    /// Given a session's id, returns when it last told session-warden's hook that it needs the
    /// person's permission.
    pub asked_permission_at: Lookup<Option<Timestamp>>,
    /// The person's permission to rotate their own sessions, if they have given it.
    pub consent: Option<Arc<dyn Consent>>,
    /// The installations that were already found by the kinds registered before this kind.
    pub found: Vec<Arc<dyn Runtime>>,
}

impl Discovery {
    /// Creates the input for a discovery in `env`, with no settings and no cutoff.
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
            asked_permission_at: Arc::new(|_| None),
            consent: None,
            found: Vec::new(),
        }
    }
}

/// The chat whose tool call is running session-warden.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallingChat {
    /// The chat's key, or the id of its session.
    pub name: String,
    /// The chat's installation, if several installations can have a chat of that name.
    pub runtime: Option<RuntimeId>,
}

impl CallingChat {
    /// Refers to the chat with this key or session id, in any installation.
    pub fn named(name: &str) -> Self {
        Self { name: name.to_owned(), runtime: None }
    }
}
