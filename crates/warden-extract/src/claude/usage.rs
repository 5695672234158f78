//! The tokens of a call. A meter reads whole histories for these alone, so they have a short way.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde::Deserialize;
use warden_core::text::is_regional_model;
use warden_core::{Event, EventKind, EventSink, Request, SessionTotal, Timestamp, Usage};

use crate::content::{Raw, parse, string};

pub const SYNTHETIC: &str = "<synthetic>";

/// A `usage` object of the Anthropic API, or one of its `iterations`.
#[derive(Deserialize)]
pub struct Counts<'a> {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation: Option<Split>,
    #[serde(borrow)]
    server_tool_use: Raw<'a>,
    speed: Raw<'a>,
    inference_geo: Raw<'a>,
    iterations: Raw<'a>,
    #[serde(rename = "type")]
    kind: Raw<'a>,
    model: Raw<'a>,
}

#[derive(Deserialize)]
struct Split {
    ephemeral_1h_input_tokens: Option<u64>,
}

#[derive(Deserialize)]
struct ServerTools {
    web_search_requests: u64,
}

/// What a line says about a call, apart from its counts.
#[derive(Default)]
pub struct Call<'a> {
    pub id: &'a str,
    pub model: &'a str,
    pub payer: Option<&'a str>,
    /// On Bedrock only this name tells the region.
    pub requested_model: Option<&'a str>,
    pub request: Option<Request>,
    pub is_aside: bool,
}

pub fn request(id: Option<&str>, has_stop_reason: bool) -> Request {
    match id.filter(|id| !id.is_empty()) {
        Some(id) => Request::Id(id.to_owned()),
        None if has_stop_reason => Request::Ended,
        None => Request::Streaming,
    }
}

impl Counts<'_> {
    /// `None` if there is no count at all.
    fn tokens(&self) -> Option<Usage> {
        let cached = self.cache_creation_input_tokens.or(self.cache_read_input_tokens);
        self.input_tokens.or(self.output_tokens).or(cached)?;
        let for_an_hour = self.cache_creation.as_ref().map(|split| split.ephemeral_1h_input_tokens);
        let mut usage = Usage::default();
        usage.input = self.input_tokens.unwrap_or(0);
        usage.output = self.output_tokens.unwrap_or(0);
        usage.cache_write = self.cache_creation_input_tokens.unwrap_or(0);
        usage.cache_read = self.cache_read_input_tokens.unwrap_or(0);
        usage.cache_write_1h = for_an_hour.flatten().unwrap_or(0);
        Some(usage)
    }

    /// Emits the `call`, after any that the server made for it. Returns false if there is no count.
    pub fn emit(self, call: Call<'_>, emit: &mut dyn FnMut(EventKind)) -> bool {
        let Some(mut usage) = self.tokens() else { return false };
        usage.call_id = call.id.to_owned();
        usage.model = call.model.to_owned();
        usage.payer = call.payer.map(str::to_owned);
        usage.request = call.request;
        usage.is_aside = call.is_aside;
        usage.fast = string(self.speed).is_some_and(|speed| speed == "fast");
        usage.regional = string(self.inference_geo).is_some_and(|place| place == "us")
            || call.requested_model.is_some_and(is_regional_model);
        usage.web_searches =
            parse(self.server_tool_use).map_or(0, |tools: ServerTools| tools.web_search_requests);

        let rounds: Vec<Counts<'_>> = parse(self.iterations).unwrap_or_default();
        for (number, round) in rounds.iter().enumerate() {
            let Some(mut counted) = round.tokens() else { continue };
            match string(round.kind).as_deref() {
                // The counts at the top leave these out.
                Some("advisor_message" | "compaction") => {
                    counted.call_id = format!("{} {number}", call.id);
                    counted.model = string(round.model).as_deref().unwrap_or(call.model).to_owned();
                    counted.payer.clone_from(&usage.payer);
                    counted.regional = usage.regional;
                    counted.is_aside = true;
                    emit(EventKind::Usage(counted));
                }
                _ if rounds.len() > 1 => usage.last_prompt = Some(counted.context()),
                _ => {}
            }
        }
        emit(EventKind::Usage(usage));
        true
    }
}

