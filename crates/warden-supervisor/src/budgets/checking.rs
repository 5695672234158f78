//! Enforces budgets on a running turn.
//!
//! A turn can spend several times its budget between two polls, so its runtime asks for a check
//! before each call. The check may run in another process, which lacks this process's settings and
//! reads the budgets from the store.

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

use super::Budgets;
use super::spending::Spans;
use super::standing::{may_pause, pause_for};
use crate::base::store::ActionKind;
use crate::base::{BudgetSet, Chat, Pause, Record, keys, spans_of};
use crate::handoffs::HandoffTarget;
use crate::wakes::Wake;

/// How often, in seconds, the request for budget checks is renewed. The request lapses within twice
/// this time of a warden's last poll, because without a warden nothing would resume a stopped turn.
const CHECK_RENEWAL_SECS: i64 = 3600;
/// A stopped turn resumes only when no more than this percentage of the window's budget is used.
/// Room comes back a little at a time as old calls leave the window, so otherwise the turn would be
/// stopped again after each call.
const RESUME_BELOW_PERCENT: u64 = 75;

/// The budgets that can pause an agent, as saved in the store for checks that run in other
/// processes.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Enforced {
    window: Duration,
    zone: Option<String>,
    plan: BudgetSet,
    /// The budgets of each named agent, or `None` for an agent that is never paused.
    agents: BTreeMap<String, Option<BudgetSet>>,
    other_agents: Option<BudgetSet>,
}

/// The pause that an exceeded budget calls for, and the time after it during which stopped turns
/// still wait for more room in the budget.
struct Breach(Pause, Range<Timestamp>);

