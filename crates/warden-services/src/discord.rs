use std::sync::OnceLock;

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use warden_core::{Alert, Error, Notifier, Result, async_trait};

use crate::{http, wording};

const LONGEST_MESSAGE: usize = 2000;
const UNKNOWN_WEBHOOK: u64 = 10_015;
const WRONG_WEBHOOK_TOKEN: u64 = 50_027;
pub const SUPPRESS_EMBEDS: u32 = 1 << 2;

pub fn messages_url(api: &str, channel: &str) -> String {
    format!("{}/channels/{channel}/messages", api.trim_end_matches('/'))
}

/// A Discord channel that alerts are posted to.
#[derive(Debug)]
pub struct Discord {
    url: SecretString,
    bot_token: Option<SecretString>,
    /// The error that showed that the webhook is gone or the token is wrong. Once it is set, no
    /// more requests are sent, because Discord bans a client that keeps making them.
    dead_end: OnceLock<Error>,
}

impl Discord {
    /// Creates a notifier that posts through the channel's webhook at `url`.
    pub fn webhook(url: &str) -> Self {
        // Without `wait=true`, Discord reports no error for a message that it fails to save.
        let url = match reqwest::Url::parse(url) {
            Ok(mut url) if url.query_pairs().all(|(name, _)| name != "wait") => {
                url.query_pairs_mut().append_pair("wait", "true").finish().to_string()
            }
            _ => url.to_owned(),
        };
        Self { url: url.into(), bot_token: None, dead_end: OnceLock::new() }
    }

    /// Creates a notifier that posts to `channel` as the bot with this `token`. `api` is a base URL
    /// such as `https://discord.com/api/v10`.
    pub fn bot(api: &str, token: &str, channel: &str) -> Self {
        let url = messages_url(api, channel).into();
        Self { url, bot_token: Some(token.into()), dead_end: OnceLock::new() }
    }
}

#[async_trait]
impl Notifier for Discord {
    fn name(&self) -> &str {
        "discord"
    }

    async fn notify(&self, alert: &Alert) -> Result<()> {
        self.dead_end.get().cloned().map_or(Ok(()), Err)?;
        let escape =
            |c: char| if r"\*_~`|<>#[]-".contains(c) { format!("\\{c}") } else { c.into() };
        let content = wording::fitted(
            &wording::message(alert),
            LONGEST_MESSAGE,
            escape,
            wording::utf16_units,
        );
        let body = json!({"content": content, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS});
        let sent = http::send("Discord", |client| {
            let request = client.post(self.url.expose_secret()).json(&body);
            self.bot_token.iter().fold(request, signed)
        });
        let reply = sent.await?;
        let is_for_good =
            matches!(reply.body["code"].as_u64(), Some(UNKNOWN_WEBHOOK | WRONG_WEBHOOK_TOKEN))
                || reply.status == 401 && reply.body["code"] == 0;
        match reply.succeeded("Discord", self.bot_token.as_ref().unwrap_or(&self.url)) {
            Err(error) if is_for_good => Err(self.dead_end.get_or_init(|| error).clone()),
            sent => sent.map(drop),
        }
    }
}

/// Adds a bot's `token` to `request` as its authorization header.
pub fn signed(request: reqwest::RequestBuilder, token: &SecretString) -> reqwest::RequestBuilder {
    request.header("authorization", format!("Bot {}", token.expose_secret()))
}
