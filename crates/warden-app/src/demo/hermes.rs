//! The demo's Hermes agent, in the format of Hermes 0.19, without the columns that session-warden
//! does not read.

use std::path::Path;
use std::time::Duration;

use rusqlite::Connection;
use serde_json::json;
use warden_core::{Error, Result, Timestamp};
use warden_host::files;

use super::story::{Beat, timed};

const CONFIG: &str = "model:\n  default: gemini-3.6-flash\n  context_length: 200000\n";
const SCHEMA: &str = "
    CREATE TABLE sessions (id TEXT PRIMARY KEY, source, user_id, session_key, model, model_config,
        parent_session_id, started_at, ended_at, end_reason, api_call_count, input_tokens,
        output_tokens, cache_read_tokens, cache_write_tokens);
    CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, tool_call_id,
        tool_calls, timestamp, active DEFAULT 1, compacted DEFAULT 0);
    CREATE TABLE gateway_routing (scope, session_key, entry_json);";

/// Writes the demo's Hermes config and database under `home`.
pub fn lay_out(home: &Path, now: Timestamp) -> Result<()> {
    use Beat::{Reply, Tool, User};
    let folder = home.join(".hermes-ada");
    files::write(&folder.join("config.yaml"), CONFIG.as_bytes())?;
    files::create_folder(&folder.join("sessions"))?;
    let research = [
        User("Compare the three couriers for the Lisbon route. Always give prices with VAT."),
        Tool("write_file", json!({"path": "couriers.md"}), None),
        Tool("terminal", json!({"command": "./rates --courier norte"}), Some("HTTP 503")),
        Reply("Two couriers are in couriers.md. Norte's rates are down, so it is still missing."),
    ];
    let chats: [(_, _, _, &[_]); 2] = [
        ("agent:main:telegram:dm:77", "Sam", 163_500, &research),
        (
            "agent:main:telegram:group:-3003:77",
            "Logistics",
            112_000,
            &[User("Any strikes this week?"), Reply("None.")],
        ),
    ];
    let path = folder.join("state.db");
    let ended = now - Duration::from_secs(420);
    let fill = || {
        let database = Connection::open(&path)?;
        database.execute_batch(SCHEMA)?;
        chats.iter().try_for_each(|(key, name, tokens, beats)| {
            let id = format!("20261225_090000_{tokens:08x}");
            let origin = json!({"platform": "telegram", "chat_name": name});
            let route = json!({"session_id": id, "last_prompt_tokens": tokens, "origin": origin});
            let scope = folder.join("sessions").to_string_lossy().into_owned();
            database.execute("INSERT INTO gateway_routing VALUES (?, ?, ?)", (scope, key, route.to_string()))?;
            let sql = "INSERT INTO sessions (id, source, session_key, started_at) VALUES (?, 'telegram', ?, ?)";
            database.execute(sql, (&id, key, ended.as_second() - 3600))?;
            add_messages(&database, &id, beats, ended)
        })
    };
    fill().map_err(|error| Error::invalid(&path, error))
}

fn add_messages(
    database: &Connection,
    session: &str,
    beats: &[Beat],
    ended: Timestamp,
) -> rusqlite::Result<()> {
    timed(beats, ended).try_for_each(|(id, at, beat)| {
        let add = |role: &str, content: &str, calls: Option<String>| {
            let sql = "INSERT INTO messages (session_id, role, content, tool_call_id, tool_calls, timestamp) \
                VALUES (?, ?, ?, ?, ?, ?)";
            let answers = (role == "tool").then_some(&id);
            database.execute(sql, (session, role, content, answers, calls, at.as_second())).map(drop)
        };
        match beat {
            Beat::User(text) => add("user", text, None),
            Beat::Reply(text) => add("assistant", text, None),
            Beat::Tool(name, input, error) => {
                let call = json!([{"id": id, "function": {"name": name, "arguments": input.to_string()}}]);
                add("assistant", "", Some(call.to_string()))?;
                add("tool", &json!({"output": "", "error": error}).to_string(), None)
            }
            Beat::Error(_) | Beat::Limit(_) => Ok(()),
        }
    })
}
