//! A fast path that reads only the token usage from a transcript line. Metering reads whole
//! histories and needs nothing else from them.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use warden_core::{Event, EventSink};

use super::usage::{Call, Counts, SYNTHETIC, ServerTools, Split, request};
use crate::skim::Skim;

/// A cheap test for whether `line` may report a model call's usage. The patterns include a quote,
/// which would be escaped inside a JSON string.
pub fn may_hold_usage(line: &[u8]) -> bool {
    /// Finds `"model`, which comes early in a reply. It also begins a compaction's `model_call` and
    /// a session total's `modelUsage`.
    static MODEL: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("\"model"));
    /// Finds a token count anywhere in the line, because a reply can be appended to a line that was
    /// cut off. The pattern's rare characters make the search fast.
    static COUNT: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new("_tokens\""));
    MODEL.find(&line[..line.len().min(512)]).is_some() || COUNT.find(line).is_some()
}

/// The fields of a reply's line that its usage event needs.
#[derive(Default)]
struct Reply<'a> {
    kind: &'a str,
    timestamp: &'a str,
    is_sidechain: bool,
    is_error: bool,
    session: Option<&'a str>,
    paying_session: Option<&'a str>,
    request_id: Option<&'a str>,
    request_ref: Option<&'a str>,
    requested_model: Option<&'a str>,
    id: Option<&'a str>,
    model: &'a str,
    stop_reason: Option<&'a str>,
    counts: Counts<'a>,
}

/// Gives `sink` the usage in a reply of the usual shape, and returns true. A `progress` line, which
/// echoes a subagent, gives nothing and also returns true. Any other line returns false, and needs
/// the full parser.
pub fn read(line: &str, sink: &mut dyn EventSink) -> bool {
    let mut skim = Skim::new(line);
    let mut reply = Reply::default();
    if skim.object(|skim, key| reply.read_field(skim, key)).is_none() || !skim.rest().is_empty() {
        return false;
    }
    let is_paid = reply.kind == "assistant" && !reply.is_error && reply.model != SYNTHETIC;
    let Some(id) = reply.id.filter(|_| is_paid) else { return reply.kind == "progress" };
    let call = Call {
        id,
        model: reply.model,
        payer: reply.paying_session.or(reply.session),
        requested_model: reply.requested_model,
        request: Some(request(reply.request_ref.or(reply.request_id), reply.stop_reason.is_some())),
        is_aside: false,
    };
    reply.counts.emit(call, &mut |kind| {
        let mut event = Event::new(reply.timestamp.parse().ok(), kind);
        event.in_subagent = reply.is_sidechain;
        sink.event(event);
    })
}

impl<'a> Reply<'a> {
    fn read_field(&mut self, skim: &mut Skim<'a>, key: &[u8]) -> Option<()> {
        match key {
            b"type" => self.kind = skim.text()?,
            b"timestamp" => self.timestamp = skim.text()?,
            b"isSidechain" => self.is_sidechain = skim.flag()?,
            b"isApiErrorMessage" => self.is_error = skim.flag()?,
            b"sessionId" => self.session = skim.text_or_null()?,
            b"requestSessionId" => self.paying_session = skim.text_or_null()?,
            b"requestId" => self.request_id = skim.text_or_null()?,
            b"requestRef" => self.request_ref = skim.text_or_null()?,
            b"requestedModel" => self.requested_model = skim.text_or_null()?,
            b"message" => skim.object(|skim, key| self.read_message_field(skim, key))?,
            _ => skim.skip()?,
        }
        Some(())
    }

    fn read_message_field(&mut self, skim: &mut Skim<'a>, key: &[u8]) -> Option<()> {
        match key {
            b"id" => self.id = Some(skim.text()?),
            b"model" => self.model = skim.text()?,
            b"stop_reason" => self.stop_reason = skim.text_or_null()?,
            b"content" => skip_content(skim)?,
            b"usage" => skim.object(|skim, key| read_count(&mut self.counts, skim, key))?,
            _ => skim.skip()?,
        }
        Some(())
    }
}

fn read_count<'a>(counts: &mut Counts<'a>, skim: &mut Skim<'a>, key: &[u8]) -> Option<()> {
    match key {
        b"input_tokens" => counts.input_tokens = Some(skim.count()?),
        b"output_tokens" => counts.output_tokens = Some(skim.count()?),
        b"cache_creation_input_tokens" => counts.cache_creation_input_tokens = Some(skim.count()?),
        b"cache_read_input_tokens" => counts.cache_read_input_tokens = Some(skim.count()?),
        b"cache_creation" => {
            let ephemeral_1h_input_tokens = count_in(skim, b"ephemeral_1h_input_tokens")?;
            counts.cache_creation = Some(Split { ephemeral_1h_input_tokens });
        }
        b"server_tool_use" => {
            let web_search_requests = count_in(skim, b"web_search_requests")?;
            counts.server_tool_use = Some(ServerTools { web_search_requests });
        }
        b"speed" => counts.speed = skim.text_or_null()?.map(Into::into),
        b"inference_geo" => counts.inference_geo = skim.text_or_null()?.map(Into::into),
        // A single iteration only repeats the counts of the whole call. A line with several is left
        // to the full parser.
        b"iterations" if skim.takes(b"[") => {
            if !skim.takes(b"]") {
                skim.skip()?;
                skim.takes(b"]").then_some(())?;
            }
        }
        _ => skim.skip()?,
    }
    Some(())
}

/// Reads an object, and returns the count under its key `wanted`, if it has one. The outer `None`
/// means that the object could not be skimmed.
fn count_in(skim: &mut Skim<'_>, wanted: &[u8]) -> Option<Option<u64>> {
    let mut count = None;
    let field = |skim: &mut Skim<'_>, key: &[u8]| match key == wanted {
        true => skim.count().map(|found| count = Some(found)),
        false => skim.skip(),
    };
    skim.object(field).map(|()| count)
}

/// Skips a reply's `content`. It is most of the line, and searching for its end is faster than
/// stepping through it.
fn skip_content(skim: &mut Skim<'_>) -> Option<()> {
    static END: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#"],"stop_reason":"#));
    static START: LazyLock<Finder<'static>> = LazyLock::new(|| Finder::new(r#""content":["#));
    let Some(length) = END.find(skim.rest()) else { return skim.skip() };
    // A second `content` before the end means that this line was cut off and another was appended.
    // The counts would be the other line's, so give up.
    START.find(&skim.rest()[..length]).is_none().then_some(())?;
    skim.advance(length + 1)
}
