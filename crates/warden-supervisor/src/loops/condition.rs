//! Reports the health of the supervisor itself.

use std::path::PathBuf;
use std::time::Duration;

use warden_core::policy::Sleep;
use warden_core::{Result, RuntimeId, Timestamp};

use super::Loops;
use crate::base::keys;

/// The health of the supervisors that use a store, as recorded in that store.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Condition {
    /// How long the machine has been awake since the last pass began.
    pub since_scan: Option<Duration>,
    /// How long the machine has been awake since the stall reaper last ran.
    pub since_reap: Option<Duration>,
    /// How many items wait in the outbox.
    pub waiting: u32,
    /// How many items in the outbox have failed repeatedly.
    pub failing: u32,
    /// The name of each notifier, with the error that keeps it from working, if any.
    pub notifiers: Vec<(String, Option<String>)>,
    /// The names of the knowledge stores that pages cannot be delivered to at present, each with
    /// the reason.
    pub stalled_stores: Vec<(String, String)>,
    /// The damaged database files that were set aside and still exist.
    pub set_aside: Vec<PathBuf>,
    /// The runtimes whose gateway has been reported to a person as out of service.
    pub gateways_out: Vec<RuntimeId>,
}

impl Loops {
    /// Reads the supervisor's heartbeats, outbox backlog and known errors. Implements
    /// `Supervisor::condition`.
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

    /// Fails if the store or the ledger is damaged. Implements `Supervisor::check_stores`.
    pub fn check_stores(&self) -> Result<()> {
        self.base.store().check_integrity().and(self.ledger.check_integrity())
    }
}
