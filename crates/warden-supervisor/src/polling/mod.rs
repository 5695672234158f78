//! Decides when the loops poll the runtimes, and detects whether a runtime has changed.

mod slow;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::time::Instant;
use warden_core::{Runtime, RuntimeId};

use crate::base::locked;

pub use self::slow::{BackgroundTasks, DAEMON_PATIENCE, OVERDUE};

/// How long a runtime's stamp may be reused before it is computed again.
const SHARED_FOR: Duration = Duration::from_secs(1);

/// Aligns the polls of the daemon's loops, and lets them share each runtime's stamp, which is a
/// number that changes whenever the runtime's chats do.
#[derive(Default)]
pub struct Polling {
    /// The most recent stamp of each runtime. Only a daemon caches stamps.
    recent: Mutex<HashMap<RuntimeId, Arc<Mutex<Option<Stamped>>>>>,
    /// When the daemon was last notified of a change. A stamp from before that time is not reused.
    last_change: Mutex<Option<Instant>>,
    first_poll: OnceLock<Instant>,
}

type Stamped = (Instant, Option<u64>);

impl Polling {
    /// Turns on caching of the stamps of `runtimes`. A daemon's loops wake together, so one walk
    /// through the files can serve them all.
    pub fn share_stamps(&self, runtimes: &[Arc<dyn Runtime>]) {
        locked(&self.recent).extend(runtimes.iter().map(|own| (own.id().clone(), Arc::default())));
    }

    /// The time until the next poll, on a shared schedule with one poll every `interval`. If each
    /// loop waited a whole interval instead, the loops would drift apart and could not share
    /// stamps.
    pub fn until_next_poll(&self, interval: Duration) -> Duration {
        let elapsed = self.first_poll.get_or_init(Instant::now).elapsed();
        let overshoot = elapsed.as_nanos().checked_rem(interval.as_nanos()).unwrap_or(0);
        interval - Duration::from_nanos_u128(overshoot)
    }

    pub fn note_change(&self) {
        *locked(&self.last_change) = Some(Instant::now());
    }

    /// The stamp of `runtime`, from the cache if caching is on and the cached stamp is still fresh.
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
