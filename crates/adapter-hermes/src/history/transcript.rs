//! Reads the `sessions/<id>.jsonl` files of an older Hermes, whose database loses messages after an
//! `/undo`.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use warden_core::Timestamp;
use warden_host::files;

use super::text::{words, words_in};
use crate::Home;
use crate::database::{Message, Role, Session};

pub fn path(home: &Home, session: &Session) -> PathBuf {
    home.folder.join("sessions").join(format!("{}.jsonl", session.id.replace('/', "_")))
}

pub fn lines(home: &Home, session: &Session) -> Vec<Value> {
    let bytes = files::read(&path(home, session)).ok().flatten().unwrap_or_default();
    bytes
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice(line).ok())
        .collect()
}

/// Parses a message from a line of the transcript file, or from a database row in JSON form.
pub fn message(line: &Value, at: Timestamp) -> Option<Message> {
    let calls =
        line.get("tool_calls").map(|calls| calls.as_str().map_or(calls.to_string(), Into::into));
    Some(Message {
        role: Role::deserialize(&line["role"]).ok()?,
        content: words_in(&line["content"]),
        call_id: line["tool_call_id"].as_str().unwrap_or_default().to_owned(),
        calls: calls.unwrap_or_default(),
        at,
        is_undone: false,
    })
}

/// The session's messages: those of its transcript file if it has more than the database's `rows`,
/// and otherwise `rows`. Hermes chooses in the same way. Times are taken from `rows` where
/// possible, because the file has no usable ones.
pub fn completed(home: &Home, session: &Session, rows: Vec<Message>) -> Vec<Message> {
    let lines = lines(home, session);
    let mut messages: Vec<_> =
        lines.iter().filter_map(|line| message(line, session.started_at)).collect();
    if messages.len() <= rows.len() {
        return rows;
    }
    let last_at = rows.last().map_or(session.started_at, |row| row.at);
    let written = files::modified(&path(home, session)).unwrap_or(last_at);
    let mut rest = &rows[..];
    for message in &mut messages {
        let is_it = |row: &Message| {
            (row.role, &row.call_id, row.ends_turn())
                == (message.role, &message.call_id, message.ends_turn())
                && words(&row.content) == message.content
        };
        let matched = rest.iter().take(2).position(is_it);
        // A message that the database lost gets the time of the next row, because the two were
        // written together.
        message.at = rest.get(matched.unwrap_or(0)).map_or(written, |row| row.at);
        rest = &rest[matched.map_or(0, |at| at + 1)..];
    }
    messages
}
