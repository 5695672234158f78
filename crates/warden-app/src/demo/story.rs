//! The scripts of the demo's chats, in a form that is independent of the runtime.

use std::time::Duration;

use serde_json::{Value, json};
use warden_core::Timestamp;
use warden_core::text::stable_hash;
use warden_core::time::between;

/// The number of seconds between two steps of a demo chat.
const GAP: u64 = 200;

/// What Claude Code says when the 5-hour limit stops a turn.
pub const LIMIT_MESSAGE: &str = "You've hit your 5-hour limit";

/// One step of a demo chat.
#[derive(Clone)]
pub enum Beat {
    User(&'static str),
    /// A tool's name, its input, and its error if it failed.
    Tool(&'static str, Value, Option<&'static str>),
    Reply(&'static str),
    Error(&'static str),
    /// Claude Code's 5-hour limit stops the turn, and resets at this time.
    Limit(Timestamp),
}

/// Gives each of the `beats` an id and a timestamp. They are `GAP` seconds apart, and the last is
/// just before `ended`.
pub fn timed(beats: &[Beat], ended: Timestamp) -> impl Iterator<Item = (String, Timestamp, &Beat)> {
    beats.iter().enumerate().map(move |(number, beat)| {
        (
            format!("{number:08}"),
            ended - Duration::from_secs(GAP * (beats.len() - number - 1) as u64 + 5),
            beat,
        )
    })
}

/// Renders `beats` as a Claude Code transcript whose context ends at `tokens`. Each line also gets
/// the fields of `common`.
pub fn claude_transcript(beats: &[Beat], ended: Timestamp, tokens: u64, common: &Value) -> String {
    let mut transcript = String::new();
    for (id, at, beat) in timed(beats, ended) {
        let mut add = |role: &str, content: Value| {
            let mut line = common.clone();
            line["type"] = role.into();
            line["timestamp"] = json!(at);
            line["message"] = json!({"role": role, "content": content});
            if role == "assistant" {
                // Make the context grow over time, so that it reaches `tokens` at the last reply.
                let context =
                    tokens - tokens * between(at, ended).as_secs().saturating_sub(GAP) / 3600;
                let new = context / 20 + stable_hash(at.to_string().as_bytes()) % 9 * context / 100;
                let message = &mut line["message"];
                message["id"] = format!("{tokens}-{id}").into();
                message["model"] = "claude-sonnet-4-6".into();
                message["usage"] =
                    json!({"input_tokens": new, "cache_read_input_tokens": context - new});
            }
            transcript += &format!("{line}\n");
        };
        match beat {
            Beat::User(text) => add("user", json!(text)),
            Beat::Reply(text) => add("assistant", json!([{"type": "text", "text": text}])),
            Beat::Tool(name, input, error) => {
                add(
                    "assistant",
                    json!([{"type": "tool_use", "id": id, "name": name, "input": input}]),
                );
                let result = json!({"type": "tool_result", "tool_use_id": id, "is_error": error.is_some(),
                    "content": error.unwrap_or("ok")});
                add("user", json!([result]));
            }
            Beat::Limit(resets_at) => {
                let mut line = common.clone();
                line["type"] = "assistant".into();
                line["timestamp"] = json!(at);
                line["message"] = json!({"role": "assistant", "model": "<synthetic>",
                    "content": [{"type": "text", "text": LIMIT_MESSAGE}]});
                line["isApiErrorMessage"] = true.into();
                line["error"] = "rate_limit".into();
                line["quotaLimits"] = json!({"status": "rejected", "rateLimitType": "five_hour",
                    "resetsAt": resets_at.as_second()});
                transcript += &format!("{line}\n");
            }
            Beat::Error(_) => {}
        }
    }
    transcript
}
