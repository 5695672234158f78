//! The recent calls that spike and budget alarms are based on.

use std::time::Duration;

use jiff::Timestamp;
use warden_core::policy::Budget;
use warden_core::text::thousands;
use warden_core::time::after;

use crate::Tally;

/// The calls of a session, an agent or a plan within one window.
#[derive(Clone, Debug, Default)]
pub struct Trail(Vec<(Timestamp, Tally)>);

/// How much of a budget a [`Trail`] has used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Standing {
    /// How much is used, in whole percent. If the budget limits both tokens and dollars, this is
    /// the higher of the two shares.
    pub percent: u64,
    /// The amount used and the budget as text, such as `$0.30 of $0.50`.
    pub figures: String,
    /// If the budget is used up, when enough calls will have left the window for usage to be under
    /// the budget again.
    pub breached_until: Option<Timestamp>,
}

impl Trail {
    /// Adds calls that were made at `at`. The order does not matter.
    pub fn add(&mut self, at: Timestamp, calls: Tally) {
        self.0.push((at, calls));
    }

    /// The sum of all calls in the trail.
    pub fn total(&self) -> Tally {
        self.0.iter().map(|(_, calls)| *calls).sum()
    }

    /// The tokens consumed, less the largest prompt that missed the cache. After a break any
    /// session sends its whole context once, which should not count as runaway spending.
    pub fn beyond_one_refill(&self) -> u64 {
        let refill = |Tally { calls, tokens, .. }: &Tally| {
            (tokens.prompt() / calls.max(&1)).min(tokens.input.saturating_add(tokens.cache_write))
        };
        let largest = self.0.iter().map(|(_, calls)| refill(calls)).max().unwrap_or(0);
        self.total().tokens.consumed().saturating_sub(largest)
    }

    /// Compares the trail with `budget` over a trailing `window`. Returns `None` if the budget sets
    /// no limit.
    pub fn against(&self, budget: Budget, window: Duration) -> Option<Standing> {
        let breached_until = self.falls_under(100, budget, window);
        Some(Standing { breached_until, ..Standing::of(&self.total(), budget)? })
    }

    /// When enough calls will have left the trailing `window` for usage to be under `percent` of
    /// `budget`. Returns `None` if it is under that already.
    pub fn falls_under(&self, percent: u64, budget: Budget, window: Duration) -> Option<Timestamp> {
        let mut calls = self.0.clone();
        calls.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        let mut newer = Tally::default();
        // Sum from the newest call back to the one that reaches `percent`. Usage stays at or above
        // that share until this call leaves the window.
        let decisive = calls.iter().find(|(_, calls)| {
            newer += *calls;
            used(&newer, budget).is_some_and(|(used, _)| used >= percent)
        });
        decisive.map(|(at, _)| after(*at, window))
    }
}

impl Standing {
    /// Compares `spent` with `budget`, or returns `None` if the budget sets no limit.
    /// `breached_until` is left empty, because a sum does not show when a breach ends.
    pub fn of(spent: &Tally, budget: Budget) -> Option<Self> {
        let (percent, in_dollars) = used(spent, budget)?;
        let figures = match in_dollars {
            true => format!("{} of ${:.2}", spent.cost_in_words(), budget.cents as f64 / 100.0),
            false => {
                let [spent, most] = [spent.tokens.consumed(), budget.tokens].map(thousands);
                format!("{spent} of {most} tokens")
            }
        };
        Some(Self { percent, figures, breached_until: None })
    }
}

/// The percentage of `budget` that `spent` uses, and whether that is of the dollar limit and not
/// the token limit. The higher of the two counts.
fn used(spent: &Tally, budget: Budget) -> Option<(u64, bool)> {
    let of_tokens = spent.tokens.consumed().saturating_mul(100).checked_div(budget.tokens);
    let millionths = (spent.cost_usd * 1e6).round() as u64;
    let of_dollars = (millionths / 100).checked_div(budget.cents);
    of_tokens.map(|percent| (percent, false)).max(of_dollars.map(|percent| (percent, true)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// Builds a trail of calls ten seconds apart. Each is given as its output, cache writes and
    /// cache reads, and costs ten cents.
    fn trail(calls: &[[u64; 3]]) -> Trail {
        let mut trail = Trail::default();
        for (second, [output, write, read]) in (0..).step_by(10).zip(calls) {
            trail.add(at(second), Tally::new(1, [0, *output, *write, 0, *read].into(), Some(0.1)));
        }
        trail
    }

    #[test]
    fn one_refill_of_the_cache_is_forgiven_and_a_second_is_not() {
        assert_eq!(trail(&[[5, 400_000, 0], [5, 100, 400_000]]).beyond_one_refill(), 110);
        assert_eq!(trail(&[[5, 400_000, 0], [5, 400_100, 0]]).beyond_one_refill(), 400_010);
    }

    #[test]
    fn a_breach_lasts_until_enough_has_left_the_window() {
        let trail = trail(&[[500, 0, 9999], [300, 0, 0], [200, 0, 0]]);
        let standing = |tokens, cents| {
            let mut budget = Budget::default();
            budget.tokens = tokens;
            budget.cents = cents;
            let found = trail.against(budget, Duration::from_secs(100))?;
            Some((found.percent, found.figures, found.breached_until))
        };
        assert_eq!(standing(0, 0), None);
        assert_eq!(standing(1001, 0), Some((99, "1,000 of 1,001 tokens".into(), None)));
        assert_eq!(standing(1000, 0), Some((100, "1,000 of 1,000 tokens".into(), Some(at(100)))));
        assert_eq!(standing(500, 0).unwrap().2, Some(at(110)));
        assert_eq!(standing(2000, 30), Some((100, "$0.30 of $0.30".into(), Some(at(100)))));
        assert_eq!(standing(500, 10), Some((300, "$0.30 of $0.10".into(), Some(at(120)))));
    }
}
