//! Detects that the machine has slept or that its time was changed, by comparing its clocks.

use std::sync::LazyLock;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

fn read(clock: ClockId) -> Duration {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default()
}

/// The time since [`clock_origin`], first excluding and then including the time that the machine
/// slept.
#[cfg(target_os = "linux")]
fn elapsed_awake_and_total() -> (Duration, Duration) {
    (read(ClockId::Monotonic), read(ClockId::Boottime))
}

/// The time since the first call, first excluding and then including the time that the machine
/// slept.
///
/// On macOS an `Instant` stops during sleep, and the monotonic clock does not. An `Instant` has no
/// origin that processes share, so only a sleep during the life of this process is detected.
#[cfg(not(target_os = "linux"))]
fn elapsed_awake_and_total() -> (Duration, Duration) {
    static START: LazyLock<(std::time::Instant, Duration)> =
        LazyLock::new(|| (std::time::Instant::now(), read(ClockId::Monotonic)));
    (START.0.elapsed(), read(ClockId::Monotonic).saturating_sub(START.1))
}

/// The total time that the machine has slept since `clock_origin`.
pub fn time_asleep() -> Duration {
    let (awake, all) = elapsed_awake_and_total();
    all.saturating_sub(awake)
}

/// How far the wall clock is ahead of the time spent awake, in milliseconds. The value grows by as
/// much as the machine sleeps, and changes when the wall clock is set.
pub fn clock_lead() -> i64 {
    let awake = i64::try_from(elapsed_awake_and_total().0.as_millis()).unwrap_or_default();
    warden_core::Timestamp::now().as_millisecond() - awake
}

/// The kernel's unique id for the current boot. Only Linux has one.
pub fn boot_id() -> Option<String> {
    crate::files::read_text("/proc/sys/kernel/random/boot_id".as_ref()).ok().flatten()
}

/// Identifies the point from which this module's clocks count. Two readings can be compared only if
/// they were taken with the same origin.
pub fn clock_origin() -> &'static str {
    static ORIGIN: LazyLock<String> = LazyLock::new(|| {
        boot_id().unwrap_or_else(|| format!("{} {}", std::process::id(), clock_lead()))
    });
    &ORIGIN
}
