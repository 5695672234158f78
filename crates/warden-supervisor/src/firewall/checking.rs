//! Holding a running turn to its budgets.
//!
//! A turn can spend many budgets between two polls, so its runtime asks for a check before each call.
//! That may run in another process, which lacks the settings of this one and finds them in the store.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use warden_core::policy::{Limits, Span};
use warden_core::{Mark, Message, Result, Runtime, RuntimeId, SessionKey, SessionState, Timestamp};
use warden_host::blocking;
use warden_memory::{Ending, Handoff, Observed};

use super::Pause;
use super::budgets::{Budgets, may_pause, pause_for, spans_of};
use super::spending::Spans;
use crate::Supervisor;
use crate::chat::Chat;
use crate::handoffs::Basis;
use crate::outbox::Wake;
use crate::survey::fact;

/// Checks lapse within twice this time of a warden's last poll, because nothing would then bring a
/// stopped turn back.
const RENEWED_EVERY: i64 = 3600;
/// As old calls leave the window, room comes back a little at a time. A stopped turn waits until no
/// more than this percentage is used, or it would be stopped again after each call.
const GOES_ON_UNDER: u64 = 75;

/// The budgets that pause an agent.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Enforced {
    window: Duration,
    zone: Option<String>,
    plan: Budgets,
    /// `None` for an agent that is never paused.
    agents: BTreeMap<String, Option<Budgets>>,
    other_agents: Option<Budgets>,
}

/// A pause, and the time after it in which its stopped turns still wait for more room.
struct Breach(Pause, Range<Timestamp>);

impl Supervisor {
    /// Keeps the budgets for the checks, and asks `runtimes` for checks if there are any.
    pub(super) fn publish_budgets(&self, runtimes: &[Arc<dyn Runtime>]) -> Result<()> {
        let settings = self.settings();
        let enforced = |limits: &Limits| {
            (settings.meter && may_pause(settings, limits)).then(|| limits.budgets())
        };
        let old: Enforced = self.store().fact(fact::ENFORCED)?.unwrap_or_default();
        let mut new = Enforced {
            window: settings.budget_window,
            zone: self.0.parts.zone.iana_name().map(str::to_owned),
            plan: settings.plan_budgets(),
            ..old.clone()
        };
        // A warden that supervises only some agents leaves the others as they are.
        let mut agents: Vec<_> = settings.agents.iter().collect();
        if agents.is_empty() {
            new.agents.clear();
            new.other_agents = enforced(&settings.limits);
            agents.extend(settings.agent_limits.keys());
        }
        for agent in agents {
            new.agents.insert(agent.clone(), enforced(settings.limits_of(agent)));
        }
        if new != old {
            self.store().note(|changes| changes.set_fact(fact::ENFORCED, &new))?;
        }
        let has_any = new.agents.values().chain([&new.other_agents]).any(Option::is_some);
        let lapses = (self.now().as_second() / RENEWED_EVERY + 2) * RENEWED_EVERY;
        let until = Timestamp::from_second(lapses).ok().filter(|_| has_any);
        let mut brakes = runtimes.iter().filter_map(|runtime| runtime.brake());
        brakes.try_for_each(|brake| brake.require_checks(until))
    }

    /// Meters what is new, and pauses `agent` if that has used up a budget which `scan` or `run`
    /// enforces. Returns that pause.
    pub async fn check_budgets(&self, runtime: &RuntimeId, agent: &str) -> Result<Option<Pause>> {
        Ok(self.find_breach(runtime, agent).await?.map(|Breach(pause, _)| pause))
    }

    /// Does the same for a running turn of `session`, and stops it if a budget is used up. A pause by
    /// hand stops it only if it `is_beginning`. Returns whether it did. The turn goes on after the pause.
    pub async fn check_turn(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        is_beginning: bool,
    ) -> Result<bool> {
        let breach = self.find_breach(runtime, &session.agent).await?;
        let by_hand = self
            .pauses()?
            .into_iter()
            .find(|pause| is_beginning && pause.is_of(runtime, &session.agent));
        match breach.or(by_hand.map(|pause| Breach(pause, Range::default()))) {
            Some(breach) => self.chat(runtime, session)?.stop_for(&breach).await.map(|()| true),
            None => Ok(false),
        }
    }

