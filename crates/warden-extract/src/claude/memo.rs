//! The state that is remembered between the lines of a transcript. It is kept in the cursor as
//! text: the model of the last compaction call, and then a line for each prompt that can still be
//! rewound.
//!
//! Prompts are remembered because `/rewind` deletes nothing. Its only trace is that the next line
//! has the same parent as the prompt that was taken back.

use warden_core::Timestamp;
use warden_core::text::stable_hash;

/// The most bytes of prompt entries that the memo keeps, which is enough for about the last hundred
/// prompts.
const MAX_BYTES: usize = 2400;

pub(super) struct Memo<'a>(pub &'a mut String);

impl Memo<'_> {
    pub fn has_seen_a_message(&self) -> bool {
        !self.0.is_empty()
    }

    /// Records that a message has been seen, by putting a placeholder for the model in an empty
    /// memo.
    pub fn note_message(&mut self) {
        if self.0.is_empty() {
            self.0.push_str("unknown");
        }
    }

    pub fn model(&self) -> &str {
        self.0.lines().next().unwrap_or_default()
    }

    pub fn set_model(&mut self, model: &str) {
        self.0.replace_range(..self.model().len(), &model.replace('\n', " "));
    }

    pub fn note_prompt(&mut self, parent: &str, at: Timestamp) {
        self.0.push_str(&format!("{}{}", entry(parent), at.as_millisecond()));
        let start = self.model().len();
        if self.0.len() - start > MAX_BYTES
            && let Some(length) = self.0[start + 1..].find('\n')
        {
            self.0.drain(start..=start + length);
        }
    }

    /// If a remembered prompt has this `parent`, forgets that prompt and all later ones, and
    /// returns its time.
    pub fn rewind_to(&mut self, parent: &str) -> Option<Timestamp> {
        let entry = entry(parent);
        let undone = self.0.split_off(self.0.find(&entry)?);
        Timestamp::from_millisecond(undone[entry.len()..].lines().next()?.parse().ok()?).ok()
    }

    pub fn forget_prompts(&mut self) {
        self.0.truncate(self.model().len());
    }
}

/// The start of a prompt's line in the memo: a line break and a short hash of its `parent`.
fn entry(parent: &str) -> String {
    let hash = stable_hash(parent.as_bytes());
    format!("\n{:08x} ", (hash >> 32) as u32 ^ hash as u32)
}
