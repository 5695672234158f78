//! Reads an archived conversation, which has one JSON line for each of its rows in Hermes.

use std::io::{self, BufRead, BufReader, Read};

use serde_json::Value;
use warden_core::{ArchiveFormat, EventSink};

use super::{copies, events, transcript};
use crate::database::{Message, Role, instant};
use crate::senders::Senders;

/// The format of Hermes's conversations in an archive.
#[derive(Clone, Copy, Debug)]
pub struct Archived;

/// The two copies of one session's messages: from the database, and from an older Hermes's
/// transcript file.
type Session = [Vec<Message>; 2];

impl ArchiveFormat for Archived {
    fn recognises(&self, start: &[u8]) -> bool {
        let openings = ["{\"sessions\":", "{\"messages\":", "{\"transcript\":", "{\"unwritten\":"];
        openings.iter().any(|opening| start.starts_with(opening.as_bytes()))
    }

    fn read(&self, copy: &mut dyn Read, sink: &mut dyn EventSink) -> io::Result<()> {
        let mut sessions = vec![Session::default()];
        let mut at = Default::default();
        for line in BufReader::new(copy).split(b'\n') {
            let Ok(record) = serde_json::from_slice::<Value>(&line?) else {
                sink.damaged();
                continue;
            };
            if let Some(started) = record["sessions"]["started_at"].as_f64() {
                at = instant(started);
                sessions.push(Session::default());
            }
            let (row, Some([rows, lines])) = (&record["messages"], sessions.last_mut()) else {
                continue;
            };
            at = row["timestamp"].as_f64().map_or(at, instant);
            let is_undone = row["active"] == 0 && row["compacted"] == 0;
            let message = transcript::message(row, at).filter(|_| row["observed"] != 1);
            rows.extend(message.map(|message| Message { is_undone, ..message }));
            lines.extend(transcript::message(&record["transcript"], at));
            if let Some(text) = record["unwritten"].as_str() {
                let content = text.to_owned();
                let call_id = String::new();
                let calls = String::new();
                let message = Message { role: Role::User, content, call_id, calls, at, is_undone };
                [rows, lines].into_iter().for_each(|list| list.push(message.clone()));
            }
        }
        let fuller = |[rows, lines]: Session| if lines.len() > rows.len() { lines } else { rows };
        let originals = copies::originals(sessions.into_iter().map(fuller).collect());
        let all = events::of(originals, &Senders::default(), sink.wants());
        all.into_iter().for_each(|event| sink.event(event));
        Ok(())
    }
}
