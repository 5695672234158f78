//! Parses OpenClaw's own transcript, whose records are the same in a file and in the database.

use std::io::{self, Read};

use serde::Deserialize;
use warden_core::text::is_among;
use warden_core::{
    ArchiveFormat, Compaction, Event, EventKind, EventSink, Failure, Prompt, Remark, RemarkKind,
    Reply, Request, Speaker, Usage, Wants,
};
use warden_extract::content::{Content, Raw, add_ending, flag, parse, string, tool_result, words};
use warden_extract::jsonl::{self, Format};
use warden_extract::tool_call;

use crate::media::{self, Media};
use crate::sender::Origin;

/// The prefixes of messages that OpenClaw itself sends in the user's role.
const SYSTEM_OPENINGS: [&str; 4] = ["[System]", "[OpenClaw", "[cron:", "Read HEARTBEAT.md"];
/// The statuses of a tool result that OpenClaw itself counts as failures.
const FAILURES: &str = "error failed failure timeout timed_out blocked denied forbidden unavailable \
    approval-unavailable disabled aborted cancelled canceled killed invalid";

/// The format of OpenClaw's transcript, in its own file or in an archive.
#[derive(Clone, Copy, Debug)]
pub struct Transcript;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record<'a> {
    #[serde(rename = "type", borrow)]
    kind: Raw<'a>,
    id: Raw<'a>,
    timestamp: Raw<'a>,
    custom_type: Raw<'a>,
    content: Raw<'a>,
    summary: Raw<'a>,
    message: Option<Message<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message<'a> {
    #[serde(borrow)]
    role: Raw<'a>,
    content: Raw<'a>,
    provenance: Raw<'a>,
    api: Raw<'a>,
    provider: Raw<'a>,
    model: Raw<'a>,
    usage: Raw<'a>,
    response_id: Raw<'a>,
    timestamp: Raw<'a>,
    stop_reason: Raw<'a>,
    error_message: Raw<'a>,
    tool_call_id: Raw<'a>,
    tool_name: Raw<'a>,
    is_error: Raw<'a>,
    details: Raw<'a>,
    #[serde(rename = "__openclaw")]
    facts: Raw<'a>,
    #[serde(rename = "MediaPaths")]
    media_paths: Raw<'a>,
    #[serde(rename = "MediaTypes")]
    media_types: Raw<'a>,
}

impl Format for Transcript {
    fn parse(&self, record: &str, _memo: &mut String, sink: &mut dyn EventSink) -> bool {
        let Ok(record) = serde_json::from_str::<Record<'_>>(record) else { return false };
        let Some(kind) = string(record.kind) else { return false };
        let at = string(record.timestamp).and_then(|text| text.parse().ok());
        let wants = sink.wants();
        let mut emit = |kind| sink.event(Event::new(at, kind));
        match (kind.as_ref(), &record.message) {
            ("message", Some(message)) => match string(message.role).as_deref() {
                Some("user") => emit(EventKind::Prompt(prompt(message))),
                Some("assistant") => assistant(&record, message, &mut emit),
                Some("toolResult") => result(message, wants, &mut emit),
                _ => {}
            },
            ("compaction", _) => {
                emit(EventKind::Compaction(Compaction::new(None)));
                string(record.summary)
                    .into_iter()
                    .for_each(|text| emit(EventKind::CompactionSummary(text.into())));
            }
            ("custom_message", _) if is(record.custom_type, "run-failed-before-reply") => {
                emit(EventKind::ApiError(Failure::new(None, words(record.content))));
            }
            _ => {}
        }
        // When metering, report a model call with missing or invalid token counts as damage,
        // because its usage is lost just as with a broken line.
        let is_unsound = |message: &Message<'_>| {
            let is_call = is(message.role, "assistant")
                && !is(message.provider, "openclaw")
                && !is(message.api, "cli")
                && !is(message.stop_reason, "error");
            (is_call || message.usage.is_some()) && usage(&record, message).is_none()
        };
        if sink.wants() == Wants::USAGE && record.message.as_ref().is_some_and(is_unsound) {
            sink.damaged();
        }
        true
    }

    fn record_keys(&self) -> &[&str] {
        &["type", "id", "timestamp"]
    }
}

