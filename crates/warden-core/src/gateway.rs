use std::time::Duration;

use async_trait::async_trait;

use crate::{Check, Error, Result, Route, Timestamp};

/// The long-running process that serves a runtime's chats.
#[async_trait]
pub trait Gateway: Send + Sync {
    /// Checks whether the gateway is up. This takes a few seconds at most, whatever state the
    /// gateway is in.
    async fn pulse(&self) -> Pulse;

    /// The command with which a person starts or restarts the gateway.
    fn restart_command(&self) -> String;

    /// Checks whether a gateway that is up also does its work, such as serving each channel. This
    /// changes nothing.
    async fn checks(&self) -> Vec<Check> {
        Vec::new()
    }

    /// Whether the owner can write `/warden` in a chat, so that alerts may suggest it. The gateway must
    /// check the sender, and then reply with what `session-warden chat-command` prints. This call blocks.
    fn has_chat_command(&self) -> bool {
        false
    }

    /// The jobs that the gateway starts on a schedule. This call blocks.
    fn recurring(&self) -> Result<Vec<Recurring>> {
        Ok(Vec::new())
    }

    /// The processes that a dead gateway left behind, each as the name of its agent and its process
    /// id.
    async fn orphans(&self) -> Result<Vec<(String, u32)>> {
        Ok(Vec::new())
    }

    /// Ends the process `pid` and its tools, if `orphans` would still list it. Sends TERM, and then
    /// KILL after `grace`. Returns whether the process was still an orphan.
    async fn end_orphan(&self, _pid: u32, _grace: Duration) -> Result<bool> {
        Ok(false)
    }

    /// The gateway's bot token and access rules for a Discord channel, so that missed messages can
    /// be read. This call blocks.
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

    /// The environment variables that the gateway's config gives the MCP server `name`. This call
    /// blocks.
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
    /// The ids or names of the people whom the bot answers. `None` means everyone.
    pub senders: Option<Vec<String>>,
    /// Whether the bot answers only messages that mention it.
    pub needs_mention: bool,
}

/// Whether a gateway is running and answering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pulse {
    /// The gateway works. The value is its process id, if that is known.
    Up(Option<u32>),
    /// The gateway's process is running, but does not answer. The value is its process id, if that
    /// is known.
    Silent(Option<u32>),
    /// The gateway is not running.
    Down,
}

impl Pulse {
    /// The id of the gateway's process, if it is running and the id is known.
    pub fn pid(self) -> Option<u32> {
        match self {
            Self::Up(pid) | Self::Silent(pid) => pid,
            Self::Down => None,
        }
    }
}

/// A job that is started on a schedule.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Recurring {
    /// The job's name.
    pub name: String,
    /// The job's schedule, in words or as a cron expression.
    pub cadence: String,
    /// The agent that runs the job.
    pub agent: Option<String>,
    /// When the job last ran.
    pub last: Option<Timestamp>,
    /// When the job runs next.
    pub next: Option<Timestamp>,
    /// Whether the job's last run failed.
    pub has_failed: bool,
}

impl Recurring {
    /// Creates a job whose last and next runs are not known.
    pub fn new(name: impl Into<String>, cadence: impl Into<String>) -> Self {
        Self { name: name.into(), cadence: cadence.into(), ..Self::default() }
    }
}
