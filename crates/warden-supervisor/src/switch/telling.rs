//! Telling a chat that its model has changed.

use warden_core::{Activity, Result, Slot};

use crate::Checkpoint;
use crate::chat::Chat;

impl Chat {
    /// Shows the chat the `notice` and its checkpoint, for the rest of its generation. Returns
    /// whether a hook does that.
    pub(super) async fn tell(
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
            let own = saved.map(|made| {
                let mut handoff = made.handoff;
                handoff.is_own = true;
                handoff
            });
            let Some(mut handoff) = own.or(chat.carried(&state.mark.generation)?) else {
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
