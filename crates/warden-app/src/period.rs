//! The times that people give on the command line.

use std::ops::RangeInclusive;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use warden_core::time::before;
use warden_core::{Error, ErrorKind, Result, Timestamp};

/// The first and the last instant that the value of `flag` stands for: a whole day, or one instant.
pub fn parse(
    flag: &str,
    text: &str,
    now: Timestamp,
    zone: &TimeZone,
) -> Result<RangeInclusive<Timestamp>> {
    let text = text.trim();
    let instant = || {
        let local = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        // A bare number is more likely a year than so many seconds.
        let has_unit = text.ends_with(char::is_alphabetic);
        let ago = || Some(before(now, warden_config::length(text).filter(|_| has_unit)?));
        text.parse().ok().or_else(local).or_else(ago)
    };
    day(text, now, zone).or_else(|| instant().map(|at| at..=at)).ok_or_else(|| {
        let examples = "2026-03-01, 2026-03-01T09:30, today, yesterday or 7d";
        Error::new(
            ErrorKind::Invalid,
            format!("{flag} {text} is no date, time or length, such as {examples}"),
        )
    })
}

/// The day that `text` names. It ends where the next begins, because its last hour can come twice or not at all.
pub fn day(text: &str, now: Timestamp, zone: &TimeZone) -> Option<RangeInclusive<Timestamp>> {
    let today = zone.to_datetime(now).date();
    let date = match text.to_lowercase().as_str() {
        "today" => today,
        "yesterday" => today.yesterday().ok()?,
        with_time if with_time.contains(['t', ' ']) => return None,
        date => date.parse::<Date>().ok()?,
    };
    let start = |date: Date| zone.to_timestamp(date.into()).ok();
    let end = start(date.tomorrow().ok()?)?.checked_sub(SignedDuration::from_nanos(1)).ok()?;
    Some(start(date)?..=end)
}
