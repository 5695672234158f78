//! Looking at every chat and deciding, without acting.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use warden_core::policy::{self, Decision, Evidence, Fill, Gate, Health, Level, Sleep, Verdict};
use warden_core::time::between;
use warden_core::{
    Problem, Result, Runtime, RuntimeId, SessionKey, SessionState, Source, Timestamp, Vitals,
};
use warden_extract::redact;
use warden_host::{blocking, on_every_core};

use crate::chat::{Chat, ChatId, Lineage};
use crate::{Deed, Pause, Supervisor};

/// The names of the facts in the store.
pub mod fact {
    pub const WATCHING_SINCE: &str = "watching_since";
    pub const LAST_SCAN: &str = "last_scan";
    pub const LAST_ROTATION: &str = "last_rotation";
    pub const LAST_ACTION: &str = "last_action";
    pub const PAUSES: &str = "pauses";
    pub const ALARMS: &str = "alarms";
    pub const METER_WATCH: &str = "meter_watch";
    pub const LAST_DIGEST: &str = "last_digest";
    pub const SLEEPS: &str = "sleeps";
    pub const TIME_ASLEEP: &str = "time_asleep";
}

/// Every chat, with what should be done about it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// The supervised chats.
    pub chats: Vec<ChatReport>,
    /// What could not be read.
    pub problems: Vec<Problem>,
    /// Agents that have chats and that their runtime's roster does not hold.
    pub undeclared: BTreeSet<String>,
    /// When a supervisor last acted on this state folder's behalf.
    pub last_scan: Option<Timestamp>,
    /// When it last rotated a chat.
    pub last_rotation: Option<Timestamp>,
    /// How many chats are due, if that is so many that the breaker has tripped.
    pub breaker: Option<usize>,
    /// The agents that are paused.
    pub pauses: Vec<Pause>,
    /// Why a runtime that has an agent which is paused, or may be, cannot refuse its turns.
    pub cannot_refuse: BTreeMap<RuntimeId, String>,
}

/// One chat of a [`Survey`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChatReport {
    /// Its runtime.
    pub runtime: RuntimeId,
    /// What the runtime says about it.
    pub state: SessionState,
    /// What its history says.
    pub vitals: Vitals,
    /// Its context size.
    pub tokens: u64,
    /// Its number of prompts.
    pub turns: u64,
    /// Its number of compactions.
    pub compactions: u64,
    /// How it is doing.
    pub health: Health,
    /// How full its context is.
    pub fill: Fill,
    /// What that comes to.
    pub level: Level,
    /// What should be done.
    pub decision: Decision,
    /// Whether its history could be read. If not, nothing is done to it.
    pub readable: bool,
    pub(crate) lineage: Option<Lineage>,
}

/// What all verdicts of one moment have in common.
#[derive(Clone)]
pub struct Circumstances {
    pub now: Timestamp,
    pub watching_since: Timestamp,
    sleeps: Vec<Sleep>,
    pauses: Vec<Pause>,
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
        let limits = self.supervisor.settings().limits_of(&self.key().agent);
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

    fn report(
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
        let mut report = self.judge(state, glance.unwrap_or_default().vitals, None, when)?;
        if fault.is_some() {
            (report.decision.verdict, report.readable) = (Verdict::Leave, false);
            report.health = Health::Critical;
        }
        Ok((report, fault.map(|fault| Problem::new(Some(&self.key().agent), &fault))))
    }
}

impl Supervisor {
    /// Reads every chat and decides what should be done with it. It acts on nothing.
    pub async fn survey(&self) -> Result<Survey> {
        self.survey_of(&self.0.parts.runtimes).await
    }

    /// The report on one chat. It acts on nothing.
    pub async fn report(&self, runtime: &RuntimeId, session: &SessionKey) -> Result<ChatReport> {
        self.chat(runtime, session)?.judge_afresh(None).await
    }

