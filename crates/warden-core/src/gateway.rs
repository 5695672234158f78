use std::time::Duration;

use async_trait::async_trait;

use crate::{Check, Error, Result, Route, Timestamp};

/// The long-running process that serves a runtime's chats.
#[async_trait]
pub trait Gateway: Send + Sync {
    /// How it is doing. It takes a few seconds at most, whatever state the gateway is in.
    async fn pulse(&self) -> Pulse;

    /// The command with which a person starts or restarts it.
    fn restart_command(&self) -> String;

    /// Whether one that is up also does its work, such as serving each channel. It changes nothing.
    async fn checks(&self) -> Vec<Check> {
        Vec::new()
    }

    /// The work that it starts by the clock. It blocks.
    fn recurring(&self) -> Result<Vec<Recurring>> {
        Ok(Vec::new())
    }

    /// The processes that a dead gateway left behind, each as its agent and its id.
    async fn orphans(&self) -> Result<Vec<(String, u32)>> {
        Ok(Vec::new())
    }

    /// Ends the process `pid` and its tools if it is still one of those: with TERM, and after `grace`
    /// with KILL. Returns whether it was.
    async fn end_orphan(&self, _pid: u32, _grace: Duration) -> Result<bool> {
        Ok(false)
    }

    /// The gateway's bot and rules for a Discord channel, so that missed messages can be read. It blocks.
    fn discord_access(&self, _route: &Route) -> Option<DiscordAccess> {
        None
    }

    /// Posts `text` to a Discord `channel` through the gateway's `account`. Each of the `buttons` has
    /// a label and a value.
    async fn post_card(
        &self,
        _account: &str,
        _channel: &str,
        _text: &str,
        _buttons: &[(&str, String)],
    ) -> Result<()> {
        Err(Error::unsupported("post a card"))
    }

    /// The environment variables that the gateway's config gives the MCP server `name`. It blocks.
    fn mcp_variables(&self, _name: &str) -> Vec<(String, String)> {
        Vec::new()
    }
}

/// Whose messages a gateway answers in one Discord channel, and as which bot.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct DiscordAccess {
    /// The token of the gateway's bot.
    pub token: Option<String>,
    /// The ids or names of the people whom it answers. `None` means everyone.
    pub senders: Option<Vec<String>>,
    /// Whether it answers only messages that mention it.
    pub needs_mention: bool,
}

/// How a gateway is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pulse {
    /// It works, in the process with this id if that is known.
    Up(Option<u32>),
    /// Its process is there, and does not answer.
    Silent(Option<u32>),
    /// It does not run.
    Down,
}

impl Pulse {
    /// The id of its process.
    pub fn pid(self) -> Option<u32> {
        match self {
            Self::Up(pid) | Self::Silent(pid) => pid,
            Self::Down => None,
        }
    }
}

/// Work that is started by the clock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recurring {
    /// Its name.
    pub name: String,
    /// Its times, in words or as cron has them.
    pub cadence: String,
    /// The agent that does it.
    pub agent: Option<String>,
    /// When it last ran.
    pub last: Option<Timestamp>,
    /// When it runs next.
    pub next: Option<Timestamp>,
    /// Whether its last run failed.
    pub has_failed: bool,
}

impl Recurring {
    /// Work of which no run is known.
    pub fn new(name: impl Into<String>, cadence: impl Into<String>) -> Self {
        Self { name: name.into(), cadence: cadence.into(), ..Self::default() }
    }
}
