use std::borrow::Cow;

use serde::Deserialize;
use warden_core::{
    Cause, Compaction, Event, EventKind, EventSink, Failure, RemarkKind, Reply, Timestamp, Wants,
};

use super::memo::Memo;
use super::usage::{self, Call, Counts, SYNTHETIC};
use super::{plain_reply, prompts, results};
use crate::content::{Content, Raw, flag, parse, string, words};
use crate::jsonl::Format;
use crate::tool_call;

/// The line format of a Claude Code transcript. A subagent's file and a record of compaction calls
/// use it too.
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
    parent_uuid: Raw<'a>,
    turn_position: Raw<'a>,
    session_id: Raw<'a>,
    request_session_id: Raw<'a>,
    request_id: Raw<'a>,
    request_ref: Raw<'a>,
    requested_model: Raw<'a>,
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
    message: Option<Message<'a>>,
    is_meta: Raw<'a>,
    is_compact_summary: Raw<'a>,
    prompt_source: Raw<'a>,
    origin: Raw<'a>,
    pub is_sidechain: Raw<'a>,
    pub version: Raw<'a>,
    pub tool_denial_kind: Raw<'a>,
    pub user_feedback: Raw<'a>,
    pub tool_use_result: Raw<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message<'a> {
    #[serde(borrow)]
    content: Option<Content<'a>>,
    id: Raw<'a>,
    model: Raw<'a>,
    stop_reason: Raw<'a>,
    usage: Raw<'a>,
}

/// The fields that we read from the small objects nested in a line, such as `attachment` and
/// `error`. One struct serves for all of them.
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
    origin: Raw<'a>,
    is_meta: Raw<'a>,
    met: Raw<'a>,
    condition: Raw<'a>,
    prompt_index: Raw<'a>,
    turn_index: Raw<'a>,
}

fn detail(field: Raw<'_>) -> Detail<'_> {
    parse(field).unwrap_or_default()
}

impl Format for Transcript {
    fn parse(&self, record: &str, memo: &mut String, sink: &mut dyn EventSink) -> bool {
        let is_meter = sink.wants() == Wants::USAGE;
        if is_meter && plain_reply::read(record, sink) {
            return true;
        }
        let Ok(line) = serde_json::from_str::<Line<'_>>(record) else {
            return is_of_another_type(record);
        };
        let Some(kind) = string(line.kind) else { return false };
        let wants = sink.wants();
        let at = string(line.timestamp).and_then(|text| text.parse().ok());
        let mut memo = Memo(memo);
        let mut has_usage = false;
        let mut has_prompt = false;
        let mut emit = |kind| {
            has_usage |= matches!(kind, EventKind::Usage(_));
            has_prompt |= matches!(kind, EventKind::Prompt(_));
            if wants.includes(&kind) {
                let mut event = Event::new(at, kind);
                event.in_subagent = flag(line.is_sidechain);
                sink.event(event);
            }
        };
        if matches!(kind.as_ref(), "user" | "assistant") {
            memo.note_message();
        }
        let parent = wants.any_of(Wants::MESSAGES).then(|| branch_point(&line, &kind)).flatten();
        if let Some(undone) = parent.as_ref().and_then(|parent| memo.rewind_to(parent)) {
            emit(EventKind::Rewound(undone));
        }
        // Choose lines by their type, and not by their fields, because other types repeat messages
        // and usage.
        match (kind.as_ref(), &line.message) {
            ("user", Some(message)) if wants.without(Wants::USAGE).any_of(Wants::ALL) => {
                user(&line, message, wants, &mut emit);
            }
            ("assistant", Some(message)) => assistant(&line, message, wants, &mut emit),
            ("system", _) => system(&line, &mut memo).into_iter().for_each(emit),
            ("attachment", _) => attachment(&line, &mut memo, &mut emit),
            ("cost-state", _) => {
                usage::session_total(record)
                    .map(EventKind::SessionTotal)
                    .into_iter()
                    .for_each(emit);
            }
            ("queue-operation", _) if let Some(operation) = string(line.operation) => {
                let content = line.content.map(|_| words(line.content));
                prompts::queue_operation(&operation, content, &mut emit);
            }
            _ => {}
        }
        if let Some((parent, at)) = parent.zip(at).filter(|_| has_prompt && kind == "user") {
            memo.note_prompt(&parent, at);
        }
        let is_paid = |message: &Message<'_>| {
            string(message.model).is_none_or(|model| model != SYNTHETIC)
                && !flag(line.is_api_error_message)
        };
        // For a sink that only counts usage, a paid reply without valid token counts is lost data,
        // just like a broken line.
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
        wants != Wants::USAGE || plain_reply::may_hold_usage(line)
    }

    fn record_keys(&self) -> &[&str] {
        &["type", "sessionId"]
    }
}