    pub(crate) async fn survey_of(&self, runtimes: &[Arc<dyn Runtime>]) -> Result<Survey> {
        let when = self.circumstances()?;
        let (last_scan, last_rotation) =
            (self.store().fact(fact::LAST_SCAN)?, self.store().fact(fact::LAST_ROTATION)?);
        let mut survey = Survey { last_scan, last_rotation, ..Survey::default() };
        for runtime in runtimes {
            if let Err(error) = self.survey_runtime(runtime, &when, &mut survey).await {
                survey.problems.push(Problem::new(None, &error));
            }
        }
        survey.problems.retain(|problem| {
            problem.agent.as_ref().is_none_or(|agent| self.settings().covers(agent))
        });
        self.apply_breaker(&mut survey, when.now)?;
        survey.pauses = when.pauses;
        survey.cannot_refuse = self.unable_to_refuse(&survey);
        Ok(survey)
    }

    pub(crate) fn circumstances(&self) -> Result<Circumstances> {
        let now = self.now();
        let watching_since = self.store().fact(fact::WATCHING_SINCE)?.unwrap_or(now).min(now);
        let mut sleeps: Vec<Sleep> = self.store().fact(fact::SLEEPS)?.unwrap_or_default();
        sleeps.extend(self.unrecorded_sleep(now)?);
        let (pauses, ended_pauses) = self.present_and_ended_pauses()?;
        Ok(Circumstances { now, watching_since, sleeps, pauses, ended_pauses })
    }

    async fn survey_runtime(
        &self,
        runtime: &Arc<dyn Runtime>,
        when: &Circumstances,
        survey: &mut Survey,
    ) -> Result<()> {
        let listing = runtime.list_sessions().await?;
        survey.problems.extend(listing.problems);
        let covered =
            listing.sessions.into_iter().filter(|state| self.settings().covers(&state.key.agent));
        let (states, retired): (Vec<_>, Vec<_>) = covered.partition(|state| state.declared);
        survey.undeclared.extend(retired.into_iter().map(|state| state.key.agent));

        let history = runtime.history();
        let listed = blocking(move || history.map(|history| history.sources()).transpose())
            .await?
            .unwrap_or_default();
        survey.problems.extend(listed.problems);
        let mut sources: HashMap<(SessionKey, String), Vec<Source>> = HashMap::new();
        for source in listed.sources {
            sources
                .entry((source.session.clone(), source.generation.clone()))
                .or_default()
                .push(source);
        }

        let (supervisor, runtime, when) = (self.clone(), runtime.clone(), when.clone());
        let report = move |state: SessionState| {
            let own = sources.get(&(state.key.clone(), state.mark.generation.clone()));
            Chat::new(&supervisor, &runtime, &state.key).report(
                state,
                own.map_or(&[], Vec::as_slice),
                &when,
            )
        };
        for result in blocking(move || on_every_core(states, report)).await {
            let (report, problem) = result?;
            survey.chats.push(report);
            survey.problems.extend(problem);
        }
        Ok(())
    }

    /// When too much is due at once, lets one chat through now and then, a broken one first.
    fn apply_breaker(&self, survey: &mut Survey, now: Timestamp) -> Result<()> {
        let fleet = survey.chats.iter().filter(|chat| !chat.state.personal).count();
        let mut due: Vec<_> = survey
            .chats
            .iter_mut()
            .filter(|chat| matches!(chat.decision.verdict, Verdict::Act(..)))
            .collect();
        if !policy::breaker_trips(due.len(), fleet) {
            return Ok(());
        }
        survey.breaker = Some(due.len());
        let last: Option<Timestamp> = self.store().fact(fact::LAST_ACTION)?;
        let mut rested =
            last.is_none_or(|last| now < last || between(last, now) >= policy::BREAKER_PACE);
        due.sort_by_key(|chat| std::cmp::Reverse(chat.health));
        for chat in due {
            // Neither a turn that is only reported nor a rotation that is stuck may keep the one place.
            let id = ChatId { runtime: chat.runtime.clone(), key: chat.state.key.clone() };
            if let Verdict::Act(_, finding) = &chat.decision.verdict
                && Deed::of(&chat.decision.verdict).is_some()
                && self.store().open_rotation(&id)?.is_none()
                && !std::mem::take(&mut rested)
            {
                chat.decision.verdict = Verdict::Hold(Gate::Breaker, finding.clone());
            }
        }
        Ok(())
    }
}
