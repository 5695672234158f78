//! HTTP calls to services. A call's URL or headers hold a secret, which must never appear in an
//! error.

use std::time::Duration;

use reqwest::{Client, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use warden_core::text::one_line;
use warden_core::{Error, ErrorKind, Result, Timestamp};

const DEADLINE: Duration = Duration::from_secs(20);
/// The shortest wait before a retry. A service can answer 429 and ask for no wait, or a wait of
/// zero.
pub const SHORTEST_BACKOFF: Duration = Duration::from_secs(1);
/// The longest backoff that [`retry_once`] sleeps through before retrying. For a longer one it
/// returns the error.
const INLINE_BACKOFF: Duration = Duration::from_secs(10);
/// The shortest part of a secret URL that is masked in errors. A shorter part is an ordinary word
/// such as `api`.
const SHORTEST_SECRET: usize = 8;
/// The number of bytes after which a response body is no longer read. The longest real answer, a
/// model's, is some tens of kilobytes.
const LONGEST_ANSWER: usize = 4 << 20;

/// Converts a failed request into an error that names `service` and leaves out the URL, which may
/// be secret.
pub fn unreachable(service: &str, error: reqwest::Error) -> Error {
    let kind = if error.is_builder() { ErrorKind::Invalid } else { ErrorKind::Unavailable };
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let root = causes.last().map(ToString::to_string).unwrap_or_default();
    Error::new(kind, format!("cannot reach {service}: {root}"))
}

/// A service's HTTP response.
pub struct Reply {
    pub status: StatusCode,
    /// The body as JSON, or null if it is not JSON or did not arrive whole.
    pub body: Value,
    text: String,
    retry_after: Option<String>,
}

/// Sends the request that `build` makes. An error means that no response arrived; a response with
/// an error status is `Ok`.
pub async fn send(service: &str, build: impl FnOnce(Client) -> RequestBuilder) -> Result<Reply> {
    let failed = |error| unreachable(service, error);
    // Redirects are off, because one could send the secret to another host. The user agent is set
    // because Discord refuses a client without one.
    let client = Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(DEADLINE);
    let name = concat!("DiscordBot (session-warden, ", env!("CARGO_PKG_VERSION"), ")");
    let client = client.user_agent(name).build().map_err(failed)?;
    let mut response = build(client).send().await.map_err(failed)?;
    let mut bytes = Vec::new();
    while bytes.len() < LONGEST_ANSWER
        && let Ok(Some(chunk)) = response.chunk().await
    {
        bytes.extend(chunk);
    }
    let retry_after = response.headers().get("retry-after").and_then(|header| header.to_str().ok());
    Ok(Reply {
        status: response.status(),
        body: serde_json::from_slice(&bytes).unwrap_or_default(),
        text: String::from_utf8_lossy(&bytes).into_owned(),
        retry_after: retry_after.map(|header| header.trim().to_owned()),
    })
}

impl Reply {
    /// Returns the JSON body if the request succeeded. Otherwise returns an error with the
    /// service's message, in which `secret` is masked.
    pub fn succeeded(self, service: &str, secret: &SecretString) -> Result<Value> {
        let Self { status, body, text, .. } = &self;
        if status.is_success() {
            return Ok(self.body);
        }
        let said = ["/description", "/message", "/error/message", "/error"];
        let said = said.into_iter().find_map(|place| body.pointer(place)?.as_str());
        let parts = secret.expose_secret().split(['/', '?', '&', '=', ':', '@']);
        let said = ([secret.expose_secret()].into_iter().chain(parts))
            .filter(|part| part.len() >= SHORTEST_SECRET)
            .fold(said.unwrap_or(text).to_owned(), |said, part| said.replace(part, "[REDACTED]"));
        let cause = format!("{service} answered {}: {}", self.status_line(), one_line(&said, 300));
        if !status.is_server_error() && !matches!(status.as_u16(), 408 | 429) {
            return Err(Error::new(ErrorKind::Refused, cause).remedy("Check its settings"));
        }
        let backoff = self.backoff().or((*status == 429).then(|| Duration::from_secs(30)));
        let error = Error::new(ErrorKind::Unavailable, cause);
        Err(backoff
            .into_iter()
            .map(|backoff| backoff.max(SHORTEST_BACKOFF))
            .fold(error, Error::with_retry_after))
    }

    fn status_line(&self) -> String {
        let reason = self.status.canonical_reason().map(|reason| format!(" {reason}"));
        format!("with status {}{}", self.status.as_u16(), reason.unwrap_or_default())
    }

    /// Returns the wait that the service asks for, in the body or in the `Retry-After` header. The
    /// header can hold seconds or a date.
    fn backoff(&self) -> Option<Duration> {
        let body = &self.body;
        let header = self.retry_after.as_deref().unwrap_or_default();
        let seconds = body["retry_after"].as_f64().or(body["parameters"]["retry_after"].as_f64());
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok();
        let until_date = date.map(|date| warden_core::time::between(Timestamp::now(), date));
        let seconds = seconds.or(header.parse().ok());
        seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).or(until_date)
    }
}

/// Sends the request that `build` makes, and returns the JSON of the answer, if it has any.
pub async fn call(
    service: &str,
    secret: &SecretString,
    build: impl FnOnce(Client) -> RequestBuilder,
) -> Result<Value> {
    send(service, build).await?.succeeded(service, secret)
}

/// Sends the request that `build` makes, and returns the JSON of the answer. Retries once if the
/// service asks for a backoff of a few seconds.
pub async fn call_with_retry(
    service: &str,
    secret: &SecretString,
    build: impl Fn(Client) -> RequestBuilder,
) -> Result<Value> {
    retry_once(Error::retry_after, || call(service, secret, &build)).await
}

/// Runs `attempt`. If it fails and `backoff` returns a wait of at most a few seconds for the error,
/// sleeps that long and tries once more.
pub async fn retry_once<T, F: Future<Output = Result<T>>>(
    backoff: impl Fn(&Error) -> Option<Duration>,
    attempt: impl Fn() -> F,
) -> Result<T> {
    let first = attempt().await;
    match first.as_ref().err().and_then(backoff) {
        Some(backoff) if backoff <= INLINE_BACKOFF => tokio::time::sleep(backoff).await,
        _ => return first,
    }
    attempt().await
}