impl Budgets {
    /// Saves the enforced budgets in the store for checks to read. If there are any, asks
    /// `runtimes` to request a check before each call.
    pub(super) fn publish_budgets(&self, runtimes: &[Arc<dyn Runtime>]) -> Result<()> {
        let settings = self.base.settings();
        let enforced = |limits: &Limits| {
            (settings.meter && may_pause(settings, limits)).then(|| limits.budgets())
        };
        let old: Enforced = self.base.store().value(keys::ENFORCED)?.unwrap_or_default();
        let mut new = Enforced {
            window: settings.budget_window,
            zone: self.base.time_zone().iana_name().map(str::to_owned),
            plan: settings.plan_budgets(),
            ..old.clone()
        };
        // A warden that supervises only some agents leaves the other agents' stored budgets as they
        // are.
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
            self.base.store().note(|changes| changes.set_value(keys::ENFORCED, &new))?;
        }
        let has_any = new.agents.values().chain([&new.other_agents]).any(Option::is_some);
        let lapses = (self.base.now().as_second() / CHECK_RENEWAL_SECS + 2) * CHECK_RENEWAL_SECS;
        let until = Timestamp::from_second(lapses).ok().filter(|_| has_any);
        let mut brakes = runtimes.iter().filter_map(|runtime| runtime.brake());
        brakes.try_for_each(|brake| brake.require_checks(until))
    }

    /// Pauses `agent` if it has used up an enforced budget, and returns that pause. Implements
    /// `Supervisor::check_budgets`.
    pub async fn check_budgets(&self, runtime: &RuntimeId, agent: &str) -> Result<Option<Pause>> {
        Ok(self.find_breach(runtime, agent).await?.map(|Breach(pause, _)| pause))
    }

    /// Stops a running turn if a budget is used up, or if the turn is only beginning and its agent
    /// is paused. Returns whether it did. Implements `Supervisor::check_turn`.
    pub async fn check_turn(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        is_beginning: bool,
    ) -> Result<bool> {
        let breach = self.find_breach(runtime, &session.agent).await?;
        let by_hand = self
            .base
            .pauses()?
            .into_iter()
            .find(|pause| is_beginning && pause.is_of(runtime, &session.agent));
        match breach.or(by_hand.map(|pause| Breach(pause, Range::default()))) {
            Some(breach) => {
                self.stop_for(&self.base.chat(runtime, session)?, &breach).await.map(|()| true)
            }
            None => Ok(false),
        }
    }

    /// Meters new usage, and pauses `agent` if its own or the plan's enforced budget is used up.
    /// Returns `None` if there is room, or if a person has waived the pause.
    async fn find_breach(&self, runtime: &RuntimeId, agent: &str) -> Result<Option<Breach>> {
        self.base.ensure_may_act()?;
        let enforced: Enforced = self.base.store().value(keys::ENFORCED)?.unwrap_or_default();
        let Some(own) = *enforced.agents.get(agent).unwrap_or(&enforced.other_agents) else {
            return Ok(None);
        };
        let this = self.clone();
        let runtime = self.base.runtime(runtime)?.clone();
        let agent = agent.to_owned();
        blocking(move || {
            let wanted = spans_of([own, enforced.plan].into_iter());
            let zone = enforced.zone.and_then(|name| TimeZone::get(&name).ok());
            let zone = zone.unwrap_or_else(|| this.base.time_zone().clone());
            let mut spans = Spans { now: this.base.now(), window: enforced.window, zone };
            let since =
                wanted.iter().map(|span| spans.start(*span)).fold(spans.now, Timestamp::min);
            this.ledger.meter(since, |_| {})?;
            spans.now = this.base.now();

            let mut spending = this.spending(&spans, &wanted, &this.ledger.prices())?;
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
                        RESUME_BELOW_PERCENT,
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

    /// Stops the chat's running turn because of `breach`. The session is kept, and with it the
    /// turn's work. A wake waits in the outbox to resume that work when the pause ends.
    async fn stop_for(&self, chat: &Chat, breach: &Breach) -> Result<()> {
        let began = self.base.now();
        let state = chat.runtime.read_state(chat.key()).await?;
        if state.one_shot {
            if let Some(parent) = &state.parent {
                let parent = self
                    .base
                    .chat(&chat.id.runtime, &SessionKey::new(&chat.key().agent, parent))?;
                let own = self.observe(chat, &state).await?;
                let state = parent.runtime.read_state(parent.key()).await?;
                let mut handoff = self.cut_off_handoff(&parent, &state, "your subagent").await?;
                // Do not replay the parent's messages. If the parent has a turn running, that
                // turn's own check stops it.
                handoff.unanswered.clear();
                handoff.last_sender =
                    self.observe(&parent, &state).await?.sender_behind(&own).cloned();
                self.queue_resume_wakes(&parent, &state, &handoff, breach).await?;
            }
            return chat.brake()?.abort_for_pause(chat.key(), None).await;
        }
        let mut handoff = self.cut_off_handoff(chat, &state, "the last turn").await?;
        // Queue the wake before stopping the turn, so that a crash loses nothing. But some runtimes
        // record a prompt only when its turn ends, and then the wake has to be queued afterwards.
        let has_prompt = !handoff.unanswered.is_empty();
        if has_prompt {
            self.queue_resume_wakes(chat, &state, &handoff, breach).await?;
        }
        let notice = Message::new(breach.0.notice_of_stop(), handoff.last_sender.clone());
        let stopped = chat.brake()?.abort_for_pause(chat.key(), Some(&notice)).await;
        if !has_prompt {
            let state = chat.runtime.read_state(chat.key()).await?;
            handoff.unanswered = self.observe(chat, &state).await?.stopped_since(began).to_vec();
            self.queue_resume_wakes(chat, &state, &handoff, breach).await?;
        }
        stopped
    }

    async fn observe(&self, chat: &Chat, state: &SessionState) -> Result<Observed> {
        let state = state.clone();
        Ok(chat.off_thread(self, move |this, chat| this.reader.read(chat, &state)).await?.observed)
    }

    /// Builds a handoff which says that `what` was stopped for a pause, and that the pause is over.
    async fn cut_off_handoff(
        &self,
        chat: &Chat,
        state: &SessionState,
        what: &str,
    ) -> Result<Handoff> {
        let ending = Ending::CutOff(format!(
            "{what} was stopped because you were paused. The pause is over"
        ));
        let state = state.clone();
        let build = chat.off_thread(self, move |this, chat| {
            this.handoffs.build(
                chat,
                &HandoffTarget::of(&state),
                &this.reader.read(chat, &state)?.observed,
                ending,
            )
        });
        let mut handoff = build.await?;
        handoff.interrupted_work = true;
        Ok(handoff)
    }

    /// Queues the wakes that resume a stopped turn after the pause, and records the stop in the
    /// history.
    async fn queue_resume_wakes(
        &self,
        chat: &Chat,
        state: &SessionState,
        handoff: &Handoff,
        Breach(pause, held): &Breach,
    ) -> Result<()> {
        // Several calls of one turn, or several subagents, can ask for a check during one pause.
        // Their tags use the pause's start, so that one wake serves them all.
        let paused =
            self.base.pauses()?.into_iter().find(|own| own.is_of(&pause.runtime, &pause.agent));
        let since = paused.map_or(pause.since, |paused| paused.since);
        let waiting: Vec<_> = handoff.unanswered.iter().map(|message| &message.text).collect();
        let generation = &state.mark.generation;
        let tag = chat.id.tag("go-on", &Mark::new(generation, format!("{since} {waiting:?}")));
        let wakes = if chat.brake()?.abort_loses_context(chat.key()).await? {
            // The stop loses the session's context. A hook shows only the handoff that a generation
            // began with, so the wake itself must carry this handoff.
            let mut layout = chat.off_thread(self, |_, chat| chat.layout()).await?;
            layout.hooked = false;
            Wake::carrying(chat, generation, &tag, handoff, &layout)
        } else {
            Wake::retrying(chat, generation, &tag, handoff, 0)
        };
        let wakes = wakes.into_iter().map(|wake| wake.after_a_pause(held.clone())).collect();
        let record = Record::new(
            self.base.now(),
            Some(&chat.id),
            ActionKind::Abort,
            pause.reason(),
            &pause.evidence,
        );
        self.base.store().commit(|changes| {
            let is_new = Wake::queue_all(wakes, changes, &self.base)?;
            if is_new { changes.record(&record) } else { Ok(()) }
        })
    }
}
