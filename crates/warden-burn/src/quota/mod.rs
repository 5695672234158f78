//! Tracks a plan's usage windows, from the figures that all of an account's sessions report.
//!
//! An idle session keeps repeating the figures of its last response. So a sample's age is judged by
//! its reset time and by comparison with other samples, not by when it arrives.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use warden_core::LimitReading;
use warden_core::time::{before, between, roughly};

use crate::wall::{Axis, Forecast, Gauge, Ladder, Mode, Wall};

const HOUR: Duration = Duration::from_secs(3600);
/// Reset times that are nearer to each other than this belong to one window.
pub const SAME_WINDOW: Duration = Duration::from_secs(1800);
/// The longest that a response is assumed to take. A response carries the figures from when it
/// began, so a lower figure within this time of the last sample may only be stale.
const LONGEST_RESPONSE: Duration = Duration::from_secs(600);
/// The highest plausible usage, in percent. A call that is admitted at 99% ends a little above 100.
const MOST_USED: f64 = 105.0;

/// The usage of one of a plan's windows, as it was reported to one session.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sample {
    /// Which window the sample is for.
    pub axis: Axis,
    /// How much of the window is used, in percent.
    pub used: f64,
    /// When the window resets.
    pub resets_at: Timestamp,
    /// Whether the session is known to have had a response just now.
    pub is_fresh: bool,
}

impl Sample {
    /// Creates a sample of unknown age, which is therefore not marked as fresh.
    pub fn new(axis: Axis, used: f64, resets_at: Timestamp) -> Self {
        Self { axis, used, resets_at, is_fresh: false }
    }
}

/// An observation about an account's quota.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum News {
    /// A status line reported these figures.
    Sample(Sample),
    /// A call was refused, because this window is used up until this time.
    Refused(Axis, Timestamp),
    /// A call succeeded, which ends any earlier refusal.
    Served,
}

/// What is known of an account's five-hour and weekly windows. It can be serialized.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Quota([Option<Series>; 2]);

/// The samples of one window since it last reset.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Series {
    gauge: Gauge,
    first_reset: Timestamp,
    resets_at: Timestamp,
    /// The time and the used percentage of the last sample that was accepted.
    last: (Timestamp, f64),
    refused_until: Option<Timestamp>,
}

/// The state of one limit in its current period.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limit {
    /// Which limit this is.
    pub axis: Axis,
    /// How soon the limit will be hit.
    pub forecast: Forecast,
    /// When the limit resets, if it resets with time.
    pub resets_at: Option<Timestamp>,
    /// Identifies the current period. It stays the same until the limit resets, so that a warning
    /// can be given once in each period.
    pub round: i64,
}

impl Limit {
    /// Creates a limit that has no reset time.
    pub fn new(axis: Axis, forecast: Forecast, round: i64) -> Self {
        Self { axis, forecast, resets_at: None, round }
    }

    /// Describes the limit for a person: how much is used, how near its wall is, and when it
    /// resets.
    pub fn in_words(&self, now: Timestamp) -> String {
        let wall = match self.forecast.wall {
            _ if self.forecast.mode == Mode::HardStopped => ", and calls are refused".into(),
            Wall::In(left) => format!(", and runs out in about {}", roughly(left)),
            Wall::RefillsFirst => ", and will not run out".into(),
            Wall::Unknown => String::new(),
        };
        let reset =
            self.resets_at.map(|at| format!("; it resets in {}", roughly(between(now, at))));
        let used = self.forecast.used.floor();
        format!("{} is {used}% used{wall}{}", self.axis, reset.unwrap_or_default())
    }

    /// When the current window began, if the limit is one of a plan's windows and has a reset time.
    pub fn began(&self) -> Option<Timestamp> {
        Some(before(self.resets_at?, self.axis.length()?))
    }

    /// How much of the window's time has passed, in percent. An even pace would have used the same
    /// share of the quota.
    pub fn elapsed(&self, now: Timestamp) -> Option<f64> {
        let began = self.began()?;
        Some(between(began, now).div_duration_f64(between(began, self.resets_at?)) * 100.0)
    }
}

const WINDOWS: [Axis; 2] = [Axis::FiveHour, Axis::SevenDay];

impl Quota {
    /// Records `news` that arrived at the time `at`, unless it is stale or impossible.
    pub fn add(&mut self, at: Timestamp, news: News, ladder: &Ladder) {
        let windows = WINDOWS.into_iter().zip(&mut self.0);
        windows.for_each(|(axis, series)| add_to(series, axis, at, news, ladder));
    }

