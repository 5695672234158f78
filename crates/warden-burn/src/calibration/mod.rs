//! Replaying a history through the [`Gauge`], to see how well it would have warned.

mod walls;

use std::time::Duration;

use jiff::Timestamp;
pub use walls::{Hit, Miss, Replay};
use warden_core::time::after;

use crate::wall::{Axis, Gauge, Ladder};

/// How far ahead a rate is held to what followed.
pub const HORIZON: Duration = Duration::from_secs(300);
/// The trailing windows that are compared, in minutes.
const TRAILING: [u64; 5] = [5, 10, 15, 20, 30];

/// What all sessions of an account consumed, minute by minute.
#[derive(Clone, Debug, Default)]
pub struct Consumption {
    /// The last call of each minute that had any, and the sum up to it.
    readings: Vec<(Timestamp, u64)>,
}

/// How far off the rate over one trailing window was.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Accuracy {
    /// The window.
    pub trailing: Duration,
    /// How many forecasts could be checked.
    pub forecasts: usize,
    /// Their median error, as a share of what was really consumed within the [`HORIZON`].
    pub median_error: Option<f64>,
}

impl FromIterator<(Timestamp, u64)> for Consumption {
    /// From the time of each call and what it consumed, in any order.
    fn from_iter<I: IntoIterator<Item = (Timestamp, u64)>>(calls: I) -> Self {
        let mut calls: Vec<_> = calls.into_iter().collect();
        calls.sort_unstable();
        let (mut sum, minute) = (0_u64, |at: Timestamp| at.as_second().div_euclid(60));
        let readings = calls.chunk_by(|a, b| minute(a.0) == minute(b.0)).filter_map(|calls| {
            sum = calls.iter().map(|(_, consumed)| *consumed).fold(sum, u64::saturating_add);
            Some((calls.last()?.0, sum))
        });
        Self { readings: readings.collect() }
    }
}

impl Consumption {
    fn up_to(&self, at: Timestamp) -> u64 {
        let read = &self.readings[..self.readings.partition_point(|(then, _)| *then <= at)];
        read.last().map_or(0, |(_, sum)| *sum)
    }

    /// How well each of several trailing windows foretold the next minutes. The error is relative,
    /// so it does not depend on the size of a plan.
    pub fn accuracy(&self) -> Vec<Accuracy> {
        let with_window =
            |minutes| Ladder { trailing: Duration::from_secs(60 * minutes), ..Ladder::default() };
        TRAILING.map(|minutes| self.accuracy_of(&with_window(minutes))).into()
    }

    fn accuracy_of(&self, ladder: &Ladder) -> Accuracy {
        let (end, total) = self.readings.last().copied().unwrap_or_default();
        let percent = |tokens: u64| tokens as f64 * 100.0 / total as f64;
        let mut gauge = Gauge::new(Axis::FiveHour);
        let errors = self.readings.iter().filter_map(|&(at, sum)| {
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
    let (low, high) =
        (values.get(values.len().checked_sub(1)? / 2)?, values.get(values.len() / 2)?);
    Some(low.midpoint(*high))
}
