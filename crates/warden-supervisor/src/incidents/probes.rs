//! Probes: tiny calls that show whether a model works without any chat's history.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::time::{apart, between};
use warden_core::{Probe, Result, RuntimeId, SessionKey, Timestamp};

use crate::asking::OF_PROBES;
use crate::chat::Chat;
use crate::{Deed, Record, Supervisor};

/// A model as one agent reaches it. Agents can have logins of their own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AgentModel {
    pub agent: String,
    pub model: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Answered,
    Failed,
    /// The runtime has no probe, or the day's probes are used up.
    Impossible,
}

/// The last probe of one model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probed {
    pub of: AgentModel,
    pub at: Timestamp,
    pub outcome: Outcome,
}

fn fact(runtime: &RuntimeId) -> String {
    format!("probes {runtime}")
}

impl Supervisor {
    pub(super) fn last_probes(&self, runtime: &RuntimeId) -> Result<Vec<Probed>> {
        let mut all: Vec<Probed> = self.store().fact(&fact(runtime))?.unwrap_or_default();
        // One that lies ahead was made by a clock since set back.
        all.retain(|probed| between(self.now(), probed.at).is_zero());
        Ok(all)
    }

    /// Probes each model through the chat that is named with it, unless another task is doing so.
    pub(crate) async fn probe(
        &self,
        runtime: &RuntimeId,
        due: &[(AgentModel, SessionKey)],
    ) -> Result<()> {
        let Some(_alone) = self.latch(&**self.runtime(runtime)?, "probes").try_take()? else {
            return Ok(());
        };
        for (model, key) in due {
            let chat = self.chat(runtime, key)?;
            let at = self.now();
            let outcome = chat.probe(model).await?;
            let mut all = self.last_probes(runtime)?;
            let is_news = !all
                .iter()
                .any(|old| old.of == *model && old.outcome == outcome && apart(old.at, at) < HOUR);
            all.retain(|old| old.of != *model && apart(old.at, at) < HOUR * 24);
            all.push(Probed { of: model.clone(), at, outcome });
            let evidence = match outcome {
                Outcome::Answered => Some(("answered", "answered")),
                Outcome::Failed => Some(("failed", "did not answer")),
                Outcome::Impossible => None,
            };
            self.store().commit(|changes| {
                if let Some((reason, did)) = evidence.filter(|_| is_news) {
                    let evidence =
                        format!("{} {did} a call with no history and no tools", model.model);
                    changes.record(&Record::new(at, Some(&chat.id), "probe", reason, &evidence))?;
                }
                changes.set_fact(&fact(runtime), &all)
            })?;
        }
        Ok(())
    }
}

const HOUR: Duration = Duration::from_secs(3600);

impl Chat {
    async fn probe(&self, model: &AgentModel) -> Result<Outcome> {
        let may_probe =
            !self.is_vetoed(Deed::Probe, &format!("to see whether {} works", model.model));
        let Some(control) = self.runtime.control().filter(|_| may_probe) else {
            return Ok(Outcome::Impossible);
        };
        let (subject, now) = (format!("{OF_PROBES}{self}"), self.supervisor.now());
        let cap = self.supervisor.settings().probe_daily_cap;
        let Some(call) =
            self.store().commit(|changes| changes.start_model_call(&subject, cap, now))?
        else {
            return Ok(Outcome::Impossible);
        };
        match control.probe(self.key()).await {
            Ok(Probe::Answered(usage)) => {
                self.store().note(|changes| changes.meter_model_call(call, &usage))?;
                Ok(Outcome::Answered)
            }
            Ok(_) => Ok(Outcome::Failed),
            Err(error) => {
                tracing::debug!("PROBE skipped {self}: {error}");
                self.store().note(|changes| changes.forget_model_call(call))?;
                Ok(Outcome::Impossible)
            }
        }
    }
}
