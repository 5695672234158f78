use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// What is wrong with a chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// Too many tokens of context.
    Tokens,
    /// Too many prompts.
    Turns,
    /// Too many compactions.
    Compactions,
    /// Too much of the context window is used.
    Context,
    /// The last turn failed, for a cause that lies in the session.
    Failed,
    /// The last turn failed, and nothing shows yet where the cause lies.
    Unexplained,
    /// The last turn failed, for a cause outside the session that would affect a new session too.
    Outside,
    /// A turn counts as running, but its process is gone.
    Zombie,
    /// A running turn makes no progress.
    Stall,
    /// A running turn repeats its tool calls with the same results, or gets one error after
    /// another.
    Loop,
    /// A turn failed and was never repaired.
    Unanswered,
    /// A person asked for the rotation.
    Manual,
}

impl Reason {
    /// Whether the reason is a size limit, which means that the chat works and has only grown
    /// large.
    pub fn is_size(self) -> bool {
        matches!(self, Self::Tokens | Self::Turns | Self::Compactions | Self::Context)
    }

    /// The reason's name in reports, such as `stall`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Tokens => "tokens",
            Self::Turns => "turns",
            Self::Compactions => "compactions",
            Self::Context => "context",
            Self::Failed => "failed",
            Self::Unexplained => "unexplained",
            Self::Outside => "outside",
            Self::Zombie => "zombie",
            Self::Stall => "stall",
            Self::Loop => "loop",
            Self::Unanswered => "unanswered",
            Self::Manual => "manual",
        }
    }
}

/// What is wrong with a chat, with the evidence for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong with the chat.
    pub reason: Reason,
    /// The evidence for the reason, in words for a person to read.
    pub evidence: String,
}

impl Finding {
    /// Creates a finding of `reason`, supported by `evidence`.
    pub fn new(reason: Reason, evidence: impl Into<String>) -> Self {
        Self { reason, evidence: evidence.into() }
    }
}

/// A remedy that the supervisor can apply to a chat.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Replace the session.
    Rotate,
    /// Stop the running turn, then replace the session.
    Abort,
    /// Keep the session, and try its unanswered turn again.
    Wake,
}

impl Action {
    /// The action's name in reports, such as `rotate`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rotate => "rotate",
            Self::Abort => "abort",
            Self::Wake => "wake",
        }
    }
}

/// What holds a remedy back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gate {
    /// The runtime's config does not declare the chat's agent.
    Undeclared,
    /// The chat is in a turn, or has only just ended one.
    Busy,
    /// A subagent or a background command of the chat is at work.
    Background,
    /// The chat's handoff could not reach its new session.
    NoRoute,
    /// The chat's handoff has no summary and no room for everything that people said, so the
    /// runtime's own compaction will preserve more.
    LeftToCompaction,
    /// A person has undone the rotation of this session.
    Undone,
    /// The runtime may still repair the turn by itself.
    Grace,
    /// The chat was rotated, or had a looping turn stopped, a short while ago.
    Cooldown,
    /// Several remedies in a row did not help.
    BackOff,
    /// So many of the fleet's chats are due at once that the circuit breaker has tripped.
    Breaker,
    /// The agent is paused.
    Paused,
    /// The program that embeds the supervisor vetoed the remedy.
    Vetoed,
}

impl fmt::Display for Gate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Undeclared => "the agent is not declared in the runtime's config",
            Self::Busy => "the chat is mid-turn or has only just answered",
            Self::Background => "a subagent or a background command is still at work",
            Self::NoRoute => "its handoff could not reach the new session",
            Self::LeftToCompaction => "with no summary, it is left to the runtime's compaction",
            Self::Undone => "a person brought this session back",
            Self::Grace => "the runtime may still retry",
            Self::Cooldown => "the chat is in its cooldown after a rotation",
            Self::BackOff => "earlier remedies did not help",
            Self::Breaker => "too many chats need repair at once",
            Self::Paused => "the agent is paused",
            Self::Vetoed => "the host program vetoed it",
        })
    }
}

/// What should be done with a chat.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// Leave the chat alone.
    #[default]
    Leave,
    /// Apply the remedy now.
    Act(Action, Finding),
    /// A remedy is due, but this gate holds it back.
    Hold(Gate, Finding),
    /// No remedy would help now, so notify a person.
    Alert(Finding),
}

impl Verdict {
    /// What is wrong with the chat, if anything.
    pub fn finding(&self) -> Option<&Finding> {
        match self {
            Self::Leave => None,
            Self::Act(_, finding) | Self::Hold(_, finding) | Self::Alert(finding) => Some(finding),
        }
    }
}

/// The policy's verdict on a chat, with the time to look again and the count of failed remedies.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Decision {
    /// What should be done.
    pub verdict: Verdict,
    /// When the verdict may change even if nothing else happens.
    pub look_again: Option<Timestamp>,
    /// How many remedies in a row have not helped.
    pub unhelpful: u64,
}
