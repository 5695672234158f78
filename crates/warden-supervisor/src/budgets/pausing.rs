//! Begins and ends the pauses of agents. Pauses are kept in the store, and each runtime is told to
//! refuse the turns of its paused agents.

use std::sync::Arc;

use warden_core::time::to_the_second;
use warden_core::{Refusal, Result, Runtime, RuntimeId, Timestamp};
use warden_host::blocking;

use super::Budgets;
use crate::alerts::texts;
use crate::base::store::ActionKind;
use crate::base::{Pause, Pauses, Record, keys};

impl Budgets {
    /// Why `runtime` cannot refuse a paused agent's turns, or `None` if it can. Implements
    /// `Supervisor::cannot_refuse`.
    pub fn cannot_refuse(&self, runtime: &RuntimeId) -> Option<String> {
        match self.base.runtime(runtime).ok()?.brake() {
            Some(brake) => brake.cannot_refuse(),
            None => Some("it has no hook for that".into()),
        }
    }

    /// Pauses `agent` until a person resumes it. Implements `Supervisor::pause`.
    pub async fn pause(&self, runtime: &RuntimeId, agent: &str, why: &str) -> Result<()> {
        let pause = Pause::new(runtime, agent, self.base.now(), None, why.to_owned());
        self.change_by_hand(runtime, move |pauses| {
            let since =
                pauses.lift(&pause.runtime, &pause.agent).map_or(pause.since, |old| old.since);
            pauses.active.push(Pause { since, ..pause });
        })
        .await
    }

    /// Ends the pause of `agent`, and delivers the messages that were refused meanwhile. Implements
    /// `Supervisor::resume`.
    pub async fn resume(&self, runtime: &RuntimeId, agent: &str) -> Result<Option<Pause>> {
        self.base.ensure_may_act()?;
        // Lift the refusal even if no pause is stored, because the runtime may still have one from
        // a store that was lost.
        self.base.runtime(runtime)?.brake().map_or(Ok(()), |brake| brake.refuse(agent, None))?;
        let id = runtime.clone();
        let agent = agent.to_owned();
        let lifted = self.change_by_hand(runtime, move |pauses| pauses.lift(&id, &agent)).await?;
        self.wakes.flush().await.map(|()| lifted)
    }

    /// Queues wakes for the messages that `runtime` refused and kept, except for agents that are
    /// still paused.
    pub async fn relay_kept(&self, runtime: &RuntimeId) -> Result<()> {
        self.change_by_hand(runtime, |_| ()).await
    }

    async fn change_by_hand<T: Send + 'static>(
        &self,
        runtime: &RuntimeId,
        change: impl FnOnce(&mut Pauses) -> T + Send + 'static,
    ) -> Result<T> {
        self.base.ensure_may_act()?;
        let this = self.clone();
        let runtime = self.base.runtime(runtime)?.clone();
        blocking(move || this.change_pauses(&[runtime], Some("manual"), change)).await
    }

    /// Begins or extends a `pause` that a budget calls for. Returns false if a person has waived it
    /// by resuming the agent.
    pub(super) fn begin_pause(&self, runtime: &Arc<dyn Runtime>, pause: &Pause) -> Result<bool> {
        self.change_pauses(std::slice::from_ref(runtime), None, |pauses| pauses.add_due(pause))
    }

    /// Updates the budget pauses in `runtimes` to match `due`. If `due` is unknown, only expired
    /// pauses end. A pause that a check began after `judged_at` is based on newer figures, and is
    /// kept.
    pub(super) fn reconcile_pauses(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        due: Option<&[Pause]>,
        judged_at: Timestamp,
    ) -> Result<()> {
        let now = self.base.now();
        let is_judged = |pause: &Pause| {
            self.base.settings().covers(&pause.agent)
                && runtimes.iter().any(|runtime| *runtime.id() == pause.runtime)
        };
        self.change_pauses(runtimes, None, |pauses| {
            pauses.waived.retain(|pause| pause.holds_at(now));
            pauses.active.retain(|pause| {
                let is_older = pause.until.is_some() && pause.since <= judged_at;
                match due.filter(|_| is_older && is_judged(pause)) {
                    Some(due) => due.iter().any(|due| due.is_of(&pause.runtime, &pause.agent)),
                    None => pause.holds_at(now) || !is_judged(pause),
                }
            });
            due.unwrap_or_default().iter().for_each(|due| _ = pauses.add_due(due));
        })
    }

    /// Applies `change` to the stored pauses, passes the result on to `runtimes`, and records and
    /// announces what changed.
    ///
    /// A runtime's refusal is lifted before its pause leaves the store, and set only after its
    /// pause is stored. That way a crash never leaves a refusal that the store does not know about.
    fn change_pauses<T>(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        reason: Option<&str>,
        change: impl FnOnce(&mut Pauses) -> T,
    ) -> Result<T> {
        let _alone = self.base.lock("pauses").take()?;
        let now = self.base.now();
        let old: Pauses = self.base.store().value(keys::PAUSES)?.unwrap_or_default();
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
                ActionKind::Resume,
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
                ActionKind::Pause,
                pause.reason(),
                &pause.evidence,
            ));
        }
        if new != old {
            self.base.store().commit(|changes| {
                records.iter().try_for_each(|record| changes.record(record))?;
                changes.set_value(keys::PAUSES, &new)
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
        let Pause { runtime, agent, evidence, until, .. } = pause;
        let until = until.map(|at| self.alerts.time(at)).unwrap_or_default();
        let arguments = self.alerts.arguments(runtime, agent, None);
        let text = texts::paused(evidence, &until, &arguments, self.cannot_refuse(runtime));
        self.alerts.alarm("pause", pause.subject(), "", text)
    }
}
