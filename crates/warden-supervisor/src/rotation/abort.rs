//! Stopping a turn that loops, so that its session can be replaced.

use serde::{Deserialize, Serialize};
use warden_core::policy::Finding;
use warden_core::{Activity, Error, ErrorKind, Result, Timestamp};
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

    /// Whether it is still the chat's last turn, and either loops or has been stopped.
    pub fn is_still_due(self, report: &ChatReport) -> bool {
        report.vitals.prompts == self.prompts
            && match report.state.activity {
                Activity::Running => is_due_to_stop(report),
                Activity::Idle => report.vitals.last_answer == self.last_answer,
                _ => true,
            }
    }
}

fn is_due_to_stop(report: &ChatReport) -> bool {
    Deed::of(&report.decision.verdict) == Some(Deed::Abort)
}

pub fn ending(finding: &Finding) -> Ending {
    let evidence = &finding.evidence;
    Ending::CutOff(format!(
        "the last turn was stopped for a loop, so find another way. It ran {evidence}"
    ))
}

impl Chat {
    pub(super) async fn abort(&self, rotation: &mut Rotation) -> Result<Flow> {
        let Some(turn) = rotation.occasion.turn else { return Ok(Flow::Next) };
        let mut report = self.judge_afresh(None).await?;
        if !turn.is_still_due(&report) {
            return Ok(Flow::Needless);
        } else if report.state.activity == Activity::Running {
            let brake = self.runtime.brake().ok_or_else(|| Error::unsupported("stop a turn"))?;
            brake.abort(self.key()).await?;
            report = self.look().await?;
            if report.state.activity == Activity::Running && report.vitals.prompts == turn.prompts {
                return Err(Error::new(ErrorKind::Refused, "the turn loops, and did not stop")
                    .remedy("Stop it in the chat, or restart the gateway"));
            }
            self.note_abort(rotation)?;
        }
        if report.state.mark.generation != rotation.occasion.mark.generation {
            return Ok(Flow::Overtaken);
        } else if report.state.activity == Activity::Running {
            // A message was waiting behind the turn. No cooldown begins, in case it loops too.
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

    fn note_abort(&self, rotation: &Rotation) -> Result<()> {
        let (now, evidence) = (self.supervisor.now(), &rotation.occasion.finding.evidence);
        tracing::info!("ABORT complete {self}: {evidence}");
        self.store().commit(|changes| changes.record(&rotation.record(now, "abort", evidence)))
    }
}
