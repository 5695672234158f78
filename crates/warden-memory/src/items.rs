use serde::{Deserialize, Serialize};
use warden_core::Timestamp;
use warden_core::text::{one_line, stable_hash};

pub(crate) const MAX_ITEMS: usize = 1000;
pub(crate) const MAX_TEXT: usize = 400;

/// Something that passes from handoff to handoff until it is closed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Item {
    /// Made from the words, so the same item seen twice is one item.
    pub id: String,
    /// What sort it is.
    pub kind: ItemKind,
    /// Its words, on one line.
    pub text: String,
    /// When a rule was set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    /// What the owner has said about a rule since, which may withdraw it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub said_since: Vec<String>,
}

/// The sorts of [`Item`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ItemKind {
    /// Work that is not done yet.
    Open,
    /// A rule that the owner pinned. Only they can drop it.
    Pinned,
    /// A rule that a summary quoted, and that was found in the owner's words.
    Quoted,
    /// A sentence that was stored as a rule with no proof that the owner set it. It is handed on as
    /// something that was said.
    Instruction,
}

impl Item {
    /// The item `text`.
    pub fn new(kind: ItemKind, text: &str) -> Self {
        let text = one_line(text, MAX_TEXT);
        let id = id_of(if kind == ItemKind::Open { 'o' } else { 'i' }, &text);
        Self { id, kind, text, at: None, said_since: Vec::new() }
    }

    /// Whether it is anything but open work.
    pub fn is_rule(&self) -> bool {
        self.kind != ItemKind::Open
    }
}

/// The id of `text`. Its `letter` is `o` for open work, `i` for a rule and `d` for a decision.
pub(crate) fn id_of(letter: char, text: &str) -> String {
    let words = text.trim_end_matches(['.', '!']).to_lowercase();
    format!("{letter}-{:08x}", stable_hash(words.as_bytes()) >> 32)
}
