//! Coming to a verdict on one chat.

use warden_core::policy::{self, Evidence, Gate, Health, Sleep, Verdict};
use warden_core::{Problem, Result, SessionState, Source, Timestamp, Vitals};
use warden_extract::redact;

use crate::chat::Chat;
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
        state: SessionState,
        vitals: Vitals,
        manual: Option<&str>,
        when: &Circumstances,
    ) -> Result<ChatReport> {
        let lineage = self.store().lineage(&self.id)?;
        let limits = self.limits();
        let mut seen = Evidence::new(&state, &vitals, when.watching_since);
        seen.remedies =
            lineage.as_ref().map(|lineage| lineage.remedies.clone()).unwrap_or_default();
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
            let lacks_a_brake = deed == Some(Deed::Abort) && self.runtime.brake().is_none();
            if self.runtime.control().is_none() || lacks_a_brake {
                decision.verdict = Verdict::Alert(finding.clone());
            } else if manual != Some("")
                && deed.is_some_and(|deed| self.is_vetoed(deed, &finding.evidence))
            {
                decision.verdict = Verdict::Hold(Gate::Vetoed, finding.clone());
            }
        }
        let (fill, level) = (seen.fill(), seen.fill().level(limits));
        let (tokens, turns, compactions) = (seen.tokens(), seen.turns(), seen.compactions());
        let (health, runtime) = (seen.health(limits, when.now), self.id.runtime.clone());
        Ok(ChatReport {
            runtime,
            state,
            vitals,
            tokens,
            turns,
            compactions,
            health,
            fill,
            level,
            decision,
            readable: true,
            subagents: Vec::new(),
            lineage,
        })
    }

    /// The report on this chat as it is now.
    pub async fn judge_afresh(&self, manual: Option<String>) -> Result<ChatReport> {
        let state = self.runtime.read_state(self.key()).await?;
        self.off_thread(move |chat| {
            let glance = chat.read(&state)?.glance;
            if manual.is_none() {
                glance.ensure_intelligible()?;
            }
            chat.judge(state, glance.vitals, manual.as_deref(), &chat.supervisor.circumstances()?)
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
        let glance = glance.unwrap_or_default();
        let subagents = Subagent::at_work(&glance.workers, &state, self.limits(), when);
        let mut report = ChatReport { subagents, ..self.judge(state, glance.vitals, None, when)? };
        if fault.is_some() {
            (report.decision.verdict, report.readable) = (Verdict::Leave, false);
            report.health = Health::Critical;
        }
        Ok((report, fault.map(|fault| Problem::new(Some(&self.key().agent), &fault))))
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
