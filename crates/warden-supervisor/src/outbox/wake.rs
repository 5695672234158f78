use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};
use warden_core::time::apart;
use warden_core::{
    Activity, Began, Delivery, ErrorKind, Event, EventKind, Mark, MemoryLayout, Message, Prompt,
    Recovery, Result, Sender, SessionState, Speaker, Timestamp, Vitals,
};
use warden_memory::Handoff;

use super::{Item, Progress};
use crate::chat::{Chat, ChatId};
use crate::store::Changes;
use crate::{ChatReport, Deed, Record, Supervisor};

/// A wake that was accepted, and has not shown in the history after this long, was lost.
const SHOWS_WITHIN: Duration = Duration::from_secs(120);
/// A wake's turn starts this soon after its runtime has accepted it.
const STARTS_WITHIN: Duration = Duration::from_secs(10);

/// A message that sets an agent to work again, addressed to one generation of one chat.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wake {
    chat: ChatId,
    generation: String,
    tag: String,
    text: String,
    /// Whether someone is waiting for the reply. If not, the wake only carries the handoff.
    awaited: bool,
    /// Whether the handoff has no other way to the model.
    carries_handoff: bool,
    /// The wake is needless once its sender has written again, beyond this many messages.
    needless_above: Option<u64>,
    sent_at: Option<Timestamp>,
    /// The file with the messages that it relays.
    #[serde(default)]
    kept_in: Option<PathBuf>,
    /// Whose rights the turn gets.
    #[serde(default, alias = "reply_to", deserialize_with = "stored_sender")]
    sender: Option<Sender>,
    /// The messages that it replays, all of that sender.
    #[serde(default)]
    messages: Vec<Message>,
    #[serde(default)]
    announces: bool,
    /// If it waits for a pause to end, the time after that in which it is not sent either.
    #[serde(default)]
    held: Option<Range<Timestamp>>,
    /// When that pause ended. A message from before then was refused, and is no newer turn.
    #[serde(default)]
    pause_ended: Option<Timestamp>,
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

/// The last wake that was handed to a chat's runtime, and how the chat stood just before.
#[derive(Serialize, Deserialize)]
pub struct Attempt {
    tag: String,
    mark: Mark,
    prompts: u64,
    last_progress: Option<Timestamp>,
    #[serde(default)]
    messages: Vec<Message>,
    #[serde(default)]
    at: Timestamp,
}

impl Attempt {
    /// Whether its turn may be about to show, so that another wake would cut in on it.
    fn is_starting(&self, report: &ChatReport, now: Timestamp) -> bool {
        self.mark == report.state.mark && apart(self.at, now) < STARTS_WITHIN
    }

    /// The messages that `prompt` replays, if it is this wake and replays any.
    pub fn replayed_by(&self, prompt: &Prompt) -> Option<&[Message]> {
        let is_this = matches!(&prompt.speaker, Speaker::Warden(tag) if *tag == self.tag);
        (is_this && !self.messages.is_empty()).then_some(&self.messages)
    }

    /// The wake as a prompt, if the chat has since had a turn of which its history shows no start.
    pub fn as_failed_turn(&self, state: &SessionState, vitals: &Vitals) -> Option<Event> {
        let has_run = self.mark.generation == state.mark.generation && self.mark != state.mark;
        let prompt = EventKind::Prompt(Prompt::new(Prompt::tagged("", &self.tag)));
        (has_run && vitals.prompts == self.prompts).then(|| Event::new(self.last_progress, prompt))
    }
}

impl Chat {
    pub fn last_attempt(&self) -> Result<Option<Attempt>> {
        self.store().fact(&self.attempt_fact())
    }

    fn attempt_fact(&self) -> String {
        crate::survey::fact::last_wake(&self.id.name())
    }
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

