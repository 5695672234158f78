//! Reads a chat file into events.
//!
//! The file is a journal: a message is written again whenever it changes, and other lines remove
//! messages. Removals are not replayed, because Gemini CLI also removes what it has compressed and
//! what has failed. Only a rewind by the person takes a turn back.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read};
use std::time::Duration;

use adapter_common::{command_result, owners_prompt};
use memchr::memmem;
use serde::Deserialize;
use serde_json::Value;
use warden_core::text::stable_hash;
use warden_core::time::{after, between};
use warden_core::{
    ArchiveFormat, Cause, Compaction, Event, EventKind, EventSink, Failure, Remark, RemarkKind,
    Reply, Timestamp, Usage, Wants,
};
use warden_extract::content::{Raw, parse, string};
use warden_extract::function_call;
use warden_extract::jsonl::{self, Format};

/// How the message begins that holds the summary of a compression.
pub const SUMMARY: &str = "<state_snapshot>";
/// How the messages begin that Gemini CLI writes itself.
const INJECTED: [&str; 2] = ["<session_context>", "[The previous response was interrupted"];
/// The messages that a compression keeps are written again within this time of its summary.
const COPIED_WITHIN: Duration = Duration::from_secs(1);

/// The fields that we read from any line, or from a whole file of the older format.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record<'a> {
    #[serde(borrow)]
    start_time: Raw<'a>,
    kind: Raw<'a>,
    summary: Raw<'a>,
    messages: Raw<'a>,
    #[serde(rename = "$set")]
    set: Raw<'a>,
    #[serde(rename = "$patch")]
    patch: Raw<'a>,
    #[serde(rename = "$rewindTo")]
    rewind_to: Raw<'a>,

    id: Raw<'a>,
    timestamp: Raw<'a>,
    #[serde(rename = "type")]
    role: Raw<'a>,
    content: Raw<'a>,
    /// What the person typed, if files were attached to it.
    display_content: Raw<'a>,
    model: Raw<'a>,
    tokens: Raw<'a>,
    tool_calls: Raw<'a>,
}

/// Token counts as Gemini gives them. The input includes what was cached, and the output excludes
/// thoughts.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Counts {
    input: u64,
    output: u64,
    cached: u64,
    thoughts: u64,
    tool: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call<'a> {
    #[serde(borrow)]
    id: Raw<'a>,
    name: Raw<'a>,
    args: Raw<'a>,
    status: Raw<'a>,
    result: Raw<'a>,
    /// When the status last changed.
    timestamp: Raw<'a>,
}

#[derive(Deserialize)]
struct Part<'a> {
    #[serde(borrow)]
    text: Raw<'a>,
}

/// The state of one reading of a chat file.
#[derive(Default)]
pub struct Chat {
    pub title: Option<String>,
    started_at: Option<Timestamp>,
    is_subagent: bool,
    /// The time of each message that has been read, by its id. A compression's copy of a prompt has
    /// the time of the original.
    messages: HashMap<String, Option<Timestamp>>,
    /// The time of the latest prompt with each text, by the text's hash.
    prompts: HashMap<u64, Option<Timestamp>>,
    /// The ids of the messages whose tokens have been counted.
    counted: HashSet<String>,
    /// Whether each tool call has returned, by its id.
    calls: HashMap<String, bool>,
    /// The time of a compression's summary, while its copies of the kept messages follow.
    compressed_at: Option<Timestamp>,
    /// When the last turn began, if it has been neither answered nor cancelled.
    open_turn: Option<Timestamp>,
    /// When the turn began that the last reply seemed to end.
    answered_turn: Option<Timestamp>,
    /// The last rewind, until the next line shows whether an error caused it.
    rewind: Option<Rewind>,
    last_at: Option<Timestamp>,
}

/// Gemini CLI writes the same line when the person rewinds, and when it withdraws a request that has
/// failed.
#[derive(Clone, Copy)]
enum Rewind {
    /// The rewind ends a turn that is open, which the person cannot do.
    Failure,
    /// The turns since this time are taken back.
    Undo(Timestamp),
}

/// Gives `sink` every event of the chat in `input`.
pub fn read(input: &mut dyn Read, sink: &mut dyn EventSink) -> io::Result<Chat> {
    let mut input = BufReader::new(input);
    let journal = Journal::default();
    // Older versions wrote a chat as one object over many lines.
    if matches!(input.fill_buf()?, [b'{', b'\n' | b'\r', ..]) {
        if !journal.parse(&io::read_to_string(input)?, &mut String::new(), sink) {
            sink.damaged();
        }
    } else {
        jsonl::read_all(input, &journal, sink)?;
    }
    let mut chat = journal.0.into_inner();
    chat.settle_rewind(sink);
    Ok(chat)
}

#[derive(Default)]
struct Journal(RefCell<Chat>);

impl Format for Journal {
    fn parse(&self, record: &str, _memo: &mut String, sink: &mut dyn EventSink) -> bool {
        serde_json::from_str(record).map(|record| self.0.borrow_mut().add(&record, sink)).is_ok()
    }

