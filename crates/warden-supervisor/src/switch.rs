//! Changing an agent's model, once its work is saved.

use std::path::PathBuf;

use warden_core::time::{roughly, to_the_second};
use warden_core::{Activity, Error, ErrorKind, Models, Result, RuntimeId, SessionKey, Slot};
use warden_host::blocking;

use crate::chat::{Chat, Subject};
use crate::{Checkpoint, Record, Supervisor};

/// What a change of model did, or would do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Switch {
    /// The model before. If it is the new one, nothing was done.
    pub from: Option<String>,
    /// The agent's fallbacks afterwards.
    pub fallbacks: Vec<String>,
    /// The copy that was kept of the old config.
    pub backup: Option<PathBuf>,
    /// The chats that were saved first.
    pub checkpoints: Vec<Checkpoint>,
    /// The chats that keep a model of their own, and that model.
    pub overrides: Vec<(SessionKey, String)>,
    /// Whether the gateway had to be restarted for it.
    pub restarted: bool,
    /// What went wrong without stopping the change.
    pub warnings: Vec<Error>,
    active: Vec<SessionKey>,
}

impl Switch {
    fn stop_unless(&self, force: bool) -> Result<()> {
        let stays = |fault: &Error| {
            Error::new(fault.kind(), format!("the model stays, as the handoff failed: {fault}"))
        };
        self.warnings.first().filter(|_| !force).map(stays).map_or(Ok(()), Err)
    }
}

