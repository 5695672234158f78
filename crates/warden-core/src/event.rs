use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Attachment, Counter, Failure, Message, Sender, SessionTotal, Usage};

/// One thing that happened in a conversation, in any runtime.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// When it happened. Timestamps can be missing, and can run backwards.
    pub at: Option<Timestamp>,
    /// Whether it happened in a subagent and not in the main thread.
    pub in_subagent: bool,
    /// What happened.
    pub kind: EventKind,
}

impl Event {
    /// An event of the main thread.
    pub fn new(at: Option<Timestamp>, kind: EventKind) -> Self {
        Self { at, in_subagent: false, kind }
    }
}

/// What happened.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// A message to the agent.
    Prompt(Prompt),
    /// A message that waits for the running turn. It comes again as a prompt when it is taken up.
    Queued(Prompt),
    /// The queued message with these words, or else the oldest, has left the queue.
    Dequeued(Option<String>),
    /// A person said something in the middle of a turn. It starts no turn of its own.
    Remark(Remark),
    /// The prompt of this time was taken back, with all that came after it.
    Rewound(Timestamp),
    /// The runtime keeps the agent working toward this goal. `None` once it is met or dropped.
    Goal(Option<String>),
    /// Text from the agent.
    Reply(Reply),
    /// The agent called a tool.
    ToolCall(ToolCall),
    /// A tool returned.
    ToolResult(ToolResult),
    /// The background work that the call with this id started has ended.
    BackgroundEnded(String),
    /// What a model call used.
    Usage(Usage),
    /// What the calls of a conversation have used so far, where single calls are not recorded.
    Counter(Counter),
    /// What the session has used so far, by the runtime's own count. It includes every `Usage` before it.
    SessionTotal(SessionTotal),
    /// The context was compacted.
    Compaction(Compaction),
    /// The summary that a compaction left in place of the history.
    CompactionSummary(String),
    /// A model call failed, and will be tried again.
    Retry(Failure),
    /// A model call failed for good.
    ApiError(Failure),
    /// The turn was stopped from outside, as a rule by a person.
    Interrupted,
}

/// Who sent a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Speaker {
    /// A person, or a program in a person's place. The prompt's [`Sender`] says who.
    Person,
    /// Another agent.
    Agent,
    /// The runtime: a heartbeat, a notice, a finished background task.
    System,
    /// session-warden, in the wake that has this tag.
    Warden(String),
}

/// A message to the agent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Prompt {
    /// Its words.
    pub text: String,
    /// What sort of speaker sent it.
    pub speaker: Speaker,
    /// The person who sent it, if the runtime says.
    pub sender: Option<Sender>,
    /// What came with it.
    pub attachments: Vec<Attachment>,
    /// See [`Message::verbatim`]. An adapter leaves it empty.
    pub verbatim: Option<String>,
}

impl Prompt {
    /// A person's message, unless its last line is the tag of one of our wakes.
    pub fn new(text: impl Into<String>) -> Self {
        let text = text.into();
        let last_line = text.trim_end().rsplit('\n').next().unwrap_or_default();
        let tag = last_line.strip_prefix(Self::TAG_OPENING).and_then(|tag| tag.strip_suffix(']'));
        let speaker = tag.map_or(Speaker::Person, |tag| Speaker::Warden(tag.to_owned()));
        Self { text, speaker, sender: None, attachments: Vec::new(), verbatim: None }
    }

    /// A message that the runtime knows to be from `sender`, whatever its words claim.
    pub fn from_sender(text: impl Into<String>, sender: Sender) -> Self {
        Self { speaker: Speaker::Person, sender: Some(sender), ..Self::new(text) }
    }

    /// Its words, its sender and its attachments.
    pub fn to_message(&self) -> Message {
        let mut message = Message::new(self.text.trim(), self.sender.clone());
        message.attachments.clone_from(&self.attachments);
        message.verbatim.clone_from(&self.verbatim);
        message
    }

    /// A message from the runtime itself, unless it is one of our wakes.
    pub fn system(text: impl Into<String>) -> Self {
        let mut prompt = Self::new(text);
        if prompt.speaker == Speaker::Person {
            prompt.speaker = Speaker::System;
        }
        prompt
    }

    /// `text` with the last line by which [`Prompt::new`] knows the wake `tag`.
    pub fn tagged(text: &str, tag: &str) -> String {
        format!("{}\n\n{}{tag}]", text.trim_end(), Self::TAG_OPENING)
    }

    /// Whether a person is waiting for the answer to these very words.
    pub fn is_awaited(&self) -> bool {
        match &self.speaker {
            Speaker::Warden(tag) => tag.starts_with(Self::RELAY),
            speaker => *speaker == Speaker::Person,
        }
    }

    /// How the tag of a wake begins that brings messages which the agent has never had.
    pub const RELAY: &str = "kept";

    const TAG_OPENING: &str = "[session-warden ";
}

