//! Reading a transcript of any runtime.

use std::io::{self, Read};

use warden_core::{ArchiveFormat, EventSink};

use crate::{claude, jsonl};

/// How many bytes at the start of a transcript are read to recognise its format.
const START: u64 = 4096;

/// Reads a transcript and gives its events to `sink`. It uses the first of `formats` that
/// recognises the input, or Claude Code's format if none does.
pub fn read_transcript(
    mut input: impl Read,
    formats: &[&dyn ArchiveFormat],
    sink: &mut dyn EventSink,
) -> io::Result<()> {
    let mut start = Vec::new();
    input.by_ref().take(START).read_to_end(&mut start)?;
    let mut whole = start.as_slice().chain(input);
    match formats.iter().find(|format| format.recognises(&start)) {
        Some(format) => format.read(&mut whole, sink),
        None => jsonl::read_all(whole, &claude::Transcript, sink),
    }
}