/// Whether `record` is valid JSON of a type other than `user` or `assistant`. Such a line may use
/// our field names for other things, so failing to parse it is not damage.
fn is_of_another_type(record: &str) -> bool {
    #[derive(Deserialize)]
    struct Typed {
        r#type: String,
    }
    serde_json::from_str::<Typed>(record)
        .is_ok_and(|line| !matches!(line.r#type.as_str(), "user" | "assistant"))
}

/// The id of the line's parent, if the line could be the first after a rewind.
fn branch_point<'a>(line: &Line<'a>, kind: &str) -> Option<Cow<'a, str>> {
    let content = line.message.as_ref().and_then(|message| message.content.as_ref());
    let is_result = content.is_some_and(|content| content.blocks("tool_result").next().is_some());
    if is_result || flag(line.is_sidechain) || !matches!(kind, "user" | "system" | "attachment") {
        return None;
    }
    // After a rewind to the very start, the chain of parents continues unbroken and only the count
    // of turns restarts. So every first turn gets the same made-up parent.
    let position = detail(line.turn_position);
    match [position.prompt_index, position.turn_index].map(parse::<u64>) {
        [Some(1), Some(1)] => Some("the start".into()),
        _ => string(line.parent_uuid),
    }
}

/// Emits the events of a line of type `user`.
fn user(line: &Line<'_>, message: &Message<'_>, wants: Wants, emit: &mut dyn FnMut(EventKind)) {
    let Some(content) = &message.content else { return };
    let results = || content.blocks("tool_result");
    results().for_each(|block| results::events(line, block, wants, emit));

    let text = content.words();
    if text.trim_start().starts_with("[Request interrupted by user") {
        emit(EventKind::Interrupted);
    } else if flag(line.is_compact_summary) {
        emit(EventKind::CompactionSummary(prompts::summary_in(&text).to_owned()));
    } else if results().next().is_none() {
        let source = string(line.prompt_source).filter(|source| source == "system");
        let origin = origin(line.origin).or(source);
        // An `isMeta` line is hidden from the person, and starts a turn only if it names an origin
        // other than a human.
        if !flag(line.is_meta) || origin.as_ref().is_some_and(|origin| origin != "human") {
            prompts::events(text, origin.as_deref(), emit);
        }
    } else if !matches!(text.trim(), "" | "Tool loaded." | "[image]" | "[document]")
        && !flag(line.is_meta)
    {
        // Text beside a tool result is what the person added when they allowed the call.
        emit(prompts::owners_remark(RemarkKind::Other, &text));
    }
}

