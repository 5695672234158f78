//! A wake as it is queued.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};
use warden_core::{MemoryLayout, Message, Prompt, Result, Sender, Timestamp, Vitals};
use warden_memory::Handoff;

use crate::base::store::{Changes, Lane, Sql};
use crate::base::{Base, Chat, ChatId};

/// A message that sets an agent to work again, addressed to one generation of one chat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wake {
    pub(super) chat: ChatId,
    pub(super) generation: String,
    pub(super) tag: String,
    pub(super) text: String,
    /// Whether someone is waiting for the reply. If not, the wake only carries the handoff.
    pub(super) awaited: bool,
    /// Whether the handoff has no other way to the model.
    pub(super) carries_handoff: bool,
    /// The wake is needless once its sender has written again, beyond this many messages.
    pub(super) needless_above: Option<u64>,
    pub(super) sent_at: Option<Timestamp>,
    /// The file with the messages that it relays.
    #[serde(default)]
    pub(super) kept_in: Option<PathBuf>,
    /// Whose rights the turn gets.
    #[serde(default, alias = "reply_to", deserialize_with = "stored_sender")]
    pub(super) sender: Option<Sender>,
    /// The messages that it replays, all of that sender.
    #[serde(default)]
    pub(super) messages: Vec<Message>,
    #[serde(default)]
    pub(super) announces: bool,
    /// If it waits for a pause to end, the time after that in which it is not sent either.
    #[serde(default)]
    pub(super) held: Option<Range<Timestamp>>,
    /// When that pause ended. A message from before then was refused, and is no newer turn.
    #[serde(default)]
    pub(super) pause_ended: Option<Timestamp>,
}

/// Format version 1 kept only where the reply goes.
fn stored_sender<'de, D: Deserializer<'de>>(stored: D) -> Result<Option<Sender>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Whole(Sender),
        Origin(String),
    }
    Ok(Option::deserialize(stored)?.map(|stored| match stored {
        Stored::Whole(sender) => sender,
        Stored::Origin(origin) => {
            let mut sender = Sender::default();
            sender.origin = Some(origin);
            sender
        }
    }))
}

impl Wake {
    /// The wakes for a generation that begins with `handoff`. Each sender who is waiting gets one,
    /// because a turn can have only one person's rights.
    pub fn carrying(
        chat: &Chat,
        generation: &str,
        tag: &str,
        handoff: &Handoff,
        layout: &MemoryLayout,
    ) -> Vec<Self> {
        let mut groups = Message::by_sender(&handoff.unanswered);
        groups.resize_with(groups.len().max(1), Vec::new);
        let wake = |(place, messages): (usize, Vec<Message>)| {
            let mut own = handoff.clone();
            own.unanswered.clone_from(&messages);
            let carries_handoff = !layout.hooked && place == 0;
            Self {
                chat: chat.id.clone(),
                generation: generation.to_owned(),
                tag: if place == 0 { tag.to_owned() } else { format!("{tag}-{place}") },
                text: own.wake_text(carries_handoff.then_some(layout.budget)),
                awaited: handoff.needs_wake(),
                carries_handoff,
                // With a hook, a newer turn has had the unanswered messages in front of it.
                needless_above: layout.hooked.then_some(0),
                sent_at: None,
                kept_in: None,
                sender: messages
                    .first()
                    .map_or(&handoff.last_sender, |first| &first.sender)
                    .clone(),
                messages,
                announces: false,
                held: None,
                pause_ended: None,
            }
        };
        groups.into_iter().enumerate().map(wake).collect()
    }

    /// The wake that brings one sender's `messages` to whichever generation the chat is in.
    pub fn relaying(
        chat: ChatId,
        tag: String,
        text: String,
        kept_in: Option<PathBuf>,
        messages: Vec<Message>,
    ) -> Self {
        Self {
            chat,
            generation: String::new(),
            tag,
            text,
            awaited: true,
            carries_handoff: false,
            needless_above: None,
            sent_at: None,
            kept_in,
            sender: messages.first().and_then(|first| first.sender.clone()),
            messages,
            announces: false,
            held: None,
            pause_ended: None,
        }
    }

    pub fn adding(mut self, text: &str) -> Self {
        self.text += text;
        self
    }

    /// Says which generation its messages were sent to.
    pub fn sent_in(self, generation: &str) -> Self {
        Self { generation: generation.to_owned(), ..self }
    }

    pub(super) fn is_unsent_relay(&self) -> bool {
        self.tag.starts_with(Prompt::RELAY) && self.sent_at.is_none()
    }

    /// The wakes that try a failed turn again, in a generation that has had so many `requests`.
    pub fn retrying(
        chat: &Chat,
        generation: &str,
        tag: &str,
        handoff: &Handoff,
        requests: u64,
    ) -> Vec<Self> {
        // The session still has its context, so it needs the handoff no more than a hooked one does.
        let mut layout = MemoryLayout::default();
        layout.hooked = true;
        let wakes = Self::carrying(chat, generation, tag, handoff, &layout).into_iter();
        wakes.map(|wake| Self { needless_above: Some(requests), ..wake }).collect()
    }

    /// Whether its sender has had a newer turn, which had the unanswered messages in front of it.
    /// Another person's turn does not count, as it ran with that person's rights.
    pub(super) fn is_overtaken(&self, vitals: &Vitals) -> bool {
        let is_same_sender = match (&self.sender, &vitals.last_sender) {
            (Some(own), Some(last)) => own.id == last.id,
            _ => true,
        };
        let has_newer_turn = self.needless_above.is_some_and(|requests| vitals.requests > requests)
            || self.pause_ended.is_some() && vitals.last_request > self.pause_ended;
        has_newer_turn && (is_same_sender || !self.awaited)
    }

    /// Has the agent tell its chat that it is back.
    pub fn announcing(self) -> Self {
        let text = format!("{}\n{}", self.text.trim_end(), warden_memory::ANNOUNCE_RETURN);
        Self { text, announces: true, ..self }
    }

    pub fn after_a_pause(self, held: Range<Timestamp>) -> Self {
        Self { held: Some(held), needless_above: None, ..self }
    }

    pub fn even_after_a_newer_turn(self) -> Self {
        Self { needless_above: None, ..self }
    }

    pub fn queue(self, changes: &Changes<'_>, base: &Base) -> Sql<bool> {
        changes.queue(Lane::Wakes, &self.tag, &self, base.now(), base.settings().wake_lifetime)
    }

    /// Queues `wakes` in their order. Returns whether any is new.
    pub fn queue_all(wakes: Vec<Self>, changes: &Changes<'_>, base: &Base) -> Sql<bool> {
        wakes.into_iter().try_fold(false, |any, wake| Ok(wake.queue(changes, base)? || any))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wake_of_format_1_keeps_where_its_reply_goes_and_gains_no_rights() {
        let chat = ChatId {
            runtime: warden_core::RuntimeId::new("openclaw"),
            key: warden_core::SessionKey::new("a", "c"),
        };
        let origin = r#"{"channel":"telegram","senderId":"7"}"#;
        let stored = serde_json::json!({"chat": chat, "generation": "1", "tag": "kept-1", "text": "Hello", "awaited": true,
            "carries_handoff": false, "needless_above": null, "sent_at": null, "kept_in": null, "reply_to": origin, "announces": false});
        let sender = serde_json::from_value::<Wake>(stored).unwrap().sender.unwrap();
        assert_eq!((sender.origin.as_deref(), sender.is_owner), (Some(origin), false));
    }
}
