//! One line of a rollout.

use std::sync::LazyLock;

use memchr::memmem;
use serde::Deserialize;
use warden_core::Timestamp;
use warden_extract::content::Raw;

/// A line's fields. Those of the payload stay unparsed, so that a field of an unexpected type loses
/// only that field.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Line<'a> {
    timestamp: &'a str,
    pub ordinal: Option<u64>,
    #[serde(rename = "type")]
    pub kind: &'a str,
    #[serde(borrow)]
    pub payload: Payload<'a>,
}

/// The fields that we read from a payload, or from the `item` in one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Payload<'a> {
    #[serde(rename = "type")]
    pub kind: &'a str,
    #[serde(borrow)]
    pub id: Raw<'a>,
    pub thread_id: Raw<'a>,
    pub turn_id: Raw<'a>,
    pub turn_attribution: Raw<'a>,
    pub started_at: Raw<'a>,
    pub num_turns: Raw<'a>,
    pub error: Raw<'a>,
    pub goal: Raw<'a>,
    pub item: Raw<'a>,
    pub message: Raw<'a>,
    pub content: Raw<'a>,
    pub text: Raw<'a>,
    pub phase: Raw<'a>,

    pub response_id: Raw<'a>,
    pub model: Raw<'a>,
    pub usage: Raw<'a>,
    pub thread_token_usage: Raw<'a>,
    pub info: Raw<'a>,
    pub rate_limits: Raw<'a>,
    pub model_context_window: Raw<'a>,
    pub thread_settings: Raw<'a>,

    pub call_id: Raw<'a>,
    pub name: Raw<'a>,
    pub namespace: Raw<'a>,
    pub arguments: Raw<'a>,
    pub input: Raw<'a>,
    pub output: Raw<'a>,
    pub command: Raw<'a>,
    pub process_id: Raw<'a>,
    pub source: Raw<'a>,
    pub status: Raw<'a>,
    pub success: Raw<'a>,
    pub aggregated_output: Raw<'a>,
    pub changes: Raw<'a>,
    pub server: Raw<'a>,
    pub tool: Raw<'a>,
}

impl<'a> Line<'a> {
    pub fn at(&self) -> Option<Timestamp> {
        self.timestamp.parse().ok()
    }

    /// The payload's type or, if it has none, the line's.
    pub fn subject(&self) -> &'a str {
        if self.payload.kind.is_empty() { self.kind } else { self.payload.kind }
    }
}

/// Like [`Line::subject`], from only the start of a `line`. Returns `None` unless the line's keys
/// are in the order in which Codex writes them.
pub fn kind_of(line: &[u8]) -> Option<&[u8]> {
    // A line begins `{"timestamp":"…","ordinal":1,"type":"…","payload":{"type":"…"`.
    let (_, rest) = at_quote(line.strip_prefix(br#"{"timestamp":""#)?)?;
    let rest = match rest.strip_prefix(br#"","ordinal":"#) {
        Some(ordinal) => at_quote(ordinal)?.1,
        None => rest.strip_prefix(br#"","#)?,
    };
    let (kind, rest) = at_quote(rest.strip_prefix(br#""type":""#)?)?;
    let payload = rest.strip_prefix(br#"","payload":"#)?;
    match kind {
        b"event_msg" | b"response_item" => {
            Some(at_quote(payload.strip_prefix(br#"{"type":""#)?)?.0)
        }
        _ => Some(kind),
    }
}

/// Splits `bytes` before their first quote.
fn at_quote(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    Some(bytes.split_at(memchr::memchr(b'"', bytes)?))
}

/// Whether `line` was torn, and another line was appended to it. In a string the quotes would be
/// escaped.
pub fn hides_another(line: &[u8]) -> bool {
    static START: LazyLock<memmem::Finder<'_>> =
        LazyLock::new(|| memmem::Finder::new(br#"{"timestamp":""#));
    START.find(line.get(1..).unwrap_or_default()).is_some()
}
