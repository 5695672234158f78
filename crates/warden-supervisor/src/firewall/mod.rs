//! From what the ledger holds to alarms, pauses and the daily digest.

mod alarms;
mod budgets;
mod checking;
mod digest;
mod hosts;
mod pause;
mod pausing;
mod relay;
mod spending;

use std::borrow::Cow;
use std::sync::Arc;

pub use budgets::BudgetStanding;
pub use hosts::OtherHosts;
pub use pause::Pause;
use warden_burn::Prices;
use warden_core::{Result, Runtime, Timestamp};
use warden_host::blocking;

use crate::Supervisor;
use crate::slow::Slow;

impl Supervisor {
    /// Meters what is new, and acts on it in the `runtimes` that this warden is in charge of. With
    /// `stamping`, it leaves out the runtimes that have not changed, and those that are slow to say.
    pub(crate) async fn guard(
        &self,
        runtimes: Vec<Arc<dyn Runtime>>,
        mut stamping: Option<&mut Slow<Option<u64>>>,
    ) -> Result<()> {
        if runtimes.is_empty() {
            return Ok(());
        }
        let mut changed = Vec::new();
        for runtime in self.runtimes() {
            let (this, own) = (self.clone(), runtime.clone());
            let stamp = match &mut stamping {
                // The passes report a runtime that hangs.
                Some(slow) => slow
                    .run(runtime.id(), blocking(move || this.0.rests.stamp(&*own)))
                    .await
                    .unwrap_or(None),
                None => Some(None),
            };
            let is_new = |stamp: &Option<u64>| !self.0.rests.is_metered(runtime.id(), *stamp);
            changed.extend(stamp.filter(is_new).map(|stamp| (runtime.clone(), stamp)));
        }
        let asked = self.ask_other_hosts().await;
        let supervisor = self.clone();
        blocking(move || {
            let began = supervisor.now();
            // Whatever is wrong with the ledger, pauses still end and kept messages are answered.
            let breaches =
                supervisor.alert_about_walls().and(supervisor.check_spending(&runtimes, &changed));
            let kept = supervisor.keep_pauses(&runtimes, breaches.as_deref().ok(), began);
            let published = supervisor.publish_budgets(&runtimes);
            // If the store is what is at fault, the caller still has the error.
            kept.and(breaches.map(drop))
                .and(published)
                .and(asked)
                .inspect_err(|fault| drop(supervisor.report_fault(None, fault)))
        })
        .await
    }

    /// Returns the pauses that budgets call for.
    fn check_spending(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        changed: &[(Arc<dyn Runtime>, Option<u64>)],
    ) -> Result<Vec<Pause>> {
        if !self.settings().meter {
            return Ok(Vec::new());
        }
        // A source that cannot be read is reported by the survey, or else by `burn`.
        let metered =
            self.meter_in(changed.iter().map(|(runtime, _)| runtime), Timestamp::MIN, |_| {})?;
        let stamps =
            changed.iter().filter_map(|(runtime, stamp)| Some((runtime.id().clone(), (*stamp)?)));
        self.0.rests.note_metered(stamps.filter(|_| metered.problems.is_empty()));
        let prices = self.prices();
        self.renew_watches()?;
        let breaches = self.raise_alarms(runtimes, &prices)?;
        self.write_digest(&prices).map(|()| breaches)
    }

    pub(crate) fn prices(&self) -> Cow<'_, Prices> {
        let given = self.0.parts.prices.as_ref();
        given.map_or_else(|| Cow::Owned(Prices::built_in()), Cow::Borrowed)
    }
}
