//! Building a chat's handoff. Everything that needs one asks here. These calls block.

mod pins;

use std::sync::Arc;

use warden_core::policy::Evidence;
use warden_core::{Activity, Result, RuntimeId, SessionState, Timestamp, Vitals};
use warden_extract::redact;
use warden_memory::{Ending, Handoff, Observed, Summary};

use crate::base::{Base, Chat};
use crate::reader::{Reader, Reading};

pub use self::pins::{PinFile, RuleChange};

/// Room for the lines with which a rotation's handoff points to its full text and its archive.
const CLOSING: usize = 500;

/// Builds the handoffs of the sessions that have hooks of ours, which know of notes and files too.
pub trait HookedHandoffs: Send + Sync {
    /// The handoff of `session`, unless it has no hooks. With `seals`, its files are saved too.
    fn handoff(&self, runtime: &RuntimeId, session: &str, seals: bool) -> Option<Handoff>;

    /// Keeps a `summary` of that session for its later handoffs, and for those of the next session.
    fn keep_summary(&self, runtime: &RuntimeId, session: &str, summary: &Summary) -> Result<()>;

    /// When the hooks last saw a compaction begin in `session`, which a gateway runs for a chat.
    fn compaction_began(&self, _session: &str) -> Option<Timestamp> {
        None
    }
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
        let generation = state.mark.generation.clone();
        let session = session_label(state);
        Self { generation, session, window: state.context_window, is_last: false }
    }
}

/// Builds handoffs. Its calls block.
pub struct Handoffs {
    pub base: Arc<Base>,
    pub reader: Arc<Reader>,
    pub hooked: Option<Box<dyn HookedHandoffs>>,
}

impl Handoffs {
    pub fn build(
        &self,
        chat: &Chat,
        basis: &Basis,
        observed: &Observed,
        ending: Ending,
    ) -> Result<Handoff> {
        let hooked = self.hooked.as_ref();
        let from_hooks =
            hooked.and_then(|own| own.handoff(&chat.id.runtime, &basis.session, basis.is_last));
        if let Some(handoff) = from_hooks {
            return Ok(handoff);
        }
        let mut handoff =
            Handoff::build(observed, self.base.carried(chat, &basis.generation)?.as_ref(), ending);
        self.pins(chat).iter().for_each(|pins| pins.apply_to(&mut handoff));
        handoff.window = basis.window;
        Ok(handoff)
    }

    /// Keeps a `summary` of `session` for its later handoffs, if it has hooks of ours.
    pub fn keep_summary(&self, chat: &Chat, session: &str, summary: &Summary) -> Result<()> {
        let hooked = self.hooked.as_ref();
        hooked.map_or(Ok(()), |hooked| hooked.keep_summary(&chat.id.runtime, session, summary))
    }

    /// The handoff that the chat would leave now, with no model's help.
    pub fn live(&self, chat: &Chat, state: &SessionState) -> Result<Handoff> {
        self.build_from(chat, state, &self.reader.read(chat, state)?)
    }

    /// The same, for a caller that has the chat's `reading` at hand.
    pub fn build_from(
        &self,
        chat: &Chat,
        state: &SessionState,
        reading: &Reading,
    ) -> Result<Handoff> {
        let ending = ending(state, &reading.summary.vitals);
        self.build(chat, &Basis::of(state), &reading.observed, ending)
    }

    /// Whether `handoff` would show the chat's next session all that people said.
    pub fn has_room_for_all_words(&self, chat: &Chat, handoff: &Handoff) -> Result<bool> {
        Ok(handoff.keeps_all_words(handoff.budget_in(&chat.layout()?).saturating_sub(CLOSING)))
    }
}

/// The id by which a person would look for the session.
pub fn session_label(state: &SessionState) -> String {
    let id = state.backend_session.as_ref().or(state.session_id.as_ref());
    id.unwrap_or(&state.mark.generation).clone()
}

/// How the last turn stands, for a handoff that is made now.
pub fn ending(state: &SessionState, vitals: &Vitals) -> Ending {
    let seen = Evidence::new(state, vitals, Timestamp::MIN);
    let overtaken = vitals.overtaken_failure().map(|(_, failure)| failure);
    let Some(failure) = seen.failure().or(overtaken) else { return Ending::Finished };
    let said = if failure.message.is_empty() {
        String::new()
    } else {
        format!(": {}", redact(&failure.message))
    };
    let how = format!("the last turn failed ({}){said}", failure.cause);
    if failure.cause.is_outside() { Ending::Blocked(how) } else { Ending::CutOff(how) }
}

/// The same for a chat whose running turn will not go on.
pub fn ending_now(state: &SessionState, vitals: &Vitals) -> Ending {
    match state.activity {
        Activity::Running => Ending::CutOff("the last turn stopped without an answer".into()),
        _ => ending(state, vitals),
    }
}
