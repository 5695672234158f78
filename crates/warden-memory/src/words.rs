//! Splits a search query into terms, and finds those terms in a text.

use warden_core::text::one_line;

use crate::files::plain_words;

const MOST_TERMS: usize = 24;
/// Stop words. Nearly every text has them, so they only make a search slow.
const COMMON: &str = "a about an and are as at be by can did do does for from how i in is it me my of on or please that the this to was \
    we what when where which who why with you been could had has have he her his our she should their there \
    they were will would your";

/// The distinct search terms in `query`, without stop words unless it has nothing else. A term has
/// only letters, digits and spaces, so the search index cannot mistake it for query syntax.
pub fn terms(query: &str) -> Vec<String> {
    let without_genitive = |word: &str| plain_words(&word.replace("'s", "").replace("’s", ""));
    let mut all: Vec<_> = query.split_whitespace().map(without_genitive).flat_map(pieces).collect();
    let mut seen = std::collections::HashSet::from([String::new()]);
    all.retain(|term| seen.insert(term.clone()));
    let is_telling = |term: &&String| COMMON.split(' ').all(|common| common != *term);
    let telling: Vec<_> = all.iter().filter(is_telling).cloned().collect();
    (if telling.is_empty() { all } else { telling }).into_iter().take(MOST_TERMS).collect()
}

/// Whether `c` is a Chinese or Japanese character. Those languages put no spaces between words.
pub(crate) fn is_chinese_or_japanese(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

/// Splits each run of Chinese or Japanese characters in `term` into overlapping pairs, because most
/// words in those languages are two characters long. Other runs stay whole.
fn pieces(term: String) -> Vec<String> {
    let characters: Vec<_> = term.chars().collect();
    let runs = characters
        .chunk_by(|one, other| is_chinese_or_japanese(*one) == is_chinese_or_japanese(*other));
    let parts = runs.flat_map(|run| {
        run.windows(if is_chinese_or_japanese(run[0]) { run.len().min(2) } else { run.len() })
    });
    parts.map(|part| String::from_iter(part).trim().to_owned()).collect()
}

/// Puts spaces around each Chinese or Japanese character in `text`, so that the search index treats
/// each as a word.
pub fn spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if is_chinese_or_japanese(c) => spaced.extend([' ', c, ' ']),
            _ => spaced.push(c),
        }
    }
    spaced
}

/// An excerpt of about `max` characters from the line of `body` that has the most `terms`. It shows
/// the part of that line with the most matches.
pub fn excerpt(body: &str, terms: &[String], max: usize) -> String {
    // The search index matches word stems. Approximate that by cutting off each term's ending.
    let stem =
        |term: &String| term.chars().take(term.chars().count().saturating_sub(3).max(4)).collect();
    let stems: Vec<String> = terms.iter().map(stem).collect();
    let hits = |text: &str| {
        let words = plain_words(text);
        stems.iter().filter(|stem| words.contains(*stem)).count()
    };
    let lines = body.lines().filter(|line| !line.trim().is_empty());
    let line = lines.rev().max_by_key(|line| hits(line)).unwrap_or_default();
    let is_start =
        |(at, c): &(usize, char)| is_chinese_or_japanese(*c) || line[..*at].ends_with(' ');
    let starts = line.char_indices().filter(is_start).step_by(8).take(400).map(|(at, _)| at);
    let starts: Vec<_> = [0].into_iter().chain(starts).collect();
    // Count only matches in the first three quarters of the excerpt, so that some words follow
    // them.
    let early_hits =
        |start: &usize| hits(&line[*start..].chars().take(max * 3 / 4).collect::<String>());
    let start = starts.iter().rev().max_by_key(|start| early_hits(start)).copied().unwrap_or(0);
    one_line(&format!("{}{}", if start > 0 { "…" } else { "" }, &line[start..]), max)
}