    async fn find_breach(&self, runtime: &RuntimeId, agent: &str) -> Result<Option<Breach>> {
        self.ensure_may_act()?;
        let enforced: Enforced = self.store().fact(fact::ENFORCED)?.unwrap_or_default();
        let Some(own) = *enforced.agents.get(agent).unwrap_or(&enforced.other_agents) else {
            return Ok(None);
        };
        let (this, runtime, agent) =
            (self.clone(), self.runtime(runtime)?.clone(), agent.to_owned());
        blocking(move || {
            let wanted = spans_of([own, enforced.plan].into_iter());
            let zone = enforced.zone.and_then(|name| TimeZone::get(&name).ok());
            let zone = zone.unwrap_or_else(|| this.0.parts.zone.clone());
            let mut spans = Spans { now: this.now(), window: enforced.window, zone };
            let since =
                wanted.iter().map(|span| spans.start(*span)).fold(spans.now, Timestamp::min);
            this.meter(since, |_| {})?;
            spans.now = this.now();

            let mut spending = this.spending(&spans, &wanted, &this.prices())?;
            let mut standings = this.plan_standings(&mut spending, enforced.plan, &spans)?;
            let account =
                spending.agents.remove(&(runtime.id().clone(), agent.clone())).unwrap_or_default();
            standings.extend(account.standings(Some(&agent), own, &spans));
            let Some(pause) = pause_for(runtime.id(), &agent, standings.iter(), spans.now) else {
                return Ok(None);
            };
            let has_room =
                [(&account, own), (&spending.plan, enforced.plan)].map(|(account, budgets)| {
                    account.window.falls_under(
                        GOES_ON_UNDER,
                        budgets[Span::Window as usize],
                        spans.window,
                    )
                });
            let held =
                pause.until.zip(has_room.into_iter().flatten().max()).map(|(from, to)| from..to);
            Ok(this
                .begin_pause(&runtime, &pause)?
                .then_some(Breach(pause, held.unwrap_or_default())))
        })
        .await
    }
}

impl Chat {
    /// The session is kept, and with it the turn's work. A wake waits in the outbox for the pause to end.
    async fn stop_for(&self, breach: &Breach) -> Result<()> {
        let (began, state) = (self.supervisor.now(), self.runtime.read_state(self.key()).await?);
        if state.one_shot {
            if let Some(parent) = &state.parent {
                let parent = self
                    .supervisor
                    .chat(&self.id.runtime, &SessionKey::new(&self.key().agent, parent))?;
                let own = self.observe(&state).await?;
                let state = parent.runtime.read_state(parent.key()).await?;
                let mut handoff = parent.cut_off_handoff(&state, "your subagent").await?;
                // A turn that the parent has running is stopped by a check of its own.
                handoff.unanswered.clear();
                handoff.last_sender = parent.observe(&state).await?.sender_behind(&own).cloned();
                parent.queue_going_on(&state, &handoff, breach).await?;
            }
            return self.brake()?.abort_for_pause(self.key(), None).await;
        }
        let mut handoff = self.cut_off_handoff(&state, "the last turn").await?;
        // The wake comes first, so that a crash loses nothing. But a runtime may record a prompt only
        // as its turn ends.
        let has_prompt = !handoff.unanswered.is_empty();
        if has_prompt {
            self.queue_going_on(&state, &handoff, breach).await?;
        }
        let notice = Message::new(breach.0.notice_of_stop(), handoff.last_sender.clone());
        let stopped = self.brake()?.abort_for_pause(self.key(), Some(&notice)).await;
        if !has_prompt {
            let state = self.runtime.read_state(self.key()).await?;
            handoff.unanswered = self.observe(&state).await?.stopped_since(began).to_vec();
            self.queue_going_on(&state, &handoff, breach).await?;
        }
        stopped
    }

    async fn observe(&self, state: &SessionState) -> Result<Observed> {
        let state = state.clone();
        Ok(self.off_thread(move |chat| chat.read(&state)).await?.observed)
    }

    async fn cut_off_handoff(&self, state: &SessionState, what: &str) -> Result<Handoff> {
        let ending = Ending::CutOff(format!(
            "{what} was stopped because you were paused. The pause is over"
        ));
        let state = state.clone();
        let build = move |chat: &Self| {
            chat.build_handoff(&Basis::of(&state), &chat.read(&state)?.observed, ending)
        };
        let mut handoff = self.off_thread(build).await?;
        handoff.interrupted_work = true;
        Ok(handoff)
    }

    async fn queue_going_on(
        &self,
        state: &SessionState,
        handoff: &Handoff,
        Breach(pause, held): &Breach,
    ) -> Result<()> {
        // Several calls of one turn, or several subagents, can ask in one pause. One wake serves them all.
        let paused = self
            .supervisor
            .pauses()?
            .into_iter()
            .find(|own| own.is_of(&pause.runtime, &pause.agent));
        let since = paused.map_or(pause.since, |paused| paused.since);
        let waiting: Vec<_> = handoff.unanswered.iter().map(|message| &message.text).collect();
        let generation = &state.mark.generation;
        let tag = self.id.tag("go-on", &Mark::new(generation, format!("{since} {waiting:?}")));
        let wakes = if self.brake()?.abort_loses_context(self.key()).await? {
            // A hook shows only the handoff that a generation began with, so the wake carries this one.
            let mut layout = self.off_thread(Self::layout).await?;
            layout.hooked = false;
            Wake::carrying(self, generation, &tag, handoff, &layout)
        } else {
            Wake::retrying(self, generation, &tag, handoff, 0)
        };
        let wakes = wakes.into_iter().map(|wake| wake.after_a_pause(held.clone())).collect();
        let record = crate::Record::new(
            self.supervisor.now(),
            Some(&self.id),
            "abort",
            pause.reason(),
            &pause.evidence,
        );
        self.store().commit(|changes| {
            let is_new = Wake::queue_all(wakes, changes, &self.supervisor)?;
            if is_new { changes.record(&record) } else { Ok(()) }
        })
    }
}
