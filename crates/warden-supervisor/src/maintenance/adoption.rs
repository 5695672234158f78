//! Takes a chat over from another supervisor, or gives one up to it.

use warden_core::{Result, RuntimeId, SessionKey, Slot, Timestamp};
use warden_memory::Handoff;

use super::Maintenance;
use crate::base::store::ActionKind;
use crate::base::{ChatId, Record};
use crate::handoffs::session_label;
use crate::wakes::Wake;

/// The state and unfinished work that a chat brings along from another supervisor.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Inheritance {
    /// When the other supervisor last rotated the chat.
    pub last_rotation: Option<Timestamp>,
    /// How many of the other supervisor's remedies in a row did not help.
    pub failures: u64,
    /// The handoff that the current session should have received. If it needs a wake, one is
    /// queued.
    pub handoff: Option<Handoff>,
}

impl Maintenance {
    /// Drops a chat's queued wakes, because another supervisor takes the chat over. Implements
    /// `Supervisor::disown`.
    pub fn disown(&self, runtime: &RuntimeId, session: &SessionKey) -> Result<()> {
        self.base.ensure_may_act()?;
        let chat = ChatId { runtime: runtime.clone(), key: session.clone() };
        self.base.store().commit(|changes| changes.close_wakes_of(&chat, self.base.now()))
    }

    /// Takes over a chat with the state and handoff that another supervisor left. Implements
    /// `Supervisor::adopt`.
    pub async fn adopt(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        from: Inheritance,
    ) -> Result<()> {
        self.base.ensure_may_act()?;
        let chat = self.base.chat(runtime, session)?;
        let _lock = self.base.lock_chat_soon(&chat).await?;
        let report = self.judge.look(&chat).await?;
        chat.off_thread(self, move |this, chat| {
            let state = &report.state;
            let now = this.base.now();
            let mut chat_record = this.follow(chat, state)?;
            let layout = chat.layout()?;
            let remedies = &mut chat_record.remedies;
            remedies.last_rotation = remedies.last_rotation.max(from.last_rotation);
            remedies.last_remedy = remedies.last_remedy.max(from.last_rotation);
            remedies.in_a_row = remedies.in_a_row.max(from.failures);
            let mut handoff = from.handoff;
            if let Some(handoff) = &mut handoff {
                let mut carried = this.base.store().carried(&chat.id)?.unwrap_or_default().items;
                carried.retain(|item| !handoff.items.contains(item));
                handoff.items.append(&mut carried);
                handoff.full_text_at = this.base.handoff_path(chat, "-adopted");
                this.memory.remember(chat, &layout, handoff, &session_label(state))?;
                this.memory.publish(chat, &layout, Slot::Current, Some(handoff))?;
            }
            let tag = chat.id.tag("wake", &state.mark);
            let wakes: Vec<_> = (handoff.iter().filter(|handoff| handoff.needs_wake()))
                .flat_map(|handoff| {
                    Wake::carrying(chat, &chat_record.generation, &tag, handoff, &layout)
                })
                .map(Wake::even_after_a_newer_turn)
                .collect();
            chat_record.owes_briefing |= handoff.is_some() && wakes.is_empty() && !layout.hooked;
            this.base.store().commit(|changes| {
                changes.set_chat_record(&chat.id, &chat_record)?;
                let Some(handoff) = &handoff else { return Ok(()) };
                changes.set_carried(&chat.id, Some(handoff))?;
                Wake::queue_all(wakes, changes, &this.base)?;
                let evidence = "another supervisor had left its recovery unfinished";
                changes.record(&Record::new(
                    now,
                    Some(&chat.id),
                    ActionKind::Adopt,
                    "migration",
                    evidence,
                ))
            })
        })
        .await
    }
}
