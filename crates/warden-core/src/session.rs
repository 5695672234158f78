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
    /// Wraps an id of the form `kind` or `kind:instance`.
    pub fn new(id: impl Into<String>) -> Self {
        Self(id.into())
    }

    /// The kind of runtime, which is the id without its `:instance` part.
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

/// Identifies a chat within a runtime. The key stays the same across rotations.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SessionKey {
    /// The agent that answers in the chat.
    pub agent: String,
    /// The runtime's own key for the chat.
    pub channel: String,
}

impl SessionKey {
    /// Creates the key of the chat `channel` of `agent`.
    pub fn new(agent: impl Into<String>, channel: impl Into<String>) -> Self {
        Self { agent: agent.into(), channel: channel.into() }
    }
}

/// Formats the key as log lines show it: `agent=… channel=…`.
impl fmt::Display for SessionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "agent={} channel={}", self.agent, self.channel)
    }
}

/// A chat's generation, and how far its conversation has got. A reset names the mark that it
/// expects, so a message that has arrived since prevents the reset. Both fields are only ever
/// compared for equality.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Mark {
    /// Identifies the chat's current session. It changes at every reset, and at no other time.
    pub generation: String,
    /// Identifies the position in the conversation. It changes when a turn starts or a message is
    /// added.
    pub progress: String,
}

impl Mark {
    /// Creates the mark of a chat that is in `generation`, at the position `progress`.
    pub fn new(generation: impl Into<String>, progress: impl Into<String>) -> Self {
        Self { generation: generation.into(), progress: progress.into() }
    }
}

/// What the chat's last turn is doing, or how it ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// The chat has had no message since its last reset.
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

/// Where the size of a context window was learned. The most reliable source is listed first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WindowSource {
    /// The runtime reported the size for this session.
    Reported,
    /// The person configured the size.
    Configured,
    /// The size comes from the runtime's own table of models.
    Table,
}

impl WindowSource {
    /// The source's name in reports, such as `configured`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reported => "reported",
            Self::Configured => "configured",
            Self::Table => "table",
        }
    }
}

/// Whether the process that runs a chat's turn is still alive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Liveness {
    /// The chat has no process of its own.
    NotExpected,
    /// The process with this id is alive, and is known to be the chat's.
    Alive(u32),
    /// The chat's process has ended: no running process can belong to the chat.
    Gone,
    /// A running process might belong to the chat, but that is not certain.
    Unknown,
}

/// Who started the chat's current generation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Began {
    /// A person asked for a new session with a clean slate.
    ByPerson,
    /// The runtime reset the chat on its own schedule.
    ByRuntime,
    /// The runtime does not say who started the generation.
    Unknown,
}

/// The address of a channel on a chat service, such as Discord.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// The service, in lower case, such as `discord`.
    pub service: String,
    /// The service's id for the channel.
    pub channel: String,
    /// The runtime's name for its account on the service, if it has several accounts.
    pub account: Option<String>,
}

impl Route {
    /// Creates a route to `channel` on `service`, with no account.
    pub fn new(service: impl Into<String>, channel: impl Into<String>) -> Self {
        Self { service: service.into(), channel: channel.into(), account: None }
    }
}

