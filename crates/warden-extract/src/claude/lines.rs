use serde::Deserialize;
use warden_core::{
    Cause, Compaction, Event, EventKind, EventSink, Failure, Reply, Timestamp, Wants,
};

use super::usage::{self, Counts, SYNTHETIC};
use crate::content::{Content, Raw, flag, parse, string, words};
use crate::jsonl::Format;
use crate::tool_call;

/// The lines of a Claude Code transcript, a subagent's file or a record of compaction calls.
#[derive(Clone, Copy, Debug)]
pub struct Transcript;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Line<'a> {
    #[serde(rename = "type", borrow)]
    kind: Raw<'a>,
    subtype: Raw<'a>,
    timestamp: Raw<'a>,
    uuid: Raw<'a>,
    is_sidechain: Raw<'a>,
    session_id: Raw<'a>,
    request_session_id: Raw<'a>,
    is_api_error_message: Raw<'a>,
    api_error_status: Raw<'a>,
    error: Raw<'a>,
    quota_limits: Raw<'a>,
    compact_metadata: Raw<'a>,
    attachment: Raw<'a>,
    operation: Raw<'a>,
    content: Raw<'a>,
    api_error: Raw<'a>,
    #[serde(borrow)]
    pub message: Option<Message<'a>>,
    pub is_meta: Raw<'a>,
    pub is_compact_summary: Raw<'a>,
    pub prompt_source: Raw<'a>,
    pub tool_use_result: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Message<'a> {
    #[serde(borrow)]
    pub content: Option<Content<'a>>,
    id: Raw<'a>,
    model: Raw<'a>,
    stop_reason: Raw<'a>,
    usage: Raw<'a>,
}

/// The few fields that matter in the small objects that hang off a line.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Detail<'a> {
    #[serde(rename = "type", borrow)]
    kind: Raw<'a>,
    status: Raw<'a>,
    message: Raw<'a>,
    resets_at: Raw<'a>,
    rate_limit_type: Raw<'a>,
    post_tokens: Raw<'a>,
    sent: Raw<'a>,
    came: Raw<'a>,
    model: Raw<'a>,
    usage: Raw<'a>,
    prompt: Raw<'a>,
    command_mode: Raw<'a>,
}

fn detail(field: Raw<'_>) -> Detail<'_> {
    parse(field).unwrap_or_default()
}

impl Format for Transcript {
    /// The memo is the model of the last compaction call, and is empty until there is a message.
    fn parse(&self, record: &str, memo: &mut String, sink: &mut dyn EventSink) -> bool {
        let is_meter = sink.wants() == Wants::USAGE;
        if is_meter && let Some(event) = usage::of_plain_line(record) {
            event.into_iter().for_each(|event| sink.event(event));
            return true;
        }
        let Ok(line) = serde_json::from_str::<Line<'_>>(record) else {
            return is_of_another_type(record);
        };
        let Some(kind) = string(line.kind) else { return false };
        let wants = sink.wants();
        let at = string(line.timestamp).and_then(|text| text.parse().ok());
        let mut has_usage = false;
        let mut emit = |kind| {
            has_usage |= matches!(kind, EventKind::Usage(_));
            if wants.includes(&kind) {
                let mut event = Event::new(at, kind);
                event.in_subagent = flag(line.is_sidechain);
                sink.event(event);
            }
        };
        if memo.is_empty() && matches!(kind.as_ref(), "user" | "assistant") {
            memo.push_str("unknown");
        }
        // Other types repeat messages and usage, so lines are chosen by type alone.
        match (kind.as_ref(), &line.message) {
            ("user", Some(message)) if wants.without(Wants::USAGE).any_of(Wants::ALL) => {
                super::user::events(&line, message, wants, &mut emit);
            }
            ("assistant", Some(message)) => assistant(&line, message, wants, &mut emit),
            ("system", _) => system(&line, !memo.is_empty()).into_iter().for_each(emit),
            ("attachment", _) => attachment(&line, memo).into_iter().for_each(emit),
            ("queue-operation", _) if let Some(operation) = string(line.operation) => {
                let content = line.content.map(|_| words(line.content));
                super::user::queue_operation(&operation, content).into_iter().for_each(emit);
            }
            _ => {}
        }
        let is_paid = |message: &Message<'_>| {
            string(message.model).is_none_or(|model| model != SYNTHETIC)
                && !flag(line.is_api_error_message)
        };
        // To a meter, a reply without sound counts is as lost as a broken line.
        if is_meter
            && kind == "assistant"
            && !has_usage
            && line.message.as_ref().is_none_or(is_paid)
        {
            sink.damaged();
        }
        true
    }

    fn may_matter(&self, line: &[u8], wants: Wants) -> bool {
        wants != Wants::USAGE || usage::may_hold_usage(line)
    }

    fn record_keys(&self) -> &[&str] {
        &["type", "sessionId"]
    }
}