    fn is_unsent_relay(&self) -> bool {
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
    fn is_overtaken(&self, vitals: &Vitals) -> bool {
        let is_same_sender = match (&self.sender, &vitals.last_sender) {
            (Some(own), Some(last)) => own.id == last.id,
            _ => true,
        };
        let has_newer_turn = self.needless_above.is_some_and(|requests| vitals.requests > requests)
            || self.pause_ended.is_some() && vitals.last_request > self.pause_ended;
        has_newer_turn && (is_same_sender || !self.awaited)
    }

    /// Whether a rotation since has taken over its messages, and has a wake of its own for them.
    fn was_handed_on(&self, chat: &Chat, generation: &str) -> Result<bool> {
        let carried = chat.carried(generation)?.unwrap_or_default();
        let is_there =
            |message| carried.unanswered.contains(message) || carried.withheld.contains(message);
        Ok(!self.messages.is_empty() && self.messages.iter().all(is_there))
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

    pub fn queue(self, changes: &Changes<'_>, supervisor: &Supervisor) -> rusqlite::Result<bool> {
        let key = self.tag.clone();
        changes.queue(
            &key,
            &Item::Wake(self),
            supervisor.now(),
            supervisor.settings().wake_lifetime,
        )
    }

    /// Queues `wakes` in their order. Returns whether any is new.
    pub fn queue_all(
        wakes: Vec<Self>,
        changes: &Changes<'_>,
        supervisor: &Supervisor,
    ) -> rusqlite::Result<bool> {
        wakes.into_iter().try_fold(false, |any, wake| Ok(wake.queue(changes, supervisor)? || any))
    }

    pub(super) fn chat(&self) -> &ChatId {
        &self.chat
    }

    /// Sends the wake if it is still wanted. It stays queued until it shows in the chat's history.
    pub(super) async fn attempt(
        &mut self,
        supervisor: &Supervisor,
        expired: bool,
    ) -> Result<Progress> {
        let Some(chat) = Chat::find(supervisor, &self.chat) else {
            return if expired { self.give_up(supervisor, true) } else { Ok(Progress::Pending) };
        };
        let is_held = self.held.as_ref().is_some_and(|held| held.contains(&supervisor.now()));
        if self.sent_at.is_none()
            && (is_held || chat.is_paused()? || supervisor.gateway_is_out(&self.chat.runtime)?)
        {
            return Ok(Progress::Held);
        } else if self.held.take().is_some() {
            let (_, ended) = supervisor.present_and_ended_pauses()?;
            let own = ended.iter().find(|pause| pause.is_of(&chat.id.runtime, &chat.key().agent));
            self.pause_ended = own.and_then(|pause| pause.until);
            if expired {
                // The machine slept, or no warden ran, through the end of the pause. Its time starts now.
                return Ok(Progress::Held);
            }
        }
        let dropped = |why| {
            tracing::info!("WAKE dropped {chat}: {why}");
            Ok(Progress::Closed)
        };
        let report = match chat.look().await {
            Err(error) if error.kind() == ErrorKind::NotFound && !self.is_unsent_relay() => {
                return dropped("the chat is gone");
            }
            Err(_) if expired => return self.give_up(supervisor, true),
            report => report?,
        };
        let (state, now) = (&report.state, supervisor.now());
        // Its messages outlast a rotation of ours, as when it has waited behind another sender's turn.
        let outlasts = self.is_unsent_relay()
            || self.sent_at.is_none()
                && !self.messages.is_empty()
                && state.began != Began::ByPerson
                && chat.carried(&state.mark.generation)?.is_some();
        if outlasts && self.generation != state.mark.generation {
            if !self.generation.is_empty() && self.was_handed_on(&chat, &state.mark.generation)? {
                return dropped("a rotation has replayed its messages");
            }
            self.generation.clone_from(&state.mark.generation);
            self.needless_above = None;
        }
        let has_ended = state.mark.generation != self.generation || !state.declared;
        // Its chat was told at the pause that the message would be answered.
        let is_promised =
            self.is_unsent_relay() || self.pause_ended.is_some() && self.sent_at.is_none();
        if has_ended && is_promised {
            return self.give_up(supervisor, false);
        } else if has_ended {
            return dropped("its conversation has ended");
        } else if report.vitals.has_wake(&self.tag) {
            return self.note_sent(&chat, now).map(|()| Progress::Closed);
        } else if self.is_overtaken(&report.vitals) {
            return dropped("the chat has had a newer turn");
        } else if self.sent_at.is_some() && state.activity == Activity::Aborted {
            return dropped("someone stopped it");
        } else if self.sent_at.is_none() && self.awaited && state.activity == Activity::Running {
            // It may wait behind a long turn, and must not expire meanwhile.
            return Ok(Progress::Held);
        } else if expired && !(self.sent_at.is_some() && state.activity == Activity::Running) {
            return self.give_up(supervisor, true);
        } else if matches!(state.activity, Activity::Running | Activity::Unknown)
            || chat
                .last_attempt()?
                .is_some_and(|last| last.tag != self.tag && last.is_starting(&report, now))
            || chat.store().open_rotation(&chat.id)?.is_some()
            || self.sent_at.is_some_and(|at| apart(at, now) < SHOWS_WITHIN)
            || chat.is_paused()?
            || chat.is_vetoed(Deed::Wake, self.text.lines().next().unwrap_or_default())
        {
            return Ok(Progress::Pending);
        }

        let (tag, mark) = (self.tag.clone(), state.mark.clone());
        let attempt = Attempt {
            tag,
            mark,
            prompts: report.vitals.prompts,
            last_progress: report.vitals.last_progress,
            messages: self.messages.clone(),
            at: now,
        };
        chat.store().commit(|changes| changes.set_fact(&chat.attempt_fact(), &attempt))?;
        let mut recovery = Recovery::new(&self.text, &self.tag, self.awaited || self.announces);
        recovery.sender.clone_from(&self.sender);
        recovery.attachments =
            self.messages.iter().flat_map(|message| message.attachments.clone()).collect();
        let delivery = match chat.runtime.deliver_recovery(chat.key(), &recovery).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                return self.give_up(supervisor, false);
            }
            delivery => delivery?,
        };
        match delivery {
            Delivery::Started => self.note_sent(&chat, now)?,
            Delivery::AskedToResend => {
                let evidence = "no turn can be started with the sender's rights, so they were asked to send it again";
                tracing::info!("WAKE asked to resend {chat}");
                let record = Record::new(now, Some(&self.chat), "wake", "resend", evidence);
                chat.store().commit(|changes| changes.record(&record))?;
            }
            _ if self.awaited => {
                let text = "A message is unanswered, and the chat can be neither woken nor told so. The \
                    agent has the message, and answers it once anyone writes there again.";
                supervisor.alert("unanswered", Some(&self.chat), &self.tag, text)?;
            }
            _ => {}
        }
        let will_show = delivery == Delivery::Started && chat.runtime.history().is_some();
        Ok(if will_show { Progress::Pending } else { Progress::Closed })
    }

