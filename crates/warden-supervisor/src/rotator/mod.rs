//! Replaces a chat's session, in journalled steps.
//!
//! The journal holds the step that is next. After a crash that step runs again, so every step must
//! be safe to repeat.

mod abort;
mod acting;
mod backlog;
mod escalation;
mod follow_up;
mod journal;
mod or_compaction;
mod recover;
mod steps;
mod undo;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use warden_core::policy::{Action, Finding, Gate, Reason, Verdict};
use warden_core::text::safe_name;
use warden_core::time::{after, between};
use warden_core::{Began, ChatService, Env, Error, ErrorKind, Pulse, Result};
use warden_memory::Handoff;

use self::abort::{Turn, ending_of_stopped_turn};
use self::journal::{Occasion, Rotation};
use self::steps::Flow;
use crate::alerts::Alerts;
use crate::archives::archive;
use crate::base::store::ActionKind;
use crate::base::{Base, Chat};
use crate::gateways::Gateways;
use crate::handoffs::{Handoffs, ending_now, session_label};
use crate::judge::{ChatReport, Judge};
use crate::maintenance::Maintenance;
use crate::memory::MemoryFiles;
use crate::outbox::Outbox;
use crate::pages::Pages;
use crate::reader::Reader;
use crate::summarizer::{Summarised, Summarizer};
use crate::wakes::Wake;

pub use self::journal::{Moment, Step};
pub use self::undo::Undone;

const OVERTAKEN: &str = "the chat was reset by someone else";
const NEEDLESS: &str = "the reason for it no longer holds";
/// How long a rotation waits for a busy runtime before an alert is raised.
const PATIENCE: Duration = Duration::from_secs(900);
/// An upper bound on the backoff before a rotation is retried. A retry that is further away was
/// planned before the clock was set back, and is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// The result of acting on a chat.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// The session was replaced, and its archive is in this folder, if archives are kept.
    Rotated(Option<PathBuf>),
    /// A wake was queued.
    Woken,
    /// The rotation has begun, and continues once the condition that the text describes is over.
    Waiting(String),
    /// This gate held the action back, so nothing was done.
    Held(Gate),
    /// Nothing was done, for the reason in the text.
    Skipped(String),
    /// The action failed. A rotation that had begun is resumed later.
    Failed(Error),
}

/// Acts on a chat's verdict: it retries the turn, or replaces the session.
#[derive(Clone)]
pub struct Rotator {
    pub base: Arc<Base>,
    pub outbox: Arc<Outbox>,
    pub reader: Arc<Reader>,
    pub alerts: Arc<Alerts>,
    pub handoffs: Arc<Handoffs>,
    pub pages: Arc<Pages>,
    pub summarizer: Arc<Summarizer>,
    pub gateways: Arc<Gateways>,
    pub memory: Arc<MemoryFiles>,
    pub judge: Arc<Judge>,
    pub maintenance: Arc<Maintenance>,
    pub chat_services: Arc<[Box<dyn ChatService>]>,
    /// The environment of the post-summary hooks.
    pub env: Arc<Env>,
    /// Called before and after each step, so that a test can crash there.
    pub on_step: Arc<dyn Fn(Step, Moment) + Send + Sync>,
}

