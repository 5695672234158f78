//! Helpers for turning a tool's transcripts into events.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::time::Instant;

use warden_core::{Cursor, EventSink, Prompt, Result, Sender, Speaker, ToolResult, Wants};

/// Reads a transcript whose earlier parts can change, so that it cannot be read from a position.
/// Unless `from` shows that the transcript still has this `stamp`, `sink` starts again and `read`
/// gives it every event.
pub fn read_anew(
    stamp: &str,
    from: &Cursor,
    sink: &mut dyn EventSink,
    read: impl FnOnce(&mut dyn EventSink) -> Result<()>,
) -> Result<Cursor> {
    let cursor = Cursor::new(format!("whole 1:{stamp}"));
    if *from != cursor {
        if *from != Cursor::default() {
            sink.restart();
        }
        read(sink)?;
    }
    Ok(cursor)
}

/// The prompt with this `text`, which the person typed unless it ends with one of our tags.
pub fn owners_prompt(text: &str) -> Prompt {
    let mut prompt = Prompt::new(text.trim());
    prompt.sender = (prompt.speaker == Speaker::Person).then(Sender::owner);
    prompt
}

/// The result of the tool call `id`, with the last lines of its `output`.
pub fn command_result(id: &str, is_error: bool, output: &str, wants: Wants) -> ToolResult {
    let mut result = ToolResult::new(id, is_error, output);
    result.set_ending(output);
    result.output = wants.any_of(Wants::OUTPUTS).then(|| output.to_owned());
    result
}

/// A file reader that reports the end of the file once a deadline has passed.
pub struct TimeLimited {
    file: File,
    deadline: Option<Instant>,
    /// The bytes read since the last seek. The deadline applies only after 64 KiB, so the short
    /// samples that validate a cursor are always read in full.
    run: usize,
}

impl TimeLimited {
    /// Reads `file` until `deadline`, or to its end if there is none.
    pub fn new(file: File, deadline: Option<Instant>) -> Self {
        Self { file, deadline, run: 0 }
    }
}

impl Read for TimeLimited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.run > 1 << 16 && self.deadline.is_some_and(|deadline| Instant::now() > deadline) {
            return Ok(0);
        }
        self.file.read(buffer).inspect(|count| self.run += count)
    }
}

impl Seek for TimeLimited {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.run = 0;
        self.file.seek(to)
    }
}
