//! Taking a chat over from another supervisor.

use warden_core::{Result, RuntimeId, SessionKey, Slot, Timestamp};
use warden_memory::Handoff;

use crate::memory::session_label;
use crate::outbox::Wake;
use crate::{Record, Supervisor};

/// What another supervisor knew of a chat, and had not finished.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Inheritance {
    /// When it last rotated the chat.
    pub last_rotation: Option<Timestamp>,
    /// How many of its remedies in a row had not helped.
    pub failures: u64,
    /// What the present session should have been told. If that needs a wake, one is queued.
    pub handoff: Option<Handoff>,
}

impl Supervisor {
    /// Drops the wakes that wait for a chat, because another supervisor takes it over.
    #[doc(hidden)]
    pub fn disown(&self, runtime: &RuntimeId, session: &SessionKey) -> Result<()> {
        self.ensure_may_act()?;
        let chat = crate::chat::ChatId { runtime: runtime.clone(), key: session.clone() };
        self.store().commit(|changes| changes.close_wakes_of(&chat, self.now()))
    }
    /// Carries on with a chat where another supervisor left off. It can be repeated.
    #[doc(hidden)]
    pub async fn adopt(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        from: Inheritance,
    ) -> Result<()> {
        self.ensure_may_act()?;
        let chat = self.chat(runtime, session)?;
        let (_lock, report) = (chat.lock_soon().await?, chat.look().await?);
        chat.off_thread(move |chat| {
            let (state, now) = (&report.state, chat.supervisor.now());
            let (mut lineage, layout) = (chat.follow(state)?, chat.layout()?);
            let remedies = &mut lineage.remedies;
            remedies.last_rotation = remedies.last_rotation.max(from.last_rotation);
            remedies.last_remedy = remedies.last_remedy.max(from.last_rotation);
            remedies.in_a_row = remedies.in_a_row.max(from.failures);
            let mut handoff = from.handoff;
            if let Some(handoff) = &mut handoff {
                let mut carried = chat.store().carried(&chat.id)?.unwrap_or_default().items;
                carried.retain(|item| !handoff.items.contains(item));
                handoff.items.append(&mut carried);
                handoff.full_text_at = chat.handoff_path("-adopted");
                chat.remember(&layout, handoff, &session_label(state))?;
                chat.publish(&layout, Slot::Current, Some(handoff))?;
            }
            let tag = chat.id.tag("wake", &state.mark);
            let wakes: Vec<_> = (handoff.iter().filter(|handoff| handoff.needs_wake()))
                .flat_map(|handoff| {
                    Wake::carrying(chat, &lineage.generation, &tag, handoff, &layout)
                })
                .map(Wake::even_after_a_newer_turn)
                .collect();
            lineage.owes_briefing |= handoff.is_some() && wakes.is_empty() && !layout.hooked;
            chat.store().commit(|changes| {
                changes.set_lineage(&chat.id, &lineage)?;
                let Some(handoff) = &handoff else { return Ok(()) };
                changes.set_carried(&chat.id, Some(handoff))?;
                Wake::queue_all(wakes, changes, &chat.supervisor)?;
                let evidence = "another supervisor had left its recovery unfinished";
                changes.record(&Record::new(now, Some(&chat.id), "adopt", "migration", evidence))
            })
        })
        .await
    }
}
