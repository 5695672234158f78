//! Asking the host program whether something may be done.

use warden_core::policy::{Action, Verdict};
use warden_core::{RuntimeId, SessionKey};

use super::Base;
use super::chat::Chat;

/// Something that the supervisor would do by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deed {
    /// Replace the chat's session.
    Rotate,
    /// Stop the chat's running turn, and then replace its session.
    Abort,
    /// Start a turn in the chat.
    Wake,
    /// Make one tiny call to the chat's model, to see whether that works.
    Probe,
    /// Restart the gateway on the chat's behalf.
    Restart,
}

impl Deed {
    /// What a pass does about `verdict`.
    pub(crate) fn of(verdict: &Verdict) -> Option<Self> {
        match verdict {
            Verdict::Act(Action::Rotate, _) => Some(Self::Rotate),
            Verdict::Act(Action::Wake, _) => Some(Self::Wake),
            Verdict::Act(Action::Abort, _) => Some(Self::Abort),
            _ => None,
        }
    }
}

/// What a [veto](crate::Builder::veto) is asked about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Proposal<'a> {
    /// What would be done.
    pub deed: Deed,
    /// The runtime.
    pub runtime: &'a RuntimeId,
    /// The chat. For a restart that no one chat calls for, its agent and channel are empty.
    pub session: &'a SessionKey,
    /// Why, in words.
    pub evidence: &'a str,
}

impl Base {
    pub fn is_vetoed(&self, chat: &Chat, deed: Deed, evidence: &str) -> bool {
        let proposal = Proposal { deed, runtime: &chat.id.runtime, session: chat.key(), evidence };
        (self.veto)(&proposal)
    }
}
