//! The result of a survey.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warden_core::{Problem, RuntimeId, Timestamp};

use super::census::Census;
use crate::base::Pause;
use crate::budgets::OtherHosts;
use crate::incidents::Review;
use crate::judge::ChatReport;

/// Every chat, with what should be done about it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// The supervised chats.
    pub chats: Vec<ChatReport>,
    /// How many of them each agent has.
    pub chat_counts: BTreeMap<String, usize>,
    /// What could not be read.
    pub problems: Vec<Problem>,
    /// Agents that have chats and that their runtime's roster does not hold.
    pub undeclared: BTreeSet<String>,
    /// When each of those agents was last active.
    pub undeclared_activity: BTreeMap<String, Timestamp>,
    /// When a supervisor last acted on this state folder's behalf.
    pub last_scan: Option<Timestamp>,
    /// When it last rotated a chat.
    pub last_rotation: Option<Timestamp>,
    /// How many chats are due, if that is so many that the breaker has tripped.
    pub breaker: Option<usize>,
    /// The agents that are paused.
    pub pauses: Vec<Pause>,
    /// Why a runtime that has an agent which is paused, or may be, cannot refuse its turns.
    pub cannot_refuse: BTreeMap<RuntimeId, String>,
    /// What the fleet's other hosts have spent, if the plan's budgets count that.
    pub other_hosts: Option<OtherHosts>,
    /// The stamps of the runtimes that were read whole and without a problem.
    pub(crate) stamps: Vec<(RuntimeId, u64, Arc<Census>)>,
    /// When the first of the runtimes that were passed over is due.
    pub(super) skipped_until: Option<Timestamp>,
    /// What the failures of each runtime have in common.
    pub(crate) reviews: Vec<Review>,
    /// How many chats there are, also outside the survey's scope.
    pub(super) fleet: usize,
}

impl Survey {
    /// When a verdict may change by the passing of time alone.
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

    /// Adds the survey of one runtime.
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
