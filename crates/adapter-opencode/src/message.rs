//! Turns one of OpenCode's messages into events.

use std::io::{self, Read};
use std::time::Duration;

use adapter_common::{command_result, owners_prompt};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use warden_core::text::is_among;
use warden_core::time::after;
use warden_core::{
    ArchiveFormat, Cause, Compaction, Event, EventKind, EventSink, Failure, Remark, RemarkKind,
    Reply, Timestamp, Usage, Wants,
};
use warden_extract::function_call;
use warden_extract::jsonl::{self, Format};

/// The providers that run a model on the person's own machine, where its list price does not apply.
const SELF_HOSTED: &str = "ollama lmstudio vllm llama.cpp local";

/// A row of `message`, with its rows of `part`. An archive holds one of these on each line.
#[derive(Default, Serialize, Deserialize)]
pub struct Message {
    #[serde(rename = "opencodeMessage")]
    pub id: String,
    pub created: i64,
    /// Whether the person took the message back.
    pub is_undone: bool,
    /// Whether a fork copied the message from its parent, which paid for it.
    pub is_copy: bool,
    pub in_subagent: bool,
    pub data: Value,
    pub parts: Vec<Value>,
}

fn instant(millis: &Value) -> Option<Timestamp> {
    Timestamp::from_millisecond(millis.as_i64()?).ok()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The words of a text part, unless OpenCode wrote them itself.
fn words(part: &Value) -> Option<&str> {
    let is_said = part["type"] == "text" && part["synthetic"] != true && part["ignored"] != true;
    Some(text(&part["text"])).filter(|words| is_said && !words.trim().is_empty())
}

impl Message {
    /// Gives `sink` the message's events.
    pub fn read(&self, sink: &mut dyn EventSink) {
        if !self.data.is_object() || self.parts.iter().any(Value::is_null) {
            sink.damaged();
        }
        let wants = sink.wants();
        let created = Timestamp::from_millisecond(self.created).ok();
        let ended = instant(&self.data["time"]["completed"]).or(created);
        let mut emit = |at: Option<Timestamp>, kind| {
            if wants.includes(&kind) {
                let mut event = Event::new(at.or(created), kind);
                event.in_subagent = self.in_subagent;
                sink.event(event);
            }
        };
        let said = self.parts.iter().filter_map(words).collect::<Vec<_>>().join("\n");
        if self.is_undone {
            // The turn is not read, but the sessions of its subagents will be.
            created.into_iter().for_each(|since| emit(ended, EventKind::Rewound(since)));
        } else if self.data["role"] == "user" {
            if !said.is_empty() {
                emit(created, EventKind::Prompt(owners_prompt(&said)));
            }
        } else if self.data["summary"] == true {
            if !self.data["finish"].is_null() {
                emit(ended, EventKind::Compaction(Compaction::new(None)));
                emit(ended, EventKind::CompactionSummary(said));
            }
        } else if !self.is_the_persons_command() {
            let calls = || self.parts.iter().filter(|part| part["type"] == "tool");
            let ends_turn = self.data["finish"].is_string()
                && self.data["finish"] != "tool-calls"
                && self.data["error"].is_null()
                && calls().next().is_none();
            if ends_turn || !said.is_empty() {
                emit(
                    if ends_turn { ended } else { created },
                    EventKind::Reply(Reply::new(said, ends_turn)),
                );
            }
            calls().for_each(|call| read_call(call, wants, &mut emit));
        }
        self.usage().into_iter().for_each(|usage| emit(created, EventKind::Usage(usage)));
        match &self.data["error"] {
            error if error.is_null() || self.is_undone => {}
            error if error["name"] == "MessageAbortedError" => emit(ended, EventKind::Interrupted),
            error => emit(ended, EventKind::ApiError(failure(error, ended))),
        }
    }

    /// Whether the message records a shell command that the person ran. No model has ended it.
    fn is_the_persons_command(&self) -> bool {
        let data = &self.data;
        !data["time"]["completed"].is_null()
            && data["finish"].is_null()
            && data["error"].is_null()
            && self.parts.iter().all(|part| part["type"] == "tool")
    }

    /// The usage of the message's call. OpenCode's input excludes the cache, and its output excludes
    /// reasoning.
    fn usage(&self) -> Option<Usage> {
        let tokens = self.data.get("tokens").filter(|_| !self.is_copy)?;
        let count = |pointer: &str| tokens.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
        let provider = text(&self.data["providerID"]);
        let model = text(&self.data["modelID"]);
        let mut usage = Usage::default();
        usage.call_id.clone_from(&self.id);
        usage.model = if is_among(SELF_HOSTED, provider) {
            format!("{provider}/{model}")
        } else {
            model.into()
        };
        usage.input = count("/input");
        usage.output = count("/output").saturating_add(count("/reasoning"));
        usage.cache_read = count("/cache/read");
        usage.cache_write = count("/cache/write");
        let is_counted = usage.context() > 0 || usage.output > 0;
        usage.is_aside = self.is_undone || self.data["summary"] == true;
        is_counted.then_some(usage)
    }
}

fn read_call(call: &Value, wants: Wants, emit: &mut dyn FnMut(Option<Timestamp>, EventKind)) {
    let id = text(&call["callID"]);
    let state = &call["state"];
    let parsed = function_call(id, text(&call["tool"]), &state["input"].to_string());
    emit(instant(&state["time"]["start"]), EventKind::ToolCall(parsed));
    let ended = instant(&state["time"]["end"]);
    let questions = state["input"]["questions"].as_array().into_iter().flatten();
    for (question, answers) in
        questions.zip(state["metadata"]["answers"].as_array().into_iter().flatten())
    {
        let answers: Vec<_> = answers.as_array().into_iter().flatten().map(text).collect();
        let remark = Remark::by_owner(
            RemarkKind::Answer(text(&question["question"]).into()),
            answers.join("\n"),
        );
        emit(ended, EventKind::Remark(remark));
    }
    // A command that fails is `completed` too.
    let has_failed = state["metadata"]["exit"].as_i64().is_some_and(|code| code != 0);
    let result = match text(&state["status"]) {
        "completed" => command_result(id, has_failed, text(&state["output"]), wants),
        "error" => command_result(id, true, text(&state["error"]), wants),
        _ => return,
    };
    let error = text(&state["error"]);
    let is_refused = error.starts_with("The user rejected permission");
    let feedback = error.split_once("with the following feedback: ").map(|(_, words)| words);
    if is_refused {
        let refusal =
            Remark::by_owner(RemarkKind::Refusal(id.into()), feedback.unwrap_or_default());
        emit(ended, EventKind::Remark(refusal));
    }
    emit(ended, EventKind::ToolResult(result));
    // The model is not asked again, unless the person has said what to do instead.
    if is_refused && feedback.is_none() || error.starts_with("The user dismissed this question") {
        emit(ended, EventKind::Interrupted);
    }
}

fn failure(error: &Value, at: Option<Timestamp>) -> Failure {
    let data = &error["data"];
    let status = data["statusCode"].as_u64().and_then(|status| status.try_into().ok());
    let mut failure =
        Failure::new(status, data["message"].as_str().unwrap_or(text(&error["name"])));
    let wait = text(&data["responseHeaders"]["retry-after"]).parse().ok();
    failure.clears_at = at.zip(wait).map(|(at, seconds)| after(at, Duration::from_secs(seconds)));
    match text(&error["name"]) {
        "ContextOverflowError" => failure.cause = Cause::Session,
        "ProviderAuthError" => failure.cause = Cause::Login,
        _ => {}
    }
    failure
}

/// A session in an archive.
pub struct Archived;

impl Format for Archived {
    fn parse(&self, record: &str, _memo: &mut String, sink: &mut dyn EventSink) -> bool {
        serde_json::from_str(record).map(|message: Message| message.read(sink)).is_ok()
    }

    fn record_keys(&self) -> &[&str] {
        &["opencodeMessage"]
    }
}

impl ArchiveFormat for Archived {
    fn recognises(&self, start: &[u8]) -> bool {
        start.starts_with(br#"{"opencodeMessage":"#)
    }

    fn read(&self, copy: &mut dyn Read, sink: &mut dyn EventSink) -> io::Result<()> {
        jsonl::read_all(copy, self, sink)
    }
}
