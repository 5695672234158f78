//! Passing over a runtime in which nothing has changed and nothing is due.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio::time::Instant;
use warden_core::policy::{Gate, Verdict};
use warden_core::time::after;
use warden_core::{Result, Runtime, RuntimeId, Timestamp};

use crate::census::Census;
use crate::{ChatReport, Supervisor, Survey};

/// No stamp shows that a process has died, so everything is looked at this often.
const LONGEST_REST: Duration = Duration::from_secs(600);
const SHARED_FOR: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Rests {
    of_chats: Mutex<HashMap<RuntimeId, Rest>>,
    /// The stamp at which each runtime was last metered.
    of_meter: Mutex<HashMap<RuntimeId, u64>>,
    /// The last stamp of each runtime, which only a daemon keeps.
    recent: Mutex<HashMap<RuntimeId, Arc<Mutex<Option<Stamped>>>>>,
    /// When the daemon last heard of a change. No stamp from before is shared.
    last_change: Mutex<Option<Instant>>,
    first_poll: OnceLock<Instant>,
    /// Jobs survey in turns, as a daemon's peak of memory would be that of all at once.
    pub surveying: tokio::sync::Mutex<()>,
}

type Stamped = (Instant, Option<u64>);

#[derive(Clone)]
pub struct Rest {
    stamp: u64,
    since: Timestamp,
    pub until: Timestamp,
    pub census: Arc<Census>,
}

fn open<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Rests {
    /// A daemon's loops wake together, and one walk through the files can serve them all.
    pub fn share_stamps(&self, runtimes: &[Arc<dyn Runtime>]) {
        open(&self.recent).extend(runtimes.iter().map(|own| (own.id().clone(), Arc::default())));
    }

    /// The wait for the next of the polls that are `interval` apart. Loops that each waited a whole
    /// interval would drift apart, and share no stamp.
    pub fn until_next_poll(&self, interval: Duration) -> Duration {
        let elapsed = self.first_poll.get_or_init(Instant::now).elapsed();
        let overshoot = elapsed.as_nanos().checked_rem(interval.as_nanos()).unwrap_or(0);
        interval - Duration::from_nanos_u128(overshoot)
    }

    pub fn note_change(&self) {
        *open(&self.last_change) = Some(Instant::now());
    }

    pub fn stamp(&self, runtime: &dyn Runtime) -> Option<u64> {
        let Some(last) = open(&self.recent).get(runtime.id()).cloned() else {
            return runtime.stamp();
        };
        let mut last = open(&last);
        let last_change = *open(&self.last_change);
        last.take_if(|(at, _)| Some(*at) <= last_change || at.elapsed() >= SHARED_FOR);
        last.get_or_insert_with(|| (Instant::now(), runtime.stamp())).1
    }

    pub fn is_metered(&self, runtime: &RuntimeId, stamp: Option<u64>) -> bool {
        stamp.is_some() && open(&self.of_meter).get(runtime).copied() == stamp
    }

    pub fn note_metered(&self, stamps: impl Iterator<Item = (RuntimeId, u64)>) {
        open(&self.of_meter).extend(stamps);
    }
}

impl Supervisor {
    pub(crate) fn until_next_poll(&self) -> Duration {
        self.0.rests.until_next_poll(self.settings().poll_interval)
    }

    /// The rest of `runtime`, if it still holds at this `stamp`.
    pub(crate) fn rest_of(&self, runtime: &RuntimeId, stamp: Option<u64>) -> Result<Option<Rest>> {
        let (rest, now) = (open(&self.0.rests.of_chats).get(runtime).cloned(), self.now());
        let rest = rest
            .filter(|rest| Some(rest.stamp) == stamp && (rest.since..rest.until).contains(&now));
        // Another process may have begun one.
        let is_rotating = rest.is_some() && !self.store().open_rotations()?.is_empty();
        Ok(rest.filter(|_| !is_rotating))
    }

    /// Lets each runtime rest in which a pass has found nothing to do or to follow.
    pub(crate) fn begin_rests(&self, survey: &Survey) -> Result<()> {
        let mut later = self.circumstances()?;
        let since = std::mem::replace(&mut later.now, after(self.now(), LONGEST_REST));
        for (runtime, stamp, census) in &survey.stamps {
            let chats = survey.chats.iter().filter(|chat| chat.runtime == *runtime);
            let is_quiet = |report: &ChatReport| {
                let waits = matches!(
                    report.decision.verdict,
                    Verdict::Leave
                        | Verdict::Alert(_)
                        | Verdict::Hold(
                            Gate::BackOff
                                | Gate::Cooldown
                                | Gate::Grace
                                | Gate::Busy
                                | Gate::Background
                                | Gate::Undone
                                | Gate::NoRoute
                                | Gate::LeftToCompaction,
                            _
                        )
                );
                let chat = self.chat(runtime, &report.state.key);
                waits
                    && report.subagents.is_empty()
                    && chat.is_ok_and(|chat| !chat.needs_tending(report, &later))
            };
            let until = chats
                .clone()
                .filter_map(|chat| chat.decision.look_again)
                .fold(later.now, Timestamp::min);
            let rest = Rest { stamp: *stamp, since, until, census: census.clone() };
            let mut rests = open(&self.0.rests.of_chats);
            match chats.clone().all(is_quiet) {
                true => rests.insert(runtime.clone(), rest),
                false => rests.remove(runtime),
            };
        }
        Ok(())
    }
}
