//! The tokens of a call. A meter reads whole histories for these alone, so they have a short way.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use warden_core::{Event, EventKind, Usage};

pub const SYNTHETIC: &str = "<synthetic>";

/// A `usage` object of the Anthropic API.
#[derive(Deserialize)]
pub struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation: Option<Split>,
}

#[derive(Deserialize)]
struct Split {
    ephemeral_1h_input_tokens: Option<u64>,
}

impl Counts {
    /// `None` if there is no count at all.
    pub fn of_call(self, id: &str, model: &str, payer: Option<&str>) -> Option<Usage> {
        let cached = self.cache_creation_input_tokens.or(self.cache_read_input_tokens);
        self.input_tokens.or(self.output_tokens).or(cached)?;
        let mut usage = Usage::default();
        (usage.call_id, usage.model, usage.payer) =
            (id.to_owned(), model.to_owned(), payer.map(str::to_owned));
        usage.input = self.input_tokens.unwrap_or(0);
        usage.output = self.output_tokens.unwrap_or(0);
        usage.cache_write = self.cache_creation_input_tokens.unwrap_or(0);
        usage.cache_read = self.cache_read_input_tokens.unwrap_or(0);
        usage.cache_write_1h =
            self.cache_creation.and_then(|split| split.ephemeral_1h_input_tokens).unwrap_or(0);
        Some(usage)
    }
}

/// Whether `line` may tell of a call. Inside a string the closing quote would be escaped.
pub fn may_hold_usage(line: &[u8]) -> bool {
    static MARKS: LazyLock<[Finder<'static>; 2]> =
        LazyLock::new(|| ["\"assistant\"", "\"model_call\""].map(Finder::new));
    MARKS.iter().any(|mark| mark.find(line).is_some())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    timestamp: &'a str,
    #[serde(default)]
    is_sidechain: bool,
    #[serde(default)]
    is_api_error_message: bool,
    session_id: &'a str,
    request_session_id: Option<&'a str>,
    message: Option<Message<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    id: &'a str,
    #[serde(borrow)]
    model: Cow<'a, str>,
    usage: Counts,
}

/// A reply's content is most of its line, and searching it is much faster than parsing it.
fn without_content(line: &str) -> Cow<'_, str> {
    const OPENING: &str = r#""content":["#;
    static MARKS: LazyLock<[Finder<'static>; 3]> =
        LazyLock::new(|| [OPENING, r#"],"stop_reason":"#, "\"assistant\""].map(Finder::new));
    let [opening, closing, role] = &*MARKS;
    let cut = || {
        let (head, rest) = line.split_at(opening.find(line.as_bytes())? + OPENING.len());
        let (content, tail) = rest.split_at(closing.find(rest.as_bytes())?);
        // A line that was cut off can have another run into it, whose counts are not its own.
        role.find(content.as_bytes()).is_none().then(|| [head, tail].concat())
    };
    cut().map_or(Cow::Borrowed(line), Cow::Owned)
}

/// The call in a reply of the usual shape, or none for a subagent's echo. Any other line has to go
/// the long way.
pub fn of_plain_line(line: &str) -> Option<Option<Event>> {
    let line = without_content(line);
    let reply: Reply<'_> = serde_json::from_str(&line).ok()?;
    if reply.kind == "progress" {
        return Some(None);
    }
    let Message { id, model, usage } = reply.message?;
    if reply.kind != "assistant" || reply.is_api_error_message || model == SYNTHETIC {
        return None;
    }
    let usage = usage.of_call(id, &model, reply.request_session_id.or(Some(reply.session_id)))?;
    let mut event = Event::new(reply.timestamp.parse().ok(), EventKind::Usage(usage));
    event.in_subagent = reply.is_sidechain;
    Some(Some(event))
}
