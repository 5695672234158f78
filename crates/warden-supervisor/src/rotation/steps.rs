use warden_core::{Began, Control, Error, ErrorKind, Message, Reset, Result, Slot};
use warden_memory::{Ending, Handoff};

use super::{Rotation, Step};
use crate::archive;
use crate::chat::Chat;
use crate::handoffs::Basis;
use crate::reading::{Reading, Tracked};
use crate::recall::Origin;

pub enum Flow {
    Next,
    /// The chat has moved on, so the reset must wait.
    Moved,
    /// A person has asked for a clean slate meanwhile.
    Overtaken,
    /// The trouble has passed by itself.
    Needless,
}

impl Chat {
    pub(super) async fn run_step(&self, step: Step, rotation: &mut Rotation) -> Result<Flow> {
        match step {
            Step::Abort => return self.abort(rotation).await,
            Step::SaveState => self.save_state(rotation).await?,
            Step::Archive => return self.archive(rotation).await,
            Step::Summarise if rotation.summary.is_none() && !rotation.is_broken() => {
                rotation.summary = Some(
                    self.summarise(rotation.session(), &rotation.handoff, &rotation.sources).await,
                );
            }
            Step::Summarise => {}
            Step::Remember => {
                rotation.summary.iter().for_each(|summary| summary.add_to(&mut rotation.handoff));
                self.write_handoff(rotation, false).await?;
            }
            Step::Reset => return self.reset(rotation).await,
            Step::Sweep => self.sweep(rotation).await?,
            Step::Restart => self.restart(rotation).await?,
            Step::Recover => self.recover(rotation).await?,
        }
        Ok(Flow::Next)
    }

    fn control(&self) -> Result<&dyn Control> {
        self.runtime.control().ok_or_else(|| Error::unsupported("reset a session"))
    }

    async fn archive(&self, rotation: &mut Rotation) -> Result<Flow> {
        let state = self.runtime.read_state(self.key()).await?;
        if state.mark != rotation.occasion.mark {
            return Ok(Flow::Moved);
        }
        let begun = rotation.clone();
        let reading = self.off_thread(move |chat| {
            let reading = chat.read(&state)?;
            chat.save_sources(&begun, &reading, &[])?;
            Ok::<_, Error>(reading)
        });
        self.take_in(rotation, reading.await?).await.map(|()| Flow::Next)
    }

    /// Archives the sources of `reading` that have grown since they were `archived`.
    fn save_sources(
        &self,
        rotation: &Rotation,
        reading: &Reading,
        archived: &[Tracked],
    ) -> Result<()> {
        let grown = reading
            .sources
            .iter()
            .filter(|known| !archived.contains(known))
            .map(|known| &known.source);
        let (Some(folder), Some(history)) = (&rotation.archive, self.runtime.history()) else {
            return Ok(());
        };
        let origin = Origin {
            folder: rotation.occasion.folder.clone(),
            personal: rotation.occasion.personal,
            ..Origin::of_chat(&self.id, rotation.session())
        };
        archive::save(folder, origin, &*history, grown)
    }

    /// Builds the observed handoff from `reading`.
    async fn take_in(&self, rotation: &mut Rotation, reading: Reading) -> Result<()> {
        let (occasion, Reading { observed, glance, sources, .. }) =
            (rotation.occasion.clone(), reading);
        let (generation, session) = (occasion.mark.generation, occasion.session);
        let basis = Basis { generation, session, window: occasion.window, is_last: true };
        let build = move |chat: &Chat| chat.build_handoff(&basis, &observed, occasion.ending);
        let mut handoff = self.off_thread(build).await?;
        handoff.last_at = handoff.last_at.or(Some(self.supervisor.now()));
        handoff.full_text_at = rotation.archive.as_ref().map(|archive| archive.join("handoff.md"));
        handoff.archive.clone_from(&rotation.archive);
        (rotation.handoff, rotation.prompts, rotation.sources) =
            (handoff, glance.vitals.prompts, sources);
        Ok(())
    }

    /// Writes the memory files and, for a generation that has begun, shows it the handoff.
    pub async fn write_handoff(&self, rotation: &Rotation, show: bool) -> Result<()> {
        let (handoff, session) = (rotation.handoff.clone(), rotation.session().to_owned());
        self.off_thread(move |chat| {
            let layout = chat.layout()?;
            chat.remember(&layout, &handoff, &session)?;
            if show {
                chat.publish(&layout, Slot::Current, Some(&handoff))?;
            }
            Ok(())
        })
        .await
    }

