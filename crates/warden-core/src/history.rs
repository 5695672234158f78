use std::io::{self, Read, Write};
use std::ops::BitOr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Event, EventKind, Problem, Result, SessionKey, Timestamp};

/// A runtime's record of what was said and done. The methods block, and are called on worker
/// threads.
pub trait History: Send + Sync {
    /// Lists the sources that hold the events of each chat's current generation.
    fn sources(&self) -> Result<Sources>;

    /// Lists the sources of one chat. Override this if that is cheaper than listing all sources.
    fn sources_of(&self, session: &SessionKey) -> Result<Sources> {
        let mut all = self.sources()?;
        all.sources.retain(|source| source.session == *session);
        all.problems.retain(|problem| problem.agent.as_ref().is_none_or(|a| *a == session.agent));
        Ok(all)
    }

    /// Lists every source that holds token usage, including those of ended conversations and of
    /// runs outside any chat. The ledger calls this often, so listing a source should cost little
    /// more than getting its stamp.
    fn usage_sources(&self) -> Result<Sources> {
        self.sources()
    }

    /// The agent and chat that the usage in `source` is charged to. This is called for a source
    /// from `usage_sources`, and only when that source has changed.
    fn owner(&self, source: &Source) -> Result<Owner> {
        let SessionKey { agent, channel } = &source.session;
        Ok(Owner { channel: Some(channel.clone()), ..Owner::new(&source.id, agent) })
    }

    /// The provider that gave the last answer in `source`, such as `anthropic` or `ollama`, if that
    /// is known. See [`Model::may_read`](crate::Model::may_read).
    fn provider(&self, _source: &Source) -> Option<String> {
        None
    }

    /// Gives `sink` the events of `source` after the cursor `from`, and returns the cursor for the
    /// next read.
    ///
    /// A source must stay readable after its chat is reset. If the cursor no longer fits the
    /// source, call [`EventSink::restart`] and read from the beginning.
    fn read(&self, source: &Source, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor>;

    /// Copies the source, in the runtime's own format, for the archive.
    fn export(&self, source: &Source, to: &mut dyn Write) -> Result<()>;

    /// The parser for the copies that `export` writes. Without a parser, `recall` finds only what
    /// the runtime still has.
    fn archive_format(&self) -> Option<&'static dyn ArchiveFormat> {
        None
    }
}

/// Parses the archived copies that [`History::export`] wrote.
pub trait ArchiveFormat: Sync {
    /// Whether an archived copy that begins with the bytes `start` is in this format.
    fn recognises(&self, start: &[u8]) -> bool;

    /// Gives `sink` the events of an archived copy.
    fn read(&self, copy: &mut dyn Read, sink: &mut dyn EventSink) -> io::Result<()>;
}

/// Anything that holds events, such as a chat's transcript, a subagent's transcript or a range of
/// database rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// The source's id. It is unique within the runtime, and is all that the adapter needs to find
    /// the source again.
    pub id: String,
    /// The chat that the source belongs to.
    pub session: SessionKey,
    /// The generation of the chat that the source belongs to.
    pub generation: String,
    /// A value that is cheap to get, and that changes whenever the source's content changes.
    pub stamp: String,
    /// The source's file name in an archive.
    pub name: String,
    /// The file that holds the source.
    pub path: Option<PathBuf>,
    /// Whether an archived copy, put back at `path`, lets a person resume the conversation.
    pub restorable: bool,
    /// An upper bound on the times of the source's events. A query about a later time skips the
    /// source.
    pub modified: Option<Timestamp>,
    /// Whether a rewind or a deletion has removed the source from the conversation. If so, only its
    /// token usage still counts.
    #[serde(default)]
    pub is_superseded: bool,
}

impl Source {
    /// Creates a source of `session` in `generation`. Its file name in an archive is derived from
    /// `id`.
    pub fn new(id: &str, session: &SessionKey, generation: &str, stamp: String) -> Self {
        Self::named(id, &crate::text::safe_name(id), session, generation, stamp)
    }

