//! Reads the token usage of one model call, and of a whole session.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use warden_core::text::is_regional_model;
use warden_core::{EventKind, Request, SessionTotal, Timestamp, Usage};

use crate::content::{Raw, parse, string};

/// The model name on the messages that Claude Code writes itself, without calling a model.
pub const SYNTHETIC: &str = "<synthetic>";

/// A `usage` object of the Anthropic API, or one of its `iterations`.
#[derive(Default, Deserialize)]
pub struct Counts<'a> {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cache_creation_input_tokens: Option<u64>,
    pub cache_read_input_tokens: Option<u64>,
    pub cache_creation: Option<Split>,
    pub server_tool_use: Option<ServerTools>,
    pub speed: Option<Cow<'a, str>>,
    pub inference_geo: Option<Cow<'a, str>>,
    #[serde(borrow)]
    iterations: Raw<'a>,
    #[serde(rename = "type")]
    kind: Raw<'a>,
    model: Raw<'a>,
}

/// The `cache_creation` object, which splits cache writes by how long they are kept.
#[derive(Deserialize)]
pub struct Split {
    pub ephemeral_1h_input_tokens: Option<u64>,
}

#[derive(Deserialize)]
pub struct ServerTools {
    pub web_search_requests: Option<u64>,
}

/// What a transcript line says about a model call, apart from its token counts.
#[derive(Default)]
pub struct Call<'a> {
    pub id: &'a str,
    pub model: &'a str,
    pub payer: Option<&'a str>,
    /// The model name that was requested. On Bedrock, only this name shows the region.
    pub requested_model: Option<&'a str>,
    pub request: Option<Request>,
    pub is_aside: bool,
}

/// Identifies the API request behind a reply by its `id`. Without an id, it says only whether the
/// reply had ended.
pub fn request(id: Option<&str>, has_stop_reason: bool) -> Request {
    match id.filter(|id| !id.is_empty()) {
        Some(id) => Request::Id(id.to_owned()),
        None if has_stop_reason => Request::Ended,
        None => Request::Streaming,
    }
}

impl Counts<'_> {
    /// The token counts as a `Usage`, or `None` if there is no count at all.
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

    /// Emits the usage of `call`, after that of any extra calls that the server made for it.
    /// Returns false if there is no token count.
    pub fn emit(self, call: Call<'_>, emit: &mut dyn FnMut(EventKind)) -> bool {
        let Some(mut usage) = self.tokens() else { return false };
        usage.call_id = call.id.to_owned();
        usage.model = call.model.to_owned();
        usage.payer = call.payer.map(str::to_owned);
        usage.request = call.request;
        usage.is_aside = call.is_aside;
        usage.fast = self.speed.is_some_and(|speed| speed == "fast");
        usage.regional = self.inference_geo.is_some_and(|place| place == "us")
            || call.requested_model.is_some_and(is_regional_model);
        usage.web_searches =
            self.server_tool_use.and_then(|tools| tools.web_search_requests).unwrap_or(0);

        let rounds: Vec<Counts<'_>> = parse(self.iterations).unwrap_or_default();
        // A single iteration only repeats the counts of the whole call, so it is skipped.
        for (number, round) in rounds.iter().enumerate().filter(|_| rounds.len() > 1) {
            let Some(mut counted) = round.tokens() else { continue };
            match string(round.kind).as_deref() {
                // The call's top-level counts leave out these iterations, so each is emitted as a
                // call of its own.
                Some("advisor_message" | "compaction") => {
                    // Put the counts in the id, to tell apart the iterations of two calls to which
                    // a relay gave the same id.
                    counted.call_id =
                        format!("{} {number} {} {}", call.id, counted.context(), counted.output);
                    counted.model = string(round.model).as_deref().unwrap_or(call.model).to_owned();
                    counted.payer.clone_from(&usage.payer);
                    counted.regional = usage.regional;
                    counted.is_aside = true;
                    emit(EventKind::Usage(counted));
                }
                _ => usage.last_prompt = Some(counted.context()),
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
