use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use warden_core::{Alert, Notifier, Result, async_trait};

use crate::{http, wording};

/// Slack cuts a longer text.
const LONGEST_TEXT: usize = 40_000;
/// From 4,096 bytes on, ntfy makes an attachment of a message.
const LONGEST_NTFY_MESSAGE: usize = 4095;

/// An address that alerts are posted to.
#[derive(Debug)]
pub struct Webhook {
    url: SecretString,
    is_ntfy: bool,
}

impl Webhook {
    /// One that takes JSON, with Slack's `text` in it.
    pub fn json(url: &str) -> Self {
        Self { url: url.into(), is_ntfy: false }
    }

    /// A topic of ntfy, which takes plain text.
    pub fn ntfy(url: &str) -> Self {
        Self { url: url.into(), is_ntfy: true }
    }

    /// The sort that the name of its host suggests.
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
            // Slack would take a `channel` at the top for the one to post in.
            let about = json!({"cause": alert.cause, "agent": alert.agent, "channel": channel, "text": alert.text});
            request.json(&json!({"text": text, "mrkdwn": false, "alert": about}))
        });
        sent.await.map(drop)
    }
}

/// A dead man's switch: an address that raises an alarm of its own once it is no longer fetched.
#[derive(Debug)]
pub struct Heartbeat(SecretString);

impl Heartbeat {
    /// The switch at `url`.
    pub fn new(url: &str) -> Self {
        Self(url.into())
    }
}

/// It fetches the address, and says nothing of the alert.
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
