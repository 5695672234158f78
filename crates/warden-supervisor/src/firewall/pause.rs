//! Keeping an agent from starting turns. The store has the pauses, and runtimes are told of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warden_core::policy::Budget;
use warden_core::time::to_the_second;
use warden_core::{Refusal, Result, Runtime, RuntimeId, Timestamp};
use warden_host::blocking;

use crate::chat::{Chat, Subject};
use crate::outbox::Lane;
use crate::survey::fact;
use crate::{Record, Supervisor, Survey};

/// An agent whose new turns are refused, and which nothing wakes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pause {
    /// Its runtime.
    pub runtime: RuntimeId,
    /// The agent.
    pub agent: String,
    /// When the pause began.
    pub since: Timestamp,
    /// When its spend will be back under the budget. A pause by hand has no end.
    pub until: Option<Timestamp>,
    /// Why, in words.
    pub evidence: String,
}

impl Pause {
    pub(super) fn new(
        runtime: &RuntimeId,
        agent: &str,
        since: Timestamp,
        until: Option<Timestamp>,
        evidence: String,
    ) -> Self {
        Self { runtime: runtime.clone(), agent: agent.to_owned(), since, until, evidence }
    }

    /// Whether it is the pause of this agent.
    pub fn is_of(&self, runtime: &RuntimeId, agent: &str) -> bool {
        self.runtime == *runtime && self.agent == agent
    }

