use std::ops::RangeInclusive;
use std::time::Duration;

use clap::ValueEnum;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use warden_burn::{By, Payer};
use warden_core::time::before;
use warden_core::{Error, ErrorKind, Result, Timestamp};

#[derive(clap::Args)]
pub struct Burn {
    /// How far to look back, such as 5h, 7d or 3600, or `all`. The default is burn_window_seconds
    #[arg(long, conflicts_with = "since")]
    window: Option<String>,
    /// What each row stands for
    #[arg(long, default_value = "session")]
    pub by: Grouping,
    /// Start at this date or time, such as 2026-03-01 or 2026-03-01T09:30
    #[arg(long)]
    since: Option<String>,
    /// End with this date, or at this time
    #[arg(long)]
    until: Option<String>,
    /// Only this agent
    #[arg(long)]
    pub agent: Option<String>,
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

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Grouping {
    Session,
    Agent,
    Model,
    Project,
    Day,
    Week,
    Month,
}

impl Grouping {
    pub fn by(self) -> By {
        match self {
            Self::Session => By::Session,
            Self::Agent => By::Agent,
            Self::Model => By::Model,
            Self::Project => By::Project,
            Self::Day => By::Day,
            Self::Week => By::Week,
            Self::Month => By::Month,
        }
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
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
        (payer.solo || !self.solo) && self.agent.as_ref().is_none_or(|agent| *agent == payer.agent)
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
        let read = |flag, text: &Option<String>, time_of_day| {
            let fault = |text| {
                invalid(format!(
                    "{flag} {text} is no date or time, such as 2026-03-01 or 2026-03-01T09:30"
                ))
            };
            text.as_deref()
                .map(|text| instant(text.trim(), time_of_day, &zone).ok_or_else(|| fault(text)))
                .transpose()
        };
        let (since, until) =
            (read("--since", &self.since, Time::MIN)?, read("--until", &self.until, Time::MAX)?);
        let window = match self.window.as_deref() {
            None => Some(usual).filter(|_| since.or(until).is_none()),
            Some(all) if all.eq_ignore_ascii_case("all") => None,
            Some(text) => Some(warden_ops::settings::length(text).ok_or_else(|| {
                invalid(format!(
                    "--window {text} is neither `all` nor a length, such as 90m, 5h or 7d"
                ))
            })?),
        };
        let start = since.or(window.map(|length| before(until.unwrap_or(now), length)));
        // All means all, even what a clock that ran ahead has stamped.
        let end = until.unwrap_or(if window.is_some() { now } else { Timestamp::MAX });
        let range = start.unwrap_or(Timestamp::MIN)..=end;
        if range.is_empty() {
            return Err(invalid("--since is later than --until".into()));
        }
        Ok(Period { range, window, zone })
    }
}

/// A bare date stands for `time_of_day` on it.
pub fn instant(text: &str, time_of_day: Time, zone: &TimeZone) -> Option<Timestamp> {
    let local = || match text.contains(['T', 't', ' ']) {
        true => text.parse::<DateTime>().ok(),
        false => Some(text.parse::<Date>().ok()?.to_datetime(time_of_day)),
    };
    text.parse().ok().or_else(|| zone.to_timestamp(local()?).ok())
}
