//! The daily notes, `YYYY-MM-DD.md`.

use std::collections::HashSet;

use warden_core::text::one_line;

use super::{end_paragraph, escape_markers, lines, with_line_ends_of};

pub(super) const HEADING: &str = "## Pre-Compaction Snapshot";
/// The most characters kept of one fact.
const MAX_FACT: usize = 4000;

/// Appends to `notes` the `facts` that it does not have yet, under a heading with the `time` of
/// day. Returns the new content and the number of facts added.
pub fn with_facts(notes: &[u8], time: &str, facts: &[String]) -> (Vec<u8>, usize) {
    let bullet = |text: &str| {
        let text = text.trim_start_matches('\u{feff}').trim();
        let text = text.strip_prefix("- ").or(text.strip_prefix("* ")).unwrap_or(text);
        escape_markers(&one_line(text, MAX_FACT))
    };
    let mut known: HashSet<_> =
        lines(notes).map(|line| bullet(&String::from_utf8_lossy(line))).collect();
    let facts = facts.iter().map(|fact| bullet(fact));
    let new: Vec<_> = facts.filter(|fact| !fact.is_empty() && known.insert(fact.clone())).collect();
    let mut text = notes.to_vec();
    if !new.is_empty() {
        end_paragraph(&mut text);
        let bullets: String = new.iter().map(|fact| format!("- {fact}\n")).collect();
        text.extend(with_line_ends_of(notes, &format!("{HEADING} ({time})\n{bullets}")));
    }
    (text, new.len())
}
