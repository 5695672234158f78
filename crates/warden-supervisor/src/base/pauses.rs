//! Pauses, which keep an agent from starting turns.

use serde::{Deserialize, Serialize};
use warden_core::{Refusal, Result, RuntimeId, Timestamp};

use super::chat::{Chat, Subject};
use super::{Base, keys};

/// A pause of one agent. While it lasts, the agent's new turns are refused and it is not woken.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Pause {
    /// The runtime that the agent belongs to.
    pub runtime: RuntimeId,
    /// The name of the paused agent.
    pub agent: String,
    /// When the pause began.
    pub since: Timestamp,
    /// When the agent's spending will be back under its budget. It is `None` for a manual pause,
    /// which has no set end.
    pub until: Option<Timestamp>,
    /// The reason for the pause, for a person to read.
    pub evidence: String,
}

impl Pause {
    pub(crate) fn new(
        runtime: &RuntimeId,
        agent: &str,
        since: Timestamp,
        until: Option<Timestamp>,
        evidence: String,
    ) -> Self {
        Self { runtime: runtime.clone(), agent: agent.to_owned(), since, until, evidence }
    }

    /// Whether this pause applies to `agent` in `runtime`.
    pub fn is_of(&self, runtime: &RuntimeId, agent: &str) -> bool {
        self.runtime == *runtime && self.agent == agent
    }

    /// The cause of the pause: `budget` or `manual`.
    pub fn reason(&self) -> &'static str {
        if self.until.is_some() { "budget" } else { "manual" }
    }

    pub(crate) fn holds_at(&self, now: Timestamp) -> bool {
        self.until.is_none_or(|until| now < until && !is_dated_in_future(self.since, now))
    }

    pub(crate) fn subject(&self) -> Subject<'_> {
        Subject::Agent(&self.runtime, &self.agent)
    }

    /// Describes the pause for the chat. Anyone in the chat can read this, so it gives no spending
    /// figures.
    fn in_public_words(&self) -> String {
        self.until.map_or("This agent is paused.".into(), |until| {
            let time = until.strftime("%a %-d %b %H:%M UTC");
            format!("This agent is over its budget, and paused until about {time}.")
        })
    }

    pub(crate) fn refusal(&self) -> Refusal {
        let promise = "Your message is kept, and will be answered when it resumes.";
        Refusal::new(format!("{} {promise}", self.in_public_words()), self.until)
    }

    pub(crate) fn notice_of_stop(&self) -> String {
        format!(
            "{} Its work so far is kept, and it will carry on when it resumes.",
            self.in_public_words()
        )
    }
}

/// The stored pauses of all agents.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pauses {
    pub active: Vec<Pause>,
    /// The budget pauses that a person lifted early. No budget pauses such an agent again until the
    /// lifted pause would have ended.
    pub waived: Vec<Pause>,
    /// The last finished pause of each agent, with `until` set to the time at which it really
    /// ended.
    pub ended: Vec<Pause>,
}

impl Pauses {
    /// Begins or extends the budget pause `due`. Returns false if a person has waived the agent's
    /// pause.
    pub fn add_due(&mut self, due: &Pause) -> bool {
        let is_its = |pause: &Pause| pause.is_of(&due.runtime, &due.agent);
        let is_waived = self.waived.iter().any(|pause| is_its(pause) && pause.holds_at(due.since));
        match self.active.iter_mut().find(|pause| is_its(pause)) {
            Some(pause) if pause.until.is_some() => {
                *pause = Pause { since: pause.since, ..due.clone() }
            }
            Some(_) => {}
            None if is_waived => return false,
            None => self.active.push(due.clone()),
        }
        true
    }

    pub fn lift(&mut self, runtime: &RuntimeId, agent: &str) -> Option<Pause> {
        let lifted = self.active.extract_if(.., |pause| pause.is_of(runtime, agent)).next();
        self.waived.extend(lifted.clone().filter(|pause| pause.until.is_some()));
        lifted
    }
}

impl Base {
    pub fn is_paused(&self, chat: &Chat) -> Result<bool> {
        Ok(self.pauses()?.iter().any(|pause| pause.is_of(&chat.id.runtime, &chat.key().agent)))
    }

    /// The pauses that are currently in force.
    pub fn pauses(&self) -> Result<Vec<Pause>> {
        self.present_and_ended_pauses().map(|(present, _)| present)
    }

    pub fn present_and_ended_pauses(&self) -> Result<(Vec<Pause>, Vec<Pause>)> {
        let stored: Pauses = self.store().value(keys::PAUSES)?.unwrap_or_default();
        let now = self.now();
        let (present, lapsed): (Vec<_>, Vec<_>) =
            stored.active.into_iter().partition(|pause| pause.holds_at(now));
        Ok((present, [lapsed, stored.ended].concat()))
    }
}

/// Whether a pause that began at `since` is dated more than an hour in the future. The clock must
/// have been set back since then, and the pause would otherwise last until the clock caught up.
fn is_dated_in_future(since: Timestamp, now: Timestamp) -> bool {
    warden_core::time::between(now, since) > std::time::Duration::from_secs(3600)
}