impl Rotator {
    async fn start_rotation(
        &self,
        chat: &Chat,
        report: &ChatReport,
        finding: &Finding,
    ) -> Result<Outcome> {
        // Look up the memory layout first, so that we fail before anything is written if the
        // handoff has nowhere to go.
        let state = report.state.clone();
        chat.off_thread(self, move |this, chat| {
            chat.layout().and_then(|_| this.maintenance.follow(chat, &state))
        })
        .await?;
        let summary = self.summary_if_needed(chat, report, finding).await?;
        if matches!(summary, Some(Summarised::Failed | Summarised::Skipped)) {
            return self.leave_to_compaction(chat);
        }
        let occasion = self.occasion(chat, report, finding)?;
        let now = self.base.now();
        let archives = self.base.path(&format!("archives/{}", safe_name(&chat.key().agent)));
        let rotation = self.base.store().commit(|changes| {
            Rotation::start(changes, &chat.id, |id| Rotation {
                id,
                chat: chat.id.clone(),
                archive: archives.map(|all| all.join(archive::folder_name(now, id))),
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
            "ROTATE start {chat} reason={}: {}",
            finding.reason.as_str(),
            finding.evidence
        );
        let outcome = self.advance(chat, rotation).await?;
        self.retry_after_late_writes(chat, outcome).await
    }

    fn occasion(&self, chat: &Chat, report: &ChatReport, finding: &Finding) -> Result<Occasion> {
        let state = &report.state;
        let turn = Turn::to_stop(report);
        Ok(Occasion {
            finding: finding.clone(),
            mark: state.mark.clone(),
            session: session_label(state),
            ending: match turn {
                Some(_) => ending_of_stopped_turn(finding),
                None => ending_now(state, &report.vitals),
            },
            turn,
            unknown_error: (report.failed.as_ref())
                .filter(|failed| failed.failure.cause == warden_core::Cause::Unknown)
                .map(|failed| failed.failure.signature()),
            personal: state.personal,
            window: state.context_window,
            folder: state.folder.clone(),
            unhelpful: report.decision.unhelpful,
            dormant: self.base.is_dormant(chat, state, &self.base.pass_context()?),
        })
    }

    /// Resumes a rotation that a crash, an error or a new message interrupted, or cancels it if it
    /// no longer applies. With `at_once`, it ignores the backoff.
    async fn resume_rotation(
        &self,
        chat: &Chat,
        mut rotation: Rotation,
        at_once: bool,
    ) -> Result<Outcome> {
        let wait = rotation.retry_at.map(|at| between(self.base.now(), at));
        if !at_once && wait.is_some_and(|wait| !wait.is_zero() && wait <= LONGEST_WAIT) {
            return Ok(Outcome::Waiting("an earlier attempt failed".into()));
        }
        let state = match chat.runtime.read_state(chat.key()).await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return self.cancel(chat, &rotation, "the chat is gone").await;
            }
            state => state?,
        };
        if state.mark.generation != rotation.occasion.mark.generation {
            if !rotation.reset_asked || state.began == Began::ByPerson {
                return self.cancel(chat, &rotation, OVERTAKEN).await;
            }
            rotation.next = rotation.next.max(Step::Sweep);
        } else {
            let old = &rotation.occasion.finding;
            let report = self
                .judge
                .report(chat, (old.reason == Reason::Manual).then(|| old.evidence.clone()))
                .await?;
            match &report.decision.verdict {
                _ if rotation.occasion.turn.is_some_and(|turn| turn.is_still_due(&report)) => {
                    rotation.next = Step::Abort;
                    rotation.reset_asked = false;
                }
                Verdict::Act(Action::Rotate, _) if report.state.mark == rotation.occasion.mark => {
                    rotation.next = rotation.next.min(Step::Reset)
                }
                Verdict::Act(Action::Rotate, finding) if rotation.stopped.is_empty() => {
                    rotation.occasion = self.occasion(chat, &report, finding)?;
                    rotation.next = rotation.next.min(Step::Archive);
                    rotation.reset_asked = false;
                }
                Verdict::Hold(gate @ (Gate::Busy | Gate::Grace), _)
                    if rotation.stopped.is_empty() =>
                {
                    return Ok(Outcome::Waiting(gate.to_string()));
                }
                _ => return self.cancel(chat, &rotation, NEEDLESS).await,
            }
        }
        self.advance(chat, rotation).await
    }

    /// Runs the rotation's remaining steps, journalling each one before it starts.
    async fn advance(&self, chat: &Chat, mut rotation: Rotation) -> Result<Outcome> {
        let first = rotation.next;
        let observe = &self.on_step;
        for &step in Step::ALL.iter().filter(|step| **step >= first) {
            rotation.next = step;
            rotation.reset_asked |= step == Step::Reset;
            self.base.store().commit(|changes| rotation.save(changes))?;
            observe(step, Moment::Before);
            match self.run_step(chat, step, &mut rotation).await {
                Ok(Flow::Next) => observe(step, Moment::After),
                Ok(Flow::Moved) => {
                    rotation.reset_asked = false;
                    self.base.store().commit(|changes| rotation.save(changes))?;
                    tracing::info!(
                        "ROTATE deferred {chat}: a message arrived, so it waits until the chat is idle"
                    );
                    return Ok(Outcome::Waiting(Gate::Busy.to_string()));
                }
                Ok(Flow::Needless) => return self.cancel(chat, &rotation, NEEDLESS).await,
                Ok(Flow::Overtaken) => return self.cancel(chat, &rotation, OVERTAKEN).await,
                Err(error) => return self.put_off(chat, rotation, error).await,
            }
        }
        let archive = rotation.archive.clone().unwrap_or_default();
        tracing::info!("ROTATE complete {chat} archive={}", archive.display());
        Ok(Outcome::Rotated(rotation.archive))
    }

    /// Handles a step's `error`, and leaves the rotation open for a retry. A runtime that is down
    /// or busy is tried again on every pass. Other errors back off.
    async fn put_off(&self, chat: &Chat, mut rotation: Rotation, error: Error) -> Result<Outcome> {
        if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Busy) {
            let pulse = chat.pulse().await;
            if !matches!(pulse, Pulse::Up(_)) {
                // Report this as one outage of the gateway, however many chats are waiting for it.
                self.gateways.note_pulse(&*chat.runtime, pulse).await?;
            } else if error.kind() != ErrorKind::Busy
                || self.base.now() > after(rotation.started_at, PATIENCE)
            {
                self.alerts.report_fault(Some(&chat.id), &error)?;
            }
            return Ok(Outcome::Waiting(error.to_string()));
        }
        rotation.failures += 1;
        let wait =
            rotation.failures.checked_sub(3).map(|beyond| Duration::from_secs(60 << beyond.min(5)));
        rotation.retry_at = wait.map(|wait| after(self.base.now(), wait));
        self.base.store().commit(|changes| rotation.save(changes))?;
        Err(error)
    }

    async fn cancel(&self, chat: &Chat, rotation: &Rotation, why: &str) -> Result<Outcome> {
        if rotation.reset_asked {
            // A crash may have left the handoff published for a generation that never began.
            let _ = self.unpublish(chat, rotation).await;
        }
        let now = self.base.now();
        let retries = if why == NEEDLESS {
            self.retries_of_stopped(chat, rotation).await?
        } else {
            Vec::new()
        };
        self.base.store().commit(|changes| {
            Wake::queue_all(retries, changes, &self.base)?;
            changes.record(&rotation.record(now, ActionKind::Cancel, why))?;
            Rotation::delete(changes, rotation.id)
        })?;
        tracing::info!("ROTATE cancelled {chat}: {why}");
        Ok(Outcome::Skipped(why.to_owned()))
    }
}
