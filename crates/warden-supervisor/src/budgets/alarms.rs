//! Raises alarms for usage spikes, prompt caches that have stopped working, and budgets that are
//! nearly or fully spent.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use warden_burn::wall::Mode;
use warden_burn::{CacheWatch, Prices, Trail};
use warden_core::policy::Limits;
use warden_core::time::{before, between};
use warden_core::{Result, Runtime, RuntimeId, SessionKey};

use super::Budgets;
use super::spending::{Account, SPIKE_WINDOW};
use super::standing::{BudgetStanding, pause_for};
use crate::alerts::texts;
use crate::base::{BudgetSet, ChatId, Pause, Subject};
use crate::quota::{QuotaLog, Refusal, near_limit};

/// How far back a session's calls are examined to tell whether its prompt cache works.
const CACHE_WINDOW: Duration = Duration::from_hours(1);

impl Budgets {
    /// Raises the spike, cache and budget alarms for `runtimes`. Returns the pauses that their
    /// exceeded budgets call for.
    pub(super) fn raise_alarms(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        prices: &Prices,
    ) -> Result<Vec<Pause>> {
        let settings = self.base.settings();
        let spans = self.spans();
        let is_supervised = |runtime: &RuntimeId, agent: &str| {
            settings.covers(agent) && runtimes.iter().any(|own| own.id() == runtime)
        };
        self.watch_sessions(is_supervised, prices)?;

        let mut spending = self.budgeted_spending(&spans, prices)?;
        let of_plan = self.plan_standings(&mut spending, settings.plan_budgets(), &spans)?;
        self.warn_of_unpriced(settings.plan_budgets(), &spending.plan)?;
        self.warn_of_budgets(Subject::Fleet, &of_plan, &settings.limits)?;
        // Include every paused agent, because a check may have paused one for the plan's budget
        // before it spent anything itself.
        for pause in self.base.pauses()? {
            spending.agents.entry((pause.runtime, pause.agent)).or_default();
        }
        let mut pauses = Vec::new();
        for ((runtime, agent), account) in &spending.agents {
            if !is_supervised(runtime, agent) {
                continue;
            }
            let limits = settings.limits_of(agent);
            let own = account.standings(Some(agent), limits.budgets(), &spans);
            self.warn_of_unpriced(limits.budgets(), account)?;
            self.warn_of_budgets(Subject::Agent(runtime, agent), &own, limits)?;
            let due = pause_for(runtime, agent, own.iter().chain(&of_plan), spans.now);
            pauses.extend(due.filter(|_| limits.enforce));
        }
        Ok(pauses)
    }

    /// Raises an alarm for each supervised session whose usage has spiked or whose prompt cache has
    /// stopped working.
    fn watch_sessions(
        &self,
        is_supervised: impl Fn(&RuntimeId, &str) -> bool,
        prices: &Prices,
    ) -> Result<()> {
        let now = self.base.now();
        let watches = self.watches()?;
        let mut sessions = HashMap::<_, (Trail, CacheWatch)>::new();
        self.ledger.calls(before(now, CACHE_WINDOW)..=now, prices, |spend| {
            let payer = spend.payer;
            let runtime = RuntimeId::new(&spend.payer.runtime);
            // Skip remainders. A remainder lumps together calls from a whole run and is dated at
            // the run's end, so it would look like a spike.
            let has_reliable_time =
                !spend.is_remainder && watches.has_reliable_time(spend, |watch| watch.for_spikes);
            if has_reliable_time && is_supervised(&runtime, &payer.agent) {
                let chat = ChatId { runtime, key: SessionKey::new(&payer.agent, &payer.channel) };
                let (recent, cache) = sessions.entry(chat).or_default();
                cache.add(spend);
                if spend.at > before(now, SPIKE_WINDOW) {
                    recent.add(spend.at, spend.tally);
                }
            }
        })?;
        for (chat, (recent, cache)) in &sessions {
            let limits = self.base.settings().limits_of(&chat.key.agent);
            if limits.spike_tokens > 0 && recent.beyond_one_refill() > limits.spike_tokens {
                let text = texts::spike(
                    recent.total().tokens.consumed(),
                    limits.spike_tokens,
                    SPIKE_WINDOW,
                );
                self.alerts.alarm("burn", Subject::Chat(chat), "", text)?;
            }
            let failure = cache.failure(limits.cache_misses, now, |model| prices.of(model));
            if let Some(failure) = failure.filter(|_| limits.cache_misses > 0) {
                self.alerts.alarm(
                    "cache",
                    Subject::Chat(chat),
                    "",
                    texts::cache_failed(&failure),
                )?;
            }
        }
        Ok(())
    }

