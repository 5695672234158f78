//! The options of a `burn` report: its period, its filters and how its rows are grouped.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::tz::TimeZone;
use warden_burn::{By, Payer};
use warden_core::time::before;
use warden_core::{Error, ErrorKind, Result, Timestamp};

use crate::{App, period};

/// The options of a `burn` report. Times and durations are the unparsed text that the user typed.
pub struct Query {
    /// How far to look back.
    pub window: Option<String>,
    /// What the rows are grouped by.
    pub by: Keys,
    /// The start of the period.
    pub since: Option<String>,
    /// The end of the period.
    pub until: Option<String>,
    /// Count only this agent.
    pub agent: Option<String>,
    /// Count only the projects that have this text in their path.
    pub project: Option<String>,
    /// Count only a person's own sessions, which no gateway runs.
    pub solo: bool,
    /// The time zone in which days and times are read. The default is the machine's.
    pub timezone: Option<String>,
    /// Whether to compute only the rows, without forecasts and budgets.
    pub is_rows_only: bool,
    /// Whether to record each row's spending over time, for a sparkline.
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

/// The one or two keys that the rows of a `burn` report are grouped by.
#[derive(Clone, Copy)]
pub struct Keys {
    /// The main key.
    pub first: By,
    /// The key that divides each row further.
    pub second: Option<By>,
}

impl Keys {
    /// Parses the value of `--by`: one key, or two different keys separated by a comma.
    pub fn parse(text: &str) -> Result<Self, String> {
        let key = |word: &str| {
            let known = KEYS.iter().find(|(name, _)| name.eq_ignore_ascii_case(word.trim()));
            known.map(|(_, by)| *by).ok_or_else(|| {
                let names = KEYS.map(|(name, _)| name).join(", ");
                format!("`{word}` is not something to group by. Give one or two of {names}, as in --by day,model")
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

    /// Whether `key` is the first or the second key.
    pub fn has(self, key: By) -> bool {
        self.iter().any(|own| own == key)
    }

    /// Whether either key is a period of time, such as a day.
    pub fn has_period(self) -> bool {
        self.iter().any(By::is_period)
    }
}

/// The name that `--by` uses for `key`.
pub fn name_of(key: By) -> &'static str {
    KEYS.iter().find(|(_, by)| *by == key).map_or("", |(name, _)| name)
}

/// The period that a `burn` report covers.
pub struct Period {
    /// The first and the last instant of the period.
    pub range: RangeInclusive<Timestamp>,
    /// The period's length, if it was given as a length, such as `7d`, or is the default window.
    pub window: Option<Duration>,
    /// The time zone in which days begin and end.
    pub zone: TimeZone,
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

impl Query {
    /// Whether the spending of `payer` passes the query's filters.
    pub(super) fn admits(&self, payer: &Payer) -> bool {
        let is_in_project = |part: &String| {
            payer.project_name().to_lowercase().contains(part.to_lowercase().trim_end_matches('/'))
        };
        (payer.solo || !self.solo)
            && self.agent.as_ref().is_none_or(|agent| *agent == payer.agent)
            && self.project.as_ref().is_none_or(is_in_project)
    }

    /// Whether the period can be understood.
    pub(crate) fn has_valid_period(&self, app: &App) -> bool {
        self.period(app.now(), Duration::ZERO).is_ok()
    }

    pub(super) fn is_filtered(&self) -> bool {
        self.solo || self.agent.is_some() || self.project.is_some()
    }

    pub(super) fn is_about_now(&self) -> bool {
        self.until.is_none()
    }

    /// Works out the period from `window`, `since` and `until`. With none of them it is the last
    /// `usual`, or all time if the rows are grouped by a period.
    pub(super) fn period(&self, now: Timestamp, usual: Duration) -> Result<Period> {
        let zone = self.timezone.as_deref().map_or(Ok(TimeZone::system()), |name| {
            TimeZone::get(name).map_err(|_| {
                invalid(format!("--timezone {name} is not a time zone, such as UTC or Asia/Tokyo"))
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
                    "--window {text} is not a length of time or a day, such as 90m, 5h, 7d, today or all"
                )));
            }
        };
        let start = since.or(window.map(|length| before(until.unwrap_or(now), length)));
        // An open-ended period includes future timestamps, which a clock that ran ahead may have
        // written.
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
