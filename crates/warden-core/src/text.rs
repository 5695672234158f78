//! Helpers that shorten, sanitise and format text, much of which is untrusted.

use std::borrow::Cow;

/// The first `max` characters of `text`; the last of them is `…` if something was cut.
pub fn clip(text: &str, max: usize) -> Cow<'_, str> {
    let mut starts = text.char_indices().map(|(at, _)| at).skip(max.saturating_sub(1));
    match (starts.next(), starts.next()) {
        (Some(_), _) if max == 0 => Cow::Borrowed(""),
        (Some(end), Some(_)) => Cow::Owned(format!("{}…", &text[..end])),
        _ => Cow::Borrowed(text),
    }
}

/// The first `head` and the last `tail` characters of `text`, with `[…]` in place of the rest.
pub fn without_middle(text: &str, head: usize, tail: usize) -> Cow<'_, str> {
    let mut starts = text.char_indices().map(|(at, _)| at);
    let cut = starts.nth(head).and_then(|from| {
        let kept = starts.rev().take(tail).collect::<Vec<_>>();
        (kept.len() == tail).then(|| (from, kept.last().copied().unwrap_or(text.len())))
    });
    cut.map_or(text.into(), |(from, to)| format!("{} […] {}", &text[..from], &text[to..]).into())
}

/// `text` as one line of at most `max` characters, safe to print on a terminal.
pub fn one_line(text: &str, max: usize) -> String {
    let mut line = String::new();
    let mut length = 0;
    for word in text.split_whitespace() {
        if length > max {
            break;
        }
        if length > 0 {
            line.push(' ');
            length += 1;
        }
        for c in word.chars().take(max + 1) {
            line.push(if is_terminal_control(c) { char::REPLACEMENT_CHARACTER } else { c });
            length += 1;
        }
    }
    clip(&line, max).into_owned()
}

/// Makes `text` safe to print, by replacing each character that could control a terminal with
/// U+FFFD. Line breaks and tabs are kept.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_terminal_control) {
        return Cow::Borrowed(text);
    }
    Cow::Owned(text.replace("\r\n", "\n").replace(is_terminal_control, "\u{fffd}"))
}

fn is_terminal_control(c: char) -> bool {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (c.is_control() && c != '\n' && c != '\t')
}

/// Whether `word` is in the space-separated `list`, ignoring ASCII case.
pub fn is_among(list: &str, word: &str) -> bool {
    // This splits bytes, because splitting a `str` takes several times as long on words this short.
    list.as_bytes().split(|byte| *byte == b' ').any(|own| own.eq_ignore_ascii_case(word.as_bytes()))
}

/// Replaces every character of `name` outside `A-Za-z0-9_-` with `_`. Different names can give the
/// same result.
pub fn safe_name(name: &str) -> String {
    let keep = |c: char| c.is_ascii_alphanumeric() || c == '-';
    name.chars().map(|c| if keep(c) { c } else { '_' }).collect()
}

/// Quotes `word` for a shell, if it needs quoting.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    match !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "/._-:".contains(c))
    {
        true => Cow::Borrowed(word),
        false => Cow::Owned(format!("'{}'", word.replace('\'', r"'\''"))),
    }
}

/// Makes a short file name that is unique to `name`, from a readable prefix and a hash.
pub fn unique_name(name: &str) -> String {
    let readable: String = safe_name(name).chars().take(80).collect();
    format!("{readable}-{:016x}", stable_hash(name.as_bytes()))
}

/// The 64-bit FNV-1a hash of `bytes`. Unlike the standard library's hash it never changes between
/// releases, so it may be stored.
pub fn stable_hash(bytes: &[u8]) -> u64 {
    let step = |hash: u64, byte: &u8| (hash ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step)
}

/// Whether `model` is Bedrock's name for a model in one region, such as `eu.anthropic.claude-opus-5`.
pub fn is_regional_model(model: &str) -> bool {
    let name = model.rsplit('/').next().unwrap_or_default();
    name.split_once(".anthropic.").is_some_and(|(region, _)| region != "global")
}

/// Formats a number with thousands separators: `1234567` becomes `1,234,567`.
pub fn thousands(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

/// Abbreviates a count, such as `1.2M` for `1234567`.
pub fn in_short(count: u64) -> String {
    let units = [("B", 1e9), ("M", 1e6), ("k", 1e3)];
    // Switch units slightly early, or 999,950 would be shown as 1000.0k.
    let unit = units.into_iter().find(|(_, size)| count as f64 >= size * 0.999_95);
    unit.map_or(count.to_string(), |(unit, size)| format!("{:.1}{unit}", count as f64 / size))
}

/// `count` and `noun`, with an `s` unless the count is one: `1 chat`, `2 chats`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Joins `choices` as a sentence lists them, such as `a, b or c`. Empty choices are left out.
pub fn one_of<'a>(choices: impl IntoIterator<Item = &'a str>) -> String {
    let choices: Vec<_> = choices.into_iter().filter(|choice| !choice.is_empty()).collect();
    match &choices[..] {
        [first @ .., last] if !first.is_empty() => format!("{} or {last}", first.join(", ")),
        _ => choices.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clipping_counts_characters_and_marks_the_cut() {
        assert_eq!(clip("数据数据", 4), "数据数据");
        assert_eq!(clip("数据数据数", 4), "数据数…");
        assert_eq!(clip("ab", 0), "");
        assert_eq!(
            [without_middle("数据数", 2, 1), without_middle("数据数据", 2, 1)],
            ["数据数", "数据 […] 据"]
        );
        assert_eq!(one_line("  a\n\tb  c ", 9), "a b c");
        assert_eq!(one_line("abc def", 3), "ab…");
    }

    #[test]
    fn escape_sequences_do_not_reach_a_terminal() {
        assert_eq!(printable("a\x1b[2J\r\nb\rc\u{202e}"), "a\u{fffd}[2J\nb\u{fffd}c\u{fffd}");
        assert_eq!(one_line("\x1b]0;x\x07", 20), "\u{fffd}]0;x\u{fffd}");
    }

    #[test]
    fn names_that_fold_together_get_different_files() {
        assert_eq!(safe_name("../a:b"), "___a_b");
        assert_ne!(unique_name("a:b"), unique_name("a_b"));
        assert_eq!(stable_hash(b"a"), 0xaf63_dc4c_8601_ec8c);
    }
}
