//! The inputs that all verdicts of one pass share.

use warden_core::policy::Sleep;
use warden_core::time::between;
use warden_core::{Result, SessionState, Timestamp};

use super::Base;
use super::chat::Chat;
use super::pauses::Pause;
use super::timekeeping::Past;

/// The inputs that all verdicts of one pass share: the time, when supervision began, when the
/// machine slept, and which agents are or were paused.
#[derive(Clone)]
pub struct PassContext {
    pub now: Timestamp,
    pub watching_since: Timestamp,
    pub sleeps: Vec<Sleep>,
    pub pauses: Vec<Pause>,
    pub ended_pauses: Vec<Pause>,
}

impl Base {
    pub fn pass_context(&self) -> Result<PassContext> {
        let now = self.now();
        let Past { watching_since, sleeps, .. } = self.past(now)?;
        let (pauses, ended_pauses) = self.present_and_ended_pauses()?;
        Ok(PassContext { now, watching_since, sleeps, pauses, ended_pauses })
    }

    /// Whether nothing has happened in the chat since well before supervision began.
    pub fn is_dormant(&self, chat: &Chat, state: &SessionState, pass: &PassContext) -> bool {
        let window = self.limits_of(chat).repair_window;
        between(state.turn_changed_at.unwrap_or(state.updated_at), pass.watching_since) > window
    }
}
