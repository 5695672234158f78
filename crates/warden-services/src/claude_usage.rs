//! Reads a Claude subscription's weekly usage from an endpoint that Anthropic does not document.

use std::path::Path;

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use warden_core::{Error, ErrorKind, Result, Timestamp};
use warden_host::files;

use crate::http;

/// Queries `url` with the login that Claude Code keeps in the file `credentials`. Returns the
/// percentage of the weekly limit that is used, and when the limit resets.
pub async fn weekly_usage(url: &str, credentials: &Path) -> Result<(f64, Timestamp)> {
    let login: Value =
        serde_json::from_slice(&files::read(credentials)?.unwrap_or_default()).unwrap_or_default();
    let token = login["claudeAiOauth"]["accessToken"].as_str();
    let token: SecretString =
        token.ok_or_else(|| Error::invalid(credentials, "it holds no login"))?.into();
    let answer = http::call("the usage endpoint", &token, |client| {
        client
            .get(url)
            .bearer_auth(token.expose_secret())
            .header("anthropic-beta", "oauth-2025-04-20")
    })
    .await?;
    let listed = answer["limits"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|limit| limit["kind"] == "weekly_all");
    let figures =
        listed.map(|limit| (limit, "percent")).chain([(&answer["seven_day"], "utilization")]);
    figures
        .filter_map(|(limit, key)| {
            Some((limit[key].as_f64()?, limit["resets_at"].as_str()?.parse().ok()?))
        })
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .ok_or_else(|| Error::new(ErrorKind::Invalid, "the usage endpoint gave no weekly figure"))
}
