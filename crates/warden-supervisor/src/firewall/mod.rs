//! From what the ledger holds to alarms, pauses and the daily digest.

mod alarms;
mod digest;
mod pause;
mod pausing;
mod relay;
mod spending;

use std::borrow::Cow;
use std::sync::Arc;

pub use pause::Pause;
use warden_burn::Prices;
use warden_core::{Result, Runtime, Timestamp};
use warden_host::blocking;

use crate::Supervisor;
use crate::survey::Scope;

impl Supervisor {
    /// Meters what is new, and acts on it in the `runtimes` that this warden is in charge of.
    pub(crate) async fn guard(&self, runtimes: Vec<Arc<dyn Runtime>>, scope: Scope) -> Result<()> {
        if runtimes.is_empty() {
            return Ok(());
        }
        let supervisor = self.clone();
        blocking(move || {
            // Whatever is wrong with the ledger, pauses still end and kept messages are answered.
            let breaches =
                supervisor.alert_about_walls().and(supervisor.check_spending(&runtimes, scope));
            let kept = supervisor.keep_pauses(&runtimes, breaches.as_deref().ok());
            // If the store is what is at fault, the caller still has the error.
            kept.and(breaches.map(drop))
                .inspect_err(|fault| drop(supervisor.report_fault(None, fault)))
        })
        .await
    }

    /// Returns the pauses that budgets call for.
    fn check_spending(&self, runtimes: &[Arc<dyn Runtime>], scope: Scope) -> Result<Vec<Pause>> {
        if !self.settings().meter {
            return Ok(Vec::new());
        }
        // A source that cannot be read is reported by the survey, or else by `burn`.
        let stamp_of = |runtime: &Arc<dyn Runtime>| {
            (scope != Scope::All).then(|| self.0.rests.stamp(&**runtime)).flatten()
        };
        let mut changed: Vec<_> =
            self.runtimes().iter().map(|runtime| (runtime, stamp_of(runtime))).collect();
        changed.retain(|(runtime, stamp)| !self.0.rests.is_metered(runtime.id(), *stamp));
        let metered =
            self.meter_in(changed.iter().map(|(runtime, _)| *runtime), Timestamp::MIN, |_| {})?;
        let stamps =
            changed.iter().filter_map(|(runtime, stamp)| Some((runtime.id().clone(), (*stamp)?)));
        self.0.rests.note_metered(stamps.filter(|_| metered.problems.is_empty()));
        let given = self.0.parts.prices.as_ref();
        let prices = given.map_or_else(|| Cow::Owned(Prices::built_in()), Cow::Borrowed);
        let breaches = self.raise_alarms(&self.spending(runtimes, &prices)?)?;
        self.write_digest(&prices).map(|()| breaches)
    }
}
