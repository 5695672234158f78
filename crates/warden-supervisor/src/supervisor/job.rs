//! The `Job` trait, for scheduled work that has access to the whole supervisor.

use std::sync::Arc;
use std::time::Duration;

use warden_core::{Result, async_trait};

use super::Supervisor;
use crate::jobs::{Plan, Runnable, Timing};
use crate::switcher::{Guarded, RateGuard};

/// Work that [`Supervisor::run`](crate::Supervisor::run) does on a schedule. If scheduled runs were
/// missed, the job runs once to catch up.
#[async_trait]
pub trait Job: Send + Sync {
    /// The job's name, schedule and deadline.
    fn plan(&self) -> Plan;

    /// Runs the job once, and returns a one-line summary of the result. The future is dropped at
    /// the plan's deadline.
    async fn run(&self, supervisor: &Supervisor) -> Result<String>;

    /// Whether a run was interrupted and can be resumed. If so, the job is due again an hour after
    /// it last began.
    fn is_unfinished(&self, _supervisor: &Supervisor) -> bool {
        false
    }
}

/// A job, and the supervisor that it is run with.
struct BoundJob(Arc<dyn Job>, Supervisor);

#[async_trait]
impl Runnable for BoundJob {
    fn plan(&self) -> Plan {
        self.0.plan()
    }

    async fn run(&self) -> Result<String> {
        self.0.run(&self.1).await
    }

    fn is_unfinished(&self) -> bool {
        self.0.is_unfinished(&self.1)
    }
}

impl Supervisor {
    pub(super) fn runnable_jobs(&self) -> Vec<Arc<dyn Runnable>> {
        let bound = |job: &Arc<dyn Job>| Arc::new(BoundJob(job.clone(), self.clone())) as _;
        self.0.registered_jobs.iter().map(bound).collect()
    }
}

impl RateGuard {
    /// Checks the providers' weekly limits once, and reorders the agents' chains of models to
    /// match.
    ///
    /// With `restores_now`, every demotion ends, and is not renewed before its limit resets. A
    /// read-only supervisor only reports what it would do.
    pub async fn look(&self, supervisor: &Supervisor, restores_now: bool) -> Result<Guarded> {
        self.adjust_chains(&supervisor.0.switcher, restores_now).await
    }
}

#[async_trait]
impl Job for RateGuard {
    fn plan(&self) -> Plan {
        let every = Timing::Every(Duration::from_secs(120));
        Plan { needs_consent: true, ..Plan::new("rate-guard", every, Duration::from_hours(1)) }
    }

    async fn run(&self, supervisor: &Supervisor) -> Result<String> {
        Ok(self.look(supervisor, false).await?.to_string())
    }
}
