use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fill, Finding, Limits, Reason};
use crate::text::thousands;
use crate::time::between;
use crate::{Activity, Cause, Failure, SessionState, Vitals};

/// How far in the future an event's time may be and still be trusted. Some slack is needed because
/// an event can be written after a pass has read the clock.
const CLOCK_SLACK: Duration = Duration::from_secs(3600);

/// A stretch of time in which the machine slept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sleep {
    /// When the machine went to sleep.
    pub from: Timestamp,
    /// When the machine woke up.
    pub until: Timestamp,
}

impl Sleep {
    /// Creates a sleep that lasted from `from` to `until`.
    pub fn new(from: Timestamp, until: Timestamp) -> Self {
        Self { from, until }
    }

    /// The time from `then` to `now`, minus the part that falls in the `sleeps`.
    pub fn time_awake(sleeps: &[Self], then: Timestamp, now: Timestamp) -> Duration {
        let overlap = |sleep: &Self| between(sleep.from.max(then), sleep.until.min(now));
        between(then, now).saturating_sub(sleeps.iter().map(overlap).sum())
    }
}

/// The remedies that have been applied to a chat so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Remedies {
    /// When the chat was last rotated.
    pub last_rotation: Option<Timestamp>,
    /// The last time that a running turn was stopped.
    pub last_abort: Option<Timestamp>,
    /// When the chat was last rotated or had a turn retried.
    pub last_remedy: Option<Timestamp>,
    /// When a turn that failed for an unknown cause was last retried.
    pub last_retry: Option<Timestamp>,
    /// The number of remedies in a row, up to and including the last, with no recovery between
    /// them.
    pub in_a_row: u64,
}

/// What probes and other chats show about the cause of a chat's failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Diagnosis {
    /// Nothing is known about the cause.
    #[default]
    None,
    /// The chat's model has worked since the failure, in a call without this chat's history.
    ModelWorks,
    /// The chat is part of an incident that several chats share, and waits for the incident to end.
    Waits,
    /// The chat is part of an incident that several chats share, and is the one that is retried to
    /// test whether the incident has ended.
    Tests,
    /// The cause has passed.
    Passed,
}

/// A summary of how a chat is doing, for display to a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Health {
    /// The chat is well inside its limits.
    Healthy,
    /// The chat is above 80% of a size limit.
    Warning,
    /// The chat's last turn failed, or its running turn is stuck.
    Critical,
}

/// Everything that is known about one chat.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evidence<'a> {
    /// The chat's state as the runtime reports it.
    pub state: &'a SessionState,
    /// The figures from the chat's history.
    pub vitals: &'a Vitals,
    /// The remedies that have been applied to the chat.
    pub remedies: Remedies,
    /// When supervision first began. Turns that broke long before this are left alone.
    pub watching_since: Timestamp,
    /// The periods in which the machine slept.
    pub sleeps: &'a [Sleep],
    /// Whether the chat's agent is paused.
    pub is_paused: bool,
    /// The agent's current or most recent pause, during which no turn could be retried.
    pub last_pause: Option<Sleep>,
    /// What probes and other chats show about the chat's failure.
    pub diagnosis: Diagnosis,
    /// Whether a subagent or a background command is working for the chat. A reset would cut that
    /// work off.
    pub has_background_work: bool,
}

impl<'a> Evidence<'a> {
    /// Creates the evidence for a chat that was never rotated, on a machine that never slept.
    pub fn new(state: &'a SessionState, vitals: &'a Vitals, watching_since: Timestamp) -> Self {
        let remedies = Remedies::default();
        Self {
            state,
            vitals,
            remedies,
            watching_since,
            sleeps: &[],
            is_paused: false,
            last_pause: None,
            diagnosis: Diagnosis::None,
            has_background_work: false,
        }
    }

    /// The context size in tokens, or 0 if it is unknown or the chat is fresh.
    pub fn tokens(&self) -> u64 {
        let reported = self.state.context_tokens.filter(|tokens| *tokens > 0);
        let estimate = self.state.context_estimate.filter(|tokens| {
            self.vitals.first_context.is_none() && Some(*tokens) <= self.state.context_window
        });
        self.unless_fresh(reported.or(self.vitals.context).or(estimate).unwrap_or(0))
    }