/// The state of a chat as its runtime reports it. All counts cover only the current generation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SessionState {
    /// The key that identifies the chat.
    pub key: SessionKey,
    /// The chat's generation, and how far its conversation has got.
    pub mark: Mark,
    /// What the chat's last turn is doing, or how it ended.
    pub activity: Activity,
    /// When the runtime last updated the chat's record. An update does not imply that a turn made
    /// progress.
    pub updated_at: Timestamp,
    /// When the last turn ended. For a running turn, this is when it started or when the runtime
    /// last saw it working.
    pub turn_changed_at: Option<Timestamp>,
    /// The size of the context in tokens, which is the prompt size of the last model call.
    pub context_tokens: Option<u64>,
    /// An unreliable estimate of the context size in tokens. It is used only if the history shows
    /// no model call and the estimate fits in the context window.
    pub context_estimate: Option<u64>,
    /// The size of the context window: the largest prompt that the model accepts, in tokens. Leave
    /// it `None` if only a default or a guess is available.
    pub context_window: Option<u64>,
    /// Where `context_window` comes from. If this is set, the window is ignored once the history
    /// shows a larger request that succeeded.
    pub window_source: Option<WindowSource>,
    /// The number of prompts so far, if the runtime counts them. Otherwise they are counted in the
    /// history.
    pub turns: Option<u64>,
    /// The number of compactions so far, if the runtime counts them.
    pub compactions: Option<u64>,
    /// Whether the runtime compacts a full context by itself. If so, a healthy chat is rotated only
    /// if its handoff has a summary, or has room for everything that people said.
    pub compacts_itself: bool,
    /// Whether a compaction is under way.
    pub compacting: bool,
    /// Whether a tool call may be running that the chat's history does not show.
    pub in_unseen_call: bool,
    /// Whether the turn's work leaves no trace that the adapter can read. If so, a silent turn
    /// raises an alert but is not stopped.
    pub works_unseen: bool,
    /// Whether another session, such as a subagent's, is at work for this chat.
    pub has_working_child: bool,
    /// The model last used.
    pub model: Option<String>,
    /// The model that was chosen for this chat alone. It takes precedence over the agent's model.
    pub model_override: Option<String>,
    /// The chat service and channel in which people write to this chat.
    pub route: Option<Route>,
    /// The folder that the session works in.
    pub folder: Option<PathBuf>,
    /// The git branch that the session has recorded.
    pub branch: Option<String>,
    /// The session's title, or else its last request, for a list of sessions.
    pub title: Option<String>,
    /// Whether a program started this personal session, so that no person is watching it.
    pub is_scripted: bool,
    /// What a running turn is waiting for a person to do. A turn that waits for a person does not
    /// count as stalled.
    pub waiting_for: Option<String>,
    /// Whether the turn waits in the runtime's own queue, and not for a person. Set `waiting_for` too.
    pub is_queued: bool,
    /// Whether the person has closed this personal session.
    pub has_ended: bool,
    /// The goal that the runtime keeps the agent working toward, if the history does not show it.
    pub goal: Option<String>,
    /// The runtime's id for the conversation.
    pub session_id: Option<String>,
    /// The id of the Claude Code session behind the chat.
    pub backend_session: Option<String>,
    /// Whether the process that runs the chat's turn is still alive.
    pub process: Liveness,
    /// Who started this generation.
    pub began: Began,
    /// Whether the runtime's config declares the chat's agent. It is false for an agent that has
    /// been removed from the config.
    pub declared: bool,
    /// True for a session that serves one job and is then dropped, such as a subagent's.
    pub one_shot: bool,
    /// For a subagent's session, the chat that started it, which belongs to the same agent.
    pub parent: Option<String>,
    /// True for a session that a person runs for themselves. Such a session is only observed,
    /// unless `replace_above` is set.
    pub personal: bool,
    /// For a personal session, the percentage of the context window above which the person wants
    /// the session rotated.
    pub replace_above: Option<u64>,
}

/// Shortens a chat's `channel` for display. A gateway's key loses its `agent:<id>:` prefix, and the
/// id of a personal session is cut to its start.
pub fn short_channel(channel: &str, is_personal: bool) -> &str {
    let short = match is_personal {
        true => channel.get(..if starts_with_its_time(channel) { 13 } else { 8 }),
        false => channel.strip_prefix("agent:").and_then(|rest| Some(rest.split_once(':')?.1)),
    };
    short.unwrap_or(channel)
}

/// Whether `id` begins with the time at which it was made, as a UUID of version 7 or `ses_d3a86…`
/// does. The first eight characters of such ids do not tell them apart.
fn starts_with_its_time(id: &str) -> bool {
    id.get(13..15) == Some("-7") || id.get(3..4) == Some("_")
}

impl SessionState {
    /// The chat's channel, shortened for display in a table.
    pub fn short_channel(&self) -> &str {
        short_channel(&self.key.channel, self.personal)
    }

    /// Sets the context window together with its source. `None` makes both unknown.
    pub fn set_window(&mut self, window: Option<(u64, WindowSource)>) {
        (self.context_window, self.window_source) = window.unzip();
    }

    /// Creates the state of a chat whose agent is declared, and about which nothing else is known.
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
            branch: None,
            title: None,
            is_scripted: false,
            waiting_for: None,
            is_queued: false,
            has_ended: false,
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

/// A part of a runtime's data that could not be read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// The agent that is affected, if the problem affects only one.
    pub agent: Option<String>,
    /// The file that could not be read.
    pub path: Option<PathBuf>,
    /// The error message, which names the file, the cause and what to do.
    pub message: String,
}

impl Problem {
    /// Describes `error` as a problem of `agent`, or of the whole runtime if `agent` is `None`.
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
    /// The errors for anything that could not be read.
    pub problems: Vec<Problem>,
}

impl FromIterator<SessionState> for Listing {
    fn from_iter<I: IntoIterator<Item = SessionState>>(sessions: I) -> Self {
        Self { sessions: sessions.into_iter().collect(), problems: Vec::new() }
    }
}
