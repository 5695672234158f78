//! Parses the dates, times and durations that options such as `--since` accept.

use std::ops::RangeInclusive;

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use warden_core::time::before;
use warden_core::{Error, ErrorKind, Result, Timestamp};

/// Parses `text` into a range: a whole day for a date, or a single instant for a time or for a
/// duration before `now`. `flag` names the option in the error message.
pub fn parse(
    flag: &str,
    text: &str,
    now: Timestamp,
    zone: &TimeZone,
) -> Result<RangeInclusive<Timestamp>> {
    let text = text.trim();
    let instant = || {
        let local = || zone.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        // A duration must have a unit, because a bare number is more likely a year than a count of
        // seconds.
        let has_unit = text.ends_with(char::is_alphabetic);
        let ago = || Some(before(now, warden_config::length(text).filter(|_| has_unit)?));
        text.parse().ok().or_else(local).or_else(ago)
    };
    day(text, now, zone).or_else(|| instant().map(|at| at..=at)).ok_or_else(|| {
        let examples = "2026-03-01, 2026-03-01T09:30, today, yesterday or 7d";
        Error::new(
            ErrorKind::Invalid,
            format!("{flag} {text} is not a date, a time or a length of time, such as {examples}"),
        )
    })
}

/// Parses `today`, `yesterday` or a date into that day's first and last instant. The end is
/// computed from the start of the next day, because a daylight-saving change can repeat or skip the
/// last hour.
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
