//! Undoes a rotation by bringing back the session that it replaced.

use std::path::PathBuf;

use warden_core::{Activity, Error, ErrorKind, Result, Slot};

use super::Rotator;
use crate::archives::archive;
use crate::base::store::ActionKind;
use crate::base::{Chat, ChatRecord, Record};
use crate::handoffs::session_label;

/// The outcome of an [`undo`](crate::Supervisor::undo).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Undone {
    /// The chat is in its previous session again.
    Resumed,
    /// The runtime cannot return to the previous session, for this reason. The chat is unchanged.
    Impossible(Error),
}

impl Rotator {
    /// Returns a chat to the session that `rotation` replaced. Implements `Supervisor::undo`.
    pub async fn undo(&self, rotation: &Record) -> Result<Undone> {
        self.base.ensure_may_act()?;
        let invalid =
            || Error::new(ErrorKind::Invalid, "that entry of the history is not a rotation");
        let (id, previous) = rotation.chat().zip(rotation.session.as_ref()).ok_or_else(invalid)?;
        // Restore the transcript of a person's own session from the archive. Claude Code may have
        // deleted it, and needs it to resume.
        let folder = rotation.archive.clone();
        let is_personal =
            |folder: &PathBuf| archive::origin_of(folder).is_some_and(|own| own.personal);
        warden_host::blocking(move || {
            folder.filter(is_personal).map(|own| archive::restore(&own, None))
        })
        .await;
        let undo = async { self.undo_in(&self.base.chat(&id.runtime, &id.key)?, previous).await };
        match undo.await {
            Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::NotFound) => {
                Ok(Undone::Impossible(error))
            }
            done => done.map(|()| Undone::Resumed),
        }
    }

    async fn undo_in(&self, chat: &Chat, previous: &str) -> Result<()> {
        let control = chat
            .runtime
            .control()
            .ok_or_else(|| Error::unsupported("go back to an earlier session"))?;
        let _lock = self.base.lock_chat_soon(chat).await?;
        let report = self.judge.look(chat).await?;
        if session_label(&report.state) == previous
            && report.chat_record.as_ref().is_some_and(|own| own.was_brought_back)
        {
            return Ok(());
        } else if report.state.activity == Activity::Running
            || self.base.store().is_rotating(&chat.id)?
        {
            return Err(Error::new(ErrorKind::Busy, "the chat is in a turn or in a rotation")
                .remedy("Try again when it is idle"));
        }
        let state = report.state.clone();
        let mut meanwhile =
            chat.off_thread(self, move |this, chat| this.handoffs.live(chat, &state)).await?;
        control.resume(chat.key(), previous).await?;

        let state = chat.runtime.read_state(chat.key()).await?;
        let previous = previous.to_owned();
        meanwhile.follows_an_undo = true;
        meanwhile.notice = Some(
            "This session was brought back. The last turns below were held in another.".into(),
        );
        chat.off_thread(self, move |this, chat| {
            let layout = chat.layout()?;
            let now = this.base.now();
            this.memory.publish(chat, &layout, Slot::Standby, None)?;
            this.memory.publish(
                chat,
                &layout,
                Slot::Current,
                Some(&meanwhile).filter(|_| report.vitals.prompts > 0),
            )?;
            let remedies = report.chat_record.unwrap_or_default().remedies;
            let chat_record = ChatRecord {
                generation: state.mark.generation,
                remedies,
                was_brought_back: true,
                ..ChatRecord::default()
            };
            let mut record = Record::new(
                now,
                Some(&chat.id),
                ActionKind::Undo,
                "manual",
                "the previous session is back",
            );
            record.session = Some(previous);
            this.base.store().commit(|changes| {
                changes.close_wakes_of(&chat.id, now)?;
                changes
                    .begin_generation(&chat.id, &chat_record, Some(&meanwhile))
                    .and(changes.record(&record))
            })
        })
        .await
    }
}
