//! Sums what the plan and each agent have spent in each period that a budget can cover.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::ToSpan;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use warden_burn::{Prices, Spend, Tally, Trail};
use warden_core::policy::Span;
use warden_core::time::{after, before, between, roughly};
use warden_core::{Result, Runtime, RuntimeId, Timestamp};

use super::Budgets;
use crate::base::keys;

/// The period over which a session's usage is summed to detect a spike.
pub const SPIKE_WINDOW: Duration = Duration::from_secs(300);

/// Gives the start and end of each budget [`Span`] as of the time `now`.
pub struct Spans {
    pub now: Timestamp,
    pub window: Duration,
    pub zone: TimeZone,
}

impl Spans {
    /// The first instant that belongs to `span`.
    pub fn start(&self, span: Span) -> Timestamp {
        let today = self.zone.to_datetime(self.now).date();
        match span {
            Span::Window => after(before(self.now, self.window), Duration::from_millis(1)),
            Span::Day => self.midnight_of(today),
            Span::Month => self.midnight_of(today.first_of_month()),
        }
    }

    /// When the next day or month begins, or `None` for the sliding window, which has no end.
    pub fn end(&self, span: Span) -> Option<Timestamp> {
        let today = self.zone.to_datetime(self.now).date();
        match span {
            Span::Window => None,
            Span::Day => Some(self.midnight_of(today.saturating_add(1.day()))),
            Span::Month => Some(self.midnight_of(today.last_of_month().saturating_add(1.day()))),
        }
    }

    fn midnight_of(&self, day: jiff::civil::Date) -> Timestamp {
        self.zone.to_timestamp(day.into()).unwrap_or(self.now)
    }

    pub fn in_words(&self, span: Span) -> String {
        match span {
            Span::Window => roughly(self.window),
            Span::Day => "today".into(),
            Span::Month => "this month".into(),
        }
    }
}

/// What the plan and each agent have spent.
#[derive(Default)]
pub struct Spending {
    /// The plan's account, which covers every session on this host.
    pub plan: Account,
    /// The account of each agent of a gateway, keyed by runtime and agent name.
    pub agents: BTreeMap<(RuntimeId, String), Account>,
}

/// What one agent, or the plan, has spent in each budget span.
#[derive(Default)]
pub struct Account {
    /// The usage in the sliding window, kept call by call so that we can tell when a used-up budget
    /// has room again.
    pub window: Trail,
    day: Tally,
    month: Tally,
    /// The models that were used and have no known price.
    pub unpriced: BTreeSet<String>,
}

impl Account {
    pub fn add(&mut self, span: Span, at: Timestamp, calls: Tally) {
        match span {
            Span::Window => self.window.add(at, calls),
            Span::Day => self.day += calls,
            Span::Month => self.month += calls,
        }
    }

    pub fn total(&self, span: Span) -> Tally {
        match span {
            Span::Window => self.window.total(),
            Span::Day => self.day,
            Span::Month => self.month,
        }
    }
}

impl Spending {
    fn add(&mut self, span: Span, spend: &Spend<'_>) {
        let payer = spend.payer;
        let key = payer.is_agent().then(|| (RuntimeId::new(&payer.runtime), payer.agent.clone()));
        let agent = key.map(|key| self.agents.entry(key).or_default());
        for account in agent.into_iter().chain([&mut self.plan]) {
            account.add(span, spend.at, spend.tally);
            account.unpriced.extend((spend.tally.unpriced_calls > 0).then(|| spend.model.into()));
        }
    }
}

/// Since when a runtime has been metered without a gap longer than the spike window, and without
/// one longer than the budget window.
///
/// Some sources give only a running total, whose whole increase is booked at one instant. What such
/// a total gained during a gap may be older than the window, so it counts toward no alarm.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Watch {
    last: Timestamp,
    pub for_spikes: Timestamp,
    for_budgets: Timestamp,
    /// When the runtime was first metered. Daily and monthly budgets leave out only what a running
    /// total gained before then.
    #[serde(default)]
    first: Timestamp,
}

pub struct Watches(BTreeMap<RuntimeId, Watch>);

impl Watches {
    /// Whether the time of `spend` can be trusted: it is a single call, or was booked after the
    /// time that `since` picks from its runtime's `Watch`.
    pub fn has_reliable_time(
        &self,
        spend: &Spend<'_>,
        since: impl Fn(&Watch) -> Timestamp,
    ) -> bool {
        spend.tally.calls <= 1
            || self
                .0
                .get(&RuntimeId::new(&spend.payer.runtime))
                .is_none_or(|watch| spend.at > since(watch))
    }
}

impl Budgets {
    pub(super) fn spans(&self) -> Spans {
        let zone = self.base.time_zone().clone();
        Spans { now: self.base.now(), window: self.base.settings().budget_window, zone }
    }

    /// Sums the ledger's usage for the plan and each agent, in each of the `wanted` spans.
    pub(super) fn spending(
        &self,
        spans: &Spans,
        wanted: &[Span],
        prices: &Prices,
    ) -> Result<Spending> {
        let watches = self.watches()?;
        let mut spending = Spending::default();
        let all_watched_from =
            watches.0.values().map(|watch| watch.first).max().unwrap_or_default();
        for &span in wanted {
            // A month has many calls. They are read one by one only as far as their times may be
            // unreliable, and after that the ledger's sums are enough.
            let (watched_from, singly_until): (fn(&Watch) -> Timestamp, _) = match span {
                Span::Window => (|watch| watch.for_budgets, spans.now),
                _ => (|watch| watch.first, all_watched_from.min(spans.now)),
            };
            let start = spans.start(span);
            self.ledger.calls(start..=singly_until, prices, |spend| {
                if watches.has_reliable_time(spend, watched_from) {
                    spending.add(span, spend);
                }
            })?;
            let rest = start.max(after(singly_until, Duration::from_millis(1)))..=spans.now;
            self.ledger.spend(rest, prices, |spend| spending.add(span, spend))?;
        }
        Ok(spending)
    }

    /// What this host's sessions have spent in each budget span. Implements `Supervisor::spent`.
    pub fn spent(&self, prices: &Prices) -> Result<[Tally; 3]> {
        let plan = self.spending(&self.spans(), &Span::ALL, prices)?.plan;
        Ok(Span::ALL.map(|span| plan.total(span)))
    }

    pub(super) fn watches(&self) -> Result<Watches> {
        Ok(Watches(self.base.store().value(keys::METER_WATCH)?.unwrap_or_default()))
    }

    /// Records that every runtime has just been metered, and restarts its unbroken periods if the
    /// gap since the last time was too long.
    pub(super) fn update_metering_periods(&self) -> Result<()> {
        let Watches(old) = self.watches()?;
        let now = self.base.now();
        let renewed = |runtime: &Arc<dyn Runtime>| {
            let old = old.get(runtime.id());
            let unbroken = |window| old.filter(|old| between(old.last, now) <= window);
            let for_spikes = unbroken(SPIKE_WINDOW).map_or(now, |old| old.for_spikes.min(now));
            let for_budgets = unbroken(self.base.settings().budget_window)
                .map_or(now, |old| old.for_budgets.min(now));
            let first = old.map_or(now, |old| old.first.min(now));
            (runtime.id().clone(), Watch { last: now, for_spikes, for_budgets, first })
        };
        let watches: BTreeMap<_, _> = self.base.runtimes().iter().map(renewed).collect();
        self.base.store().note(|changes| changes.set_value(keys::METER_WATCH, &watches))
    }
}