    /// Creates a source of `session` in `generation`, whose file name in an archive is `name`.
    pub fn named(
        id: &str,
        name: &str,
        session: &SessionKey,
        generation: &str,
        stamp: String,
    ) -> Self {
        Self {
            id: id.to_owned(),
            session: session.clone(),
            generation: generation.to_owned(),
            stamp,
            name: name.to_owned(),
            path: None,
            restorable: false,
            modified: None,
            is_superseded: false,
        }
    }
}

/// The session, agent and chat that a source's usage is charged to, unless an event names another
/// payer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    /// The session's id, in the form that the `payer` of a [`Usage`](crate::Usage) uses.
    pub session: String,
    /// The agent that the session belongs to.
    pub agent: String,
    /// The channel of the session's chat, if that is known.
    pub channel: Option<String>,
    /// The folder that the session works in.
    pub folder: Option<PathBuf>,
    /// Whether the session is one that a person runs for themselves.
    pub personal: bool,
    /// The runtime that started the session, if that is not the runtime that stores the source.
    pub runtime: Option<crate::RuntimeId>,
}

impl Owner {
    /// Creates the owner for `session` of `agent`, about which nothing else is known.
    pub fn new(session: &str, agent: &str) -> Self {
        let session = session.to_owned();
        let agent = agent.to_owned();
        Self { session, agent, channel: None, folder: None, personal: false, runtime: None }
    }
}

/// A runtime's sources, and what could not be listed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sources {
    /// Every source that was found.
    pub sources: Vec<Source>,
    /// The errors for anything that could not be listed.
    pub problems: Vec<Problem>,
}

impl FromIterator<Source> for Sources {
    fn from_iter<I: IntoIterator<Item = Source>>(sources: I) -> Self {
        Self { sources: sources.into_iter().collect(), problems: Vec::new() }
    }
}

/// How far a source has been read. The default cursor is at the source's beginning.
///
/// The adapter chooses the format of the text. The text starts with a version, so that a later
/// release of the adapter can recognise an older format.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cursor(String);

impl Cursor {
    /// Wraps `text`, which is a position in the adapter's own format.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The cursor's text, which is empty at the beginning of a source.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The categories of event that a sink wants, so that a reader can skip the others without parsing
/// them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wants(u8);

impl Wants {
    /// What people and the agent said, goals, interruptions and rewinds.
    pub const MESSAGES: Self = Self(1);
    /// Tool calls and their results.
    pub const TOOLS: Self = Self(2);
    /// Token usage.
    pub const USAGE: Self = Self(4);
    /// Compactions, their summaries, and API errors.
    pub const INCIDENTS: Self = Self(8);
    /// Every category of event. This does not include `OUTPUTS`.
    pub const ALL: Self = Self(15);
    /// Also asks for the whole [`output`](crate::ToolResult::output) of each tool result, which is
    /// slow to read.
    pub const OUTPUTS: Self = Self(16);

    /// Whether the two sets overlap.
    pub fn any_of(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// This set without the categories in `other`.
    #[must_use]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether an event of this `kind` is in one of the set's categories.
    pub fn includes(self, kind: &EventKind) -> bool {
        use EventKind::*;
        self.any_of(match kind {
            Prompt(_) | Queued(_) | Dequeued(_) | Reply(_) | Interrupted => Self::MESSAGES,
            Remark(_) | Rewound(_) | Goal(_) => Self::MESSAGES,
            ToolCall(_) | ToolResult(_) | BackgroundEnded(_) => Self::TOOLS,
            Usage(_) | Counter(_) | SessionTotal(_) => Self::USAGE,
            Compaction(_) | CompactionSummary(_) | Retry(_) | ApiError(_) => Self::INCIDENTS,
        })
    }
}

impl BitOr for Wants {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Receives the events of a source, in order.
pub trait EventSink {
    /// The categories of event that the sink needs. A reader may still give it other events.
    fn wants(&self) -> Wants {
        Wants::ALL
    }

    /// Receives the next event.
    fn event(&mut self, event: Event);

    /// Called when a part of the source could not be parsed, and was skipped.
    fn damaged(&mut self) {}

    /// Called when the source was replaced or shortened. The events that follow start again from
    /// the source's beginning.
    fn restart(&mut self) {}
}

impl EventSink for Vec<Event> {
    fn event(&mut self, event: Event) {
        self.push(event);
    }

    fn restart(&mut self) {
        self.clear();
    }
}
