use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use warden_core::{Alert, ChatService, Notifier, Posted, Result, Route, RuntimeId, async_trait};

use crate::{http, wording};

const LONGEST_MESSAGE: usize = 2000;
const SUPPRESS_EMBEDS: u32 = 1 << 2;
const HISTORY_LENGTH: u32 = 15;

fn messages_url(api: &str, channel: &str) -> String {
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

fn signed(request: reqwest::RequestBuilder, token: &SecretString) -> reqwest::RequestBuilder {
    request.header("authorization", format!("Bot {}", token.expose_secret()))
}

type TokenFinder = dyn Fn(&RuntimeId, &Route) -> Option<String> + Send + Sync;

/// The last messages of Discord's channels.
pub struct DiscordHistory {
    api: String,
    token_for: Box<TokenFinder>,
}

impl DiscordHistory {
    /// Asks `api` with the bot token that `token_for` gives. A channel without one is not read.
    pub fn new(
        api: &str,
        token_for: impl Fn(&RuntimeId, &Route) -> Option<String> + Send + Sync + 'static,
    ) -> Self {
        Self { api: api.to_owned(), token_for: Box::new(token_for) }
    }
}

#[async_trait]
impl ChatService for DiscordHistory {
    async fn recent(&self, runtime: &RuntimeId, route: &Route) -> Result<Vec<Posted>> {
        let is_ours = route.service == "discord" && route.channel.parse::<u64>().is_ok();
        let Some(token) = is_ours.then(|| (self.token_for)(runtime, route)).flatten() else {
            return Ok(Vec::new());
        };
        let url = format!("{}?limit={HISTORY_LENGTH}", messages_url(&self.api, &route.channel));
        let token = token.into();
        let listed =
            http::call("Discord", &token, |client| signed(client.get(url), &token)).await?;
        let mut posted: Vec<_> =
            listed.as_array().into_iter().flatten().filter_map(posted).collect();
        posted.sort_by_key(|message| message.at);
        Ok(posted)
    }
}

fn posted(message: &Value) -> Option<Posted> {
    // Joins, pins and the like have other types than a message and a reply.
    matches!(message["type"].as_u64(), None | Some(0 | 19)).then_some(())?;
    let (author, at) = (&message["author"], message["timestamp"].as_str()?.parse().ok()?);
    let name = author["global_name"].as_str().or(author["username"].as_str()).unwrap_or("someone");
    Some(Posted::new(
        at,
        (author["bot"] != true).then(|| name.into()),
        message["content"].as_str()?,
    ))
}
