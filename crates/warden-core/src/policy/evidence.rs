use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fill, Finding, Limits, Reason};
use crate::text::thousands;
use crate::time::between;
use crate::{Activity, Cause, Failure, SessionState, Vitals};

/// An event can be written after a pass has read the clock.
const CLOCK_SLACK: Duration = Duration::from_secs(3600);

/// A stretch of time in which the machine slept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Sleep {
    /// When it fell asleep.
    pub from: Timestamp,
    /// When it woke.
    pub until: Timestamp,
}

impl Sleep {
    /// The sleep between these instants.
    pub fn new(from: Timestamp, until: Timestamp) -> Self {
        Self { from, until }
    }

    /// The time from `then` to `now` that lies in none of the `sleeps`.
    pub fn time_awake(sleeps: &[Self], then: Timestamp, now: Timestamp) -> Duration {
        let overlap = |sleep: &Self| between(sleep.from.max(then), sleep.until.min(now));
        between(then, now).saturating_sub(sleeps.iter().map(overlap).sum())
    }
}

/// What has been done to a chat so far.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Remedies {
    /// The last rotation.
    pub last_rotation: Option<Timestamp>,
    /// The last time that a running turn was stopped.
    pub last_abort: Option<Timestamp>,
    /// The last rotation or retried turn.
    pub last_remedy: Option<Timestamp>,
    /// The last retry of a turn that failed for an unknown cause.
    pub last_retry: Option<Timestamp>,
    /// The length of the run of remedies that the last one belongs to.
    pub in_a_row: u64,
}

/// What probes and other chats show about the cause of a chat's failure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Diagnosis {
    /// Nothing.
    #[default]
    None,
    /// Its model has worked since, without this chat's history.
    ModelWorks,
    /// It is part of an incident, and waits for the end of that.
    Waits,
    /// It is part of an incident, and its retries test whether that has ended.
    Tests,
    /// The cause has passed.
    Passed,
}

/// How a chat is doing, for a person's eye.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Health {
    /// Well inside its limits.
    Healthy,
    /// Above 80% of a limit.
    Warning,
    /// Its last turn failed, or it is stuck.
    Critical,
}

/// Everything that is known about one chat.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evidence<'a> {
    /// What the runtime says.
    pub state: &'a SessionState,
    /// What its history says.
    pub vitals: &'a Vitals,
    /// What we did to it.
    pub remedies: Remedies,
    /// When supervision first began. What broke long before is none of our business.
    pub watching_since: Timestamp,
    /// When the machine slept.
    pub sleeps: &'a [Sleep],
    /// Whether its agent is paused.
    pub is_paused: bool,
    /// Its agent's present or last pause, in which no turn could be tried again.
    pub last_pause: Option<Sleep>,
    /// What is known about its failure from outside the chat.
    pub diagnosis: Diagnosis,
    /// Whether a subagent or a background command works for it, which a reset would cut off.
    pub has_background_work: bool,
}

impl<'a> Evidence<'a> {
    /// A chat that was never rotated, on a machine that never slept.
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

    /// The context size.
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

    /// Why the last turn failed. The history often knows more than the runtime's summary.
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

    /// The first size limit of which more than `percent` is used.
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

    /// When the last turn started or ended, or anything happened in it.
    pub(super) fn last_sign_of_work(&self) -> Timestamp {
        let turn = self.state.turn_changed_at.unwrap_or(self.state.updated_at);
        self.vitals.last_progress.map_or(turn, |progress| progress.max(turn))
    }

    /// When the last turn ended, or last showed a sign of work. An event that lies ahead was stamped by a clock since set
    /// back, and must not keep the chat busy until that time has come again.
    pub fn quiet_since(&self, now: Timestamp) -> Timestamp {
        let turn = self.state.turn_changed_at.unwrap_or(self.state.updated_at);
        Some(self.last_sign_of_work()).filter(|at| between(now, *at) < CLOCK_SLACK).unwrap_or(turn)
    }

    /// The time since `then` in which the chat could have been woken.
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
