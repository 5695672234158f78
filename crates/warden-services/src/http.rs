//! One call to a service, whose address or headers hold a secret that no error may show.

use std::time::Duration;

use reqwest::{Client, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use warden_core::text::one_line;
use warden_core::{Error, ErrorKind, Result};

const DEADLINE: Duration = Duration::from_secs(20);
/// A service can answer 429 and name no wait, or one of zero.
const LEAST_REST: Duration = Duration::from_secs(1);
/// A shorter part of a secret address is a word such as `api`.
const SHORTEST_SECRET: usize = 8;

pub fn unreachable(service: &str, error: reqwest::Error) -> Error {
    let kind = if error.is_builder() { ErrorKind::Invalid } else { ErrorKind::Unavailable };
    let error = error.without_url();
    let causes =
        std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
    let root = causes.last().map(ToString::to_string).unwrap_or_default();
    Error::new(kind, format!("cannot reach {service}: {root}"))
}

/// Sends the request that `build` makes, and returns the JSON of the answer, if it has any.
pub async fn call(
    service: &str,
    secret: &SecretString,
    build: impl FnOnce(Client) -> RequestBuilder,
) -> Result<Value> {
    let failed = |error| unreachable(service, error);
    // A redirect would take the secret to another host. Discord refuses a client that has no name.
    let client = Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(DEADLINE);
    let name = concat!("DiscordBot (session-warden, ", env!("CARGO_PKG_VERSION"), ")");
    let client = client.user_agent(name).build().map_err(failed)?;
    let response = build(client).send().await.map_err(failed)?;

    let (status, header) = (response.status(), response.headers().get("retry-after").cloned());
    let text = response.text().await.unwrap_or_default();
    let body: Value = serde_json::from_str(&text).unwrap_or_default();
    if status.is_success() {
        return Ok(body);
    }
    let said = ["description", "message", "error"].into_iter().find_map(|key| body[key].as_str());
    let parts = secret.expose_secret().split(['/', '?', '&', '=', ':', '@']);
    let said = ([secret.expose_secret()].into_iter().chain(parts))
        .filter(|part| part.len() >= SHORTEST_SECRET)
        .fold(said.unwrap_or(&text).to_owned(), |said, part| said.replace(part, "[REDACTED]"));
    let cause = format!("{service} answered {status}: {}", one_line(&said, 200));
    if !status.is_server_error() && !matches!(status.as_u16(), 408 | 429) {
        return Err(Error::new(ErrorKind::Refused, cause).remedy("Check its settings"));
    }
    let seconds = (body["retry_after"].as_f64().or(body["parameters"]["retry_after"].as_f64()))
        .or_else(|| header?.to_str().ok()?.trim().parse().ok());
    let rest = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let rest = rest.or((status == 429).then(|| Duration::from_secs(30)));
    let error = Error::new(ErrorKind::Unavailable, cause);
    Err(rest.into_iter().map(|rest| rest.max(LEAST_REST)).fold(error, Error::with_retry_after))
}
