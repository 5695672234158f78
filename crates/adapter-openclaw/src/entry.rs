use serde::{Deserialize, Deserializer};
use serde_json::Value;
use warden_core::{Route, Timestamp};

use crate::wake::ReplyRoute;

/// OpenClaw's record of one chat. It is the same JSON in `sessions.json` and in the SQLite store.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entry {
    pub session_id: Option<String>,
    pub session_file: Option<String>,
    pub status: Option<Status>,
    pub last_run_error: Option<String>,
    pub model: Option<String>,
    pub chat_type: Option<String>,
    pub total_tokens: Option<Number>,
    pub context_tokens: Option<Number>,
    pub compaction_count: Option<Number>,
    pub num_turns: Option<Number>,
    pub updated_at: Option<Number>,
    pub started_at: Option<Number>,
    pub ended_at: Option<Number>,
    pub session_started_at: Option<Number>,
    pub last_interaction_at: Option<Number>,
    pub model_provider: Option<String>,
    pub context_tokens_source: Option<String>,
    /// The chat that started this session as its subagent.
    pub spawned_by: Option<String>,
    model_override: Option<String>,
    provider_override: Option<String>,
    model_override_source: Option<String>,
    /// The ids of the sessions of other programs that run the chat's turns. Older releases keep the
    /// id of a Claude Code session in one of the next two fields.
    #[serde(rename = "cliSessionBindings", deserialize_with = "ids_in_bindings")]
    bound: BoundSessions,
    #[serde(rename = "cliSessionIds", deserialize_with = "id_in_table")]
    listed_claude_session: Option<String>,
    #[serde(rename = "claudeCliSessionId", deserialize_with = "plain_text")]
    named_claude_session: Option<String>,
    /// The objective that `/goal` has set, while the goal is active. A reset clears it.
    #[serde(deserialize_with = "active_goal")]
    pub goal: Option<String>,
    /// The name that a person or the gateway gave the session.
    #[serde(deserialize_with = "plain_text")]
    pub label: Option<String>,
    /// The title that the gateway made up for a session of its web interface.
    #[serde(deserialize_with = "plain_text")]
    pub display_name: Option<String>,
    /// The name of a group, of a channel in it, and of a topic in it.
    #[serde(deserialize_with = "plain_text")]
    pub subject: Option<String>,
    #[serde(deserialize_with = "plain_text")]
    pub group_channel: Option<String>,
    #[serde(deserialize_with = "plain_text")]
    pub topic_name: Option<String>,
    /// The label of the last message's origin, where older gateways keep it.
    #[serde(rename = "origin", deserialize_with = "label_in_origin")]
    origin_label: Option<String>,
    delivery: Value,

    delivery_context: Value,
    /// The hash of the database row that this entry was read from.
    #[serde(skip)]
    pub hash: u64,
}

/// Deserializes only the string at the JSON `pointer`. Dropping the rest saves memory, because the
/// daemon holds every chat's entry.
fn text_at<'de, D: Deserializer<'de>>(json: D, pointer: &str) -> Result<Option<String>, D::Error> {
    Ok(Value::deserialize(json)?.pointer(pointer).and_then(Value::as_str).map(Into::into))
}

#[derive(Clone, Debug, Default, PartialEq)]
struct BoundSessions {
    claude: Option<String>,
    gemini: Option<String>,
}

fn ids_in_bindings<'de, D: Deserializer<'de>>(json: D) -> Result<BoundSessions, D::Error> {
    let bindings = Value::deserialize(json)?;
    let id = |backend: &str| bindings[backend]["sessionId"].as_str().map(Into::into);
    Ok(BoundSessions { claude: id("claude-cli"), gemini: id("google-gemini-cli") })
}

fn id_in_table<'de, D: Deserializer<'de>>(json: D) -> Result<Option<String>, D::Error> {
    text_at(json, "/claude-cli")
}

fn label_in_origin<'de, D: Deserializer<'de>>(json: D) -> Result<Option<String>, D::Error> {
    text_at(json, "/label")
}

fn active_goal<'de, D: Deserializer<'de>>(json: D) -> Result<Option<String>, D::Error> {
    let goal = Value::deserialize(json)?;
    Ok(goal["objective"].as_str().filter(|_| goal["status"] == "active").map(Into::into))
}

fn plain_text<'de, D: Deserializer<'de>>(json: D) -> Result<Option<String>, D::Error> {
    text_at(json, "")
}

/// The status of a chat's last turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Running,
    #[serde(alias = "idle", alias = "active")]
    Done,
    Failed,
    Killed,
    Timeout,
    /// The turn is waiting in the gateway's queue.
    Queued,
    /// A restart of the gateway cut the turn off.
    Interrupted,
    /// A status that we do not know, such as one that a later release has added.
    #[serde(other)]
    Other,
}

