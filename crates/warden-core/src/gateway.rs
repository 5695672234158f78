use std::time::Duration;

use async_trait::async_trait;

use crate::Result;

/// The long-running process that serves a runtime's chats.
#[async_trait]
pub trait Gateway: Send + Sync {
    /// How it is doing. It takes a few seconds at most, whatever state the gateway is in.
    async fn pulse(&self) -> Pulse;

    /// The command with which a person starts or restarts it.
    fn restart_command(&self) -> String;

    /// The processes that a dead gateway left behind, each as its agent and its id.
    async fn orphans(&self) -> Result<Vec<(String, u32)>> {
        Ok(Vec::new())
    }

    /// Ends the process `pid` and its tools if it is still one of those: with TERM, and after `grace`
    /// with KILL. Returns whether it was.
    async fn end_orphan(&self, _pid: u32, _grace: Duration) -> Result<bool> {
        Ok(false)
    }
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
