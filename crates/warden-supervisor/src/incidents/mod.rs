//! Failures whose cause may lie outside the session. A cause that chats share is one incident: it
//! gets one alert, then one all-clear, and then the chats are retried.
//!
//! Each survey reviews a runtime's failed chats together, without acting. A pass then
//! stores the result, tells of it, and makes the probes that it calls for.

mod probes;
mod review;
mod telling;

use std::collections::{BTreeMap, BTreeSet};

pub use review::Review;
use serde::{Deserialize, Serialize};
pub use telling::names;
use warden_core::policy::Diagnosis;
use warden_core::{Failure, Result, RuntimeId, SessionKey, Timestamp};
use warden_extract::redact;

use crate::Supervisor;

/// How and when a chat's last turn failed.
#[derive(Clone, Debug)]
pub struct Failed {
    pub failure: Failure,
    pub at: Timestamp,
}

impl Failed {
    pub fn new(failure: &Failure, at: Timestamp) -> Self {
        let mut failure = failure.clone();
        failure.message = redact(&failure.message).into_owned();
        Self { failure, at }
    }
}

/// What is known about one runtime's failures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Incidents {
    /// By the signature of their failure.
    all: BTreeMap<String, Incident>,
    /// Each holds for the chat's failure at that time, and for no later one.
    diagnoses: Vec<(SessionKey, Timestamp, Diagnosis)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Incident {
    /// Its first failure, or the first after a false all-clear.
    since: Timestamp,
    /// Its chats, in the order in which they failed.
    chats: Vec<SessionKey>,
    /// The chats that were let go for a retry, and when.
    released: Vec<(SessionKey, Timestamp)>,
    /// How often a released chat has failed again. Each time, one more sort of evidence is distrusted.
    relapses: u32,
    /// The providers whose chats an alert has named.
    told_of: BTreeSet<String>,
    cleared_at: Option<Timestamp>,
}

impl Incidents {
    pub fn diagnosis(&self, chat: &SessionKey, failed: &Failed) -> Diagnosis {
        let own = self.diagnoses.iter().find(|(key, at, _)| key == chat && *at == failed.at);
        own.map(|(.., diagnosis)| *diagnosis).unwrap_or_default()
    }
}

fn fact(runtime: &RuntimeId) -> String {
    format!("incidents {runtime}")
}

impl Supervisor {
    pub(crate) fn incidents(&self, runtime: &RuntimeId) -> Result<Incidents> {
        Ok(self.store().fact(&fact(runtime))?.unwrap_or_default())
    }

    /// Raises the alerts of `review`, and then stores it. A crash between the two repeats no alert.
    pub(crate) fn adopt_review(&self, review: &Review) -> Result<()> {
        review.news.iter().try_for_each(|news| self.tell_news(&review.runtime, news))?;
        if review.incidents != self.incidents(&review.runtime)? {
            let name = fact(&review.runtime);
            self.store().commit(|changes| changes.set_fact(&name, &review.incidents))?;
        }
        Ok(())
    }
}
