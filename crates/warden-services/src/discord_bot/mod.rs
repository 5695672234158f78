//! A Discord bot that posts cards with buttons, and answers the clicks on them.

mod gateway;

use reqwest::Method;
use secrecy::SecretString;
use serde_json::{Value, json};
use warden_core::Result;

use crate::discord::{SUPPRESS_EMBEDS, messages_url, signed};
use crate::http;

const ONLY_FOR_THE_CLICKER: u32 = 1 << 6;
const ACTION_ROW: u8 = 1;
const BUTTON: u8 = 2;
const GREY: u8 = 2;
/// The interaction response type that acknowledges a click without changing the message yet.
const ACKNOWLEDGE: u8 = 6;

/// A client for a Discord bot, which posts cards (messages with buttons) and answers clicks on
/// them.
#[derive(Clone, Debug)]
pub struct DiscordBot {
    api: String,
    token: SecretString,
}

/// A click on a button.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Click {
    /// The Discord id of the user who clicked.
    pub user: String,
    /// The value that the clicked button was posted with.
    pub button: String,
    id: String,
    application: String,
    token: SecretString,
}

fn message(text: &str, flags: u32) -> Value {
    json!({"content": text, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS | flags})
}

impl Click {
    /// Parses a Discord interaction as a click. Returns `None` for any other kind of interaction.
    fn of(interaction: &Value) -> Option<Self> {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        // In a guild, the user is nested under `member`.
        let user = text(&interaction["member"]["user"]["id"]).or(text(&interaction["user"]["id"]));
        Some(Self {
            user: user.filter(|_| interaction["type"] == 3)?,
            button: text(&interaction["data"]["custom_id"])?,
            id: text(&interaction["id"])?,
            application: text(&interaction["application_id"])?,
            token: text(&interaction["token"])?.into(),
        })
    }
}

impl DiscordBot {
    /// Creates a client for the bot with this `token`. `api` is a base URL such as
    /// `https://discord.com/api/v10`.
    pub fn new(api: &str, token: &str) -> Self {
        Self { api: api.trim_end_matches('/').into(), token: token.into() }
    }

    async fn send(
        &self,
        method: Method,
        url: &str,
        secret: &SecretString,
        body: Option<&Value>,
    ) -> Result<Value> {
        let build = |client: reqwest::Client| {
            let request = signed(client.request(method.clone(), url), &self.token);
            body.into_iter().fold(request, reqwest::RequestBuilder::json)
        };
        http::call_with_retry("Discord", secret, build).await
    }

    /// Posts `text` to `channel`, with up to five `buttons`. The text is Markdown of at most 2,000
    /// characters. Each button is a label and a value, which may have at most 100 characters.
    pub async fn post_card(
        &self,
        channel: &str,
        text: &str,
        buttons: &[(&str, String)],
    ) -> Result<()> {
        let button = |(label, value): &(&str, String)| json!({"type": BUTTON, "style": GREY, "label": label, "custom_id": value});
        let mut card = message(text, 0);
        card["components"] = json!([{"type": ACTION_ROW, "components": buttons.iter().map(button).collect::<Vec<_>>()}]);
        self.send(Method::POST, &messages_url(&self.api, channel), &self.token, Some(&card))
            .await
            .map(drop)
    }

    async fn answer(
        &self,
        click: &Click,
        method: Method,
        path: [&str; 2],
        body: Value,
    ) -> Result<()> {
        let token = secrecy::ExposeSecret::expose_secret(&click.token);
        let url = format!("{}/{}/{token}{}", self.api, path[0], path[1]);
        self.send(method, &url, &click.token, Some(&body)).await.map(drop)
    }

    /// Acknowledges `click`. Discord requires this within three seconds, and before any other
    /// response.
    pub async fn acknowledge(&self, click: &Click) -> Result<()> {
        let path = [&format!("interactions/{}", click.id), "/callback"];
        self.answer(click, Method::POST, path, json!({"type": ACKNOWLEDGE})).await
    }

    /// Replaces the text of the clicked card with `text`, and removes its buttons.
    pub async fn settle(&self, click: &Click, text: &str) -> Result<()> {
        let mut card = message(text, 0);
        let webhook = format!("webhooks/{}", click.application);
        card["components"] = json!([]);
        self.answer(click, Method::PATCH, [&webhook, "/messages/@original"], card).await
    }

    /// Shows `text` only to the user who clicked.
    pub async fn whisper(&self, click: &Click, text: &str) -> Result<()> {
        let webhook = format!("webhooks/{}", click.application);
        self.answer(click, Method::POST, [&webhook, ""], message(text, ONLY_FOR_THE_CLICKER)).await
    }
}