/// The total in a `cost-state` line, which Claude Code writes when it leaves a session.
pub fn session_total(line: &str) -> Option<SessionTotal> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct State {
        session_id: Option<String>,
        start_time: i64,
        model_usage: BTreeMap<String, Sum>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Sum {
        input_tokens: u64,
        output_tokens: u64,
        cache_read_input_tokens: u64,
        cache_creation_input_tokens: u64,
        cache_creation_ephemeral_1h_input_tokens: u64,
        web_search_requests: u64,
    }
    let state: State = serde_json::from_str(line).ok()?;
    let of_model = |(model, sum): (String, Sum)| {
        let mut usage = Usage::default();
        usage.model = model;
        usage.payer.clone_from(&state.session_id);
        usage.input = sum.input_tokens;
        usage.output = sum.output_tokens;
        usage.cache_read = sum.cache_read_input_tokens;
        usage.cache_write = sum.cache_creation_input_tokens;
        usage.cache_write_1h = sum.cache_creation_ephemeral_1h_input_tokens;
        usage.web_searches = sum.web_search_requests;
        usage
    };
    let began = Timestamp::from_millisecond(state.start_time).ok()?;
    Some(SessionTotal::new(began, state.model_usage.into_iter().map(of_model).collect()))
}

/// Whether `line` may tell of a call. Inside a string the closing quote would be escaped.
pub fn may_hold_usage(line: &[u8]) -> bool {
    static MARKS: LazyLock<[Finder<'static>; 3]> =
        LazyLock::new(|| ["\"assistant\"", "\"model_call\"", "\"cost-state\""].map(Finder::new));
    MARKS.iter().any(|mark| mark.find(line).is_some())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Reply<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    timestamp: &'a str,
    #[serde(default)]
    is_sidechain: bool,
    #[serde(default)]
    is_api_error_message: bool,
    session_id: &'a str,
    request_session_id: Option<&'a str>,
    request_id: Option<&'a str>,
    request_ref: Option<&'a str>,
    requested_model: Option<&'a str>,
    message: Option<Message<'a>>,
}

#[derive(Deserialize)]
struct Message<'a> {
    id: &'a str,
    model: &'a str,
    stop_reason: Option<&'a str>,
    usage: Counts<'a>,
}

/// A reply's content is most of its line, and searching it is much faster than parsing it.
fn without_content(line: &str) -> Cow<'_, str> {
    const OPENING: &str = r#""content":["#;
    static MARKS: LazyLock<[Finder<'static>; 3]> =
        LazyLock::new(|| [OPENING, r#"],"stop_reason":"#, "\"assistant\""].map(Finder::new));
    let [opening, closing, role] = &*MARKS;
    let cut = || {
        let (head, rest) = line.split_at(opening.find(line.as_bytes())? + OPENING.len());
        let (content, tail) = rest.split_at(closing.find(rest.as_bytes())?);
        // A line that was cut off can have another run into it, whose counts are not its own.
        role.find(content.as_bytes()).is_none().then(|| [head, tail].concat())
    };
    cut().map_or(Cow::Borrowed(line), Cow::Owned)
}

/// Gives `sink` the call in a reply of the usual shape, or nothing for a subagent's echo. Returns
/// false for any other line, which has to go the long way.
pub fn read_plain_line(line: &str, sink: &mut dyn EventSink) -> bool {
    let line = without_content(line);
    let Ok(reply) = serde_json::from_str::<Reply<'_>>(&line) else { return false };
    if reply.kind == "progress" {
        return true;
    }
    let Some(Message { id, model, stop_reason, usage }) = reply.message else { return false };
    if reply.kind != "assistant" || reply.is_api_error_message || model == SYNTHETIC {
        return false;
    }
    let call = Call {
        id,
        model,
        payer: reply.request_session_id.or(Some(reply.session_id)),
        requested_model: reply.requested_model,
        request: Some(request(reply.request_ref.or(reply.request_id), stop_reason.is_some())),
        is_aside: false,
    };
    usage.emit(call, &mut |kind| {
        let mut event = Event::new(reply.timestamp.parse().ok(), kind);
        event.in_subagent = reply.is_sidechain;
        sink.event(event);
    })
}
