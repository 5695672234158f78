//! Sends wakes, the messages that start a turn so that an agent goes back to work.

mod wake;

use std::sync::Arc;
use std::time::Duration;

use warden_core::time::apart;
use warden_core::{Activity, Began, Delivery, ErrorKind, Recovery, Result, RuntimeId, Timestamp};

use crate::alerts::{Alerts, texts};
use crate::base::store::{ActionKind, Lane, Queued};
use crate::base::{Base, Chat, Deed, Record, within};
use crate::gateways::Gateways;
use crate::judge::Judge;
use crate::outbox::{Attempted, Handler, Outbox};
use crate::reader::LastWake;

pub use self::wake::Wake;

/// The time limit for one attempt to send a wake. It also covers reading the chat, which has no
/// deadline of its own.
const WAKE_DEADLINE: Duration = Duration::from_secs(300);
/// How long a wake that the runtime accepted may take to appear in the chat's history. After that
/// it counts as lost.
const WAKE_CONFIRM_TIMEOUT: Duration = Duration::from_secs(120);

impl Handler for Wakes {
    type Item = Wake;
    const LANE: Lane = Lane::Wakes;

    async fn attempt(&self, queued: &mut Queued<Wake>) -> Result<Attempted> {
        let runtime = queued.item.chat.runtime.clone();
        within(WAKE_DEADLINE, &runtime, "a wake", self.send(&mut queued.item, queued.expired)).await
    }

    fn runtime_of(wake: &Wake) -> Option<&RuntimeId> {
        Some(&wake.chat.runtime)
    }
}

/// Sends the queued wakes.
pub struct Wakes {
    pub base: Arc<Base>,
    pub outbox: Arc<Outbox>,
    pub alerts: Arc<Alerts>,
    pub gateways: Arc<Gateways>,
    pub judge: Arc<Judge>,
}

impl Wakes {
    /// Sends the wakes that are due.
    pub async fn flush(&self) -> Result<()> {
        self.outbox.drain(self).await
    }

