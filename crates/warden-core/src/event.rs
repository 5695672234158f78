use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Attachment, Counter, Failure, Message, Sender, SessionTotal, Usage};

/// One thing that happened in a conversation, in any runtime.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// When the event happened. Timestamps can be missing, and can run backwards.
    pub at: Option<Timestamp>,
    /// Whether the event happened in a subagent and not in the main thread.
    pub in_subagent: bool,
    /// What happened.
    pub kind: EventKind,
}

impl Event {
    /// Creates an event of the main thread.
    pub fn new(at: Option<Timestamp>, kind: EventKind) -> Self {
        Self { at, in_subagent: false, kind }
    }
}

/// The type of an `Event`, with its data.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// A message to the agent.
    Prompt(Prompt),
    /// A message that is queued behind the running turn. It appears again as a `Prompt` when the
    /// agent receives it.
    Queued(Prompt),
    /// The queued message with this text has left the queue. `None` means the oldest queued
    /// message.
    Dequeued(Option<String>),
    /// A person said something in the middle of a turn. It starts no turn of its own.
    Remark(Remark),
    /// The conversation was rewound: the prompt with this timestamp was taken back, along with
    /// everything after it.
    Rewound(Timestamp),
    /// The runtime keeps the agent working toward this goal. `None` means that the goal was met or
    /// dropped.
    Goal(Option<String>),
    /// Text from the agent.
    Reply(Reply),
    /// The agent called a tool.
    ToolCall(ToolCall),
    /// A tool returned.
    ToolResult(ToolResult),
    /// The background work that the call with this id started has ended.
    BackgroundEnded(String),
    /// The token usage of one model call.
    Usage(Usage),
    /// A running total of a conversation's usage, from a runtime that does not record single calls.
    Counter(Counter),
    /// The session's total usage so far, by the runtime's own count. It includes every earlier
    /// `Usage` event.
    SessionTotal(SessionTotal),
    /// The context was compacted.
    Compaction(Compaction),
    /// The summary that a compaction left in place of the history.
    CompactionSummary(String),
    /// A model call failed, and will be tried again.
    Retry(Failure),
    /// A model call failed, and will not be tried again.
    ApiError(Failure),
    /// The turn was stopped from outside, usually by a person.
    Interrupted,
}

/// Who sent a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Speaker {
    /// A person, or a program that acts for a person. The prompt's [`Sender`] says who.
    Person,
    /// Another agent.
    Agent,
    /// The runtime itself, for example with a heartbeat, a notice or the result of a background
    /// task.
    System,
    /// session-warden itself. The prompt is a wake, and the string is the wake's tag.
    Warden(String),
}

/// A message to the agent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prompt {
    /// The text of the prompt.
    pub text: String,
    /// What sort of speaker sent the prompt.
    pub speaker: Speaker,
    /// The person who sent the prompt, if the runtime says.
    pub sender: Option<Sender>,
    /// The files that came with the prompt.
    pub attachments: Vec<Attachment>,
    /// The text before its secrets were masked; see [`Message::verbatim`]. An adapter leaves this
    /// `None`.
    pub verbatim: Option<String>,
}

impl Prompt {
    /// Creates a prompt from a person. If the last line of `text` is the tag of a wake, the speaker
    /// is `Speaker::Warden` instead.
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        let last_line = text.trim_end().rsplit('\n').next().unwrap_or_default();
        let tag = last_line.strip_prefix(Self::TAG_OPENING).and_then(|tag| tag.strip_suffix(']'));
        let speaker = tag.map_or(Speaker::Person, |tag| Speaker::Warden(tag.to_owned()));
        Self { text, speaker, sender: None, attachments: Vec::new(), verbatim: None }
    }

    /// Creates a prompt that the runtime knows to be from `sender`. The speaker is a person even if
    /// `text` ends with the tag of a wake.
    pub fn from_sender(text: impl Into<String>, sender: Sender) -> Self {
        Self { speaker: Speaker::Person, sender: Some(sender), ..Self::new(text) }
    }

    /// Copies the prompt's trimmed text, sender and attachments into a `Message`.
    pub fn to_message(&self) -> Message {
        let mut message = Message::new(self.text.trim(), self.sender.clone());
        message.attachments.clone_from(&self.attachments);
        message.verbatim.clone_from(&self.verbatim);
        message
    }

    /// Creates a prompt from the runtime itself. If the last line of `text` is the tag of a wake,
    /// the speaker is `Speaker::Warden` instead.
    pub fn system(text: impl Into<String>) -> Self {
        let mut prompt = Self::new(text);
        if prompt.speaker == Speaker::Person {
            prompt.speaker = Speaker::System;
        }
        prompt
    }

    /// Appends a last line with `tag` to `text`, by which [`Prompt::new`] recognises the text as a
    /// wake.
    pub fn tagged(text: &str, tag: &str) -> String {
        format!("{}\n\n{}{tag}]", text.trim_end(), Self::TAG_OPENING)
    }

    /// Whether a person is waiting for the answer to this prompt. That is so if a person sent it,
    /// or if it is a wake that relays people's messages.
    pub fn is_awaited(&self) -> bool {
        match &self.speaker {
            Speaker::Warden(tag) => tag.starts_with(Self::RELAY),
            speaker => *speaker == Speaker::Person,
        }
    }

    /// The prefix of the tag of a wake that relays messages which the agent has never received.
    pub const RELAY: &str = "kept";

    /// The prefix of the tag of the prompt with which `continue` starts a session. The rest of the
    /// tag names the handoff that the session was given.
    pub const CONTINUE: &str = "continue ";

    const TAG_OPENING: &str = "[session-warden ";
}

