//! The stored state of a runtime's incidents.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use warden_core::policy::Diagnosis;
use warden_core::{Result, RuntimeId, SessionKey, Timestamp};

use super::store::{Changes, Sql, Store};

/// The stored incidents of one runtime, and the diagnoses of its failed chats.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct IncidentLog {
    /// The incidents, keyed by the signature of their failure.
    pub all: BTreeMap<String, Incident>,
    /// The diagnosis of each failed chat, with the time of the failure. A diagnosis does not apply
    /// to a later failure of the same chat.
    pub diagnoses: Vec<(SessionKey, Timestamp, Diagnosis)>,
}

/// A failure that one or more chats share, such as a provider's outage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Incident {
    /// The time of the first failure, or of the first failure after an all-clear that proved wrong.
    pub since: Timestamp,
    /// The affected chats, in the order in which they failed.
    pub chats: Vec<SessionKey>,
    /// The chats that were allowed to retry, and when.
    pub released: Vec<(SessionKey, Timestamp)>,
    /// How many times a chat has failed again after it was allowed to retry. With each relapse, one
    /// more kind of evidence of recovery is no longer trusted.
    pub relapses: u32,
    /// The providers whose failed chats have already been named in an alert.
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
