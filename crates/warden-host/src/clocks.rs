//! What the machine's clocks give away when they are compared: a sleep, or a change of the time.

use std::sync::LazyLock;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

fn read(clock: ClockId) -> Duration {
    Duration::try_from(clock_gettime(clock)).unwrap_or_default()
}

/// The time since [`clock_origin`] without the machine's sleep, and with it.
#[cfg(target_os = "linux")]
fn awake_and_all() -> (Duration, Duration) {
    (read(ClockId::Monotonic), read(ClockId::Boottime))
}

/// On macOS an `Instant` stands still in sleep, and the monotonic clock does not. An `Instant` has
/// no origin that processes share, so only a sleep within this one's life shows.
#[cfg(not(target_os = "linux"))]
fn awake_and_all() -> (Duration, Duration) {
    static START: LazyLock<(std::time::Instant, Duration)> =
        LazyLock::new(|| (std::time::Instant::now(), read(ClockId::Monotonic)));
    (START.0.elapsed(), read(ClockId::Monotonic).saturating_sub(START.1))
}

/// A time that grows by as much as the machine sleeps.
pub fn time_asleep() -> Duration {
    let (awake, all) = awake_and_all();
    all.saturating_sub(awake)
}

/// Milliseconds that grow by as much as the machine sleeps, and move when its clock is set.
pub fn clock_lead() -> i64 {
    let awake = i64::try_from(awake_and_all().0.as_millis()).unwrap_or_default();
    warden_core::Timestamp::now().as_millisecond() - awake
}

/// Names this boot, on Linux.
pub fn boot_id() -> Option<String> {
    crate::files::read_text("/proc/sys/kernel/random/boot_id".as_ref()).ok().flatten()
}

/// Two readings of these clocks can be compared only if this was the same for both.
pub fn clock_origin() -> &'static str {
    static ORIGIN: LazyLock<String> = LazyLock::new(|| {
        boot_id().unwrap_or_else(|| format!("{} {}", std::process::id(), clock_lead()))
    });
    &ORIGIN
}
