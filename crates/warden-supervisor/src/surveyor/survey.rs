//! The result of a survey.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warden_core::{Problem, RuntimeId, Timestamp};

use super::census::Census;
use crate::base::Pause;
use crate::budgets::OtherHosts;
use crate::incidents::Review;
use crate::judge::ChatReport;

/// The result of a survey: every chat, with the verdict on what should be done about it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// The supervised chats.
    pub chats: Vec<ChatReport>,
    /// How many supervised chats each agent has.
    pub chat_counts: BTreeMap<String, usize>,
    /// The problems that kept something from being read.
    pub problems: Vec<Problem>,
    /// The agents that have chats but are not declared in their runtime's config.
    pub undeclared: BTreeSet<String>,
    /// When each undeclared agent was last active.
    pub undeclared_activity: BTreeMap<String, Timestamp>,
    /// When a supervisor that uses this state folder last began a pass.
    pub last_scan: Option<Timestamp>,
    /// When a supervisor that uses this state folder last rotated a chat.
    pub last_rotation: Option<Timestamp>,
    /// The number of chats that are due for action, if there are so many that the circuit breaker
    /// has tripped.
    pub breaker: Option<usize>,
    /// The agents that are paused.
    pub pauses: Vec<Pause>,
    /// The runtimes that cannot refuse turns although one of their agents is or may be paused, each
    /// with the reason.
    pub cannot_refuse: BTreeMap<RuntimeId, String>,
    /// What the fleet's other hosts have spent, if the plan's budgets include them.
    pub other_hosts: Option<OtherHosts>,
    /// The change stamp and chat counts of each runtime that was read in full and without a
    /// problem.
    pub(crate) stamps: Vec<(RuntimeId, u64, Arc<Census>)>,
    /// The earliest time at which a skipped runtime must be looked at again.
    pub(super) skipped_until: Option<Timestamp>,
    /// The incident review of each runtime, which says what its failed chats have in common.
    pub(crate) reviews: Vec<Review>,
    /// How many chats can be acted on, including those outside the survey's scope.
    pub(super) fleet: usize,
}

impl Survey {
    /// Whether `last_scan` is worth showing. A person who has only their own sessions needs no scans.
    pub fn needs_scans(&self) -> bool {
        self.last_scan.is_some() || self.chats.iter().any(|chat| !chat.state.personal)
    }

    /// The earliest time at which a verdict may change even if nothing else happens.
    pub(crate) fn look_again(&self) -> Option<Timestamp> {
        self.chats
            .iter()
            .filter_map(|chat| chat.decision.look_again)
            .chain(self.skipped_until)
            .min()
    }

    pub(super) fn look_again_by(&mut self, at: Option<Timestamp>) {
        self.skipped_until = self.skipped_until.into_iter().chain(at).min();
    }

    /// Merges `part`, the survey of one runtime, into this survey.
    pub(super) fn add(&mut self, mut part: Self) {
        if self.chats.is_empty() {
            self.chats = part.chats;
        } else {
            self.chats.append(&mut part.chats);
        }
        for (agent, count) in part.chat_counts {
            *self.chat_counts.entry(agent).or_default() += count;
        }
        self.problems.append(&mut part.problems);
        self.undeclared.append(&mut part.undeclared);
        self.undeclared_activity.append(&mut part.undeclared_activity);
        self.stamps.append(&mut part.stamps);
        self.reviews.append(&mut part.reviews);
        self.fleet += part.fleet;
        self.look_again_by(part.skipped_until);
    }
}
