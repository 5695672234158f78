//! Waiting before the next try.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::Timestamp;
use warden_core::time::between;

/// How a notifier or a store of knowledge has fared since it last worked.
#[derive(Default, Serialize, Deserialize)]
pub struct Trouble {
    pub failures: u32,
    #[serde(rename = "rests_until")]
    pub backoff_until: Option<Timestamp>,
    /// What is wrong, for a person to read.
    pub fault: Option<String>,
}

impl Trouble {
    /// Whether the next try still has to wait. A wait beyond the `longest` that we ever plan means
    /// that the clock was set back, and does not count.
    pub fn is_backing_off(&self, now: Timestamp, longest: Duration) -> bool {
        let left = self.backoff_until.map(|until| between(now, until));
        left.is_some_and(|left| !left.is_zero() && left <= longest)
    }
}

/// The wait after so many `failures` in a row. The first retries come at the next passes, and the
/// rest up to four minutes apart.
pub fn backoff_after(failures: u32) -> Duration {
    Duration::from_secs(failures.checked_sub(3).map_or(0, |beyond| 15 << beyond.min(4)))
}
