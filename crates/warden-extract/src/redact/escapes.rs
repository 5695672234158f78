//! Removes colour codes and decodes escapes, either of which could hide a secret from the patterns.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::pattern;

/// Matches a terminal colour or erase code, raw or spelled out, a JSON escape, or a URL escape that
/// can come before a value (`%3D`, `%20` or `%22`).
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?:\x1b|\\+(?:u001[bB]|x1[bB]|033|e))\[[0-9;]*[mK]|\\+[nrt"'/]|%3[dD]|%2[02]"#)
});

/// A text with its escapes decoded, which can map a range back to the original text.
pub struct Unescaped<'a> {
    pub text: Cow<'a, str>,
    /// For each escape, the range of its replacement in `text`, and its range in the original.
    escapes: Vec<(Range<usize>, Range<usize>)>,
}

/// The text that `escape` stands for. A terminal code gives `colour`.
fn meaning(escape: &[u8], colour: &'static str) -> &'static str {
    match escape {
        b"%20" => " ",
        b"%22" | [.., b'"'] => "\"",
        [b'%', ..] => "=",
        [.., b'n' | b'r'] => "\n",
        [.., b't'] => "\t",
        [.., b'\''] => "'",
        [.., b'/'] => "/",
        _ => colour,
    }
}

impl<'a> Unescaped<'a> {
    /// Decodes the escapes in `original`, and replaces each colour code with `colour`.
    pub fn of(original: &'a str, colour: &'static str) -> Self {
        let mut text = String::new();
        let mut escapes = Vec::new();
        let mut copied_to = 0;
        for escape in ESCAPE.find_iter(original.as_bytes()) {
            text += &original[copied_to..escape.start()];
            let start = text.len();
            text += meaning(escape.as_bytes(), colour);
            escapes.push((start..text.len(), escape.range()));
            copied_to = escape.end();
        }
        let text = match escapes.is_empty() {
            true => original.into(),
            false => (text + &original[copied_to..]).into(),
        };
        Self { text, escapes }
    }

    /// Whether any escape was removed with nothing in its place.
    pub fn has_gaps(&self) -> bool {
        self.escapes.iter().any(|(now, _)| now.is_empty())
    }

    /// Maps the range `part` of the decoded text to its range in the original. Colour codes just
    /// before or after it are not included.
    pub fn in_original(&self, part: Range<usize>) -> Range<usize> {
        let after = |count: usize, at: usize| match self.escapes[..count].last() {
            Some((now, was)) => was.end + at - now.end,
            None => at,
        };
        let before_start = self.escapes.partition_point(|(now, _)| now.end <= part.start);
        let before_end = self.escapes.partition_point(|(now, _)| now.start < part.end);
        after(before_start, part.start)..after(before_end, part.end)
    }
}
