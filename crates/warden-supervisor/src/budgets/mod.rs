//! Turns the usage in the ledger into alarms, pauses and the daily digest.

mod alarms;
mod checking;
mod digest;
mod hosts;
mod pausing;
mod relay;
mod spending;
mod standing;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use warden_core::{Hosts, Result, Runtime, RuntimeId, Timestamp};
use warden_host::blocking;

use crate::alerts::Alerts;
use crate::base::{Base, Pause, locked};
use crate::handoffs::Handoffs;
use crate::ledger::Ledger;
use crate::polling::{BackgroundTasks, Polling};
use crate::quota::Plans;
use crate::reader::Reader;
use crate::wakes::Wakes;

pub use self::hosts::OtherHosts;
pub use self::standing::{BudgetStanding, may_pause};

/// Watches what is spent, raises alarms, and pauses agents.
#[derive(Clone)]
pub struct Budgets {
    pub base: Arc<Base>,
    pub polling: Arc<Polling>,
    pub reader: Arc<Reader>,
    pub ledger: Arc<Ledger>,
    pub alerts: Arc<Alerts>,
    pub handoffs: Arc<Handoffs>,
    pub wakes: Arc<Wakes>,
    /// The fleet's other hosts, whose spending counts toward the plan's budgets.
    pub hosts: Option<Arc<dyn Hosts>>,
    pub plans: Option<Arc<dyn Plans>>,
    /// Each runtime's change stamp at the time it was last metered, so that an unchanged runtime
    /// can be skipped.
    pub metered: Arc<Mutex<HashMap<RuntimeId, u64>>>,
}

impl Budgets {
    /// Meters new usage, then raises alarms and updates pauses in `runtimes`, which are those that
    /// this warden is in charge of. With `stamping`, metering skips any runtime whose change stamp
    /// is the same as before or is slow to arrive.
    pub async fn enforce(
        &self,
        runtimes: Vec<Arc<dyn Runtime>>,
        mut stamping: Option<&mut BackgroundTasks<Option<u64>>>,
    ) -> Result<()> {
        if runtimes.is_empty() {
            return Ok(());
        }
        let mut changed = Vec::new();
        for runtime in self.base.runtimes() {
            let this = self.clone();
            let own = runtime.clone();
            let stamp = match &mut stamping {
                // The error is ignored here, because the passes report a runtime that hangs.
                Some(slow) => slow
                    .run(runtime.id(), blocking(move || this.polling.stamp(&*own)))
                    .await
                    .unwrap_or(None),
                None => Some(None),
            };
            let is_new = |stamp: &Option<u64>| {
                stamp.is_none() || locked(&self.metered).get(runtime.id()) != stamp.as_ref()
            };
            changed.extend(stamp.filter(is_new).map(|stamp| (runtime.clone(), stamp)));
        }
        let asked = self.ask_other_hosts().await;
        let this = self.clone();
        blocking(move || {
            let began = this.base.now();
            // Do not return early on an error. Even if the ledger is broken, pauses must end and
            // refused messages must be answered.
            let refusals =
                changed.iter().try_for_each(|(runtime, _)| this.alert_about_refusals(runtime.id()));
            let breaches = this
                .alert_about_walls()
                .and(refusals)
                .and(this.check_spending(&runtimes, &changed));
            let kept = this.reconcile_pauses(&runtimes, breaches.as_deref().ok(), began);
            let published = this.publish_budgets(&runtimes);
            // Reporting the error fails if the store itself is broken, but the caller still gets
            // the error.
            kept.and(breaches.map(drop))
                .and(published)
                .and(asked)
                .inspect_err(|fault| drop(this.alerts.report_fault(None, fault)))
        })
        .await
    }

    /// Meters the `changed` runtimes, raises alarms and writes the digest. Returns the pauses that
    /// the budgets call for in `runtimes`.
    fn check_spending(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        changed: &[(Arc<dyn Runtime>, Option<u64>)],
    ) -> Result<Vec<Pause>> {
        if !self.base.settings().meter {
            return Ok(Vec::new());
        }
        // A source that cannot be read is reported by the survey, or else by `burn`.
        let metered = self.ledger.meter_in(
            changed.iter().map(|(runtime, _)| runtime),
            Timestamp::MIN,
            |_| {},
        )?;
        let stamps =
            changed.iter().filter_map(|(runtime, stamp)| Some((runtime.id().clone(), (*stamp)?)));
        locked(&self.metered).extend(stamps.filter(|_| metered.problems.is_empty()));
        let prices = self.ledger.prices();
        self.update_metering_periods()?;
        let breaches = self.raise_alarms(runtimes, &prices)?;
        self.write_digest(&prices).map(|()| breaches)
    }
}
