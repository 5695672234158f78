//! How the supervisor itself is doing.

use std::path::PathBuf;
use std::time::Duration;

use warden_core::policy::Sleep;
use warden_core::{Result, RuntimeId, Timestamp};

use crate::Supervisor;
use crate::survey::fact;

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

impl Supervisor {
    /// Its heartbeats and its outbox. It changes nothing.
    pub fn condition(&self) -> Result<Condition> {
        let when = self.circumstances()?;
        let since = |heartbeat| -> Result<_> {
            let last: Option<Timestamp> = self.store().fact(heartbeat)?;
            Ok(last.map(|last| Sleep::time_awake(&when.sleeps, last, when.now)))
        };
        let (waiting, failing) = self.store().backlog()?;
        let mut gateways_out = Vec::new();
        for id in self.runtimes().iter().map(|runtime| runtime.id()) {
            gateways_out.extend(self.gateway_is_out(id)?.then(|| id.clone()));
        }
        Ok(Condition {
            gateways_out,
            since_scan: since(fact::LAST_SCAN)?,
            since_reap: since(fact::LAST_REAP)?,
            waiting,
            failing,
            notifiers: self.notifier_faults()?,
            stalled_stores: self.knowledge_faults()?,
            set_aside: self.set_aside()?,
        })
    }

    /// Fails if the store or the ledger is damaged. Unless this supervisor is read-only, they are
    /// then set aside for new ones. It reads all of both, and blocks.
    pub fn check_stores(&self) -> Result<()> {
        self.store().check_integrity().and(self.check_ledger())
    }

    pub(crate) fn set_aside(&self) -> Result<Vec<PathBuf>> {
        self.path("").map_or(Ok(Vec::new()), |folder| crate::store::mending::set_aside_in(&folder))
    }
}
