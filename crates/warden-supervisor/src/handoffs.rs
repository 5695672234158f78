//! Building a chat's handoff. Everything that needs one asks here. These calls block.

use warden_core::{Result, RuntimeId, SessionState};
use warden_memory::{Ending, Handoff, Observed, Summary};

use crate::chat::Chat;
use crate::memory::session_label;
use crate::reading::Reading;

/// Builds the handoffs of the sessions that have hooks of ours, which know of notes and files too.
#[doc(hidden)]
pub trait HookedHandoffs: Send + Sync {
    /// The handoff of `session`, unless it has no hooks. With `seals`, its files are saved too.
    fn handoff(&self, runtime: &RuntimeId, session: &str, seals: bool) -> Option<Handoff>;

    /// Keeps a `summary` of that session for its later handoffs, and for those of the next session.
    fn keep_summary(&self, runtime: &RuntimeId, session: &str, summary: &Summary) -> Result<()>;
}

/// The session that a handoff is to be built for.
pub struct Basis {
    pub generation: String,
    /// Its id.
    pub session: String,
    pub window: Option<u64>,
    /// Whether it is about to be replaced.
    pub is_last: bool,
}

impl Basis {
    pub fn of(state: &SessionState) -> Self {
        let (generation, session) = (state.mark.generation.clone(), session_label(state));
        Self { generation, session, window: state.context_window, is_last: false }
    }
}

impl Chat {
    pub fn build_handoff(
        &self,
        basis: &Basis,
        observed: &Observed,
        ending: Ending,
    ) -> Result<Handoff> {
        let hooked = self.supervisor.0.parts.hooked.as_ref();
        let from_hooks =
            hooked.and_then(|own| own.handoff(&self.id.runtime, &basis.session, basis.is_last));
        if let Some(handoff) = from_hooks {
            return Ok(handoff);
        }
        let mut handoff =
            Handoff::build(observed, self.carried(&basis.generation)?.as_ref(), ending);
        self.pins().iter().for_each(|pins| pins.apply_to(&mut handoff));
        handoff.window = basis.window;
        Ok(handoff)
    }

    /// The handoff that the chat would leave now, with no model's help.
    pub fn live_handoff(&self, state: &SessionState) -> Result<Handoff> {
        self.handoff_from(state, &self.read(state)?)
    }

    /// The same, for a caller that has the chat's `reading` at hand.
    pub fn handoff_from(&self, state: &SessionState, reading: &Reading) -> Result<Handoff> {
        let ending = crate::sync::ending(state, &reading.glance.vitals);
        self.build_handoff(&Basis::of(state), &reading.observed, ending)
    }

    /// Whether `handoff` would show the chat's next session all that people said.
    pub fn has_room_for_all_words(&self, handoff: &Handoff) -> Result<bool> {
        Ok(handoff.keeps_all_words(handoff.budget_in(&self.layout()?).saturating_sub(CLOSING)))
    }
}

/// Room for the lines with which a rotation's handoff points to its full text and its archive.
const CLOSING: usize = 500;