    /// The state at `now` of each window for which there are current figures.
    pub fn limits(&self, now: Timestamp, ladder: &Ladder) -> Vec<Limit> {
        let windows = WINDOWS.into_iter().zip(&self.0);
        windows.filter_map(|(axis, series)| series.as_ref()?.limit(axis, now, ladder)).collect()
    }
}

/// Whether a window of `axis` could be open at the time `at`, and reset at `resets_at`. A reset
/// that is too far off means that the clock was set back.
fn could_be_open(axis: Axis, at: Timestamp, resets_at: Timestamp) -> bool {
    at < resets_at && axis.length().is_some_and(|length| between(at, resets_at) <= length + HOUR)
}

/// Records `news` in the `series` of `axis`, unless the news is about another axis or impossible.
fn add_to(series: &mut Option<Series>, axis: Axis, at: Timestamp, news: News, ladder: &Ladder) {
    let sample = match news {
        News::Sample(sample) => sample,
        News::Refused(axis, until) => Sample::new(axis, 0.0, until),
        News::Served => return series.iter_mut().for_each(|series| series.refused_until = None),
    };
    let is_possible =
        (0.0..=MOST_USED).contains(&sample.used) && could_be_open(axis, at, sample.resets_at);
    if sample.axis != axis || !is_possible {
        return;
    }
    series.take_if(|old| old.refused_until.unwrap_or(old.resets_at) <= at);
    let series = series.get_or_insert_with(|| Series::new(at, sample));
    match news {
        News::Refused(_, until) => series.refused_until = Some(until),
        _ => series.add(at, Sample { used: sample.used.min(100.0), ..sample }, ladder),
    }
}

/// The state at `now` of each window in the `readings` that a runtime has recorded, shortest first.
pub fn limits_of(mut readings: Vec<LimitReading>, now: Timestamp, ladder: &Ladder) -> Vec<Limit> {
    readings.sort_by_key(|reading| reading.at);
    let mut axes: Vec<_> = readings.iter().map(|reading| Axis::of_window(reading.length)).collect();
    axes.sort_by_key(|axis| axis.length());
    axes.dedup();
    let limit = |axis: Axis| {
        let mut series = None;
        for reading in &readings {
            let own = Axis::of_window(reading.length);
            let is_fresh = reading.was_served || reading.was_refused;
            let sample = Sample { is_fresh, ..Sample::new(own, reading.used, reading.resets_at) };
            let news = [
                Some(News::Sample(sample)),
                reading.was_served.then_some(News::Served),
                reading.was_refused.then_some(News::Refused(own, reading.resets_at)),
            ];
            news.into_iter()
                .flatten()
                .for_each(|news| add_to(&mut series, axis, reading.at, news, ladder));
        }
        series?.limit(axis, now, ladder)
    };
    axes.into_iter().filter_map(limit).collect()
}

impl Series {
    fn limit(&self, axis: Axis, now: Timestamp, ladder: &Ladder) -> Option<Limit> {
        let resets_at = self.refused_until.unwrap_or(self.resets_at);
        could_be_open(axis, now, resets_at).then_some(())?;
        let forecast = match self.refused_until {
            Some(_) => Forecast::STOPPED,
            None => self.gauge.forecast(now, ladder)?,
        };
        Some(Limit {
            axis,
            forecast,
            resets_at: Some(resets_at),
            round: self.first_reset.as_second(),
        })
    }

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
        // A fresh sample with an earlier reset, or with lower usage long after the last sample,
        // means another login or a provider that has reset its limits.
        let is_proven =
            sample.is_fresh && (is_earlier || has_fallen && between(then, at) > LONGEST_RESPONSE);
        if is_later || is_proven {
            let has_room = sample.is_fresh && sample.used < 100.0;
            let refused_until = self.refused_until.filter(|_| !has_room);
            *self = Self { refused_until, ..Self::new(at, sample) };
        } else if is_earlier || has_fallen {
            return;
        }
        // Sessions that report at the same moment can be recorded in either order. Keep the time
        // from going back, or the gauge would drop the sample.
        let at = if between(at, then) < ladder.trailing { at.max(then) } else { at };
        self.last = (at, sample.used);
        self.resets_at = sample.resets_at;
        self.gauge.read(at, sample.used, Some(sample.resets_at), ladder);
    }
}

/// The limit in the most urgent mode, or `None` if all are NORMAL. Among equals, it is the one that
/// resets last.
pub fn worst<'a>(limits: impl IntoIterator<Item = &'a Limit>) -> Option<&'a Limit> {
    let pressing = limits.into_iter().filter(|limit| limit.forecast.mode > Mode::Normal);
    pressing.max_by_key(|limit| (limit.forecast.mode, limit.resets_at))
}

#[cfg(test)]
mod tests;
