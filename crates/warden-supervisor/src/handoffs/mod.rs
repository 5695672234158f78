//! Builds a chat's handoff for every component that needs one. These calls block.

mod pins;

use std::sync::Arc;

use warden_core::policy::Evidence;
use warden_core::{Activity, Result, RuntimeId, SessionState, Timestamp, Vitals};
use warden_extract::redact;
use warden_memory::{Ending, Handoff, Observed, Summary};

use crate::base::{Base, Chat};
use crate::reader::{Reader, Reading};

pub use self::pins::{PinFile, RuleChange};

/// The space that is reserved for the closing lines of a rotation's handoff, which point to its
/// full text and its archive.
const CLOSING: usize = 500;

/// Builds the handoffs of sessions that run our hooks. The hooks also know about the session's
/// notes and files.
pub trait HookedHandoffs: Send + Sync {
    /// The handoff of `session`, or `None` if it does not run our hooks. If `seals` is set, the
    /// session's files are saved too.
    fn handoff(&self, runtime: &RuntimeId, session: &str, seals: bool) -> Option<Handoff>;

    /// Stores a `summary` of `session`, for use in its later handoffs and in those of the next
    /// session.
    fn keep_summary(&self, runtime: &RuntimeId, session: &str, summary: &Summary) -> Result<()>;

    /// The handoff with this `name`, with which `continue` started a session of `runtime`.
    fn handed_on(&self, _runtime: &RuntimeId, _name: &str) -> Option<Handoff> {
        None
    }

    /// When the hooks last saw a compaction begin in `session`, which is a backend session that a
    /// gateway runs for a chat.
    fn compaction_began(&self, _session: &str) -> Option<Timestamp> {
        None
    }
}

/// The session that a handoff is to be built for.
pub struct HandoffTarget {
    pub generation: String,
    /// The session's id.
    pub session: String,
    pub window: Option<u64>,
    /// Whether the session is about to be replaced, which makes this its last handoff.
    pub is_last: bool,
}

impl HandoffTarget {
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
        basis: &HandoffTarget,
        observed: &Observed,
        ending: Ending,
    ) -> Result<Handoff> {
        let hooked = self.hooked.as_ref();
        let from_hooks =
            hooked.and_then(|own| own.handoff(&chat.id.runtime, &basis.session, basis.is_last));
        if let Some(handoff) = from_hooks {
            return Ok(handoff);
        }
        let handed_on = || hooked?.handed_on(&chat.id.runtime, observed.continues()?);
        let carried = self.base.carried(chat, &basis.generation)?.or_else(handed_on);
        let mut handoff = Handoff::build(observed, carried.as_ref(), ending);
        self.pins(chat).iter().for_each(|pins| pins.apply_to(&mut handoff));
        handoff.window = basis.window;
        Ok(handoff)
    }

    /// Stores a `summary` of `session` for its later handoffs, if the session runs our hooks.
    pub fn keep_summary(&self, chat: &Chat, session: &str, summary: &Summary) -> Result<()> {
        let hooked = self.hooked.as_ref();
        hooked.map_or(Ok(()), |hooked| hooked.keep_summary(&chat.id.runtime, session, summary))
    }

    /// Builds the handoff that the chat would leave if it were rotated now, without asking a model.
    pub fn live(&self, chat: &Chat, state: &SessionState) -> Result<Handoff> {
        self.build_from(chat, state, &self.reader.read(chat, state)?)
    }

    /// Like `live`, for a caller that already has the chat's `reading`.
    pub fn build_from(
        &self,
        chat: &Chat,
        state: &SessionState,
        reading: &Reading,
    ) -> Result<Handoff> {
        let ending = ending(state, &reading.summary.vitals);
        self.build(chat, &HandoffTarget::of(state), &reading.observed, ending)
    }

    /// Whether everything that people said fits into the part of `handoff` that the chat's next
    /// session would be shown.
    pub fn has_room_for_all_words(&self, chat: &Chat, handoff: &Handoff) -> Result<bool> {
        Ok(handoff.keeps_all_words(handoff.budget_in(&chat.layout()?).saturating_sub(CLOSING)))
    }
}

/// The id that a person would use to find the session: the backend session's id, else the session's
/// own id, else the generation.
pub fn session_label(state: &SessionState) -> String {
    let id = state.backend_session.as_ref().or(state.session_id.as_ref());
    id.unwrap_or(&state.mark.generation).clone()
}

/// How the chat's last turn ended, as a handoff describes it: finished, blocked by an outside
/// cause, or cut off.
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

/// Like `ending`, but a turn that is still running counts as cut off. Use it when that turn will
/// not continue.
pub fn ending_now(state: &SessionState, vitals: &Vitals) -> Ending {
    match state.activity {
        Activity::Running => Ending::CutOff("the last turn stopped without an answer".into()),
        _ => ending(state, vitals),
    }
}