    /// `budget` or `manual`.
    pub fn reason(&self) -> &'static str {
        if self.until.is_some() { "budget" } else { "manual" }
    }

    fn holds_at(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| now < until)
    }

    fn subject(&self) -> Subject<'_> {
        Subject::Agent(&self.runtime, &self.agent)
    }

    /// Anyone in a chat reads this, so it has no figures.
    fn refusal(&self) -> Refusal {
        let how = self.until.map_or("paused".into(), |until| {
            format!("over its budget, and paused until about {}", until.strftime("%a %H:%M UTC"))
        });
        let notice = format!(
            "This agent is {how}. Your message is kept, and will be answered when it resumes."
        );
        Refusal::new(notice, self.until)
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Pauses {
    active: Vec<Pause>,
    /// Those that a person lifted. Until each would have ended, no budget pauses its agent again.
    waived: Vec<Pause>,
    /// The last of each agent, with the time at which it really ended.
    ended: Vec<Pause>,
}

impl Pauses {
    fn lift(&mut self, runtime: &RuntimeId, agent: &str) -> Option<Pause> {
        let lifted = self.active.extract_if(.., |pause| pause.is_of(runtime, agent)).next();
        self.waived.extend(lifted.clone().filter(|pause| pause.until.is_some()));
        lifted
    }
}

impl Chat {
    pub fn is_paused(&self) -> Result<bool> {
        Ok(self
            .supervisor
            .pauses()?
            .iter()
            .any(|pause| pause.is_of(&self.id.runtime, &self.key().agent)))
    }
}

impl Supervisor {
    /// The agents that are paused.
    pub fn pauses(&self) -> Result<Vec<Pause>> {
        self.present_and_ended_pauses().map(|(present, _)| present)
    }

    pub(crate) fn present_and_ended_pauses(&self) -> Result<(Vec<Pause>, Vec<Pause>)> {
        let (stored, now): (Pauses, _) =
            (self.store().fact(fact::PAUSES)?.unwrap_or_default(), self.now());
        let (present, lapsed): (Vec<_>, Vec<_>) =
            stored.active.into_iter().partition(|pause| pause.holds_at(now));
        Ok((present, [lapsed, stored.ended].concat()))
    }

    /// Why the turns of a paused agent of `runtime` would still be taken, if they would. It blocks.
    pub fn cannot_refuse(&self, runtime: &RuntimeId) -> Option<String> {
        match self.runtime(runtime).ok()?.brake() {
            Some(brake) => brake.cannot_refuse(),
            None => Some("it has no hook for that".into()),
        }
    }

    /// Pauses `agent` until it is [resumed](Self::resume). Its running turns go on.
    pub async fn pause(&self, runtime: &RuntimeId, agent: &str, why: &str) -> Result<()> {
        let pause = Pause::new(runtime, agent, self.now(), None, why.to_owned());
        self.change_by_hand(runtime, move |pauses| {
            let since =
                pauses.lift(&pause.runtime, &pause.agent).map_or(pause.since, |old| old.since);
            pauses.active.push(Pause { since, ..pause });
        })
        .await
    }

    /// Ends the pause of `agent`, and brings it the messages that were refused. Returns the pause,
    /// if there was one. No budget pauses the agent again before that would have ended.
    pub async fn resume(&self, runtime: &RuntimeId, agent: &str) -> Result<Option<Pause>> {
        self.ensure_may_act()?;
        // The runtime may still have a refusal from a store that is lost.
        self.runtime(runtime)?.brake().map_or(Ok(()), |brake| brake.refuse(agent, None))?;
        let (id, agent) = (runtime.clone(), agent.to_owned());
        let lifted = self.change_by_hand(runtime, move |pauses| pauses.lift(&id, &agent)).await?;
        self.drain(Lane::Wakes).await.map(|()| lifted)
    }

    async fn change_by_hand<T: Send + 'static>(
        &self,
        runtime: &RuntimeId,
        change: impl FnOnce(&mut Pauses) -> T + Send + 'static,
    ) -> Result<T> {
        self.ensure_may_act()?;
        let (supervisor, runtime) = (self.clone(), self.runtime(runtime)?.clone());
        blocking(move || supervisor.change_pauses(&[runtime], Some("manual"), change)).await
    }

    /// Makes the budgets' pauses in `runtimes` those that are `due`, if that is known.
    pub(super) fn keep_pauses(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        due: Option<&[Pause]>,
    ) -> Result<()> {
        let now = self.now();
        let is_judged = |pause: &Pause| {
            self.settings().covers(&pause.agent)
                && runtimes.iter().any(|runtime| *runtime.id() == pause.runtime)
        };
        self.change_pauses(runtimes, None, |Pauses { active, waived, .. }| {
            waived.retain(|pause| pause.holds_at(now));
            active.retain(|pause| {
                match due.filter(|_| pause.until.is_some() && is_judged(pause)) {
                    Some(due) => due.iter().any(|due| due.is_of(&pause.runtime, &pause.agent)),
                    None => pause.holds_at(now) || !is_judged(pause),
                }
            });
            for due in due.unwrap_or_default() {
                match active.iter_mut().find(|pause| pause.is_of(&due.runtime, &due.agent)) {
                    Some(pause) if pause.until.is_some() => {
                        *pause = Pause { since: pause.since, ..due.clone() }
                    }
                    None if !waived.iter().any(|pause| pause.is_of(&due.runtime, &due.agent)) => {
                        active.push(due.clone())
                    }
                    _ => {}
                }
            }
        })
    }

    /// A refusal is lifted before its pause leaves the store, and made after its pause is there, so
    /// no crash leaves one that nobody knows of.
    fn change_pauses<T>(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        reason: Option<&str>,
        change: impl FnOnce(&mut Pauses) -> T,
    ) -> Result<T> {
        let (_alone, now) = (self.own_latch("pauses").take()?, self.now());
        let old: Pauses = self.store().fact(fact::PAUSES)?.unwrap_or_default();
        let mut new = old.clone();
        let result = change(&mut new);
        let tell = |pause: &Pause, refusal: Option<Refusal>| {
            let runtime = runtimes.iter().find(|runtime| *runtime.id() == pause.runtime);
            let brake = runtime.and_then(|runtime| runtime.brake());
            brake.map_or(Ok(()), |brake| brake.refuse(&pause.agent, refusal.as_ref()))
        };
        let like = |pause: &Pause, among: &[Pause]| {
            among.iter().find(|other| other.is_of(&pause.runtime, &pause.agent)).map(Pause::reason)
        };

        let mut records = Vec::new();
        for ended in old.active.iter().filter(|pause| like(pause, &new.active).is_none()) {
            tell(ended, None)?;
            new.ended.retain(|pause| !pause.is_of(&ended.runtime, &ended.agent));
            new.ended.push(Pause { until: Some(now), ..ended.clone() });
            let evidence = format!("it was paused since {}", to_the_second(ended.since));
            tracing::info!("RESUME{}: {evidence}", ended.subject());
            records.push(Record::new(
                now,
                ended.subject(),
                "resume",
                reason.unwrap_or("budget"),
                &evidence,
            ));
        }
        let begun: Vec<_> = new
            .active
            .iter()
            .filter(|pause| like(pause, &old.active) != Some(pause.reason()))
            .collect();
        for pause in &begun {
            tracing::info!("PAUSE{}: {}", pause.subject(), pause.evidence);
            records.push(Record::new(
                now,
                pause.subject(),
                "pause",
                pause.reason(),
                &pause.evidence,
            ));
        }
        if new != old {
            self.store().commit(|changes| {
                records.iter().try_for_each(|record| changes.record(record))?;
                changes.set_fact(fact::PAUSES, &new)
            })?;
        }
        new.active.iter().try_for_each(|pause| tell(pause, Some(pause.refusal())))?;
        begun
            .iter()
            .filter(|pause| pause.until.is_some())
            .try_for_each(|pause| self.announce_pause(pause))?;
        runtimes.iter().try_for_each(|runtime| self.relay_refused(&**runtime, &new.active))?;
        Ok(result)
    }

    fn announce_pause(&self, pause: &Pause) -> Result<()> {
        let Pause { runtime, agent, evidence, .. } = pause;
        let text = match self.cannot_refuse(runtime) {
            None => format!(
                "{evidence}. {agent} is paused until that passes, or until you run `session-warden resume {agent}`."
            ),
            Some(why) => format!(
                "{evidence}. Nothing wakes {agent} now, but {runtime} cannot refuse its turns: {why}."
            ),
        };
        self.alarm("pause", pause.subject(), "", &text)
    }

    pub(crate) fn unable_to_refuse(&self, survey: &Survey) -> BTreeMap<RuntimeId, String> {
        let settings = self.settings();
        let may_be_paused = |agent| {
            let limits = settings.limits_of(agent);
            limits.enforce && [limits.budget, settings.plan_budget] != [Budget::default(); 2]
        };
        let chats = survey
            .chats
            .iter()
            .filter(|chat| !chat.state.personal && may_be_paused(&chat.state.key.agent));
        let mut runtimes: Vec<_> = chats
            .map(|chat| &chat.runtime)
            .chain(survey.pauses.iter().map(|pause| &pause.runtime))
            .collect();
        runtimes.sort();
        runtimes.dedup();
        runtimes.into_iter().filter_map(|id| Some((id.clone(), self.cannot_refuse(id)?))).collect()
    }
}
