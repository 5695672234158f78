//! Reading JSON Lines files that are huge, still growing, or damaged.

mod position;
mod salvage;

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};

use position::Position;
use warden_core::{Cursor, EventSink, Wants};

/// The longest line that is read, in bytes. A longer one is skipped and counted as damage. Real
/// lines reach 7 MB.
pub const MAX_LINE: usize = 24 << 20;

/// Turns the records of one file format into events.
pub trait Format {
    /// Gives `sink` the events of one record. Returns false, and gives no events, if `record` is
    /// not a record of this format.
    ///
    /// `memo` is whatever the format must remember between records. It is kept in the cursor.
    fn parse(&self, record: &str, memo: &mut String, sink: &mut dyn EventSink) -> bool;

    /// A cheap filter before parsing: whether a line that looks complete could have an event that
    /// the sink `wants`.
    fn may_matter(&self, _line: &[u8], _wants: Wants) -> bool {
        true
    }

    /// The keys that identify a record in a damaged line. Every record has all of them, and no
    /// object nested in a record does.
    fn record_keys(&self) -> &[&str];
}

/// Gives `sink` the events after the cursor `from`, and returns the cursor for the next read.
///
/// An unfinished last line is left for the next read. If the file has been replaced or has become
/// shorter since `from` was taken, the sink is told to restart and the file is read from its start.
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
    // A complete object cannot grow, so read it even though its line break has not been written
    // yet.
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

/// Gives `sink` the events of every line that ends in a line break. Returns the total length of
/// those lines, and the unfinished line after them.
fn read_whole_lines(
    input: impl Read,
    format: &dyn Format,
    memo: &mut String,
    sink: &mut dyn EventSink,
) -> io::Result<(u64, Vec<u8>)> {
    let mut input = BufReader::with_capacity(64 << 10, input);
    // Most lines are wholly inside the buffer and need no copy. `begun` collects the start of a
    // line that is not.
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

/// Parses `text` as a record only if it looks like a JSON object, because serde would also fill a
/// struct from an array.
fn parse_object(
    text: &str,
    format: &dyn Format,
    memo: &mut String,
    sink: &mut dyn EventSink,
) -> bool {
    text.starts_with('{') && text.ends_with('}') && format.parse(text, memo, sink)
}
