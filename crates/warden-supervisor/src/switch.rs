//! Changing an agent's model, once its work is saved.

use std::path::PathBuf;

use warden_core::time::{roughly, to_the_second};
use warden_core::{Activity, Error, ErrorKind, Models, Result, RuntimeId, SessionKey, Slot};
use warden_host::blocking;

use crate::chat::Chat;
use crate::{Checkpoint, Record, Supervisor};

/// What a change of model did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Switch {
    /// The model before. If it is the new one, nothing was done.
    pub from: Option<String>,
    /// The copy that was kept of the old config.
    pub backup: Option<PathBuf>,
    /// The chats that were saved first.
    pub checkpoints: Vec<Checkpoint>,
    /// The chats that keep a model of their own, and that model.
    pub overrides: Vec<(SessionKey, String)>,
    /// What went wrong without stopping the change.
    pub warnings: Vec<Error>,
}

impl Supervisor {
    async fn with_models<T: Send + 'static>(
        &self,
        runtime: &RuntimeId,
        work: impl FnOnce(&dyn Models) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (supervisor, runtime) = (self.clone(), self.runtime(runtime)?.clone());
        blocking(move || {
            let models = runtime.models().ok_or_else(|| Error::unsupported("change a model"))?;
            let _alone = (!supervisor.store().is_read_only())
                .then(|| supervisor.latch(&*runtime, "models").take());
            _alone.transpose().and_then(|_held| work(models))
        })
        .await
    }

    /// What [`switch_model`](Self::switch_model) would start from. It changes nothing.
    pub async fn plan_switch(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        model: &str,
    ) -> Result<Switch> {
        if model.is_empty() || model.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(Error::new(ErrorKind::Invalid, format!("{model:?} is no name of a model")));
        }
        let (name, new) = (agent.to_owned(), model.to_owned());
        let chain = self.with_models(runtime, move |models| {
            models.check_name(&new).and_then(|()| models.chain(&name))
        });
        let from = chain.await?.into_iter().next();
        let chats = self.runtime(runtime)?.list_sessions().await?.sessions.into_iter();
        let overrides = chats
            .filter(|chat| chat.key.agent == agent)
            .filter_map(|chat| Some((chat.key, chat.model_override.filter(|own| own != model)?)));
        Ok(Switch { from, overrides: overrides.collect(), ..Switch::default() })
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
        let mut switch = self.plan_switch(runtime, agent, model).await?;
        if switch.from.as_deref() == Some(model) {
            return Ok(switch);
        }
        match self.checkpoint_for_switch(runtime, agent, force).await {
            Ok(checkpoints) => switch.checkpoints = checkpoints,
            Err(error) if force => switch.warnings.push(error),
            Err(error) => {
                return Err(Error::new(
                    error.kind(),
                    format!("the model stays, as the handoff failed: {error}"),
                ));
            }
        }
        let (name, new) = (agent.to_owned(), model.to_owned());
        let change = self.with_models(runtime, move |models| {
            let others = models.chain(&name)?.into_iter().filter(|old| *old != new);
            models.set_chain(&name, &[new.clone()].into_iter().chain(others).collect::<Vec<_>>())
        });
        switch.backup = change.await?;

        let (now, from) = (self.now(), switch.from.as_deref().unwrap_or("the default"));
        let mut record =
            Record::new(now, None, "model-switch", "manual", &format!("from {from} to {model}"));
        (record.runtime, record.agent) = (Some(runtime.to_string()), Some(agent.to_owned()));
        tracing::info!("MODEL-SWITCH complete agent={agent} {}", record.evidence);
        let mut afterwards = vec![self.store().commit(|changes| changes.record(&record))];
        let notice =
            format!("At {} your model was changed from {from} to {model}.", to_the_second(now));
        for checkpoint in
            switch.checkpoints.iter().filter(|made| made.state.model_override.is_none())
        {
            afterwards
                .push(self.chat(runtime, &checkpoint.state.key)?.tell(checkpoint, &notice).await);
        }
        afterwards.push(self.drain_all().await);
        switch.warnings.extend(afterwards.into_iter().filter_map(Result::err));
        Ok(switch)
    }

    async fn checkpoint_for_switch(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        force: bool,
    ) -> Result<Vec<Checkpoint>> {
        let sessions = self.active_chats(runtime, agent, None).await?;
        let listed = self.runtime(runtime)?.list_sessions().await?.sessions;
        if !listed.iter().any(|chat| chat.key.agent == agent) {
            let error = Error::new(ErrorKind::NotFound, format!("no chat of {agent} was found"));
            return Err(error.remedy("If it has none yet, add --force"));
        }
        let checkpoints = self.checkpoint(runtime, &sessions, "model-switch").await?;
        match checkpoints.iter().find(|checkpoint| checkpoint.is_mid_turn && !force) {
            None => Ok(checkpoints),
            Some(busy) => {
                let (chat, waited) =
                    (&busy.state.key.channel, roughly(self.settings().handoff_wait));
                let error = Error::new(
                    ErrorKind::Unavailable,
                    format!("a turn in {chat} still runs after {waited}"),
                );
                Err(error.remedy("Try again later, or add --force"))
            }
        }
    }
}

impl Chat {
    /// Shows the chat its checkpoint, under the `notice`, for the rest of its generation.
    async fn tell(&self, checkpoint: &Checkpoint, notice: &str) -> Result<()> {
        let _lock = self.lock_soon().await?;
        let (state, mut handoff) =
            (self.runtime.read_state(self.key()).await?, checkpoint.handoff.clone());
        if state.mark.generation != checkpoint.state.mark.generation {
            return Ok(());
        }
        handoff.notice = Some(notice.to_owned());
        self.off_thread(move |chat| {
            let (layout, mut lineage) = (chat.layout()?, chat.follow(&state)?);
            chat.publish(&layout, Slot::Current, Some(&handoff))?;
            lineage.owes_briefing = !layout.hooked && chat.is_recent(&state);
            chat.store().commit(|changes| {
                changes.set_lineage(&chat.id, &lineage)?;
                changes.set_carried(&chat.id, Some(&handoff))
            })?;
            match lineage.owes_briefing && state.activity == Activity::Idle {
                true => chat.queue_briefing(&state, &mut lineage),
                false => Ok(()),
            }
        })
        .await
    }
}
