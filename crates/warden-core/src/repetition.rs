//! Detects a turn that loops by repeating the same tool calls.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::{one_line, stable_hash};
use crate::vitals::push_bounded;
use crate::{Intent, ToolCall, ToolResult};

/// The most tool calls in one round of a cycle that is detected.
const MAX_ROUND_LENGTH: usize = 4;
/// The fewest rounds that count as a cycle, if a round has several calls. Two rounds can be just a
/// check and a recheck.
const MIN_ROUNDS: usize = 3;

/// A sequence of tool calls that a turn repeats again and again, with the same results.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cycle {
    /// The calls of one round, in a few words each.
    pub calls: Vec<String>,
    /// The number of rounds that it took to detect the cycle.
    pub rounds: usize,
    /// When the first of the counted rounds began.
    pub since: Timestamp,
    /// Whether the cycle is known to make no progress: every call before the latest has a result,
    /// and none of those calls waits for something, as `sleep` does.
    pub is_futile: bool,
}

/// The latest tool calls of a main thread, which are kept to detect cycles.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Repetition {
    calls: VecDeque<RecordedCall>,
    /// Short descriptions of the last `MAX_ROUND_LENGTH` calls.
    names: VecDeque<String>,
}

/// One tool call that was made. Its id, input and output are kept as hashes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct RecordedCall {
    id: u64,
    at: Timestamp,
    input: u64,
    output: Option<u64>,
    waits: bool,
}

/// Whether `call` polls or sleeps. An agent that waits for a long job makes such calls again and
/// again with the same result, so they do not prove a loop.
fn waits(call: &ToolCall) -> bool {
    matches!(call.name.as_str(), "process" | "TaskOutput" | "BashOutput" | "Monitor")
        || matches!(&call.intent, Intent::Command(command) if command.split([' ', ';', '&']).any(|word| word == "sleep"))
}

impl Repetition {
    pub fn add_call(&mut self, call: &ToolCall, at: Timestamp) {
        let id = stable_hash(call.id.as_bytes());
        push_bounded(
            &mut self.calls,
            RecordedCall { id, at, input: call.fingerprint, output: None, waits: waits(call) },
        );
        if self.names.len() == MAX_ROUND_LENGTH {
            self.names.pop_front();
        }
        let subject = one_line(call.intent.subject(), 60);
        self.names.push_back(one_line(&format!("{} {subject}", call.name), 80));
    }

    pub fn add_result(&mut self, result: &ToolResult) {
        let id = stable_hash(result.call_id.as_bytes());
        if let Some(call) = self.calls.iter_mut().rfind(|call| call.id == id) {
            call.output = Some(result.fingerprint);
        }
    }

    /// Finds the shortest cycle that covers at least the last `least` calls. None of the cycle's
    /// calls may be earlier than `start`.
    pub fn cycle(&self, least: usize, start: Option<Timestamp>) -> Option<Cycle> {
        (1..=MAX_ROUND_LENGTH).find_map(|length| {
            let rounds = if length == 1 { least } else { least.div_ceil(length).max(MIN_ROUNDS) };
            let first = self.calls.len().checked_sub(rounds.checked_mul(length)?)?;
            let since =
                self.calls.get(first).map(|call| call.at).filter(|at| Some(*at) >= start)?;
            let repeats = |(earlier, later): (&RecordedCall, &RecordedCall)| {
                earlier.input == later.input
                    && earlier.output.zip(later.output).is_none_or(|(one, other)| one == other)
            };
            let calls = self.names.iter().skip(self.names.len().saturating_sub(length)).cloned();
            let mut pairs = self.calls.range(first..).zip(self.calls.range(first + length..));
            let is_futile = self
                .calls
                .range(first..)
                .rev()
                .skip(1)
                .all(|call| call.output.is_some() && !call.waits);
            pairs.all(repeats).then(|| Cycle { calls: calls.collect(), rounds, since, is_futile })
        })
    }
}
