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
    let (mut length, mut line) = (0, Vec::new());
    loop {
        // Most lines lie whole in the buffer, and need no copy.
        let (buffer, mut start) = (input.fill_buf()?, 0);
        for end in memchr::memchr_iter(b'\n', buffer) {
            read_record(&buffer[start..end], format, memo, sink);
            start = end + 1;
        }
        input.consume(start);
        length += start as u64;
        line.clear();
        input.by_ref().take(MAX_LINE as u64).read_until(b'\n', &mut line)?;
        if line.ends_with(b"\n") {
            read_record(&line, format, memo, sink);
        } else if line.len() == MAX_LINE
            && let Some(rest) = skip_line(&mut input)?
        {
            length += rest;
            sink.damaged();
        } else {
            return Ok((length, line));
        }
        length += line.len() as u64;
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

/// The number of bytes up to and including the next line break, if there is one.
fn skip_line(input: &mut impl BufRead) -> io::Result<Option<u64>> {
    let mut skipped = 0;
    loop {
        let buffer = input.fill_buf()?;
        let end = memchr::memchr(b'\n', buffer).map(|at| at + 1);
        let taken = end.unwrap_or(buffer.len());
        input.consume(taken);
        skipped += taken as u64;
        if end.is_some() || taken == 0 {
            return Ok(end.map(|_| skipped));
        }
    }
}
