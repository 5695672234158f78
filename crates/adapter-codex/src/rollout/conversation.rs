//! Reads what was said in a rollout, and how each turn ended.

use std::borrow::Cow;

use adapter_common::owners_prompt;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use warden_core::{Cause, Compaction, EventKind, Failure, Prompt, Reply, Timestamp};
use warden_extract::content::{Raw, parse, string};

use super::line::{Line, Payload};
use super::{Out, State};
use crate::goals;

/// How many of the latest turns a rollback in a `legacy` rollout can take back.
const TURNS_KEPT: usize = 64;
/// How the messages begin with which an import from another tool stands in for that tool's calls.
const IMPORT_MARKS: [&str; 2] = ["[external_agent_tool_", "<EXTERNAL SESSION IMPORTED>"];

/// What has to be remembered about the current turn.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Turn {
    stage: Stage,
    /// Whether the turn was imported from another tool.
    pub is_imported: bool,
    /// When an imported turn really took place. Its lines have the time of the import.
    imported_at: Option<Timestamp>,
    /// The times of the latest prompts.
    prompts: Vec<Timestamp>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Stage {
    /// The reading began in the middle of the turn.
    #[default]
    Unknown,
    /// The turn has started, and nothing has happened in it. It stays so if it only compacts.
    Started,
    Working,
    Answered,
    Ended,
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    text: Raw<'a>,
}

pub fn add(state: &mut State, line: &Line<'_>, out: &mut Out<'_>) {
    let payload = &line.payload;
    out.at = state.turn.imported_at.or(out.at);
    match (line.kind, line.subject()) {
        (_, "task_started" | "turn_started") => {
            state.turn.start(payload);
            if parse::<Value>(payload.turn_attribution)
                .is_some_and(|own| own["turn_trigger"] == "goal")
            {
                begin_work(state, out);
            }
        }
        (_, "item_completed") => add_item(state, &parse(payload.item).unwrap_or_default(), out),
        ("event_msg", "user_message") => {
            add_prompt(state, &string(payload.message).unwrap_or_default(), out)
        }
        ("event_msg", "agent_message") => {
            add_reply(state, &string(payload.message).unwrap_or_default(), payload, out)
        }
        (_, "function_call" | "custom_tool_call") => {
            begin_work(state, out);
            state.calls.add_call(payload, out);
        }
        // An output that answers no call is text that Codex has injected.
        (_, "function_call_output" | "custom_tool_call_output") if payload.call_id.is_some() => {
            state
                .calls
                .add_output(payload, out)
                .into_iter()
                .for_each(|goal| set_goal(state, &goal, out));
        }
        (_, "patch_apply_end") => state.calls.add_patch(payload, out),
        (_, "compacted") => {
            // With OpenAI the summary is encrypted, and this message is empty.
            let summary = string(payload.message).filter(|summary| !summary.is_empty());
            summary
                .into_iter()
                .for_each(|summary| out.emit(EventKind::CompactionSummary(summary.into())));
        }
        (_, "context_compacted") => add_compaction(state, out),
        (_, "thread_goal_updated") => {
            set_goal(state, &parse(payload.goal).unwrap_or_default(), out)
        }
        (_, "thread_rolled_back") => {
            let prompts = &mut state.turn.prompts;
            let kept = prompts.len().saturating_sub(parse(payload.num_turns).unwrap_or(0));
            prompts.drain(kept..).take(1).for_each(|since| out.emit(EventKind::Rewound(since)));
        }
        (_, "task_complete" | "turn_complete") => end_turn(state, payload, out),
        (_, "turn_aborted") => {
            let before = std::mem::replace(&mut state.turn.stage, Stage::Ended);
            if before != Stage::Started {
                out.emit(EventKind::Interrupted);
            }
        }
        _ => {}
    }
}

impl Turn {
    fn start(&mut self, started: &Payload<'_>) {
        self.stage = Stage::Started;
        self.is_imported =
            string(started.turn_id).is_some_and(|id| id.starts_with("external-import"));
        let second = parse(started.started_at).filter(|_| self.is_imported);
        self.imported_at = second.and_then(|second| Timestamp::from_second(second).ok());
    }
}

/// Takes in the thread's `goal` as Codex describes it, which is null if there is none.
pub fn set_goal(state: &mut State, goal: &Value, out: &mut Out<'_>) {
    let objective = goals::objective(goal);
    state.has_goal = objective.is_some();
    out.emit(EventKind::Goal(objective));
}

