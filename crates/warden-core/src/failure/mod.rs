mod wordings;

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
    /// The cause is in the conversation: it is too long or damaged, or its id is no longer valid.
    Session,
    /// A rate limit or a used-up quota.
    RateLimit,
    /// The provider is down, overloaded or out of reach.
    Provider,
    /// The login or key was refused.
    Login,
    /// The account is out of credit.
    Credit,
    /// The account or its organisation is disabled.
    Account,
    /// The provider has no model with the requested name.
    Model,
    /// The error matches no known cause.
    Unknown,
}

impl Cause {
    /// Reads the cause from an HTTP status, if there is one, and the error's text.
    pub fn classify(status: Option<u16>, message: &str) -> Self {
        let message = message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let named = |table: &[(Self, &[&str])]| {
            table.iter().find(|(_, phrases)| says(phrases)).map(|(cause, _)| *cause)
        };
        if says(wordings::IN_SESSION_PHRASES) {
            return Self::Session;
        }
        let by_status = match status.or_else(|| status_in(&message)) {
            Some(401 | 403) => Some(Self::Login),
            Some(402) => Some(Self::Credit),
            // The cause may be the size of the context or the account's rate limit.
            Some(413) if message.contains("tokens per minute") => Some(Self::Unknown),
            Some(413) => Some(Self::Session),
            Some(429) => Some(Self::RateLimit),
            Some(500..) => Some(Self::Provider),
            _ => None,
        };
        named(wordings::OVERRIDING_PHRASES)
            .or(by_status)
            .or_else(|| named(wordings::FALLBACK_PHRASES))
            .unwrap_or(Self::Unknown)
    }

    /// Whether the cause lies outside the session, so that a new session would fail in the same
    /// way.
    pub fn is_outside(self) -> bool {
        !matches!(self, Self::Session | Self::Unknown)
    }
}

/// Whether `message` reports the usage limit of a single model. Claude Code capitalises a model's
/// name, as in "You've hit your Opus limit", and uses lower case for the plan's limits.
fn names_one_models_limit(message: &str) -> bool {
    let name = message.split_once("hit your ").and_then(|(_, rest)| rest.split_once(" limit"));
    name.is_some_and(|(name, _)| name.starts_with(char::is_uppercase) && !name.ends_with("usage"))
}

/// Finds an HTTP error status in `message`: at the start of the text, or after `:`, `(`, `HTTP` or
/// `status`.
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
            Self::Provider => "a provider or network outage",
            Self::Login => "a refused login",
            Self::Credit => "no credit",
            Self::Account => "a disabled account",
            Self::Model => "a model that the provider does not offer",
            Self::Unknown => "cause unknown",
        })
    }
}

/// A failed model call or turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// Why the call or turn failed.
    pub cause: Cause,
    /// The error in the runtime's words.
    pub message: String,
    /// When the rate limit or quota resets, if the provider said so.
    pub clears_at: Option<Timestamp>,
    /// Whether the failure is the usage limit of a single model, which leaves the plan's other
    /// models working.
    #[serde(default)]
    pub is_one_models_limit: bool,
}

impl Failure {
    /// Creates a failure whose cause is classified from the HTTP `status` and the `message`.
    pub fn new(status: Option<u16>, message: impl Into<String>) -> Self {
        let message = message.into();
        let cause = Cause::classify(status, &message);
        Self {
            cause,
            is_one_models_limit: names_one_models_limit(&message),
            message,
            clears_at: None,
        }
    }

    /// A string that is equal for failures with the same cause. For an unknown cause it is made of
    /// the message's words, without any word that contains a digit, because ids and counts differ
    /// from call to call.
    pub fn signature(&self) -> String {
        if self.cause != Cause::Unknown {
            return self.cause.to_string();
        }
        let words = self.message.split(|c: char| !c.is_alphanumeric() && c != '_');
        let plain =
            words.filter(|word| !word.is_empty() && !word.contains(|c: char| c.is_ascii_digit()));
        plain.take(40).collect::<Vec<_>>().join(" ").to_lowercase()
    }

    /// If this failure, which happened at the time `at`, reports a provider's weekly limit, returns
    /// when that limit resets. If the failure gives no time, the reset is assumed to be a day
    /// later.
    pub fn weekly_limit_until(&self, at: Timestamp) -> Option<Timestamp> {
        let said = self.message.to_lowercase();
        let minutes =
            || said.split_once("try again in ~")?.1.split_once(" min")?.0.parse::<u32>().ok();
        let stated =
            self.clears_at.or_else(|| Some(after(at, Duration::from_mins(minutes()?.into()))));
        let is_far = stated.is_some_and(|until| between(at, until) > Duration::from_hours(6));
        (self.cause == Cause::RateLimit
            && (is_far || said.contains("weekly"))
            && !self.is_one_models_limit)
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
            ("You've hit your Fable limit", Some(90), None),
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
    fn unknown_errors_that_differ_only_in_ids_have_one_signature() {
        let of = |message| Failure::new(None, message).signature();
        assert_eq!(of("400 bad schema (req_01Ab)"), of("400 Bad schema (req_77xZ)"));
        assert_ne!(of("400 bad schema"), of("400 bad picture"));
    }

    #[test]
    fn real_error_texts_get_their_cause() {
        for (message, cause) in [
            ("API Error: 400 scripted failure", Cause::Unknown),
            ("All models failed (2): mock/big: 400: {\"error\":{\"me ... (format)", Cause::Unknown),
            (
                "LLM request failed: provider rejected the request schema or tool payload.",
                Cause::Unknown,
            ),
            ("400: `tool_use` ids were found without `tool_result` blocks", Cause::Session),
            ("API Error: 400 due to tool use concurrency issues.", Cause::Session),
            ("413 Request too large on tokens per minute (TPM): Limit 6000", Cause::Unknown),
            ("429 Extra usage is required for 1M context", Cause::Credit),
            ("No conversation found with session ID: 22222222", Cause::Session),
            (
                r#"500 {"message":"Context size has been exceeded.","type":"server_error"}"#,
                Cause::Session,
            ),
            (
                "429 rate_limit_error: Extra usage is required for long context requests.",
                Cause::Session,
            ),
            ("429 Too many tokens, please wait before trying again.", Cause::RateLimit),
            (r#"404: {"error":{"message":"model: nope","type":"not_found_error"}}"#, Cause::Model),
            ("⚠️ The configured model is unavailable from the pro ... nt.", Cause::Model),
            ("There's an issue with the selected model (claude-opus-5).", Cause::Model),
            ("400 invalid_request_error: You're out of extra usage.", Cause::Credit),
            ("API Error: 400 This organization has been disabled.", Cause::Account),
            ("LLM request failed: DNS lookup for the provider endpoint failed.", Cause::Provider),
            ("LLM request failed: connection refused by the provider endpoint.", Cause::Provider),
            (
                "LLM request failed: the provider endpoint is unreachable from this host.",
                Cause::Provider,
            ),
            ("LLM request failed: provider returned an internal error.", Cause::Provider),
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
