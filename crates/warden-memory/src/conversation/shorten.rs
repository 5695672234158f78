//! Making one message or one reply shorter.

use warden_core::text::{is_among, one_line, without_middle};

use crate::fit::length;

/// The characters that `text` takes in a handoff, where each further line starts with `> `.
pub(super) fn size(text: &str) -> usize {
    length(text) + 2 * text.bytes().filter(|byte| *byte == b'\n').count()
}

/// Shortens a person's `words` to at most `max` characters by cutting out the middle. Both ends
/// stay, because the request comes before or after any pasted text.
pub(super) fn message(words: &str, max: usize) -> String {
    let line = one_line(words, usize::MAX - 1);
    let kept = max.saturating_sub(5);
    match length(&line) <= max {
        true => line,
        false => without_middle(&line, kept * 3 / 5, kept * 2 / 5).into_owned(),
    }
}

/// Splits `text` into sentences. A line break always ends one.
pub(crate) fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| {
        let mut before = ' ';
        let mut letters = 0;
        line.split_inclusive(move |c: char| {
            // Require a few letters, so that the full stop of a leading `1.` or `e.g.` does not end
            // a sentence.
            let ends = letters > 2 && c == ' ' && matches!(before, '.' | '!' | '?')
                || matches!(c, '。' | '！' | '？');
            letters = if ends { 0 } else { letters + usize::from(c.is_alphabetic()) };
            before = c;
            ends
        })
    })
}

/// English words that suggest that a sentence gives a cause, a finding or a decision. Sentences in
/// other languages are ranked by the other signals alone.
const FINDINGS: &str = "because cause problem issue bug found fails failed failing broken wrong \
    instead decided chose fix fixed still remaining left cannot can't won't never must";
/// Openings with which an agent announces its next step. Such sentences rank low.
const ANNOUNCEMENTS: [&str; 5] = ["Let me ", "Now ", "I'll ", "Let's ", "Next, "];

struct Sentence<'a> {
    text: &'a str,
    worth: i32,
}

/// Shortens the agent's words to at most `max` characters, by keeping the most informative
/// sentences in their original order. `progress` is what the agent said between tool calls, `reply`
/// is what it said at the end, and `answer` is what a person said next.
pub(super) fn response(progress: &[String], reply: &str, answer: &str, max: usize) -> String {
    let mut all = Vec::new();
    for (age, note) in progress.iter().rev().enumerate().rev() {
        // Progress notes rank lower if a reply followed, because they may have turned out wrong.
        let doubt = if reply.is_empty() { age.min(2) as i32 } else { 7 };
        all.extend(ranked(note, "").map(|own| Sentence { worth: own.worth - doubt, ..own }));
    }
    all.extend(ranked(reply, answer));
    let mut best_first: Vec<_> = (0..all.len()).collect();
    best_first.sort_by_key(|place| std::cmp::Reverse(all[*place].worth));

    let mut chosen = vec![None; all.len()];
    let mut left = max;
    for place in best_first {
        // Each sentence needs three more characters: a space before it, and perhaps a `…` for a
        // gap.
        let Sentence { text, worth } = all[place];
        if left == max || worth >= 0 && length(text) + 3 <= left {
            let plain = text.trim_start_matches(['#', ' ']).replace("**", "");
            let plain = one_line(&plain, left.saturating_sub(3));
            left = left.saturating_sub(length(&plain) + 3);
            chosen[place] = Some(plain);
        }
    }
    let mut parts: Vec<_> = chosen.iter().map(|own| own.as_deref().unwrap_or("…")).collect();
    parts.dedup_by(|one, before| *one == "…" && before.ends_with('…'));
    if parts.is_empty() { one_line(reply, max) } else { parts.join(" ") }
}

/// Scores each sentence of `text` outside its code blocks. Position counts, because a reply tends
/// to open with its result and end with its question.
fn ranked<'a>(text: &'a str, answer: &str) -> impl Iterator<Item = Sentence<'a>> {
    let prose = text.split("```").step_by(2).flat_map(sentences).map(str::trim);
    let prose: Vec<_> = prose.filter(|own| own.contains(char::is_alphanumeric)).collect();
    let count = prose.len();
    let mut before = "";
    prose.into_iter().enumerate().map(move |(place, text)| {
        let bare = text.trim_end_matches('*');
        let is_question = bare.ends_with(['?', '？']) && count - place <= 3;
        let is_heading = text.starts_with('#') || bare.ends_with([':', '：']) && length(text) < 50;
        let points = [
            (is_picked(text, answer), 20),
            (is_question, if is_short(answer) { 9 } else { 3 }),
            (place == 0, 6),
            (place == 1, 3),
            (place + 1 == count, 2),
            (states_a_finding(text), 4),
            (length(before) < 50 && states_a_finding(before), 3),
            (text.contains(|c: char| c == '`' || c == '#' || c.is_ascii_digit()), 2),
            (text.contains("**") || text.contains("://"), 2),
            (is_heading, -7),
            (ANNOUNCEMENTS.iter().any(|opening| text.starts_with(opening)), -6),
        ];
        before = text;
        Sentence { text, worth: points.iter().filter(|(holds, _)| *holds).map(|(_, n)| n).sum() }
    })
}

fn states_a_finding(sentence: &str) -> bool {
    let mut words = sentence.split(|c: char| !c.is_ascii_alphabetic() && c != '\'');
    words.any(|word| word.len() > 2 && is_among(FINDINGS, word))
}

/// Whether `words` are a paste, such as a log or a file, rather than something typed.
pub(super) fn is_paste(words: &str) -> bool {
    let is_symbol = |byte: &u8| {
        byte.is_ascii_graphic() && !byte.is_ascii_alphabetic() && !b",.'".contains(byte)
    };
    words.lines().count() > 20 || 10 * words.bytes().filter(is_symbol).count() > words.len()
}

/// Whether `answer` picks one of the options in `reply` by its letter or its number.
pub(super) fn picks_an_option(reply: &str, answer: &str) -> bool {
    reply.lines().any(|line| is_picked(line, answer))
}

/// Whether `words` are a bare answer, such as "yes" or "b", which says nothing without its question.
pub(super) fn is_short(words: &str) -> bool {
    words.len() <= 16
}

/// Whether `answer` begins with the letter or the number of the option in `sentence`.
fn is_picked(sentence: &str, answer: &str) -> bool {
    let option =
        sentence.trim_start_matches(['-', '*', '#', '(', ' ']).trim_start_matches("Option ");
    let label = option.split_once([')', '.', ':']).map(|(label, _)| label.trim_end_matches('*'));
    let picked = answer.split(|c: char| !c.is_alphanumeric()).next();
    label
        .zip(picked)
        .is_some_and(|(label, picked)| label.len() == 1 && label.eq_ignore_ascii_case(picked))
}
