//! What is stored about a chat from one session to the next.

use serde::{Deserialize, Serialize};
use warden_core::policy::{Level, Remedies};
use warden_core::{Result, Timestamp};
use warden_memory::Handoff;

use super::Base;
use super::chat::Chat;

/// What we remember about a chat from one generation to the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ChatRecord {
    /// The generation that the other fields describe.
    pub generation: String,
    pub remedies: Remedies,
    /// The signature of the unknown error for which the previous generation was rotated.
    pub rotated_for: Option<String>,
    /// Whether this generation has yet to be sent its handoff in a wake.
    pub owes_briefing: bool,
    /// The chat's progress when `Control::settle` was last called for it. It is set only if our own
    /// reset began this generation.
    pub settled: Option<String>,
    /// When the handoff was last refreshed, and the chat's progress at that time.
    pub synced: Option<(Timestamp, String)>,
    /// When a rotation was last abandoned because no summary could be made.
    pub summary_failed_at: Option<Timestamp>,
    /// Whether a person brought this generation back with `undo`.
    pub was_brought_back: bool,
    /// The chat's level and its number of compactions when facts were last saved to the daily
    /// notes.
    pub facts_saved_at: (Level, u64),
}

impl Base {
    /// The handoff with which `generation` began.
    pub fn carried(&self, chat: &Chat, generation: &str) -> Result<Option<Handoff>> {
        match self.store().chat_record(&chat.id)? {
            Some(chat_record) if chat_record.generation == generation => {
                self.store().carried(&chat.id)
            }
            _ => Ok(None),
        }
    }
}
