//! Decides the verdict on one chat.

mod compactions;
mod report;
mod subagents;

use std::sync::Arc;

use warden_core::policy::{self, Action, Diagnosis, Evidence, Gate, Health, Sleep, Verdict};
use warden_core::{Problem, Result, RuntimeId, SessionKey, SessionState, Source};
use warden_extract::redact;

pub use self::compactions::can_compact_instead;
pub use self::report::{ChatReport, Failed};
pub use self::subagents::Subagent;
use self::subagents::has_background_work;
use crate::base::{Base, Chat, Deed, IncidentLog, PassContext, Pause};
use crate::handoffs::Handoffs;
use crate::reader::{Reader, ReadingSummary};
use crate::summarizer::Summarizer;

/// Decides the verdict on one chat. It never acts on the verdict.
#[derive(Clone)]
pub struct Judge {
    pub base: Arc<Base>,
    pub reader: Arc<Reader>,
    pub handoffs: Arc<Handoffs>,
    pub summarizer: Arc<Summarizer>,
}

impl Judge {
    /// Builds the report on this chat. With `manual`, the chat is judged as if a person had asked
    /// for a rotation with that reason. An empty reason means that nobody has asked yet, so the
    /// veto is not consulted.
    fn evaluate(
        &self,
        chat: &Chat,
        mut state: SessionState,
        summary: ReadingSummary,
        manual: Option<&str>,
        pass: &PassContext,
    ) -> Result<ChatReport> {
        let subagents =
            Subagent::at_work(&summary.workers, &state, self.base.limits_of(chat), pass);
        let vitals = summary.vitals;
        state.compacting |= self.is_compacting(&state, &vitals);
        let chat_record = self.base.store().chat_record(&chat.id)?;
        let seen = Evidence::new(&state, &vitals, pass.watching_since);
        let failed = seen.failure().map(|failure| Failed::new(failure, seen.quiet_since(pass.now)));
        let diagnosis = match &failed {
            Some(failed) => IncidentLog::load(self.base.store(), &chat.id.runtime)?
                .diagnosis(chat.key(), failed.at),
            None => Diagnosis::None,
        };
        let fill = seen.fill();
        let window = seen.window();
        let mut report = ChatReport {
            runtime: chat.id.runtime.clone(),
            tokens: seen.tokens(),
            turns: seen.turns(),
            compactions: seen.compactions(),
            health: Health::Healthy,
            fill,
            level: fill.level(self.base.limits_of(chat)),
            decision: Default::default(),
            readable: true,
            state,
            vitals,
            subagents,
            chat_record,
            failed,
        };
        if window.is_none() {
            report.state.set_window(None);
        }
        self.decide(chat, &mut report, diagnosis, manual, pass);
        Ok(report)
    }

