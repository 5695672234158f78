use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Error, Failure};

/// Names one installation of a runtime: `openclaw`, or `openclaw:work` for a second one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RuntimeId(String);

impl RuntimeId {
    /// The id `kind` or `kind:instance`.
    pub fn new(id: impl Into<String>) -> Self {
        Self(id.into())
    }

    /// The sort of runtime, without the instance.
    pub fn kind(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(kind, _)| kind)
    }

    /// The whole id.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RuntimeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Names a chat. It outlives rotations.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionKey {
    /// The agent that answers in the chat.
    pub agent: String,
    /// The runtime's own key for the chat.
    pub channel: String,
}

impl SessionKey {
    /// The chat `channel` of `agent`.
    pub fn new(agent: impl Into<String>, channel: impl Into<String>) -> Self {
        Self { agent: agent.into(), channel: channel.into() }
    }
}

/// The form that log lines use.
impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "agent={} channel={}", self.agent, self.channel)
    }
}

/// How far a chat had got. Both parts are only ever compared for equality.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mark {
    /// Changes at every reset, and at no other time.
    pub generation: String,
    /// Changes when a turn starts or a message is added.
    pub progress: String,
}

impl Mark {
    /// The mark of `generation` at `progress`.
    pub fn new(generation: impl Into<String>, progress: impl Into<String>) -> Self {
        Self { generation: generation.into(), progress: progress.into() }
    }
}

/// What the chat's last turn is doing, or how it ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// No message since the last reset.
    Fresh,
    /// The last turn ended well.
    Idle,
    /// A turn is under way.
    Running,
    /// Someone stopped the last turn.
    Aborted,
    /// The last turn failed.
    Failed(Failure),
    /// The runtime does not say whether a turn is under way, so the chat is left alone.
    Unknown,
}

/// Where the size of a context window comes from, the most reliable first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WindowSource {
    /// The runtime reported it for this session.
    Reported,
    /// The person configured it.
    Configured,
    /// The runtime's own table of models has it.
    Table,
}

impl WindowSource {
    /// The word that reports use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reported => "reported",
            Self::Configured => "configured",
            Self::Table => "table",
        }
    }
}

/// Whether the process that runs a chat's turn is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Liveness {
    /// The chat has no process of its own.
    NotExpected,
    /// This process is known to be the chat's.
    Alive(u32),
    /// No process can be the chat's.
    Gone,
    /// Some process might be the chat's.
    Unknown,
}

/// Who started the chat's current generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Began {
    /// A person asked for a clean slate.
    ByPerson,
    /// The runtime did, on a schedule of its own.
    ByRuntime,
    /// The runtime does not say.
    Unknown,
}

/// A channel of a chat service.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// The service, in lower case, such as `discord`.
    pub service: String,
    /// The service's id for the channel.
    pub channel: String,
    /// The runtime's name for its account there, if it has several.
    pub account: Option<String>,
}

impl Route {
    /// The `channel` of `service`.
    pub fn new(service: impl Into<String>, channel: impl Into<String>) -> Self {
        Self { service: service.into(), channel: channel.into(), account: None }
    }
}

