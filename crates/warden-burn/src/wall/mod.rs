//! Forecasts the time left before a limit is hit, which says more than the share that is used.
//!
//! A window that is 97% used and resets in three minutes is safe at a slow burn. One that is 60%
//! used is not safe at 15% a minute.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use warden_core::time::{between, roughly};

const MINUTE: Duration = Duration::from_secs(60);
/// Claude Code compacts about this many tokens below the end of the window.
const COMPACTION_RESERVE: u64 = 33_000;

/// A kind of limit that a session can hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Axis {
    /// The context window. Its wall is a compaction, which the session survives.
    Context,
    /// A plan's five-hour window.
    FiveHour,
    /// A plan's weekly window.
    SevenDay,
    /// A spending budget.
    Spend,
    /// A plan's window that lasts this many minutes, and is neither of the usual two.
    Minutes(u32),
}

impl Axis {
    /// The axis of a plan's window of this `length`. A provider may state it a minute short.
    pub fn of_window(length: Duration) -> Self {
        let fits = |axis: &Self| axis.length().is_some_and(|own| own.abs_diff(length) <= MINUTE);
        let other = Self::Minutes((length.as_secs() / 60).try_into().unwrap_or(u32::MAX));
        [Self::FiveHour, Self::SevenDay].into_iter().find(fits).unwrap_or(other)
    }

    /// How long the window lasts, if this is one of a plan's windows.
    pub fn length(self) -> Option<Duration> {
        match self {
            Self::FiveHour => Some(Duration::from_hours(5)),
            Self::SevenDay => Some(Duration::from_hours(168)),
            Self::Minutes(minutes) => Some(MINUTE * minutes),
            Self::Context | Self::Spend => None,
        }
    }

    /// The axis's name in tables and in JSON, such as `five_hour` or `1440_minutes`.
    pub fn name(self) -> String {
        match self {
            Self::Context => "context".into(),
            Self::FiveHour => "five_hour".into(),
            Self::SevenDay => "seven_day".into(),
            Self::Spend => "spend".into(),
            Self::Minutes(minutes) => format!("{minutes}_minutes"),
        }
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Context => "the room before compaction",
            Self::FiveHour => "the 5-hour window",
            Self::SevenDay => "the weekly window",
            Self::Spend => "the budget",
            Self::Minutes(minutes) => {
                return write!(f, "the window of {}", roughly(MINUTE * *minutes));
            }
        })
    }
}

/// How near a limit is to being hit, from the least urgent to the most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Mode {
    /// The limit is far off.
    #[default]
    Normal,
    /// The limit is worth watching.
    Watch,
    /// The limit is near, so no expensive work should start.
    Prepare,
    /// The limit is very near, so the session should save its state.
    Land,
    /// The limit is about to be hit, so the session should save its state and stop.
    Emergency,
    /// The limit has been hit.
    HardStopped,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(
            ["NORMAL", "WATCH", "PREPARE", "LAND", "EMERGENCY", "HARD_STOPPED"][*self as usize],
        )
    }
}

/// When a limit will be hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Wall {
    /// The limit will be hit after this long at the current rate.
    In(Duration),
    /// The window will reset before the limit is hit.
    RefillsFirst,
    /// Usage is not rising, or its rate is not known.
    Unknown,
}

/// The thresholds at which each mode begins, and the timings that the forecast uses.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Ladder {
    /// The time left below which WATCH, PREPARE, LAND and EMERGENCY begin.
    pub time_left: [Duration; 4],
    /// The used percentages from which WATCH, PREPARE, LAND and EMERGENCY begin while the time left
    /// is unknown. WATCH's also applies when the time left is known, unless the window resets
    /// first.
    pub floors: [f64; 4],
    /// How far back the rate is measured.
    pub trailing: Duration,
    /// A window is safe only if it would last this long beyond its reset.
    pub margin: Duration,
    /// A mode is left only once a lower one has held for this long.
    pub settling: Duration,
}

impl Default for Ladder {
    fn default() -> Self {
        Self {
            time_left: [MINUTE * 30, MINUTE * 12, MINUTE * 5, Duration::from_secs(90)],
            floors: [80.0, 90.0, 95.0, 99.0],
            trailing: MINUTE * 15,
            margin: MINUTE * 2,
            settling: MINUTE * 2,
        }
    }
}

/// The usage of one limit, and when it is expected to be hit.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Forecast {
    /// The used share, in percent.
    pub used: f64,
    /// How fast usage rises, in percentage points a minute, if that is known.
    pub rate: Option<f64>,
    /// When usage will reach the limit.
    pub wall: Wall,
    /// How urgently the session should act.
    pub mode: Mode,
}

impl Forecast {
    pub(crate) const STOPPED: Self =
        Self { used: 100.0, rate: None, wall: Wall::In(Duration::ZERO), mode: Mode::HardStopped };

    /// The forecast for a limit that is `used` percent used, rises by `rate` points a minute, and
    /// resets in `resets_in`.
    pub fn new(
        axis: Axis,
        used: f64,
        rate: Option<f64>,
        resets_in: Option<Duration>,
        ladder: &Ladder,
    ) -> Self {
        let seconds_left =
            rate.filter(|rate| *rate > 0.0).map(|rate| (100.0 - used).max(0.0) / rate * 60.0);
        let wall = match seconds_left
            .map(|left| Duration::try_from_secs_f64(left).unwrap_or(Duration::MAX))
        {
            Some(left)
                if resets_in.is_some_and(|reset| left > reset.saturating_add(ladder.margin)) =>
            {
                Wall::RefillsFirst
            }
            Some(left) => Wall::In(left),
            None => Wall::Unknown,
        };
        let by_floor = ladder.floors.iter().filter(|floor| used >= **floor).count();
        let rung = match wall {
            Wall::RefillsFirst => 0,
            Wall::In(left) => {
                ladder.time_left.iter().filter(|limit| left < **limit).count().max(by_floor.min(1))
            }
            Wall::Unknown => by_floor,
        };
        let mode = [Mode::Normal, Mode::Watch, Mode::Prepare, Mode::Land, Mode::Emergency][rung];
        Self {
            used,
            rate,
            wall,
            mode: if axis == Axis::Context { mode.min(Mode::Land) } else { mode },
        }
    }
}