/// A count or a time in milliseconds. It is an `f64` because JavaScript has no separate integer
/// type.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct Number(f64);

impl From<i64> for Number {
    fn from(number: i64) -> Self {
        Self(number as f64)
    }
}

impl Number {
    pub fn count(self) -> u64 {
        self.0 as u64
    }

    pub fn instant(self) -> Option<Timestamp> {
        Timestamp::from_millisecond(self.0 as i64).ok()
    }
}

impl Entry {
    /// The id of the bound Claude Code session. It is written only when a turn succeeds.
    pub fn claude_session(&self) -> Option<&str> {
        let places = [&self.bound.claude, &self.listed_claude_session, &self.named_claude_session];
        places.into_iter().filter_map(Option::as_deref).find(|id| is_file_name(id))
    }

    /// The id of the bound Gemini CLI session.
    pub fn gemini_session(&self) -> Option<&str> {
        self.bound.gemini.as_deref()
    }

    pub fn ran_on_claude(&self) -> bool {
        self.claude_session().is_some() || self.model_provider.as_deref() == Some("claude-cli")
    }

    /// The model that takes the place of the agent's in this chat.
    pub fn model_override(&self) -> Option<String> {
        Some(format!("{}/{}", self.provider_override.as_ref()?, self.model_override.as_ref()?))
    }

    /// The model that was chosen for this chat. An override that only records an automatic fallback
    /// does not count, because the gateway drops it by itself.
    pub fn chosen_model(&self) -> Option<String> {
        self.model_override().filter(|_| self.model_override_source.as_deref() != Some("auto"))
    }

    /// Whether the entry does not show if a turn is running, so that the gateway must be asked.
    pub fn has_unknown_status(&self) -> bool {
        let has_not_ended = self.turn_started() > self.ended_at.and_then(Number::instant);
        self.status == Some(Status::Other) || self.status.is_none() && has_not_ended
    }

    /// The two fields that can hold the chat's reply route: that of newer gateways, then that of
    /// older ones.
    fn routes(&self) -> [&Value; 2] {
        [&self.delivery["context"], &self.delivery_context]
    }

    /// Where the chat's replies go.
    pub fn reply_route(&self) -> Option<ReplyRoute> {
        self.routes().into_iter().find_map(|route| {
            let text = |name: &str| route[name].as_str().map(str::to_owned);
            let thread = text("threadId").or_else(|| Some(route["threadId"].as_i64()?.to_string()));
            Some(ReplyRoute {
                channel: text("channel")?,
                to: text("to")?,
                account: text("accountId"),
                thread,
            })
        })
    }

    /// Whether the chat has a reply route on a channel other than the gateway's web chat.
    pub fn has_route(&self) -> bool {
        self.routes().into_iter().any(|route| {
            route["to"].is_string()
                && route["channel"].as_str().is_some_and(|name| name != "webchat")
        })
    }

    /// Whether a reply goes to the person `id` on `channel`.
    pub fn leads_to(&self, channel: &str, id: &str) -> bool {
        // Some channels reply to a room, and then only the route's origin names the person.
        self.delivery["origin"]["from"] == format!("{channel}:{id}")
            || self.routes().into_iter().any(|route| {
                route["channel"] == channel
                    && route["to"].as_str().and_then(|to| to.rsplit(':').next()) == Some(id)
            })
    }

    /// The messaging channel that the chat with this `key` is in, or `None` for a direct chat with
    /// a person.
    pub fn channel_route(&self, key: &str) -> Option<Route> {
        let routes = self.routes();
        let of_replies = |route: &&Value| {
            Some(Route::new(
                route["channel"].as_str()?,
                route["to"].as_str()?.strip_prefix("channel:")?,
            ))
        };
        let of_key = || match key.split(':').collect::<Vec<_>>()[..] {
            ["agent", _, service, "channel", channel] => Some(Route::new(service, channel)),
            _ => None,
        };
        let mut route = routes.iter().find_map(of_replies).or_else(of_key)?;
        route.account = routes.iter().find_map(|route| route["accountId"].as_str()).map(Into::into);
        Some(route)
    }

    /// Who or what the last message came from, such as `Dev id:4343`.
    pub fn origin_label(&self) -> Option<&str> {
        self.delivery["origin"]["label"].as_str().or(self.origin_label.as_deref())
    }

    pub fn turn_started(&self) -> Option<Timestamp> {
        self.started_at?.instant()
    }
}

/// Whether an id from a store can be used as a file name without leaving its folder.
pub fn is_file_name(id: &str) -> bool {
    !id.is_empty() && !id.starts_with('.') && !id.contains(['/', '\0'])
}
