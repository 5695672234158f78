//! Lets the program that embeds the supervisor veto an automatic action.

use warden_core::policy::{Action, Verdict};
use warden_core::{RuntimeId, SessionKey};

use super::Base;
use super::chat::Chat;

/// An action that the supervisor would take automatically, and that can be vetoed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deed {
    /// Replace the chat's session.
    Rotate,
    /// Stop the chat's running turn, and then replace its session.
    Abort,
    /// Start a turn in the chat.
    Wake,
    /// Make one tiny call to the chat's model, to see whether the model answers.
    Probe,
    /// Restart the gateway on the chat's behalf.
    Restart,
}

impl Deed {
    /// The action that a pass takes for `verdict`, if any.
    pub(crate) fn of(verdict: &Verdict) -> Option<Self> {
        match verdict {
            Verdict::Act(Action::Rotate, _) => Some(Self::Rotate),
            Verdict::Act(Action::Wake, _) => Some(Self::Wake),
            Verdict::Act(Action::Abort, _) => Some(Self::Abort),
            _ => None,
        }
    }
}

/// The proposed action that a [veto](crate::Builder::veto) is asked to allow or refuse.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proposal<'a> {
    /// What would be done.
    pub deed: Deed,
    /// The runtime that the action would be taken in.
    pub runtime: &'a RuntimeId,
    /// The chat that would be affected. For a restart that is not on behalf of one chat, the agent
    /// and the channel are empty.
    pub session: &'a SessionKey,
    /// The reason for the action, for a person to read.
    pub evidence: &'a str,
}

impl Base {
    pub fn is_vetoed(&self, chat: &Chat, deed: Deed, evidence: &str) -> bool {
        let proposal = Proposal { deed, runtime: &chat.id.runtime, session: chat.key(), evidence };
        (self.veto)(&proposal)
    }
}