impl Supervisor {
    pub(crate) async fn with_models<T: Send + 'static>(
        &self,
        runtime: &RuntimeId,
        work: impl FnOnce(&dyn Models) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let runtime = self.runtime(runtime)?.clone();
        blocking(move || {
            work(runtime.models().ok_or_else(|| Error::unsupported("change a model"))?)
        })
        .await
    }

    /// What [`switch_model`](Self::switch_model) starts from, or why it would not. It changes nothing.
    pub async fn plan_switch(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        model: &str,
        force: bool,
    ) -> Result<Switch> {
        if model.is_empty() || model.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(Error::new(ErrorKind::Invalid, format!("{model:?} is no name of a model")));
        }
        let (name, new) = (agent.to_owned(), model.to_owned());
        let chain = self.with_models(runtime, move |models| {
            models.check_name(&new).and_then(|()| models.chain(&name))
        });
        let from = chain.await?.into_iter().next();
        let (mut switch, has_chats) = self.chats_before(runtime, agent, from, model).await?;
        if switch.from.as_deref() != Some(model) && !has_chats && !force {
            let none = Error::new(ErrorKind::NotFound, format!("no chat of {agent} was found"));
            switch.warnings.push(none.remedy("If it has none yet, add --force"));
        }
        switch.stop_unless(force).map(|()| switch)
    }

    /// The chats that a change `from` one model to `model` concerns, and whether the agent has any.
    pub(crate) async fn chats_before(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        from: Option<String>,
        model: &str,
    ) -> Result<(Switch, bool)> {
        let mut switch = Switch { from, ..Switch::default() };
        let mut chats = self.runtime(runtime)?.list_sessions().await?.sessions;
        chats.retain(|chat| chat.key.agent == agent);
        if switch.from.as_deref() != Some(model) {
            (switch.active, switch.warnings) = self.active_chats(runtime, agent, None).await?;
        }
        let has_chats = !chats.is_empty();
        let overrides = chats.into_iter().filter_map(|chat| Some((chat.key, chat.model_override?)));
        switch.overrides = overrides.filter(|(_, own)| own != model).collect();
        Ok((switch, has_chats))
    }

    /// Checkpoints those chats, and fails if the model must not change.
    pub(crate) async fn save_before(
        &self,
        runtime: &RuntimeId,
        switch: &mut Switch,
        why: &str,
        force: bool,
    ) -> Result<()> {
        for result in self.checkpoint(runtime, &switch.active, why).await? {
            switch.checkpoints.extend(result.map_err(|fault| switch.warnings.push(fault)));
        }
        for busy in switch.checkpoints.iter().filter(|made| made.is_mid_turn && !force) {
            let (chat, waited) = (&busy.state.key.channel, roughly(self.settings().handoff_wait));
            let cause = format!("a turn in {chat} still runs after {waited}");
            switch.warnings.push(Error::new(ErrorKind::Busy, cause));
        }
        switch.stop_unless(force)
    }

    /// Checkpoints every active chat of `agent`, makes `model` its first, and tells the chats.
    ///
    /// If a checkpoint fails or a turn will not end, the model stays, unless `force` is given.
    pub async fn switch_model(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        model: &str,
        force: bool,
    ) -> Result<Switch> {
        self.ensure_may_act()?;
        let mut switch = self.plan_switch(runtime, agent, model, force).await?;
        if switch.from.as_deref() == Some(model) {
            return Ok(switch);
        }
        let advise = |error: Error| match error.kind() {
            ErrorKind::Busy => error.remedy("Try again later, or add --force"),
            _ => error,
        };
        self.save_before(runtime, &mut switch, "model-switch", force).await.map_err(advise)?;

        let (name, new, latch) =
            (agent.to_owned(), model.to_owned(), self.latch(&**self.runtime(runtime)?, "models"));
        let change = self.with_models(runtime, move |models| {
            let _alone = latch.take()?;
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
        (switch.backup, switch.fallbacks, needs_restart) = change.await?;
        if needs_restart {
            let restarted = self.restart_for_models(runtime).await;
            switch.restarted = restarted.map_err(|fault| switch.warnings.push(fault)) == Ok(true);
        }
        let faults = self.announce(runtime, (agent, model), "manual", &switch).await;
        switch.warnings.extend(faults);
        Ok(switch)
    }

    /// Returns whether it was running. One that is down reads the new config when it starts.
    pub(crate) async fn restart_for_models(&self, runtime: &RuntimeId) -> Result<bool> {
        match self.runtime(runtime)?.restart_gateway().await {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::Unavailable => Ok(false),
            Err(error) => {
                let cause =
                    format!("the chats keep the old model until the gateway is restarted: {error}");
                Err(Error::new(error.kind(), cause))
            }
        }
    }

    /// Tells the history and the chats of the change, and returns what went wrong.
    pub(crate) async fn announce(
        &self,
        runtime: &RuntimeId,
        (agent, model): (&str, &str),
        reason: &str,
        switch: &Switch,
    ) -> Vec<Error> {
        let (now, from) = (self.now(), switch.from.as_deref().unwrap_or("the default"));
        let (about, change) = (Subject::Agent(runtime, agent), format!("from {from} to {model}"));
        let record = Record::new(now, about, "model-switch", reason, &change);
        tracing::info!("MODEL-SWITCH complete agent={agent} {}", record.evidence);
        let mut faults =
            Vec::from_iter(self.store().commit(|changes| changes.record(&record)).err());

        let notice =
            format!("At {} your model was changed from {from} to {model}.", to_the_second(now));
        let (mut all_hooked, is_new_provider) =
            (true, from.split('/').next() != model.split('/').next());
        for key in
            switch.active.iter().filter(|key| !switch.overrides.iter().any(|(own, _)| own == *key))
        {
            let checkpoint = switch.checkpoints.iter().find(|made| made.state.key == *key).cloned();
            match async {
                self.chat(runtime, key)?.tell(checkpoint, notice.clone(), is_new_provider).await
            }
            .await
            {
                Ok(hooked) => all_hooked &= hooked,
                Err(fault) => faults.push(fault),
            }
        }
        faults.extend(self.drain_all().await.err());
        if !all_hooked {
            let cause = "no hook or plugin is installed, so a chat learns of its new model only if it can be woken";
            faults.push(
                Error::new(ErrorKind::NotFound, cause).remedy("Run `session-warden install`"),
            );
        }
        faults
    }
}

impl Chat {
    /// Shows the chat the `notice` and its checkpoint, for the rest of its generation. Returns
    /// whether a hook does that.
    async fn tell(
        &self,
        checkpoint: Option<Checkpoint>,
        notice: String,
        is_new_provider: bool,
    ) -> Result<bool> {
        let _lock = self.lock_soon().await?;
        let state = self.runtime.read_state(self.key()).await?;
        self.off_thread(move |chat| {
            let (layout, mut lineage) = (chat.layout()?, chat.follow(&state)?);
            let memory = chat.runtime.memory().filter(|_| layout.hooked);
            let saved =
                checkpoint.filter(|made| made.state.mark.generation == state.mark.generation);
            // A backend's earlier session can be resumed, with its old system prompt and none of the turns since.
            let missed = saved
                .iter()
                .filter(|_| is_new_provider)
                .map(|made| format!("\n\n{}", made.handoff.render(layout.budget)));
            let news = missed.fold(notice.clone(), |news, missed| news + &missed);
            memory.map(|memory| memory.announce(chat.key(), &news)).transpose()?;
            // Without a checkpoint it keeps what it had, but an earlier notice must go.
            let Some(mut handoff) =
                saved.map(|made| made.handoff).or(chat.carried(&state.mark.generation)?)
            else {
                memory
                    .map(|memory| memory.publish(chat.key(), Slot::Current, Some(&notice)))
                    .transpose()?;
                return Ok(layout.hooked);
            };
            handoff.notice = Some(notice);
            chat.publish(&layout, Slot::Current, Some(&handoff))?;
            lineage.owes_briefing = !layout.hooked && chat.is_recent(&state);
            chat.store().commit(|changes| {
                changes.set_lineage(&chat.id, &lineage)?;
                changes.set_carried(&chat.id, Some(&handoff))
            })?;
            if lineage.owes_briefing && state.activity == Activity::Idle {
                chat.queue_briefing(&state, &mut lineage)?;
            }
            Ok(layout.hooked)
        })
        .await
    }
}
