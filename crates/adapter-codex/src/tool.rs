//! Where Codex keeps its threads, and what state they are in.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;

use adapter_common::{Header, Homes, Latest, Tool, Transcript, process_since};
use serde::Deserialize;
use warden_core::{
    Cursor, Env, Error, EventSink, LimitReading, Liveness, Result, Wiring, WiringContext,
};
use warden_host::files::{self, Stamper};
use warden_host::process::lock_holder;

use crate::{CodexKind, HOMES, install, meta, names, rollout};

/// How many of the newest rollouts are read for the plan's limits. Each response updates the
/// figures of the whole account, so older rollouts add nothing.
const READ_FOR_LIMITS: usize = 8;

/// The folder in which Codex holds a lock for each thread that is loaded.
const LOCKS: &str = "thread-writer-locks";

impl Tool for CodexKind {
    fn homes(&self) -> Homes {
        HOMES
    }

    fn session_variable(&self) -> &'static str {
        "CODEX_THREAD_ID"
    }

    fn transcripts(&self, _env: &Env, home: &Path, faults: &mut Vec<Error>) -> Vec<Transcript> {
        names::rollouts(home, faults)
    }

    fn add_to_stamp(&self, _env: &Env, home: &Path, stamper: &mut Stamper) {
        for (name, depth) in names::FOLDERS.into_iter().chain([(LOCKS, 0)]) {
            stamper.add_folder(&home.join(name), depth);
        }
    }

    fn header(&self, path: &Path) -> Result<Header> {
        meta::header(path)
    }

    fn latest(&self, path: &Path) -> Result<Latest> {
        rollout::latest(path)
    }

    fn read(
        &self,
        path: &Path,
        from: &Cursor,
        deadline: Option<Instant>,
        sink: &mut dyn EventSink,
    ) -> Result<Cursor> {
        rollout::read(path, from, deadline, sink)
    }

    fn export(&self, path: &Path, to: &mut dyn Write) -> Result<()> {
        names::open_with(path, |input| io::copy(input, to)).map(drop)
    }

    fn process(&self, transcript: &Transcript, header: &Header, has_open_turn: bool) -> Liveness {
        let locks = names::home_of(&transcript.path).unwrap_or(Path::new("")).join(LOCKS);
        match lock_holder(&locks.join(format!("{}.lock", transcript.session))) {
            // Older versions of Codex take no lock.
            Liveness::Gone if has_open_turn && !locks.exists() => {
                process_since(transcript, &["codex"], |process| process.cwd == header.folder)
            }
            holder => holder,
        }
    }

    fn titles(&self, home: &Path) -> HashMap<String, String> {
        #[derive(Deserialize)]
        struct Entry {
            id: String,
            thread_name: String,
        }
        let index =
            files::read(&home.join("session_index.jsonl")).ok().flatten().unwrap_or_default();
        let entries =
            index.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok());
        entries.map(|Entry { id, thread_name }| (id, thread_name)).collect()
    }

    /// `/new` is the command for a clean slate.
    fn hands_over_at_clear(&self) -> bool {
        true
    }

    fn limit_readings(&self, home: &Path) -> Vec<LimitReading> {
        let mut all = names::rollouts(home, &mut Vec::new());
        all.sort_by_key(|own| Reverse(own.modified));
        let newest = all.iter().take(READ_FOR_LIMITS);
        newest.filter_map(|own| rollout::limit_readings(&own.path).ok()).flatten().collect()
    }

    fn wiring(&self, env: &Env, homes: Vec<PathBuf>, context: &WiringContext) -> Box<dyn Wiring> {
        Box::new(install::wiring(env, &homes, context))
    }
}
