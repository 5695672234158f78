use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::time::{after, between};

/// Why a turn failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// Something in the conversation: it is too long, or the API rejects it.
    Session,
    /// A rate limit or a used-up quota.
    RateLimit,
    /// The provider is down, overloaded or out of reach.
    Provider,
    /// The login or key was refused.
    Login,
    /// The account is out of credit.
    Credit,
    /// The runtime did not say.
    Unknown,
}

/// Checked in order, because a credit error also calls itself an invalid request.
const PHRASES: &[(Cause, &[&str])] = &[
    (Cause::Credit, &["credit balance", "billing", "insufficient_quota", "out of credit"]),
    (Cause::Session, &["prompt is too long", "context overflow", "request_too_large"]),
    (Cause::RateLimit, &["rate_limit", "rate limit", "rate-limit", "usage limit", "hit your"]),
    (Cause::Login, &["authentication", "api key", "not logged in", "unauthorized", "(auth"]),
    (Cause::Provider, &["overloaded", "server_error", "\"api_error\"", "connection error"]),
    (Cause::Provider, &["econnre", "enotfound", "fetch failed", "unable to connect"]),
    (Cause::Session, &["invalid_request", "(format)"]),
];

impl Cause {
    /// Reads the cause from an HTTP status, if there is one, and the error's text.
    pub fn classify(status: Option<u16>, message: &str) -> Self {
        let message = message.to_lowercase();
        let named = PHRASES
            .iter()
            .find(|(_, phrases)| phrases.iter().any(|phrase| message.contains(phrase)))
            .map(|(cause, _)| *cause);
        match (status.or_else(|| status_in(&message)), named) {
            (Some(402), _) | (_, Some(Self::Credit)) => Self::Credit,
            (Some(429), _) => Self::RateLimit,
            (Some(401 | 403), _) => Self::Login,
            (Some(500..), _) => Self::Provider,
            (_, Some(cause)) => cause,
            (Some(400 | 413 | 422), None) => Self::Session,
            _ => Self::Unknown,
        }
    }

    /// Whether a new session would fail in the same way.
    pub fn is_outside(self) -> bool {
        !matches!(self, Self::Session | Self::Unknown)
    }
}

/// A status as errors quote it: first in the text, or after `:`, `(`, `HTTP` or `status`.
fn status_in(message: &str) -> Option<u16> {
    let mut before = ":";
    for word in message.split_whitespace() {
        let introduced =
            before.ends_with(':') || matches!(before, "http" | "status") || word.starts_with('(');
        let number = word.trim_matches(['(', ')', ':', '.', ',']).parse();
        if let (true, Ok(status @ 400..=599)) = (introduced, number) {
            return Some(status);
        }
        before = word;
    }
    None
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Session => "the conversation was rejected",
            Self::RateLimit => "a rate limit",
            Self::Provider => "a provider outage",
            Self::Login => "a refused login",
            Self::Credit => "no credit",
            Self::Unknown => "cause unknown",
        })
    }
}

/// A failed model call or turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// Why it failed.
    pub cause: Cause,
    /// The error in the runtime's words.
    pub message: String,
    /// When a limit lifts, if the provider said so.
    pub clears_at: Option<Timestamp>,
}

impl Failure {
    /// A failure whose cause is read from `status` and `message`.
    pub fn new(status: Option<u16>, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { cause: Cause::classify(status, &message), message, clears_at: None }
    }

    /// When the limit lifts, if this failure `at` tells of a provider's weekly one. Where it does not
    /// say when, that is taken to be a day later.
    pub fn weekly_limit_until(&self, at: Timestamp) -> Option<Timestamp> {
        let said = self.message.to_lowercase();
        let minutes =
            || said.split_once("try again in ~")?.1.split_once(" min")?.0.parse::<u32>().ok();
        let stated =
            self.clears_at.or_else(|| Some(after(at, Duration::from_mins(minutes()?.into()))));
        let is_far = stated.is_some_and(|until| between(at, until) > Duration::from_hours(6));
        let is_one_models = said.contains("opus limit") || said.contains("sonnet limit");
        (self.cause == Cause::RateLimit && (is_far || said.contains("weekly")) && !is_one_models)
            .then(|| stated.unwrap_or(after(at, Duration::from_hours(24))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_weekly_limit_is_told_from_a_shorter_one_and_from_one_models() {
        for (message, stated, hours) in [
            ("You've hit your weekly limit", Some(2), Some(2)),
            ("You've hit your weekly limit", None, Some(24)),
            ("You've hit your limit", Some(90), Some(90)),
            ("You've hit your session limit", Some(5), None),
            ("You've hit your Opus limit", Some(90), None),
            ("You have hit your ChatGPT usage limit. Try again in ~3000 min.", None, Some(50)),
            ("You have hit your ChatGPT usage limit. Try again in ~30 min.", None, None),
            ("400 the weekly report is too long", None, None),
        ] {
            let at = |hours| after(Timestamp::UNIX_EPOCH, Duration::from_hours(hours));
            let failure = Failure { clears_at: stated.map(at), ..Failure::new(None, message) };
            assert_eq!(failure.weekly_limit_until(at(0)), hours.map(at), "{message}");
        }
    }

    #[test]
    fn real_error_texts_get_their_cause() {
        for (message, cause) in [
            ("API Error: 400 scripted failure", Cause::Session),
            ("All models failed (2): mock/big: 400: {\"error\":{\"me ... (format)", Cause::Session),
            (r#"{"type": "error", "error": {"type": "invalid_request_error"}}"#, Cause::Session),
            ("Prompt is too long · the request is ~1000500 tokens", Cause::Session),
            ("API Error: Request rejected (429) · slow down", Cause::RateLimit),
            ("You've hit your weekly limit", Cause::RateLimit),
            ("API Error: 529 Overloaded.", Cause::Provider),
            (r#"{"error": {"type": "api_error"}}"#, Cause::Provider),
            ("Invalid API key · Fix external API key", Cause::Login),
            ("400 invalid_request_error: Your credit balance is too low", Cause::Credit),
            ("Claude Code process exited with code 143", Cause::Unknown),
            ("CLI produced no output for 500 seconds", Cause::Unknown),
        ] {
            assert_eq!(Cause::classify(None, message), cause, "{message}");
        }
    }
}