    fn note_sent(&mut self, chat: &Chat, now: Timestamp) -> Result<()> {
        if self.sent_at.replace(now).is_some() {
            return Ok(());
        }
        let (reason, evidence) = match self.awaited {
            true => ("unanswered", self.text.lines().next().unwrap_or_default()),
            false if !self.carries_handoff => ("handoff", "the new session was told to carry on"),
            false => ("handoff", "no hook shows this chat its handoff, so a wake carried it"),
        };
        tracing::info!("WAKE sent {chat} reason={reason}");
        chat.store().commit(|changes| {
            changes.record(&Record::new(now, Some(&self.chat), "wake", reason, evidence))
        })
    }

    fn give_up(&self, supervisor: &Supervisor, undeliverable_for_now: bool) -> Result<Progress> {
        let store = supervisor.store();
        let lineage =
            store.lineage(&self.chat)?.filter(|lineage| lineage.generation == self.generation);
        if let Some(mut lineage) = lineage.filter(|_| self.carries_handoff && undeliverable_for_now)
        {
            lineage.owes_briefing = true;
            store.commit(|changes| changes.set_lineage(&self.chat, &lineage))?;
        }
        let trouble = match self.awaited {
            true => Some(("unanswered", "A message is still unanswered, and the agent could not be woken. Send it again.")),
            false => (!undeliverable_for_now).then_some((
                "handoff",
                "The chat can be neither woken nor shown its handoff. Run `session-warden install`.",
            )),
        };
        if let Some((cause, text)) = trouble {
            let file = store.carried(&self.chat)?.and_then(|handoff| handoff.full_text_at);
            let place = match (&self.kept_in, file) {
                (Some(kept), _) => format!(" It is kept in {}", kept.display()),
                (None, Some(file)) => format!(" The last handoff is {}", file.display()),
                (None, None) => String::new(),
            };
            supervisor.alert(cause, Some(&self.chat), &self.tag, &format!("{text}{place}"))?;
        }
        Ok(Progress::Closed)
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
