use serde::{Deserialize, Serialize};
use warden_core::Timestamp;
use warden_core::text::{one_line, stable_hash};

/// The most entries kept in a list of to-dos, of carried-over items or of dropped ids.
pub(crate) const MAX_ITEMS: usize = 1000;
/// The most characters in the text of an item.
pub(crate) const MAX_TEXT: usize = 400;

/// A piece of open work or a rule. It passes from one handoff to the next until it is closed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// An id derived from the text, so the same item seen twice is one item.
    pub id: String,
    /// Whether the item is open work or a rule, and which kind of rule.
    pub kind: ItemKind,
    /// The item's text, on one line.
    pub text: String,
    /// When the rule was set, if the item is a rule and the time is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    /// The owner's later sentences about this rule, any of which may withdraw it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub said_since: Vec<String>,
}

/// The kinds of [`Item`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ItemKind {
    /// Work that is not done yet.
    Open,
    /// A rule that the owner pinned. Only the owner can drop it.
    Pinned,
    /// A rule that a model's summary quoted, and that was then found in the owner's own messages.
    Quoted,
    /// A sentence that was stored as a rule with no proof that the owner set it. A handoff shows it
    /// as something that was said, and not as a rule.
    Instruction,
}

impl Item {
    /// Creates an item from `text`, which is put on one line and cut if it is too long.
    pub fn new(kind: ItemKind, text: &str) -> Self {
        let text = one_line(text, MAX_TEXT);
        let id = id_of(if kind == ItemKind::Open { 'o' } else { 'i' }, &text);
        Self { id, kind, text, at: None, said_since: Vec::new() }
    }

    /// Whether the item is a rule, which is any kind but open work.
    pub fn is_rule(&self) -> bool {
        self.kind != ItemKind::Open
    }
}

/// Derives an id from `text`, ignoring case and a final `.` or `!`. The prefix `letter` is `o` for
/// open work, `i` for a rule and `d` for a decision.
pub(crate) fn id_of(letter: char, text: &str) -> String {
    let words = text.trim_end_matches(['.', '!']).to_lowercase();
    format!("{letter}-{:08x}", stable_hash(words.as_bytes()) >> 32)
}
