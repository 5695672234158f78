use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::tz::TimeZone;
use warden_burn::{By, Payer};
use warden_core::time::before;
use warden_core::{Error, ErrorKind, Result, Timestamp};

use crate::period;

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

#[derive(clap::Args)]
pub struct Burn {
    /// How far to look back, such as 5h, 7d, today, yesterday or all. The default is all for rows
    /// that are periods, and otherwise burn_window_seconds
    #[arg(long, conflicts_with = "since")]
    window: Option<String>,
    /// What each row stands for: session, agent, model, project, day, week, month or block (of
    /// five hours), or two of them, such as day,model
    #[arg(long, default_value = "session", value_parser = Keys::parse)]
    pub by: Keys,
    /// Start at this date or time, such as 2026-03-01, 2026-03-01T09:30, yesterday or 7d
    #[arg(long)]
    since: Option<String>,
    /// End with this date, or at this time
    #[arg(long)]
    until: Option<String>,
    /// Only this agent
    #[arg(long)]
    pub agent: Option<String>,
    /// Only the projects that have this text in their path
    #[arg(long)]
    project: Option<String>,
    /// Only your own sessions, which no gateway runs
    #[arg(long)]
    solo: bool,
    /// The zone of days and times, such as Europe/Paris. The default is the machine's
    #[arg(long)]
    timezone: Option<String>,
    /// Print the rows as CSV
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
}

/// What the rows are grouped by.
#[derive(Clone, Copy)]
pub struct Keys {
    pub first: By,
    pub second: Option<By>,
}

impl Keys {
    fn parse(text: &str) -> Result<Self, String> {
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

    pub fn iter(self) -> impl Iterator<Item = By> {
        std::iter::once(self.first).chain(self.second)
    }

    pub fn has(self, key: By) -> bool {
        self.iter().any(|own| own == key)
    }

    pub fn has_period(self) -> bool {
        self.iter().any(By::is_period)
    }
}

pub fn name_of(key: By) -> &'static str {
    KEYS.iter().find(|(_, by)| *by == key).map_or("", |(name, _)| name)
}

/// The time that is asked about.
pub struct Period {
    pub range: RangeInclusive<Timestamp>,
    /// Its length, if it was asked for by that.
    pub window: Option<Duration>,
    pub zone: TimeZone,
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::Invalid, message)
}

impl Burn {
    pub fn admits(&self, payer: &Payer) -> bool {
        let is_in_project = |part: &String| {
            payer.project_name().to_lowercase().contains(part.to_lowercase().trim_end_matches('/'))
        };
        (payer.solo || !self.solo)
            && self.agent.as_ref().is_none_or(|agent| *agent == payer.agent)
            && self.project.as_ref().is_none_or(is_in_project)
    }

    pub fn is_filtered(&self) -> bool {
        self.solo || self.agent.is_some() || self.project.is_some()
    }

    pub fn is_about_now(&self) -> bool {
        self.until.is_none()
    }

    pub fn period(&self, now: Timestamp, usual: Duration) -> Result<Period> {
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
            Some(text) if let Some(length) = warden_ops::settings::length(text) => Some(length),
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
