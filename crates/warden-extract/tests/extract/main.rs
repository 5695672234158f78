//! The reader against real transcripts, old line shapes and damage.
#![allow(clippy::unwrap_used)]

mod damage;
mod dialogs;
mod fixtures;
mod redaction;
mod shapes;
mod text;

use std::path::PathBuf;

use warden_core::{Cursor, Event, EventSink};
use warden_extract::{claude, jsonl, transcript_line};

fn fixture(path: &str) -> PathBuf {
    PathBuf::from("../../tests/fixtures/claude-code").join(path)
}

#[derive(Debug, Default, PartialEq)]
struct Seen {
    events: Vec<Event>,
    damaged: u64,
    restarts: u64,
}

impl EventSink for Seen {
    fn event(&mut self, event: Event) {
        self.events.push(event);
    }

    fn damaged(&mut self) {
        self.damaged += 1;
    }

    fn restart(&mut self) {
        *self = Self { restarts: self.restarts + 1, ..Self::default() };
    }
}

impl Seen {
    fn of(bytes: impl AsRef<[u8]>) -> Self {
        let mut seen = Self::default();
        seen.read(bytes, &Cursor::default());
        seen
    }

    fn read(&mut self, bytes: impl AsRef<[u8]>, from: &Cursor) -> Cursor {
        jsonl::read(std::io::Cursor::new(bytes), &claude::Transcript, from, self).unwrap()
    }

    fn lines(&self) -> Vec<String> {
        self.events.iter().filter_map(transcript_line).collect()
    }
}

fn prompt(text: &str) -> String {
    format!(r#"{{"type":"user","message":{{"content":"{text}"}},"sessionId":"s"}}"#)
}
