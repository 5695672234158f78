//! Ending a stalled turn by the mildest means that works.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use warden_core::policy::Reason;
use warden_core::{Activity, Error, ErrorKind, Pulse, Result};

use super::Rotation;
use super::abort::Turn;
use crate::chat::Chat;

const ABORT_DEADLINE: Duration = Duration::from_secs(10);
/// A gateway can take 15 s to write down that a turn has ended.
const RECORDED_WITHIN: Duration = Duration::from_secs(20);

impl Chat {
    /// The runtime's abort, then signals, then a restart. A turn that is still marked as running
    /// afterwards has nothing behind it, and the reset clears the mark.
    pub(super) async fn end_stalled_turn(&self, rotation: &Rotation, turn: Turn) -> Result<()> {
        let evidence = &rotation.occasion.finding.evidence;
        let answers = matches!(self.pulse().await, Pulse::Up(_));
        let mut is_ending = false;
        if answers {
            match timeout(ABORT_DEADLINE, self.brake()?.abort(self.key())).await {
                Ok(Err(error)) => tracing::warn!("ABORT failed {self}: {error}"),
                outcome => is_ending = outcome.is_err(),
            }
            if !self.is_still_stuck(turn).await? {
                return self.note_stop(rotation, "abort", evidence);
            }
        } else if !self.is_still_stuck(turn).await? {
            return Ok(());
        }

        let killed = self.brake()?.kill(self.key(), self.supervisor.settings().kill_grace).await?;
        if let Some(pid) = killed {
            let evidence = format!("{evidence}; process {pid} and its tools were ended");
            self.note_stop(rotation, "kill", &evidence)?;
        }
        let since = Instant::now();
        while answers && (is_ending || killed.is_some()) && since.elapsed() < RECORDED_WITHIN {
            if !self.is_still_stuck(turn).await? {
                return killed
                    .map_or_else(|| self.note_stop(rotation, "abort", evidence), |_| Ok(()));
            }
            sleep(Duration::from_millis(500)).await;
        }
        self.revive_gateway(rotation).await.map(drop)
    }

    async fn is_still_stuck(&self, turn: Turn) -> Result<bool> {
        let report = self.judge_afresh(None).await?;
        Ok(report.state.activity == Activity::Running && turn.is_still_due(&report))
    }

    pub(super) async fn pulse(&self) -> Pulse {
        let Some(gateway) = self.runtime.gateway() else { return Pulse::Up(None) };
        gateway.pulse().await
    }

    /// Restarts a gateway that does not answer, or cannot reset the chat. Returns whether it did.
    /// One that is down may have been stopped on purpose, and is left so.
    pub(super) async fn revive_gateway(&self, rotation: &Rotation) -> Result<bool> {
        let trouble = match self.pulse().await {
            _ if !self.limits().reap || !self.runtime.can_abort(Reason::Stall) => return Ok(false),
            Pulse::Silent(_) => "did not answer",
            Pulse::Up(_) if rotation.reset_timed_out => "did not clear a dead turn",
            _ => return Ok(false),
        };
        if let Some(obstacle) = self.claim_restart(&rotation.occasion.finding.evidence)? {
            let cause = format!("the gateway {trouble}, and is not restarted, as {obstacle}");
            return Err(Error::new(ErrorKind::Busy, cause));
        }
        // A turn that wedges each gateway which resumes it must lead to backing off.
        let mut lineage = self.store().lineage(&self.id)?.unwrap_or_default();
        (lineage.remedies.last_remedy, lineage.remedies.in_a_row) =
            (Some(self.supervisor.now()), rotation.occasion.unhelpful + 1);
        self.store().commit(|changes| changes.set_lineage(&self.id, &lineage))?;
        self.runtime.restart_gateway().await?;
        self.record_restart(rotation, &format!("the gateway {trouble}"))?;
        let text = format!(
            "A turn hung, and the gateway of {} {trouble}. It has been brought back, which may have \
             cut off other turns. If this comes again, look into the gateway's log.",
            self.id.runtime
        );
        self.supervisor.alert(
            "restart",
            Some(&self.id),
            &self.supervisor.now().to_string(),
            &text,
        )?;
        Ok(true)
    }
}