/// What a person said in the middle of a turn.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// What the remark responds to.
    pub kind: RemarkKind,
    /// The text of the remark. It is empty if the person refused a tool call and gave no reason.
    pub text: String,
    /// The person who made the remark, if the runtime says.
    pub sender: Option<Sender>,
}

impl Remark {
    /// Creates a remark whose sender is not known.
    pub fn new(kind: RemarkKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), sender: None }
    }

    /// Creates a remark that the owner made.
    pub fn by_owner(kind: RemarkKind, text: impl Into<String>) -> Self {
        Self { sender: Some(Sender::owner()), ..Self::new(kind, text) }
    }
}

/// What a [`Remark`] responds to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemarkKind {
    /// The remark answers this question from the agent.
    Answer(String),
    /// The remark refuses the tool call with this id. It comes before that call's result.
    Refusal(String),
    /// The remark approves a plan. The value is the path of the plan's file, if known. The remark's
    /// text is the plan itself, which the agent wrote.
    Approval(Option<String>),
    /// The remark responds to nothing in particular.
    Other,
}

/// Text from the agent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// The text of the reply.
    pub text: String,
    /// Whether the reply ends the turn, as opposed to being commentary between tool calls.
    pub ends_turn: bool,
    /// Whether `ends_turn` is only a guess. A tool call after the reply proves the guess wrong.
    pub tentative: bool,
}

impl Reply {
    /// Creates a reply that is not `tentative`.
    pub fn new(text: impl Into<String>, ends_turn: bool) -> Self {
        Self { text: text.into(), ends_turn, tentative: false }
    }

    /// Whether `text` is one of the markers, such as `NO_REPLY`, with which the runtimes let an
    /// agent say nothing.
    pub fn is_silence(text: &str) -> bool {
        let silences = "NO_REPLY HEARTBEAT_OK [SILENT] ANNOUNCE_SKIP REPLY_SKIP";
        crate::text::is_among(silences, text.trim().trim_matches(['.', '*', '`']))
    }
}

/// A call to a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// The id of the call, which its result repeats as `call_id`.
    pub id: String,
    /// The tool's name in the runtime.
    pub name: String,
    /// What the call is for.
    pub intent: Intent,
    /// A hash that is equal for calls with the same tool and input.
    pub fingerprint: u64,
}

impl ToolCall {
    /// Creates a tool call. `input` is the call's whole input in any consistent encoding, and is
    /// used only to compute the fingerprint.
    pub fn new(id: &str, name: &str, intent: Intent, input: &str) -> Self {
        let hash = |text: &str| crate::text::stable_hash(text.as_bytes());
        let fingerprint = hash(name).rotate_left(1) ^ hash(input);
        Self { id: id.to_owned(), name: name.to_owned(), intent, fingerprint }
    }
}

