//! Changes an agent's model, after saving the work of its chats.

mod notifying;
mod rate_guard;

use std::path::PathBuf;
use std::sync::Arc;

use warden_core::text::unique_name;
use warden_core::time::{roughly, to_the_second};
use warden_core::{Error, ErrorKind, Models, Result, RuntimeId, SessionKey};
use warden_host::blocking;

use crate::alerts::Alerts;
use crate::base::store::ActionKind;
use crate::base::{Base, Record, Subject};
use crate::gateways::Gateways;
use crate::maintenance::{Checkpoint, Maintenance};
use crate::memory::MemoryFiles;
use crate::pages::Pages;
use crate::wakes::Wakes;

pub use self::rate_guard::{Demotion, Guarded, RateGuard, RateLimits};

/// The reason that is recorded when a gateway is restarted to load new models.
pub const NEW_MODELS: &str = "the chats of the gateway needed it to take up new models";

/// What a change of model did, or would do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Switch {
    /// The agent's previous model. If it is already the requested model, nothing was done.
    pub from: Option<String>,
    /// The agent's fallback models after the change.
    pub fallbacks: Vec<String>,
    /// The backup of the config from before the change.
    pub backup: Option<PathBuf>,
    /// The checkpoints that were made of the agent's chats before the change.
    pub checkpoints: Vec<Checkpoint>,
    /// The chats that override the agent's model and so keep their own, each with that model.
    pub overrides: Vec<(SessionKey, String)>,
    /// Whether the gateway was restarted to apply the change.
    pub restarted: bool,
    /// Errors that did not prevent the change.
    pub warnings: Vec<Error>,
    active: Vec<SessionKey>,
}

impl Switch {
    /// Turns the first warning into an error that stops the change, unless `force` is set.
    fn stop_unless(&self, force: bool) -> Result<()> {
        let stays = |fault: &Error| {
            Error::new(
                fault.kind(),
                format!("the model was not changed, because the handoff failed: {fault}"),
            )
        };
        self.warnings.first().filter(|_| !force).map(stays).map_or(Ok(()), Err)
    }
}

/// The journal entry for an agent's last change of model. It lets an interrupted change be
/// finished, and recorded in the history only once.
#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Change {
    from: Option<String>,
    to: String,
    /// Whether the gateway's restart, or the notice to the chats, may still be outstanding.
    is_owed: bool,
    is_recorded: bool,
}

impl Change {
    fn store_key(runtime: &RuntimeId, agent: &str) -> String {
        format!("model change {}", Subject::Agent(runtime, agent).name())
    }
}

/// Changes agents' models, on request or at a provider's limit.
#[derive(Clone)]
pub struct Switcher {
    pub base: Arc<Base>,
    pub alerts: Arc<Alerts>,
    pub pages: Arc<Pages>,
    pub gateways: Arc<Gateways>,
    pub memory: Arc<MemoryFiles>,
    pub wakes: Arc<Wakes>,
    pub maintenance: Arc<Maintenance>,
}

