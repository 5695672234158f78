//! The adapter against states that were captured from real gateways.
#![allow(clippy::unwrap_used)]

mod captures;
mod config;
mod faults;
mod hook;
mod newer;
mod resets;
mod rows;
mod senders;

use adapter_hermes::{Hermes, Home};
use warden_core::{Cursor, Env, Event, EventKind, Runtime, SessionKey, SessionState};
use warden_host::process::Process;
use warden_tests::{HERMES_NEW as NEW, HERMES_OLD as OLD, Scratch};

const DB: &str = ".hermes-ada/state.db";
const CONFIG: &str = ".hermes-ada/config.yaml";

fn capture(version: &str) -> Scratch {
    Scratch::empty().and_hermes(version)
}

fn env(home: &Scratch) -> Env {
    let path = |name| home.join(name).to_str().unwrap().trim_end_matches('/').to_owned();
    Env::from_iter([("HOME", path("")), ("PATH", path("bin"))])
}

fn with_processes(home: &Scratch, processes: Vec<Process>) -> Hermes {
    let hermes = Home::at(home.join(".hermes-ada"), &env(home)).with_hook_program("/bin/sh");
    Hermes::with_processes(hermes, processes)
}

fn open(home: &Scratch) -> Hermes {
    with_processes(home, Vec::new())
}

/// With the process that the pid file names, started `ticks_later` than it says.
fn with_gateway(home: &Scratch, ticks_later: u64) -> Hermes {
    let (pid, start_ticks) = recorded_gateway(home);
    let mut process = Process::default();
    process.identity.pid = pid;
    process.identity.start_ticks = start_ticks + ticks_later;
    with_processes(home, vec![process])
}

fn recorded_gateway(home: &Scratch) -> (u32, u64) {
    let record = warden_tests::json_in(&home.join(".hermes-ada/gateway.pid"));
    (record["pid"].as_u64().unwrap() as u32, record["start_time"].as_u64().unwrap())
}

fn edit_routes(home: &Scratch, edit: impl FnOnce(&mut serde_json::Value)) {
    let path = ".hermes-ada/sessions/sessions.json";
    let mut routes = serde_json::from_str(&home.read(path)).unwrap();
    edit(&mut routes);
    home.write(path, &routes.to_string());
}

fn set_time(home: &Scratch, file: &str, second: u64) {
    let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(second);
    std::fs::File::open(home.join(".hermes-ada").join(file)).unwrap().set_modified(time).unwrap();
}

fn dm() -> SessionKey {
    SessionKey::new("ada", "agent:main:irc:dm:sam")
}

fn group() -> SessionKey {
    SessionKey::new("ada", "agent:main:irc:group:#ops:kim")
}

async fn state(runtime: &Hermes, session: &SessionKey) -> SessionState {
    runtime.read_state(session).await.unwrap()
}

fn events(runtime: &Hermes, session: &SessionKey) -> Vec<Event> {
    let history = runtime.history().unwrap();
    let mut events = Vec::new();
    for source in history.sources_of(session).unwrap().sources {
        history.read(&source, &Cursor::default(), &mut events).unwrap();
    }
    events
}

/// The first words of each prompt and reply of the main thread, and `|` for a compaction.
fn dialogue(events: &[Event]) -> Vec<String> {
    let start = |text: &str| text.split_whitespace().take(3).collect::<Vec<_>>().join(" ");
    let line = |event: &Event| match &event.kind {
        _ if event.in_subagent => None,
        EventKind::Prompt(prompt) => Some(start(&prompt.text)),
        EventKind::Reply(reply) => Some(start(&reply.text)),
        EventKind::Compaction(_) => Some("|".into()),
        _ => None,
    };
    events.iter().filter_map(line).collect()
}

fn sql(home: &Scratch, statements: &str) {
    rusqlite::Connection::open(home.join(DB)).unwrap().execute_batch(statements).unwrap();
}

/// Does what the gateway does when the direct chat's next message, or a `/new`, starts a session.
fn start_next_session(home: &Scratch, version: &str, id: &str) {
    let mut old = serde_json::Value::Null;
    edit_routes(home, |routes| {
        old = std::mem::replace(&mut routes[dm().channel], serde_json::json!({"session_id": id}))["session_id"].take();
    });
    let old = old.as_str().unwrap_or_default();
    let now = warden_core::Timestamp::now().as_microsecond() as f64 / 1e6;
    sql(home, &format!(
        "UPDATE sessions SET ended_at = {now}, end_reason = 'session_reset' WHERE id = '{old}' AND ended_at IS NULL;
         INSERT INTO sessions (id, source, user_id, started_at) VALUES ('{id}', 'irc', 'sam', {now} + 0.0001)"
    ));
    if version == NEW {
        sql(
            home,
            &format!("UPDATE sessions SET session_key = '{}' WHERE id = '{id}'", dm().channel),
        );
    }
}