/// What a tool call is for, whatever the runtime calls the tool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Intent {
    /// Writes the file at this path.
    Edit(String),
    /// Writes the files at these paths.
    Patch(Vec<String>),
    /// Runs this shell command.
    Command(String),
    /// Runs a script that has these shell commands. The effect of each is reported by a call of
    /// its own.
    Script(String),
    /// Starts a subagent with this description.
    Spawn(String),
    /// Replaces the to-do list.
    SetTodos(Vec<Todo>),
    /// Adds a to-do with this text. The to-do's id comes with the call's result.
    AddTodo(String),
    /// Marks the to-do with this id as done (`true`) or reopens it (`false`).
    MarkTodo(String, bool),
    /// Changes something other than a file or a to-do, such as a ticket or a schedule, or sends a
    /// message.
    Change(String),
    /// Any other call, such as a read or a search. The string is its main argument.
    Other(String),
}

impl Intent {
    /// The call's main argument, for a one-line description of the call.
    pub fn subject(&self) -> &str {
        match self {
            Self::Edit(text)
            | Self::Command(text)
            | Self::Script(text)
            | Self::Spawn(text)
            | Self::AddTodo(text)
            | Self::MarkTodo(text, _)
            | Self::Change(text)
            | Self::Other(text) => text,
            Self::Patch(paths) => paths.first().map_or("", String::as_str),
            Self::SetTodos(_) => "",
        }
    }
}

/// An entry of the agent's to-do list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Todo {
    /// What is to be done.
    pub text: String,
    /// Whether the to-do is finished.
    pub done: bool,
}

impl Todo {
    /// Creates a to-do entry.
    pub fn new(text: impl Into<String>, done: bool) -> Self {
        Self { text: text.into(), done }
    }
}

/// What a tool returned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the tool call that this result belongs to.
    pub call_id: String,
    /// Whether the tool failed.
    pub is_error: bool,
    /// The start of the output.
    pub excerpt: String,
    /// The last lines of a command's output, if the excerpt does not reach them.
    pub ending: String,
    /// All of the output, for a sink that wants [`OUTPUTS`](crate::Wants::OUTPUTS).
    pub output: Option<String>,
    /// A hash that is equal for results with the same output.
    pub fingerprint: u64,
    /// The id of the to-do that the call added.
    pub todo_id: Option<String>,
    /// Whether the work goes on in the background.
    pub in_background: bool,
    /// The runtime's name for a background job. If `in_background` is set, this call started the
    /// job; otherwise this is the job's result.
    pub job: Option<String>,
    /// The id of the process that the call left running.
    pub pid: Option<u32>,
}

impl ToolResult {
    /// The most characters of output that `excerpt` holds.
    pub const EXCERPT: usize = 300;
    /// The most bytes of a command's output that `ending` holds.
    pub const ENDING: usize = 500;

    /// Creates the result of the call `call_id`. Only an excerpt and a fingerprint of `output` are
    /// kept.
    pub fn new(call_id: &str, is_error: bool, output: &str) -> Self {
        let excerpt = crate::text::clip(output, Self::EXCERPT).into_owned();
        let call_id = call_id.to_owned();
        let fingerprint = Self::fingerprint_of(output);
        Self {
            call_id,
            is_error,
            excerpt,
            ending: String::new(),
            output: None,
            fingerprint,
            todo_id: None,
            in_background: false,
            job: None,
            pid: None,
        }
    }

    /// Sets [`ending`](Self::ending) to the last lines of a command's `output`, which may be the
    /// whole output or only its tail. Only whole lines are kept, because a secret that is cut in
    /// two cannot be masked.
    pub fn set_ending(&mut self, output: &str) {
        if output != self.excerpt {
            let start = output.ceil_char_boundary(output.len().saturating_sub(Self::ENDING));
            let after_first_line = || output[start..].split_once('\n').unwrap_or_default().1;
            self.ending = if start == 0 { output } else { after_first_line() }.to_owned();
        }
    }

    /// Computes the fingerprint of a tool's whole `output`, in any consistent encoding. For a long
    /// output it hashes only the length and both ends, so that the cost is bounded.
    pub fn fingerprint_of(output: &str) -> u64 {
        const END: usize = 4096;
        let (start, rest) = output.as_bytes().split_at(output.len().min(END));
        let end = &rest[rest.len().saturating_sub(END)..];
        let hash = crate::text::stable_hash;
        hash(start).rotate_left(1) ^ hash(end).wrapping_add(output.len() as u64)
    }
}

/// A compaction of the context.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compaction {
    /// The runtime's estimate of the context size after the compaction, in tokens.
    pub tokens_after: Option<u64>,
}

impl Compaction {
    /// Creates a compaction that left about `tokens_after` tokens of context.
    pub fn new(tokens_after: Option<u64>) -> Self {
        Self { tokens_after }
    }
}
