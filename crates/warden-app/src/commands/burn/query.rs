//! What a report of the spending is asked to cover, and how its rows are grouped.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::tz::TimeZone;
use warden_burn::{By, Payer};
use warden_core::time::before;
use warden_core::{Error, ErrorKind, Result, Timestamp};

use crate::period;

/// The report that is asked for. Times and lengths are as the person wrote them.
pub struct Query {
    /// How far to look back.
    pub window: Option<String>,
    /// What the rows are grouped by.
    pub by: Keys,
    /// The start of the period.
    pub since: Option<String>,
    /// The end of the period.
    pub until: Option<String>,
    /// Only this agent.
    pub agent: Option<String>,
    /// Only the projects that have this text in their path.
    pub project: Option<String>,
    /// Only a person's own sessions.
    pub solo: bool,
    /// The name of the time zone.
    pub timezone: Option<String>,
    /// Whether the rows are wanted alone, without forecasts and budgets.
    pub is_rows_only: bool,
    /// Whether each row needs its spending over time.
    pub needs_timeline: bool,
}

const KEYS: [(&str, By); 8] = [
    ("session", By::Session),
    ("agent", By::Agent),
    ("model", By::Model),
    ("project", By::Project),
    ("day", By::Day),
    ("week", By::Week),
    ("month", By::Month),
    ("block", By::Block),
];

/// What the rows are grouped by.
#[derive(Clone, Copy)]
pub struct Keys {
    /// The main key.
    pub first: By,
    /// The key that divides each row further.
    pub second: Option<By>,
}

impl Keys {
    /// Reads one key, or two with a comma between them.
    pub fn parse(text: &str) -> Result<Self, String> {
        let key = |word: &str| {
            let known = KEYS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
            known.map(|(_, by)| *by).ok_or_else(|| {
                let names = KEYS.map(|(name, _)| name).join(", ");
                format!("`{word}` is no key. Give one or two of {names}, as in --by day,model")
            })
        };
        match text.split(',').map(key).collect::<Result<Vec<_>, _>>()?[..] {
            [first] => Ok(Self { first, second: None }),
            [first, second] if first != second => Ok(Self { first, second: Some(second) }),
            _ => Err("give one key or two different ones, as in --by day,model".into()),
        }
    }

    /// The first key, and the second if there is one.
    pub fn iter(self) -> impl Iterator<Item = By> {
        std::iter::once(self.first).chain(self.second)
    }

    /// Whether `key` is one of them.
    pub fn has(self, key: By) -> bool {
        self.iter().any(|own| own == key)
    }

    /// Whether one of them is a period, such as a day.
    pub fn has_period(self) -> bool {
        self.iter().any(By::is_period)
    }
}

/// The word for `key` on the command line.
pub fn name_of(key: By) -> &'static str {
    KEYS.iter().find(|(_, by)| *by == key).map_or("", |(name, _)| name)
}

/// The time that is asked about.
pub struct Period {
    /// Its first and its last instant.
    pub range: RangeInclusive<Timestamp>,
    /// Its length, if it was asked for by that.
    pub window: Option<Duration>,
    /// The zone in which its days are counted.
    pub zone: TimeZone,
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

impl Query {
    pub(super) fn admits(&self, payer: &Payer) -> bool {
        let is_in_project = |part: &String| {
            payer.project_name().to_lowercase().contains(part.to_lowercase().trim_end_matches('/'))
        };
        (payer.solo || !self.solo)
            && self.agent.as_ref().is_none_or(|agent| *agent == payer.agent)
            && self.project.as_ref().is_none_or(is_in_project)
    }

    pub(super) fn is_filtered(&self) -> bool {
        self.solo || self.agent.is_some() || self.project.is_some()
    }

    pub(super) fn is_about_now(&self) -> bool {
        self.until.is_none()
    }

    pub(super) fn period(&self, now: Timestamp, usual: Duration) -> Result<Period> {
        let zone = self.timezone.as_deref().map_or(Ok(TimeZone::system()), |name| {
            TimeZone::get(name).map_err(|_| {
                invalid(format!("--timezone {name} is no zone, such as UTC or Asia/Tokyo"))
            })
        })?;
        let read = |flag, text: &Option<String>| {
            text.as_deref().map(|text| period::parse(flag, text, now, &zone)).transpose()
        };
        let mut since = read("--since", &self.since)?.map(|range| *range.start());
        let mut until = read("--until", &self.until)?.map(|range| *range.end());
        let window = match self.window.as_deref().map(str::trim) {
            None => Some(usual).filter(|_| since.or(until).is_none() && !self.by.has_period()),
            Some(all) if all.eq_ignore_ascii_case("all") => None,
            Some(text) if let Some(length) = warden_config::length(text) => Some(length),
            Some(text) if let Some(day) = period::day(text, now, &zone) => {
                since = Some(*day.start());
                until = until.or(Some(*day.end()));
                None
            }
            Some(text) => {
                return Err(invalid(format!(
                    "--window {text} is no length or day, such as 90m, 5h, 7d, today or all"
                )));
            }
        };
        let start = since.or(window.map(|length| before(until.unwrap_or(now), length)));
        // All means all, even what a clock that ran ahead has stamped.
        let end = until.unwrap_or(if window.is_some() { now } else { Timestamp::MAX });
        let range = start.unwrap_or(Timestamp::MIN)..=end;
        if range.is_empty() {
            let start = if self.since.is_some() { "--since" } else { "--window" };
            let remedy = "Give the earlier time first, as in --since 7d --until yesterday";
            return Err(invalid(format!("{start} is later than --until")).remedy(remedy));
        }
        Ok(Period { range, window, zone })
    }
}
