use std::time::Duration;

use reqwest::{Method, Url};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use warden_core::text::one_line;
use warden_core::{Error, ErrorKind, Result};
use warden_host::files;

use super::Gateway;
use crate::Home;
use crate::config::Config;

const DEFAULT_PORT: &str = "8642";
const CALL_DEADLINE: Duration = Duration::from_secs(10);

/// The HTTP API of a running gateway.
pub struct Api {
    base: Url,
    key: SecretString,
}

impl Api {
    /// The API of `gateway`, or `None` unless that gateway reports that it serves one and a key is
    /// set. Another home's gateway may hold the port.
    pub fn of(home: &Home, gateway: &Gateway, config: &Config) -> Option<Self> {
        let dotenv = files::dotenv(&home.folder.join(".env"));
        let setting = |name: &str| {
            let variable = format!("API_SERVER_{}", name.to_uppercase());
            let given = dotenv.get(&variable).or(home.env.get(&variable)).map(str::to_owned);
            given.or_else(|| config.api_setting(name))
        };
        let host = match setting("host").as_deref() {
            None | Some("0.0.0.0") => "127.0.0.1".to_owned(),
            Some("::" | "::1") => "[::1]".to_owned(),
            Some(host) => host.to_owned(),
        };
        let base = format!("http://{host}:{}", setting("port").as_deref().unwrap_or(DEFAULT_PORT));
        let key = setting("key").filter(|_| gateway.serves_api)?.into();
        Some(Self { base: base.parse().ok()?, key })
    }

    pub async fn end_session(&self, id: &str) -> Result<()> {
        let body = json!({"end_reason": "session_reset"});
        self.call(Method::PATCH, &["api", "sessions", id], id, &body, CALL_DEADLINE).await
    }

    /// Runs a turn in the session `id`. Its reply goes to us, and not to the chat.
    pub async fn turn(&self, id: &str, text: &str, deadline: Duration) -> Result<()> {
        let body = json!({"messages": [{"role": "user", "content": text}]});
        self.call(Method::POST, &["v1", "chat", "completions"], id, &body, deadline).await
    }

    async fn call(
        &self,
        method: Method,
        path: &[&str],
        session: &str,
        body: &Value,
        deadline: Duration,
    ) -> Result<()> {
        let failed = |error: reqwest::Error| {
            let kind = if error.is_timeout() { ErrorKind::Timeout } else { ErrorKind::Unavailable };
            Error::new(kind, format!("Hermes's HTTP API cannot be used: {error}"))
        };
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().extend(path);
        }
        // Load no root certificates. The call is plain HTTP, and must work on a machine that has
        // none.
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(deadline);
        let request = client.build().map_err(failed)?.request(method, url);
        let request =
            request.bearer_auth(self.key.expose_secret()).header("X-Hermes-Session-Id", session);
        let response = request.json(body).send().await.map_err(failed)?;
        let status = response.status();
        let answer = response.text().await.map_err(failed)?;
        let refusal = || format!("Hermes's HTTP API answered {status}: {}", one_line(&answer, 200));
        status.is_success().then_some(()).ok_or_else(|| Error::new(ErrorKind::Refused, refusal()))
    }
}
