//! When a job runs.

use std::fmt;
use std::time::Duration;

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use warden_core::Timestamp;
use warden_core::time::{after, roughly};

const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// When a job runs. A time of day is an hour and a minute in the supervisor's zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Timing {
    /// This long after the previous run began.
    Every(Duration),
    /// Every day, at this hour and minute.
    Daily(u8, u8),
    /// Every week, at this weekday, hour and minute. Weekdays run from 1 for Monday to 7 for
    /// Sunday.
    Weekly(u8, u8, u8),
    /// Every month, at this day, hour and minute. A month without that day is skipped.
    Monthly(u8, u8, u8),
}

impl Timing {
    /// The first scheduled time after `last`, or `None` if the schedule is invalid.
    pub fn next_after(self, last: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let (hour, minute) = match self {
            Self::Every(gap) => return Some(after(last, gap)),
            Self::Daily(h, m) | Self::Weekly(_, h, m) | Self::Monthly(_, h, m) => (h, m),
        };
        let time =
            jiff::civil::Time::new(hour.try_into().ok()?, minute.try_into().ok()?, 0, 0).ok()?;
        let fits = |date: &Date| match self {
            Self::Weekly(day, ..) => date.weekday().to_monday_one_offset().unsigned_abs() == day,
            Self::Monthly(day, ..) => date.day().unsigned_abs() == day,
            _ => true,
        };
        // At a daylight saving change, a skipped time is moved later, and a repeated time is used
        // once.
        let days = zone.to_datetime(last).date().series(1.day()).take(100).filter(fits);
        days.filter_map(|date| zone.to_timestamp(date.to_datetime(time)).ok()).find(|at| *at > last)
    }
}

impl fmt::Display for Timing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Every(gap) => write!(f, "every {}", roughly(gap)),
            Self::Daily(hour, minute) => write!(f, "daily {hour:02}:{minute:02}"),
            Self::Weekly(day, hour, minute) => {
                let day = DAYS.get(usize::from(day).wrapping_sub(1)).unwrap_or(&"never");
                write!(f, "{day} {hour:02}:{minute:02}")
            }
            Self::Monthly(day, hour, minute) => write!(f, "day {day} {hour:02}:{minute:02}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_time_comes_once_also_where_the_clocks_change() {
        let berlin = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        for (timing, last, next) in [
            (Timing::Daily(3, 30), "2026-12-25T02:29:59Z", "2026-12-25T02:30:00Z"),
            (Timing::Daily(3, 30), "2026-12-25T02:30:00Z", "2026-12-26T02:30:00Z"),
            (Timing::Daily(2, 30), "2027-03-27T12:00:00Z", "2027-03-28T01:30:00Z"),
            (Timing::Daily(2, 30), "2026-10-25T00:30:00Z", "2026-10-26T01:30:00Z"),
            (Timing::Weekly(7, 5, 0), "2026-12-25T12:00:00Z", "2026-12-27T04:00:00Z"),
            (Timing::Monthly(31, 7, 0), "2027-01-31T12:00:00Z", "2027-03-31T05:00:00Z"),
        ] {
            assert_eq!(timing.next_after(last.parse().unwrap(), &berlin), next.parse().ok());
        }
        assert_eq!(Timing::Daily(24, 0).next_after(Timestamp::UNIX_EPOCH, &berlin), None);
    }
}
