//! The record of the last wake that was sent to a chat, which the chat's history may not show.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::time::apart;
use warden_core::{
    Event, EventKind, Mark, Message, Prompt, Result, SessionState, Speaker, Timestamp, Vitals,
};

use crate::base::store::{Changes, Sql, Store};
use crate::base::{ChatId, keys};

/// The time within which a wake's turn starts, once the runtime has accepted the wake.
const STARTS_WITHIN: Duration = Duration::from_secs(10);

/// The last wake that was passed to a chat's runtime, and the state of the chat just before.
#[derive(Serialize, Deserialize)]
pub struct LastWake {
    pub tag: String,
    pub mark: Mark,
    pub prompts: u64,
    pub last_progress: Option<Timestamp>,
    #[serde(default)]
    pub messages: Vec<Message>,
    #[serde(default)]
    pub at: Timestamp,
}

impl LastWake {
    pub fn load(store: &Store, chat: &ChatId) -> Result<Option<Self>> {
        store.value(&keys::last_wake(&chat.name()))
    }

    pub fn save(&self, changes: &Changes<'_>, chat: &ChatId) -> Sql {
        changes.set_value(&keys::last_wake(&chat.name()), self)
    }

    /// Whether this wake's turn may be just about to start, so that another wake would interrupt
    /// it.
    pub fn is_starting(&self, mark: &Mark, now: Timestamp) -> bool {
        self.mark == *mark && apart(self.at, now) < STARTS_WITHIN
    }

    /// The messages that this wake replayed, if `prompt` is this wake's prompt and it replayed any.
    pub fn replayed_by(&self, prompt: &Prompt) -> Option<&[Message]> {
        let is_this = matches!(&prompt.speaker, Speaker::Warden(tag) if *tag == self.tag);
        (is_this && !self.messages.is_empty()).then_some(&self.messages)
    }

    /// Makes a prompt event to represent this wake, if the chat has had a turn since the wake but
    /// its history shows no new prompt.
    pub fn as_failed_turn(&self, state: &SessionState, vitals: &Vitals) -> Option<Event> {
        let has_run = self.mark.generation == state.mark.generation && self.mark != state.mark;
        let prompt = EventKind::Prompt(Prompt::new(Prompt::tagged("", &self.tag)));
        (has_run && vitals.prompts == self.prompts).then(|| Event::new(self.last_progress, prompt))
    }
}
