//! Reads a rollout into events.
//!
//! A rollout records the conversation twice: `event_msg` lines have what the person saw, and
//! `response_item` lines what the model was sent, among text that Codex injected. So words are taken
//! from the first kind, and only tool calls from the second.

mod conversation;
mod line;
mod plain_usage;
mod script;
mod tools;
mod usage;

use std::cell::{Cell, RefCell};
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use adapter_common::{LastTurn, Latest, TimeLimited, read_anew};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use warden_core::time::between;
use warden_core::{
    ArchiveFormat, Cursor, Event, EventKind, EventSink, LimitReading, Result, Timestamp, Wants,
};
use warden_extract::content::string;
use warden_extract::jsonl::{self, Format, MAX_LINE};
use warden_host::files;

use self::line::Line;
use crate::goals;
use crate::meta::{self, Meta};
use crate::names::{self, Name};

/// How many bytes at the end of a rollout are read first for its latest state.
const FIRST_TAIL: u64 = 256 << 10;
const LONGEST_TAIL: u64 = 2 * MAX_LINE as u64;
/// Lines that a fork copies are written within this time of its first line.
const COPIED_WITHIN: Duration = Duration::from_secs(1);

/// What has to be remembered from one line to the next. It is kept in the cursor.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    thread: String,
    started_at: Option<Timestamp>,
    /// For a subagent, its name.
    subagent: Option<String>,
    is_fork: bool,
    /// Whether the current turn is a copy of one of the parent's, if its id shows that.
    is_copied_turn: Option<bool>,
    has_goal: bool,
    meter: usage::Meter,
    turn: conversation::Turn,
    calls: tools::Calls,
}

/// The format of one rollout, with the state of one reading of it.
#[derive(Default)]
pub struct Rollout<'a> {
    state: RefCell<State>,
    /// The rollout's file. Without it, the rollout that this one continues is not read.
    path: Option<&'a Path>,
    /// For a rollout that another continues, the ordinal of the first line that does not count.
    end: Option<u64>,
    /// The time of the first line that `end` has cut off.
    cut_at: Cell<Option<Timestamp>>,
    /// Whether the lines that say nothing about the plan's limits are skipped.
    reads_only_limits: bool,
}

/// Passes on the events of one line that the sink wants.
struct Out<'a> {
    sink: &'a mut dyn EventSink,
    wants: Wants,
    at: Option<Timestamp>,
    in_subagent: bool,
}

impl Out<'_> {
    fn emit(&mut self, kind: EventKind) {
        if self.wants.includes(&kind) {
            let mut event = Event::new(self.at, kind);
            event.in_subagent = self.in_subagent;
            self.sink.event(event);
        }
    }
}

/// Gives `sink` the events of the rollout at `path` after the cursor `from`.
pub fn read(
    path: &Path,
    from: &Cursor,
    deadline: Option<Instant>,
    sink: &mut dyn EventSink,
) -> Result<Cursor> {
    let rollout = Rollout { path: Some(path), ..Rollout::default() };
    if Name::of(path).is_some_and(|name| name.is_compressed) {
        return read_anew(&files::stamp(path).unwrap_or_default(), from, sink, |sink| {
            names::open_with(path, |input| jsonl::read_all(input, &rollout, sink))?;
            rollout.end_cleared_goal(sink);
            Ok(())
        });
    }
    let (position, state) = from.as_str().split_once('\n').unwrap_or((from.as_str(), ""));
    rollout.state.replace(serde_json::from_str(state).unwrap_or_default());
    let position = files::read_with(path, |file| {
        jsonl::read(TimeLimited::new(file, deadline), &rollout, &Cursor::new(position), sink)
    })?;
    rollout.end_cleared_goal(sink);
    Ok(Cursor::new(format!("{}\n{}", position.as_str(), json!(*rollout.state.borrow()))))
}

