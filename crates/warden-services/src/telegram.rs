use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use warden_core::{Alert, Notifier, Result, async_trait};

use crate::{http, wording};

const LONGEST_MESSAGE: usize = 4096;

/// A Telegram bot that writes to one chat.
#[derive(Debug)]
pub struct Telegram {
    api: String,
    token: SecretString,
    chat: String,
}

impl Telegram {
    /// Creates a notifier that writes to `chat` as the bot with this `token`. `api` is a base URL
    /// such as `https://api.telegram.org`.
    pub fn new(api: &str, token: &str, chat: &str) -> Self {
        Self { api: api.trim_end_matches('/').into(), token: token.into(), chat: chat.into() }
    }
}

#[async_trait]
impl Notifier for Telegram {
    fn name(&self) -> &str {
        "telegram"
    }

    async fn notify(&self, alert: &Alert) -> Result<()> {
        // Without a `parse_mode`, Telegram treats the message as plain text, so it needs no
        // escaping.
        let text = wording::fitted(
            &wording::message(alert),
            LONGEST_MESSAGE,
            Into::into,
            wording::utf16_units,
        );
        let url = format!("{}/bot{}/sendMessage", self.api, self.token.expose_secret());
        let send = async |chat: Value| {
            let body = json!({"chat_id": chat, "text": text, "link_preview_options": {"is_disabled": true}});
            http::send("Telegram", |client| client.post(&url).json(&body)).await
        };
        let mut reply = send(self.chat.as_str().into()).await?;
        // A group gets a new id when it becomes a supergroup, which a change of its settings can
        // cause. Send the message again to the new id.
        if let Some(moved_to) = reply.body["parameters"]["migrate_to_chat_id"].as_i64() {
            reply = send(moved_to.into()).await?;
        }
        reply.succeeded("Telegram", &self.token).map(drop)
    }
}
