use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::policy::Span;
use crate::{Result, Route, RuntimeId, SessionKey, Timestamp, Usage};

/// A language model that answers one question, with no tools and no memory.
#[async_trait]
pub trait Model: Send + Sync {
    /// Asks once. The caller drops the future at its deadline, which must end the call.
    async fn ask(&self, question: &Question) -> Result<Answer>;

    /// Whether it may be shown a chat that ran on `provider`, as
    /// [`History::provider`](crate::History::provider) names it. A model that a person chose may
    /// read any, and one that was only found on the machine must not.
    fn may_read(&self, _provider: Option<&str>) -> bool {
        true
    }
}

/// What a [`Model`] is asked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Question {
    /// Our instructions.
    pub instructions: String,
    /// The material, which is untrusted.
    pub material: String,
    /// Another model of the same provider, to be asked in place of the usual one.
    pub model: Option<String>,
}

impl Question {
    /// `instructions`, applied to `material`.
    pub fn new(instructions: impl Into<String>, material: impl Into<String>) -> Self {
        Self { instructions: instructions.into(), material: material.into(), model: None }
    }
}

/// What a [`Model`] said.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Answer {
    /// Its words.
    pub text: String,
    /// What the call used.
    pub usage: Usage,
}

impl Answer {
    /// The answer `text`.
    pub fn new(text: impl Into<String>, usage: Usage) -> Self {
        Self { text: text.into(), usage }
    }
}

/// A way to reach a person.
#[async_trait]
pub trait Notifier: Send + Sync {
    /// Sends the alert. After a retryable error it is offered again.
    async fn notify(&self, alert: &Alert) -> Result<()>;

    /// A word that tells it from the other notifiers, also after a restart.
    fn name(&self) -> &str {
        "notifier"
    }
}

/// Something that a person should know.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Alert {
    /// A word for the sort of trouble, such as `outside` or `back-off`.
    pub cause: String,
    /// The agent that it is about.
    pub agent: Option<String>,
    /// The chat that it is about.
    pub session: Option<SessionKey>,
    /// What happened, what was done, and what the person should do.
    pub text: String,
    /// When it was raised, if it is sent much later.
    pub late_since: Option<Timestamp>,
}

impl Alert {
    /// An alert about `session`, or about the whole fleet.
    pub fn new(cause: &str, session: Option<&SessionKey>, text: impl Into<String>) -> Self {
        let agent = session.map(|session| session.agent.clone());
        Self {
            cause: cause.to_owned(),
            agent,
            session: session.cloned(),
            text: text.into(),
            late_since: None,
        }
    }
}

/// A chat service that can be asked what was written in a channel.
#[async_trait]
pub trait ChatService: Send + Sync {
    /// The last messages on a `route` of `runtime` that are from its agent or for it, oldest first.
    /// None if the route is another service's.
    async fn recent(&self, runtime: &RuntimeId, route: &Route) -> Result<Vec<Posted>>;
}

/// A message as its chat service has it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Posted {
    /// When it was sent.
    pub at: Timestamp,
    /// The person who sent it, or `None` for the agent.
    pub author: Option<String>,
    /// Its words.
    pub text: String,
}

impl Posted {
    /// The message `text`.
    pub fn new(at: Timestamp, author: Option<String>, text: impl Into<String>) -> Self {
        Self { at, author, text: text.into() }
    }
}

/// A service that knows what the wardens on all of a fleet's hosts have spent.
#[async_trait]
pub trait Hosts: Send + Sync {
    /// The latest figure of each warden for `span`, by the warden's id. That span began so long
    /// `ago`, and a warden that has been silent since then is left out.
    async fn spent(&self, span: Span, ago: Duration) -> Result<BTreeMap<String, Spent>>;
}

/// What budgets count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spent {
    /// Tokens of input, output and cache writes.
    pub tokens: u64,
    /// Dollars at list prices.
    pub dollars: f64,
}
