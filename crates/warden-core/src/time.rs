//! Time arithmetic that cannot overflow, whatever timestamp a file contained, and time formatting.

use std::time::Duration;

use jiff::Timestamp;

/// The instant `wait` after `start`.
pub fn after(start: Timestamp, wait: Duration) -> Timestamp {
    start.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// The instant `length` before `end`.
pub fn before(end: Timestamp, length: Duration) -> Timestamp {
    end.checked_sub(length).unwrap_or(Timestamp::MIN)
}

/// The time from `start` to `end`; zero if the clock ran backwards.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}

/// The time between two instants, whichever came first.
pub fn apart(one: Timestamp, other: Timestamp) -> Duration {
    between(one.min(other), one.max(other))
}

/// Formats a duration in the largest unit of which it has at least two, such as `45 s` or `3 h`.
pub fn roughly(length: Duration) -> String {
    match length.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} d", seconds / 86_400),
    }
}

/// Formats an instant to the second in UTC, such as `2026-12-25T10:00:00Z`.
pub fn to_the_second(at: Timestamp) -> String {
    at.strftime("%Y-%m-%dT%H:%M:%SZ").to_string()
}

/// Formats `at` as a person in `zone` would say it at `now`: `14:30` for today, `Fri 14:30` within a
/// week, and otherwise `3 Jan 14:30`.
pub fn clock_time(at: Timestamp, now: Timestamp, zone: &jiff::tz::TimeZone) -> String {
    let local = zone.to_datetime(at);
    let form = match apart(at, now) {
        _ if local.date() == zone.to_datetime(now).date() => "%R",
        distance if distance < Duration::from_hours(6 * 24) => "%a %R",
        _ => "%-d %b %R",
    };
    local.strftime(form).to_string()
}
