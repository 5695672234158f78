//! A restart holds up every chat, so restarts are spaced out.

use warden_core::time::{apart, roughly};
use warden_core::{Result, Timestamp};

use super::Rotation;
use crate::Deed;
use crate::chat::Chat;

impl Chat {
    fn last_restart_fact(&self) -> String {
        format!("last_restart {}", self.id.runtime)
    }

    pub(super) fn obstacle_to_restart(&self, rotation: &Rotation) -> Result<Option<String>> {
        let (cooldown, now) = (self.supervisor.settings().restart_cooldown, self.supervisor.now());
        let last: Option<Timestamp> = self.store().fact(&self.last_restart_fact())?;
        if last.is_some_and(|last| apart(last, now) < cooldown) {
            return Ok(Some(format!("the last restart was less than {} ago", roughly(cooldown))));
        }
        let is_vetoed = self.is_vetoed(Deed::Restart, &rotation.occasion.finding.evidence);
        Ok(is_vetoed.then(|| "the host program vetoed that".into()))
    }

    /// Takes the next restart for this chat, or says what is in the way. It is noted before it is
    /// made, so that neither a crash nor another chat can bring on a second one.
    pub(super) fn claim_restart(&self, rotation: &Rotation) -> Result<Option<String>> {
        let _alone = self.supervisor.own_latch("restart").take()?;
        let obstacle = self.obstacle_to_restart(rotation)?;
        obstacle.is_none().then(|| self.note_restart()).transpose().map(|_| obstacle)
    }

    pub(super) fn note_restart(&self) -> Result<()> {
        self.store()
            .commit(|changes| changes.set_fact(&self.last_restart_fact(), &self.supervisor.now()))
    }

    pub(super) fn record_restart(&self, rotation: &Rotation, why: &str) -> Result<()> {
        self.store().commit(|changes| {
            changes.record(&rotation.record(self.supervisor.now(), "restart", why))
        })
    }

    pub(super) async fn restart(&self, rotation: &Rotation) -> Result<()> {
        if !self.supervisor.settings().restart_gateway || self.claim_restart(rotation)?.is_some() {
            return Ok(());
        }
        match self.runtime.restart_gateway().await {
            Ok(()) => self.record_restart(rotation, "after a rotation, as set"),
            Err(error) => self.supervisor.report_fault(Some(&self.id), &error),
        }
    }
}
