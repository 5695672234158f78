//! Records when passes ran, when the machine slept, and when its clock was changed.
//!
//! A forward jump of the clock counts as a sleep, so that it does not make a turn look stalled or a
//! queued message expire.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::policy::Sleep;
use warden_core::time::{after, before, between};
use warden_core::{Result, Timestamp};
use warden_host::clocks;

use super::{Base, keys};

/// The shortest change between the clocks that counts as a sleep or a jump. Anything shorter is
/// noise.
const MIN_SLEEP: Duration = Duration::from_secs(5);
const SLEEPS_KEPT: usize = 100;

/// The machine's clocks at one moment.
#[derive(Clone, Serialize, Deserialize)]
struct Clocks {
    origin: String,
    asleep: Duration,
    lead: i64,
    /// Set if the wall clock has been turned back: the time that it showed before the change, and
    /// the start of supervision according to that earlier clock.
    set_back: Option<(Timestamp, Timestamp)>,
}

impl Clocks {
    fn now() -> Self {
        let origin = clocks::clock_origin().into();
        Self { origin, asleep: clocks::time_asleep(), lead: clocks::clock_lead(), set_back: None }
    }
}

/// When supervision began and when the machine has slept, as worked out from its clocks.
pub struct Past {
    pub watching_since: Timestamp,
    pub sleeps: Vec<Sleep>,
    /// The length in milliseconds of a sleep or clock jump that has not been stored yet. It is
    /// negative if the clock was set back.
    just_moved: i64,
    clocks: Clocks,
}

impl Past {
    /// Compares the `new` clock readings with the previous ones, and records any sleep or jump.
    fn take_in(&mut self, mut new: Clocks, now: Timestamp) {
        new.set_back = self.clocks.set_back;
        let old = std::mem::replace(&mut self.clocks, new);
        let lead = self.clocks.lead.saturating_sub(old.lead);
        let moved = Duration::from_millis(lead.unsigned_abs());
        if old.origin != self.clocks.origin || moved < MIN_SLEEP {
            return;
        }
        self.just_moved = lead;
        if lead < 0 {
            let undoes_a_jump = self.sleeps.last().is_some_and(|last| last.until > now);
            let first = old.set_back.filter(|(from, _)| *from > now);
            self.clocks.set_back = match undoes_a_jump && moved <= self.last_sleep() + MIN_SLEEP {
                true => first,
                false => first.or(Some((after(now, moved), self.watching_since))),
            };
            return;
        }
        let mut from = before(now, moved);
        // Time that a clock regains after being set back was not a sleep. If it counted as one,
        // every failure in that span, which can be years, would look recent.
        let is_regained = |left| left <= after(now, MIN_SLEEP);
        if let Some((left, since)) = self.clocks.set_back.take_if(|(left, _)| is_regained(*left))
            && from < left
        {
            let fell_asleep = before(now, self.clocks.asleep.saturating_sub(old.asleep));
            from = left.min(fell_asleep);
            self.watching_since = since;
        }
        self.sleeps.push(Sleep::new(from, now));
    }

    /// The time to use when deciding what is old enough to delete. A clock that has just jumped
    /// ahead may be wrong, so for 24 hours after a sleep or jump this is the time at which that
    /// began.
    pub fn trusted(&self, now: Timestamp) -> Timestamp {
        let is_recent = |sleep: &&Sleep| between(sleep.until, now) < Duration::from_hours(24);
        self.sleeps.iter().find(is_recent).map_or(now, |sleep| sleep.from)
    }

    fn last_sleep(&self) -> Duration {
        self.sleeps.last().map(|last| between(last.from, last.until)).unwrap_or_default()
    }
}

impl Base {
    /// Loads the stored sleeps and start of supervision, and applies any sleep or clock change
    /// since they were stored.
    pub fn past(&self, now: Timestamp) -> Result<Past> {
        let store = self.store();
        let clocks = Clocks::now();
        let mut past = Past {
            watching_since: store.value(keys::WATCHING_SINCE)?.unwrap_or(now),
            sleeps: store.value(keys::SLEEPS)?.unwrap_or_default(),
            just_moved: 0,
            clocks: store.value(keys::CLOCKS)?.unwrap_or_else(|| clocks.clone()),
        };
        past.take_in(clocks, now);
        past.watching_since = past.watching_since.min(now);
        // If the clock had jumped ahead by mistake, the skipped time is about to pass for real, so
        // it must not count as a sleep.
        if past.clocks.set_back.is_none_or(|(from, _)| from <= now) {
            past.sleeps.retain(|sleep| sleep.from < now);
            past.sleeps.iter_mut().for_each(|sleep| sleep.until = sleep.until.min(now));
        }
        Ok(past)
    }

    /// Stores the current clock readings and any new sleep. If `heartbeat` is given, also stores
    /// the current time under that key, to show that the calling loop is running.
    pub fn note_the_time(&self, heartbeat: Option<&str>) -> Result<()> {
        // Two loops wake from the same sleep, and the lock ensures that it is counted only once.
        let _alone = self.lock("time").take()?;
        let now = self.now();
        let Past { watching_since, sleeps, just_moved, clocks } = self.past(now)?;
        let is_watching =
            heartbeat.is_some() || self.store().value::<Timestamp>(keys::WATCHING_SINCE)?.is_some();
        self.store().note(|changes| {
            changes
                .set_value(keys::SLEEPS, &&sleeps[sleeps.len().saturating_sub(SLEEPS_KEPT)..])?;
            (just_moved != 0).then(|| changes.shift_lifetimes(just_moved, now)).transpose()?;
            is_watching
                .then(|| changes.set_value(keys::WATCHING_SINCE, &watching_since))
                .transpose()?;
            changes.set_value(keys::CLOCKS, &clocks)?;
            heartbeat.map_or(Ok(()), |heartbeat| changes.set_value(heartbeat, &now))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_is_put_right_to_within_seconds_has_not_slept() {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let hour = 3_600_000;
        let clocks =
            |lead| Clocks { origin: "boot".into(), asleep: Duration::ZERO, lead, set_back: None };
        let at = |lead: i64| Timestamp::from_millisecond(now.as_millisecond() + lead).unwrap();
        for miss in [-4000, -1, 0, 1, 4000] {
            let mut past =
                Past { watching_since: now, sleeps: Vec::new(), just_moved: 0, clocks: clocks(0) };
            past.take_in(clocks(-hour), at(-hour));
            past.take_in(clocks(miss), at(miss));
            assert!(past.last_sleep() < MIN_SLEEP && past.clocks.set_back.is_none(), "{miss}");
        }
    }
}
