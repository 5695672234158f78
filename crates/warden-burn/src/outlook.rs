//! Where a plan's window is heading, judged from token counts alone.

use std::time::Duration;

use crate::Group;
use crate::wall::{Axis, Forecast, Ladder, Mode, Wall};

const HOUR: Duration = Duration::from_secs(3600);

/// An estimate for one window. Providers do not say when a window began or how they weigh tokens,
/// so it trails the present, and counts what is [consumed](crate::Tokens::consumed).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Outlook {
    /// The window.
    pub axis: Axis,
    /// What was consumed in it.
    pub consumed: u64,
    /// What a whole window consumes at the pace of late.
    pub projected: u64,
    /// The session that consumed most of it.
    pub biggest: Option<Group>,
    /// How it stands against a budget, if there is one.
    pub forecast: Option<Forecast>,
}

impl Outlook {
    /// Each window, its length, and how far back its pace is measured.
    pub const WINDOWS: [(Axis, Duration, Duration); 2] = [
        (Axis::FiveHour, HOUR.saturating_mul(5), Duration::from_secs(900)),
        (Axis::SevenDay, HOUR.saturating_mul(168), HOUR.saturating_mul(24)),
    ];

    /// The outlook for one of the [`WINDOWS`](Self::WINDOWS), from its `sessions` and what was
    /// consumed `of_late`, and in as long a time at its start, which is `leaving` it. A `budget` of 0 is none.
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
