//! Reads the spending of all session-warden instances from the Prometheus server that scrapes them.

use std::collections::BTreeMap;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use warden_core::policy::Span;
use warden_core::{Error, ErrorKind, Hosts, Result, Spent, async_trait};

use crate::http;

const SERVICE: &str = "Prometheus";
/// A session-warden instance that was scraped within this time is considered to be up.
const FRESH: Duration = Duration::from_secs(300);

/// A Prometheus server, or anything with its query API.
#[derive(Debug)]
pub struct Prometheus(SecretString);

impl Prometheus {
    /// Creates a client for the server at `url`, which may include a user name and a password.
    pub fn new(url: &str) -> Self {
        Self(url.trim_end_matches('/').into())
    }

    /// Returns the name of each session-warden instance with its latest value of `metric` for
    /// `span`, looking back at most `ago`.
    async fn latest(&self, metric: &str, span: Span, ago: Duration) -> Result<Vec<(String, f64)>> {
        let within = |time: Duration| {
            let series = format!(r#"session_warden_{metric}{{span="{}"}}"#, span.name());
            format!("max by (warden) (last_over_time({series}[{}s]))", time.as_secs().max(1))
        };
        // Fall back to older samples, because what a host spent before it went down still counts.
        let query = format!("{} or {}", within(ago.min(FRESH)), within(ago));
        let url = format!("{}/api/v1/query", self.0.expose_secret());
        let url = reqwest::Url::parse_with_params(&url, [("query", query)]).map_err(|_| {
            Error::new(
                ErrorKind::Invalid,
                "the address of Prometheus is not a URL such as http://localhost:9090",
            )
        })?;
        let answer = http::call(SERVICE, &self.0, |client| client.get(url)).await?;
        let figure = |series: &serde_json::Value| {
            let value = series["value"][1].as_str()?.parse().ok();
            let value = value.filter(|value: &f64| value.is_finite() && *value >= 0.0)?;
            Some((series["metric"]["warden"].as_str()?.to_owned(), value))
        };
        let series = answer["data"]["result"].as_array();
        series.and_then(|all| all.iter().map(figure).collect()).ok_or_else(|| {
            Error::new(ErrorKind::Invalid, "the answer of Prometheus is not a list of figures")
        })
    }
}

#[async_trait]
impl Hosts for Prometheus {
    async fn spent(&self, span: Span, ago: Duration) -> Result<BTreeMap<String, Spent>> {
        let mut wardens = BTreeMap::<_, Spent>::new();
        for (warden, tokens) in self.latest("spent_tokens", span, ago).await? {
            wardens.entry(warden).or_default().tokens = tokens as u64;
        }
        for (warden, dollars) in self.latest("spent_dollars", span, ago).await? {
            wardens.entry(warden).or_default().dollars = dollars;
        }
        Ok(wardens)
    }
}
