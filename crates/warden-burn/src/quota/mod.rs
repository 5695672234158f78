//! A plan's windows, from the figures that all of an account's sessions report.
//!
//! A session repeats the figures of its last response for as long as it is idle, so a sample is
//! judged by its own reset time and by the others, not by when it arrives.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use warden_core::time::{before, between, roughly};

use crate::wall::{Axis, Forecast, Gauge, Ladder, Mode, Wall};

const HOUR: Duration = Duration::from_secs(3600);
/// Reset times that are nearer to each other than this belong to one window.
pub const SAME_WINDOW: Duration = Duration::from_secs(1800);
/// A response carries the figures of the moment at which it began.
const LONGEST_RESPONSE: Duration = Duration::from_secs(600);
/// A call that is let in at 99% ends a little above 100.
const MOST_USED: f64 = 105.0;

/// What one session was told about one window.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// The window.
    pub axis: Axis,
    /// Its used share, in percent.
    pub used: f64,
    /// When it refills.
    pub resets_at: Timestamp,
    /// Whether the session is known to have had a response just now.
    pub is_fresh: bool,
}

impl Sample {
    /// A sample that may be of any age.
    pub fn new(axis: Axis, used: f64, resets_at: Timestamp) -> Self {
        Self { axis, used, resets_at, is_fresh: false }
    }
}

/// Something that was learnt about an account.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum News {
    /// A status line has these figures.
    Sample(Sample),
    /// A call was refused, because this window is used up until then.
    Refused(Axis, Timestamp),
    /// A call went through.
    Served,
}

/// What is known of an account's windows. It can be stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quota([Option<Series>; 2]);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Series {
    gauge: Gauge,
    first_reset: Timestamp,
    resets_at: Timestamp,
    /// When the last sample was admitted, and its share.
    last: (Timestamp, f64),
    refused_until: Option<Timestamp>,
}

/// How one limit stands, and which occasion of it that is.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limit {
    /// The limit.
    pub axis: Axis,
    /// How near its wall is.
    pub forecast: Forecast,
    /// When it refills, if it does.
    pub resets_at: Option<Timestamp>,
    /// The same until it has refilled, so that a warning can be given once.
    pub round: i64,
}

impl Limit {
    /// A limit that does not refill with time.
    pub fn new(axis: Axis, forecast: Forecast, round: i64) -> Self {
        Self { axis, forecast, resets_at: None, round }
    }

    /// How it stands, in words.
    pub fn in_words(&self, now: Timestamp) -> String {
        let wall = match self.forecast.wall {
            _ if self.forecast.mode == Mode::HardStopped => ", and calls are refused".into(),
            Wall::In(left) => format!(", about {} from its wall", roughly(left)),
            Wall::RefillsFirst => ", and refills before its wall".into(),
            Wall::Unknown => String::new(),
        };
        let reset =
            self.resets_at.map(|at| format!("; it resets in {}", roughly(between(now, at))));
        let used = self.forecast.used.floor();
        format!("{} is {used}% used{wall}{}", self.axis, reset.unwrap_or_default())
    }

    /// When the present window began.
    pub fn began(&self) -> Option<Timestamp> {
        let (_, length) = WINDOWS.iter().find(|(axis, _)| *axis == self.axis)?;
        Some(before(self.resets_at?, *length))
    }

    /// The share of the window's time that has passed, in percent. An even pace uses as much.
    pub fn elapsed(&self, now: Timestamp) -> Option<f64> {
        let began = self.began()?;
        Some(between(began, now).div_duration_f64(between(began, self.resets_at?)) * 100.0)
    }
}

const WINDOWS: [(Axis, Duration); 2] =
    [(Axis::FiveHour, HOUR.saturating_mul(5)), (Axis::SevenDay, HOUR.saturating_mul(168))];

