//! The doctor, which checks the health of the supervisor and of everything that it depends on.

mod fleet;
mod machine;
mod own;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use warden_config::Setup;
use warden_core::time::apart;
use warden_core::{
    Alert, AlertText, Check, Error, Notifier, Result, Status, Timestamp, async_trait,
};
use warden_guard::Guard;
use warden_supervisor::{Job, Plan, Supervisor, Timing};

use crate::service::Service;

pub use fleet::agents_without_chats;

/// How often the job checks the stores for damage. It does so rarely, because the check reads them
/// in full.
const STORES_EVERY: Duration = Duration::from_secs(6 * 3600);

/// Runs the health checks and repairs, on demand or as a periodic job.
pub struct Doctor {
    setup: Setup,
    guards: Vec<Guard>,
    heartbeat: Option<Box<dyn Notifier>>,
    stores_were_sound: Mutex<Option<Timestamp>>,
    failed_last_time: Mutex<BTreeSet<String>>,
}

/// The results of one run of the doctor's checks.
pub struct Report(pub Vec<Check>);

impl Report {
    /// Returns the checks that have this `status`.
    pub fn with(&self, status: Status) -> impl Iterator<Item = &Check> {
        self.0.iter().filter(move |check| check.status == status)
    }

    /// Whether nothing failed.
    pub fn is_healthy(&self) -> bool {
        self.with(Status::Fail).next().is_none()
    }

    fn failed(&self) -> BTreeSet<String> {
        self.with(Status::Fail).map(|check| check.name.clone()).collect()
    }

    /// Formats the failed checks as the text of an alert.
    pub fn as_alert(&self) -> String {
        let failed = Vec::from_iter(self.failed()).join(", ");
        let text = AlertText::new(
            format!("A health check of session-warden has failed: {failed}."),
            "We have changed nothing.",
        );
        let fixes: BTreeSet<_> =
            self.with(Status::Fail).filter_map(|check| check.fix.as_ref()).collect();
        let text = match Vec::from_iter(fixes)[..] {
            [fix] => text.to_run("Run:", fix),
            _ => text.to_run("To see how each is repaired, run:", "session-warden doctor"),
        };
        text.details(
            self.with(Status::Fail).map(|check| format!("{}: {}", check.name, check.finding)),
        )
        .into()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [ok, warned, failed] =
            [Status::Ok, Status::Warn, Status::Fail].map(|s| self.with(s).count());
        let verdict = if failed == 0 { "HEALTHY" } else { "UNHEALTHY" };
        write!(f, "{verdict}: {failed} failed, {warned} warned, {ok} ok")
    }
}

impl Doctor {
    /// Creates the doctor for `setup`. It notifies `heartbeat` after each run with no failure.
    pub fn new(setup: Setup, guards: Vec<Guard>, heartbeat: Option<Box<dyn Notifier>>) -> Self {
        Self {
            setup,
            guards,
            heartbeat,
            stores_were_sound: Mutex::default(),
            failed_last_time: Mutex::default(),
        }
    }

    /// Runs every check. If no supervisor could be built, pass that error as `supervisor`, and it
    /// is reported as a failed check.
    pub async fn examine(&self, supervisor: Result<&Supervisor, &Error>) -> Report {
        let setup = &self.setup;
        let service = Service(&self.setup).check().await;
        let mut checks = Vec::from_iter(service.clone());
        let examined = match supervisor {
            Ok(supervisor) => {
                self.examine_through(supervisor, service.is_some(), &mut checks).await
            }
            Err(fault) => Err(fault.clone()),
        };
        checks.extend(examined.err().map(|fault| own::broken_store(&fault)));
        checks.extend(self.guards.iter().flat_map(|guard| guard.wiring_checks(None)));
        checks.extend(machine::checks(setup).await);
        if let Some(heartbeat) = &self.heartbeat
            && checks.iter().all(|check| check.status != Status::Fail)
        {
            checks.push(match heartbeat.notify(&Alert::new("doctor", None, "healthy")).await {
                Ok(()) => Check::ok("heartbeat-url", "it was fetched"),
                Err(fault) => Check::warn(
                    "heartbeat-url",
                    fault.to_string(),
                    "session-warden config set heartbeat_url URL",
                ),
            });
        }
        Report(checks)
    }

    async fn examine_through(
        &self,
        supervisor: &Supervisor,
        is_a_service: bool,
        checks: &mut Vec<Check>,
    ) -> Result<()> {
        checks.extend(own::checks(&self.setup, supervisor, is_a_service)?);
        checks.extend(fleet::checks(&self.setup, supervisor).await?);
        let last = || self.stores_were_sound.lock().unwrap_or_else(PoisonError::into_inner);
        let now = supervisor.now();
        let checked = *last();
        if checked.is_none_or(|at| apart(at, now) > STORES_EVERY) {
            let supervisor = supervisor.clone();
            warden_host::blocking(move || supervisor.check_stores()).await?;
            *last() = Some(now);
        }
        checks.push(Check::ok("store", "SQLite finds no damage"));
        Ok(())
    }

    /// Makes the repairs that can do no harm, and returns a sentence for each.
    pub async fn repair(
        &self,
        supervisor: Option<&Supervisor>,
        dry_run: bool,
    ) -> Result<Vec<String>> {
        let mut done = machine::close_secrets(&self.setup, dry_run)?;
        let service = Service(&self.setup);
        let closed = done.len();
        done.extend(service.repair(dry_run).await?);
        if done.len() == closed
            && supervisor.is_some_and(|it| own::has_stalled_loop(&self.setup, it))
        {
            done.extend(service.restart(dry_run).await?);
        }
        Ok(done)
    }

    /// Raises an alert for the failures in `report`, unless the same set of checks was reported
    /// within the alert cooldown.
    pub async fn alert(&self, supervisor: &Supervisor, report: &Report) -> Result<()> {
        let failed = report.failed();
        let cooldown = self.setup.settings.config.doctor.alert_cooldown;
        match failed.is_empty() {
            true => Ok(()),
            false => {
                supervisor
                    .raise("doctor", &format!("{failed:?}"), &report.as_alert(), cooldown)
                    .await
            }
        }
    }
}

#[async_trait]
impl Job for Doctor {
    fn plan(&self) -> Plan {
        Plan::new("doctor", Timing::Every(Duration::from_secs(300)), Duration::from_secs(280))
    }

    async fn run(&self, supervisor: &Supervisor) -> Result<String> {
        let report = self.examine(Ok(supervisor)).await;
        // Alert only if a check fails twice in a row. Just after a boot or during a gateway's
        // restart, a check can fail once and recover by itself.
        let before = std::mem::replace(
            &mut *self.failed_last_time.lock().unwrap_or_else(PoisonError::into_inner),
            report.failed(),
        );
        // Leave out the gateways whose outage the supervisor has already reported.
        let told = supervisor.condition()?.gateways_out;
        let is_told = |check: &&Check| {
            check.name == "gateway"
                && told.iter().any(|id| check.finding.contains(&format!(" of {id} ")))
        };
        let news = Report(report.0.iter().filter(|check| !is_told(check)).cloned().collect());
        if !before.is_disjoint(&news.failed()) {
            self.alert(supervisor, &news).await?;
        }
        Ok(report.to_string())
    }
}
