//! Whether the limits that were hit would have been seen coming.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use warden_core::time::{before, between};
use warden_core::{Cause, Failure};

use super::{Consumption, median};
use crate::Outlook;
use crate::wall::{Axis, Forecast, Gauge, Ladder, Mode};

/// Refusals that name no reset and are closer than this are one wall.
const STORM: Duration = Duration::from_secs(1800);
/// A warning that had ended longer than this before the wall was of something else.
const RELEVANT: Duration = Duration::from_secs(3600);

/// A call that was refused for a rate limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Hit {
    /// When.
    pub at: Timestamp,
    /// When the limit was said to lift.
    pub resets_at: Option<Timestamp>,
    says_weekly: bool,
}

/// One wall, and how the forecast stood before it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Replay {
    /// Its first refusal.
    pub hit: Hit,
    /// How many there were.
    pub refusals: usize,
    /// Its window.
    pub axis: Axis,
    /// What was consumed in that window.
    pub consumed: u64,
    /// The forecast at the last call before it.
    pub forecast: Option<Forecast>,
    /// How long before it LAND began, or why it did not.
    pub lead: Result<Duration, Miss>,
}

/// Why a wall was not warned of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Miss {
    /// There is nothing to tell the window's size by, so the wall is not scored.
    UnknownSize,
    /// The history accounts for too little of the window.
    SpentElsewhere,
    /// It came faster than the pace before it foretold.
    Sudden,
}

impl fmt::Display for Miss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UnknownSize => "no other wall or budget tells the window's size",
            Self::SpentElsewhere => "the history accounts for too little of the window",
            Self::Sudden => "it came faster than the pace before it foretold",
        })
    }
}

impl Hit {
    /// The `failure` at `at`, if a plan's window was used up. A limit by the minute is no wall.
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
        self.resets_at.map_or(between(self.at, later.at) < STORM, |reset| later.at < reset)
    }

    /// Its window, and when that began.
    fn window(&self) -> (Axis, Timestamp) {
        let end = self.resets_at.unwrap_or(self.at);
        let [short, long] = Outlook::WINDOWS;
        let (axis, length, _) =
            if self.says_weekly || between(self.at, end) > short.1 { long } else { short };
        (axis, before(end, length))
    }
}

impl Consumption {
    /// Replays each wall among `hits`. The size of its window is `five_hour_budget` unless that is
    /// 0, or else the median of the *other* walls, since its own would foretell it.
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
            Some((began, last)) if is_warning(forecast) || between(last, hit.at) <= RELEVANT => {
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
