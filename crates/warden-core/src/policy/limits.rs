use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The limits that apply to one agent's chats. A count of 0 turns its limit off.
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
    /// A turn that failed longer ago than this is no longer repaired.
    pub repair_window: Duration,
    /// The wait before retrying a turn that failed for a cause outside its session. The wait
    /// doubles with each retry, up to `back_off`.
    pub outside_retry: Duration,
    /// A running turn is not a zombie if the runtime updated its chat within this time. A zombie is
    /// a turn that is marked as running although its process is gone.
    pub zombie_grace: Duration,
    /// A running turn whose process is gone is not yet a zombie if it made progress within this
    /// time.
    pub zombie_silence: Duration,
    /// A running turn has stalled after this long without progress.
    pub stall: Duration,
    /// The extra time that is added to `stall` while a tool call is open or the context may be
    /// being compacted.
    pub stall_extension: Duration,
    /// Whether a stalled turn is stopped, and not only reported.
    pub reap: bool,
    /// A turn is in a loop after this many tool calls that repeat with the same results, or this
    /// many failed model calls in a row.
    pub loop_repeats: u64,
    /// The repeated or failed calls must all fall within this time to count as a loop.
    pub loop_window: Duration,
    /// Whether a loop is stopped and an exceeded budget pauses the agent. Otherwise both are only
    /// reported.
    pub enforce: bool,
    /// The minimum time between two stops of a chat's looping turns.
    pub abort_cooldown: Duration,
    /// A session that consumes more than this many tokens in five minutes raises an alarm.
    pub spike_tokens: u64,
    /// What the agent may spend in the rolling budget window.
    pub budget: Budget,
    /// What the agent may spend in a calendar day.
    pub day_budget: Budget,
    /// What the agent may spend in a calendar month.
    pub month_budget: Budget,
    /// An alarm is raised when this many calls in a row miss a cache that should have served them.
    pub cache_misses: u64,
    /// An alarm is raised once this percentage of a budget is spent.
    pub warn_percent: u64,
    /// The minimum time between two rotations of a chat.
    pub cooldown: Duration,
    /// Back off after this many remedies in a row that did not help.
    pub max_remedies: u64,
    /// How long a chat is left alone after `max_remedies` remedies that did not help.
    pub back_off: Duration,
    /// A context's level is YELLOW once it fills this percentage of its window.
    pub yellow_percent: u64,
    /// A context's level is RED once it fills this percentage of its window.
    pub red_percent: u64,
    /// If there is no history to count compactions in, a fall in the context's fill by this many
    /// percentage points counts as a compaction.
    pub compaction_drop: u64,
}

impl Limits {
    /// The window, day and month budgets, in the order of [`Span::ALL`].
    pub fn budgets(&self) -> [Budget; 3] {
        [self.budget, self.day_budget, self.month_budget]
    }
}

/// The period that a budget covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Span {
    /// A rolling window that covers a configured number of hours.
    Window,
    /// The calendar day.
    Day,
    /// The calendar month.
    Month,
}

impl Span {
    /// Every span, shortest first.
    pub const ALL: [Self; 3] = [Self::Window, Self::Day, Self::Month];

    /// The span's name: `window`, `day` or `month`.
    pub fn name(self) -> &'static str {
        ["window", "day", "month"][self as usize]
    }
}

/// What may be spent in a [`Span`]. A figure of 0 means no limit in that unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Budget {
    /// The limit in tokens of input, output and cache writes.
    pub tokens: u64,
    /// The limit in US cents, at list prices.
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
