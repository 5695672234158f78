use std::fmt;

use serde::{Deserialize, Serialize};

use super::Limits;

/// How close a context is to losing information through compaction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Level {
    /// The context has room, and has not been compacted.
    #[default]
    Green,
    /// The context is half full (by default) or was compacted once. It is time to write down what
    /// matters.
    Yellow,
    /// The context is nearly full, or was compacted more than once.
    Red,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Green => "GREEN",
            Self::Yellow => "YELLOW",
            Self::Red => "RED",
        })
    }
}

/// How full a context is, and how often it was compacted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fill {
    /// The used share of the window in percent, rounded down, if the window is known.
    pub percent: Option<u64>,
    /// The number of compactions so far.
    pub compactions: u64,
}

impl Fill {
    /// Creates the fill of a context that uses `percent` of its window.
    pub fn new(percent: Option<u64>, compactions: u64) -> Self {
        Self { percent, compactions }
    }

    /// Computes the fill of a context that has `tokens` in a `window` of that many tokens.
    pub fn of_tokens(tokens: u64, window: Option<u64>, compactions: u64) -> Self {
        let percent = window.and_then(|window| tokens.saturating_mul(100).checked_div(window));
        Self { percent, compactions }
    }

    /// Returns the fill after a new reading of `percent`. This is for callers that cannot observe
    /// compactions, so a fall of at least `limits.compaction_drop` points counts as one.
    #[must_use]
    pub fn followed_by(self, percent: u64, limits: &Limits) -> Self {
        // No context is empty, even after a compaction, so a zero is a missed reading.
        if percent == 0 && self.percent.is_some() {
            return self;
        }
        let fall = self.percent.map_or(0, |before| before.saturating_sub(percent));
        let compacted = limits.compaction_drop > 0 && fall >= limits.compaction_drop;
        Self::new(Some(percent), self.compactions.saturating_add(compacted.into()))
    }

    /// The level that this fill has reached under `limits`.
    pub fn level(self, limits: &Limits) -> Level {
        let reaches = |limit| limit > 0 && self.percent.is_some_and(|percent| percent >= limit);
        if reaches(limits.red_percent) || self.compactions >= 2 {
            Level::Red
        } else if reaches(limits.yellow_percent) || self.compactions == 1 {
            Level::Yellow
        } else {
            Level::Green
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn levels_change_exactly_at_their_limits() {
        for (tokens, window, compactions, level) in [
            (99_999, Some(200_000), 0, Level::Green),
            (100_000, Some(200_000), 0, Level::Yellow),
            (149_999, Some(200_000), 1, Level::Yellow),
            (150_000, Some(200_000), 0, Level::Red),
            (1, Some(200_000), 1, Level::Yellow),
            (1, None, 2, Level::Red),
            (u64::MAX, Some(0), 0, Level::Green),
        ] {
            let fill = Fill::of_tokens(tokens, window, compactions);
            assert_eq!(fill.level(&Limits::default()), level, "{fill:?}");
        }
    }

    #[test]
    fn only_a_sharp_fall_counts_as_a_compaction() {
        let step = |fill: Fill, percent| fill.followed_by(percent, &Limits::default());
        let fill = [5, 60, 31, 70, 40, 40].into_iter().fold(Fill::default(), step);
        assert_eq!(fill, Fill::new(Some(40), 1));
    }
}
