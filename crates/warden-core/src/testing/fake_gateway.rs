use std::sync::PoisonError;
use std::time::Duration;

use super::{FakeChat, FakeRuntime};
use crate::*;

/// The gateway of a [`FakeRuntime`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FakeGateway {
    /// How it is doing. Unless it is up, resets, stops and wakes fail.
    pub pulse: Pulse,
    /// How often it was restarted.
    pub restarts: u64,
    /// The time at which it takes up the running turns after a restart, if it does.
    pub resumes_at: Option<Timestamp>,
    /// The processes that an earlier one left behind, each with its agent.
    pub orphans: Vec<(String, u32)>,
}

impl Default for FakeGateway {
    fn default() -> Self {
        Self { pulse: Pulse::Up(None), restarts: 0, resumes_at: None, orphans: Vec::new() }
    }
}

impl FakeRuntime {
    /// Reads or changes its gateway.
    pub fn with_gateway<T>(&self, visit: impl FnOnce(&mut FakeGateway) -> T) -> T {
        visit(&mut self.gateway.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn answers(&self, chat: &FakeChat) -> Result<()> {
        match self.with_gateway(|gateway| gateway.pulse) {
            Pulse::Up(_) => chat.outage.clone().map_or(Ok(()), Err),
            Pulse::Silent(_) => Err(Error::new(ErrorKind::Timeout, "the gateway does not answer")),
            Pulse::Down => Err(Error::new(ErrorKind::Unavailable, "the gateway is down")),
        }
    }

    pub(super) fn restart(&self) -> Result<()> {
        let resumes_at = self.with_gateway(|gateway| {
            gateway.pulse = Pulse::Up(None);
            gateway.restarts += 1;
            gateway.resumes_at
        });
        for chat in self.chats().values_mut().filter(|c| c.state.activity == Activity::Running) {
            let resume = EventKind::Prompt(Prompt::system("Go on with the interrupted turn."));
            resumes_at.into_iter().for_each(|at| chat.add(at, resume.clone(), Activity::Running));
        }
        Ok(())
    }
}

#[async_trait]
impl Gateway for FakeRuntime {
    async fn pulse(&self) -> Pulse {
        self.with_gateway(|gateway| gateway.pulse)
    }

    fn restart_command(&self) -> String {
        "fake restart".into()
    }

    async fn orphans(&self) -> Result<Vec<(String, u32)>> {
        Ok(self.with_gateway(|gateway| gateway.orphans.clone()))
    }

    async fn end_orphan(&self, pid: u32, _grace: Duration) -> Result<bool> {
        Ok(self.with_gateway(|gateway| {
            gateway.orphans.extract_if(.., |(_, own)| *own == pid).count() > 0
        }))
    }
}
