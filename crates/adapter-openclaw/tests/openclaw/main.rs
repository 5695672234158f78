//! The adapter against states that were captured from real gateways.
#![allow(clippy::unwrap_used)]

mod captures;
mod config;
mod faults;
mod models;
mod resets;
mod rows;

use adapter_openclaw::{Home, OpenClaw};
use warden_core::{Cursor, Env, Event, Runtime, SessionKey};
use warden_host::process::Process;
use warden_tests::Scratch;

fn env(home: &Scratch) -> Env {
    Env::from_iter([
        ("HOME", home.path().to_str().unwrap()),
        ("TMPDIR", home.join("tmp").to_str().unwrap()),
    ])
}

fn with_processes(home: &Scratch, processes: Vec<Process>) -> OpenClaw {
    OpenClaw::with_processes(Home::at(home.join(".openclaw"), &env(home)), processes)
}

fn open(home: &Scratch) -> OpenClaw {
    with_processes(home, Vec::new())
}

/// The key of `agent:<text>`.
fn key(text: &str) -> SessionKey {
    SessionKey::new(text.split(':').next().unwrap(), format!("agent:{text}"))
}

fn events(runtime: &OpenClaw, session: &SessionKey) -> Vec<Event> {
    let history = runtime.history().unwrap();
    let mut events = Vec::new();
    for source in history.sources_of(session).unwrap().sources {
        history.read(&source, &Cursor::default(), &mut events).unwrap();
    }
    events
}

fn sql(home: &Scratch, agent: &str, statements: &str) {
    let path = home.join(format!(".openclaw/agents/{agent}/agent/openclaw-agent.sqlite"));
    rusqlite::Connection::open(path).unwrap().execute_batch(statements).unwrap();
}
