//! From the bytes of a file to its text, and back.

use std::path::Path;

use warden_core::{Error, Result};

use super::reading::{read, read_at_most};

/// Real settings and lists have a few kilobytes.
const LARGEST_LIST: u64 = 1 << 20;
const MARK: char = '\u{feff}';

/// The text of `path` without a byte-order mark, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let text = |bytes: Vec<u8>| Ok(as_text(path, &bytes)?.trim_start_matches(MARK).to_owned());
    read(path)?.map(text).transpose()
}

/// The same for settings or a list that a person writes for us, in any [`Encoding`] and of at most 1 MiB.
pub fn read_written(path: &Path) -> Result<Option<String>> {
    let text = |bytes: Vec<u8>| {
        let text = Encoding::decode(path, &bytes)?.1;
        // Or else one comment would run on to the end of the file.
        Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
    };
    read_at_most(path, LARGEST_LIST)?.map(text).transpose()
}

/// `bytes`, which came from `path`, as text.
pub fn as_text<'a>(path: &Path, bytes: &'a [u8]) -> Result<&'a str> {
    refuse_utf16(path, bytes)?;
    str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
        Error::invalid(path, format!("line {line} is not UTF-8 text")).remedy("Save it as UTF-8")
    })
}

/// Fails for a file of another program's that is UTF-16, because that program reads it as UTF-8.
pub fn refuse_utf16(path: &Path, bytes: &[u8]) -> Result<()> {
    match bytes {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [1..=255, 0, ..] | [0, 1..=255, ..] => {
            Err(Error::invalid(path, "line 1 is UTF-16 text").remedy("Save it as UTF-8"))
        }
        _ => Ok(()),
    }
}

/// How a text was saved, so that an edit can be saved alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// With no byte-order mark.
    Utf8,
    /// With one.
    MarkedUtf8,
    /// Little-endian, with one.
    Utf16Le,
    /// Big-endian, with one.
    Utf16Be,
}

impl Encoding {
    /// The encoding of `bytes`, which came from `path`, and their text without its mark.
    pub fn decode(path: &Path, bytes: &[u8]) -> Result<(Self, String)> {
        let (encoding, rest, unit): (_, _, fn([u8; 2]) -> u16) = match bytes {
            [0xff, 0xfe, rest @ ..] => (Self::Utf16Le, rest, u16::from_le_bytes),
            [0xfe, 0xff, rest @ ..] => (Self::Utf16Be, rest, u16::from_be_bytes),
            _ => {
                let text = as_text(path, bytes)?;
                let encoding = if text.starts_with(MARK) { Self::MarkedUtf8 } else { Self::Utf8 };
                return Ok((encoding, text.trim_start_matches(MARK).to_owned()));
            }
        };
        let (units, odd) = rest.as_chunks();
        let mut text = String::new();
        let mut chars = char::decode_utf16(units.iter().copied().map(unit));
        if chars.try_for_each(|c| c.map(|c| text.push(c))).is_ok() && odd.is_empty() {
            return Ok((encoding, text));
        }
        let cause =
            format!("line {} is not UTF-16 text, as its start is", text.split('\n').count());
        Err(Error::invalid(path, cause).remedy("Save it as UTF-8"))
    }

    /// The bytes of `text`.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let marked = format!("{MARK}{text}");
        match self {
            Self::Utf8 => text.into(),
            Self::MarkedUtf8 => marked.into(),
            Self::Utf16Le => marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        }
    }
}
