//! Message content, which several formats give as either a string or a list of blocks.
//!
//! Fields stay raw until they are needed, so an unexpected type costs a field and not a line.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

/// A field that may be absent or of any type.
pub type Raw<'a> = Option<&'a RawValue>;

/// The field as a `T`, if it is one.
pub fn parse<'a, T: Deserialize<'a>>(field: Raw<'a>) -> Option<T> {
    serde_json::from_str(field?.get()).ok()
}

/// Whether the field is `true`.
pub fn flag(field: Raw<'_>) -> bool {
    field.is_some_and(|raw| raw.get() == "true")
}

/// The field as a string. Half a surrogate pair, which JavaScript can write, becomes U+FFFD.
pub fn string(field: Raw<'_>) -> Option<Cow<'_, str>> {
    let quoted = field?.get();
    let inner = quoted.strip_prefix('"')?.strip_suffix('"')?;
    if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
        return Some(Cow::Borrowed(inner));
    }
    unquote(quoted).map(Cow::Owned)
}

/// About the first `bytes` of a string field, without decoding the megabytes after them.
fn string_start(field: Raw<'_>, bytes: usize) -> Option<Cow<'_, str>> {
    let quoted = field?.get();
    if quoted.len() <= bytes {
        return string(field);
    }
    // The cut may fall inside an escape, which is at most twelve bytes long.
    let ends = (bytes.saturating_sub(12)..bytes).rev();
    ends.filter_map(|end| quoted.get(..end))
        .find_map(|start| unquote(&format!("{start}\"")))
        .map(Cow::Owned)
}

fn unquote(quoted: &str) -> Option<String> {
    struct Lossy;

    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    serde::Deserializer::deserialize_bytes(&mut serde_json::Deserializer::from_str(quoted), Lossy)
        .ok()
}

/// One block of a message.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Block<'a> {
    /// Its type, such as `text` or `tool_use`.
    #[serde(rename = "type")]
    pub kind: &'a str,
    /// The words of a text block.
    pub text: Raw<'a>,
    /// The id of a tool call.
    pub id: Raw<'a>,
    /// The name of its tool.
    pub name: Raw<'a>,
    /// Its input.
    #[serde(alias = "arguments")]
    pub input: Raw<'a>,
    pub(crate) tool_use_id: Raw<'a>,
    pub(crate) is_error: Raw<'a>,
    pub(crate) content: Raw<'a>,
}

/// The blocks of `content`. A plain string is one text block.
pub fn blocks(content: Raw<'_>) -> Vec<Block<'_>> {
    if content.is_some_and(|raw| raw.get().starts_with('"')) {
        return vec![Block { kind: "text", text: content, ..Block::default() }];
    }
    parse(content).unwrap_or_else(|| {
        let each = parse::<Vec<&RawValue>>(content).unwrap_or_default();
        each.into_iter().filter_map(|block| parse(Some(block))).collect()
    })
}

/// What `blocks` say, without the context that a harness slips in beside a person's words.
pub fn words(blocks: &[Block<'_>]) -> String {
    let injected = |text: &str| text.starts_with("<system-reminder>") || text.starts_with("<ide_");
    let parts = blocks.iter().filter_map(|block| match block.kind {
        "text" => string(block.text).filter(|text| blocks.len() == 1 || !injected(text)),
        "image" | "document" => Some(format!("[{}]", block.kind).into()),
        _ => None,
    });
    parts.collect::<Vec<_>>().join("\n")
}

/// The start of a tool's output.
pub fn output_start(content: Raw<'_>) -> Cow<'_, str> {
    let enough = 2 * warden_core::ToolResult::EXCERPT;
    blocks(content).iter().find_map(|block| string_start(block.text, enough)).unwrap_or_default()
}
