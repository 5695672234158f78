//! Replacing a chat's session, in journalled steps.
//!
//! The journal holds the step that is next. A crash repeats that step, so each can be repeated.

mod abort;
mod backlog;
mod ladder;
mod or_compaction;
mod recover;
mod restart;
mod save_state;
mod steps;
mod undo;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::policy::{Action, Finding, Gate, Reason, Verdict};
use warden_core::text::safe_name;
use warden_core::time::{after, between};
use warden_core::{Began, Error, ErrorKind, Mark, Message, Pulse, Result, Timestamp};
use warden_memory::{Ending, Handoff};

pub use self::undo::Undone;
use crate::chat::{Chat, ChatId};
use crate::memory::session_label;
use crate::outbox::Wake;
use crate::reading::Tracked;
use crate::summary::Summarised;
use crate::{ChatReport, Outcome, Record};

const OVERTAKEN: &str = "the chat was reset by someone else";
const NEEDLESS: &str = "the reason for it no longer holds";
/// A runtime that stays busy for longer is worth an alert.
const PATIENCE: Duration = Duration::from_secs(900);
/// No retry is put off for longer, so a later one was planned by a clock since set back.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// The steps of a rotation, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[doc(hidden)]
pub enum Step {
    /// Stopping the running turn, if that is what is wrong.
    Abort,
    /// The agent's own turn to save its state, if that is turned on.
    SaveState,
    /// Copying the conversation.
    Archive,
    /// Asking a model, unless the chat is broken and cannot wait.
    Summarise,
    /// Writing the handoff.
    Remember,
    /// Starting the next generation.
    Reset,
    /// Adding what slipped in just before the reset.
    Sweep,
    /// Restarting the gateway, if that is turned on.
    Restart,
    /// Queuing the wake, the late summary and the hooks.
    Recover,
}

impl Step {
    /// Every step, in order.
    pub const ALL: &[Self] = &[
        Self::Abort,
        Self::SaveState,
        Self::Archive,
        Self::Summarise,
        Self::Remember,
        Self::Reset,
        Self::Sweep,
        Self::Restart,
        Self::Recover,
    ];
}

/// Where a rotation is within a [`Step`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[doc(hidden)]
pub enum Moment {
    /// The step is journalled and has not run.
    Before,
    /// It has had its effect, and the journal has not moved on.
    After,
}

/// A rotation's entry in the journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rotation {
    pub id: i64,
    pub chat: ChatId,
    pub archive: Option<PathBuf>,
    started_at: Timestamp,
    next: Step,
    occasion: Occasion,
    /// Whether the runtime has been asked to reset, whatever it answered.
    reset_asked: bool,
    reset_timed_out: bool,
    /// The sources and cursors at the time of the archive, and the prompts up to them.
    pub sources: Vec<Tracked>,
    prompts: u64,
    pub summary: Option<Summarised>,
    /// Whether the summary came after the handoff was written.
    pub summary_is_unwritten: bool,
    pub handoff: Handoff,
    /// Whether the new generation may have begun without all that is unanswered in front of it.
    may_have_missed: bool,
    pub new_generation: String,
    /// The messages of the turn that was stopped, in case its session stays after all.
    #[serde(default)]
    stopped: Vec<Message>,
    /// The messages that waited in the runtime's queue when the reset was asked for.
    #[serde(default)]
    waiting: Vec<Message>,
    failures: u32,
    retry_at: Option<Timestamp>,
}

/// The state of the chat that a rotation acts on. It is taken again if the chat moves.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Occasion {
    finding: Finding,
    mark: Mark,
    session: String,
    ending: Ending,
    unhelpful: u64,
    dormant: bool,
    /// Whether the session is a person's own.
    #[serde(default)]
    personal: bool,
    #[serde(default)]
    window: Option<u64>,
    #[serde(default)]
    folder: Option<PathBuf>,
    /// The turn that is to be stopped.
    turn: Option<abort::Turn>,
    /// The signature of the error, if its cause is unknown.
    #[serde(default)]
    unknown_error: Option<String>,
}

impl Rotation {
    pub fn ended_generation(&self) -> &str {
        &self.occasion.mark.generation
    }

