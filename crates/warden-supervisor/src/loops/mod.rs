//! The passes, the stall reaper and the daemon that runs them.

mod alerting;
mod condition;
mod daemon;
mod pass;
mod reaper;
mod trial;
mod watcher;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use warden_core::Result;

pub use self::condition::Condition;
pub use self::pass::{Scan, Taken};
pub use self::reaper::Orphan;
use crate::alerts::Alerts;
use crate::base::Base;
use crate::budgets::Budgets;
use crate::gateways::Gateways;
use crate::incidents::Incidents;
use crate::jobs::Jobs;
use crate::ledger::Ledger;
use crate::maintenance::Maintenance;
use crate::memory::MemoryFiles;
use crate::pages::Pages;
use crate::polling::Polling;
use crate::rotator::Rotator;
use crate::surveyor::Surveyor;
use crate::wakes::Wakes;

/// The queues of outgoing work, in the order in which a single pass flushes them.
#[derive(Clone, Copy)]
pub enum Queue {
    Wakes,
    FollowUps,
    Alerts,
    Pages,
}

impl Queue {
    pub const ALL: [Self; 4] = [Self::Wakes, Self::FollowUps, Self::Alerts, Self::Pages];
}

/// Drives the other components, once or until it is stopped.
#[derive(Clone)]
pub struct Loops {
    pub base: Arc<Base>,
    pub polling: Arc<Polling>,
    pub ledger: Arc<Ledger>,
    pub alerts: Arc<Alerts>,
    pub pages: Arc<Pages>,
    pub gateways: Arc<Gateways>,
    pub memory: Arc<MemoryFiles>,
    pub jobs: Arc<Jobs>,
    pub wakes: Arc<Wakes>,
    pub incidents: Arc<Incidents>,
    pub maintenance: Arc<Maintenance>,
    pub budgets: Arc<Budgets>,
    pub surveyor: Arc<Surveyor>,
    pub rotator: Arc<Rotator>,
    /// Limits how many tasks maintain chats at once.
    pub maintenance_rounds: Arc<Semaphore>,
}

impl Loops {
    async fn flush_all(&self) -> Result<()> {
        for queue in Queue::ALL {
            self.flush(queue).await?;
        }
        Ok(())
    }

    async fn flush(&self, queue: Queue) -> Result<()> {
        match queue {
            Queue::Wakes => self.wakes.flush().await,
            Queue::FollowUps => self.rotator.flush().await,
            Queue::Alerts => self.alerts.flush().await,
            Queue::Pages => self.pages.flush().await,
        }
    }

    fn until_next_poll(&self) -> Duration {
        self.polling.until_next_poll(self.base.settings().poll_interval)
    }
}
