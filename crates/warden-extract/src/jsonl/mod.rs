//! Reading JSON Lines files that are huge, still growing, or damaged.

mod position;
mod salvage;

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use position::Position;
use warden_core::{Cursor, EventSink, Wants};

/// A longer line is skipped and counted as damage. Real lines reach 7 MB.
pub const MAX_LINE: usize = 24 << 20;

/// Turns the records of one file format into events.
pub trait Format {
    /// Gives `sink` the events of one record. Returns false, having given none, if it is not one.
    ///
    /// `memo` is whatever the format must remember between records. It is kept in the cursor.
    fn parse(&self, record: &str, memo: &mut String, sink: &mut dyn EventSink) -> bool;

    /// Whether a line that looks whole is worth parsing for a sink that `wants` so much.
    fn may_matter(&self, _line: &[u8], _wants: Wants) -> bool {
        true
    }

    /// Keys that every record has and that no object inside a record has all of.
    fn record_keys(&self) -> &[&str];
}

/// Gives `sink` the events after `from`, and returns where to go on next time.
///
/// An unfinished last line is left for the next read. If the file is not the one that `from` was
/// taken of, or has become shorter, the sink is told to restart.
pub fn read(
    mut input: impl Read + Seek,
    format: &dyn Format,
    from: &Cursor,
    sink: &mut dyn EventSink,
) -> io::Result<Cursor> {
    let Position { offset, mut memo } = Position::resume(from, &mut input)?.unwrap_or_else(|| {
        sink.restart();
        Position::default()
    });
    input.seek(SeekFrom::Start(offset))?;
    let (mut length, rest) = read_whole_lines(&mut input, format, &mut memo, sink)?;
    // An object that closes cannot grow, so it need not wait for its line break.
    if str::from_utf8(&rest).is_ok_and(|text| parse_object(text, format, &mut memo, sink)) {
        length += rest.len() as u64;
    }
    Position::cursor(offset + length, memo, &mut input)
}

/// Gives `sink` the events of a file or pipe that will not be read again. An unfinished last line
/// counts as damage.
pub fn read_all(input: impl Read, format: &dyn Format, sink: &mut dyn EventSink) -> io::Result<()> {
    let mut memo = String::new();
    let (_, rest) = read_whole_lines(input, format, &mut memo, sink)?;
    read_record(&rest, format, &mut memo, sink);
    Ok(())
}

/// Returns the length of the whole lines, and the start of an unfinished one after them.
fn read_whole_lines(
    input: impl Read,
    format: &dyn Format,
    memo: &mut String,
    sink: &mut dyn EventSink,
) -> io::Result<(u64, Vec<u8>)> {
    let mut input = BufReader::with_capacity(64 << 10, input);
    // Most lines lie whole in the buffer, and need no copy. `begun` has the start of one that does not.
    let mut length = 0;
    let mut begun = Vec::new();
    let mut begun_length = 0;
    loop {
        let buffer = input.fill_buf()?;
        let mut start = 0;
        if buffer.is_empty() {
            return Ok((length, begun));
        }
        for end in memchr::memchr_iter(b'\n', buffer) {
            let line = &buffer[start..end];
            if begun_length == 0 {
                read_record(line, format, memo, sink);
            } else if begun_length + line.len() < MAX_LINE {
                begun.extend_from_slice(line);
                read_record(&begun, format, memo, sink);
            } else {
                sink.damaged();
            }
            length += (begun_length + line.len() + 1) as u64;
            begun.clear();
            begun_length = 0;
            start = end + 1;
        }
        begun_length += buffer.len() - start;
        if begun.len() < MAX_LINE {
            begun.extend_from_slice(&buffer[start..]);
        }
        let read = buffer.len();
        input.consume(read);
    }
}

/// Gives `sink` the events of one line, or all that can be recovered from it.
pub fn read_record(line: &[u8], format: &dyn Format, memo: &mut String, sink: &mut dyn EventSink) {
    let line = line.strip_prefix(b"\xef\xbb\xbf").unwrap_or(line).trim_ascii();
    if line.starts_with(b"{") && line.ends_with(b"}") && !format.may_matter(line, sink.wants()) {
        return;
    }
    let whole =
        simdutf8::basic::from_utf8(line).is_ok_and(|text| parse_object(text, format, memo, sink));
    if !whole && !line.is_empty() {
        salvage::records(line, format, memo, sink);
    }
}

/// serde would also fill a struct from an array.
fn parse_object(
    text: &str,
    format: &dyn Format,
    memo: &mut String,
    sink: &mut dyn EventSink,
) -> bool {
    text.starts_with('{') && text.ends_with('}') && format.parse(text, memo, sink)
}
