//! Noting when passes were made, and when the machine slept.

use std::time::Duration;

use warden_core::policy::Sleep;
use warden_core::time::between;
use warden_core::{Result, Timestamp};

use crate::Supervisor;
use crate::survey::fact;

/// Shorter differences between the two clocks are noise.
const LEAST_SLEEP: Duration = Duration::from_secs(5);
const SLEEPS_KEPT: usize = 100;

impl Supervisor {
    /// The sleep since the last pass, which the machine's two clocks give away.
    pub(crate) fn unrecorded_sleep(&self, now: Timestamp) -> Result<Option<Sleep>> {
        let before: Option<Duration> = self.store().fact(fact::TIME_ASLEEP)?;
        let slept = before.map(|before| warden_host::time_asleep().saturating_sub(before));
        let from = slept
            .filter(|slept| *slept >= LEAST_SLEEP)
            .and_then(|slept| now.checked_sub(slept).ok());
        Ok(from.map(|from| Sleep::new(from, now)))
    }

    /// Notes that the loop with the fact `heartbeat` is at work.
    pub(crate) fn note_the_time(&self, heartbeat: &str) -> Result<()> {
        // Two loops wake from the same sleep, which must count once.
        let (_alone, now, store) = (self.own_latch("time").take()?, self.now(), self.store());
        let since = self.circumstances()?.watching_since;
        let (sleep, mut sleeps) = (
            self.unrecorded_sleep(now)?,
            store.fact::<Vec<Sleep>>(fact::SLEEPS)?.unwrap_or_default(),
        );
        store.note(|changes| {
            if let Some(sleep) = sleep {
                sleeps.push(sleep);
                changes
                    .set_fact(fact::SLEEPS, &&sleeps[sleeps.len().saturating_sub(SLEEPS_KEPT)..])?;
                changes.extend_lifetimes(between(sleep.from, sleep.until))?;
            }
            changes.set_fact(fact::WATCHING_SINCE, &since)?;
            changes.set_fact(fact::TIME_ASLEEP, &warden_host::time_asleep())?;
            changes.set_fact(heartbeat, &now)
        })
    }
}