    /// Fills in the decision and the health of `report`.
    pub fn decide(
        &self,
        chat: &Chat,
        report: &mut ChatReport,
        diagnosis: Diagnosis,
        manual: Option<&str>,
        pass: &PassContext,
    ) {
        let limits = self.base.limits_of(chat);
        let mut seen = Evidence::new(&report.state, &report.vitals, pass.watching_since);
        seen.remedies = report
            .chat_record
            .as_ref()
            .map(|chat_record| chat_record.remedies.clone())
            .unwrap_or_default();
        seen.diagnosis = diagnosis;
        seen.has_background_work = has_background_work(report, limits, pass);
        seen.sleeps = &pass.sleeps;
        let is_its = |pause: &&Pause| pause.is_of(&chat.id.runtime, &chat.key().agent);
        let present =
            pass.pauses.iter().find(is_its).map(|pause| Sleep::new(pause.since, pass.now));
        let ended = || {
            pass.ended_pauses
                .iter()
                .find(is_its)
                .and_then(|pause| Some(Sleep::new(pause.since, pause.until?)))
        };
        seen.is_paused = present.is_some();
        seen.last_pause = present.or_else(ended);
        let mut decision = match manual {
            Some(why) => policy::decide_manual(&seen, why, limits, pass.now),
            None => policy::decide(&seen, limits, pass.now),
        };
        if let Verdict::Act(_, finding) | Verdict::Hold(_, finding) | Verdict::Alert(finding) =
            &mut decision.verdict
        {
            // Mask secrets, because the evidence can quote an error that the runtime reported.
            finding.evidence = redact(&finding.evidence).into_owned();
        }
        if let Verdict::Act(_, finding) = &decision.verdict {
            let deed = Deed::of(&decision.verdict);
            let lacks_a_brake =
                deed == Some(Deed::Abort) && !chat.runtime.can_abort(finding.reason);
            if chat.runtime.control().is_none() || lacks_a_brake {
                decision.verdict = Verdict::Alert(finding.clone());
            } else if self.would_lose_its_handoff(chat, &decision.verdict) {
                decision.verdict = Verdict::Hold(Gate::NoRoute, finding.clone());
            } else if finding.reason.is_size()
                && report.present_chat_record().is_some_and(|own| own.was_brought_back)
            {
                decision.verdict = Verdict::Hold(Gate::Undone, finding.clone());
            } else if self.is_left_to_compaction(chat, report, finding) {
                decision.verdict = Verdict::Hold(Gate::LeftToCompaction, finding.clone());
            } else if manual != Some("")
                && deed.is_some_and(|deed| self.base.is_vetoed(chat, deed, &finding.evidence))
            {
                decision.verdict = Verdict::Hold(Gate::Vetoed, finding.clone());
            }
        }
        report.health = seen.health(limits, pass.now);
        report.decision = decision;
    }

    /// Whether `verdict` would rotate a healthy chat whose handoff cannot reach the new session.
    fn would_lose_its_handoff(&self, chat: &Chat, verdict: &Verdict) -> bool {
        let Verdict::Act(Action::Rotate, finding) = verdict else { return false };
        finding.reason.is_size() && chat.layout().is_ok_and(|layout| layout.needs_setup.is_some())
    }

    /// Reads the chat's current state and history, and builds its report. With `manual`, the chat
    /// is judged as if a person had asked for a rotation.
    pub async fn report(&self, chat: &Chat, manual: Option<String>) -> Result<ChatReport> {
        let state = chat.runtime.read_state(chat.key()).await?;
        chat.off_thread(self, move |this, chat| {
            let summary = this.reader.read(chat, &state)?.summary;
            if manual.is_none() {
                summary.ensure_intelligible()?;
            }
            this.evaluate(chat, state, summary, manual.as_deref(), &this.base.pass_context()?)
        })
        .await
    }

    /// Builds the chat's report as if a person had run `rotate`. This works even if its history
    /// cannot be understood.
    pub async fn look(&self, chat: &Chat) -> Result<ChatReport> {
        self.report(chat, Some(String::new())).await
    }

    /// Builds a report from a `state` and `sources` that the caller already has. If the history
    /// cannot be read, the verdict is to leave the chat alone, and the problem is returned too.
    pub fn report_from(
        &self,
        chat: &Chat,
        state: SessionState,
        sources: &[Source],
        pass: &PassContext,
    ) -> Result<(ChatReport, Option<Problem>)> {
        let summary = self.reader.summary_of(chat, &state, sources);
        let fault = summary
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|summary| summary.ensure_intelligible())
            .err();
        let mut report = self.evaluate(chat, state, summary.unwrap_or_default(), None, pass)?;
        if fault.is_some() {
            report.decision.verdict = Verdict::Leave;
            report.readable = false;
            report.health = Health::Critical;
        }
        Ok((report, fault.map(|fault| Problem::new(Some(&chat.key().agent), &fault))))
    }

    /// Builds the report on the chat `session` of `runtime`, without acting on it.
    pub async fn report_on(&self, runtime: &RuntimeId, session: &SessionKey) -> Result<ChatReport> {
        self.report(&self.base.chat(runtime, session)?, None).await
    }
}
