//! A restart holds up every chat, so restarts are spaced out, can be vetoed, and are recorded.

use warden_core::time::{apart, roughly};
use warden_core::{Result, RuntimeId, Timestamp};

use crate::Deed;
use crate::Supervisor;
use crate::chat::Chat;

fn last_restart(runtime: &RuntimeId) -> String {
    format!("last_restart {runtime}")
}

impl Supervisor {
    pub(crate) fn note_restart(&self, runtime: &RuntimeId) -> Result<()> {
        self.store().commit(|changes| changes.set_fact(&last_restart(runtime), &self.now()))
    }
}

impl Chat {
    /// When we last restarted its gateway.
    pub fn last_restart(&self) -> Result<Option<Timestamp>> {
        self.store().fact(&last_restart(&self.id.runtime))
    }

    pub fn obstacle_to_restart(&self, evidence: &str) -> Result<Option<String>> {
        let (cooldown, now) = (self.supervisor.settings().restart_cooldown, self.supervisor.now());
        if self.last_restart()?.is_some_and(|last| apart(last, now) < cooldown) {
            return Ok(Some(format!("the last restart was less than {} ago", roughly(cooldown))));
        }
        Ok(self.is_vetoed(Deed::Restart, evidence).then(|| "the host program vetoed that".into()))
    }

    /// Takes the next restart for this chat, or says what is in the way. It is noted before it is
    /// made, so that neither a crash nor another chat can bring on a second one.
    pub fn claim_restart(&self, evidence: &str) -> Result<Option<String>> {
        let _alone = self.supervisor.own_latch("restart").take()?;
        let obstacle = self.obstacle_to_restart(evidence)?;
        if obstacle.is_none() {
            self.supervisor.note_restart(&self.id.runtime)?;
        }
        Ok(obstacle)
    }
}
