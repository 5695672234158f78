//! Limits gateway restarts. A restart holds up every chat, so restarts are spaced out, can be
//! vetoed, and are recorded.

use warden_core::time::{apart, roughly};
use warden_core::{Result, RuntimeId, Timestamp};

use super::Gateways;
use crate::base::{Chat, Deed};

fn last_restart(runtime: &RuntimeId) -> String {
    format!("last_restart {runtime}")
}

impl Gateways {
    pub fn note_restart(&self, runtime: &RuntimeId) -> Result<()> {
        self.base
            .store()
            .commit(|changes| changes.set_value(&last_restart(runtime), &self.base.now()))
    }

    /// When we last restarted the gateway of this chat's runtime.
    pub fn last_restart(&self, chat: &Chat) -> Result<Option<Timestamp>> {
        self.base.store().value(&last_restart(&chat.id.runtime))
    }

    /// Why the gateway may not be restarted now (the cooldown or a veto), or `None` if it may.
    pub fn obstacle_to_restart(&self, chat: &Chat, evidence: &str) -> Result<Option<String>> {
        let cooldown = self.base.settings().restart_cooldown;
        let now = self.base.now();
        if self.last_restart(chat)?.is_some_and(|last| apart(last, now) < cooldown) {
            return Ok(Some(format!("the last restart was less than {} ago", roughly(cooldown))));
        }
        Ok(self
            .base
            .is_vetoed(chat, Deed::Restart, evidence)
            .then(|| "the host program vetoed that".into()))
    }

    /// Reserves the next gateway restart for this chat and returns `None`, or returns the reason
    /// why no restart is allowed. The restart is recorded before it happens, so that neither a
    /// crash nor another chat can cause a second one.
    pub fn claim_restart(&self, chat: &Chat, evidence: &str) -> Result<Option<String>> {
        let _alone = self.base.lock("restart").take()?;
        let obstacle = self.obstacle_to_restart(chat, evidence)?;
        if obstacle.is_none() {
            self.note_restart(&chat.id.runtime)?;
        }
        Ok(obstacle)
    }
}
