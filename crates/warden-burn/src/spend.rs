//! Who spent what.

use std::ops::AddAssign;

use jiff::Timestamp;

use crate::Tokens;

/// Some calls, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Tally {
    /// How many there are.
    pub calls: u64,
    /// Their tokens.
    pub tokens: Tokens,
    /// The list price of those that have one.
    pub cost_usd: f64,
    /// How many have none.
    pub unpriced_calls: u64,
}

impl Tally {
    /// `calls` with these `tokens`, which have a price or not.
    pub fn new(calls: u64, tokens: Tokens, cost_usd: Option<f64>) -> Self {
        Self {
            calls,
            tokens,
            cost_usd: cost_usd.unwrap_or(0.0),
            unpriced_calls: cost_usd.map_or(calls, |_| 0),
        }
    }

    /// The list price, unless no call has one.
    pub fn known_cost(&self) -> Option<f64> {
        (self.calls == 0 || self.unpriced_calls < self.calls).then_some(self.cost_usd)
    }

    /// The list price as `$1.50`, as `$1.50+` if some calls have none, or as `unpriced`.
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

/// A session that pays for calls.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Payer {
    /// The [id](warden_core::RuntimeId) of its runtime.
    pub runtime: String,
    /// Its agent.
    pub agent: String,
    /// Its chat, or else its own id.
    pub channel: String,
    /// The folder that it works in, if that is known.
    pub project: Option<String>,
    /// Whether it is a person's own.
    pub solo: bool,
}

impl Payer {
    /// The runtime and the agent of session-warden's own model calls.
    pub const WARDEN: &str = "session-warden";

    /// session-warden itself, which makes calls for this `purpose`.
    pub fn warden(purpose: &str) -> Self {
        let name = Self::WARDEN.to_owned();
        Self { runtime: name.clone(), agent: name, channel: purpose.into(), ..Self::default() }
    }

    /// Whether it is an agent of a gateway, and so can have a budget.
    pub fn is_agent(&self) -> bool {
        !self.solo && self.runtime != Self::WARDEN
    }

    /// The folder that it works in, or else its agent.
    pub fn project_name(&self) -> &str {
        self.project.as_ref().unwrap_or(&self.agent)
    }
}

/// The calls of one session to one model, within one quarter of an hour of UTC.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Spend<'a> {
    /// Who paid.
    pub payer: &'a Payer,
    /// The model.
    pub model: &'a str,
    /// The time of the last of them.
    pub at: Timestamp,
    /// Their sum.
    pub tally: Tally,
    /// The prompt size of the last of them that was in the main thread.
    pub context: Option<u64>,
    /// Whether it is only what a session's total has beyond its recorded calls. Its time is then
    /// that of the last of those.
    pub is_remainder: bool,
}

impl<'a> Spend<'a> {
    /// Calls that say nothing about the session's context.
    pub fn new(payer: &'a Payer, model: &'a str, at: Timestamp, tally: Tally) -> Self {
        Self { payer, model, at, tally, context: None, is_remainder: false }
    }
}
