//! Pairing each tool call with its result.

use serde::{Deserialize, Serialize};
use warden_core::text::one_line;
use warden_core::{Intent, Timestamp, ToolCall, ToolResult};

use crate::commands::is_risky;
use crate::observed::push_latest;

/// The most calls kept in each list of `Calls`.
const MAX_CALLS: usize = 50;

/// A tool call whose work has not ended yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Call {
    pub id: String,
    pub at: Option<Timestamp>,
    pub name: String,
    pub intent: Intent,
    /// The runtime's name for the background work that this call started.
    #[serde(default)]
    job: Option<String>,
}

impl Call {
    /// The tool's name and its main argument, on one line.
    pub fn line(&self) -> String {
        one_line(&format!("{} {}", self.name, self.intent.subject()), 200)
    }

    /// A short label for the call: the tool's name and a few words, such as the name of a file
    /// without its folder.
    pub fn gist(&self) -> String {
        let subject = match &self.intent {
            Intent::Edit(path) => path.rsplit('/').next().unwrap_or(path),
            intent => intent.subject(),
        };
        one_line(&format!("{} {subject}", self.name.trim_start_matches("mcp__")), 60)
    }

    pub fn is_risky(&self) -> bool {
        matches!(&self.intent, Intent::Command(command) | Intent::Script(command) if is_risky(command))
    }
}

/// The tool calls that still wait for a result, and those that still run in the background.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Calls {
    pub open: Vec<Call>,
    pub background: Vec<Call>,
    /// The latest result, if it matched no open call. A runtime may record a result just before its
    /// call.
    early_result: Option<ToolResult>,
}

impl Calls {
    /// Records a call as open. Returns the call's result, if that arrived before the call did.
    pub fn start(&mut self, call: &ToolCall, at: Option<Timestamp>) -> Option<ToolResult> {
        let id = call.id.clone();
        let name = call.name.clone();
        let intent = call.intent.clone();
        push_latest(&mut self.open, Call { id, at, name, intent, job: None }, MAX_CALLS);
        self.early_result.take_if(|result| result.call_id == call.id)
    }

    /// Records a result, and returns the call whose work it ends. A result that only says that the
    /// work goes on in the background ends no call.
    pub fn finish(&mut self, result: &ToolResult) -> Option<Call> {
        let call = self.take_open(&result.call_id);
        self.early_result = call.is_none().then(|| result.clone());
        if result.in_background {
            push_latest(&mut self.background, Call { job: result.job.clone(), ..call? }, MAX_CALLS);
            return None;
        }
        let started_it = |call: &Call| call.job.is_some() && call.job == result.job;
        self.background.extract_if(.., |call| started_it(call)).next().or(call)
    }

    pub fn take_open(&mut self, id: &str) -> Option<Call> {
        self.open.extract_if(.., |call| call.id == id).next()
    }

    pub fn take_from_background(&mut self, id: &str) -> Option<Call> {
        self.background.extract_if(.., |call| call.id == id).next()
    }
}
