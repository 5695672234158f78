//! Message content, which several formats give as either a string or a list of blocks.
//!
//! Fields stay as raw JSON until they are needed, so a field of an unexpected type loses only that
//! field and not the whole line.

use std::borrow::Cow;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use warden_core::{ToolResult, Wants};

/// An unparsed JSON field, which may be absent or of any type.
pub type Raw<'a> = Option<&'a RawValue>;

/// Parses the field as a `T`. Returns `None` if it is absent or of another type.
pub fn parse<'a, T: Deserialize<'a>>(field: Raw<'a>) -> Option<T> {
    serde_json::from_str(field?.get()).ok()
}

/// Whether the field is `true`.
pub fn flag(field: Raw<'_>) -> bool {
    field.is_some_and(|raw| raw.get() == "true")
}

/// The field as a string, if it is one. An unpaired surrogate, which JavaScript can write, becomes
/// U+FFFD.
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
    // Cut at a space, which cannot be inside an escape.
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
    /// The block's type, such as `text` or `tool_use`.
    #[serde(rename = "type")]
    kind: &'a str,
    /// The words of a text block.
    text: Raw<'a>,
    /// The id of a tool call.
    pub(crate) id: Raw<'a>,
    /// The name of the tool that a tool call uses.
    pub(crate) name: Raw<'a>,
    /// The arguments of a tool call.
    #[serde(alias = "arguments")]
    pub(crate) input: Raw<'a>,
    pub(crate) tool_use_id: Raw<'a>,
    pub(crate) is_error: Raw<'a>,
    pub(crate) content: Raw<'a>,
}

/// A message's content: a plain string or a list of blocks. It is split into blocks while its line
/// is parsed, so it needs no second pass.
#[derive(Debug, Default)]
pub struct Content<'a> {
    plain: String,
    blocks: Vec<Block<'a>>,
}

impl<'a> Content<'a> {
    /// The blocks whose type is `kind`.
    pub fn blocks(&self, kind: &str) -> impl Iterator<Item = &Block<'a>> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }

    /// The text of the message, without the context blocks that the runtime injects beside a
    /// person's words, such as `<system-reminder>`.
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
    /// Asks for bytes, because serde_json then accepts either a list or a string, and does not
    /// reject a string with unpaired surrogates.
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

/// Builds the result of the tool call `id`. Only the start of `output` is decoded, unless `wants`
/// asks for whole outputs.
pub fn tool_result(id: Raw<'_>, is_error: Raw<'_>, output: Raw<'_>, wants: Wants) -> ToolResult {
    let id = string(id).unwrap_or_default();
    let mut result = ToolResult::new(&id, flag(is_error), &output_start(output));
    result.fingerprint = ToolResult::fingerprint_of(output.map_or("", |raw| raw.get()));
    result.output = wants.any_of(Wants::OUTPUTS).then(|| words(output));
    result
}

/// Stores the last lines of a command's `output` as the ending of `result`.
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

/// The text of a field that is either a string or a list of blocks.
pub fn words(field: Raw<'_>) -> String {
    parse::<Content<'_>>(field).unwrap_or_default().words()
}

/// The string that each `key` in the JSON `text` has, in order. The text may be cut off at either
/// end.
pub fn strings_of(text: &[u8], key: &str) -> Vec<String> {
    let key = format!("\"{key}\":");
    let value = |at: usize| {
        serde_json::Deserializer::from_slice(&text[at + key.len()..]).into_iter().next()?.ok()
    };
    memchr::memmem::find_iter(text, &key).filter_map(value).collect()
}