    async fn show(&self, slot: Slot, handoff: Option<Handoff>) -> Result<()> {
        self.off_thread(move |chat| chat.publish(&chat.layout()?, slot, handoff.as_ref())).await
    }

    /// Takes the handoff back, unless the generation that it is for has come. Returns where that
    /// leaves the rotation.
    pub(super) async fn unpublish(&self, rotation: &Rotation) -> Result<Flow> {
        let (state, old) =
            (self.runtime.read_state(self.key()).await?, &rotation.occasion.mark.generation);
        match (state.mark.generation == *old, state.began) {
            (true, _) => self.show(Slot::Current, self.carried(old)?).await.map(|()| Flow::Moved),
            (false, Began::ByPerson) => self
                .off_thread(|chat| chat.withdraw(&chat.layout()?))
                .await
                .map(|()| Flow::Overtaken),
            (false, _) => Ok(Flow::Next),
        }
    }

    async fn reset(&self, rotation: &mut Rotation) -> Result<Flow> {
        let restarts = self.control()?.reset_restarts_gateway().await;
        if restarts
            && let Some(obstacle) = self.obstacle_to_restart(&rotation.occasion.finding.evidence)?
        {
            return Err(Error::new(
                ErrorKind::Busy,
                format!("this reset restarts the gateway, and {obstacle}"),
            ));
        }
        if rotation.is_broken() {
            let waiting = self.control()?.waiting_messages(self.key()).await?;
            rotation.waiting = waiting.into_iter().map(warden_extract::redact_message).collect();
            self.store().commit(|changes| changes.save_rotation(rotation))?;
        }
        // A message can start the new generation at once, and a CLI session keeps what it began with.
        self.show(Slot::Current, Some(rotation.handoff.clone())).await?;
        rotation.may_have_missed = false;
        let answer = self.control()?.reset(self.key(), &rotation.occasion.mark).await;
        if matches!(answer, Ok(Reset::Done)) {
            if restarts {
                self.supervisor.note_restart(&self.id.runtime)?;
                self.record_restart(rotation, "the runtime cannot reset a chat without it")?;
            }
            return Ok(Flow::Next);
        }
        // A reset whose answer was lost may have taken effect, or may still.
        match (self.unpublish(rotation).await?, answer) {
            (Flow::Moved, Err(error)) => {
                (rotation.may_have_missed, rotation.reset_timed_out) =
                    (true, error.kind() == ErrorKind::Timeout);
                self.store().commit(|changes| changes.save_rotation(rotation)).and(Err(error))
            }
            (flow, _) => Ok(flow),
        }
    }

    async fn sweep(&self, rotation: &mut Rotation) -> Result<()> {
        rotation.new_generation = self.runtime.read_state(self.key()).await?.mark.generation;
        if rotation.new_generation == rotation.occasion.mark.generation {
            return Err(Error::new(
                ErrorKind::Refused,
                "the runtime accepted the reset, but did not make it",
            ));
        }
        let old = rotation.clone();
        let reading = self.off_thread(move |chat| {
            let reading = chat.read_ended(&old.occasion.mark.generation, &old.sources)?;
            chat.save_sources(&old, &reading, &old.sources).map(|()| reading)
        });
        let reading = reading.await?;
        if reading.glance.vitals.prompts > rotation.prompts {
            rotation.may_have_missed = true;
            rotation.occasion.ending = match reading.observed.unfinished() {
                Some(_) => {
                    Ending::CutOff("a message arrived just as the session was replaced".into())
                }
                None => Ending::Finished,
            };
        }
        let last_answer = reading.glance.vitals.last_answer;
        self.take_in(rotation, reading).await?;
        // One of them may have reached the history just before the reset.
        let handoff = &mut rotation.handoff;
        let is_known = |waiting: &Message| {
            let mut own =
                handoff.unanswered.iter().filter(|own| own.sender_id() == waiting.sender_id());
            !waiting.text.is_empty() && own.any(|own| own.text == waiting.text)
        };
        let missing: Vec<_> =
            rotation.waiting.iter().filter(|waiting| !is_known(waiting)).cloned().collect();
        handoff.add_unanswered(rotation.stopped.iter().cloned().chain(missing));
        self.add_backlog(rotation, last_answer).await?;
        rotation.summary.iter().for_each(|summary| summary.add_to(&mut rotation.handoff));
        self.show(Slot::Standby, None).await?;
        self.write_handoff(rotation, true).await
    }
}
