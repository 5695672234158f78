//! Chat counts by agent, which are cached while an idle runtime is skipped.

use std::collections::BTreeMap;

use warden_core::{SessionState, Timestamp};

use super::survey::Survey;

/// The chat counts of one runtime, and when each of its undeclared agents was last active.
#[derive(Debug, Default)]
pub struct Census {
    /// How many chats can be acted on: those of declared agents, without a person's own sessions.
    pub fleet: usize,
    chat_counts: BTreeMap<String, usize>,
    undeclared_activity: BTreeMap<String, Timestamp>,
}

impl Census {
    pub fn of(chats: &[SessionState]) -> Self {
        let mut census = Self::default();
        for chat in chats {
            let agent = chat.key.agent.clone();
            if chat.declared {
                census.fleet += usize::from(!chat.personal);
                *census.chat_counts.entry(agent).or_default() += 1;
            } else {
                keep_latest(&mut census.undeclared_activity, agent, chat.updated_at);
            }
        }
        census
    }

    pub fn add_to(&self, survey: &mut Survey) {
        for (agent, count) in &self.chat_counts {
            *survey.chat_counts.entry(agent.clone()).or_default() += count;
        }
        for (agent, at) in &self.undeclared_activity {
            keep_latest(&mut survey.undeclared_activity, agent.clone(), *at);
            survey.undeclared.insert(agent.clone());
        }
    }
}

fn keep_latest(times: &mut BTreeMap<String, Timestamp>, agent: String, at: Timestamp) {
    let last = times.entry(agent).or_default();
    *last = at.max(*last);
}
