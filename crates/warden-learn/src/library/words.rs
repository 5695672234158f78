//! The words of a query, and finding them in a page.

use warden_core::text::one_line;
use warden_memory::files::plain_words;

const MOST_TERMS: usize = 24;
const EXCERPT: usize = 240;
/// Nearly every page has these, so they only make a search slow.
const COMMON: &str = "a about an and are as at be by can did do does for from how i in is it me my of on or please that the this to was \
    we what when where which who why with you";

/// Nothing in them can be taken for the index's own syntax.
pub fn terms(query: &str) -> Vec<String> {
    let all: Vec<_> =
        query.split_whitespace().map(plain_words).filter(|term| !term.is_empty()).collect();
    let is_telling = |term: &&String| COMMON.split(' ').all(|common| common != *term);
    let telling: Vec<_> = all.iter().filter(is_telling).cloned().collect();
    (if telling.is_empty() { all } else { telling }).into_iter().take(MOST_TERMS).collect()
}

/// Chinese and Japanese put no spaces between words, so each of their characters counts as one.
pub fn spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' => spaced.extend([' ', c, ' ']),
            _ => spaced.push(c),
        }
    }
    spaced
}

/// The line of `body` that has most of the `terms`, from shortly before the first.
pub fn excerpt(body: &str, terms: &[String]) -> String {
    // The index goes by stems, and this by a term less its ending.
    let stem =
        |term: &String| term.chars().take(term.chars().count().saturating_sub(3).max(4)).collect();
    let stems: Vec<String> = terms.iter().map(stem).collect();
    let hits = |text: &str| {
        let words = plain_words(text);
        stems.iter().filter(|stem| words.contains(*stem)).count()
    };
    let lines = body.lines().filter(|line| !line.trim().is_empty());
    let words: Vec<_> =
        lines.rev().max_by_key(|line| hits(line)).unwrap_or_default().split_whitespace().collect();
    let start = words.iter().position(|word| hits(word) > 0).unwrap_or(0).saturating_sub(12);
    one_line(&format!("{}{}", if start > 0 { "…" } else { "" }, words[start..].join(" ")), EXCERPT)
}
