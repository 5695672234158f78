//! The judge's report on one chat.

use warden_core::policy::{Decision, Fill, Health, Level};
use warden_core::{Failure, RuntimeId, SessionState, Timestamp, Vitals};
use warden_extract::redact;

use super::subagents::Subagent;
use crate::base::ChatRecord;

/// How and when a chat's last turn failed.
#[derive(Clone, Debug)]
pub struct Failed {
    pub failure: Failure,
    pub at: Timestamp,
}

impl Failed {
    pub fn new(failure: &Failure, at: Timestamp) -> Self {
        let mut failure = failure.clone();
        failure.message = redact(&failure.message).into_owned();
        Self { failure, at }
    }
}

impl ChatReport {
    /// The chat's stored record, unless that describes an earlier generation.
    pub(crate) fn present_chat_record(&self) -> Option<&ChatRecord> {
        self.chat_record
            .as_ref()
            .filter(|chat_record| chat_record.generation == self.state.mark.generation)
    }
}

/// The state of one chat and the verdict on it, as listed in a [`Survey`](crate::Survey).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChatReport {
    /// The runtime that the chat belongs to.
    pub runtime: RuntimeId,
    /// The chat's state, as its runtime reports it.
    pub state: SessionState,
    /// The counts and times that were read from the chat's history.
    pub vitals: Vitals,
    /// The size of the chat's context, in tokens.
    pub tokens: u64,
    /// The number of prompts in the chat's session.
    pub turns: u64,
    /// The number of compactions in the chat's session.
    pub compactions: u64,
    /// The chat's overall health.
    pub health: Health,
    /// How full the chat's context is.
    pub fill: Fill,
    /// The level that `fill` amounts to under the chat's limits.
    pub level: Level,
    /// What should be done about the chat.
    pub decision: Decision,
    /// Whether the chat's history could be read. If not, no action is taken on the chat.
    pub readable: bool,
    /// The subagents that are working for the chat. If the chat is itself a subagent, this lists
    /// the chat.
    pub subagents: Vec<Subagent>,
    pub(crate) chat_record: Option<ChatRecord>,
    pub(crate) failed: Option<Failed>,
}
