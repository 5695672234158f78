//! Decides what should be done with a chat, from what is known about it.
//!
//! [`decide`] is a pure function, so the daemon, a dry run and a test all get the same answer.

mod breaker;
mod evidence;
mod failed;
mod level;
mod limits;
#[cfg(test)]
mod loop_tests;
mod rules;
#[cfg(test)]
mod tests;
mod verdict;

pub use breaker::{BREAKER_PACE, breaker_trips};
pub use evidence::{Diagnosis, Evidence, Health, Remedies, Sleep};
pub use level::{Fill, Level};
pub use limits::{Budget, Limits, Span};
pub use rules::{decide, decide_manual};
pub use verdict::{Action, Decision, Finding, Gate, Reason, Verdict};
