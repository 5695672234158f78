use std::io::{self, Read, Write};
use std::ops::BitOr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Event, EventKind, Problem, Result, SessionKey, Timestamp};

/// A runtime's record of what was said and done. It blocks, and is called on worker threads.
pub trait History: Send + Sync {
    /// Everything that holds events of a chat's current generation.
    fn sources(&self) -> Result<Sources>;

    /// The sources of one chat. Override it where that is cheaper than listing them all.
    fn sources_of(&self, session: &SessionKey) -> Result<Sources> {
        let mut all = self.sources()?;
        all.sources.retain(|source| source.session == *session);
        all.problems.retain(|problem| problem.agent.as_ref().is_none_or(|a| *a == session.agent));
        Ok(all)
    }

    /// Every source that holds usage, also of conversations that have ended and of runs outside any
    /// chat. A meter lists them often, so each should cost little more than its stamp.
    fn usage_sources(&self) -> Result<Sources> {
        self.sources()
    }

    /// The agent and chat that one of those sources belongs to. It is asked only when the source has changed.
    fn owner(&self, source: &Source) -> Result<Owner> {
        let SessionKey { agent, channel } = &source.session;
        Ok(Owner { channel: Some(channel.clone()), ..Owner::new(&source.id, agent) })
    }

    /// Who gave the last answer in `source`, such as `anthropic` or `ollama`, if that is known.
    /// See [`Model::may_read`](crate::Model::may_read).
    fn provider(&self, _source: &Source) -> Option<String> {
        None
    }

    /// Gives `sink` the events after `from`, and returns where to go on next time.
    ///
    /// A source stays readable after its chat is reset. If it no longer fits the cursor, call
    /// [`EventSink::restart`] and read from the beginning.
    fn read(&self, source: &Source, from: &Cursor, sink: &mut dyn EventSink) -> Result<Cursor>;

    /// Copies the source, in the runtime's own format, for the archive.
    fn export(&self, source: &Source, to: &mut dyn Write) -> Result<()>;

    /// The reader of those copies. Without one, `recall` finds only what the runtime still has.
    fn archive_format(&self) -> Option<&'static dyn ArchiveFormat> {
        None
    }
}

/// Reads what [`History::export`] wrote.
pub trait ArchiveFormat: Sync {
    /// Whether a copy that begins with these bytes is in this format.
    fn recognises(&self, start: &[u8]) -> bool;

    /// Gives `sink` the events of a copy.
    fn read(&self, copy: &mut dyn Read, sink: &mut dyn EventSink) -> io::Result<()>;
}

/// Anything that holds events: a transcript, a subagent's, a range of rows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Source {
    /// Unique within the runtime, and all that the adapter needs to find the source again.
    pub id: String,
    /// The chat that it belongs to.
    pub session: SessionKey,
    /// The generation of that chat.
    pub generation: String,
    /// Cheap to get, and different whenever the content is.
    pub stamp: String,
    /// Its file name in an archive.
    pub name: String,
    /// The file that holds it.
    pub path: Option<PathBuf>,
    /// Whether an archived copy, put back at `path`, lets a person resume the conversation.
    pub restorable: bool,
    /// None of its events is later than this. A question about a later time does not read it.
    pub modified: Option<Timestamp>,
    /// Whether a rewind or a deletion has left it behind. Only its usage still counts.
    #[serde(default)]
    pub is_superseded: bool,
}

impl Source {
    /// A source of `session` in `generation`, archived under a name made from `id`.
    pub fn new(id: &str, session: &SessionKey, generation: &str, stamp: String) -> Self {
        Self::named(id, &crate::text::safe_name(id), session, generation, stamp)
    }

    /// The same, archived under `name`.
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

/// Whom the usage in a source is charged to, where an event names no other payer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Owner {
    /// The session's id, as the `payer` of a [`Usage`](crate::Usage) has it.
    pub session: String,
    /// Its agent.
    pub agent: String,
    /// Its chat, if that is known.
    pub channel: Option<String>,
    /// The folder that it works in.
    pub folder: Option<PathBuf>,
    /// Whether it is a person's own.
    pub personal: bool,
    /// The runtime that started it, if that is not the one that keeps the source.
    pub runtime: Option<crate::RuntimeId>,
}

impl Owner {
    /// The `session` of `agent`, of which nothing else is known.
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
    /// What could not be listed.
    pub problems: Vec<Problem>,
}

impl FromIterator<Source> for Sources {
    fn from_iter<I: IntoIterator<Item = Source>>(sources: I) -> Self {
        Self { sources: sources.into_iter().collect(), problems: Vec::new() }
    }
}

/// How far a source has been read. The default is its beginning.
///
/// The text is the adapter's own, and starts with a version so that a later one can tell.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cursor(String);

impl Cursor {
    /// The cursor that `text` encodes.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    /// The encoded form; empty at the beginning.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A set of event sorts, so that a reader can skip the rest unparsed.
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
    /// Every sort of event.
    pub const ALL: Self = Self(15);
    /// Each tool result's whole [`output`](crate::ToolResult::output) too, which is slow to read.
    pub const OUTPUTS: Self = Self(16);

    /// Whether the two sets overlap.
    pub fn any_of(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// This set, less `other`.
    #[must_use]
    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Whether `kind` is in the set.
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
    /// The sorts of event that it has a use for. It may still be given others.
    fn wants(&self) -> Wants {
        Wants::ALL
    }

    /// The next event.
    fn event(&mut self, event: Event);

    /// A stretch of the source could not be understood, and was skipped.
    fn damaged(&mut self) {}

    /// The source was replaced or shortened: what follows starts from its beginning.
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