    /// The context window, unless a request that succeeded has shown it to be wrong.
    pub fn window(&self) -> Option<u64> {
        let largest = self.vitals.largest_request().max(self.tokens());
        self.state
            .context_window
            .filter(|window| self.state.window_source.is_none() || largest <= *window)
    }

    /// The number of prompts.
    pub fn turns(&self) -> u64 {
        self.unless_fresh(self.vitals.prompts.max(self.state.turns.unwrap_or(0)))
    }

    /// The number of compactions.
    pub fn compactions(&self) -> u64 {
        self.unless_fresh(self.vitals.compactions.max(self.state.compactions.unwrap_or(0)))
    }

    /// How full the context is.
    pub fn fill(&self) -> Fill {
        Fill::of_tokens(self.tokens(), self.window(), self.compactions())
    }

    fn unless_fresh(&self, count: u64) -> u64 {
        if self.state.activity == Activity::Fresh { 0 } else { count }
    }

    /// Why the last turn failed, if it did. The error in the history is used if it says more than
    /// the runtime's summary, as it often does.
    pub fn failure(&self) -> Option<&Failure> {
        let Activity::Failed(reported) = &self.state.activity else { return None };
        let says_more = |logged: &&Failure| {
            reported.cause == Cause::Unknown
                || logged.cause == Cause::Session
                || (logged.cause == reported.cause && logged.clears_at.is_some())
        };
        Some(self.vitals.error_of_last_turn().filter(says_more).unwrap_or(reported))
    }

    /// How the chat is doing.
    pub fn health(&self, limits: &Limits, now: Timestamp) -> Health {
        if self.failure().is_some() || super::rules::stuck(self, limits, now).is_some() {
            Health::Critical
        } else if self.over(limits, 80).is_some() {
            Health::Warning
        } else {
            Health::Healthy
        }
    }

    /// Returns a finding for the first size limit of which more than `percent` percent is used.
    pub(super) fn over(&self, limits: &Limits, percent: u128) -> Option<Finding> {
        [
            (Reason::Tokens, self.tokens(), limits.max_tokens, "tokens of context"),
            (Reason::Turns, self.turns(), limits.max_turns, "prompts"),
            (Reason::Compactions, self.compactions(), limits.max_compactions, "compactions"),
            (Reason::Context, self.tokens(), self.context_limit(limits), "tokens of context"),
        ]
        .into_iter()
        .find(|&(_, used, limit, _)| {
            limit > 0 && u128::from(used) * 100 > u128::from(limit) * percent
        })
        .map(|(reason, used, limit, unit)| {
            let mut evidence = format!("{} {unit}, limit {}", thousands(used), thousands(limit));
            if reason == Reason::Context {
                evidence += &format!(" ({}% of the window)", limits.max_context_percent);
            }
            Finding::new(reason, evidence)
        })
    }

    pub(super) fn context_limit(&self, limits: &Limits) -> u64 {
        self.window().unwrap_or(0).saturating_mul(limits.max_context_percent) / 100
    }

    /// The latest time at which the last turn started, ended or made progress.
    pub(super) fn last_sign_of_work(&self) -> Timestamp {
        let turn = self.state.turn_changed_at.unwrap_or(self.state.updated_at);
        self.vitals.last_progress.map_or(turn, |progress| progress.max(turn))
    }

    /// When the last turn ended, or last showed a sign of work. An event far in the future is
    /// ignored: the clock has been set back since it was written, and it must not keep the chat
    /// busy until that time comes again.
    pub fn quiet_since(&self, now: Timestamp) -> Timestamp {
        let turn = self.state.turn_changed_at.unwrap_or(self.state.updated_at);
        Some(self.last_sign_of_work()).filter(|at| between(now, *at) < CLOCK_SLACK).unwrap_or(turn)
    }

    /// The time since `then` in which the chat could have been woken, because the machine was awake
    /// and the agent was not paused.
    pub(super) fn time_to_wake(&self, then: Timestamp, now: Timestamp) -> Duration {
        let paused =
            self.last_pause.map(|pause| self.age(pause.from.max(then), pause.until.min(now)));
        self.age(then, now).saturating_sub(paused.unwrap_or_default())
    }

    /// The time since `then` in which the machine was awake.
    pub(super) fn age(&self, then: Timestamp, now: Timestamp) -> Duration {
        Sleep::time_awake(self.sleeps, then, now)
    }
}