impl Quota {
    /// Takes in what was learnt `at`, unless it is stale or impossible.
    pub fn add(&mut self, at: Timestamp, news: News, ladder: &Ladder) {
        match news {
            News::Sample(sample) if (0.0..=MOST_USED).contains(&sample.used) => {
                let Some(series) = self.slot(sample.axis, at, sample.resets_at) else { return };
                let series = series.get_or_insert_with(|| Series::new(at, sample));
                series.add(at, Sample { used: sample.used.min(100.0), ..sample }, ladder);
            }
            News::Sample(_) => {}
            News::Refused(axis, until) => {
                let Some(series) = self.slot(axis, at, until) else { return };
                let series =
                    series.get_or_insert_with(|| Series::new(at, Sample::new(axis, 0.0, until)));
                series.refused_until = Some(until);
            }
            News::Served => {
                self.0.iter_mut().flatten().for_each(|series| series.refused_until = None);
            }
        }
    }

    /// The place of a window, if it can be open `at` and refill at `resets_at`.
    fn slot(
        &mut self,
        axis: Axis,
        at: Timestamp,
        resets_at: Timestamp,
    ) -> Option<&mut Option<Series>> {
        let ((_, length), series) =
            WINDOWS.iter().zip(&mut self.0).find(|((own, _), _)| *own == axis)?;
        (at < resets_at && between(at, resets_at) <= *length + HOUR).then(|| {
            series.take_if(|old| old.refused_until.unwrap_or(old.resets_at) <= at);
            series
        })
    }

    /// The windows of which something is known at `now`.
    pub fn limits(&self, now: Timestamp, ladder: &Ladder) -> Vec<Limit> {
        let limit = |((axis, length), series): (&(Axis, Duration), &Option<Series>)| {
            let series = series.as_ref()?;
            let resets_at = series.refused_until.unwrap_or(series.resets_at);
            // A reset that is too far off means that the clock was set back.
            (now < resets_at && between(now, resets_at) <= *length + HOUR).then_some(())?;
            let forecast = match series.refused_until {
                Some(_) => Forecast::STOPPED,
                None => series.gauge.forecast(now, ladder)?,
            };
            let round = series.first_reset.as_second();
            Some(Limit { axis: *axis, forecast, resets_at: Some(resets_at), round })
        };
        WINDOWS.iter().zip(&self.0).filter_map(limit).collect()
    }
}

impl Series {
    fn new(at: Timestamp, Sample { axis, resets_at, .. }: Sample) -> Self {
        let gauge = Gauge::new(axis);
        let last = (at, 0.0);
        Self { gauge, first_reset: resets_at, resets_at, last, refused_until: None }
    }

    fn add(&mut self, at: Timestamp, sample: Sample, ladder: &Ladder) {
        let (then, highest) = self.last;
        let is_later = between(self.resets_at, sample.resets_at) > SAME_WINDOW;
        let is_earlier = between(sample.resets_at, self.resets_at) > SAME_WINDOW;
        let has_fallen = sample.used < highest;
        // Another login, or a provider that has reset its limits.
        let is_proven =
            sample.is_fresh && (is_earlier || has_fallen && between(then, at) > LONGEST_RESPONSE);
        if is_later || is_proven {
            let has_room = sample.is_fresh && sample.used < 100.0;
            let refused_until = self.refused_until.filter(|_| !has_room);
            *self = Self { refused_until, ..Self::new(at, sample) };
        } else if is_earlier || has_fallen {
            return;
        }
        // Sessions that report at one moment can be recorded in either order.
        let at = if between(at, then) < ladder.trailing { at.max(then) } else { at };
        self.last = (at, sample.used);
        self.resets_at = sample.resets_at;
        self.gauge.read(at, sample.used, Some(sample.resets_at), ladder);
    }
}

/// The limit that calls for most. Of equals it is the one that takes longest to refill.
pub fn worst<'a>(limits: impl IntoIterator<Item = &'a Limit>) -> Option<&'a Limit> {
    let pressing = limits.into_iter().filter(|limit| limit.forecast.mode > Mode::Normal);
    pressing.max_by_key(|limit| (limit.forecast.mode, limit.resets_at))
}

#[cfg(test)]
mod tests;
