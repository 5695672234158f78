//! Carries out the verdict on one chat.

use warden_core::policy::{Action, Finding, Reason, Verdict};
use warden_core::{Activity, Result, RuntimeId, SessionKey};

use super::journal::Rotation;
use super::{Outcome, Rotator};
use crate::base::{Chat, Deed, LockGuard};
use crate::judge::ChatReport;
use crate::wakes::Wake;

/// The outcome to return if the chat must not be acted on, or `None` if nothing is in the way.
pub fn obstacle(report: &ChatReport) -> Option<Outcome> {
    match &report.decision.verdict {
        Verdict::Hold(gate, _) => Some(Outcome::Held(*gate)),
        _ if report.state.personal && report.state.replace_above.is_none() => {
            Some(Outcome::Skipped("the session is a person's own".into()))
        }
        _ if report.state.activity == Activity::Fresh => {
            Some(Outcome::Skipped("the session is new, and has no messages".into()))
        }
        _ => None,
    }
}

impl Rotator {
    /// Resumes the chat's open rotation, or else acts on a fresh verdict, because the chat may have
    /// changed, or another warden may have acted, since the survey. `manual` is the reason if a
    /// person asked for the rotation.
    pub async fn act(
        &self,
        chat: &Chat,
        _lock: LockGuard,
        manual: Option<String>,
    ) -> Result<Outcome> {
        if let Some(rotation) = Rotation::open_in(self.base.store(), &chat.id)? {
            match self.resume_rotation(chat, rotation, manual.is_some()).await? {
                Outcome::Skipped(_) if manual.is_some() => {}
                outcome => return Ok(outcome),
            }
        }
        let report = self.judge.report(chat, manual).await?;
        match (obstacle(&report), &report.decision.verdict) {
            (Some(outcome), _) => Ok(outcome),
            (None, Verdict::Act(Action::Wake, finding)) => {
                let report = report.clone();
                let finding = finding.clone();
                chat.off_thread(self, move |this, chat| this.retry_turn(chat, &report, &finding))
                    .await
            }
            (None, verdict @ Verdict::Act(_, finding)) if Deed::of(verdict).is_some() => {
                self.start_rotation(chat, &report, finding).await
            }
            _ => Ok(Outcome::Skipped("no remedy applies to the chat now".into())),
        }
    }

    /// Queues the wakes that try a failed turn again in the same session.
    fn retry_turn(&self, chat: &Chat, report: &ChatReport, finding: &Finding) -> Result<Outcome> {
        let state = &report.state;
        let now = self.base.now();
        let mut chat_record = self.maintenance.follow(chat, state)?;
        let handoff = self.handoffs.live(chat, state)?;
        let tag = chat.id.tag("wake", &state.mark);
        let wakes =
            Wake::retrying(chat, &chat_record.generation, &tag, &handoff, report.vitals.requests);
        chat_record.remedies.last_remedy = Some(now);
        chat_record.remedies.in_a_row = report.decision.unhelpful + 1;
        if finding.reason == Reason::Unexplained {
            chat_record.remedies.last_retry = Some(now);
        }
        let queued = self.base.store().commit(|changes| {
            changes.set_chat_record(&chat.id, &chat_record)?;
            Ok(handoff.needs_wake() && Wake::queue_all(wakes, changes, &self.base)?)
        })?;
        if !queued {
            return Ok(Outcome::Skipped("nothing is waiting to be retried".into()));
        }
        tracing::info!("RETRY {chat}: {}", finding.evidence);
        Ok(Outcome::Woken)
    }

    /// What would keep the chat from being rotated, if anything. Implements
    /// `Supervisor::obstacle_to_rotating`.
    pub async fn obstacle_to_rotating(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
    ) -> Result<Option<Outcome>> {
        Ok(obstacle(&self.judge.look(&self.base.chat(runtime, session)?).await?))
    }
}
