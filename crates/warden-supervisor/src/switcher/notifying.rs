//! Notifies a chat that its model has changed.

use warden_core::{Activity, Result, Slot};

use super::Switcher;
use crate::base::Chat;
use crate::maintenance::{Checkpoint, is_recent};

impl Switcher {
    /// Shows the chat the `notice` and its checkpoint for the rest of its generation. Returns
    /// whether a hook shows them. Without a hook they can only reach it in a wake.
    pub(super) async fn notify_chat(
        &self,
        chat: &Chat,
        checkpoint: Option<Checkpoint>,
        notice: String,
        is_new_provider: bool,
    ) -> Result<bool> {
        let _lock = self.base.lock_chat_soon(chat).await?;
        let state = chat.runtime.read_state(chat.key()).await?;
        chat.off_thread(self, move |this, chat| {
            let layout = chat.layout()?;
            let mut chat_record = this.maintenance.follow(chat, &state)?;
            let memory = chat.runtime.memory().filter(|_| layout.hooked);
            let saved =
                checkpoint.filter(|made| made.state.mark.generation == state.mark.generation);
            // A new provider also gets the handoff, because its backend may resume an earlier
            // session that has an old system prompt and none of the turns since.
            let missed = saved
                .iter()
                .filter(|_| is_new_provider)
                .map(|made| format!("\n\n{}", made.handoff.render(layout.budget)));
            let news = missed.fold(notice.clone(), |news, missed| news + &missed);
            memory.map(|memory| memory.announce(chat.key(), &news)).transpose()?;
            // Without a checkpoint the chat keeps its current handoff, but any earlier notice must
            // be replaced.
            let own = saved.map(|made| {
                let mut handoff = made.handoff;
                handoff.is_own = true;
                handoff
            });
            let Some(mut handoff) = own.or(this.base.carried(chat, &state.mark.generation)?) else {
                memory
                    .map(|memory| memory.publish(chat.key(), Slot::Current, Some(&notice)))
                    .transpose()?;
                return Ok(layout.hooked);
            };
            handoff.notice = Some(notice);
            this.memory.publish(chat, &layout, Slot::Current, Some(&handoff))?;
            chat_record.owes_briefing = !layout.hooked && is_recent(&state, this.base.now());
            this.base.store().commit(|changes| {
                changes.set_chat_record(&chat.id, &chat_record)?;
                changes.set_carried(&chat.id, Some(&handoff))
            })?;
            if chat_record.owes_briefing && state.activity == Activity::Idle {
                this.maintenance.queue_briefing(chat, &state, &mut chat_record)?;
            }
            Ok(layout.hooked)
        })
        .await
    }
}
