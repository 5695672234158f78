//! Computes the new content of each memory file from its old content.
//!
//! The layouts are those of the bash session-warden, so either tool reads what the other wrote.
//! Files that an agent also writes are handled as bytes, so text that we did not write stays
//! exactly as it is.

mod block;
mod context;
mod daily;
mod lessons;
mod note;
pub mod ours;

pub use block::{BLOCK_BUDGET, has_block, pointer, with_block};
pub use context::{with_context, with_handoff};
pub use daily::with_facts;
pub use lessons::{gist_of, lessons_in, plain_words, with_lessons, without_block};
pub use note::{index_with, note, note_name, note_owner, pending_in_note};
use warden_core::Timestamp;
use warden_core::text::one_line;

/// The chat, session and time that an entry in a memory file is labelled with.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Caption {
    channel: String,
    session: String,
    time: String,
}

impl Caption {
    /// Creates a caption. `at` should be the time of the session's last activity, so that an idle
    /// session's files do not change.
    pub fn new(channel: &str, session: &str, at: Timestamp) -> Self {
        Self {
            channel: escape_markers(&one_line(channel, 1000)),
            session: one_line(session, 100),
            time: warden_core::time::to_the_second(at),
        }
    }

    /// The chat's key, as the files spell it.
    pub fn channel(&self) -> &str {
        &self.channel
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

/// Converts `text` to the line ends that `file` uses.
fn with_line_ends_of(file: &[u8], text: &str) -> Vec<u8> {
    match lines(file).next() {
        Some(first) if first.ends_with(b"\r\n") => text.replace('\n', "\r\n").into_bytes(),
        _ => text.as_bytes().to_vec(),
    }
}

/// Appends line breaks to a non-empty `text` until it ends in a blank line, so that a new paragraph
/// can follow.
fn end_paragraph(text: &mut Vec<u8>) {
    let line_break = with_line_ends_of(text, "\n");
    while lines(text).last().is_some_and(|last| last != b"\n" && last != b"\r\n") {
        text.extend(&line_break);
    }
}

/// Escapes any of our HTML comment markers in `text`, so that a marker quoted in a conversation is
/// not mistaken for a real one.
fn escape_markers(text: &str) -> String {
    text.replace("<!-- SESSION-WARDEN", "&lt;!-- SESSION-WARDEN")
        .replace("<!-- CRASH-BUFFER", "&lt;!-- CRASH-BUFFER")
}
