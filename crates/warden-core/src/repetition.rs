//! Telling a turn that goes round in circles from one that works.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::text::{one_line, stable_hash};
use crate::vitals::remember;
use crate::{Intent, ToolCall, ToolResult};

/// The most calls in one round of a cycle.
const LONGEST_ROUND: usize = 4;
/// Twice can be a check and a second look.
const LEAST_ROUNDS: usize = 3;

/// Tool calls that come round again and again, with the same results.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cycle {
    /// The calls of one round, in a few words each.
    pub calls: Vec<String>,
    /// How many rounds it took to tell.
    pub rounds: usize,
    /// When the first of them began.
    pub since: Timestamp,
    /// Whether the results are known, and none of the calls is one that waits for something.
    pub is_futile: bool,
}

/// The latest tool calls of a main thread.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Repetition {
    calls: VecDeque<Made>,
    /// The last few, in words.
    names: VecDeque<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Made {
    id: u64,
    at: Timestamp,
    input: u64,
    output: Option<u64>,
    waits: bool,
}

/// To get the same answer from these again and again is how an agent waits for a long job.
fn waits(call: &ToolCall) -> bool {
    matches!(call.name.as_str(), "process" | "TaskOutput" | "BashOutput" | "Monitor")
        || matches!(&call.intent, Intent::Command(command) if command.split([' ', ';', '&']).any(|word| word == "sleep"))
}

impl Repetition {
    pub fn add_call(&mut self, call: &ToolCall, at: Timestamp) {
        let id = stable_hash(call.id.as_bytes());
        remember(
            &mut self.calls,
            Made { id, at, input: call.fingerprint, output: None, waits: waits(call) },
        );
        if self.names.len() == LONGEST_ROUND {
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

    /// The shortest cycle that the last `least` calls or more make, none of them before `start`.
    pub fn cycle(&self, least: usize, start: Option<Timestamp>) -> Option<Cycle> {
        (1..=LONGEST_ROUND).find_map(|length| {
            let rounds = if length == 1 { least } else { least.div_ceil(length).max(LEAST_ROUNDS) };
            let first = self.calls.len().checked_sub(rounds.checked_mul(length)?)?;
            let since =
                self.calls.get(first).map(|call| call.at).filter(|at| Some(*at) >= start)?;
            let repeats = |(earlier, later): (&Made, &Made)| {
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