    fn warn_of_budgets(
        &self,
        about: Subject<'_>,
        standings: &[BudgetStanding],
        limits: &Limits,
    ) -> Result<()> {
        let from_percent = limits.warn_percent;
        standings.iter().try_for_each(
            |BudgetStanding { span, percent, in_words, breached_until, .. }| {
                let cause = match breached_until {
                    Some(_) => "budget",
                    None if from_percent > 0 && *percent >= from_percent => "warn",
                    None => return Ok(()),
                };
                // Usage within a day or a month only grows, so stay quiet until the span ends. An
                // hourly repeat would say nothing new.
                let spans = self.spans();
                let left = spans.end(*span).map(|end| warden_core::time::between(spans.now, end));
                let quiet = left.unwrap_or(self.base.settings().alarm_cooldown);
                self.alerts.alarm_within(
                    quiet,
                    cause,
                    about,
                    span.name(),
                    texts::budget(
                        in_words,
                        breached_until.map(|at| self.alerts.time(at)),
                        limits.enforce,
                    ),
                )
            },
        )
    }

    fn warn_of_unpriced(&self, budgets: BudgetSet, account: &Account) -> Result<()> {
        let today = self.base.now().as_second().div_euclid(86_400);
        let counts_dollars = budgets.iter().any(|budget| budget.cents > 0);
        account.unpriced.iter().filter(|_| counts_dollars).try_for_each(|model| {
            self.alerts.alert(
                "unpriced",
                Subject::Fleet,
                &format!("{today} {model}"),
                texts::unpriced(model),
            )
        })
    }

    /// Alerts once for each limit that has stopped a session of `runtime`, and that no plan's
    /// figures show.
    pub(super) fn alert_about_refusals(&self, runtime: &RuntimeId) -> Result<()> {
        let mut refusals = self.plans.iter().flat_map(|plans| plans.refusals(runtime));
        refusals.try_for_each(|Refusal { account, session, until, with_room }| {
            let text =
                texts::limit_hit(&account, until.map(|at| between(self.base.now(), at)), with_room);
            let occasion = format!("{account} {}", until.map_or(session, |at| at.to_string()));
            self.alerts.alert("wall", Subject::Fleet, &occasion, text)
        })
    }

    /// Alerts once when a limit of a plan comes near, and once more if it is hit.
    pub(super) fn alert_about_walls(&self) -> Result<()> {
        let logged = QuotaLog::near_limits(&self.base).into_iter().flatten();
        let recorded = self.plans.iter().flat_map(|plans| plans.recorded_limits());
        let recorded =
            recorded.filter_map(|(account, limits)| Some((Some(account), near_limit(&limits)?)));
        logged.map(|limit| (None, limit)).chain(recorded).try_for_each(|(account, limit)| {
            let is_hit = limit.forecast.mode == Mode::HardStopped;
            let with_room =
                self.plans.as_ref().filter(|_| is_hit).and_then(|plans| plans.command_with_room());
            let text = texts::limit(
                account.as_deref().unwrap_or("Claude"),
                &limit,
                self.base.now(),
                with_room,
            );
            let occasion =
                format!("{}{:?} {} {is_hit}", account.unwrap_or_default(), limit.axis, limit.round);
            self.alerts.alert("wall", Subject::Fleet, &occasion, text)
        })
    }
}