    fn record_keys(&self) -> &[&str] {
        &["id", "timestamp", "type", "content"]
    }
}

fn time(field: Raw<'_>) -> Option<Timestamp> {
    string(field)?.parse().ok()
}

/// The text of a message's `content`, which is a string or a list of parts.
fn text_of(content: Raw<'_>) -> String {
    let parts = || {
        parse::<Vec<Part<'_>>>(content)
            .into_iter()
            .flatten()
            .filter_map(|part| string(part.text))
            .collect()
    };
    string(content).map_or_else(parts, Cow::into_owned)
}

/// `text` without what hooks have added to it.
fn without_hook_text(text: &str) -> String {
    let mut pieces = text.split("<hook_context>");
    let first = pieces.next().unwrap_or_default();
    let after = |piece| str::split_once(piece, "</hook_context>").map_or(piece, |(_, rest)| rest);
    [first].into_iter().chain(pieces.map(after)).collect()
}

impl Chat {
    fn emit(&self, at: Option<Timestamp>, kind: EventKind, sink: &mut dyn EventSink) {
        if sink.wants().includes(&kind) {
            let mut event = Event::new(at, kind);
            event.in_subagent = self.is_subagent;
            sink.event(event);
        }
    }

    fn add(&mut self, record: &Record<'_>, sink: &mut dyn EventSink) {
        self.started_at = self.started_at.or(time(record.start_time));
        self.is_subagent |= string(record.kind).is_some_and(|kind| kind == "subagent");
        self.title = string(record.summary).map(Into::into).or(self.title.take());
        if let Some(fields) = parse(record.set) {
            self.add(&fields, sink);
        }
        for message in parse::<Vec<Record<'_>>>(record.messages).unwrap_or_default() {
            self.add(&message, sink);
        }
        if record.patch.or(record.messages).is_some() {
            self.compressed_at = None;
        } else if let Some(id) = string(record.rewind_to) {
            self.add_rewind(&id, sink);
        } else if let Some(id) = string(record.id) {
            self.add_message(id.into(), record, sink);
        }
    }

    fn add_rewind(&mut self, id: &str, sink: &mut dyn EventSink) {
        self.settle_rewind(sink);
        let Some(since) = self.messages.get(id).copied().flatten() else { return };
        let is_in_open_turn = self.open_turn.is_some_and(|began| since >= began);
        self.rewind = Some(if is_in_open_turn { Rewind::Failure } else { Rewind::Undo(since) });
    }

    /// Emits the last rewind, which no error has followed.
    fn settle_rewind(&mut self, sink: &mut dyn EventSink) {
        let kind = match self.rewind.take() {
            None => return,
            Some(Rewind::Failure) => EventKind::ApiError(Failure::new(
                None,
                "the request failed, and Gemini CLI did not record why",
            )),
            Some(Rewind::Undo(since)) => EventKind::Rewound(since),
        };
        self.open_turn = None;
        self.emit(self.last_at.map(|at| after(at, Duration::from_millis(1))), kind, sink);
    }

    fn add_message(&mut self, id: String, message: &Record<'_>, sink: &mut dyn EventSink) {
        let at = time(message.timestamp);
        self.compressed_at.take_if(|then| at.is_some_and(|at| between(*then, at) > COPIED_WITHIN));
        if !self.messages.contains_key(&id) {
            let said_at = self.add_words(message, at, sink);
            self.messages.insert(id.clone(), said_at);
        }
        self.last_at = self.last_at.max(at);
        // A chat that was started with `--session-file` begins with copies of another's messages.
        let counts = parse::<Counts>(message.tokens).filter(|_| at >= self.started_at);
        if let Some(counts) = counts.filter(|_| self.counted.insert(id.clone())) {
            let mut usage = Usage::default();
            usage.call_id = id;
            usage.model = string(message.model).unwrap_or("unknown".into()).into();
            usage.input = counts.input.saturating_sub(counts.cached).saturating_add(counts.tool);
            usage.cache_read = counts.cached;
            usage.output = counts.output.saturating_add(counts.thoughts);
            self.emit(at, EventKind::Usage(usage), sink);
        }
        if sink.wants() != Wants::USAGE {
            let calls = parse::<Vec<Call<'_>>>(message.tool_calls).unwrap_or_default();
            calls.iter().for_each(|call| self.add_call(call, at, sink));
        }
    }

    /// Emits what a new `message` says. Returns when that was first said.
    fn add_words(
        &mut self,
        message: &Record<'_>,
        at: Option<Timestamp>,
        sink: &mut dyn EventSink,
    ) -> Option<Timestamp> {
        let text = without_hook_text(&text_of(message.display_content.or(message.content)));
        let text = text.trim();
        let hash = stable_hash(text.as_bytes());
        let is_copy = self.compressed_at.is_some() && message.model.is_none();
        let role = string(message.role).unwrap_or_default();
        let is_failure =
            role == "error" && (text.starts_with("[API Error") || self.open_turn.is_some());
        let is_cancellation = role == "info" && text == "Request cancelled.";
        if is_failure || is_cancellation {
            self.rewind = None;
            self.open_turn = None;
        } else if role != "info" {
            self.settle_rewind(sink);
        }
        match &*role {
            "user" if is_copy => return self.prompts.get(&hash).copied().flatten().or(at),
            _ if is_copy
                || text.is_empty()
                || INJECTED.iter().any(|start| text.starts_with(start)) => {}
            "user" if text.contains(SUMMARY) && (text.starts_with('<') || text.ends_with('>')) => {
                self.compressed_at = at;
                self.emit(at, EventKind::Compaction(Compaction::new(None)), sink);
                let summary = text.replace(SUMMARY, "").replace("</state_snapshot>", "");
                self.emit(at, EventKind::CompactionSummary(summary), sink);
            }
            "user" => {
                self.open_turn = at;
                self.prompts.insert(hash, at);
                let typed =
                    text.split("\n--- Content from referenced files ---").next().unwrap_or(text);
                self.emit(at, EventKind::Prompt(owners_prompt(typed)), sink);
            }
            "gemini" => {
                // A message's tool calls are added later, so only they show that the turn goes on.
                let mut reply = Reply::new(text, true);
                reply.tentative = true;
                self.answered_turn = self.open_turn.take();
                self.emit(at, EventKind::Reply(reply), sink);
            }
            _ if is_failure => {
                let mut failure = Failure::new(None, text);
                if text.contains("exhausted your") || text.contains("RESOURCE_EXHAUSTED") {
                    failure.cause = Cause::RateLimit;
                }
                self.emit(at, EventKind::ApiError(failure), sink);
            }
            _ if is_cancellation => self.emit(at, EventKind::Interrupted, sink),
            _ => {}
        }
        at
    }

    fn add_call(&mut self, call: &Call<'_>, at: Option<Timestamp>, sink: &mut dyn EventSink) {
        let [id, name, status] =
            [call.id, call.name, call.status].map(|field| string(field).unwrap_or_default());
        let has_returned = matches!(&*status, "success" | "error" | "cancelled");
        let known = self.calls.insert(id.to_string(), has_returned);
        if known.is_none() {
            self.open_turn = self.open_turn.or(self.answered_turn);
            let arguments = call.args.map_or("", |raw| raw.get());
            self.emit(at, EventKind::ToolCall(function_call(&id, &name, arguments)), sink);
        }
        if has_returned && known != Some(true) {
            let result: Value = parse(call.result).unwrap_or_default();
            let response = &result[0]["functionResponse"]["response"];
            let text =
                response["output"].as_str().or(response["error"].as_str()).unwrap_or_default();
            if name == "ask_user" {
                for answer in answers(&parse(call.args).unwrap_or_default(), text) {
                    self.emit(time(call.timestamp).or(at), EventKind::Remark(answer), sink);
                }
            }
            let (output, has_failed) =
                if name == "run_shell_command" { shell_output(text) } else { (text, false) };
            let result =
                command_result(&id, has_failed || status != "success", output, sink.wants());
            self.emit(time(call.timestamp).or(at), EventKind::ToolResult(result), sink);
            if name == "complete_task" {
                self.emit(at, EventKind::Reply(Reply::new("", true)), sink);
            }
        }
    }
}

