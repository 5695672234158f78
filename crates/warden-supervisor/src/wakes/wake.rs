//! The `Wake` type, which is what the outbox stores for a wake that waits to be sent.

use std::ops::Range;
use std::path::PathBuf;

use serde::{Deserialize, Deserializer, Serialize};
use warden_core::{MemoryLayout, Message, Prompt, Result, Sender, Timestamp, Vitals};
use warden_memory::Handoff;

use crate::base::store::{Changes, Lane, Sql};
use crate::base::{Base, Chat, ChatId};

/// A message that starts a turn so that an agent goes back to work. It is addressed to one
/// generation of one chat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wake {
    pub(super) chat: ChatId,
    pub(super) generation: String,
    pub(super) tag: String,
    pub(super) text: String,
    /// Whether someone is waiting for the reply. If not, the wake only carries the handoff.
    pub(super) awaited: bool,
    /// Whether the wake's text includes the handoff, because no hook can show it to the model.
    pub(super) carries_handoff: bool,
    /// The wake is no longer needed once people have sent more than this many messages in its
    /// generation. If a reply is awaited, the last of them must be from the wake's sender.
    pub(super) needless_above: Option<u64>,
    pub(super) sent_at: Option<Timestamp>,
    /// The file that holds the full text of the messages that this wake relays.
    #[serde(default)]
    pub(super) kept_in: Option<PathBuf>,
    /// The person with whose rights the woken turn runs.
    #[serde(default, alias = "reply_to", deserialize_with = "stored_sender")]
    pub(super) sender: Option<Sender>,
    /// The messages that this wake replays. All of them are from `sender`.
    #[serde(default)]
    pub(super) messages: Vec<Message>,
    /// Whether the agent is asked to tell its chat that it is back.
    #[serde(default)]
    pub(super) announces: bool,
    /// Set if the wake waits for a pause to end. The range is the time after the pause during which
    /// the wake is still held back.
    #[serde(default)]
    pub(super) held: Option<Range<Timestamp>>,
    /// When the pause that this wake waited for ended. A message from before then was refused, so
    /// it does not count as a newer turn.
    #[serde(default)]
    pub(super) pause_ended: Option<Timestamp>,
}

/// Deserializes a wake's sender. Also accepts format version 1, which stored only a string that
/// says where the reply goes.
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
    /// Builds the wakes for a generation that begins with `handoff`. Each sender who is waiting for
    /// an answer gets one, because a turn can have only one person's rights.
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
                // If a hook shows the handoff, any newer turn has already seen the unanswered
                // messages.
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

    /// Builds a wake that delivers one sender's `messages` to whichever generation the chat is in.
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

    /// Appends `text` to the wake's text.
    pub fn adding(mut self, text: &str) -> Self {
        self.text += text;
        self
    }

    /// Sets the generation that the wake's messages were originally sent to.
    pub fn sent_in(self, generation: &str) -> Self {
        Self { generation: generation.to_owned(), ..self }
    }

    pub(super) fn is_unsent_relay(&self) -> bool {
        self.tag.starts_with(Prompt::RELAY) && self.sent_at.is_none()
    }

    /// Builds the wakes that retry a failed turn in the same generation. `requests` is the number
    /// of messages that people have sent in that generation so far.
    pub fn retrying(
        chat: &Chat,
        generation: &str,
        tag: &str,
        handoff: &Handoff,
        requests: u64,
    ) -> Vec<Self> {
        // The session still has its context, so the wake can leave out the handoff, just as if a
        // hook showed it.
        let mut layout = MemoryLayout::default();
        layout.hooked = true;
        let wakes = Self::carrying(chat, generation, tag, handoff, &layout).into_iter();
        wakes.map(|wake| Self { needless_above: Some(requests), ..wake }).collect()
    }

    /// Whether the wake's sender has had a newer turn, which already saw the unanswered messages.
    /// If a reply is awaited, another person's turn does not count, because it ran with that
    /// person's rights.
    pub(super) fn is_overtaken(&self, vitals: &Vitals) -> bool {
        let is_same_sender = match (&self.sender, &vitals.last_sender) {
            (Some(own), Some(last)) => own.id == last.id,
            _ => true,
        };
        let has_newer_turn = self.needless_above.is_some_and(|requests| vitals.requests > requests)
            || self.pause_ended.is_some() && vitals.last_request > self.pause_ended;
        has_newer_turn && (is_same_sender || !self.awaited)
    }

    /// Adds an instruction for the agent to tell its chat that it is back.
    pub fn announcing(self) -> Self {
        let text = format!("{}\n{}", self.text.trim_end(), warden_memory::ANNOUNCE_RETURN);
        Self { text, announces: true, ..self }
    }

    /// Marks the wake as one that waits for a pause to end, and holds it back during `held` as
    /// well.
    pub fn after_a_pause(self, held: Range<Timestamp>) -> Self {
        Self { held: Some(held), needless_above: None, ..self }
    }

    pub fn even_after_a_newer_turn(self) -> Self {
        Self { needless_above: None, ..self }
    }

    pub fn queue(self, changes: &Changes<'_>, base: &Base) -> Sql<bool> {
        changes.queue(Lane::Wakes, &self.tag, &self, base.now(), base.settings().wake_lifetime)
    }

    /// Queues `wakes` in order. Returns whether any of them was not queued before.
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
