//! What a hook is told, and what it can answer, in terms that fit any runtime.

use std::path::PathBuf;

use crate::{Result, Timestamp};

/// One call of a hook, which reports an event in one of a person's own sessions.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HookCall {
    /// What has happened.
    pub event: HookEvent,
    /// The session's id.
    pub session: String,
    /// The session's transcript. It may not exist before the first prompt.
    pub transcript: Option<PathBuf>,
    /// The folder that the session is working in now.
    pub folder: Option<PathBuf>,
    /// The folder that the session was started in.
    pub project: Option<PathBuf>,
    /// Whether a program started the session, so that no person is watching it.
    pub is_scripted: bool,
    /// Whether the event happened in a subagent.
    pub in_subagent: bool,
    /// The agent's last reply or error message, which may not be in the transcript yet.
    pub last_reply: Option<String>,
}

impl HookCall {
    /// Creates a call for `event` in the session with this id, about which nothing else is known.
    pub fn new(event: HookEvent, session: String) -> Self {
        Self {
            event,
            session,
            transcript: None,
            folder: None,
            project: None,
            is_scripted: false,
            in_subagent: false,
            last_reply: None,
        }
    }
}

/// The points of a session at which a hook runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HookEvent {
    /// The session has begun.
    SessionStart(SessionSource),
    /// A prompt is about to go to the model.
    Prompt {
        /// The name of the slash command that the prompt consists of.
        command: Option<String>,
        /// Whether the runtime wrote the prompt, as it does when a background task has ended.
        is_automatic: bool,
    },
    /// The model is about to be called. It is for a runtime whose events for the start of a
    /// session and for a compaction cannot add text to the context. The reply has the text that
    /// those events would have added.
    BeforeRequest {
        /// Whether this is the first request for a prompt that the person has just sent.
        is_prompt: bool,
        /// Whether the runtime keeps added text in the conversation. If it does not, the same text
        /// is given for every request.
        keeps_text: bool,
    },
    /// A tool is about to run.
    BeforeTool(ToolUse),
    /// A tool has run.
    AfterTool,
    /// The turn is about to end.
    Stop {
        /// Whether a hook has already kept this turn from ending once.
        was_blocked: bool,
        /// The ids of the subagents that are still running, if the runtime says.
        still_running: Option<Vec<String>>,
    },
    /// The turn has failed.
    TurnFailed,
    /// The context is about to be compacted.
    BeforeCompaction,
    /// The context has been compacted.
    AfterCompaction,
    /// The session is ending.
    SessionEnd {
        /// Whether the person cleared the session, so that a new session follows in the same
        /// process.
        is_cleared: bool,
    },
    /// A subagent has started.
    SubagentStart {
        /// The subagent's id.
        id: String,
        /// The name of the subagent's definition, which is the same for all runs of that
        /// definition.
        kind: String,
    },
    /// The subagent with this id has stopped.
    SubagentStop(String),
    /// The session is waiting for the person to allow a tool call.
    WaitingForPermission {
        /// The id of the turn.
        turn: Option<String>,
    },
}

/// How a session began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SessionSource {
    /// The runtime was started with an empty conversation.
    New,
    /// The person cleared the previous session of the same process.
    Cleared,
    /// An earlier conversation was opened again.
    Resumed,
}

/// What a tool call is about to do.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ToolUse {
    /// Run a shell command.
    Shell {
        /// The command.
        command: String,
        /// Whether the command is to run outside the runtime's sandbox.
        leaves_sandbox: bool,
        /// Whether the runtime asks the person before it runs an unknown command.
        asks_permission: bool,
    },
    /// Start a subagent, with this prompt if it can be read.
    Spawn(Option<String>),
    /// Change a file.
    Edit,
    /// Use a tool that does not run a command, start a subagent or change a file.
    Other,
}

/// What session-warden asks the runtime to do about a [`HookCall`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum HookReply {
    /// Let the session continue, and show these texts.
    Show {
        /// Text to add to the model's context.
        to_model: Option<String>,
        /// Text to show to the person.
        to_person: Option<String>,
    },
    /// Run the tool without asking the person.
    AllowTool,
    /// Do not run the tool, and give the model this reason.
    DenyTool(String),
    /// Start the subagent with this prompt instead.
    ReplaceSubagentPrompt(String),
    /// Refuse the prompt, or the end of the turn, for this reason.
    Block(String),
}

/// One request to draw the status line.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StatusLineCall {
    /// The session's id.
    pub session: String,
    /// The session's transcript.
    pub transcript: Option<PathBuf>,
    /// The folder that the session works in, exactly as the runtime's input gives it.
    pub folder: Option<PathBuf>,
    /// The folder whose project settings apply.
    pub project: Option<PathBuf>,
    /// The session's figures, or `None` if the input could not be read.
    pub figures: Option<StatusFigures>,
    /// The shell command of another status line, which is shown above session-warden's. It holds an
    /// error if the file that names the command cannot be read.
    pub chained: Option<Result<String>>,
    /// The number of columns at the edges of the terminal that the runtime reserves for itself.
    pub margin: usize,
}

/// The figures that a runtime reports about a session. A figure that it does not report is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct StatusFigures {
    /// The session's model.
    pub model: Option<String>,
    /// The tokens in the context.
    pub tokens: Option<u64>,
    /// The size of the context window.
    pub window: Option<u64>,
    /// The used share of the context window, in percent.
    pub percent: Option<f64>,
    /// What the session has cost, in dollars.
    pub cost: Option<f64>,
    /// The total time spent in model calls, in milliseconds. A rise shows a new response.
    pub api_millis: Option<u64>,
    /// The used share of the plan's 5-hour limit, in percent, and when that limit resets.
    pub five_hour: Option<(f64, Timestamp)>,
    /// The used share of the plan's weekly limit, in percent, and when that limit resets.
    pub seven_day: Option<(f64, Timestamp)>,
}
