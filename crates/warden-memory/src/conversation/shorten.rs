//! Making one message or one reply shorter.

use warden_core::text::{clip, one_line, without_middle};

use crate::fit::length;

/// The characters that `text` takes in a handoff, where each further line starts with `> `.
pub(super) fn size(text: &str) -> usize {
    length(text) + 2 * text.bytes().filter(|byte| *byte == b'\n').count()
}

/// A person's `words` in at most `max` characters. Both ends stay, because the request comes before
/// or after a paste.
pub(super) fn message(words: &str, max: usize) -> String {
    let line = one_line(words, usize::MAX - 1);
    let kept = max.saturating_sub(5);
    match length(&line) <= max {
        true => line,
        false => without_middle(&line, kept * 3 / 5, kept * 2 / 5).into_owned(),
    }
}

/// The sentences of `text`, each within one line.
pub(crate) fn sentences(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| {
        let (mut before, mut letters) = (' ', 0);
        line.split_inclusive(move |c: char| {
            // The full stop of `1.` or `e.g.` ends no sentence.
            let ends = letters > 2 && c == ' ' && matches!(before, '.' | '!' | '?')
                || matches!(c, '。' | '！' | '？');
            letters = if ends { 0 } else { letters + usize::from(c.is_alphabetic()) };
            before = c;
            ends
        })
    })
}

/// The agent's `reply` in at most `max` characters: its most telling sentences, in their order.
/// `answer` is what a person said to it.
pub(super) fn reply(reply: &str, answer: &str, max: usize) -> String {
    let prose: Vec<_> = reply.split("```").step_by(2).flat_map(sentences).map(str::trim).collect();
    let prose: Vec<_> =
        prose.into_iter().filter(|own| own.contains(char::is_alphanumeric)).collect();
    let mut ranked: Vec<_> = (0..prose.len()).collect();
    ranked.sort_by_cached_key(|place| std::cmp::Reverse(worth(&prose, *place, answer)));

    let (mut chosen, mut left) = (vec![None; prose.len()], max);
    for place in ranked {
        // Each may need a space before it, and a mark for a gap.
        let is_first = left == max;
        if is_first || length(prose[place]) + 3 <= left {
            let plain =
                one_line(&prose[place].trim_start_matches(['#', ' ']).replace("**", ""), 2000);
            let plain = clip(&plain, left.saturating_sub(3)).into_owned();
            left = left.saturating_sub(length(&plain) + 3);
            chosen[place] = Some(plain);
        }
    }
    let mut parts: Vec<_> = chosen.iter().map(|own| own.as_deref().unwrap_or("…")).collect();
    parts.dedup_by(|one, other| (*one, *other) == ("…", "…"));
    match parts.is_empty() {
        true => one_line(reply, max),
        false => parts.join(" "),
    }
}

/// How much the sentence at `place` tells. A reply opens with its result and ends with its question.
fn worth(sentences: &[&str], place: usize, answer: &str) -> i32 {
    let (sentence, from_end) = (sentences[place], sentences.len() - 1 - place);
    let is_question = sentence.trim_end_matches('*').ends_with(['?', '？']);
    let names_something = sentence.contains(|c: char| c == '`' || c.is_ascii_digit());
    let is_heading = sentence.starts_with('#') || sentence.ends_with(':') && length(sentence) < 40;
    let points = [
        (is_picked(sentence, answer), 20),
        (is_question && from_end < 3, if answer.is_empty() || is_short(answer) { 9 } else { 4 }),
        (place == 0, 8),
        (place == 1, 4),
        (from_end == 0, 3),
        (names_something, 2),
        (sentence.contains("**") || sentence.contains("://"), 2),
        (is_heading, -3),
    ];
    points.iter().filter(|(holds, _)| *holds).map(|(_, points)| points).sum()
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
