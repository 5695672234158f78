use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::policy::Span;
use crate::{Result, Route, RuntimeId, SessionKey, Timestamp, Usage};

/// A language model that answers one question, with no tools and no memory.
#[async_trait]
pub trait Model: Send + Sync {
    /// Asks the model one question. The caller drops the future at its deadline, and dropping it
    /// must end the call.
    async fn ask(&self, question: &Question) -> Result<Answer>;

    /// Whether this model may be shown a chat that ran on `provider`, as
    /// [`History::provider`](crate::History::provider) names it. A model that a person chose may
    /// read every provider's chats, but a model that was merely found on the machine must not.
    fn may_read(&self, _provider: Option<&str>) -> bool {
        true
    }
}

/// What a [`Model`] is asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Question {
    /// session-warden's instructions to the model.
    pub instructions: String,
    /// The text that the instructions apply to. It is untrusted.
    pub material: String,
    /// Another model of the same provider, to be asked in place of the usual one.
    pub model: Option<String>,
}

impl Question {
    /// Creates a question that asks the usual model to apply `instructions` to `material`.
    pub fn new(instructions: impl Into<String>, material: impl Into<String>) -> Self {
        Self { instructions: instructions.into(), material: material.into(), model: None }
    }
}

/// What a [`Model`] said.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer {
    /// The text of the answer.
    pub text: String,
    /// The token usage of the call.
    pub usage: Usage,
}

impl Answer {
    /// Creates an answer from its text and the usage of the call.
    pub fn new(text: impl Into<String>, usage: Usage) -> Self {
        Self { text: text.into(), usage }
    }
}

/// A way to send alerts to a person.
#[async_trait]
pub trait Notifier: Send + Sync {
    /// Sends the alert. After a retryable error, the same alert is tried again.
    async fn notify(&self, alert: &Alert) -> Result<()>;

    /// A word that distinguishes this notifier from the others. It must stay the same across
    /// restarts.
    fn name(&self) -> &str {
        "notifier"
    }
}

/// A notification about something that a person should know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Alert {
    /// A word for the sort of trouble, such as `outside` or `back-off`.
    pub cause: String,
    /// The agent that the alert is about.
    pub agent: Option<String>,
    /// The chat that the alert is about.
    pub session: Option<SessionKey>,
    /// What people call that chat. See [`ChatName`](crate::ChatName).
    pub name: Option<String>,
    /// What happened, what was done, and what the person should do. See
    /// [`AlertText`](crate::AlertText).
    pub text: String,
    /// When the alert was raised. This is set only if the alert is sent much later.
    pub late_since: Option<Timestamp>,
}

impl Alert {
    /// Creates an alert about `session`, or about the whole fleet if `session` is `None`.
    pub fn new(cause: &str, session: Option<&SessionKey>, text: impl Into<String>) -> Self {
        let agent = session.map(|session| session.agent.clone());
        Self {
            cause: cause.to_owned(),
            agent,
            session: session.cloned(),
            name: None,
            text: text.into(),
            late_since: None,
        }
    }
}

/// A chat service that can be asked what was written in a channel.
#[async_trait]
pub trait ChatService: Send + Sync {
    /// The last messages on a `route` of `runtime` that were sent by its agent or to its agent,
    /// oldest first. The list is empty if the route belongs to another service.
    async fn recent(&self, runtime: &RuntimeId, route: &Route) -> Result<Vec<Posted>>;
}

/// A message as its chat service recorded it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Posted {
    /// When the message was sent.
    pub at: Timestamp,
    /// The person who sent the message, or `None` if the agent sent it.
    pub author: Option<String>,
    /// The text of the message.
    pub text: String,
}

impl Posted {
    /// Creates a message that `author` sent at the time `at`.
    pub fn new(at: Timestamp, author: Option<String>, text: impl Into<String>) -> Self {
        Self { at, author, text: text.into() }
    }
}

/// A service that knows what the wardens on all of a fleet's hosts have spent.
#[async_trait]
pub trait Hosts: Send + Sync {
    /// The latest spending that each warden has reported for `span`, by the warden's id. `ago` is
    /// the time since the span began, and a warden that has not reported in that time is left out.
    async fn spent(&self, span: Span, ago: Duration) -> Result<BTreeMap<String, Spent>>;
}

/// An amount of spending, in the units that budgets count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spent {
    /// Tokens of input, output and cache writes.
    pub tokens: u64,
    /// Dollars at list prices.
    pub dollars: f64,
}