/// The context size, in tokens, at which Claude Code compacts a context `window` of this size.
pub fn compaction_point(window: u64) -> u64 {
    window.saturating_sub(COMPACTION_RESERVE).max(window / 2).max(1)
}

/// How full a context of `tokens` is, as a percentage of the size at which it is compacted
/// automatically.
pub fn context_used(tokens: u64, window: u64) -> f64 {
    tokens as f64 * 100.0 / compaction_point(window) as f64
}

/// The recent readings of one limit, from which its forecast is made. It can be serialized between
/// readings.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gauge {
    axis: Axis,
    /// The time and used percentage of each recent reading since the last reset, oldest first.
    samples: Vec<(Timestamp, f64)>,
    resets_at: Option<Timestamp>,
    is_stopped: bool,
    /// The highest recent mode and when it last applied. It is held for a while, so that the mode
    /// does not flap.
    held: Option<(Mode, Timestamp)>,
}

impl Gauge {
    /// The least time between kept samples. The latest sample is replaced by the next if it is
    /// closer than this to the one before it.
    const SPACING: Duration = Duration::from_secs(10);
    /// The shortest time over which a rate is measured. A rate over less time is noise.
    const LEAST_SPAN: Duration = MINUTE;
    /// The smallest fall in usage, in percentage points, that counts as a reset. A smaller fall is
    /// rounding, or a reading that arrived late.
    const MIN_RESET_DROP: f64 = 5.0;

    /// A gauge with no readings.
    pub fn new(axis: Axis) -> Self {
        Self { axis, samples: Vec::new(), resets_at: None, is_stopped: false, held: None }
    }

    /// Records that the limit was `used` percent used at the time `at`. An impossible or outdated
    /// reading is dropped.
    pub fn read(
        &mut self,
        at: Timestamp,
        used: f64,
        resets_at: Option<Timestamp>,
        ladder: &Ladder,
    ) {
        let last = self.samples.last().copied();
        if !(0.0..=1000.0).contains(&used)
            || last.is_some_and(|(then, _)| at < then && between(at, then) < ladder.trailing)
        {
            return;
        }
        let starts_over =
            |(then, before): (Timestamp, f64)| at < then || before - used >= Self::MIN_RESET_DROP;
        if last.is_some_and(starts_over) || self.has_reset(at) {
            *self = Self::new(self.axis);
        }
        self.resets_at = resets_at.filter(|reset| *reset > at).or(self.resets_at);
        // Compare the last two samples, and not the new one with the last, or quick readings would
        // replace each other for ever.
        if let [.., (earlier, _), (latest, _)] = self.samples[..]
            && between(earlier, latest) < Self::SPACING
        {
            self.samples.pop();
        }
        self.samples.push((at, used));
        self.samples.retain(|(then, _)| between(*then, at) <= ladder.trailing);
        if let Some(mode) = self.raw_forecast(at, ladder).map(|forecast| forecast.mode)
            && mode >= self.held_mode(at, ladder)
        {
            self.held = Some((mode, at));
        }
    }

    /// Records that the limit was hit. The gauge stays stopped until `until`, or else until the
    /// limit is seen to reset. A context gauge never stops.
    pub fn stop(&mut self, until: Option<Timestamp>) {
        self.is_stopped = self.axis != Axis::Context;
        self.resets_at = until.or(self.resets_at);
    }

    /// The forecast at `now`, or `None` if nothing is known of the limit's current window.
    pub fn forecast(&self, now: Timestamp, ladder: &Ladder) -> Option<Forecast> {
        if self.has_reset(now) {
            return None;
        } else if self.is_stopped {
            return Some(Forecast::STOPPED);
        }
        let forecast = self.raw_forecast(now, ladder)?;
        Some(Forecast { mode: forecast.mode.max(self.held_mode(now, ladder)), ..forecast })
    }

    fn has_reset(&self, now: Timestamp) -> bool {
        self.resets_at.is_some_and(|reset| reset <= now)
    }

    fn held_mode(&self, now: Timestamp, ladder: &Ladder) -> Mode {
        self.held
            .filter(|(_, at)| between(*at, now) < ladder.settling)
            .map_or(Mode::Normal, |(mode, _)| mode)
    }

    /// The forecast from the samples alone, ignoring the held mode. The rate is measured up to
    /// `now`, so that it fades while nothing is spent.
    fn raw_forecast(&self, now: Timestamp, ladder: &Ladder) -> Option<Forecast> {
        let (_, used) = *self.samples.last()?;
        let first = self.samples.iter().find(|(then, _)| between(*then, now) <= ladder.trailing);
        let rise = first.map(|(then, before)| (between(*then, now), used - before));
        // The weekly figure moves in steps that each stand for an hour's work, so its rate needs a
        // longer span.
        let least = if self.axis.length() > Axis::FiveHour.length() {
            ladder.trailing / 2
        } else {
            Self::LEAST_SPAN
        };
        let rate = rise
            .filter(|(span, _)| *span >= least)
            .map(|(span, rise)| rise.max(0.0) * 60.0 / span.as_secs_f64());
        Some(Forecast::new(
            self.axis,
            used,
            rate,
            self.resets_at.map(|reset| between(now, reset)),
            ladder,
        ))
    }
}

#[cfg(test)]
mod tests;
