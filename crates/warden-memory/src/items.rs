use serde::{Deserialize, Serialize};
use warden_core::text::{one_line, stable_hash};

/// How a sentence that sets a lasting rule begins, after any courtesy.
const RULE_OPENINGS: [&str; 9] = [
    "always ",
    "never ",
    "remember to ",
    "remember that ",
    "remember:",
    "don't ever ",
    "do not ever ",
    "standing ",
    "rule:",
];
/// What makes a sentence a lasting rule wherever it stands.
const RULE_PHRASES: [&str; 6] = [
    "from now on",
    "going forward",
    "you must always",
    "you must never",
    "you should always",
    "you should never",
];
const MAX_TEXT: usize = 400;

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
}

/// The sorts of [`Item`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ItemKind {
    /// Work that is not done yet.
    Open,
    /// A rule that the user set.
    Instruction,
}

impl Item {
    /// The item `text`.
    pub fn new(kind: ItemKind, text: &str) -> Self {
        let text = one_line(text, MAX_TEXT);
        let words = text.trim_end_matches(['.', '!']).to_lowercase();
        let letter = if kind == ItemKind::Open { 'o' } else { 'i' };
        Self { id: format!("{letter}-{:08x}", stable_hash(words.as_bytes()) >> 32), kind, text }
    }
}

/// The sentences of a person's message that set a lasting rule. It knows English phrasing only;
/// a summary model finds the rest.
pub(crate) fn instructions_in(message: &str) -> impl Iterator<Item = Item> {
    let prose = message.split("```").step_by(2).flat_map(str::lines);
    prose
        .filter(|line| !line.starts_with('>'))
        .flat_map(sentences)
        .filter(|sentence| is_rule(sentence))
        .map(|sentence| Item::new(ItemKind::Instruction, sentence))
}

fn sentences(line: &str) -> impl Iterator<Item = &str> {
    let mut before = ' ';
    line.split(move |c: char| {
        let ends = c == ' ' && matches!(before, '.' | '!' | '?');
        before = c;
        ends
    })
    .map(|sentence| sentence.trim().trim_start_matches(['-', '*', ' ']))
}

fn is_rule(sentence: &str) -> bool {
    if sentence.len() > MAX_TEXT || sentence.ends_with('?') {
        return false;
    }
    let lower = sentence.to_lowercase();
    let courtesies = ["important: ", "and ", "also, ", "also ", "please "];
    let opening =
        courtesies.iter().fold(lower.as_str(), |rest, word| rest.trim_start_matches(word));
    !opening.starts_with("never mind")
        && (RULE_OPENINGS.iter().any(|start| opening.starts_with(start))
            || RULE_PHRASES.iter().any(|phrase| lower.contains(phrase)))
}
