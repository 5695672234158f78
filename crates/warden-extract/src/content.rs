//! Message content, which several formats give as either a string or a list of blocks.
//!
//! Fields stay raw until they are needed, so an unexpected type costs a field and not a line.

use std::borrow::Cow;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use warden_core::{ToolResult, Wants};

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

/// About the last `bytes` of a string field, without decoding what comes before them.
fn string_end(field: Raw<'_>, bytes: usize) -> Option<Cow<'_, str>> {
    let quoted = field?.get();
    if quoted.len() <= bytes {
        return string(field);
    }
    // A cut at a space cannot fall inside an escape.
    let end = &quoted[quoted.ceil_char_boundary(quoted.len() - bytes)..];
    unquote(&format!("\"{}", &end[end.find(' ')?..])).map(Cow::Owned)
}

fn unquote(quoted: &str) -> Option<String> {
    serde_json::from_str::<Content<'_>>(quoted).ok().map(|content| content.plain)
}

/// One block of a message.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Block<'a> {
    /// Its type, such as `text` or `tool_use`.
    #[serde(rename = "type")]
    kind: &'a str,
    /// The words of a text block.
    text: Raw<'a>,
    /// The id of a tool call.
    pub(crate) id: Raw<'a>,
    /// The name of its tool.
    pub(crate) name: Raw<'a>,
    /// Its input.
    #[serde(alias = "arguments")]
    pub(crate) input: Raw<'a>,
    pub(crate) tool_use_id: Raw<'a>,
    pub(crate) is_error: Raw<'a>,
    pub(crate) content: Raw<'a>,
}

/// What a message holds. It is taken apart in the one pass over its line.
#[derive(Debug, Default)]
pub struct Content<'a> {
    plain: String,
    blocks: Vec<Block<'a>>,
}

impl<'a> Content<'a> {
    /// Its blocks of one type.
    pub fn blocks(&self, kind: &str) -> impl Iterator<Item = &Block<'a>> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }

    /// What it says, without the context that a harness slips in beside a person's words.
    pub fn words(&self) -> String {
        let injected =
            |text: &str| text.starts_with("<system-reminder>") || text.starts_with("<ide_");
        let parts = self.blocks.iter().filter_map(|block| match block.kind {
            "text" => string(block.text).filter(|text| self.blocks.len() == 1 || !injected(text)),
            "image" | "document" => Some(format!("[{}]", block.kind).into()),
            _ => None,
        });
        self.plain.clone() + &parts.collect::<Vec<_>>().join("\n")
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    /// Asked for bytes, serde_json gives a string without checking its surrogates, or a list.
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_bytes(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Content<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a string or a list of blocks")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self, E> {
        let valid = simdutf8::basic::from_utf8(bytes).map(Cow::Borrowed);
        let plain = valid.unwrap_or_else(|_| String::from_utf8_lossy(bytes)).into_owned();
        Ok(Self { plain, ..self })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self, A::Error> {
        Ok(Self { blocks: Vec::deserialize(SeqAccessDeserializer::new(list))?, ..self })
    }
}

/// The result of the call `id`. As a rule only the start of its `output` is decoded.
pub fn tool_result(id: Raw<'_>, is_error: Raw<'_>, output: Raw<'_>, wants: Wants) -> ToolResult {
    let id = string(id).unwrap_or_default();
    let mut result = ToolResult::new(&id, flag(is_error), &output_start(output));
    result.fingerprint = ToolResult::fingerprint_of(output.map_or("", |raw| raw.get()));
    result.output = wants.any_of(Wants::OUTPUTS).then(|| words(output));
    result
}

/// Gives `result` the ending of a command's `output`.
pub fn add_ending(result: &mut ToolResult, output: Raw<'_>) {
    let bytes = 2 * ToolResult::ENDING;
    let text = match output.is_some_and(|raw| raw.get().starts_with('[')) {
        true => parse::<Vec<Block<'_>>>(output)
            .and_then(|all| all.iter().rev().find_map(|block| block.text)),
        false => output,
    };
    let Some(end) = string_end(text, bytes) else { return };
    let is_cut = text.is_some_and(|raw| raw.get().len() > bytes);
    result.set_ending(if is_cut { end.split_once('\n').unwrap_or_default().1 } else { &end });
}

/// The start of a tool's output, which is a string or a list of blocks.
fn output_start(output: Raw<'_>) -> Cow<'_, str> {
    let start = |text| string_start(text, 2 * ToolResult::EXCERPT);
    match output.is_some_and(|raw| raw.get().starts_with('[')) {
        true => parse::<Vec<Block<'_>>>(output)
            .and_then(|blocks| blocks.iter().find_map(|block| start(block.text))),
        false => start(output),
    }
    .unwrap_or_default()
}

/// What a field that is a string or a list of blocks says.
pub fn words(field: Raw<'_>) -> String {
    parse::<Content<'_>>(field).unwrap_or_default().words()
}
