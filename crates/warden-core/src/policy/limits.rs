use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The limits that one agent's chats are held to. A count of 0 turns its limit off.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Rotate above this many tokens of context.
    pub max_tokens: u64,
    /// Rotate above this many prompts.
    pub max_turns: u64,
    /// Rotate above this many compactions.
    pub max_compactions: u64,
    /// Rotate above this share of the context window, in percent.
    pub max_context_percent: u64,
    /// A chat is idle once it has been quiet for this long.
    pub idle: Duration,
    /// A failed turn is left alone for this long, because runtimes retry.
    pub failed_grace: Duration,
    /// A turn that broke longer ago than this is no longer repaired.
    pub repair_window: Duration,
    /// The wait before a turn that failed for an outside cause is tried again. It doubles, up
    /// to `back_off`.
    pub outside_retry: Duration,
    /// A running turn that the runtime touched within this time is no zombie.
    pub zombie_grace: Duration,
    /// Nor is one that made progress within this time.
    pub zombie_silence: Duration,
    /// A running turn has stalled after this long without progress.
    pub stall: Duration,
    /// What an open tool call or a compaction adds to `stall`.
    pub stall_extension: Duration,
    /// Whether a stalled turn is stopped, beyond being reported.
    pub reap: bool,
    /// This many tool calls that repeat with their results, or failed model calls, are a loop.
    pub loop_repeats: u64,
    /// They must all fall within this time.
    pub loop_window: Duration,
    /// Whether a loop is stopped and a breach of budget pauses the agent, beyond being reported.
    pub enforce: bool,
    /// The gap between two stops of a chat's turns.
    pub abort_cooldown: Duration,
    /// A session that consumes more than this many tokens in five minutes raises an alarm.
    pub spike_tokens: u64,
    /// What the agent may spend in a window.
    pub budget: Budget,
    /// What it may spend in a calendar day.
    pub day_budget: Budget,
    /// What it may spend in a calendar month.
    pub month_budget: Budget,
    /// An alarm is raised when this many calls in a row miss a cache that should have served them.
    pub cache_misses: u64,
    /// An alarm is raised from this share of a budget on, in percent.
    pub warn_percent: u64,
    /// The gap between two rotations of a chat.
    pub cooldown: Duration,
    /// Back off after this many remedies in a row that did not help.
    pub max_remedies: u64,
    /// How long backing off lasts.
    pub back_off: Duration,
    /// The context is YELLOW from this share of its window on, in percent.
    pub yellow_percent: u64,
    /// It is RED from this share on.
    pub red_percent: u64,
    /// Where no history tells, a fall by this many points of the window counts as a compaction.
    pub compaction_drop: u64,
}

impl Limits {
    /// Its budgets, in the order of [`Span::ALL`].
    pub fn budgets(&self) -> [Budget; 3] {
        [self.budget, self.day_budget, self.month_budget]
    }
}

/// The time that a budget is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    /// The last so many hours.
    Window,
    /// The calendar day.
    Day,
    /// The calendar month.
    Month,
}

impl Span {
    /// Each of them, shortest first.
    pub const ALL: [Self; 3] = [Self::Window, Self::Day, Self::Month];

    /// `window`, `day` or `month`.
    pub fn name(self) -> &'static str {
        ["window", "day", "month"][self as usize]
    }
}

/// What may be spent in a [`Span`]. Either figure is off at 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Budget {
    /// In tokens of input, output and cache writes.
    pub tokens: u64,
    /// In US cents, at list prices.
    pub cents: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_tokens: 2_000_000,
            max_turns: 500,
            max_compactions: 10,
            max_context_percent: 75,
            idle: Duration::from_secs(60),
            failed_grace: Duration::from_secs(120),
            repair_window: Duration::from_secs(7200),
            outside_retry: Duration::from_secs(600),
            zombie_grace: Duration::from_secs(600),
            zombie_silence: Duration::from_secs(1800),
            stall: Duration::from_secs(900),
            stall_extension: Duration::from_secs(2700),
            reap: true,
            loop_repeats: 6,
            loop_window: Duration::from_secs(600),
            enforce: false,
            abort_cooldown: Duration::from_secs(3600),
            spike_tokens: 150_000,
            budget: Budget::default(),
            day_budget: Budget::default(),
            month_budget: Budget::default(),
            cache_misses: 5,
            warn_percent: 70,
            cooldown: Duration::from_secs(600),
            max_remedies: 3,
            back_off: Duration::from_secs(21_600),
            yellow_percent: 50,
            red_percent: 75,
            compaction_drop: 30,
        }
    }
}