    pub fn session(&self) -> &str {
        &self.occasion.session
    }

    fn is_broken(&self) -> bool {
        self.occasion.ending != Ending::Finished
    }

    fn record(&self, now: Timestamp, action: &str, evidence: &str) -> Record {
        let mut record = Record::new(
            now,
            Some(&self.chat),
            action,
            self.occasion.finding.reason.as_str(),
            evidence,
        );
        record.session = Some(self.session().to_owned());
        record.archive = self.archive.clone().filter(|archive| archive.exists());
        record
    }
}

/// The caller holds the chat's lock.
impl Chat {
    pub async fn start_rotation(&self, report: &ChatReport, finding: &Finding) -> Result<Outcome> {
        // If we cannot tell where the handoff goes, we find out before anything is written.
        let state = report.state.clone();
        self.off_thread(move |chat| chat.layout().and_then(|_| chat.follow(&state))).await?;
        let summary = self.summary_if_needed(report, finding).await?;
        if matches!(summary, Some(Summarised::Failed | Summarised::Skipped)) {
            return self.leave_to_compaction();
        }
        let (occasion, now) = (self.occasion(report, finding)?, self.supervisor.now());
        let archives = self.supervisor.path(&format!("archives/{}", safe_name(&self.key().agent)));
        let rotation = self.store().commit(|changes| {
            changes.start_rotation(&self.id, |id| Rotation {
                id,
                chat: self.id.clone(),
                archive: archives.map(|all| all.join(crate::archive::folder_name(now, id))),
                started_at: now,
                next: Step::Abort,
                occasion,
                reset_asked: false,
                reset_timed_out: false,
                sources: Vec::new(),
                prompts: 0,
                summary,
                summary_is_unwritten: false,
                handoff: Handoff::default(),
                may_have_missed: false,
                new_generation: String::new(),
                stopped: Vec::new(),
                waiting: Vec::new(),
                failures: 0,
                retry_at: None,
            })
        })?;
        tracing::info!(
            "ROTATE start {self} reason={}: {}",
            finding.reason.as_str(),
            finding.evidence
        );
        let outcome = self.advance(rotation).await?;
        self.outlast_late_writes(outcome).await
    }

    fn occasion(&self, report: &ChatReport, finding: &Finding) -> Result<Occasion> {
        let (state, turn) = (&report.state, abort::Turn::to_stop(report));
        Ok(Occasion {
            finding: finding.clone(),
            mark: state.mark.clone(),
            session: session_label(state),
            ending: match turn {
                Some(_) => abort::ending(finding),
                None => crate::sync::ending_now(state, &report.vitals),
            },
            turn,
            unknown_error: (report.failed.as_ref())
                .filter(|failed| failed.failure.cause == warden_core::Cause::Unknown)
                .map(|failed| failed.failure.signature()),
            personal: state.personal,
            window: state.context_window,
            folder: state.folder.clone(),
            unhelpful: report.decision.unhelpful,
            dormant: self.is_dormant(state, &self.supervisor.circumstances()?),
        })
    }

