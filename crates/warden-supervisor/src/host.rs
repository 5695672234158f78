//! What a program that embeds the supervisor is asked and told.

use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::RecvError;
use warden_core::policy::{Action, Verdict};
use warden_core::{Event, RuntimeId, SessionKey};
use warden_extract::redact_event;
use warden_memory::{Ending, Handoff, Observed, Summarising};

use crate::chat::Chat;
use crate::{Record, Supervisor};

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

impl Chat {
    pub fn is_vetoed(&self, deed: Deed, evidence: &str) -> bool {
        let proposal = Proposal { deed, runtime: &self.id.runtime, session: self.key(), evidence };
        (self.supervisor.0.parts.veto)(&proposal)
    }
}

/// What a supervisor does, as it happens.
#[derive(Debug)]
pub struct Happenings {
    receiver: Receiver<Record>,
    missed: u64,
}

impl Happenings {
    /// The next record, or `None` once the supervisor is gone. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Record> {
        loop {
            match self.receiver.recv().await {
                Ok(record) => return Some(record),
                Err(RecvError::Lagged(count)) => self.missed += count,
                Err(RecvError::Closed) => return None,
            }
        }
    }

    /// How many records were skipped, because the supervisor never waits for a slow reader.
    /// [`Supervisor::history`] has them.
    pub fn missed(&self) -> u64 {
        self.missed
    }
}

impl Supervisor {
    /// Each [`Record`] from now on, once it is in the store.
    pub fn subscribe(&self) -> Happenings {
        Happenings { receiver: self.store().subscribe(), missed: 0 }
    }

    /// The handoff of a conversation that is held in memory, and that began with `previous`.
    ///
    /// Secrets are masked. If there is a model, its summary is added and counts toward the daily cap.
    pub async fn handoff_from(
        &self,
        events: impl IntoIterator<Item = Event>,
        previous: Option<&Handoff>,
    ) -> Handoff {
        let bytes = self.summary_input_bytes();
        let (mut observed, mut whole) = (Observed::default(), Summarising::observer(bytes));
        for mut event in events {
            redact_event(&mut event);
            observed.add(&event);
            whole.add(&event);
        }
        let ending = observed.unfinished().map_or(Ending::Finished, Ending::CutOff);
        let mut handoff = Handoff::build(&observed, previous, ending);
        if let Some(model) = self.0.parts.model.as_deref().filter(|_| !self.plan_is_spent()) {
            let summarising = Summarising::new(&handoff, whole, bytes);
            self.summarise("in memory", &[model], Ok(summarising)).await.add_to(&mut handoff);
        }
        handoff
    }
}
