//! Bringing back the session that a rotation replaced.

use std::path::PathBuf;

use warden_core::{Activity, Error, ErrorKind, Result, Slot};

use crate::chat::{Chat, Lineage};
use crate::memory::session_label;
use crate::{Record, Supervisor, archive};

/// What came of an [`undo`](Supervisor::undo).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Undone {
    /// The chat is in its previous session again.
    Resumed,
    /// The runtime cannot be made to go back, for this reason. The chat is as it was.
    Impossible(Error),
}

impl Supervisor {
    /// Takes a chat back to the session that the `rotation` in its history replaced. That session is
    /// not rotated for its size again. Where the runtime can show a running session a handoff, it
    /// is told what was said meanwhile.
    pub async fn undo(&self, rotation: &Record) -> Result<Undone> {
        self.ensure_may_act()?;
        let invalid = || Error::new(ErrorKind::Invalid, "that entry of the history is no rotation");
        let (id, previous) = rotation.chat().zip(rotation.session.as_ref()).ok_or_else(invalid)?;
        // Claude Code may have deleted the transcript of a person's session, and needs it to resume.
        let folder = rotation.archive.clone();
        let is_personal =
            |folder: &PathBuf| archive::origin_of(folder).is_some_and(|own| own.personal);
        warden_host::blocking(move || {
            folder.filter(is_personal).map(|own| archive::restore(&own, None))
        })
        .await;
        let undo = async { self.chat(&id.runtime, &id.key)?.undo(previous).await };
        match undo.await {
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::NotFound) => {
                Ok(Undone::Impossible(error))
            }
            done => done.map(|()| Undone::Resumed),
        }
    }
}

impl Chat {
    async fn undo(&self, previous: &str) -> Result<()> {
        let control = self
            .runtime
            .control()
            .ok_or_else(|| Error::unsupported("go back to an earlier session"))?;
        let _lock = self.lock_soon().await?;
        let report = self.look().await?;
        if session_label(&report.state) == previous
            && report.lineage.as_ref().is_some_and(|own| own.was_brought_back)
        {
            return Ok(());
        } else if report.state.activity == Activity::Running
            || self.store().open_rotation(&self.id)?.is_some()
        {
            return Err(Error::new(ErrorKind::Busy, "the chat is in a turn or in a rotation")
                .remedy("Try again when it is idle"));
        }
        let state = report.state.clone();
        let mut meanwhile = self.off_thread(move |chat| chat.live_handoff(&state)).await?;
        control.resume(self.key(), previous).await?;

        let (state, previous) = (self.runtime.read_state(self.key()).await?, previous.to_owned());
        meanwhile.follows_an_undo = true;
        meanwhile.notice = Some(
            "This session was brought back. The last turns below were held in another.".into(),
        );
        self.off_thread(move |chat| {
            let (layout, now) = (chat.layout()?, chat.supervisor.now());
            chat.publish(&layout, Slot::Standby, None)?;
            chat.publish(
                &layout,
                Slot::Current,
                Some(&meanwhile).filter(|_| report.vitals.prompts > 0),
            )?;
            let remedies = report.lineage.unwrap_or_default().remedies;
            let lineage = Lineage {
                generation: state.mark.generation,
                remedies,
                was_brought_back: true,
                ..Lineage::default()
            };
            let mut record =
                Record::new(now, Some(&chat.id), "undo", "manual", "the previous session is back");
            record.session = Some(previous);
            chat.store().commit(|changes| {
                changes.close_wakes_of(&chat.id, now)?;
                changes
                    .begin_generation(&chat.id, &lineage, Some(&meanwhile))
                    .and(changes.record(&record))
            })
        })
        .await
    }
}
