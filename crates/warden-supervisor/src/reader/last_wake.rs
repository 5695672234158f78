//! The last wake that a chat was sent, which its history may not show.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::time::apart;
use warden_core::{
    Event, EventKind, Mark, Message, Prompt, Result, SessionState, Speaker, Timestamp, Vitals,
};

use crate::base::store::{Changes, Sql, Store};
use crate::base::{ChatId, keys};

/// A wake's turn starts this soon after its runtime has accepted it.
const STARTS_WITHIN: Duration = Duration::from_secs(10);

/// The last wake that was handed to a chat's runtime, and how the chat stood just before.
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

    /// Whether its turn may be about to show, so that another wake would cut in on it.
    pub fn is_starting(&self, mark: &Mark, now: Timestamp) -> bool {
        self.mark == *mark && apart(self.at, now) < STARTS_WITHIN
    }

    /// The messages that `prompt` replays, if it is this wake and replays any.
    pub fn replayed_by(&self, prompt: &Prompt) -> Option<&[Message]> {
        let is_this = matches!(&prompt.speaker, Speaker::Warden(tag) if *tag == self.tag);
        (is_this && !self.messages.is_empty()).then_some(&self.messages)
    }

    /// The wake as a prompt, if the chat has since had a turn of which its history shows no start.
    pub fn as_failed_turn(&self, state: &SessionState, vitals: &Vitals) -> Option<Event> {
        let has_run = self.mark.generation == state.mark.generation && self.mark != state.mark;
        let prompt = EventKind::Prompt(Prompt::new(Prompt::tagged("", &self.tag)));
        (has_run && vitals.prompts == self.prompts).then(|| Event::new(self.last_progress, prompt))
    }
}
