//! The steps of a rotation.

use warden_core::{Activity, Began, Error, ErrorKind, Message, Reset, Result, Slot};
use warden_memory::{Ending, Handoff};

use super::Rotator;
use super::journal::{Rotation, Step};
use crate::archives::{Origin, archive};
use crate::base::Chat;
use crate::handoffs::HandoffTarget;
use crate::reader::{Reading, Tracked};

/// How a rotation continues after one of its steps.
pub enum Flow {
    Next,
    /// The chat's mark has moved, so the reset must wait.
    Moved,
    /// Someone else has reset the chat meanwhile, as when a person asks for a clean slate.
    Overtaken,
    /// The problem has gone away by itself, so the rotation is not needed.
    Needless,
}

impl Rotator {
    async fn save_state(&self, chat: &Chat, rotation: &mut Rotation) -> Result<()> {
        if !self.base.settings().save_state_turn
            || rotation.is_broken()
            || rotation.occasion.dormant
        {
            return Ok(());
        }
        let before = self.judge.look(chat).await?;
        if before.state.mark != rotation.occasion.mark {
            return Ok(());
        }
        self.maintenance.ask_to_save_state(chat, &before).await;
        // Our own turn has moved the mark, so expect the new one. If anyone else has had a turn,
        // the old mark stays and prevents the reset.
        let after = self.judge.look(chat).await?;
        if after.vitals.requests == before.vitals.requests
            && after.state.activity != Activity::Running
        {
            rotation.occasion.mark = after.state.mark;
        }
        Ok(())
    }

    pub(super) async fn run_step(
        &self,
        chat: &Chat,
        step: Step,
        rotation: &mut Rotation,
    ) -> Result<Flow> {
        match step {
            Step::Abort => return self.abort(chat, rotation).await,
            Step::SaveState => self.save_state(chat, rotation).await?,
            Step::Archive => return self.archive_conversation(chat, rotation).await,
            Step::Summarise if rotation.summary.is_none() && !rotation.is_broken() => {
                rotation.summary = Some(
                    self.summarizer
                        .summarise(chat, rotation.session(), &rotation.handoff, &rotation.sources)
                        .await,
                );
            }
            Step::Summarise => {}
            Step::Remember => {
                rotation.summary.iter().for_each(|summary| summary.add_to(&mut rotation.handoff));
                self.write_handoff(chat, rotation, false).await?;
            }
            Step::Reset => return self.reset(chat, rotation).await,
            Step::Sweep => self.sweep(chat, rotation).await?,
            Step::Restart => self.restart_if_set(chat, rotation).await?,
            Step::Recover => self.recover(chat, rotation).await?,
        }
        Ok(Flow::Next)
    }

    async fn archive_conversation(&self, chat: &Chat, rotation: &mut Rotation) -> Result<Flow> {
        let state = chat.runtime.read_state(chat.key()).await?;
        if state.mark != rotation.occasion.mark {
            return Ok(Flow::Moved);
        }
        let begun = rotation.clone();
        let reading = chat.off_thread(self, move |this, chat| {
            let reading = this.reader.read(chat, &state)?;
            this.save_sources(chat, &begun, &reading, &[])?;
            Ok::<_, Error>(reading)
        });
        self.take_in(chat, rotation, reading.await?).await.map(|()| Flow::Next)
    }

    /// Archives the sources of `reading` that have grown since they were `archived`.
    fn save_sources(
        &self,
        chat: &Chat,
        rotation: &Rotation,
        reading: &Reading,
        archived: &[Tracked],
    ) -> Result<()> {
        let grown = reading
            .sources
            .iter()
            .filter(|known| !archived.contains(known))
            .map(|known| &known.source);
        let (Some(folder), Some(history)) = (&rotation.archive, chat.runtime.history()) else {
            return Ok(());
        };
        let origin = Origin {
            folder: rotation.occasion.folder.clone(),
            personal: rotation.occasion.personal,
            ..Origin::of_chat(&chat.id, rotation.session())
        };
        archive::save(folder, origin, &*history, grown)
    }

    /// Builds the rotation's handoff from `reading`, without a model's summary, and notes how far
    /// the sources were read.
    async fn take_in(&self, chat: &Chat, rotation: &mut Rotation, reading: Reading) -> Result<()> {
        let occasion = rotation.occasion.clone();
        let Reading { observed, summary, sources, .. } = reading;
        let generation = occasion.mark.generation;
        let session = occasion.session;
        let basis = HandoffTarget { generation, session, window: occasion.window, is_last: true };
        let build = chat.off_thread(self, move |this, chat| {
            this.handoffs.build(chat, &basis, &observed, occasion.ending)
        });
        let mut handoff = build.await?;
        handoff.last_at = handoff.last_at.or(Some(self.base.now()));
        handoff.full_text_at = rotation.archive.as_ref().map(|archive| archive.join("handoff.md"));
        handoff.archive.clone_from(&rotation.archive);
        rotation.handoff = handoff;
        rotation.prompts = summary.vitals.prompts;
        rotation.sources = sources;
        Ok(())
    }

