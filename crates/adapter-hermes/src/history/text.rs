//! Parses the markers and notes that Hermes adds around the text of messages.

use serde_json::Value;
use warden_core::Attachment;

const MULTI_PART: &str = "\0json:";
const SUMMARY_OPENINGS: [&str; 2] = ["[CONTEXT COMPACTION", "[CONTEXT SUMMARY]"];
const MERGED_OPENING: &str = "[PRIOR CONTEXT";
const SUMMARY_CLOSING: &str = "--- END OF CONTEXT SUMMARY";
/// The prefixes of the notes that Hermes puts before a person's message.
const NOTES: [&str; 3] =
    ["[System note:", "[Note: model was just switched", "[IMPORTANT: MCP servers"];
/// The prefixes of messages in the user's role that no person wrote.
const NOTICES: [&str; 5] = [
    "[ASYNC DELEGATION",
    "[IMPORTANT:",
    "[System:",
    "[Your active task list was preserved",
    "[Continuing toward ",
];
/// The opening and closing markers of a block of other people's messages, which Hermes puts before
/// a person's own as context.
const SCROLLBACK: [(&str, &str); 4] = [
    ("[Messages prefixed with [unverified]", NEW_MESSAGE),
    ("[Context around the replied-to message]", NEW_MESSAGE),
    ("[Recent channel messages]", NEW_MESSAGE),
    ("[Thread context ", "\n[End of thread context]\n\n"),
];
const NEW_MESSAGE: &str = "\n\n[New message]\n";
/// The opening and closing markers of a message that a person sends into a running turn.
const STEER: (&str, &str) = ("[OUT-OF-BAND USER MESSAGE", "[/OUT-OF-BAND USER MESSAGE]");

/// The plain text of a row's `content`, with `[image]` in place of each picture.
pub fn words(content: &str) -> String {
    let parts = content.strip_prefix(MULTI_PART).and_then(|json| serde_json::from_str(json).ok());
    parts.as_ref().map_or_else(|| content.to_owned(), words_in)
}

pub fn words_in(content: &Value) -> String {
    match content {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(words_in).collect::<Vec<_>>().join("\n"),
        part => part["text"].as_str().unwrap_or("[image]").to_owned(),
    }
}

/// Splits `text` into a compaction's summary and the message that follows it. Returns `None` if it
/// holds no summary.
pub fn split_summary(text: &str) -> Option<(&str, &str)> {
    let start = SUMMARY_OPENINGS.iter().find_map(|opening| text.find(opening));
    let start = start.filter(|start| *start == 0 || text.starts_with(MERGED_OPENING))?;
    let after_line = |text| str::split_once(text, '\n').map_or("", |(_, rest)| rest);
    let body = after_line(&text[start..]);
    let (summary, rest) = body.split_once(SUMMARY_CLOSING).unwrap_or((body, ""));
    Some((summary.trim(), after_line(rest).trim()))
}

/// `text` without the notes at its start.
pub fn without_notes(mut text: &str) -> &str {
    while NOTES.iter().any(|note| text.starts_with(note)) {
        text = text.split_once("]\n").map_or("", |(_, rest)| rest.trim_start());
    }
    text
}

/// Splits `text` into the quoted message that it replies to, if any, and the rest without the
/// channel's scrollback.
pub fn split_context(text: &str) -> (Option<&str>, String) {
    let quoted = text
        .strip_prefix("[Replying to")
        .and_then(|rest| rest.split_once(": \"")?.1.rsplit_once("\"]\n\n"));
    let (quoted, text) = quoted.map_or((None, text), |(quoted, rest)| (Some(quoted), rest));
    // Use the last closing marker, because a bystander can type that marker into the scrollback.
    let span = |(opening, closing): &(&str, &str)| {
        let start = text.find(opening)?;
        Some((start, start + text[start..].rfind(closing)? + closing.len()))
    };
    let (start, end) = SCROLLBACK.iter().filter_map(span).min().unwrap_or_default();
    (quoted, [&text[..start], &text[end..]].concat())
}

/// The messages that a person sent into a running turn, found in the text that Hermes has `added`
/// after a tool's result.
pub fn steering(added: &str) -> impl Iterator<Item = &str> {
    added
        .split(STEER.0)
        .skip(1)
        .filter_map(|rest| Some(rest.split_once('\n')?.1.split_once(STEER.1)?.0.trim()))
}

pub fn is_from_hermes(text: &str) -> bool {
    let rest = without_notes(text);
    rest.is_empty() || NOTICES.iter().any(|notice| rest.starts_with(notice))
}

/// The images that the model was shown with the message `text`. Other files are only named in the
/// text, and are not returned.
pub fn images(text: &str) -> Vec<Attachment> {
    let paths = text
        .lines()
        .filter_map(|line| line.strip_prefix("[Image attached at: ")?.strip_suffix(']'));
    paths.map(|path| Attachment::new("image/*", path)).collect()
}
