//! Delivers to an agent the messages that were refused while it was paused or its chat was being
//! reset.

use std::collections::{BTreeMap, BTreeSet};

use warden_core::text::clip;
use warden_core::{Mark, Prompt, Refused, Result, Runtime, SessionKey};
use warden_extract::redact_message;
use warden_host::files;

use super::Budgets;
use crate::base::{ChatId, Pause};
use crate::wakes::Wake;

/// The most characters of the refused messages that a wake quotes. It points to a file for the
/// rest.
const MAX_QUOTED_CHARS: usize = 30_000;

impl Budgets {
    /// Queues the messages that `runtime` refused, as one wake for each chat and sender. Skips the
    /// agents in `paused`.
    pub(super) fn relay_refused(&self, runtime: &dyn Runtime, paused: &[Pause]) -> Result<()> {
        let Some(brake) = runtime.brake() else { return Ok(()) };
        let mut messages = brake.refused()?;
        messages.retain(|message| {
            !paused.iter().any(|pause| pause.is_of(runtime.id(), &message.session.agent))
        });
        if messages.is_empty() {
            return Ok(());
        }
        // After a crash the runtime may still hold messages that were already queued. Their ids are
        // stored so that none is queued twice.
        let store_key = format!("relayed {}", runtime.id());
        let queued: BTreeSet<String> = self.base.store().value(&store_key)?.unwrap_or_default();
        let mut chats: BTreeMap<_, Vec<&Refused>> = BTreeMap::new();
        for message in messages.iter().filter(|message| !queued.contains(&message.id)) {
            chats.entry((&message.session, message.message.sender_id())).or_default().push(message);
        }
        let wake = |((key, _), messages): ((&SessionKey, _), Vec<_>)| {
            self.relay(ChatId { runtime: runtime.id().clone(), key: key.clone() }, &messages)
        };
        let wakes = chats.into_iter().map(wake).collect::<Result<Vec<_>>>()?;
        self.base.store().commit(|changes| {
            wakes.into_iter().try_for_each(|wake| wake.queue(changes, &self.base).map(drop))?;
            changes.set_value(
                &store_key,
                &messages.iter().map(|message| &message.id).collect::<Vec<_>>(),
            )
        })?;
        messages.iter().try_for_each(|message| brake.forget(message))
    }

    fn relay(&self, chat: ChatId, messages: &[&Refused]) -> Result<Wake> {
        let ids: String = messages.iter().map(|message| message.id.as_str()).collect();
        let tag = chat.tag(Prompt::RELAY, &Mark::new("", ids));
        let messages: Vec<_> =
            messages.iter().map(|refused| redact_message(refused.message.clone())).collect();
        let whole = warden_memory::kept_messages(&messages);
        let file = self.base.folder_of(&chat).map(|folder| folder.join(format!("{tag}.md")));
        file.iter().try_for_each(|file| files::write(file, whole.as_bytes()).map(drop))?;
        let text = match (&file, clip(&whole, MAX_QUOTED_CHARS)) {
            (Some(file), start) if start != whole => {
                format!("{start}\n\nRead the rest in {}", file.display())
            }
            _ => whole.clone(),
        };
        Ok(Wake::relaying(chat, tag, text, file, messages))
    }
}
