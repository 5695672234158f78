//! Checks whether the forecast would have warned of the limits that were actually hit.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use warden_core::time::{before, between};
use warden_core::{Cause, Failure};

use super::{Consumption, median};
use crate::Outlook;
use crate::wall::{Axis, Forecast, Gauge, Ladder, Mode};

/// Refusals that give no reset time count as one wall if they are closer together than this.
const SAME_WALL_GAP: Duration = Duration::from_secs(1800);
/// The longest time before a wall that a warning may have ended and still count as a warning of
/// that wall.
const MAX_WARNING_GAP: Duration = Duration::from_secs(3600);

/// A call that was refused for a rate limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Hit {
    /// When the call was refused.
    pub at: Timestamp,
    /// When the limit would reset, if the refusal said so.
    pub resets_at: Option<Timestamp>,
    says_weekly: bool,
}

/// One wall that was hit, and what the forecast would have said before it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Replay {
    /// The first refusal at this wall.
    pub hit: Hit,
    /// How many calls were refused at this wall.
    pub refusals: usize,
    /// The window that was used up.
    pub axis: Axis,
    /// The tokens consumed in the window before the first refusal.
    pub consumed: u64,
    /// The forecast at the last call before the wall.
    pub forecast: Option<Forecast>,
    /// How long before the wall the LAND warning began, or why there was no warning.
    pub lead: Result<Duration, Miss>,
}

/// Why the forecast gave no warning of a wall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Miss {
    /// No budget or other wall gives the window's size, so the wall is not scored.
    UnknownSize,
    /// The history accounts for too little of the window.
    SpentElsewhere,
    /// The wall came sooner than the earlier pace predicted.
    Sudden,
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UnknownSize => "the limit's size is unknown, without a second hit or a budget",
            Self::SpentElsewhere => "the history accounts for too little of the window",
            Self::Sudden => "usage sped up just before the limit",
        })
    }
}

impl Hit {
    /// Converts a `failure` at the time `at` to a hit, if it shows that a plan's window was used
    /// up. A per-minute rate limit does not count.
    pub fn of(at: Timestamp, failure: &Failure) -> Option<Self> {
        let words = failure.message.to_lowercase();
        let resets_at = failure.clears_at.filter(|reset| *reset > at);
        let is_of_plan = resets_at.is_some()
            || ["hit your", "usage limit"].iter().any(|phrase| words.contains(phrase));
        (failure.cause == Cause::RateLimit && is_of_plan).then(|| Self {
            at,
            resets_at,
            says_weekly: words.contains("week"),
        })
    }

    fn is_same_wall(&self, later: &Self) -> bool {
        self.resets_at.map_or(between(self.at, later.at) < SAME_WALL_GAP, |reset| later.at < reset)
    }

    /// Which window was used up, and when that window began.
    fn window(&self) -> (Axis, Timestamp) {
        let end = self.resets_at.unwrap_or(self.at);
        let [short, long] = Outlook::WINDOWS;
        let (axis, length, _) =
            if self.says_weekly || between(self.at, end) > short.1 { long } else { short };
        (axis, before(end, length))
    }
}

impl Consumption {
    /// Replays the approach to each wall among `hits`. A five-hour window's size is
    /// `five_hour_budget`, unless that is 0. Otherwise the size is the median consumption at the
    /// *other* walls of the same kind, because using a wall's own figure would give the answer
    /// away.
    pub fn replay(&self, mut hits: Vec<Hit>, five_hour_budget: u64) -> Vec<Replay> {
        hits.sort_unstable();
        hits.dedup();
        let walls = hits.chunk_by(Hit::is_same_wall).map(|storm| {
            let hit = storm[0];
            let (axis, start) = storm[0].window();
            let consumed = self.up_to(hit.at).saturating_sub(self.up_to(start));
            Replay {
                hit,
                refusals: storm.len(),
                axis,
                consumed,
                forecast: None,
                lead: Err(Miss::UnknownSize),
            }
        });
        let walls: Vec<_> = walls.collect();
        let replay = |wall: &Replay| {
            let others = walls.iter().filter(|other| {
                other.axis == wall.axis && other.hit != wall.hit && other.consumed > 0
            });
            let size = match wall.axis == Axis::FiveHour && five_hour_budget > 0 {
                true => Some(five_hour_budget as f64),
                false => median(others.map(|other| other.consumed as f64).collect()),
            };
            size.map_or_else(|| wall.clone(), |size| self.approach(wall, size))
        };
        walls.iter().map(replay).collect()
    }

    /// Feeds the calls before `wall` to a gauge, for a window of `size` tokens. Returns `wall` with
    /// its forecast and lead time filled in.
    fn approach(&self, wall: &Replay, size: f64) -> Replay {
        let hit = wall.hit;
        let ladder = Ladder::default();
        let mut gauge = Gauge::new(wall.axis);
        let start = hit.window().1;
        let base = self.up_to(start);
        let mut forecast = None::<Forecast>;
        let mut warning = None;
        let is_warning =
            |forecast: Option<Forecast>| forecast.is_some_and(|it| it.mode >= Mode::Land);
        for (at, sum) in self.readings(start, hit.at) {
            gauge.read(at, ((sum - base) as f64 * 100.0 / size).min(100.0), hit.resets_at, &ladder);
            let goes_on = is_warning(forecast);
            forecast = gauge.forecast(at, &ladder);
            if is_warning(forecast) {
                warning = Some((warning.filter(|_| goes_on).map_or(at, |(began, _)| began), at));
            }
        }
        let lead = match warning {
            Some((began, last))
                if is_warning(forecast) || between(last, hit.at) <= MAX_WARNING_GAP =>
            {
                Ok(between(began, hit.at))
            }
            _ if forecast.is_none_or(|last| last.used < ladder.floors[0]) => {
                Err(Miss::SpentElsewhere)
            }
            _ => Err(Miss::Sudden),
        };
        Replay { forecast, lead, ..wall.clone() }
    }
}