/// What a person said in the middle of a turn.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Remark {
    /// What it responds to.
    pub kind: RemarkKind,
    /// Its words. It has none if the person refused a call and gave no reason.
    pub text: String,
    /// The person, if the runtime says.
    pub sender: Option<Sender>,
}

impl Remark {
    /// The remark `text`, from a person who is not known.
    pub fn new(kind: RemarkKind, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), sender: None }
    }
}

/// What a [`Remark`] responds to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemarkKind {
    /// It answers this question of the agent's.
    Answer(String),
    /// It refuses the tool call with this id. It comes before that call's result.
    Refusal(String),
    /// It approves a plan, which is in this file. Its text is the plan, which the agent wrote.
    Approval(Option<String>),
    /// Nothing in particular.
    Other,
}

/// Text from the agent.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reply {
    /// Its words.
    pub text: String,
    /// Whether it ends the turn, and is not a remark between tool calls.
    pub ends_turn: bool,
    /// Whether `ends_turn` is a guess, which a tool call that follows proves wrong.
    pub tentative: bool,
}

impl Reply {
    /// The reply `text`.
    pub fn new(text: impl Into<String>, ends_turn: bool) -> Self {
        Self { text: text.into(), ends_turn, tentative: false }
    }

    /// Whether `text` is one of the words with which the runtimes let an agent say nothing.
    pub fn is_silence(text: &str) -> bool {
        let silences = "NO_REPLY HEARTBEAT_OK [SILENT] ANNOUNCE_SKIP REPLY_SKIP";
        crate::text::is_among(silences, text.trim().trim_matches(['.', '*', '`']))
    }
}

/// A call to a tool.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolCall {
    /// The id that its result will name.
    pub id: String,
    /// The tool's name in the runtime.
    pub name: String,
    /// What the call is for.
    pub intent: Intent,
    /// Equal for calls with the same tool and input.
    pub fingerprint: u64,
}

impl ToolCall {
    /// A call whose whole `input`, in any fixed encoding, is used only to tell calls apart.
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
    /// Starts a subagent with this description.
    Spawn(String),
    /// Replaces the to-do list.
    SetTodos(Vec<Todo>),
    /// Adds this to-do. Its id comes with the result.
    AddTodo(String),
    /// Closes or reopens the to-do with this id.
    MarkTodo(String, bool),
    /// Changes something else, such as a ticket or a schedule, or sends a message.
    Change(String),
    /// Anything else, such as a read or a search, with its main argument.
    Other(String),
}

impl Intent {
    /// The main argument, for a one-line account of the call.
    pub fn subject(&self) -> &str {
        match self {
            Self::Edit(text)
            | Self::Command(text)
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
    /// Whether it has been.
    pub done: bool,
}

impl Todo {
    /// The to-do `text`.
    pub fn new(text: impl Into<String>, done: bool) -> Self {
        Self { text: text.into(), done }
    }
}

/// What a tool returned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call.
    pub call_id: String,
    /// Whether the tool failed.
    pub is_error: bool,
    /// The start of the output.
    pub excerpt: String,
    /// The last lines of a command's output, if the excerpt does not reach them.
    pub ending: String,
    /// All of the output, for a sink that wants [`OUTPUTS`](crate::Wants::OUTPUTS).
    pub output: Option<String>,
    /// Equal for results with the same output.
    pub fingerprint: u64,
    /// The id of the to-do that the call added.
    pub todo_id: Option<String>,
    /// Whether the work goes on in the background.
    pub in_background: bool,
    /// The runtime's name for the background work that this call started or, if it is not
    /// `in_background`, that this is the result of.
    pub job: Option<String>,
    /// The process that the call left running.
    pub pid: Option<u32>,
}

impl ToolResult {
    /// How many characters of output are kept.
    pub const EXCERPT: usize = 300;
    /// How many bytes of a command's ending are kept, at most.
    pub const ENDING: usize = 500;

    /// The result of the call `call_id`.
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

    /// Takes the [`ending`](Self::ending) from a command's `output`, or from the end of that.
    /// It takes whole lines only, because a secret that is cut in two cannot be masked.
    pub fn set_ending(&mut self, output: &str) {
        if output != self.excerpt {
            let start = output.ceil_char_boundary(output.len().saturating_sub(Self::ENDING));
            let after_first_line = || output[start..].split_once('\n').unwrap_or_default().1;
            self.ending = if start == 0 { output } else { after_first_line() }.to_owned();
        }
    }

    /// The fingerprint of a whole `output`, in any fixed encoding. Of a long one it takes the length
    /// and both ends, so that its cost is bounded.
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
    /// The runtime's estimate of the context afterwards.
    pub tokens_after: Option<u64>,
}

impl Compaction {
    /// A compaction that left about `tokens_after`.
    pub fn new(tokens_after: Option<u64>) -> Self {
        Self { tokens_after }
    }
}