    /// Carries on with a rotation that a crash, a fault or a new message held up.
    pub async fn resume_rotation(&self, mut rotation: Rotation, at_once: bool) -> Result<Outcome> {
        let wait = rotation.retry_at.map(|at| between(self.supervisor.now(), at));
        if !at_once && wait.is_some_and(|wait| !wait.is_zero() && wait <= LONGEST_WAIT) {
            return Ok(Outcome::Waiting("an earlier attempt failed".into()));
        }
        let state = match self.runtime.read_state(self.key()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return self.cancel(&rotation, "the chat is gone").await;
            }
            state => state?,
        };
        if state.mark.generation != rotation.occasion.mark.generation {
            if !rotation.reset_asked || state.began == Began::ByPerson {
                return self.cancel(&rotation, OVERTAKEN).await;
            }
            rotation.next = rotation.next.max(Step::Sweep);
        } else {
            let old = &rotation.occasion.finding;
            let report = self
                .judge_afresh((old.reason == Reason::Manual).then(|| old.evidence.clone()))
                .await?;
            match &report.decision.verdict {
                _ if rotation.occasion.turn.is_some_and(|turn| turn.is_still_due(&report)) => {
                    (rotation.next, rotation.reset_asked) = (Step::Abort, false);
                }
                Verdict::Act(Action::Rotate, _) if report.state.mark == rotation.occasion.mark => {
                    rotation.next = rotation.next.min(Step::Reset)
                }
                Verdict::Act(Action::Rotate, finding) if rotation.stopped.is_empty() => {
                    rotation.occasion = self.occasion(&report, finding)?;
                    (rotation.next, rotation.reset_asked) =
                        (rotation.next.min(Step::Archive), false);
                }
                Verdict::Hold(gate @ (Gate::Busy | Gate::Grace), _)
                    if rotation.stopped.is_empty() =>
                {
                    return Ok(Outcome::Waiting(gate.to_string()));
                }
                _ => return self.cancel(&rotation, NEEDLESS).await,
            }
        }
        self.advance(rotation).await
    }

    async fn advance(&self, mut rotation: Rotation) -> Result<Outcome> {
        let (first, observe) = (rotation.next, &self.supervisor.0.parts.on_step);
        for &step in Step::ALL.iter().filter(|step| **step >= first) {
            rotation.next = step;
            rotation.reset_asked |= step == Step::Reset;
            self.store().commit(|changes| changes.save_rotation(&rotation))?;
            observe(step, Moment::Before);
            match self.run_step(step, &mut rotation).await {
                Ok(steps::Flow::Next) => observe(step, Moment::After),
                Ok(steps::Flow::Moved) => {
                    rotation.reset_asked = false;
                    self.store().commit(|changes| changes.save_rotation(&rotation))?;
                    tracing::info!(
                        "ROTATE deferred {self}: a message arrived, so it waits until the chat is idle"
                    );
                    return Ok(Outcome::Waiting(Gate::Busy.to_string()));
                }
                Ok(steps::Flow::Needless) => return self.cancel(&rotation, NEEDLESS).await,
                Ok(steps::Flow::Overtaken) => return self.cancel(&rotation, OVERTAKEN).await,
                Err(error) => return self.put_off(rotation, error).await,
            }
        }
        let archive = rotation.archive.clone().unwrap_or_default();
        tracing::info!("ROTATE complete {self} archive={}", archive.display());
        Ok(Outcome::Rotated(rotation.archive))
    }

    /// Leaves the rotation open. A gateway that is down is asked at every pass; other faults back off.
    async fn put_off(&self, mut rotation: Rotation, error: Error) -> Result<Outcome> {
        if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Busy) {
            let pulse = self.pulse().await;
            if !matches!(pulse, Pulse::Up(_)) {
                // That is one incident, however many chats wait for the gateway.
                self.supervisor.note_pulse(&*self.runtime, pulse).await?;
            } else if error.kind() != ErrorKind::Busy
                || self.supervisor.now() > after(rotation.started_at, PATIENCE)
            {
                self.supervisor.report_fault(Some(&self.id), &error)?;
            }
            return Ok(Outcome::Waiting(error.to_string()));
        }
        rotation.failures += 1;
        let wait =
            rotation.failures.checked_sub(3).map(|beyond| Duration::from_secs(60 << beyond.min(5)));
        rotation.retry_at = wait.map(|wait| after(self.supervisor.now(), wait));
        self.store().commit(|changes| changes.save_rotation(&rotation))?;
        Err(error)
    }

    async fn cancel(&self, rotation: &Rotation, why: &str) -> Result<Outcome> {
        if rotation.reset_asked {
            // A crash may have left the handoff published for a generation that never came.
            let _ = self.unpublish(rotation).await;
        }
        let now = self.supervisor.now();
        let retries =
            if why == NEEDLESS { self.retries_of_stopped(rotation).await? } else { Vec::new() };
        self.store().commit(|changes| {
            Wake::queue_all(retries, changes, &self.supervisor)?;
            changes.record(&rotation.record(now, "cancel", why))?;
            changes.forget_rotation(rotation.id)
        })?;
        tracing::info!("ROTATE cancelled {self}: {why}");
        Ok(Outcome::Skipped(why.to_owned()))
    }
}
