//! Sums of calls and their cost, and the sessions that they are charged to.

use std::ops::AddAssign;

use jiff::Timestamp;

use crate::Tokens;

/// The number, tokens and cost of a set of model calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Tally {
    /// How many calls there are.
    pub calls: u64,
    /// The sum of the calls' tokens.
    pub tokens: Tokens,
    /// The cost in dollars, at list prices, of the calls whose price is known.
    pub cost_usd: f64,
    /// How many of the calls have no known price.
    pub unpriced_calls: u64,
}

impl Tally {
    /// A tally of this many `calls`, with these `tokens` in all. If `cost_usd` is `None`, every
    /// call counts as unpriced.
    pub fn new(calls: u64, tokens: Tokens, cost_usd: Option<f64>) -> Self {
        Self {
            calls,
            tokens,
            cost_usd: cost_usd.unwrap_or(0.0),
            unpriced_calls: cost_usd.map_or(calls, |_| 0),
        }
    }

    /// The cost at list prices, or `None` if there are calls and none of them has a price.
    pub fn known_cost(&self) -> Option<f64> {
        (self.calls == 0 || self.unpriced_calls < self.calls).then_some(self.cost_usd)
    }

    /// Formats the cost as `$1.50`, as `$1.50+` if some calls have no price, or as `unpriced` if
    /// none has one.
    pub fn cost_in_words(&self) -> String {
        let more = if self.unpriced_calls > 0 { "+" } else { "" };
        self.known_cost().map_or("unpriced".into(), |dollars| format!("${dollars:.2}{more}"))
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.unpriced_calls = self.unpriced_calls.saturating_add(other.unpriced_calls);
        self.tokens += other.tokens;
        self.cost_usd += other.cost_usd;
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

/// The session that calls are charged to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Payer {
    /// The [id](warden_core::RuntimeId) of the session's runtime.
    pub runtime: String,
    /// The agent that the session belongs to.
    pub agent: String,
    /// The session's chat, or the session's own id if it has no chat.
    pub channel: String,
    /// The folder that the session works in, if that is known.
    pub project: Option<String>,
    /// Whether this is a person's own session, and not a gateway agent's.
    pub solo: bool,
}

impl Payer {
    /// The runtime and agent name under which session-warden's own model calls are recorded.
    pub const WARDEN: &str = "session-warden";

    /// The payer for the model calls that session-warden itself makes for this `purpose`.
    pub fn warden(purpose: &str) -> Self {
        let name = Self::WARDEN.to_owned();
        Self { runtime: name.clone(), agent: name, channel: purpose.into(), ..Self::default() }
    }

    /// Whether the payer is a gateway's agent, and so can have a budget.
    pub fn is_agent(&self) -> bool {
        !self.solo && self.runtime != Self::WARDEN
    }

    /// The name of the payer's project: its working folder, or its agent if the folder is not
    /// known.
    pub fn project_name(&self) -> &str {
        self.project.as_ref().unwrap_or(&self.agent)
    }
}

/// The calls of one session to one model, within one quarter of an hour of UTC.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Spend<'a> {
    /// The session that the calls are charged to.
    pub payer: &'a Payer,
    /// The model that was called.
    pub model: &'a str,
    /// The time of the last call.
    pub at: Timestamp,
    /// The sum of the calls.
    pub tally: Tally,
    /// The prompt size of the last call that was in the main thread, if any was.
    pub context: Option<u64>,
    /// Whether this is only the amount by which a session's reported total exceeds its recorded
    /// calls. If so, `at` is the time of the last recorded call.
    pub is_remainder: bool,
}

impl<'a> Spend<'a> {
    /// Creates a spend with no `context` size.
    pub fn new(payer: &'a Payer, model: &'a str, at: Timestamp, tally: Tally) -> Self {
        Self { payer, model, at, tally, context: None, is_remainder: false }
    }
}
