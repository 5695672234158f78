//! A thread's `/goal`, which Codex keeps it working toward.

use std::path::Path;

use rusqlite::{Connection, OpenFlags, OptionalExtension};
use serde_json::Value;

/// Whether a goal with this `status` is still to be worked on. One that the person has paused, or
/// that has used up its budget, is not.
fn is_open(status: &str) -> bool {
    matches!(status, "active" | "usage_limited")
}

/// The objective of `goal`, if it is open.
pub fn objective(goal: &Value) -> Option<String> {
    goal["objective"]
        .as_str()
        .filter(|_| goal["status"].as_str().is_some_and(is_open))
        .map(Into::into)
}

/// Whether the database in the account's folder `home` shows that `thread` has no open goal. A
/// rollout does not record that a goal was cleared.
pub fn has_ended(home: &Path, thread: &str) -> bool {
    let status = || {
        let path = home.join("goals_1.sqlite");
        let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let sql = "SELECT status FROM thread_goals WHERE thread_id = ?";
        database.query_row(sql, [thread], |row| row.get::<_, String>(0)).optional()
    };
    status().is_ok_and(|status| !status.is_some_and(|status| is_open(&status)))
}
