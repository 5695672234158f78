//! Rewrites each agent's chain of models to match the demotions in force. Every step is safe to
//! repeat.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::time::after;
use warden_core::{Error, ErrorKind, Models, Result, Runtime, RuntimeId, SessionKey, Timestamp};
use warden_host::files;

use super::chains::{ModelAndProvider, demoted, restored_chain};
use super::{Demotion, Guarded, RateLimits};
use crate::switcher::{NEW_MODELS, Switcher};

/// How long after a demotion ends we remember the original chain of an agent that has disappeared
/// from its config, so that the chain can be restored if the agent returns.
const MISSING_AGENT_RETENTION: Duration = Duration::from_hours(30 * 24);

/// The rate guard's record of how it changed one agent's chain of models.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MovedChain {
    pub runtime: RuntimeId,
    pub agent: String,
    /// The chain that the user wants, without any demotion.
    own: Vec<ModelAndProvider>,
    was_inherited: bool,
    /// The chain as we last wrote it or found it in the config.
    wrote: Vec<ModelAndProvider>,
    /// The previous chain, kept until the agent's chats have been notified of the change.
    replaces: Option<Vec<ModelAndProvider>>,
    /// Whether the user has chosen another first model despite the limit. The chain is then left as
    /// they set it.
    is_overruled: bool,
    failures: u32,
    #[serde(rename = "rests_until")]
    backoff_until: Option<Timestamp>,
    pub fault: Option<String>,
}

impl MovedChain {
    pub fn is_demoted(&self) -> bool {
        !self.is_overruled && self.wrote != self.own
    }

    /// Updates this record from `current`, the chain that is in the config, which the user may have
    /// edited.
    fn follow(&mut self, current: &[ModelAndProvider]) {
        // Detects a change that was journalled but never written to the config.
        let was_not_made = |before: &mut Vec<ModelAndProvider>| {
            before == current
                || before.first() == current.first() && before.first() != self.wrote.first()
        };
        if let Some(before) = self.replaces.take_if(was_not_made) {
            self.wrote = before;
        }
        let meant = restored_chain(current, &self.wrote, &self.own);
        self.is_overruled |= meant.is_none() && self.is_demoted();
        self.was_inherited &= current == self.wrote;
        self.replaces.take_if(|_| current != self.wrote);
        self.own = meant.unwrap_or(current.to_vec());
        self.wrote = current.to_vec();
    }
}

fn chain_of(models: &dyn Models, agent: &str) -> Result<Vec<ModelAndProvider>> {
    let served = |model: String| (model.clone(), models.provider_of(agent, &model));
    Ok(models.chain(agent)?.into_iter().map(served).collect())
}

fn first(chain: &[ModelAndProvider]) -> Option<String> {
    chain.first().map(|(model, _)| model.clone())
}

/// The state of one run of the rate guard, while it updates the chains of one runtime.
pub struct Mover<'a> {
    pub switcher: &'a Switcher,
    pub runtime: &'a Arc<dyn Runtime>,
    pub limits: &'a mut RateLimits,
    pub done: &'a mut Guarded,
    pub has_backup: bool,
}