/// A chat as its runtime describes it. Counts belong to the current generation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionState {
    /// The chat.
    pub key: SessionKey,
    /// How far it has got.
    pub mark: Mark,
    /// What its last turn is doing.
    pub activity: Activity,
    /// When the runtime last touched the chat. That need not be progress.
    pub updated_at: Timestamp,
    /// When the last turn ended; or if it is running, when it started or the runtime last saw it work.
    pub turn_changed_at: Option<Timestamp>,
    /// The prompt size of the last model call.
    pub context_tokens: Option<u64>,
    /// A doubtful figure for the same. It counts only if the history shows no model call, and it
    /// fits the window.
    pub context_estimate: Option<u64>,
    /// The largest prompt that the model takes. A default or a guess is `None`.
    pub context_window: Option<u64>,
    /// Where that comes from. A window with a source is dropped once the history shows a larger
    /// request that succeeded.
    pub window_source: Option<WindowSource>,
    /// Prompts so far, where the runtime counts them. Otherwise the history is counted.
    pub turns: Option<u64>,
    /// Compactions so far, where the runtime counts them.
    pub compactions: Option<u64>,
    /// Whether the runtime compacts a full context by itself. A healthy chat is then rotated only if
    /// its handoff has a summary, or has room for all that people said.
    pub compacts_itself: bool,
    /// Whether a compaction is under way.
    pub compacting: bool,
    /// Whether a tool call may be open that the chat's history does not show.
    pub in_unseen_call: bool,
    /// Whether the turn's work leaves no trace that can be read. Its silence then only alerts.
    pub works_unseen: bool,
    /// Whether another session, such as a subagent's, is at work for this chat.
    pub has_working_child: bool,
    /// The model last used.
    pub model: Option<String>,
    /// The model that this chat chose for itself, which beats its agent's.
    pub model_override: Option<String>,
    /// Where its people write.
    pub route: Option<Route>,
    /// The folder that the session works in.
    pub folder: Option<PathBuf>,
    /// What a running turn is waiting for a person to do. Such a turn has not stalled.
    pub waiting_for: Option<String>,
    /// The goal that the runtime keeps the agent working toward, if the history does not show it.
    pub goal: Option<String>,
    /// The runtime's id for the conversation.
    pub session_id: Option<String>,
    /// The id of the Claude Code session behind the chat.
    pub backend_session: Option<String>,
    /// Whether its process is there.
    pub process: Liveness,
    /// Who started this generation.
    pub began: Began,
    /// False for an agent that the runtime's roster no longer holds.
    pub declared: bool,
    /// True for a session that serves one job and is then dropped, such as a subagent's.
    pub one_shot: bool,
    /// The chat of the same agent that started it as its subagent.
    pub parent: Option<String>,
    /// True for a session that a person runs for themselves. It is only observed.
    pub personal: bool,
    /// The share of its window, in percent, above which that person wants it replaced after all.
    pub replace_above: Option<u64>,
}

/// A gateway's key without its `agent:<id>:`, or the start of the id of a person's session.
pub fn short_channel(channel: &str, is_personal: bool) -> &str {
    let short = match is_personal {
        true => channel.get(..8),
        false => channel.strip_prefix("agent:").and_then(|rest| Some(rest.split_once(':')?.1)),
    };
    short.unwrap_or(channel)
}

impl SessionState {
    /// Its chat's name, as short as it can be for a table.
    pub fn short_channel(&self) -> &str {
        short_channel(&self.key.channel, self.personal)
    }

    /// Sets its window together with the source, or with `None` makes it unknown.
    pub fn set_window(&mut self, window: Option<(u64, WindowSource)>) {
        (self.context_window, self.window_source) = window.unzip();
    }

    /// A declared chat about which nothing else is known.
    pub fn new(key: SessionKey, mark: Mark, activity: Activity, updated_at: Timestamp) -> Self {
        Self {
            key,
            mark,
            activity,
            updated_at,
            turn_changed_at: None,
            context_tokens: None,
            context_estimate: None,
            context_window: None,
            window_source: None,
            turns: None,
            compactions: None,
            compacts_itself: false,
            compacting: false,
            in_unseen_call: false,
            works_unseen: false,
            has_working_child: false,
            model: None,
            model_override: None,
            route: None,
            folder: None,
            waiting_for: None,
            goal: None,
            session_id: None,
            backend_session: None,
            process: Liveness::NotExpected,
            began: Began::Unknown,
            declared: true,
            one_shot: false,
            parent: None,
            personal: false,
            replace_above: None,
        }
    }
}

/// Something that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The agent that it affects, if only one.
    pub agent: Option<String>,
    /// The file at fault.
    pub path: Option<PathBuf>,
    /// The file, the cause and what to do.
    pub message: String,
}

impl Problem {
    /// `error`, as it affects `agent` or the whole runtime.
    pub fn new(agent: Option<&str>, error: &Error) -> Self {
        Self {
            agent: agent.map(str::to_owned),
            path: error.path().map(PathBuf::from),
            message: error.to_string(),
        }
    }
}

/// A runtime's chats, and what could not be read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Every chat that could be read.
    pub sessions: Vec<SessionState>,
    /// What could not.
    pub problems: Vec<Problem>,
}

impl FromIterator<SessionState> for Listing {
    fn from_iter<I: IntoIterator<Item = SessionState>>(sessions: I) -> Self {
        Self { sessions: sessions.into_iter().collect(), problems: Vec::new() }
    }
}
