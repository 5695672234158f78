use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// A time that grows by as much as the machine sleeps.
pub fn time_asleep() -> Duration {
    let read = |clock| Duration::try_from(clock_gettime(clock)).unwrap_or_default();
    #[cfg(target_os = "linux")]
    let (awake, all) = (read(ClockId::Monotonic), read(ClockId::Boottime));
    // On macOS an `Instant` stands still in sleep, and the monotonic clock does not. An `Instant` has
    // no origin that processes share, so only a sleep within this one's life shows.
    #[cfg(not(target_os = "linux"))]
    let (awake, all) = {
        static START: std::sync::OnceLock<(std::time::Instant, Duration)> =
            std::sync::OnceLock::new();
        let start = START.get_or_init(|| (std::time::Instant::now(), read(ClockId::Monotonic)));
        (start.0.elapsed(), read(ClockId::Monotonic).saturating_sub(start.1))
    };
    all.saturating_sub(awake)
}