/// The person's answers in the `output` of a call of `ask_user` with these `arguments`.
fn answers(arguments: &Value, output: &str) -> Vec<Remark> {
    let output: Value = serde_json::from_str(output).unwrap_or_default();
    let answer = |(at, asked): (usize, &Value)| {
        let question = RemarkKind::Answer(asked["question"].as_str()?.into());
        Some(Remark::by_owner(question, output["answers"][at.to_string()].as_str()?))
    };
    arguments["questions"].as_array().into_iter().flatten().enumerate().filter_map(answer).collect()
}

/// What a command printed, and whether it failed, from the `text` that the model was given. The
/// call's status is `success` either way.
fn shell_output(text: &str) -> (&str, bool) {
    let text = text.trim_start_matches("<untrusted_context>\n").trim_start_matches("Output: ");
    let text = text.rsplit_once("\nProcess Group PGID:").map_or(text, |(before, _)| before);
    match text.rsplit_once("\nExit Code: ") {
        Some((output, code)) if code.lines().count() <= 3 => (output, !code.starts_with('0')),
        _ => (text, false),
    }
}

/// A chat file in an archive.
pub struct Archived;

impl ArchiveFormat for Archived {
    fn recognises(&self, start: &[u8]) -> bool {
        memmem::find(&start[..start.len().min(100)], br#""projectHash":"#).is_some()
    }

    fn read(&self, copy: &mut dyn Read, sink: &mut dyn EventSink) -> io::Result<()> {
        read(copy, sink).map(drop)
    }
}
