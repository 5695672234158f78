//! Replays a usage history through the [`Gauge`], to measure how well it would have warned.

mod walls;

use std::time::Duration;

use jiff::Timestamp;
pub use walls::{Hit, Miss, Replay};
use warden_core::time::after;

use crate::wall::{Axis, Gauge, Ladder};

/// How far ahead a forecast is compared with the usage that actually followed.
pub const HORIZON: Duration = Duration::from_secs(300);
/// The trailing windows that are compared, in minutes.
const TRAILING: [u64; 5] = [5, 10, 15, 20, 30];

/// The tokens that all sessions of an account consumed, over time.
#[derive(Clone, Debug, Default)]
pub struct Consumption {
    /// The time of each call, with the running total of tokens up to and including that call.
    sums: Vec<(Timestamp, u64)>,
}

/// How accurate the forecasts were when the rate was measured over one trailing window.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Accuracy {
    /// The length of the trailing window.
    pub trailing: Duration,
    /// How many forecasts could be checked.
    pub forecasts: usize,
    /// The forecasts' median error, as a share of what was really consumed within the [`HORIZON`].
    pub median_error: Option<f64>,
}

impl FromIterator<(Timestamp, u64)> for Consumption {
    /// Builds the history from each call's time and consumed tokens, in any order.
    fn from_iter<I: IntoIterator<Item = (Timestamp, u64)>>(calls: I) -> Self {
        let mut calls: Vec<_> = calls.into_iter().collect();
        calls.sort_unstable();
        let mut sum = 0_u64;
        for (_, consumed) in &mut calls {
            sum = sum.saturating_add(*consumed);
            *consumed = sum;
        }
        Self { sums: calls }
    }
}

impl Consumption {
    fn count_up_to(&self, at: Timestamp) -> usize {
        self.sums.partition_point(|(then, _)| *then <= at)
    }

    fn up_to(&self, at: Timestamp) -> u64 {
        self.sums[..self.count_up_to(at)].last().map_or(0, |(_, sum)| *sum)
    }

    /// The last call of each minute after `start` and up to `end`, with the running total at that
    /// call.
    fn readings(&self, start: Timestamp, end: Timestamp) -> impl Iterator<Item = (Timestamp, u64)> {
        let calls =
            self.sums.get(self.count_up_to(start)..self.count_up_to(end)).unwrap_or_default();
        let minute = |(at, _): &(Timestamp, u64)| at.as_second().div_euclid(60);
        calls.chunk_by(move |a, b| minute(a) == minute(b)).filter_map(|calls| calls.last().copied())
    }

    /// Measures how well each of several trailing windows would have predicted the next few
    /// minutes. The error is relative, so it does not depend on the size of a plan.
    pub fn accuracy(&self) -> Vec<Accuracy> {
        let with_window =
            |minutes| Ladder { trailing: Duration::from_secs(60 * minutes), ..Ladder::default() };
        TRAILING.map(|minutes| self.accuracy_of(&with_window(minutes))).into()
    }

    fn accuracy_of(&self, ladder: &Ladder) -> Accuracy {
        let (end, total) = self.sums.last().copied().unwrap_or_default();
        let percent = |tokens: u64| tokens as f64 * 100.0 / total as f64;
        let mut gauge = Gauge::new(Axis::FiveHour);
        let errors = self.readings(Timestamp::MIN, end).filter_map(|(at, sum)| {
            gauge.read(at, percent(sum), None, ladder);
            let foretold = gauge.forecast(at, ladder)?.rate? * HORIZON.as_secs_f64() / 60.0;
            let then = Some(after(at, HORIZON)).filter(|then| *then <= end)?;
            let followed =
                Some(self.up_to(then) - sum).filter(|tokens| *tokens > 0).map(percent)?;
            Some((foretold - followed).abs() / followed)
        });
        let errors: Vec<_> = errors.collect();
        Accuracy {
            trailing: ladder.trailing,
            forecasts: errors.len(),
            median_error: median(errors),
        }
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    let low = values.get(values.len().checked_sub(1)? / 2)?;
    let high = values.get(values.len() / 2)?;
    Some(low.midpoint(*high))
}