/// What the end of the rollout at `path` says about its thread.
pub fn latest(path: &Path) -> Result<Latest> {
    let (turn, state) = read_end(path, false)?;
    let is_only_imported = state.turn.is_imported;
    Ok(Latest { turn, window: state.meter.window, is_only_imported, ..Latest::default() })
}

/// What the end of the rollout at `path` says about the plan's limits.
pub fn limit_readings(path: &Path) -> Result<Vec<LimitReading>> {
    read_end(path, true).map(|(_, state)| state.meter.readings)
}

/// Reads enough of the end of the rollout at `path` to have its last call and its last turn.
fn read_end(path: &Path, reads_only_limits: bool) -> Result<(LastTurn, State)> {
    let mut length = FIRST_TAIL;
    loop {
        let mut turn = LastTurn::default();
        let is_compressed = Name::of(path).is_some_and(|name| name.is_compressed);
        let is_whole = is_compressed || path.metadata().is_ok_and(|file| file.len() <= length);
        let with_base = Some(path).filter(|_| is_whole && !reads_only_limits);
        let rollout = Rollout { path: with_base, reads_only_limits, ..Rollout::default() };
        if is_whole {
            names::open_with(path, |input| jsonl::read_all(input, &rollout, &mut turn))?;
        } else {
            let tail = files::tail(path, length)?;
            let first = meta::first_line(path)?;
            let mut memo = String::new();
            for line in [&first[..]].into_iter().chain(tail.split(|byte| *byte == b'\n').skip(1)) {
                jsonl::read_record(line, &rollout, &mut memo, &mut turn);
            }
        }
        let has_enough = turn.last_call.is_some() && (reads_only_limits || turn.ending.is_some());
        if is_whole || has_enough || length >= LONGEST_TAIL {
            return Ok((turn, rollout.state.into_inner()));
        }
        length = LONGEST_TAIL.min(length * 8);
    }
}

impl State {
    fn of(meta: &Meta, at: Option<Timestamp>) -> Self {
        Self {
            thread: meta.id.clone(),
            started_at: at,
            subagent: meta.parent().map(|_| meta.agent_path.clone().unwrap_or_default()),
            is_fork: meta.forked_from_id.is_some() && meta.history_base.is_none(),
            ..Self::default()
        }
    }

    /// Notes whether the turn `id` is a copy. Both ids begin with their time, so a copied turn's id
    /// sorts before the thread's. A copy has a new timestamp.
    fn begin_turn(&mut self, id: &str) {
        let has_time = id.len() == self.thread.len() && id.get(13..15) == Some("-7");
        self.is_copied_turn = has_time.then(|| id < self.thread.as_str());
    }

    /// Whether a line that was written at the time `at` was copied from the thread's parent.
    fn is_copy(&self, at: Option<Timestamp>) -> bool {
        let by_time = || {
            self.started_at.zip(at).is_some_and(|(start, at)| between(start, at) < COPIED_WITHIN)
        };
        self.is_fork && self.is_copied_turn.unwrap_or_else(by_time)
    }
}

impl Rollout<'_> {
    fn end_cleared_goal(&self, sink: &mut dyn EventSink) {
        let state = &mut *self.state.borrow_mut();
        let home = self.path.and_then(names::home_of).filter(|_| state.has_goal);
        if home.is_some_and(|home| goals::has_ended(home, &state.thread)) {
            let mut out =
                Out { wants: sink.wants(), sink, at: None, in_subagent: state.subagent.is_some() };
            conversation::set_goal(state, &Value::Null, &mut out);
        }
    }

    /// Gives `sink` the conversation that the rollout with this `meta` continues. That part's usage
    /// is left out, because it is counted in its own file.
    fn read_base(
        &self,
        meta: &Meta,
        at: Option<Timestamp>,
        sink: &mut dyn EventSink,
    ) -> Option<()> {
        let base = meta.history_base.as_ref()?;
        let path = self.path.filter(|_| sink.wants() != Wants::USAGE)?;
        let own = Name::of(path)?;
        let all = names::rollouts(names::home_of(path)?, &mut Vec::new());
        // A base is older than the rollout that continues it, which also rules out a cycle.
        let found = all.iter().find(|other| other.id == base.thread_id && *other.id < *own.rollout);
        let Some(found) = found else {
            sink.damaged();
            return None;
        };
        let end = base.end_ordinal_exclusive.min(self.end.unwrap_or(u64::MAX));
        let earlier = Rollout { path: Some(&found.path), end: Some(end), ..Rollout::default() };
        if names::open_with(&found.path, |input| jsonl::read_all(input, &earlier, sink)).is_err() {
            sink.damaged();
        }
        // The turns that a rewind took back were not read, but their subagents' files will be.
        let since = earlier.cut_at.get().filter(|_| found.session == own.thread)?;
        let wants = sink.wants();
        Out { sink, wants, at, in_subagent: false }.emit(EventKind::Rewound(since));
        Some(())
    }
}

