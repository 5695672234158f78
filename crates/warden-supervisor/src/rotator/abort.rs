//! Stops a turn that loops or has stalled, so that its session can be replaced.

use serde::{Deserialize, Serialize};
use warden_core::policy::{Finding, Reason, Verdict};
use warden_core::{Activity, Error, ErrorKind, Message, Prompt, Result, Timestamp, Vitals};
use warden_memory::{Ending, Handoff};

use super::journal::{Rotation, Step};
use super::steps::Flow;
use super::{Outcome, Rotator};
use crate::base::store::ActionKind;
use crate::base::{Chat, Deed};
use crate::handoffs::HandoffTarget;
use crate::judge::ChatReport;
use crate::wakes::Wake;

/// Identifies one turn within a generation. The chat's mark cannot do that, because it keeps moving
/// while a turn runs.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Turn {
    prompts: u64,
    #[serde(default)]
    requests: u64,
    last_answer: Option<Timestamp>,
}

impl Turn {
    /// The chat's current turn, if the verdict in `report` says to stop it.
    pub fn to_stop(report: &ChatReport) -> Option<Self> {
        is_due_to_stop(report).then(|| Self::last_of(report))
    }

    fn last_of(report: &ChatReport) -> Self {
        let Vitals { prompts, requests, last_answer, .. } = report.vitals;
        Self { prompts, requests, last_answer }
    }

    /// Whether the chat has received another message from a person since this turn began.
    fn is_followed(self, report: &ChatReport) -> bool {
        report.vitals.requests > self.requests
    }

    /// Whether this is still the chat's last turn, and it is either stuck or has been stopped.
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

/// Whether the verdict says that the chat's turn is a zombie. A stalled turn becomes one if its
/// process ends and the gateway does not notice.
fn is_zombie(report: &ChatReport) -> bool {
    matches!(&report.decision.verdict, Verdict::Act(_, found) if found.reason == Reason::Zombie)
}

pub fn ending_of_stopped_turn(Finding { reason, evidence, .. }: &Finding) -> Ending {
    Ending::CutOff(match reason {
        Reason::Loop => {
            format!("the last turn was stopped for a loop, so find another way. It ran {evidence}")
        }
        _ => format!("the last turn hung, and was stopped after {evidence}"),
    })
}

impl Rotator {
    pub(super) async fn abort(&self, chat: &Chat, rotation: &mut Rotation) -> Result<Flow> {
        let reason = rotation.occasion.finding.reason;
        let Some(turn) = rotation.occasion.turn else {
            let resumed = reason == Reason::Zombie
                && self.revive_gateway(chat, rotation).await?
                && !is_zombie(&self.judge.report(chat, None).await?);
            return Ok(if resumed { Flow::Needless } else { Flow::Next });
        };
        let mut report = self.judge.report(chat, None).await?;
        if !turn.is_still_due(&report) {
            return Ok(Flow::Needless);
        } else if report.state.activity == Activity::Running {
            self.note_unanswered(chat, rotation, &report).await?;
            match reason {
                Reason::Stall => self.end_stalled_turn(chat, rotation, turn).await?,
                _ => self.end_looping_turn(chat, rotation, turn).await?,
            }
            report = self.judge.report(chat, None).await?;
        }
        if report.state.mark.generation != rotation.occasion.mark.generation {
            return Ok(Flow::Overtaken);
        }
        let runs_on = report.state.activity == Activity::Running && !turn.is_still_due(&report);
        let has_answered_another = report.state.activity == Activity::Idle
            && turn.is_followed(&report)
            && report.vitals.last_answer > turn.last_answer;
        if runs_on || has_answered_another {
            // A message was waiting behind the stopped turn, or the gateway has resumed that turn.
            // Cancel without starting a cooldown, in case the new turn gets stuck too.
            return Ok(Flow::Needless);
        }
        // Take a new snapshot, because a runtime may record the prompt or a last reply only when
        // the turn ends. Keep the old request count: a waiting message may have been recorded too,
        // and must still count as coming after the turn.
        rotation.occasion.turn = Some(Turn { requests: turn.requests, ..Turn::last_of(&report) });
        rotation.occasion.mark = report.state.mark;
        Ok(Flow::Next)
    }

