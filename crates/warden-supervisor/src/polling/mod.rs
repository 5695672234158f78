//! When the loops look at the runtimes, and how they tell that one has changed.

mod slow;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::time::Instant;
use warden_core::{Runtime, RuntimeId};

use crate::base::locked;

pub use self::slow::{DAEMON_PATIENCE, OVERDUE, Slow};

const SHARED_FOR: Duration = Duration::from_secs(1);

/// Decides when the daemon's loops look at the runtimes, and lets them share what they see.
#[derive(Default)]
pub struct Polling {
    /// The last stamp of each runtime, which only a daemon keeps.
    recent: Mutex<HashMap<RuntimeId, Arc<Mutex<Option<Stamped>>>>>,
    /// When the daemon last heard of a change. No stamp from before is shared.
    last_change: Mutex<Option<Instant>>,
    first_poll: OnceLock<Instant>,
}

type Stamped = (Instant, Option<u64>);

impl Polling {
    /// A daemon's loops wake together, and one walk through the files can serve them all.
    pub fn share_stamps(&self, runtimes: &[Arc<dyn Runtime>]) {
        locked(&self.recent).extend(runtimes.iter().map(|own| (own.id().clone(), Arc::default())));
    }

    /// The wait for the next of the polls that are `interval` apart. Loops that each waited a whole
    /// interval would drift apart, and share no stamp.
    pub fn until_next_poll(&self, interval: Duration) -> Duration {
        let elapsed = self.first_poll.get_or_init(Instant::now).elapsed();
        let overshoot = elapsed.as_nanos().checked_rem(interval.as_nanos()).unwrap_or(0);
        interval - Duration::from_nanos_u128(overshoot)
    }

    pub fn note_change(&self) {
        *locked(&self.last_change) = Some(Instant::now());
    }

    pub fn stamp(&self, runtime: &dyn Runtime) -> Option<u64> {
        let Some(last) = locked(&self.recent).get(runtime.id()).cloned() else {
            return runtime.stamp();
        };
        let mut last = locked(&last);
        let last_change = *locked(&self.last_change);
        last.take_if(|(at, _)| Some(*at) <= last_change || at.elapsed() >= SHARED_FOR);
        last.get_or_insert_with(|| (Instant::now(), runtime.stamp())).1
    }
}