impl ArchiveFormat for Transcript {
    /// Recognises the format from the first line. That can be any record, because a generation that
    /// follows a reset has no header.
    fn recognises(&self, start: &[u8]) -> bool {
        let first_line =
            String::from_utf8_lossy(start.split(|byte| *byte == b'\n').next().unwrap_or_default())
                .replace("\": ", "\":");
        let is_claudes = first_line.contains("\"parentUuid\":") || first_line.contains("\"uuid\":");
        let marks = ["\"type\":\"session\"", "\"type\":\"message\"", "\"parentId\":"];
        !is_claudes && marks.iter().any(|mark| first_line.contains(mark))
    }

    fn read(&self, copy: &mut dyn Read, sink: &mut dyn EventSink) -> io::Result<()> {
        jsonl::read_all(copy, self, sink)
    }
}

fn is(field: Raw<'_>, expected: &str) -> bool {
    string(field).is_some_and(|text| text == expected)
}

/// The metadata that a newer gateway records with a message, under `__openclaw`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Facts<'a> {
    #[serde(borrow)]
    sender_id: Raw<'a>,
    sender_name: Raw<'a>,
    sender_is_owner: Raw<'a>,
    sender_identity: Raw<'a>,
    transport: Raw<'a>,
    media: Raw<'a>,
    channel: Raw<'a>,
    account_id: Raw<'a>,
}

fn prompt(message: &Message<'_>) -> Prompt {
    #[derive(Deserialize)]
    struct Provenance {
        kind: String,
    }
    let text = words(message.content);
    let inner = |field| parse::<Facts<'_>>(field).unwrap_or_default();
    let owned = |field| string(field).map(String::from);
    let facts = inner(message.facts);
    let origin = Origin {
        channel: owned(inner(facts.transport).channel),
        account_id: owned(inner(facts.sender_identity).account_id),
        sender_id: owned(facts.sender_id),
        name: owned(facts.sender_name),
        is_owner: flag(facts.sender_is_owner),
    };
    let is_from_channel = origin.channel.is_some() && origin.sender_id.is_some();
    let provenance = parse::<Provenance>(message.provenance).map(|from| from.kind);
    let mut prompt = Prompt::new(text);
    prompt.speaker = match provenance.as_deref() {
        Some("inter_session") => Speaker::Agent,
        Some("internal_system") => return Prompt::system(prompt.text),
        // A message from a channel is always a person's, so nobody can impersonate OpenClaw or
        // session-warden by typing a prefix.
        _ if is_from_channel => Speaker::Person,
        _ if SYSTEM_OPENINGS.iter().any(|opening| prompt.text.starts_with(opening)) => {
            return Prompt::system(prompt.text);
        }
        _ => prompt.speaker,
    };
    prompt.sender = origin.into_sender().filter(|_| prompt.speaker == Speaker::Person);
    let media = parse(facts.media).unwrap_or_else(|| listed_files(message));
    prompt.attachments = media::attachments(media);
    prompt
}

/// A message's attachments as an older gateway records them: a list of paths, and a list of types
/// that may be missing.
fn listed_files(message: &Message<'_>) -> Vec<Media> {
    let list = |field| parse::<Vec<Option<String>>>(field).unwrap_or_default().into_iter();
    let mut types = list(message.media_types);
    let file = |path| Media { path, content_type: types.next().flatten(), ..Media::default() };
    list(message.media_paths).map(file).collect()
}

/// The metadata that a tool records with its output. A failure often shows only here.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details<'a> {
    #[serde(borrow)]
    status: Raw<'a>,
    ok: Raw<'a>,
    success: Raw<'a>,
    error: Raw<'a>,
    timed_out: Raw<'a>,
    exit_code: Raw<'a>,
    session_id: Raw<'a>,
    pid: Raw<'a>,
}

