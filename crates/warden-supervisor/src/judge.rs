//! Coming to a verdict on one chat.

use warden_core::policy::{self, Action, Diagnosis, Evidence, Gate, Health, Sleep, Verdict};
use warden_core::{Problem, Result, SessionState, Source, Timestamp};
use warden_extract::redact;

use crate::chat::{Chat, Lineage};
use crate::incidents::Failed;
use crate::reading::Glance;
use crate::subagents::has_background_work;
use crate::timekeeping::Past;
use crate::{ChatReport, Deed, Pause, Subagent, Supervisor};

/// What all verdicts of one moment have in common.
#[derive(Clone)]
pub struct Circumstances {
    pub now: Timestamp,
    pub watching_since: Timestamp,
    pub sleeps: Vec<Sleep>,
    pub pauses: Vec<Pause>,
    ended_pauses: Vec<Pause>,
}

impl Chat {
    /// The report on this chat; with `manual`, as to a rotation that a person asks for, or might.
    pub fn judge(
        &self,
        mut state: SessionState,
        glance: Glance,
        manual: Option<&str>,
        when: &Circumstances,
    ) -> Result<ChatReport> {
        let subagents = Subagent::at_work(&glance.workers, &state, self.limits(), when);
        let vitals = glance.vitals;
        state.compacting |= self.supervisor.is_compacting(&state, &vitals);
        let lineage = self.store().lineage(&self.id)?;
        let seen = Evidence::new(&state, &vitals, when.watching_since);
        let failed = seen.failure().map(|failure| Failed::new(failure, seen.quiet_since(when.now)));
        let diagnosis = match &failed {
            Some(failed) => {
                self.supervisor.incidents(&self.id.runtime)?.diagnosis(self.key(), failed)
            }
            None => Diagnosis::None,
        };
        let (fill, window) = (seen.fill(), seen.window());
        let mut report = ChatReport {
            runtime: self.id.runtime.clone(),
            tokens: seen.tokens(),
            turns: seen.turns(),
            compactions: seen.compactions(),
            health: Health::Healthy,
            fill,
            level: fill.level(self.limits()),
            decision: Default::default(),
            readable: true,
            state,
            vitals,
            subagents,
            lineage,
            failed,
        };
        if window.is_none() {
            report.state.set_window(None);
        }
        self.decide(&mut report, diagnosis, manual, when);
        Ok(report)
    }

    /// Gives `report` its verdict and its health.
    pub fn decide(
        &self,
        report: &mut ChatReport,
        diagnosis: Diagnosis,
        manual: Option<&str>,
        when: &Circumstances,
    ) {
        let limits = self.limits();
        let mut seen = Evidence::new(&report.state, &report.vitals, when.watching_since);
        seen.remedies =
            report.lineage.as_ref().map(|lineage| lineage.remedies.clone()).unwrap_or_default();
        seen.diagnosis = diagnosis;
        seen.has_background_work = has_background_work(report, limits, when);
        seen.sleeps = &when.sleeps;
        let is_its = |pause: &&Pause| pause.is_of(&self.id.runtime, &self.key().agent);
        let present =
            when.pauses.iter().find(is_its).map(|pause| Sleep::new(pause.since, when.now));
        let ended = || {
            when.ended_pauses
                .iter()
                .find(is_its)
                .and_then(|pause| Some(Sleep::new(pause.since, pause.until?)))
        };
        (seen.is_paused, seen.last_pause) = (present.is_some(), present.or_else(ended));
        let mut decision = match manual {
            Some(why) => policy::decide_manual(&seen, why, limits, when.now),
            None => policy::decide(&seen, limits, when.now),
        };
        if let Verdict::Act(_, finding) | Verdict::Hold(_, finding) | Verdict::Alert(finding) =
            &mut decision.verdict
        {
            // It can quote an error that the runtime reported.
            finding.evidence = redact(&finding.evidence).into_owned();
        }
        if let Verdict::Act(_, finding) = &decision.verdict {
            let deed = Deed::of(&decision.verdict);
            let lacks_a_brake =
                deed == Some(Deed::Abort) && !self.runtime.can_abort(finding.reason);
            if self.runtime.control().is_none() || lacks_a_brake {
                decision.verdict = Verdict::Alert(finding.clone());
            } else if self.would_lose_its_handoff(&decision.verdict) {
                decision.verdict = Verdict::Hold(Gate::NoRoute, finding.clone());
            } else if finding.reason.is_size()
                && report.present_lineage().is_some_and(|own| own.was_brought_back)
            {
                decision.verdict = Verdict::Hold(Gate::Undone, finding.clone());
            } else if self.is_left_to_compaction(report, finding) {
                decision.verdict = Verdict::Hold(Gate::LeftToCompaction, finding.clone());
            } else if manual != Some("")
                && deed.is_some_and(|deed| self.is_vetoed(deed, &finding.evidence))
            {
                decision.verdict = Verdict::Hold(Gate::Vetoed, finding.clone());
            }
        }
        report.health = seen.health(limits, when.now);
        report.decision = decision;
    }

    /// Whether `verdict` rotates a healthy chat whose handoff has no way to its new session.
    fn would_lose_its_handoff(&self, verdict: &Verdict) -> bool {
        let Verdict::Act(Action::Rotate, finding) = verdict else { return false };
        finding.reason.is_size() && self.layout().is_ok_and(|layout| layout.needs_setup.is_some())
    }

    /// The report on this chat as it is now.
    pub async fn judge_afresh(&self, manual: Option<String>) -> Result<ChatReport> {
        let state = self.runtime.read_state(self.key()).await?;
        self.off_thread(move |chat| {
            let glance = chat.read(&state)?.glance;
            if manual.is_none() {
                glance.ensure_intelligible()?;
            }
            chat.judge(state, glance, manual.as_deref(), &chat.supervisor.circumstances()?)
        })
        .await
    }

    /// The chat as it is now, even if its history is unintelligible, judged as for a person's `rotate`.
    pub async fn look(&self) -> Result<ChatReport> {
        self.judge_afresh(Some(String::new())).await
    }

    pub fn report(
        &self,
        state: SessionState,
        sources: &[Source],
        when: &Circumstances,
    ) -> Result<(ChatReport, Option<Problem>)> {
        let glance = self.glance(&state, sources);
        let fault = glance
            .as_ref()
            .map_err(Clone::clone)
            .and_then(|glance| glance.ensure_intelligible())
            .err();
        let mut report = self.judge(state, glance.unwrap_or_default(), None, when)?;
        if fault.is_some() {
            (report.decision.verdict, report.readable) = (Verdict::Leave, false);
            report.health = Health::Critical;
        }
        Ok((report, fault.map(|fault| Problem::new(Some(&self.key().agent), &fault))))
    }
}

impl ChatReport {
    /// Its lineage, unless that is about an earlier generation.
    pub(crate) fn present_lineage(&self) -> Option<&Lineage> {
        self.lineage.as_ref().filter(|lineage| lineage.generation == self.state.mark.generation)
    }
}

impl Supervisor {
    pub(crate) fn circumstances(&self) -> Result<Circumstances> {
        let now = self.now();
        let Past { watching_since, sleeps, .. } = self.past(now)?;
        let (pauses, ended_pauses) = self.present_and_ended_pauses()?;
        Ok(Circumstances { now, watching_since, sleeps, pauses, ended_pauses })
    }
}
