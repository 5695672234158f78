//! How the supervisor itself is doing.

use std::path::PathBuf;
use std::time::Duration;

use warden_core::policy::Sleep;
use warden_core::{Result, RuntimeId, Timestamp};

use super::Loops;
use crate::base::keys;

/// What the store says of the supervisors that use it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Condition {
    /// How long the machine has been awake since the last pass began.
    pub since_scan: Option<Duration>,
    /// The same for the stall reaper.
    pub since_reap: Option<Duration>,
    /// How many items wait in the outbox.
    pub waiting: u32,
    /// How many of them have failed again and again.
    pub failing: u32,
    /// The names of the notifiers, each with what keeps it from working.
    pub notifiers: Vec<(String, Option<String>)>,
    /// The names of the stores of knowledge for which pages have to wait, each with the reason.
    pub stalled_stores: Vec<(String, String)>,
    /// The damaged stores that have been set aside, and are still there.
    pub set_aside: Vec<PathBuf>,
    /// The runtimes whose gateway a person has been told is out of service.
    pub gateways_out: Vec<RuntimeId>,
}

impl Loops {
    /// See `Supervisor::condition`.
    pub fn condition(&self) -> Result<Condition> {
        let pass = self.base.pass_context()?;
        let since = |heartbeat| -> Result<_> {
            let last: Option<Timestamp> = self.base.store().value(heartbeat)?;
            Ok(last.map(|last| Sleep::time_awake(&pass.sleeps, last, pass.now)))
        };
        let (waiting, failing) = self.base.store().backlog()?;
        let mut gateways_out = Vec::new();
        for id in self.base.runtimes().iter().map(|runtime| runtime.id()) {
            gateways_out.extend(self.gateways.is_out(id)?.then(|| id.clone()));
        }
        Ok(Condition {
            gateways_out,
            since_scan: since(keys::LAST_SCAN)?,
            since_reap: since(keys::LAST_REAP)?,
            waiting,
            failing,
            notifiers: self.alerts.notifier_faults()?,
            stalled_stores: self.pages.faults()?,
            set_aside: self.base.set_aside()?,
        })
    }

    /// See `Supervisor::check_stores`.
    pub fn check_stores(&self) -> Result<()> {
        self.base.store().check_integrity().and(self.ledger.check_integrity())
    }
}
