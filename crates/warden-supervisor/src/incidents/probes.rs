//! Probes: tiny calls without any chat's history, which show whether a model works.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::time::{apart, between};
use warden_core::{Probe, Result, RuntimeId, SessionKey, Timestamp};

use super::Incidents;
use crate::base::store::{ActionKind, PROBE_SUBJECT_PREFIX};
use crate::base::{Chat, Deed, Record};

const HOUR: Duration = Duration::from_secs(3600);

/// A model together with the agent that uses it. Agents can have their own logins, so a model can
/// work for one agent and fail for another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AgentModel {
    pub agent: String,
    pub model: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeOutcome {
    Answered,
    Failed,
    /// No probe was made, for example because the runtime does not support probes or the daily cap
    /// is reached.
    Impossible,
}

/// The time and outcome of the latest probe of one agent's model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probed {
    pub of: AgentModel,
    pub at: Timestamp,
    pub outcome: ProbeOutcome,
}

fn store_key(runtime: &RuntimeId) -> String {
    format!("probes {runtime}")
}

impl Incidents {
    pub(super) fn last_probes(&self, runtime: &RuntimeId) -> Result<Vec<Probed>> {
        let mut all: Vec<Probed> =
            self.base.store().value(&store_key(runtime))?.unwrap_or_default();
        // A probe dated in the future was made before the clock was set back, so it is ignored.
        all.retain(|probed| between(self.base.now(), probed.at).is_zero());
        Ok(all)
    }

    /// Probes each model in `due` through the chat that is paired with it, and stores the outcomes.
    /// Does nothing if another task is already probing this runtime.
    pub async fn probe(&self, runtime: &RuntimeId, due: &[(AgentModel, SessionKey)]) -> Result<()> {
        let Some(_alone) =
            self.base.runtime_lock(&**self.base.runtime(runtime)?, "probes").try_take()?
        else {
            return Ok(());
        };
        for (model, key) in due {
            let chat = self.base.chat(runtime, key)?;
            let at = self.base.now();
            let outcome = self.probe_through(&chat, model).await?;
            let mut all = self.last_probes(runtime)?;
            let is_news = !all
                .iter()
                .any(|old| old.of == *model && old.outcome == outcome && apart(old.at, at) < HOUR);
            all.retain(|old| old.of != *model && apart(old.at, at) < HOUR * 24);
            all.push(Probed { of: model.clone(), at, outcome });
            let evidence = match outcome {
                ProbeOutcome::Answered => Some(("answered", "answered")),
                ProbeOutcome::Failed => Some(("failed", "did not answer")),
                ProbeOutcome::Impossible => None,
            };
            self.base.store().commit(|changes| {
                if let Some((reason, did)) = evidence.filter(|_| is_news) {
                    let evidence =
                        format!("{} {did} a call with no history and no tools", model.model);
                    changes.record(&Record::new(
                        at,
                        Some(&chat.id),
                        ActionKind::Probe,
                        reason,
                        &evidence,
                    ))?;
                }
                changes.set_value(&store_key(runtime), &all)
            })?;
        }
        Ok(())
    }

    async fn probe_through(&self, chat: &Chat, model: &AgentModel) -> Result<ProbeOutcome> {
        let may_probe = !self.base.is_vetoed(
            chat,
            Deed::Probe,
            &format!("to see whether {} works", model.model),
        );
        let Some(control) = chat.runtime.control().filter(|_| may_probe) else {
            return Ok(ProbeOutcome::Impossible);
        };
        let subject = format!("{PROBE_SUBJECT_PREFIX}{chat}");
        let now = self.base.now();
        let cap = self.base.settings().probe_daily_cap;
        let Some(call) =
            self.base.store().commit(|changes| changes.start_model_call(&subject, cap, now))?
        else {
            return Ok(ProbeOutcome::Impossible);
        };
        match control.probe(chat.key()).await {
            Ok(Probe::Answered(usage)) => {
                self.base.store().note(|changes| changes.meter_model_call(call, &usage))?;
                Ok(ProbeOutcome::Answered)
            }
            Ok(_) => Ok(ProbeOutcome::Failed),
            Err(error) => {
                tracing::debug!("PROBE skipped {chat}: {error}");
                self.base.store().note(|changes| changes.forget_model_call(call))?;
                Ok(ProbeOutcome::Impossible)
            }
        }
    }
}
