//! What the judge says about one chat.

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
    /// Its lineage, unless that is about an earlier generation.
    pub(crate) fn present_chat_record(&self) -> Option<&ChatRecord> {
        self.chat_record
            .as_ref()
            .filter(|chat_record| chat_record.generation == self.state.mark.generation)
    }
}

/// One chat of a [`Survey`](crate::Survey).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChatReport {
    /// Its runtime.
    pub runtime: RuntimeId,
    /// What the runtime says about it.
    pub state: SessionState,
    /// What its history says.
    pub vitals: Vitals,
    /// Its context size.
    pub tokens: u64,
    /// Its number of prompts.
    pub turns: u64,
    /// Its number of compactions.
    pub compactions: u64,
    /// How it is doing.
    pub health: Health,
    /// How full its context is.
    pub fill: Fill,
    /// What that comes to.
    pub level: Level,
    /// What should be done.
    pub decision: Decision,
    /// Whether its history could be read. If not, nothing is done to it.
    pub readable: bool,
    /// The subagents that are at work for it; or itself, if it is one.
    pub subagents: Vec<Subagent>,
    pub(crate) chat_record: Option<ChatRecord>,
    pub(crate) failed: Option<Failed>,
}
