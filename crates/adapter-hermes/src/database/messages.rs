use rusqlite::types::ValueRef;
use serde::Deserialize;
use serde_json::{Map, Value};
use warden_core::{Result, Timestamp};

use super::{Database, Session, instant, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    User,
    Assistant,
    Tool,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub role: Role,
    pub content: String,
    /// For a tool's result, the id of the tool call that it answers.
    pub call_id: String,
    /// For an assistant's message, its tool calls as a JSON list. Empty if there are none.
    pub calls: String,
    pub at: Timestamp,
    /// Whether `/undo` took the message back.
    pub is_undone: bool,
}

impl Message {
    pub fn ends_turn(&self) -> bool {
        self.role == Role::Assistant && matches!(self.calls.trim(), "" | "[]" | "null")
    }
}

impl Database {
    fn query_messages(&self, session: &Session, which: &str) -> Result<Vec<Message>> {
        let undone =
            if self.has("messages.compacted") { "active = 0 AND compacted = 0" } else { "0" };
        // Skip `observed` rows. They hold what a group's members say to each other, which needs no
        // answer.
        let addressed =
            if self.has("messages.observed") { "NOT coalesce(observed, 0)" } else { "1" };
        let sql = format!(
            "SELECT role, content, tool_call_id, tool_calls, timestamp, {undone} FROM messages \
             WHERE session_id = ? AND role IN ('user', 'assistant', 'tool') AND {addressed} {which}"
        );
        self.rows(&sql, [&session.id], |row| {
            Ok(Message {
                role: match text(row, 0)?.as_deref() {
                    Some("user") => Role::User,
                    Some("tool") => Role::Tool,
                    _ => Role::Assistant,
                },
                content: text(row, 1)?.unwrap_or_default(),
                call_id: text(row, 2)?.unwrap_or_default(),
                calls: text(row, 3)?.unwrap_or_default(),
                at: row.get(4).map(instant).unwrap_or_default(),
                is_undone: row.get(5).unwrap_or(false),
            })
        })
    }

    /// The session's messages, ordered by id. Timestamps would give the wrong order, because the
    /// copies that a compaction makes keep their old times.
    pub fn messages(&self, session: &Session) -> Result<Vec<Message>> {
        self.query_messages(session, "ORDER BY id")
    }

    fn in_context(&self) -> &str {
        if self.has("messages.active") { "active IS NOT 0" } else { "1" }
    }

    /// The last message that the model has in its context.
    pub fn last_message(&self, session: &Session) -> Result<Option<Message>> {
        // The subquery finds the id through the index, so that no other message has to be read.
        let active = self.in_context();
        let which = format!(
            "AND id IN (SELECT id FROM messages WHERE session_id = ?1 AND {active}) ORDER BY id DESC LIMIT 1"
        );
        Ok(self.query_messages(session, &which)?.pop())
    }

    /// A fingerprint that changes whenever a message of the session is added, undone or compacted
    /// away.
    pub fn progress(&self, session: &Session) -> Result<String> {
        let sql = format!(
            "SELECT count(*) || '-' || coalesce(max(id), 0) FROM messages WHERE session_id = ? AND {}",
            self.in_context()
        );
        Ok(self.rows(&sql, [&session.id], |row| row.get(0))?.pop().unwrap_or_default())
    }

    /// The session's row and its messages' rows, for the archive. Each is a JSON object of its
    /// non-null columns, nested under its table's name.
    pub fn dump(&self, session: &Session) -> Result<Vec<Value>> {
        let mut all = Vec::new();
        for (table, column) in [("sessions", "id"), ("messages", "session_id")] {
            let sql = format!("SELECT * FROM {table} WHERE {column} = ? ORDER BY rowid");
            all.extend(self.rows(&sql, [&session.id], |row| {
                let mut object = Map::new();
                for (at, name) in row.as_ref().column_names().enumerate() {
                    let value = match row.get_ref(at)? {
                        ValueRef::Null => continue,
                        ValueRef::Integer(number) => number.into(),
                        ValueRef::Real(number) => number.into(),
                        _ => text(row, at)?.into(),
                    };
                    object.insert(name.to_owned(), value);
                }
                Ok(serde_json::json!({table: object}))
            })?);
        }
        Ok(all)
    }
}
