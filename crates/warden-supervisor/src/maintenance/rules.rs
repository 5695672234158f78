//! Lists and changes a chat's rules, which its owner can pin or drop by hand.

use warden_core::{Error, ErrorKind, MemoryLayout, Result, RuntimeId, SessionKey, Slot};
use warden_memory::{Handoff, Item};

use super::Maintenance;
use crate::base::Chat;
use crate::handoffs::RuleChange;

impl Maintenance {
    /// Withdraws the chat's handoff after a person's `/new`, and publishes only the pinned rules in
    /// its place. Returns that reduced handoff, or `None` if no rule is pinned.
    pub(super) fn keep_only_pinned_rules(
        &self,
        chat: &Chat,
        layout: &MemoryLayout,
    ) -> Result<Option<Handoff>> {
        self.memory.withdraw(chat, layout)?;
        let mut pinned = Handoff::default();
        self.handoffs.pins(chat).inspect(|pins| pins.apply_to(&mut pinned));
        if pinned.items.is_empty() {
            return Ok(None);
        }
        self.memory.publish(chat, layout, Slot::Current, Some(&pinned)).map(|()| Some(pinned))
    }

    /// The rules that the chat's next handoff would have, newest first. Implements
    /// `Supervisor::rules`.
    pub async fn rules(&self, runtime: &RuntimeId, session: &SessionKey) -> Result<Vec<Item>> {
        let chat = self.base.chat(runtime, session)?;
        let state = chat.runtime.read_state(session).await?;
        chat.off_thread(self, move |this, chat| {
            this.handoffs.pins(chat).map(|pins| pins.load()).transpose()?;
            Ok(this.handoffs.live(chat, &state)?.rules().into_iter().cloned().collect())
        })
        .await
    }

    /// Pins or drops a rule, and updates the handoff that the session is shown. Implements
    /// `Supervisor::change_rules`.
    pub async fn change_rules(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        change: RuleChange,
    ) -> Result<Item> {
        self.base.ensure_may_act()?;
        let chat = self.base.chat(runtime, session)?;
        let pins = self
            .handoffs
            .pins(&chat)
            .ok_or_else(|| Error::new(ErrorKind::Unsupported, "rules need a state folder"))?;
        let _lock = self.base.lock_chat_soon(&chat).await?;
        let rules = self.rules(runtime, session).await?;
        let state = chat.runtime.read_state(session).await?;
        chat.off_thread(self, move |this, chat| {
            let rule = pins.change(&change, &rules, this.base.now())?;
            let mut chat_record = this.follow(chat, &state)?;
            let mut shown = this.base.carried(chat, &chat_record.generation)?.unwrap_or_default();
            pins.apply_to(&mut shown);
            let is_blank = shown.is_empty() && shown.items.is_empty();
            this.memory.publish(
                chat,
                &chat.layout()?,
                Slot::Current,
                Some(&shown).filter(|_| !is_blank),
            )?;
            // Force a refresh, because the standby handoff, which is shown if the runtime resets
            // the chat, has the old rules too.
            chat_record.synced = None;
            this.base.store().commit(|changes| {
                changes
                    .set_chat_record(&chat.id, &chat_record)
                    .and(changes.set_carried(&chat.id, Some(&shown)))
            })?;
            Ok(rule)
        })
        .await
    }
}
