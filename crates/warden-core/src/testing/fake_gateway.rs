use std::sync::PoisonError;
use std::time::Duration;

use super::{FakeChat, FakeRuntime};
use crate::*;

/// The gateway of a [`FakeRuntime`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FakeGateway {
    /// Whether the gateway is up. Unless it is, resets, stops and wakes fail.
    pub pulse: Pulse,
    /// The number of times that the gateway was restarted.
    pub restarts: u64,
    /// If set, a restart resumes each running turn with a prompt that has this timestamp.
    pub resumes_at: Option<Timestamp>,
    /// The processes that an earlier gateway left behind, each as its agent and its process id.
    pub orphans: Vec<(String, u32)>,
}

impl Default for FakeGateway {
    fn default() -> Self {
        Self { pulse: Pulse::Up(None), restarts: 0, resumes_at: None, orphans: Vec::new() }
    }
}

impl FakeRuntime {
    /// Calls `visit` to read or change the runtime's gateway.
    pub fn with_gateway<T>(&self, visit: impl FnOnce(&mut FakeGateway) -> T) -> T {
        visit(&mut self.gateway.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Fails if the gateway is not up, or if the test has given `chat` an outage.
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
