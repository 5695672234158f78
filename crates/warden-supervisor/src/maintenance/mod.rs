//! Keeps a chat's handoffs, rules and notes up to date between its rotations.

mod adoption;
mod checkpoint;
mod facts;
mod rules;

use std::sync::Arc;

use futures_util::StreamExt;
use warden_core::time::between;
use warden_core::{Activity, Began, Result, SessionState, Slot, Timestamp};
use warden_memory::Ending;

pub use self::adoption::Inheritance;
pub use self::checkpoint::{ActiveChats, Checkpoint, is_recent};
use crate::alerts::Alerts;
use crate::base::store::Changes;
use crate::base::{Base, Chat, ChatRecord, PassContext, within};
use crate::handoffs::{HandoffTarget, Handoffs, session_label};
use crate::judge::{ChatReport, Judge};
use crate::memory::MemoryFiles;
use crate::pages::Pages;
use crate::polling::OVERDUE;
use crate::reader::Reader;
use crate::summarizer::Summarizer;
use crate::wakes::Wake;

/// How many chats one task maintains concurrently. Much of that work is waiting for the disk.
const MAINTAINED_AT_ONCE: usize = 3;
/// How many turns after one of our resets are each followed by a call to `Control::settle`, which
/// lets the runtime do any upkeep that the reset needs.
const UNSETTLED_TURNS: u64 = 3;

/// Keeps the handoffs, rules and notes of a chat current between its rotations.
#[derive(Clone)]
pub struct Maintenance {
    pub base: Arc<Base>,
    pub reader: Arc<Reader>,
    pub alerts: Arc<Alerts>,
    pub handoffs: Arc<Handoffs>,
    pub pages: Arc<Pages>,
    pub summarizer: Arc<Summarizer>,
    pub memory: Arc<MemoryFiles>,
    pub judge: Arc<Judge>,
}

impl Maintenance {
    /// Maintains each of `chats` that no other task is working on.
    pub async fn maintain_all(&self, chats: Vec<Chat>) {
        let maintain = async |chat: Chat| {
            if let Err(error) =
                within(OVERDUE, &chat.id.runtime, "reading a chat", self.maintain_if_free(&chat))
                    .await
            {
                self.alerts.report_chat_fault(&chat, &error);
            }
        };
        futures_util::stream::iter(chats).for_each_concurrent(MAINTAINED_AT_ONCE, maintain).await;
    }

    async fn maintain_if_free(&self, chat: &Chat) -> Result<()> {
        match self.base.try_lock_chat(chat)? {
            Some(_lock) if !self.base.store().is_rotating(&chat.id)? => self.maintain(chat).await,
            _ => Ok(()),
        }
    }

    fn refresh_is_due(
        &self,
        chat: &Chat,
        state: &SessionState,
        chat_record: Option<&ChatRecord>,
        pass: &PassContext,
    ) -> bool {
        let interval = self.base.settings().sync_interval;
        let is_live = state.activity != Activity::Fresh
            && !state.one_shot
            && !state.personal
            && !self.base.is_dormant(chat, state, pass);
        let is_stale = |(at, progress): &(Timestamp, String)| {
            // A running turn can make progress without moving the chat's mark.
            let changed = *progress != state.mark.progress || state.activity == Activity::Running;
            changed && (pass.now < *at || between(*at, pass.now) >= interval)
        };
        let synced = chat_record.and_then(|chat_record| chat_record.synced.as_ref());
        is_live
            && !interval.is_zero()
            && chat.runtime.memory().is_some()
            && synced.is_none_or(is_stale)
    }

    /// Whether `maintain` has any work to do for this chat.
    pub fn needs_maintenance(&self, chat: &Chat, report: &ChatReport, pass: &PassContext) -> bool {
        let state = &report.state;
        let chat_record = report.chat_record.as_ref();
        let owed = |chat_record: &ChatRecord| {
            chat_record.generation != state.mark.generation
                || (chat_record.owes_briefing && state.activity == Activity::Idle)
                || is_unsettled(chat_record, report)
        };
        report.readable
            && (chat_record.is_some_and(owed)
                || self.refresh_is_due(chat, state, chat_record, pass)
                || self.has_facts_to_save(chat, report, chat_record, pass))
    }

    /// Does the upkeep that is due for one chat: catches up with a reset, settles the runtime,
    /// queues a handoff that is still owed, refreshes the standby handoff and saves facts.
    async fn maintain(&self, chat: &Chat) -> Result<()> {
        let report = self.judge.report(chat, None).await?;
        let state = report.state.clone();
        let mut chat_record =
            chat.off_thread(self, move |this, chat| this.follow(chat, &state)).await?;
        if let Some(control) =
            chat.runtime.control().filter(|_| is_unsettled(&chat_record, &report))
        {
            control.settle(chat.key()).await?;
            chat_record.settled = Some(report.state.mark.progress.clone());
            self.base.store().note(|changes| changes.set_chat_record(&chat.id, &chat_record))?;
        }
        chat.off_thread(self, move |this, chat| {
            if chat_record.owes_briefing && report.state.activity == Activity::Idle {
                this.queue_briefing(chat, &report.state, &mut chat_record)?;
            }
            let pass = this.base.pass_context()?;
            if this.refresh_is_due(chat, &report.state, Some(&chat_record), &pass) {
                chat_record.synced = Some((pass.now, report.state.mark.progress.clone()));
                this.refresh_handoff(chat, &report.state)?;
                this.base
                    .store()
                    .note(|changes| changes.set_chat_record(&chat.id, &chat_record))?;
            }
            match this.has_facts_to_save(chat, &report, Some(&chat_record), &pass) {
                true => this.save_facts(chat, &report, &mut chat_record),
                false => Ok(()),
            }
        })
        .await
    }