impl Switcher {
    async fn with_models<T: Send + 'static>(
        &self,
        runtime: &RuntimeId,
        work: impl FnOnce(&dyn Models) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let runtime = self.base.runtime(runtime)?.clone();
        blocking(move || {
            work(runtime.models().ok_or_else(|| Error::unsupported("change a model"))?)
        })
        .await
    }

    /// Checks that the agent's model can be changed, and finds the affected chats, without changing
    /// anything. Implements `Supervisor::plan_switch`.
    pub async fn plan_switch(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        model: &str,
        force: bool,
    ) -> Result<Switch> {
        if model.is_empty() || model.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("{model:?} is not a valid model name"),
            ));
        }
        let name = agent.to_owned();
        let new = model.to_owned();
        let chain = self.with_models(runtime, move |models| {
            models.check_name(&new).and_then(|()| models.chain(&name))
        });
        let from = chain.await?.into_iter().next();
        let (mut switch, has_chats) = self.draft_switch(runtime, agent, from, model).await?;
        if switch.from.as_deref() != Some(model) && !has_chats && !force {
            let none = Error::new(ErrorKind::NotFound, format!("no chat of {agent} was found"));
            switch.warnings.push(none.remedy("If it has none yet, add --force"));
        }
        switch.stop_unless(force).map(|()| switch)
    }

    /// Starts a `Switch` that lists the chats affected by changing the agent's model from `from` to
    /// `model`. Also returns whether the agent has any chats.
    async fn draft_switch(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        from: Option<String>,
        model: &str,
    ) -> Result<(Switch, bool)> {
        let mut switch = Switch { from, ..Switch::default() };
        let mut chats = self.base.runtime(runtime)?.list_sessions().await?.sessions;
        chats.retain(|chat| chat.key.agent == agent);
        if switch.from.as_deref() != Some(model) {
            let active = self.maintenance.active_chats(runtime, agent, None).await?;
            switch.active = active.sessions;
            switch.warnings = active.faults;
        }
        let has_chats = !chats.is_empty();
        let overrides = chats.into_iter().filter_map(|chat| Some((chat.key, chat.model_override?)));
        switch.overrides = overrides.filter(|(_, own)| own != model).collect();
        Ok((switch, has_chats))
    }

    /// Checkpoints the active chats of `switch`. Unless `force` is set, fails if a chat could not
    /// be read or saved, or is still in a turn.
    async fn save_before(
        &self,
        runtime: &RuntimeId,
        switch: &mut Switch,
        why: &str,
        force: bool,
    ) -> Result<()> {
        for result in self.maintenance.checkpoint(runtime, &switch.active, why).await? {
            switch.checkpoints.extend(result.map_err(|fault| switch.warnings.push(fault)));
        }
        for busy in switch.checkpoints.iter().filter(|made| made.is_mid_turn && !force) {
            let chat = &busy.state.key.channel;
            let waited = roughly(self.base.settings().handoff_wait);
            let cause = format!("a turn in {chat} still runs after {waited}");
            switch.warnings.push(Error::new(ErrorKind::Busy, cause));
        }
        switch.stop_unless(force)
    }

    /// Checkpoints the agent's chats, makes `model` its first model, and notifies the chats.
    /// Implements `Supervisor::switch_model`.
    pub async fn switch_model(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        model: &str,
        force: bool,
    ) -> Result<Switch> {
        self.base.ensure_may_act()?;
        let busy = || Error::new(ErrorKind::Busy, "another change of its model is under way");
        let name = unique_name(&Change::store_key(runtime, agent));
        let _alone = self.base.lock(name).try_take()?.ok_or_else(busy)?;
        let mut switch = self.plan_switch(runtime, agent, model, force).await?;
        let mut change = Change {
            from: switch.from.clone(),
            to: model.into(),
            is_owed: true,
            is_recorded: false,
        };
        let store_key = Change::store_key(runtime, agent);
        if switch.from.as_deref() == Some(model) {
            let begun = self.base.store().value::<Change>(&store_key)?;
            let Some(begun) = begun.filter(|begun| begun.is_owed && begun.to == model) else {
                return Ok(switch);
            };
            switch = self.draft_switch(runtime, agent, begun.from.clone(), model).await?.0;
            change = begun;
        }
        let advise = |error: Error| match error.kind() {
            ErrorKind::Busy => error.remedy("Try again later, or add --force"),
            _ => error,
        };
        self.save_before(runtime, &mut switch, "model-switch", force).await.map_err(advise)?;
        self.base.store().commit(|changes| changes.set_value(&store_key, &change))?;

        let name = agent.to_owned();
        let new = model.to_owned();
        let lock = self.base.runtime_lock(&**self.base.runtime(runtime)?, "models");
        let written = self.with_models(runtime, move |models| {
            let _alone = lock.take()?;
            let others = models.chain(&name)?.into_iter().filter(|old| *old != new);
            let backup = models
                .set_chain(&name, &[new.clone()].into_iter().chain(others).collect::<Vec<_>>())?;
            Ok((
                backup,
                models.chain(&name)?.into_iter().skip(1).collect(),
                models.needs_restart(&name),
            ))
        });
        let needs_restart;
        (switch.backup, switch.fallbacks, needs_restart) = written.await?;
        let mut is_over = true;
        if needs_restart {
            let restarted = self.restart_for_models(runtime).await;
            is_over = restarted.is_ok();
            switch.restarted = restarted.map_err(|fault| switch.warnings.push(fault)) == Ok(true);
        }
        let faults = self.announce(runtime, (agent, model), "manual", &switch).await;
        let done = Change { is_owed: false, is_recorded: true, ..change };
        is_over &=
            !faults.iter().any(|fault| matches!(fault.kind(), ErrorKind::Io | ErrorKind::Busy));
        switch.warnings.extend(faults);
        is_over
            .then(|| self.base.store().commit(|changes| changes.set_value(&store_key, &done)))
            .transpose()?;
        Ok(switch)
    }

    /// Restarts the gateway so that it loads the new models, and returns whether it was running. A
    /// gateway that is down reads the new config when it starts.
    async fn restart_for_models(&self, runtime: &RuntimeId) -> Result<bool> {
        match self.base.runtime(runtime)?.restart_gateway().await {
            Ok(()) => {
                self.gateways.note_restart(runtime)?;
                let mut record =
                    Record::new(self.base.now(), None, ActionKind::Restart, "models", NEW_MODELS);
                record.runtime = Some(runtime.to_string());
                self.base.store().commit(|changes| changes.record(&record)).map(|()| true)
            }
            Err(error) if error.kind() == ErrorKind::Unavailable => Ok(false),
            Err(error) => {
                let cause =
                    format!("the chats keep the old model until the gateway is restarted: {error}");
                Err(Error::new(error.kind(), cause))
            }
        }
    }

    /// Clears the agent's `Change` entry before the rate guard changes its chain, so that the new
    /// change gets recorded in the history. The rate guard journals its progress separately.
    fn begin_change(&self, runtime: &RuntimeId, agent: &str) -> Result<()> {
        let store_key = Change::store_key(runtime, agent);
        self.base.store().commit(|changes| changes.set_value(&store_key, &Change::default()))
    }

    fn record_change(&self, runtime: &RuntimeId, agent: &str, record: &Record) -> Result<()> {
        let store_key = Change::store_key(runtime, agent);
        let change = self.base.store().value::<Change>(&store_key)?.unwrap_or_default();
        if change.is_recorded {
            return Ok(());
        }
        self.base.store().commit(|changes| {
            changes.record(record)?;
            changes.set_value(&store_key, &Change { is_recorded: true, ..change })
        })
    }

    /// Records the change of model in the history, and notifies the affected chats. Returns the
    /// errors that occurred.
    async fn announce(
        &self,
        runtime: &RuntimeId,
        (agent, model): (&str, &str),
        reason: &str,
        switch: &Switch,
    ) -> Vec<Error> {
        let now = self.base.now();
        let from = switch.from.as_deref().unwrap_or("the default");
        let about = Subject::Agent(runtime, agent);
        let change = format!("from {from} to {model}");
        let record = Record::new(now, about, ActionKind::ModelSwitch, reason, &change);
        tracing::info!("MODEL-SWITCH complete agent={agent} {}", record.evidence);
        let mut faults = Vec::from_iter(self.record_change(runtime, agent, &record).err());
        // If no pass has run yet, a later jump of the clock would go unseen and expire the wakes.
        faults.extend(self.base.note_the_time(None).err());

        let notice =
            format!("At {} your model was changed from {from} to {model}.", to_the_second(now));
        let mut all_hooked = true;
        let is_new_provider = from.split('/').next() != model.split('/').next();
        for key in
            switch.active.iter().filter(|key| !switch.overrides.iter().any(|(own, _)| own == *key))
        {
            let checkpoint = switch.checkpoints.iter().find(|made| made.state.key == *key).cloned();
            match async {
                self.notify_chat(
                    &self.base.chat(runtime, key)?,
                    checkpoint,
                    notice.clone(),
                    is_new_provider,
                )
                .await
            }
            .await
            {
                Ok(hooked) => all_hooked &= hooked,
                Err(fault) => faults.push(fault),
            }
        }
        let flushed = async {
            self.wakes.flush().await?;
            self.alerts.flush().await?;
            self.pages.flush().await
        };
        faults.extend(flushed.await.err());
        if !all_hooked {
            let cause = "no hook or plugin is installed, so a chat learns of its new model only if it can be woken";
            faults.push(
                Error::new(ErrorKind::NotFound, cause).remedy("Run `session-warden install`"),
            );
        }
        faults
    }
}