fn origin(field: Raw<'_>) -> Option<Cow<'_, str>> {
    #[derive(Deserialize)]
    struct Origin<'a> {
        #[serde(borrow)]
        kind: Raw<'a>,
    }
    string(parse::<Origin<'_>>(field)?.kind)
}

/// Emits the events of a line of type `assistant`: an API error, or the reply, tool calls and
/// usage.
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
            // Some versions of Claude Code write no stop reason, so the end of the turn is only a
            // guess.
            reply.tentative = stop_reason.is_none();
            emit(EventKind::Reply(reply));
        }
        calls().for_each(|block| emit(EventKind::ToolCall(tool_call(block))));
    }
    let id = string(message.id).or_else(|| string(line.uuid)).unwrap_or_default();
    let request_id = string(line.request_ref.or(line.request_id));
    let request = usage::request(request_id.as_deref(), string(message.stop_reason).is_some());
    let call = Call { id: &id, model: &model, request: Some(request), ..Call::default() };
    emit_usage(line, message.usage, call, emit);
}

/// Emits the usage in `counts` for `call`, with the paying session and requested model from `line`.
fn emit_usage(line: &Line<'_>, counts: Raw<'_>, call: Call<'_>, emit: &mut dyn FnMut(EventKind)) {
    let payer = string(line.request_session_id.or(line.session_id));
    let requested = string(line.requested_model);
    let call = Call { payer: payer.as_deref(), requested_model: requested.as_deref(), ..call };
    if let Some(counts) = parse::<Counts<'_>>(counts) {
        counts.emit(call, emit);
    }
}

/// The failure that an API error line reports, with its cause and the time when it clears.
fn final_error(line: &Line<'_>, message: &Message<'_>) -> Failure {
    let text = message.content.as_ref().map(Content::words).unwrap_or_default();
    let mut failure = Failure::new(parse(line.api_error_status), text);
    failure.cause = match string(line.error).as_deref() {
        _ if string(line.api_error)
            .is_some_and(|error| error == "long_context_credits_required") =>
        {
            Cause::Session
        }
        // Prefer the cause found in the message text to the error code: a context that is too long
        // can be reported as a 429 or a 500.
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

/// The event of a line of type `system`, if it reports a compaction or a retry.
fn system(line: &Line<'_>, memo: &mut Memo<'_>) -> Option<EventKind> {
    match string(line.subtype)?.as_ref() {
        // A boundary before any message is not a new compaction: a fork begins with a copy of its
        // parent's last boundary.
        "compact_boundary" if memo.has_seen_a_message() => {
            // Copies of the last prompts may follow, and the count of turns may restart. Neither
            // must be taken for a rewind.
            memo.forget_prompts();
            let tokens_after = parse(detail(line.compact_metadata).post_tokens);
            Some(EventKind::Compaction(Compaction::new(tokens_after)))
        }
        "api_error" => {
            let error = detail(line.error);
            let message = string(error.message).unwrap_or_default();
            Some(EventKind::Retry(Failure::new(parse(error.status), message)))
        }
        _ => None,
    }
}

/// Emits the events of a line of type `attachment`: a compaction's usage, a queued prompt or a
/// goal.
fn attachment(line: &Line<'_>, memo: &mut Memo<'_>, emit: &mut dyn FnMut(EventKind)) {
    let attachment = detail(line.attachment);
    match string(attachment.kind).as_deref().unwrap_or_default() {
        // A compaction's request names the model and a later line has the usage, so remember the
        // model.
        "model_call" => {
            if let Some(model) = string(detail(attachment.sent).model) {
                memo.set_model(&model);
            }
            let id = string(line.uuid).unwrap_or_default();
            let call = Call { id: &id, model: memo.model(), is_aside: true, ..Call::default() };
            emit_usage(line, detail(attachment.came).usage, call, emit);
        }
        "queued_command" => {
            let is_typed = !flag(attachment.is_meta)
                && string(attachment.command_mode).is_none_or(|mode| mode == "prompt");
            let origin = origin(attachment.origin).or((!is_typed).then_some("system".into()));
            prompts::events(words(attachment.prompt), origin.as_deref(), emit);
        }
        "goal_status" => {
            let goal = string(attachment.condition).filter(|_| !flag(attachment.met));
            emit(EventKind::Goal(goal.map(Into::into)));
        }
        _ => {}
    }
}