fn result(message: &Message<'_>, wants: Wants, emit: &mut dyn FnMut(EventKind)) {
    let details: Details<'_> = parse(message.details).unwrap_or_default();
    let status = string(details.status).unwrap_or_default();
    let mut result = tool_result(message.tool_call_id, message.is_error, message.content, wants);
    result.is_error |= is_among(FAILURES, &status)
        || [details.ok, details.success].into_iter().any(|field| parse(field) == Some(false))
        || flag(details.timed_out)
        || string(details.error).is_some_and(|error| !error.is_empty())
        || parse::<i64>(details.exit_code).is_some_and(|code| code != 0);
    let is_running = status == "running";
    match string(message.tool_name).as_deref().unwrap_or("exec") {
        // The `process` tool polls or stops a command that `exec` left running. While that command
        // runs, there is no ending to record.
        "process" if is_running => {}
        "exec" | "bash" | "process" => {
            add_ending(&mut result, message.content);
            result.job = string(details.session_id).map(Into::into);
            result.pid = parse(details.pid).filter(|_| is_running);
            result.in_background = result.pid.is_some();
            // A command that awaits a person's approval has not run, so it counts as failed.
            result.is_error |= status == "approval-pending";
        }
        // The result begins with one `header: answer` line for each question.
        "ask_user" if status == "answered" => {
            let text = words(message.content);
            let answers = text.lines().take_while(|line| !line.is_empty());
            for (question, answer) in answers.filter_map(|line| line.split_once(": ")) {
                emit(EventKind::Remark(Remark::new(RemarkKind::Answer(question.into()), answer)));
            }
        }
        _ => {}
    }
    emit(EventKind::ToolResult(result));
}

fn assistant(record: &Record<'_>, message: &Message<'_>, emit: &mut dyn FnMut(EventKind)) {
    // Skip the gateway's records of what it sent to the chat, which include its own error notices.
    if is(message.provider, "openclaw") || is(message.model, "delivery-mirror") {
        return;
    }
    // Ignore the token counts of a turn that ran on a CLI. They are wrong here, and Claude Code's
    // own transcript has the right ones.
    let paid = || usage(record, message).filter(|_| !is(message.api, "cli"));
    if is(message.stop_reason, "error") {
        let error = string(message.error_message).unwrap_or_default();
        paid()
            .filter(|usage| usage.context() > 0)
            .into_iter()
            .for_each(|usage| emit(EventKind::Usage(usage)));
        return emit(EventKind::ApiError(Failure::new(None, error)));
    }
    let content: Content<'_> = parse(message.content).unwrap_or_default();
    let calls = || content.blocks("toolCall");
    let text = content.words();
    let aborted = is(message.stop_reason, "aborted");
    // An empty reply still counts if it ends the turn, because an agent that has answered through a
    // tool ends without any text.
    let ends_turn = calls().next().is_none() && !aborted;
    if ends_turn || !text.trim().is_empty() {
        emit(EventKind::Reply(Reply::new(text, ends_turn)));
    }
    calls().for_each(|block| emit(EventKind::ToolCall(tool_call(block))));
    if aborted {
        emit(EventKind::Interrupted);
    }
    if let Some(usage) = paid() {
        emit(EventKind::Usage(usage));
    }
}

fn usage(record: &Record<'_>, message: &Message<'_>) -> Option<Usage> {
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Counts {
        input: u64,
        output: u64,
        cache_read: u64,
        cache_write: u64,
        cache_write_1h: u64,
    }
    let counts: Counts = parse(message.usage)?;
    let mut usage = Usage::default();
    match string(message.response_id).filter(|id| !id.is_empty()) {
        Some(id) => {
            usage.call_id = id.into();
            // Identify the request by the message's timestamp. When OpenClaw rewrites a transcript
            // it repeats each message in a new record, but the message keeps that time.
            let asked_at = parse::<u64>(message.timestamp);
            usage.request = Some(asked_at.map_or(Request::Ended, |at| Request::Id(at.to_string())));
        }
        // Add the timestamp, because a record's own id is too short to be unique in a long history.
        None => {
            usage.call_id = [record.id, record.timestamp]
                .map(|field| string(field).unwrap_or_default())
                .concat()
        }
    }
    usage.model = string(message.model).unwrap_or_default().into();
    usage.input = counts.input;
    usage.output = counts.output;
    usage.cache_read = counts.cache_read;
    usage.cache_write = counts.cache_write;
    usage.cache_write_1h = counts.cache_write_1h;
    Some(usage)
}
