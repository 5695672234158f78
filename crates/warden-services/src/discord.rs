use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use warden_core::{Alert, Notifier, Result, async_trait};

use crate::{http, wording};

const LONGEST_MESSAGE: usize = 2000;
pub const SUPPRESS_EMBEDS: u32 = 1 << 2;

pub fn messages_url(api: &str, channel: &str) -> String {
    format!("{}/channels/{channel}/messages", api.trim_end_matches('/'))
}

/// A Discord channel that alerts are posted to.
#[derive(Debug)]
pub struct Discord {
    url: SecretString,
    bot_token: Option<SecretString>,
}

impl Discord {
    /// Through the channel's webhook.
    pub fn webhook(url: &str) -> Self {
        Self { url: url.into(), bot_token: None }
    }

    /// Through the bot with this `token` at `api`, such as `https://discord.com/api/v10`.
    pub fn bot(api: &str, token: &str, channel: &str) -> Self {
        Self { url: messages_url(api, channel).into(), bot_token: Some(token.into()) }
    }
}

#[async_trait]
impl Notifier for Discord {
    fn name(&self) -> &str {
        "discord"
    }

    async fn notify(&self, alert: &Alert) -> Result<()> {
        let escape =
            |c: char| if r"\*_~`|<>#[]-".contains(c) { format!("\\{c}") } else { c.into() };
        let content = wording::fitted(
            &wording::message(alert),
            LONGEST_MESSAGE,
            escape,
            wording::utf16_units,
        );
        let body = json!({"content": content, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
        let sent = http::call("Discord", self.bot_token.as_ref().unwrap_or(&self.url), |client| {
            let request = client.post(self.url.expose_secret()).json(&body);
            self.bot_token.iter().fold(request, signed)
        });
        sent.await.map(drop)
    }
}

pub fn signed(request: reqwest::RequestBuilder, token: &SecretString) -> reqwest::RequestBuilder {
    request.header("authorization", format!("Bot {}", token.expose_secret()))
}
