//! Backoff between retries.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::Timestamp;
use warden_core::time::between;

/// The failures of a notifier or a knowledge store since it last worked, and when to try it again.
#[derive(Default, Serialize, Deserialize)]
pub struct FailureState {
    pub failures: u32,
    #[serde(rename = "rests_until")]
    pub backoff_until: Option<Timestamp>,
    /// What is wrong, for a person to read.
    pub fault: Option<String>,
}

impl FailureState {
    /// Whether the next attempt still has to wait. `longest` is the longest backoff that the caller
    /// ever sets. A longer wait means that the clock was set back, and is ignored.
    pub fn is_backing_off(&self, now: Timestamp, longest: Duration) -> bool {
        let left = self.backoff_until.map(|until| between(now, until));
        left.is_some_and(|left| !left.is_zero() && left <= longest)
    }
}

/// The backoff after this many `failures` in a row. The first two failures are retried at the next
/// pass. After that the backoff doubles from 15 seconds up to four minutes.
pub fn backoff_after(failures: u32) -> Duration {
    Duration::from_secs(failures.checked_sub(3).map_or(0, |beyond| 15 << beyond.min(4)))
}
