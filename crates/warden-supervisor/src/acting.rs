//! Doing to one chat what its verdict calls for.

use futures_util::StreamExt;
use warden_core::policy::{Action, Finding, Reason, Verdict};
use warden_core::{Activity, Error, Result};

use crate::chat::Chat;
use crate::deadlines::within;
use crate::locks::Held;
use crate::outbox::Wake;
use crate::slow::OVERDUE;
use crate::{ChatReport, Deed, Outcome};

/// Much of the care of a chat is waiting for the disk.
const TENDED_AT_ONCE: usize = 3;

pub async fn tend(chats: Vec<Chat>) {
    let tend_one = async |chat: Chat| {
        if let Err(error) =
            within(OVERDUE, &chat.id.runtime, "reading a chat", chat.tend_if_free()).await
        {
            chat.failed(error);
        }
    };
    futures_util::stream::iter(chats).for_each_concurrent(TENDED_AT_ONCE, tend_one).await;
}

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

impl Chat {
    /// Decides again, because the chat or another warden may have moved since the survey, and acts.
    pub async fn act(&self, _lock: Held, manual: Option<String>) -> Result<Outcome> {
        if let Some(rotation) = self.store().open_rotation(&self.id)? {
            match self.resume_rotation(rotation, manual.is_some()).await? {
                Outcome::Skipped(_) if manual.is_some() => {}
                outcome => return Ok(outcome),
            }
        }
        let report = self.judge_afresh(manual).await?;
        match (obstacle(&report), &report.decision.verdict) {
            (Some(outcome), _) => Ok(outcome),
            (None, Verdict::Act(Action::Wake, finding)) => {
                let (report, finding) = (report.clone(), finding.clone());
                self.off_thread(move |chat| chat.retry_turn(&report, &finding)).await
            }
            (None, verdict @ Verdict::Act(_, finding)) if Deed::of(verdict).is_some() => {
                self.start_rotation(&report, finding).await
            }
            _ => Ok(Outcome::Skipped("no remedy applies to the chat now".into())),
        }
    }

    /// Queues the wakes that try a failed turn again in the same session.
    fn retry_turn(&self, report: &ChatReport, finding: &Finding) -> Result<Outcome> {
        let (state, now) = (&report.state, self.supervisor.now());
        let (mut lineage, handoff) = (self.follow(state)?, self.live_handoff(state)?);
        let tag = self.id.tag("wake", &state.mark);
        let wakes =
            Wake::retrying(self, &lineage.generation, &tag, &handoff, report.vitals.requests);
        (lineage.remedies.last_remedy, lineage.remedies.in_a_row) =
            (Some(now), report.decision.unhelpful + 1);
        if finding.reason == Reason::Unexplained {
            lineage.remedies.last_retry = Some(now);
        }
        let queued = self.store().commit(|changes| {
            changes.set_lineage(&self.id, &lineage)?;
            Ok(handoff.needs_wake() && Wake::queue_all(wakes, changes, &self.supervisor)?)
        })?;
        if !queued {
            return Ok(Outcome::Skipped("nothing is waiting to be retried".into()));
        }
        tracing::info!("RETRY {self}: {}", finding.evidence);
        Ok(Outcome::Woken)
    }

    async fn tend_if_free(&self) -> Result<()> {
        match self.try_lock()? {
            Some(_lock) if self.store().open_rotation(&self.id)?.is_none() => self.tend().await,
            _ => Ok(()),
        }
    }

    pub fn failed(&self, error: Error) -> Outcome {
        if self.supervisor.report_fault(Some(&self.id), &error).is_err() {
            tracing::error!("ERROR {self}: {error}");
        }
        Outcome::Failed(error)
    }
}
