//! Ends a stalled turn by the mildest means that works, and restarts gateways.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};
use warden_core::policy::Reason;
use warden_core::{Activity, Error, ErrorKind, Pulse, Result};

use super::Rotator;
use super::abort::Turn;
use super::journal::Rotation;
use crate::alerts::texts;
use crate::base::Chat;
use crate::base::store::ActionKind;

const ABORT_DEADLINE: Duration = Duration::from_secs(10);
/// How long to wait for a gateway to record that a turn has ended. A gateway can take 15 s to do
/// so.
const RECORDED_WITHIN: Duration = Duration::from_secs(20);

impl Rotator {
    /// Ends a stalled turn by trying the runtime's abort, then signals, then a gateway restart. If
    /// the turn is still marked as running afterwards, no process is behind it, and the reset
    /// clears that status.
    pub(super) async fn end_stalled_turn(
        &self,
        chat: &Chat,
        rotation: &Rotation,
        turn: Turn,
    ) -> Result<()> {
        let evidence = &rotation.occasion.finding.evidence;
        let answers = matches!(chat.pulse().await, Pulse::Up(_));
        let mut is_ending = false;
        if answers {
            match timeout(ABORT_DEADLINE, chat.brake()?.abort(chat.key())).await {
                Ok(Err(error)) => tracing::warn!("ABORT failed {chat}: {error}"),
                outcome => is_ending = outcome.is_err(),
            }
            if !self.is_still_stuck(chat, turn).await? {
                return self.note_stop(chat, rotation, ActionKind::Abort, evidence);
            }
        } else if !self.is_still_stuck(chat, turn).await? {
            return Ok(());
        }

        let killed = chat.brake()?.kill(chat.key(), self.base.settings().kill_grace).await?;
        if let Some(pid) = killed {
            let evidence = format!("{evidence}; process {pid} and its tools were ended");
            self.note_stop(chat, rotation, ActionKind::Kill, &evidence)?;
        }
        let since = Instant::now();
        while answers && (is_ending || killed.is_some()) && since.elapsed() < RECORDED_WITHIN {
            if !self.is_still_stuck(chat, turn).await? {
                return killed.map_or_else(
                    || self.note_stop(chat, rotation, ActionKind::Abort, evidence),
                    |_| Ok(()),
                );
            }
            sleep(Duration::from_millis(500)).await;
        }
        self.revive_gateway(chat, rotation).await.map(drop)
    }

    async fn is_still_stuck(&self, chat: &Chat, turn: Turn) -> Result<bool> {
        let report = self.judge.report(chat, None).await?;
        Ok(report.state.activity == Activity::Running && turn.is_still_due(&report))
    }

    /// Restarts a gateway that does not answer, or that cannot reset the chat. Returns whether it
    /// did. A gateway that is down may have been stopped on purpose, and is left down.
    pub(super) async fn revive_gateway(&self, chat: &Chat, rotation: &Rotation) -> Result<bool> {
        let trouble = match chat.pulse().await {
            _ if !self.base.limits_of(chat).reap || !chat.runtime.can_abort(Reason::Stall) => {
                return Ok(false);
            }
            Pulse::Silent(_) => "did not answer",
            Pulse::Up(_) if rotation.reset_timed_out => "did not clear a dead turn",
            _ => return Ok(false),
        };
        if let Some(obstacle) =
            self.gateways.claim_restart(chat, &rotation.occasion.finding.evidence)?
        {
            let cause = format!("the gateway {trouble}, and is not restarted, because {obstacle}");
            return Err(Error::new(ErrorKind::Busy, cause));
        }
        // Count the restart as a remedy, so that a turn that hangs the gateway each time it is
        // resumed leads to a backoff.
        let mut chat_record = self.base.store().chat_record(&chat.id)?.unwrap_or_default();
        chat_record.remedies.last_remedy = Some(self.base.now());
        chat_record.remedies.in_a_row = rotation.occasion.unhelpful + 1;
        self.base.store().commit(|changes| changes.set_chat_record(&chat.id, &chat_record))?;
        chat.runtime.restart_gateway().await?;
        self.record_restart(rotation, &format!("the gateway {trouble}"))?;
        let text = texts::gateway_restarted(&chat.id.runtime, trouble);
        self.alerts.alert("restart", Some(&chat.id), &self.base.now().to_string(), text)?;
        Ok(true)
    }

    pub(super) fn record_restart(&self, rotation: &Rotation, why: &str) -> Result<()> {
        self.base.store().commit(|changes| {
            changes.record(&rotation.record(self.base.now(), ActionKind::Restart, why))
        })
    }

    pub(super) async fn restart_if_set(&self, chat: &Chat, rotation: &Rotation) -> Result<()> {
        if !self.base.settings().restart_gateway
            || self.gateways.claim_restart(chat, &rotation.occasion.finding.evidence)?.is_some()
        {
            return Ok(());
        }
        match chat.runtime.restart_gateway().await {
            Ok(()) => self.record_restart(rotation, "after a rotation, as set"),
            Err(error) => self.alerts.report_fault(Some(&chat.id), &error),
        }
    }
}
