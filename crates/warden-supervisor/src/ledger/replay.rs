//! The past usage and limit errors on which the forecast is [calibrated](warden_burn::calibration).
//! These calls block.

use warden_burn::Prices;
use warden_burn::calibration::{Consumption, Hit};
use warden_core::{Cursor, Event, EventKind, EventSink, Result, Timestamp, Wants};
use warden_host::on_every_core;

use super::Ledger;

struct Hits(Vec<Hit>);

impl EventSink for Hits {
    fn wants(&self) -> Wants {
        Wants::INCIDENTS
    }

    fn event(&mut self, event: Event) {
        if let (EventKind::ApiError(failure), Some(at)) = (event.kind, event.at) {
            self.0.extend(Hit::of(at, &failure));
        }
    }
}

impl Ledger {
    /// The token consumption over time that the ledger holds for the models of `provider`.
    pub fn consumption(&self, provider: &str) -> Result<Consumption> {
        let mut calls = Vec::new();
        self.calls(Timestamp::MIN..=Timestamp::MAX, &Prices::default(), |spend| {
            if Prices::provider_of(spend.model) == provider {
                calls.push((spend.at, spend.tally.tokens.consumed()));
            }
        })?;
        Ok(calls.into_iter().collect())
    }

    /// Finds every call that was refused because a plan's quota was used up, in the sources that
    /// still exist. Sources that cannot be read are skipped.
    pub fn limit_hits(&self) -> Vec<Hit> {
        let histories = self.base.runtimes().iter().filter_map(|runtime| runtime.history());
        let hits = histories.flat_map(|history| {
            on_every_core(history.usage_sources().unwrap_or_default().sources, |source| {
                let mut hits = Hits(Vec::new());
                let _ = history.read(&source, &Cursor::default(), &mut hits);
                hits.0
            })
        });
        hits.flatten().collect()
    }
}
