//! Estimates the usage of a plan's window from token counts alone.

use std::time::Duration;

use crate::Group;
use crate::wall::{Axis, Forecast, Ladder, Mode, Wall};

const HOUR: Duration = Duration::from_secs(3600);

/// An estimate of the usage in one of a plan's windows. Providers do not say when a window began or
/// how they weigh tokens, so this uses a window that ends at the present, and counts the
/// [consumed](crate::Tokens::consumed) tokens.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outlook {
    /// Which of the plan's windows this is.
    pub axis: Axis,
    /// The tokens consumed in the window.
    pub consumed: u64,
    /// The tokens that a whole window would consume at the recent pace.
    pub projected: u64,
    /// The session that consumed the most tokens in the window.
    pub biggest: Option<Group>,
    /// The forecast against the token budget, if there is a budget.
    pub forecast: Option<Forecast>,
}

impl Outlook {
    /// A plan's windows, each with its length and how far back its recent pace is measured.
    pub const WINDOWS: [(Axis, Duration, Duration); 2] = [
        (Axis::FiveHour, HOUR.saturating_mul(5), Duration::from_secs(900)),
        (Axis::SevenDay, HOUR.saturating_mul(168), HOUR.saturating_mul(24)),
    ];

    /// Computes the outlook for one of the [`WINDOWS`](Self::WINDOWS) from the `sessions` in it.
    ///
    /// `of_late` is the tokens consumed in the recent span over which the pace is measured.
    /// `leaving` is the tokens consumed in an equal span at the window's start, which are about to
    /// drop out of it. A `budget` of 0 means that there is none.
    pub fn new(
        (axis, length, late): (Axis, Duration, Duration),
        sessions: Vec<Group>,
        [of_late, leaving]: [u64; 2],
        budget: u64,
    ) -> Self {
        let size = |session: &Group| session.tally.tokens.consumed();
        let consumed = sessions.iter().map(size).fold(0, u64::saturating_add);
        let a_minute = of_late as f64 * 60.0 / late.as_secs_f64();
        let percent = |tokens: f64| tokens * 100.0 / budget as f64;
        let forecast = (budget > 0).then(|| {
            let used = percent(consumed as f64);
            let ladder = Ladder::default();
            let rise = percent(of_late.saturating_sub(leaving) as f64) * 60.0 / late.as_secs_f64();
            match rise == 0.0 && used < 100.0 {
                true => Forecast {
                    used,
                    rate: Some(rise),
                    wall: Wall::RefillsFirst,
                    mode: Mode::Normal,
                },
                false => Forecast::new(axis, used, Some(rise), None, &ladder),
            }
        });
        let projected = (a_minute * length.as_secs_f64() / 60.0).round() as u64;
        Self { axis, consumed, projected, biggest: sessions.into_iter().max_by_key(size), forecast }
    }
}
