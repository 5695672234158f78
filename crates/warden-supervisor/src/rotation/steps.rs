use std::path::Path;
use std::time::Duration;

use warden_core::policy::Remedies;
use warden_core::time::between;
use warden_core::{
    Activity, Began, Control, Error, ErrorKind, Recovery, Reset, Result, Slot, Timestamp,
};
use warden_memory::{Ending, Handoff};

use super::{Rotation, Step};
use crate::archive;
use crate::chat::{Chat, Lineage};
use crate::outbox::{Item, Wake};
use crate::reading::{Reading, Tracked};
use crate::survey::fact;

const SAVE_STATE: &str = "This session is about to be replaced by an empty one. Write whatever you \
    will need to carry on, and have not written down yet, to your memory files. Then reply in one \
    paragraph with where the work stands. Nobody in the chat sees this turn.";
const FOLLOW_UP_LIFETIME: Duration = Duration::from_secs(86_400);

pub enum Flow {
    Next,
    /// The chat has moved on, so the reset must wait.
    Moved,
    /// A person has asked for a clean slate meanwhile.
    Overtaken,
}

impl Chat {
    pub(super) async fn run_step(&self, step: Step, rotation: &mut Rotation) -> Result<Flow> {
        match step {
            Step::SaveState => self.save_state(rotation).await?,
            Step::Archive => return self.archive(rotation).await,
            Step::Summarise if rotation.summary.is_none() && !rotation.is_broken() => {
                rotation.summary = Some(self.summarise(&rotation.handoff, &rotation.sources).await);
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

    async fn save_state(&self, rotation: &mut Rotation) -> Result<()> {
        let settings = self.supervisor.settings();
        if !settings.save_state_turn || rotation.is_broken() || rotation.occasion.dormant {
            return Ok(());
        }
        let before = self.look().await?;
        let turn = Recovery::new(SAVE_STATE, &self.id.tag("save", &rotation.occasion.mark), false);
        // After a crash the chat may have had this turn already, under an earlier mark.
        if before.state.mark != rotation.occasion.mark
            || before.vitals.last_tag().is_some_and(|tag| tag.starts_with("save"))
        {
            return Ok(());
        }
        if let Err(error) =
            self.control()?.silent_turn(self.key(), &turn, settings.save_state_timeout).await
        {
            tracing::warn!("SAVE-STATE turn skipped {self}: {error}");
        }
        // Our own turn has moved the mark. Anyone else's must still stop the reset.
        let after = self.look().await?;
        if after.vitals.requests == before.vitals.requests
            && after.state.activity != Activity::Running
        {
            rotation.occasion.mark = after.state.mark;
        }
        Ok(())
    }

    async fn archive(&self, rotation: &mut Rotation) -> Result<Flow> {
        let state = self.runtime.read_state(self.key()).await?;
        if state.mark != rotation.occasion.mark {
            return Ok(Flow::Moved);
        }
        let folder = rotation.archive.clone();
        let reading = self.off_thread(move |chat| {
            let reading = chat.read(&state)?;
            chat.save_sources(&folder, &reading, &[])?;
            Ok::<_, Error>(reading)
        });
        self.take_in(rotation, reading.await?).map(|()| Flow::Next)
    }

    /// Archives the sources of `reading` that have grown since they were `archived`.
    fn save_sources(&self, folder: &Path, reading: &Reading, archived: &[Tracked]) -> Result<()> {
        let grown = reading
            .sources
            .iter()
            .filter(|known| !archived.contains(known))
            .map(|known| &known.source);
        self.runtime.history().map_or(Ok(()), |history| archive::save(folder, &*history, grown))
    }

    /// Builds the observed handoff from `reading`.
    fn take_in(&self, rotation: &mut Rotation, reading: Reading) -> Result<()> {
        let carried = self.carried(&rotation.occasion.mark.generation)?;
        let mut handoff =
            Handoff::build(&reading.observed, carried.as_ref(), rotation.occasion.ending.clone());
        handoff.last_at = handoff.last_at.or(Some(self.supervisor.now()));
        handoff.full_text_at = Some(rotation.archive.join("handoff.md"));
        handoff.archive = Some(rotation.archive.clone());
        (rotation.handoff, rotation.prompts, rotation.sources) =
            (handoff, reading.glance.vitals.prompts, reading.sources);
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
        // A message can start the new generation at once, and a CLI session keeps what it began with.
        self.show(Slot::Current, Some(rotation.handoff.clone())).await?;
        rotation.may_have_missed = false;
        let answer = self.control()?.reset(self.key(), &rotation.occasion.mark).await;
        if matches!(answer, Ok(Reset::Done)) {
            return Ok(Flow::Next);
        }
        // A reset whose answer was lost may have taken effect, or may still.
        match (self.unpublish(rotation).await?, answer) {
            (Flow::Moved, Err(error)) => {
                rotation.may_have_missed = true;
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
            chat.save_sources(&old.archive, &reading, &old.sources).map(|()| reading)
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
        self.take_in(rotation, reading)?;
        rotation.summary.iter().for_each(|summary| summary.add_to(&mut rotation.handoff));
        self.show(Slot::Standby, None).await?;
        self.write_handoff(rotation, true).await
    }

    async fn restart(&self, rotation: &Rotation) -> Result<()> {
        let (settings, now) = (self.supervisor.settings(), self.supervisor.now());
        let name = format!("last_restart {}", self.id.runtime);
        let last: Option<Timestamp> = self.store().fact(&name)?;
        if !settings.restart_gateway
            || last.is_some_and(|last| between(last, now) < settings.restart_cooldown)
        {
            return Ok(());
        }
        // Noted first, so that a crash here cannot lead to a second restart.
        self.store().commit(|changes| changes.set_fact(&name, &now))?;
        match self.runtime.restart_gateway().await {
            Ok(()) => self.store().commit(|changes| {
                changes.record(&rotation.record(now, "restart", "after a rotation, as set"))
            }),
            Err(error) => self.supervisor.report_fault(Some(&self.id), &error),
        }
    }

    /// Ends the rotation. All that follows from it is queued in the same transaction.
    async fn recover(&self, rotation: &Rotation) -> Result<()> {
        let (layout, now) = (self.off_thread(Chat::layout).await?, self.supervisor.now());
        let (handoff, occasion) = (&rotation.handoff, &rotation.occasion);
        let tag = self.id.tag("wake", &occasion.mark);
        let wakes = !occasion.dormant && (handoff.needs_wake() || !layout.hooked);
        let mut wake = Wake::carrying(self, &rotation.new_generation, &tag, handoff, &layout);
        if rotation.may_have_missed {
            wake = wake.even_after_a_newer_turn();
        }
        let mut remedies = Remedies::default();
        (remedies.last_rotation, remedies.last_remedy, remedies.in_a_row) =
            (Some(now), Some(now), occasion.unhelpful + 1);
        let lineage = Lineage {
            generation: rotation.new_generation.clone(),
            remedies,
            replay: (!handoff.unanswered.is_empty()).then_some(tag),
            owes_briefing: !wakes && !layout.hooked,
            settled: Some(String::new()),
            synced: None,
        };
        self.store().commit(|changes| {
            changes.begin_generation(&self.id, &lineage, Some(handoff))?;
            changes.record(&rotation.record(now, "rotate", &occasion.finding.evidence))?;
            changes.set_fact(fact::LAST_ROTATION, &now)?;
            wakes.then(|| wake.queue(changes, &self.supervisor)).transpose()?;
            changes.queue(
                &format!("follow-up {}", rotation.id),
                &Item::FollowUp(rotation.id),
                now,
                FOLLOW_UP_LIFETIME,
            )?;
            changes.close_rotation(rotation, now)
        })
    }
}