    /// Writes the rotation's handoff to the memory files. With `show`, which is for a generation
    /// that has begun, it also publishes the handoff to the chat.
    pub(super) async fn write_handoff(
        &self,
        chat: &Chat,
        rotation: &Rotation,
        show: bool,
    ) -> Result<()> {
        let handoff = rotation.handoff.clone();
        let session = rotation.session().to_owned();
        chat.off_thread(self, move |this, chat| {
            let layout = chat.layout()?;
            this.memory.remember(chat, &layout, &handoff, &session)?;
            if show {
                this.memory.publish(chat, &layout, Slot::Current, Some(&handoff))?;
            }
            Ok(())
        })
        .await
    }

    async fn show(&self, chat: &Chat, slot: Slot, handoff: Option<Handoff>) -> Result<()> {
        chat.off_thread(self, move |this, chat| {
            this.memory.publish(chat, &chat.layout()?, slot, handoff.as_ref())
        })
        .await
    }

    /// Withdraws the handoff that was published ahead of the reset, unless the generation that it
    /// was meant for has begun. Returns how the rotation should continue.
    pub(super) async fn unpublish(&self, chat: &Chat, rotation: &Rotation) -> Result<Flow> {
        let state = chat.runtime.read_state(chat.key()).await?;
        let old = &rotation.occasion.mark.generation;
        match (state.mark.generation == *old, state.began) {
            (true, _) => self
                .show(chat, Slot::Current, self.base.carried(chat, old)?)
                .await
                .map(|()| Flow::Moved),
            (false, Began::ByPerson) => chat
                .off_thread(self, |this, chat| this.memory.withdraw(chat, &chat.layout()?))
                .await
                .map(|()| Flow::Overtaken),
            (false, _) => Ok(Flow::Next),
        }
    }

    async fn reset(&self, chat: &Chat, rotation: &mut Rotation) -> Result<Flow> {
        let restarts = chat.control()?.reset_restarts_gateway().await;
        if restarts
            && let Some(obstacle) =
                self.gateways.obstacle_to_restart(chat, &rotation.occasion.finding.evidence)?
        {
            return Err(Error::new(
                ErrorKind::Busy,
                format!("this reset restarts the gateway, and {obstacle}"),
            ));
        }
        if rotation.is_broken() {
            let waiting = chat.control()?.waiting_messages(chat.key()).await?;
            rotation.waiting = waiting.into_iter().map(warden_extract::redact_message).collect();
            self.base.store().commit(|changes| rotation.save(changes))?;
        }
        // Publish the handoff before the reset. A message can start the new generation at once, and
        // a CLI session keeps the handoff that it began with.
        self.show(chat, Slot::Current, Some(rotation.handoff.clone())).await?;
        rotation.may_have_missed = false;
        let answer = chat.control()?.reset(chat.key(), &rotation.occasion.mark).await;
        if matches!(answer, Ok(Reset::Done)) {
            if restarts {
                self.gateways.note_restart(&chat.id.runtime)?;
                self.record_restart(rotation, "the runtime cannot reset a chat without it")?;
            }
            return Ok(Flow::Next);
        }
        // A reset whose reply was lost may have taken effect, or may yet do so, so check the chat's
        // generation.
        match (self.unpublish(chat, rotation).await?, answer) {
            (Flow::Moved, Err(error)) => {
                rotation.may_have_missed = true;
                rotation.reset_timed_out = error.kind() == ErrorKind::Timeout;
                self.base.store().commit(|changes| rotation.save(changes)).and(Err(error))
            }
            (flow, _) => Ok(flow),
        }
    }

    /// After the reset, adds to the archive and the handoff whatever reached the old generation
    /// late, and publishes the final handoff.
    async fn sweep(&self, chat: &Chat, rotation: &mut Rotation) -> Result<()> {
        rotation.new_generation = chat.runtime.read_state(chat.key()).await?.mark.generation;
        if rotation.new_generation == rotation.occasion.mark.generation {
            return Err(Error::new(
                ErrorKind::Refused,
                "the runtime accepted the reset, but did not make it",
            ));
        }
        let old = rotation.clone();
        let reading = chat.off_thread(self, move |this, chat| {
            let reading =
                this.reader.read_ended(chat, &old.occasion.mark.generation, &old.sources)?;
            this.save_sources(chat, &old, &reading, &old.sources).map(|()| reading)
        });
        let reading = reading.await?;
        if reading.summary.vitals.prompts > rotation.prompts {
            rotation.may_have_missed = true;
            rotation.occasion.ending = match reading.observed.unfinished() {
                Some(_) => {
                    Ending::CutOff("a message arrived just as the session was replaced".into())
                }
                None => Ending::Finished,
            };
        }
        let last_answer = reading.summary.vitals.last_answer;
        self.take_in(chat, rotation, reading).await?;
        // A message that was waiting in the runtime's queue may have reached the history just
        // before the reset, and must not be added twice.
        let handoff = &mut rotation.handoff;
        let is_known = |waiting: &Message| {
            let mut own =
                handoff.unanswered.iter().filter(|own| own.sender_id() == waiting.sender_id());
            !waiting.text.is_empty() && own.any(|own| own.text == waiting.text)
        };
        let missing: Vec<_> =
            rotation.waiting.iter().filter(|waiting| !is_known(waiting)).cloned().collect();
        handoff.add_unanswered(rotation.stopped.iter().cloned().chain(missing));
        self.add_backlog(chat, rotation, last_answer).await?;
        rotation.summary.iter().for_each(|summary| summary.add_to(&mut rotation.handoff));
        self.show(chat, Slot::Standby, None).await?;
        self.write_handoff(chat, rotation, true).await
    }
}
