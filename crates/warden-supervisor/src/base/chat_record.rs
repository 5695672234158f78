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
    /// The generation that the rest is about.
    pub generation: String,
    pub remedies: Remedies,
    /// The signature of the unknown error that ended the generation before.
    pub rotated_for: Option<String>,
    /// Whether the handoff still has to reach this generation in a wake.
    pub owes_briefing: bool,
    /// The progress at which the runtime was last settled, if we began this generation.
    pub settled: Option<String>,
    /// When the handoff was last refreshed, and at what progress.
    pub synced: Option<(Timestamp, String)>,
    /// When a rotation was last given up for want of a summary.
    pub summary_failed_at: Option<Timestamp>,
    /// Whether a person brought this generation back with `undo`.
    pub was_brought_back: bool,
    /// The level and the number of compactions at which facts last went to the daily notes.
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