    /// Sends the wake if it is still needed. The wake stays queued until it appears in the chat's
    /// history.
    async fn send(&self, wake: &mut Wake, expired: bool) -> Result<Attempted> {
        let Some(chat) = self.base.find_chat(&wake.chat) else {
            return if expired { self.give_up(wake, true) } else { Ok(Attempted::Pending) };
        };
        let is_held = wake.held.as_ref().is_some_and(|held| held.contains(&self.base.now()));
        if wake.sent_at.is_none()
            && (is_held
                || self.base.is_paused(&chat)?
                || self.gateways.is_out(&wake.chat.runtime)?)
        {
            return Ok(Attempted::Paused);
        } else if wake.held.take().is_some() {
            let (_, ended) = self.base.present_and_ended_pauses()?;
            let own = ended.iter().find(|pause| pause.is_of(&chat.id.runtime, &chat.key().agent));
            wake.pause_ended = own.and_then(|pause| pause.until);
            if expired {
                // The machine was asleep, or no warden was running, when the pause ended. `Paused`
                // renews the wake's expiry, so that its lifetime starts now.
                return Ok(Attempted::Paused);
            }
        }
        let dropped = |why| {
            tracing::info!("WAKE dropped {chat}: {why}");
            Ok(Attempted::Closed)
        };
        let report = match self.judge.look(&chat).await {
            Err(error) if error.kind() == ErrorKind::NotFound && !wake.is_unsent_relay() => {
                return dropped("the chat is gone");
            }
            Err(_) if expired => return self.give_up(wake, true),
            report => report?,
        };
        let state = &report.state;
        let now = self.base.now();
        // An unsent wake that carries messages survives one of our rotations, which can happen
        // while it waits behind another sender's turn.
        let outlasts = wake.is_unsent_relay()
            || wake.sent_at.is_none()
                && !wake.messages.is_empty()
                && state.began != Began::ByPerson
                && self.base.carried(&chat, &state.mark.generation)?.is_some();
        if outlasts && wake.generation != state.mark.generation {
            if !wake.generation.is_empty()
                && self.was_replayed_by_rotation(wake, &chat, &state.mark.generation)?
            {
                return dropped("a rotation has replayed its messages");
            }
            wake.generation.clone_from(&state.mark.generation);
            wake.needless_above = None;
        }
        let has_ended = state.mark.generation != wake.generation || !state.declared;
        // When the agent was paused, the chat was told that the message would be answered. Such a
        // wake must not be dropped silently.
        let is_promised =
            wake.is_unsent_relay() || wake.pause_ended.is_some() && wake.sent_at.is_none();
        if has_ended && is_promised {
            return self.give_up(wake, false);
        } else if has_ended {
            return dropped("its conversation has ended");
        } else if report.vitals.has_wake(&wake.tag) {
            return self.note_sent(wake, &chat, now).map(|()| Attempted::Closed);
        } else if wake.is_overtaken(&report.vitals) {
            return dropped("the chat has had a newer turn");
        } else if wake.sent_at.is_some() && state.activity == Activity::Aborted {
            return dropped("someone stopped it");
        } else if wake.sent_at.is_none() && wake.awaited && state.activity == Activity::Running {
            // The wake may have to wait behind a long turn. `Paused` keeps it from expiring
            // meanwhile.
            return Ok(Attempted::Paused);
        } else if expired && !(wake.sent_at.is_some() && state.activity == Activity::Running) {
            return self.give_up(wake, true);
        } else if matches!(state.activity, Activity::Running | Activity::Unknown)
            || LastWake::load(self.base.store(), &chat.id)?
                .is_some_and(|last| last.tag != wake.tag && last.is_starting(&state.mark, now))
            || self.base.store().is_rotating(&chat.id)?
            || wake.sent_at.is_some_and(|at| apart(at, now) < WAKE_CONFIRM_TIMEOUT)
            || self.base.is_paused(&chat)?
            || self.base.is_vetoed(&chat, Deed::Wake, wake.text.lines().next().unwrap_or_default())
        {
            return Ok(Attempted::Pending);
        }

        let tag = wake.tag.clone();
        let mark = state.mark.clone();
        let attempt = LastWake {
            tag,
            mark,
            prompts: report.vitals.prompts,
            last_progress: report.vitals.last_progress,
            messages: wake.messages.clone(),
            at: now,
        };
        self.base.store().commit(|changes| attempt.save(changes, &chat.id))?;
        let mut recovery = Recovery::new(&wake.text, &wake.tag, wake.awaited || wake.announces);
        recovery.sender.clone_from(&wake.sender);
        recovery.attachments =
            wake.messages.iter().flat_map(|message| message.attachments.clone()).collect();
        let delivery = match chat.runtime.deliver_recovery(chat.key(), &recovery).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => {
                return self.give_up(wake, false);
            }
            delivery => delivery?,
        };
        match delivery {
            Delivery::Started => self.note_sent(wake, &chat, now)?,
            Delivery::AskedToResend => {
                let evidence = "no turn can be started with the sender's rights, so they were asked to send it again";
                tracing::info!("WAKE asked to resend {chat}");
                let record =
                    Record::new(now, Some(&wake.chat), ActionKind::Wake, "resend", evidence);
                self.base.store().commit(|changes| changes.record(&record))?;
            }
            _ if wake.awaited => {
                let text = texts::answered_with_next_message();
                self.alerts.alert("unanswered", Some(&wake.chat), &wake.tag, text)?;
            }
            _ => {}
        }
        let will_show = delivery == Delivery::Started && chat.runtime.history().is_some();
        Ok(if will_show { Attempted::Pending } else { Attempted::Closed })
    }

    /// Sets the wake's `sent_at` and, if this is its first delivery, records it in the history.
    fn note_sent(&self, wake: &mut Wake, chat: &Chat, now: Timestamp) -> Result<()> {
        if wake.sent_at.replace(now).is_some() {
            return Ok(());
        }
        let (reason, evidence) = match wake.awaited {
            true => ("unanswered", wake.text.lines().next().unwrap_or_default()),
            false if !wake.carries_handoff => ("handoff", "the new session was told to carry on"),
            false => ("handoff", "no hook shows this chat its handoff, so a wake carried it"),
        };
        tracing::info!("WAKE sent {chat} reason={reason}");
        self.base.store().commit(|changes| {
            changes.record(&Record::new(now, Some(&wake.chat), ActionKind::Wake, reason, evidence))
        })
    }

    /// Closes a wake that cannot be delivered, and alerts a person if they need to act. If the
    /// obstacle is temporary, a handoff that the wake carried is marked as still owed to the chat.
    fn give_up(&self, wake: &Wake, undeliverable_for_now: bool) -> Result<Attempted> {
        let store = self.base.store();
        let chat_record = store
            .chat_record(&wake.chat)?
            .filter(|chat_record| chat_record.generation == wake.generation);
        if let Some(mut chat_record) =
            chat_record.filter(|_| wake.carries_handoff && undeliverable_for_now)
        {
            chat_record.owes_briefing = true;
            store.commit(|changes| changes.set_chat_record(&wake.chat, &chat_record))?;
        }
        if wake.awaited || !undeliverable_for_now {
            let handoff = store.carried(&wake.chat)?.and_then(|handoff| handoff.full_text_at);
            let file = wake.kept_in.as_deref().or(handoff.as_deref());
            let (cause, text) = match wake.awaited {
                true => ("unanswered", texts::could_not_wake(file)),
                false => ("handoff", texts::handoff_not_delivered(file)),
            };
            self.alerts.alert(cause, Some(&wake.chat), &wake.tag, text)?;
        }
        Ok(Attempted::Closed)
    }

    /// Whether a later rotation has put all of this wake's messages in the handoff of `generation`,
    /// and so deals with them itself.
    fn was_replayed_by_rotation(&self, wake: &Wake, chat: &Chat, generation: &str) -> Result<bool> {
        let carried = self.base.carried(chat, generation)?.unwrap_or_default();
        let is_there =
            |message| carried.unanswered.contains(message) || carried.withheld.contains(message);
        Ok(!wake.messages.is_empty() && wake.messages.iter().all(is_there))
    }
}