impl Format for Rollout<'_> {
    fn parse(&self, record: &str, memo: &mut String, sink: &mut dyn EventSink) -> bool {
        // An empty memo shows that the file is being read from its start.
        if memo.is_empty() {
            self.state.take();
            memo.push('+');
        }
        let wants = sink.wants();
        if wants == Wants::USAGE
            && let Some((at, report)) = plain_usage::read(record)
        {
            let state = &mut *self.state.borrow_mut();
            let is_paid_here = !state.is_copy(Some(at));
            let mut out = Out { sink, wants, at: Some(at), in_subagent: state.subagent.is_some() };
            state.meter.add_report(report, &state.thread, is_paid_here, &mut out);
            return true;
        }
        let Ok(line) = serde_json::from_str::<Line<'_>>(record) else { return false };
        let at = line.at();
        if line.kind == "session_meta" && self.state.borrow().thread.is_empty() {
            let Some(meta) = Meta::parse(record.as_bytes()) else { return false };
            self.state.replace(State::of(&meta, at));
            self.read_base(&meta, at, sink);
            return true;
        } else if self.end.is_some() && line.ordinal >= self.end {
            self.cut_at.set(self.cut_at.get().or(at));
            return true;
        }
        let state = &mut *self.state.borrow_mut();
        let payload = &line.payload;
        state.calls.has_items = line.ordinal.is_some();
        if matches!(payload.kind, "task_started" | "turn_started") {
            state.begin_turn(&string(payload.turn_id).unwrap_or_default());
        }
        let is_copy = state.is_copy(at);
        let mut out = Out { sink, wants, at, in_subagent: state.subagent.is_some() };
        let is_paid_here = !is_copy && self.end.is_none();
        state.meter.add(&line, &state.thread, is_paid_here, &mut out);
        // A fork goes on from the turns that it has copied, but a subagent's copies are not its work.
        if wants != Wants::USAGE && !(is_copy && out.in_subagent) {
            conversation::add(state, &line, &mut out);
        }
        true
    }

    fn may_matter(&self, line: &[u8], wants: Wants) -> bool {
        if self.cut_at.get().is_some() {
            return false;
        }
        let Some(kind) = line::kind_of(line) else { return true };
        let is_about_calls = || self.state.borrow().meter.needs(kind);
        let matters = if wants == Wants::USAGE {
            is_about_calls()
        } else if self.reads_only_limits {
            is_about_calls() || matches!(kind, b"token_count" | b"task_complete" | b"turn_complete")
        } else {
            !matches!(kind, b"message" | b"reasoning" | b"world_state" | b"additional_tools")
        };
        matters || line::hides_another(line)
    }

    fn record_keys(&self) -> &[&str] {
        &["timestamp", "type", "payload"]
    }
}

/// A rollout in an archive.
pub struct Archived;

impl ArchiveFormat for Archived {
    fn recognises(&self, start: &[u8]) -> bool {
        line::kind_of(start) == Some(b"session_meta")
    }

    fn read(&self, copy: &mut dyn Read, sink: &mut dyn EventSink) -> io::Result<()> {
        jsonl::read_all(copy, &Rollout::default(), sink)
    }
}
