//! Stopping a turn that loops or has stalled, so that its session can be replaced.

use serde::{Deserialize, Serialize};
use warden_core::policy::{Finding, Reason, Verdict};
use warden_core::{Activity, Brake, Error, ErrorKind, Result, Timestamp};
use warden_memory::Ending;

use super::steps::Flow;
use super::{Rotation, Step};
use crate::chat::Chat;
use crate::{ChatReport, Deed, Outcome};

/// Tells one turn of a generation from the next. A running turn's mark moves all the time.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Turn {
    prompts: u64,
    last_answer: Option<Timestamp>,
}

impl Turn {
    pub fn to_stop(report: &ChatReport) -> Option<Self> {
        let (prompts, last_answer) = (report.vitals.prompts, report.vitals.last_answer);
        is_due_to_stop(report).then_some(Self { prompts, last_answer })
    }

    /// Whether it is still the chat's last turn, and is either stuck or has been stopped.
    pub fn is_still_due(self, report: &ChatReport) -> bool {
        report.vitals.prompts == self.prompts
            && match report.state.activity {
                Activity::Running => is_due_to_stop(report) || is_zombie(report),
                Activity::Idle => report.vitals.last_answer == self.last_answer,
                _ => true,
            }
    }
}

fn is_due_to_stop(report: &ChatReport) -> bool {
    Deed::of(&report.decision.verdict) == Some(Deed::Abort)
}

/// A stalled turn becomes one if its process ends and the gateway does not notice.
fn is_zombie(report: &ChatReport) -> bool {
    matches!(&report.decision.verdict, Verdict::Act(_, found) if found.reason == Reason::Zombie)
}

pub fn ending(Finding { reason, evidence, .. }: &Finding) -> Ending {
    Ending::CutOff(match reason {
        Reason::Loop => {
            format!("the last turn was stopped for a loop, so find another way. It ran {evidence}")
        }
        _ => format!("the last turn hung, and was stopped after {evidence}"),
    })
}

impl Chat {
    pub(super) async fn abort(&self, rotation: &mut Rotation) -> Result<Flow> {
        let reason = rotation.occasion.finding.reason;
        let Some(turn) = rotation.occasion.turn else {
            let resumed = reason == Reason::Zombie
                && self.revive_gateway(rotation).await?
                && !is_zombie(&self.judge_afresh(None).await?);
            return Ok(if resumed { Flow::Needless } else { Flow::Next });
        };
        let mut report = self.judge_afresh(None).await?;
        if !turn.is_still_due(&report) {
            return Ok(Flow::Needless);
        } else if report.state.activity == Activity::Running {
            match reason {
                Reason::Stall => self.end_stalled_turn(rotation, turn).await?,
                _ => self.end_looping_turn(rotation, turn).await?,
            }
            report = self.judge_afresh(None).await?;
        }
        if report.state.mark.generation != rotation.occasion.mark.generation {
            return Ok(Flow::Overtaken);
        } else if report.state.activity == Activity::Running && !turn.is_still_due(&report) {
            // A message was waiting behind the turn, or the gateway has resumed it. No cooldown
            // begins, in case that gets stuck too.
            return Ok(Flow::Needless);
        }
        // A runtime may record the prompt, or a last word, only as the turn ends.
        let (prompts, last_answer) = (report.vitals.prompts, report.vitals.last_answer);
        (rotation.occasion.turn, rotation.occasion.mark) =
            (Some(Turn { prompts, last_answer }), report.state.mark);
        Ok(Flow::Next)
    }

    /// A runtime goes on writing for a moment after a stop. That moves the mark, and is no message.
    pub(super) async fn outlast_late_writes(&self, mut outcome: Outcome) -> Result<Outcome> {
        for _ in 0..3 {
            let open =
                self.store().open_rotation(&self.id)?.filter(|open| open.occasion.turn.is_some());
            let Some(rotation) = open.filter(|open| open.next > Step::Abort) else { break };
            outcome = self.resume_rotation(rotation, true).await?;
        }
        Ok(outcome)
    }

    async fn end_looping_turn(&self, rotation: &Rotation, turn: Turn) -> Result<()> {
        self.brake()?.abort(self.key()).await?;
        let report = self.look().await?;
        if report.state.activity == Activity::Running && report.vitals.prompts == turn.prompts {
            return Err(Error::new(ErrorKind::Refused, "the turn loops, and did not stop")
                .remedy("Stop it in the chat, or restart the gateway"));
        }
        self.note_stop(rotation, "abort", &rotation.occasion.finding.evidence)
    }

    pub(super) fn brake(&self) -> Result<&dyn Brake> {
        self.runtime.brake().ok_or_else(|| Error::unsupported("stop a turn"))
    }

    pub(super) fn note_stop(&self, rotation: &Rotation, how: &str, evidence: &str) -> Result<()> {
        tracing::info!("{} complete {self}: {evidence}", how.to_uppercase());
        let record = rotation.record(self.supervisor.now(), how, evidence);
        self.store().commit(|changes| changes.record(&record))
    }
}
