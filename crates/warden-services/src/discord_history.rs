use secrecy::SecretString;
use serde_json::Value;
use warden_core::{ChatService, Error, ErrorKind, Posted, Result, Route, RuntimeId, async_trait};

use crate::discord::{messages_url, signed};
use crate::http;

/// How many messages to fetch from a channel, which is the most that Discord returns in one call.
const HISTORY_LENGTH: u32 = 100;

/// The bot token for reading a Discord channel, and the rules for which messages there the agent
/// answers.
#[derive(Debug)]
#[non_exhaustive]
pub struct Listener {
    token: SecretString,
    /// Whether the token belongs to the agent's own bot. If not, a message from any bot is treated
    /// as the agent's.
    pub is_the_agent: bool,
    /// The ids or usernames of the people whom the agent answers, or `None` if it answers everyone.
    pub senders: Option<Vec<String>>,
    /// Whether the agent answers only messages that mention it.
    pub needs_mention: bool,
}

impl Listener {
    /// Creates a listener that reads as the bot with this `token`, for an agent that answers
    /// everyone.
    pub fn new(token: &str) -> Self {
        Self { token: token.into(), is_the_agent: false, senders: None, needs_mention: false }
    }

    /// Converts `message` if the agent wrote it or would have received it, and otherwise returns
    /// `None`. `agent` is the user id of the agent's bot, if known.
    fn hears(&self, message: &Value, agent: Option<&str>) -> Option<Posted> {
        let is_the_agent =
            |user: &Value| user["bot"] == true && agent.is_none_or(|id| user["id"] == id);
        let author = &message["author"];
        let at = message["timestamp"].as_str()?.parse().ok()?;
        let is_named = |sender: &String| author["id"] == **sender || author["username"] == **sender;
        let is_for_it = author["bot"] != true
            && self.senders.as_ref().is_none_or(|senders| senders.iter().any(is_named))
            && (!self.needs_mention
                || message["mentions"].as_array().is_some_and(|all| all.iter().any(is_the_agent)));
        // Type 0 is a plain message and 19 is a reply. Joins, pins and other notices have other
        // types.
        let is_text = matches!(message["type"].as_u64(), None | Some(0 | 19));
        let name =
            author["global_name"].as_str().or(author["username"].as_str()).unwrap_or("someone");
        let posted = Posted::new(at, is_for_it.then(|| name.into()), message["content"].as_str()?);
        (is_text && (is_for_it || is_the_agent(author))).then_some(posted)
    }
}

/// Whether Discord has withheld the content of `message`. A person cannot send an empty message, so
/// one with no text and no other content must have been withheld.
fn is_withheld(message: &Value) -> bool {
    let parts = ["attachments", "embeds", "sticker_items", "message_snapshots", "poll", "activity"];
    let is_empty = |part: &Value| part.is_null() || part.as_array().is_some_and(Vec::is_empty);
    (message["type"] == 0 && message["author"]["bot"] != true && message["content"] == "")
        && parts.iter().all(|part| is_empty(&message[part]))
}

type Finder = dyn Fn(&RuntimeId, &Route) -> Option<Listener> + Send + Sync;

/// Reads the most recent messages of Discord channels.
pub struct DiscordHistory {
    api: String,
    listener_for: Box<Finder>,
}

impl DiscordHistory {
    /// Creates a reader for the Discord API at `api`. `listener_for` returns the listener for a
    /// channel, and a channel without one is not read.
    pub fn new(
        api: &str,
        listener_for: impl Fn(&RuntimeId, &Route) -> Option<Listener> + Send + Sync + 'static,
    ) -> Self {
        Self { api: api.trim_end_matches('/').to_owned(), listener_for: Box::new(listener_for) }
    }
}

#[async_trait]
impl ChatService for DiscordHistory {
    async fn recent(&self, runtime: &RuntimeId, route: &Route) -> Result<Vec<Posted>> {
        let is_ours = route.service == "discord" && route.channel.parse::<u64>().is_ok();
        let Some(listener) = is_ours.then(|| (self.listener_for)(runtime, route)).flatten() else {
            return Ok(Vec::new());
        };
        let token = &listener.token;
        let get = |url: String| {
            http::call_with_retry("Discord", token, move |client| signed(client.get(&url), token))
        };
        let listed =
            get(format!("{}?limit={HISTORY_LENGTH}", messages_url(&self.api, &route.channel)))
                .await?;
        let agent = match listener.is_the_agent {
            true => get(format!("{}/users/@me", self.api)).await.unwrap_or_default(),
            false => Value::Null,
        };
        let messages = listed.as_array().into_iter().flatten();
        let is_heard = |message: &&Value| listener.hears(message, agent["id"].as_str()).is_some();
        let mut asked =
            messages.clone().filter(is_heard).filter(|message| message["author"]["bot"] != true);
        if asked.clone().next().is_some() && asked.all(is_withheld) {
            let error = Error::new(
                ErrorKind::Refused,
                "Discord withholds the text of the channel's messages",
            );
            return Err(error.remedy("Turn on the bot's Message Content intent"));
        }
        let mut posted: Vec<_> =
            messages.filter_map(|message| listener.hears(message, agent["id"].as_str())).collect();
        posted.sort_by_key(|message| message.at);
        Ok(posted)
    }
}