fn add_item(state: &mut State, item: &Payload<'_>, out: &mut Out<'_>) {
    let text = || {
        let parts: Vec<Part<'_>> = parse(item.content).unwrap_or_default();
        let shown = |part: &Part<'_>| {
            string(part.text)
                .map(Cow::into_owned)
                .or_else(|| part.kind.ends_with("image").then(|| "[image]".into()))
        };
        parts.iter().filter_map(shown).collect::<Vec<_>>().join("\n")
    };
    match item.kind {
        "UserMessage" => add_prompt(state, &text(), out),
        "AgentMessage" => add_reply(state, &text(), item, out),
        "Plan" => add_reply(state, &string(item.text).unwrap_or_default(), item, out),
        "ContextCompaction" => add_compaction(state, out),
        "CommandExecution" => state.calls.add_command(item, state.turn.stage == Stage::Ended, out),
        "FileChange" => state.calls.add_patch(item, out),
        "McpToolCall" => state.calls.add_mcp_call(item, out),
        _ => {}
    }
}

fn add_prompt(state: &mut State, text: &str, out: &mut Out<'_>) {
    // An editor puts its open files and the selection before the person's words.
    let words = text
        .strip_prefix("# Context from my IDE setup:")
        .and_then(|rest| rest.split_once("## My request for Codex:"));
    let turn = &mut state.turn;
    if turn.stage != Stage::Working {
        turn.prompts.extend(out.at);
        turn.prompts.drain(..turn.prompts.len().saturating_sub(TURNS_KEPT));
    }
    turn.stage = Stage::Working;
    out.emit(EventKind::Prompt(owners_prompt(words.map_or(text, |(_, words)| words))));
}

/// Notes that the agent is at work. A turn that a goal or another agent started has no prompt in
/// the rollout, so it is given one.
fn begin_work(state: &mut State, out: &mut Out<'_>) {
    if std::mem::replace(&mut state.turn.stage, Stage::Working) == Stage::Started {
        out.emit(EventKind::Prompt(Prompt::system(state.subagent.clone().unwrap_or_default())));
    }
}

fn add_reply(state: &mut State, text: &str, message: &Payload<'_>, out: &mut Out<'_>) {
    if state.turn.is_imported && IMPORT_MARKS.iter().any(|mark| text.starts_with(mark)) {
        return;
    }
    begin_work(state, out);
    // Only OpenAI's models say whether a message is the turn's last.
    let phase = string(message.phase);
    let mut reply = Reply::new(text, phase.as_deref() != Some("commentary"));
    reply.tentative = phase.is_none();
    if reply.ends_turn {
        state.turn.stage = Stage::Answered;
    }
    out.emit(EventKind::Reply(reply));
}

fn add_compaction(state: &mut State, out: &mut Out<'_>) {
    out.emit(EventKind::Compaction(Compaction::new(state.meter.estimate.take())));
}

fn end_turn(state: &mut State, complete: &Payload<'_>, out: &mut Out<'_>) {
    if let Some(error) = parse::<Value>(complete.error) {
        begin_work(state, out);
        let failure = failure(state, &error, out.at);
        out.emit(EventKind::ApiError(failure));
    } else if state.turn.stage == Stage::Working {
        out.emit(EventKind::Reply(Reply::new("", true)));
    }
    state.turn.stage = Stage::Ended;
    state.turn.imported_at = None;
}

fn failure(state: &mut State, error: &Value, at: Option<Timestamp>) -> Failure {
    let message = error["message"].as_str().unwrap_or_default();
    let info = &error["codex_error_info"];
    let status =
        info.as_object().and_then(|info| info.values().next()?["http_status_code"].as_u64());
    let mut failure = Failure::new(status.and_then(|status| status.try_into().ok()), message);
    match info.as_str() {
        // An empty API balance has the same code as a plan's limit.
        Some("usage_limit_exceeded") if message.starts_with("Quota exceeded") => {
            failure.cause = Cause::Credit
        }
        Some("usage_limit_exceeded") => {
            failure.cause = Cause::RateLimit;
            failure.clears_at = state.meter.fullest_resets_at.filter(|reset| Some(*reset) > at);
            failure.is_one_models_limit = state.meter.is_one_models_limit;
            state.meter.add_refusal(at);
        }
        Some("context_window_exceeded") => failure.cause = Cause::Session,
        Some("server_overloaded" | "internal_server_error") => failure.cause = Cause::Provider,
        Some("unauthorized") => failure.cause = Cause::Login,
        _ => {}
    }
    failure
}
