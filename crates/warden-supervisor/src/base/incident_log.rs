//! The stored state of a runtime's incidents.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warden_core::policy::Diagnosis;
use warden_core::{Result, RuntimeId, SessionKey, Timestamp};

use super::store::{Changes, Sql, Store};

/// What is known about one runtime's failures.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IncidentLog {
    /// By the signature of their failure.
    pub all: BTreeMap<String, Incident>,
    /// Each holds for the chat's failure at that time, and for no later one.
    pub diagnoses: Vec<(SessionKey, Timestamp, Diagnosis)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Incident {
    /// Its first failure, or the first after a false all-clear.
    pub since: Timestamp,
    /// Its chats, in the order in which they failed.
    pub chats: Vec<SessionKey>,
    /// The chats that were let go for a retry, and when.
    pub released: Vec<(SessionKey, Timestamp)>,
    /// How often a released chat has failed again. Each time, one more sort of evidence is distrusted.
    pub relapses: u32,
    /// The providers whose chats an alert has named.
    pub told_of: BTreeSet<String>,
    pub cleared_at: Option<Timestamp>,
}

impl IncidentLog {
    /// The diagnosis of the failure that `chat` had at `failed_at`.
    pub fn diagnosis(&self, chat: &SessionKey, failed_at: Timestamp) -> Diagnosis {
        let own = self.diagnoses.iter().find(|(key, at, _)| key == chat && *at == failed_at);
        own.map(|(.., diagnosis)| *diagnosis).unwrap_or_default()
    }
}

impl IncidentLog {
    pub fn load(store: &Store, runtime: &RuntimeId) -> Result<Self> {
        Ok(store.value(&format!("incidents {runtime}"))?.unwrap_or_default())
    }

    pub fn save(&self, changes: &Changes<'_>, runtime: &RuntimeId) -> Sql {
        changes.set_value(&format!("incidents {runtime}"), self)
    }
}