    /// Returns the chat's record, updated to the generation of `state`. If someone else has reset
    /// the chat, this also decides what the new generation inherits from the old one.
    pub fn follow(&self, chat: &Chat, state: &SessionState) -> Result<ChatRecord> {
        let old = self.base.store().chat_record(&chat.id)?;
        if let Some(current) = old.clone().filter(|old| old.generation == state.mark.generation) {
            return Ok(current);
        }
        let layout = chat.layout()?;
        let mut remedies = old.as_ref().map(|old| old.remedies.clone()).unwrap_or_default();
        remedies.last_retry = None;
        let mut chat_record = ChatRecord {
            generation: state.mark.generation.clone(),
            remedies,
            ..ChatRecord::default()
        };
        let is_new = old.is_none();
        let handoff = match (old, state.began) {
            (None, _) => self.memory.inherited_from_bash(chat, &layout),
            (Some(_), Began::ByPerson) => self.keep_only_pinned_rules(chat, &layout)?,
            (Some(old), began) => {
                let observed = self.reader.read_ended(chat, &old.generation, &[])?.observed;
                let generation = old.generation.clone();
                let session = old.generation.clone();
                let basis = HandoffTarget { generation, session, ..HandoffTarget::of(state) };
                let ending = observed.unfinished().map_or(Ending::Finished, Ending::CutOff);
                let mut handoff = self.handoffs.build(chat, &basis, &observed, ending)?;
                handoff.full_text_at = self.base.handoff_path(chat, "");
                if began != Began::ByRuntime {
                    // The runtime does not say who reset the chat, so a person may have asked for a
                    // clean slate. Keep the open items, but only as much of the conversation as the
                    // chat is still being shown.
                    let shown = self.base.carried(chat, &old.generation)?.filter(|_| layout.hooked);
                    handoff.take_conversation_of(shown.unwrap_or_default());
                } else {
                    self.memory.remember(chat, &layout, &handoff, &old.generation)?;
                    self.memory.publish(chat, &layout, Slot::Current, Some(&handoff))?;
                    chat_record.owes_briefing = !layout.hooked;
                    tracing::info!("HANDOFF after the runtime's own reset {chat}");
                }
                Some(handoff)
            }
        };
        let begin = |changes: &Changes<'_>| {
            changes.begin_generation(&chat.id, &chat_record, handoff.as_ref())
        };
        // A new chat without a handoff needs no durable write. If the record is lost, the chat is
        // simply treated as new again.
        if is_new && handoff.is_none() {
            self.base.store().note(begin)
        } else {
            self.base.store().commit(begin)
        }?;
        Ok(chat_record)
    }

    /// Rebuilds the chat's live handoff, saves it, and publishes it on standby in case the runtime
    /// resets the chat by itself.
    fn refresh_handoff(&self, chat: &Chat, state: &SessionState) -> Result<()> {
        let mut layout = chat.layout()?;
        let reading = self.reader.read(chat, state)?;
        let mut handoff = self.handoffs.build_from(chat, state, &reading)?;
        // Leave the handoff file alone. It holds the handoff that the session began with, and a
        // refreshed handoff has no summary.
        layout.handoff_file = None;
        handoff.full_text_at = self.base.handoff_path(chat, "");
        handoff.last_at = handoff.last_at.or(Some(state.updated_at));
        self.memory.remember(chat, &layout, &handoff, &session_label(state))?;
        self.pages.mirror_live(chat, &handoff, &reading.sources)?;
        self.memory.publish(chat, &layout, Slot::Standby, Some(&handoff))
    }

    /// Queues a wake that delivers the chat's handoff, unless a hook shows it, and clears
    /// `owes_briefing`.
    pub fn queue_briefing(
        &self,
        chat: &Chat,
        state: &SessionState,
        chat_record: &mut ChatRecord,
    ) -> Result<()> {
        let layout = chat.layout()?;
        let carried = self.base.store().carried(&chat.id)?;
        let tag = chat.id.tag("wake", &state.mark);
        let wakes = carried.filter(|_| !layout.hooked).map(|mut handoff| {
            // This wake only delivers the handoff. It is too late to replay messages or resume
            // work.
            handoff.unanswered = Vec::new();
            handoff.interrupted_work = false;
            Wake::carrying(chat, &chat_record.generation, &tag, &handoff, &layout)
        });
        chat_record.owes_briefing = false;
        self.base.store().commit(|changes| {
            Wake::queue_all(wakes.unwrap_or_default(), changes, &self.base)?;
            changes.set_chat_record(&chat.id, chat_record)
        })
    }
}

/// Whether `Control::settle` is due: we began this generation, it is in its first few turns, and it
/// has progressed since the last call.
fn is_unsettled(chat_record: &ChatRecord, report: &ChatReport) -> bool {
    chat_record.settled.as_ref().is_some_and(|progress| *progress != report.state.mark.progress)
        && (1..=UNSETTLED_TURNS).contains(&report.vitals.prompts)
}
