//! Decodes the bytes of a file into text.

use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use warden_core::{Error, Result};

use super::reading::{read, read_at_most};

/// The size limit for a settings file or list that a person writes. Real ones have a few kilobytes.
const MAX_SETTINGS_SIZE: u64 = 1 << 20;

/// The text of `path` without a byte-order mark, or `None` if there is no such file.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    let text =
        |bytes: Vec<u8>| Ok(as_text(path, &bytes)?.trim_start_matches('\u{feff}').to_owned());
    read(path)?.map(text).transpose()
}

/// Reads a settings file or list that a person writes for session-warden, of at most 1 MiB. Returns
/// `None` if there is no such file. See [`decode`] for the encodings.
pub fn read_written(path: &Path) -> Result<Option<String>> {
    let text = |bytes: Vec<u8>| {
        let text = decode(path, &bytes)?;
        // Lines that end in a bare CR are converted, or else the first comment would run on to the
        // end of the file.
        Ok(if text.contains('\n') { text } else { text.replace('\r', "\n") })
    };
    read_at_most(path, MAX_SETTINGS_SIZE)?.map(text).transpose()
}

/// Decodes `bytes` as UTF-8, or in the encoding that their byte-order mark names. Fails on invalid
/// text or a NUL character, with an error that names `path`.
pub fn decode(path: &Path, bytes: &[u8]) -> Result<String> {
    let (text, _, is_damaged) = UTF_8.decode(bytes);
    match text.find(|c| c == '\0' || is_damaged && c == char::REPLACEMENT_CHARACTER) {
        Some(at) => Err(not_utf8(path, &text.as_bytes()[..at])),
        None => Ok(text.into_owned()),
    }
}

/// Returns `bytes` as UTF-8 text, or fails with an error that names `path` and the first invalid
/// line.
pub fn as_text<'a>(path: &Path, bytes: &'a [u8]) -> Result<&'a str> {
    refuse_utf16(path, bytes)?;
    str::from_utf8(bytes).map_err(|error| not_utf8(path, &bytes[..error.valid_up_to()]))
}

fn not_utf8(path: &Path, valid_start: &[u8]) -> Error {
    let line = valid_start.split(|byte| *byte == b'\n').count();
    Error::invalid(path, format!("line {line} is not UTF-8 text")).remedy("Save it as UTF-8")
}

/// Fails if `bytes` start with a UTF-16 byte-order mark. This is for another program's file, which
/// that program would read as UTF-8.
pub fn refuse_utf16(path: &Path, bytes: &[u8]) -> Result<()> {
    match Encoding::for_bom(bytes) {
        Some((encoding, _)) if encoding != UTF_8 => {
            Err(Error::invalid(path, "line 1 is UTF-16 text").remedy("Save it as UTF-8"))
        }
        _ => Ok(()),
    }
}
