use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use warden_core::{Alert, Notifier, Result, async_trait};

use crate::{http, wording};

/// The longest text in a JSON webhook's message. Slack truncates anything longer.
const LONGEST_TEXT: usize = 40_000;
/// The most bytes in an ntfy message. ntfy turns a message of 4,096 bytes or more into an
/// attachment.
const LONGEST_NTFY_MESSAGE: usize = 4095;

/// A notifier that posts alerts to a URL.
#[derive(Debug)]
pub struct Webhook {
    url: SecretString,
    is_ntfy: bool,
}

impl Webhook {
    /// Creates a webhook that posts JSON with a Slack-compatible `text` field.
    pub fn json(url: &str) -> Self {
        Self { url: url.into(), is_ntfy: false }
    }

    /// Creates a webhook that posts plain text to the ntfy topic at `url`.
    pub fn ntfy(url: &str) -> Self {
        Self { url: url.into(), is_ntfy: true }
    }

    /// Creates an ntfy webhook if the host name in `url` contains `ntfy`, and a JSON webhook
    /// otherwise.
    pub fn by_host(url: &str) -> Self {
        let names_ntfy =
            |url: reqwest::Url| url.host_str().is_some_and(|host| host.contains("ntfy"));
        Self { url: url.into(), is_ntfy: url.parse().is_ok_and(names_ntfy) }
    }
}

#[async_trait]
impl Notifier for Webhook {
    fn name(&self) -> &str {
        "webhook"
    }

    async fn notify(&self, alert: &Alert) -> Result<()> {
        let message = wording::message(alert);
        let sent = http::call("the webhook", &self.url, |client| {
            let request = client.post(self.url.expose_secret());
            if self.is_ntfy {
                let text = wording::fitted(&message, LONGEST_NTFY_MESSAGE, Into::into, str::len);
                return request.header("title", "session-warden").body(text);
            }
            let text =
                wording::fitted(&message, LONGEST_TEXT, wording::as_entity, wording::utf16_units);
            let channel = alert.session.as_ref().map(|session| &session.channel);
            // Nest the details under `alert`, because Slack would take a top-level `channel` as the
            // channel to post in.
            let about = json!({"cause": alert.cause, "agent": alert.agent, "channel": channel, "name": alert.name, "text": alert.text});
            request.json(&json!({"text": text, "mrkdwn": false, "alert": about}))
        });
        sent.await.map(drop)
    }
}

/// A dead man's switch: a URL whose service raises its own alarm when the URL stops being fetched.
#[derive(Debug)]
pub struct Heartbeat(SecretString);

impl Heartbeat {
    /// Creates a heartbeat that fetches `url`.
    pub fn new(url: &str) -> Self {
        Self(url.into())
    }
}

/// Notifying only fetches the URL. Nothing of the alert is sent.
#[async_trait]
impl Notifier for Heartbeat {
    fn name(&self) -> &str {
        "heartbeat"
    }

    async fn notify(&self, _: &Alert) -> Result<()> {
        let fetched =
            http::call("the heartbeat URL", &self.0, |client| client.get(self.0.expose_secret()));
        fetched.await.map(drop)
    }
}