/// A type that we do not read may use our field names for other things.
fn is_of_another_type(record: &str) -> bool {
    #[derive(Deserialize)]
    struct Typed {
        r#type: String,
    }
    serde_json::from_str::<Typed>(record)
        .is_ok_and(|line| !matches!(line.r#type.as_str(), "user" | "assistant"))
}

fn assistant(
    line: &Line<'_>,
    message: &Message<'_>,
    wants: Wants,
    emit: &mut dyn FnMut(EventKind),
) {
    let model = string(message.model).unwrap_or_default();
    if flag(line.is_api_error_message) {
        return emit(EventKind::ApiError(final_error(line, message)));
    } else if model == SYNTHETIC {
        return;
    }
    if let Some(content) = &message.content
        && wants.any_of(Wants::MESSAGES | Wants::TOOLS)
    {
        let calls = || content.blocks("tool_use");
        let text = content.words();
        if !text.trim().is_empty() {
            let stop_reason = string(message.stop_reason);
            let goes_on = matches!(stop_reason.as_deref(), Some("tool_use" | "pause_turn"));
            let mut reply = Reply::new(text, !goes_on && calls().next().is_none());
            // Some versions write no stop reason at all.
            reply.tentative = stop_reason.is_none();
            emit(EventKind::Reply(reply));
        }
        calls().for_each(|block| emit(EventKind::ToolCall(tool_call(block))));
    }
    if let Some(call) = paid_call(line, message.usage, message.id, &model) {
        emit(call);
    }
}

fn paid_call(line: &Line<'_>, counts: Raw<'_>, id: Raw<'_>, model: &str) -> Option<EventKind> {
    let (id, payer) = (
        string(id).or_else(|| string(line.uuid)),
        string(line.request_session_id.or(line.session_id)),
    );
    parse::<Counts>(counts)?
        .of_call(&id.unwrap_or_default(), model, payer.as_deref())
        .map(EventKind::Usage)
}

fn final_error(line: &Line<'_>, message: &Message<'_>) -> Failure {
    let text = message.content.as_ref().map(Content::words).unwrap_or_default();
    let mut failure = Failure::new(parse(line.api_error_status), text);
    failure.cause = match string(line.error).as_deref() {
        _ if string(line.api_error)
            .is_some_and(|error| error == "long_context_credits_required") =>
        {
            Cause::Session
        }
        // The words can say more than the sort: a context that is too long can come as a 429 or a 500.
        _ if matches!(failure.cause, Cause::Session | Cause::Account | Cause::Credit) => {
            failure.cause
        }
        Some("model_not_found") => Cause::Model,
        Some("rate_limit") => Cause::RateLimit,
        Some("server_error") => Cause::Provider,
        Some("authentication_failed") => Cause::Login,
        Some("billing_error") => Cause::Credit,
        _ => failure.cause,
    };
    let limits = detail(line.quota_limits);
    // The plan's weekly limit is `seven_day`, and each model's has a longer name.
    failure.is_one_models_limit |=
        string(limits.rate_limit_type).is_some_and(|sort| sort.starts_with("seven_day_"));
    let resets_at = parse(limits.resets_at);
    failure.clears_at = resets_at.and_then(|second| Timestamp::from_second(second).ok());
    failure
}

fn system(line: &Line<'_>, follows_a_message: bool) -> Option<EventKind> {
    match string(line.subtype)?.as_ref() {
        // A fork begins with a copy of its parent's last boundary.
        "compact_boundary" if follows_a_message => Some(EventKind::Compaction(Compaction::new(
            parse(detail(line.compact_metadata).post_tokens),
        ))),
        "api_error" => {
            let error = detail(line.error);
            let message = string(error.message).unwrap_or_default();
            Some(EventKind::Retry(Failure::new(parse(error.status), message)))
        }
        _ => None,
    }
}

fn attachment(line: &Line<'_>, last_model: &mut String) -> Option<EventKind> {
    let attachment = detail(line.attachment);
    match string(attachment.kind)?.as_ref() {
        // A compaction's request names the model, and a later line has its usage.
        "model_call" => {
            if let Some(model) = string(detail(attachment.sent).model) {
                *last_model = model.into_owned();
            }
            paid_call(line, detail(attachment.came).usage, None, last_model)
        }
        "queued_command" if string(attachment.command_mode).is_none_or(|mode| mode == "prompt") => {
            Some(EventKind::Prompt(super::user::typed(words(attachment.prompt))))
        }
        _ => None,
    }
}
