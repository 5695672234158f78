//! Who has spent what of late.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_burn::{Prices, Trail};
use warden_core::time::{before, between};
use warden_core::{Result, Runtime, RuntimeId, SessionKey, Timestamp};

use crate::Supervisor;
use crate::chat::ChatId;
use crate::survey::fact;

pub const SPIKE_WINDOW: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Spending {
    /// Every session, within the budgets' window.
    pub plan: Account,
    /// The same for each supervised agent of a gateway.
    pub agents: BTreeMap<(RuntimeId, String), Account>,
    /// Each supervised session, within the [`SPIKE_WINDOW`].
    pub sessions: HashMap<ChatId, Trail>,
}

#[derive(Default)]
pub struct Account {
    pub trail: Trail,
    pub unpriced: BTreeSet<String>,
}

/// Since when a runtime has been metered without a gap as long as each window.
///
/// A running total books its whole rise at one instant. What it gained in such a gap may be
/// older than the window, so it counts toward no alarm.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Watch {
    last: Timestamp,
    for_spikes: Timestamp,
    for_budgets: Timestamp,
}

impl Supervisor {
    pub(super) fn spending(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        prices: &Prices,
    ) -> Result<Spending> {
        let (now, window, mut spending) =
            (self.now(), self.settings().budget_window, Spending::default());
        let (budgets_from, spikes_from) = (before(now, window), before(now, SPIKE_WINDOW));
        let watches = self.renew_watches(now)?;
        self.calls(budgets_from.min(spikes_from)..=now, prices, |spend| {
            let (payer, runtime) = (spend.payer, RuntimeId::new(&spend.payer.runtime));
            let is_dated = |since: fn(&Watch) -> Timestamp| {
                spend.tally.calls <= 1
                    || watches.get(&runtime).is_some_and(|watch| spend.at > since(watch))
            };
            let is_supervised = self.settings().covers(&payer.agent)
                && runtimes.iter().any(|own| *own.id() == runtime);
            let charge = |account: &mut Account| {
                account.trail.add(spend.at, spend.tally);
                account
                    .unpriced
                    .extend((spend.tally.unpriced_calls > 0).then(|| spend.model.to_owned()));
            };
            if spend.at > budgets_from && is_dated(|watch| watch.for_budgets) {
                charge(&mut spending.plan);
                if is_supervised && !payer.solo {
                    charge(
                        spending.agents.entry((runtime.clone(), payer.agent.clone())).or_default(),
                    );
                }
            }
            // A remainder holds the calls of a whole run, at the time of its end.
            let is_recent = spend.at > spikes_from && !spend.is_remainder;
            if is_recent && is_supervised && is_dated(|watch| watch.for_spikes) {
                let chat = ChatId { runtime, key: SessionKey::new(&payer.agent, &payer.channel) };
                spending.sessions.entry(chat).or_default().add(spend.at, spend.tally);
            }
        })?;
        Ok(spending)
    }

    fn renew_watches(&self, now: Timestamp) -> Result<BTreeMap<RuntimeId, Watch>> {
        let old: BTreeMap<RuntimeId, Watch> =
            self.store().fact(fact::METER_WATCH)?.unwrap_or_default();
        let renewed = |runtime: &Arc<dyn Runtime>| {
            let unbroken =
                |window| old.get(runtime.id()).filter(|old| between(old.last, now) <= window);
            let for_spikes = unbroken(SPIKE_WINDOW).map_or(now, |old| old.for_spikes.min(now));
            let for_budgets =
                unbroken(self.settings().budget_window).map_or(now, |old| old.for_budgets.min(now));
            (runtime.id().clone(), Watch { last: now, for_spikes, for_budgets })
        };
        let watches: BTreeMap<_, _> = self.0.parts.runtimes.iter().map(renewed).collect();
        self.store().note(|changes| changes.set_fact(fact::METER_WATCH, &watches)).map(|()| watches)
    }
}