    /// Journals the messages of the turn that is about to be stopped.
    async fn note_unanswered(
        &self,
        chat: &Chat,
        rotation: &mut Rotation,
        report: &ChatReport,
    ) -> Result<()> {
        let state = report.state.clone();
        let ending = rotation.occasion.ending.clone();
        let handoff = chat.off_thread(self, move |this, chat| {
            this.handoffs.build(
                chat,
                &HandoffTarget::of(&state),
                &this.reader.read(chat, &state)?.observed,
                ending,
            )
        });
        rotation.stopped = handoff.await?.unanswered;
        self.base.store().commit(|changes| rotation.save(changes))
    }

    /// Builds the wakes that replay a stopped turn's messages, for when the session is kept because
    /// another message was waiting behind that turn. The waiting message's turn does not answer the
    /// earlier ones.
    pub(super) async fn retries_of_stopped(
        &self,
        chat: &Chat,
        rotation: &Rotation,
    ) -> Result<Vec<Wake>> {
        let Some(turn) = rotation.occasion.turn else { return Ok(Vec::new()) };
        // A restarted gateway resumes the turn by itself, and then no replay is needed. Progress
        // since the rotation began, without a new message from a person, also shows that the turn
        // was resumed.
        let report = self.judge.look(chat).await?;
        let is_resumed = self.gateways.last_restart(chat)? >= Some(rotation.started_at)
            || report.vitals.last_progress > Some(rotation.started_at);
        if is_resumed && !turn.is_followed(&report) {
            return Ok(Vec::new());
        }
        let mut stopped = rotation.stopped.clone();
        if stopped.is_empty() {
            // Read the chat again, because a runtime may record a prompt only when its turn ends.
            let observed = chat
                .off_thread(self, move |this, chat| this.reader.read(chat, &report.state))
                .await?
                .observed;
            stopped = observed.stopped_since(rotation.started_at).to_vec();
        }
        let tag = chat.id.tag(Prompt::RELAY, &rotation.occasion.mark);
        let wake = |(place, messages): (usize, Vec<Message>)| {
            let mut handoff =
                Handoff::build(&Default::default(), None, rotation.occasion.ending.clone());
            handoff.unanswered.clone_from(&messages);
            Wake::relaying(
                chat.id.clone(),
                format!("{tag}-{place}"),
                handoff.wake_text(None),
                None,
                messages,
            )
            .sent_in(&rotation.occasion.mark.generation)
        };
        Ok(Message::by_sender(&stopped).into_iter().enumerate().map(wake).collect())
    }

    /// Resumes, up to three times, a rotation that is still open after it stopped a turn. A runtime
    /// keeps writing for a moment after a stop, which moves the mark although no message has
    /// arrived.
    pub(super) async fn retry_after_late_writes(
        &self,
        chat: &Chat,
        mut outcome: Outcome,
    ) -> Result<Outcome> {
        for _ in 0..3 {
            let open = Rotation::open_in(self.base.store(), &chat.id)?
                .filter(|open| open.occasion.turn.is_some());
            let Some(rotation) = open.filter(|open| open.next > Step::Abort) else { break };
            outcome = self.resume_rotation(chat, rotation, true).await?;
        }
        Ok(outcome)
    }

    async fn end_looping_turn(&self, chat: &Chat, rotation: &Rotation, turn: Turn) -> Result<()> {
        chat.brake()?.abort(chat.key()).await?;
        let report = self.judge.look(chat).await?;
        if report.state.activity == Activity::Running && report.vitals.prompts == turn.prompts {
            return Err(Error::new(ErrorKind::Refused, "the turn loops, and did not stop")
                .remedy("Stop it in the chat, or restart the gateway"));
        }
        self.note_stop(chat, rotation, ActionKind::Abort, &rotation.occasion.finding.evidence)
    }

    pub(super) fn note_stop(
        &self,
        chat: &Chat,
        rotation: &Rotation,
        how: ActionKind,
        evidence: &str,
    ) -> Result<()> {
        tracing::info!("{} complete {chat}: {evidence}", how.as_str().to_uppercase());
        let record = rotation.record(self.base.now(), how, evidence);
        self.base.store().commit(|changes| changes.record(&record))
    }
}
