//! The restarts that a rotation makes.

use warden_core::Result;

use super::Rotation;
use crate::chat::Chat;

impl Chat {
    pub(super) fn record_restart(&self, rotation: &Rotation, why: &str) -> Result<()> {
        self.store().commit(|changes| {
            changes.record(&rotation.record(self.supervisor.now(), "restart", why))
        })
    }

    pub(super) async fn restart(&self, rotation: &Rotation) -> Result<()> {
        if !self.supervisor.settings().restart_gateway
            || self.claim_restart(&rotation.occasion.finding.evidence)?.is_some()
        {
            return Ok(());
        }
        match self.runtime.restart_gateway().await {
            Ok(()) => self.record_restart(rotation, "after a rotation, as set"),
            Err(error) => self.supervisor.report_fault(Some(&self.id), &error),
        }
    }
}