impl Mover<'_> {
    pub async fn move_all(&mut self, always_restarts: bool) -> Result<()> {
        let id = self.runtime.id();
        let now = self.switcher.base.now();
        let listed = self.runtime.agents().map(|agents| agents.profiles()).transpose()?;
        let mut agents: Vec<_> =
            listed.into_iter().flatten().map(|profile| profile.agent).collect();
        agents.retain(|agent| self.switcher.base.settings().covers(agent));
        agents.extend(
            self.limits
                .held
                .iter()
                .filter(|held| held.runtime == *id)
                .map(|held| held.agent.clone()),
        );
        agents.sort();
        agents.dedup();
        for agent in agents {
            let Err(fault) = self.move_one(&agent, always_restarts).await else { continue };
            self.done.failed.push((agent.clone(), fault.to_string()));
            if let Some(held) =
                self.limits.held.iter_mut().find(|held| held.runtime == *id && held.agent == agent)
            {
                // Back off, because each attempt can cost a model's summary for each of the agent's
                // chats.
                held.backoff_until =
                    Some(after(now, Duration::from_secs(100 << held.failures.min(5))));
                held.failures += 1;
                held.fault = Some(fault.to_string());
            }
        }
        if self.limits.owed_restarts.contains(id) && !self.done.is_dry {
            self.restart().await?;
        }
        Ok(())
    }

    /// Restarts the gateway so that it loads the new chains. A restart that is held back or fails
    /// stays in `owed_restarts`, and the next run tries it again.
    async fn restart(&mut self) -> Result<()> {
        let id = self.runtime.id();
        let whole_gateway = self.switcher.base.chat_in(self.runtime, &SessionKey::new("", ""));
        if let Some(obstacle) = self.switcher.gateways.claim_restart(&whole_gateway, NEW_MODELS)? {
            self.done.warnings.push(format!("the restart of {id} has to wait, because {obstacle}"));
            return Ok(());
        }
        match self.switcher.restart_for_models(id).await {
            Ok(_) => self.limits.owed_restarts.retain(|owed| owed != id),
            Err(fault) => {
                self.switcher.alerts.report_fault(None, &fault)?;
                self.done.warnings.push(fault.to_string());
            }
        }
        Ok(())
    }

    /// Replaces the stored record of `agent` with `held`, or removes it if `held` is `None`.
    fn note(&mut self, agent: &str, held: Option<&MovedChain>) -> Result<()> {
        self.limits.held.retain(|old| old.runtime != *self.runtime.id() || old.agent != agent);
        self.limits.held.extend(held.cloned());
        self.limits.save(self.switcher, self.done.is_dry)
    }

    async fn move_one(&mut self, agent: &str, always_restarts: bool) -> Result<()> {
        let switcher = self.switcher;
        let id = self.runtime.id();
        let name = agent.to_owned();
        let read = switcher
            .with_models(id, move |models| Ok((chain_of(models, &name)?, models.inherits(&name))));
        let (current, inherits) = match read.await {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                // Keep the agent's record for a while. The agent may only be commented out, or its
                // config may be missing for a moment.
                let is_recent = |ended: &Demotion| {
                    after(ended.since, MISSING_AGENT_RETENTION) > switcher.base.now()
                };
                let is_awaited =
                    !self.limits.active.is_empty() || self.limits.ended.iter().any(is_recent);
                return if is_awaited { Ok(()) } else { self.note(agent, None) };
            }
            read => read?,
        };
        let known = self.limits.held.iter().find(|held| held.runtime == *id && held.agent == agent);
        let mut held = known.cloned().unwrap_or_else(|| MovedChain {
            runtime: id.clone(),
            agent: agent.into(),
            own: current.clone(),
            was_inherited: inherits,
            wrote: current.clone(),
            replaces: None,
            is_overruled: false,
            failures: 0,
            backoff_until: None,
            fault: None,
        });
        held.follow(&current);
        held.was_inherited |= inherits;
        let limited: Vec<_> =
            self.limits.active.iter().map(|limit| limit.provider.clone()).collect();
        let wanted = if held.is_overruled { current.clone() } else { demoted(&held.own, &limited) };
        let is_back = wanted == held.own;
        let stays_known = !is_back || held.is_overruled && !limited.is_empty();
        if wanted == current && held.replaces.is_none() {
            held.backoff_until = None;
            held.fault = None;
            let kept = format!("{agent} keeps the first model that you chose meanwhile");
            self.done.warnings.extend((held.is_overruled && !stays_known).then_some(kept));
            return if known.is_some() {
                self.note(agent, stays_known.then_some(&held))
            } else {
                Ok(())
            };
        }
        self.note(agent, Some(&held))?;
        let backoff =
            held.backoff_until.map(|until| until.duration_since(switcher.base.now()).as_secs());
        if backoff.is_some_and(|seconds| (1..=3600).contains(&seconds)) {
            return Ok(());
        }

        let before = held.replaces.clone().filter(|_| wanted == current).unwrap_or(current.clone());
        let from = first(&before);
        let to = first(&wanted).unwrap_or_default();
        let why = if is_back { "rate-guard-restore" } else { "rate-guard-demote" };
        if !self.done.is_dry {
            let mut switch = switcher.draft_switch(id, agent, from.clone(), &to).await?.0;
            switcher.save_before(id, &mut switch, why, false).await?;
            let untouched = held.clone();
            let owed = self.limits.owed_restarts.len();
            held.replaces = Some(before);
            held.wrote = wanted.clone();
            held.fault = None;
            held.failures = 0;
            held.backoff_until = None;
            let needs_restart =
                self.runtime.models().is_some_and(|models| models.needs_restart(agent));
            self.limits
                .owed_restarts
                .extend((needs_restart || always_restarts).then(|| id.clone()));
            self.limits.changed_at = Some(switcher.base.now());
            self.note(agent, Some(&held))?;
            (wanted != current).then(|| switcher.begin_change(id, agent)).transpose()?;
            if wanted != current
                && let Err(fault) = self.write(&held, current, is_back && held.was_inherited).await
            {
                self.limits.owed_restarts.truncate(owed);
                return self.note(agent, Some(&untouched)).and(Err(fault));
            }
            // Read the first model back, because an agent that inherits its chain gets the
            // runtime's default, which may have changed meanwhile.
            let now_first = self
                .runtime
                .models()
                .and_then(|models| models.chain(agent).ok()?.into_iter().next());
            if let Some(model) = now_first.filter(|model| Some(model) != from.as_ref()) {
                let faults = switcher.announce(id, (agent, &model), why, &switch).await;
                self.done.warnings.extend(faults.iter().map(ToString::to_string));
            }
            held.replaces = None;
            self.note(agent, stays_known.then_some(&held))?;
        }
        if is_back { &mut self.done.restored } else { &mut self.done.demoted }
            .push((agent.into(), to));
        Ok(())
    }

    async fn write(
        &mut self,
        held: &MovedChain,
        expected: Vec<ModelAndProvider>,
        inherits: bool,
    ) -> Result<()> {
        let held = held.clone();
        let lock = self.switcher.base.runtime_lock(&**self.runtime, "models");
        let write = self.switcher.with_models(self.runtime.id(), move |models| {
            let _alone = lock.take()?;
            let chain: Vec<_> = held.wrote.into_iter().map(|(model, _)| model).collect();
            match chain_of(models, &held.agent)? == expected {
                false => {
                    Err(Error::new(ErrorKind::Busy, "its models were changed during the handoff"))
                }
                true if inherits => models.inherit(&held.agent),
                true => models.set_chain(&held.agent, &chain),
            }
        });
        // Keep only the run's first backup, which holds the config as it was before the run.
        let later = write.await?.filter(|_| std::mem::replace(&mut self.has_backup, true));
        later.map_or(Ok(()), |backup| files::remove(&backup).map(drop))
    }
}
