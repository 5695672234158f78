//! Checkpoints: saves the handoffs of an agent's chats without replacing their sessions.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;
use warden_core::policy::Health;
use warden_core::time::between;
use warden_core::{
    Activity, Error, ErrorKind, Liveness, Recovery, Result, Runtime, RuntimeId, SessionKey,
    SessionState, Slot, Timestamp,
};
use warden_memory::{Ending, Handoff};

use super::Maintenance;
use crate::base::store::ActionKind;
use crate::base::{Chat, Deed, Record};
use crate::handoffs::{HandoffTarget, ending_now, session_label};
use crate::judge::ChatReport;

/// How recently a chat must have been active to be worth spending a model's tokens on.
const RECENT: Duration = Duration::from_secs(86_400);
const POLL: Duration = Duration::from_millis(500);
/// How long a running turn must be without a process before it counts as dead. A turn is marked as
/// running shortly before its process starts, and shortly after the process ends.
const DEAD_TURN_AFTER: Duration = Duration::from_secs(15);
/// The most chats that are checkpointed at once. The limit exists because each of them holds a
/// lock.
const MAX_PARALLEL: usize = 16;
const SAVE_STATE: &str = "This session may be about to be replaced by an empty one. Write whatever \
    you will need to carry on, and have not written down yet, to your memory files. Then reply in \
    one paragraph with where the work stands. Nobody in the chat sees this turn.";

/// One chat's saved handoff.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The chat's state at the time of the checkpoint.
    pub state: SessionState,
    /// The handoff, which describes what the chat was doing.
    pub handoff: Handoff,
    /// The files that the handoff was written to.
    pub files: Vec<PathBuf>,
    /// Whether a turn was still running when the wait for it timed out.
    pub is_mid_turn: bool,
}

fn seems_at_work(report: &ChatReport) -> bool {
    report.state.activity == Activity::Running && report.health != Health::Critical
}

fn has_lost_its_process(report: &ChatReport) -> bool {
    report.state.process == Liveness::Gone
}

/// The chats of an agent that have something to save.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ActiveChats {
    /// The chats that have messages, with the most recently active one last.
    pub sessions: Vec<SessionKey>,
    /// Errors from reading the agent's chats. If there are any, `sessions` may be incomplete.
    pub faults: Vec<Error>,
}

impl Maintenance {
    /// Lists the chats of `agent` that have messages, or only its chat `channel`. Implements
    /// `Supervisor::active_chats`.
    pub async fn active_chats(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        channel: Option<&str>,
    ) -> Result<ActiveChats> {
        let mut listing = self.base.runtime(runtime)?.list_sessions().await?;
        listing.problems.retain(|problem| problem.agent.as_ref().is_none_or(|of| of == agent));
        let mut faults: Vec<_> = listing
            .problems
            .iter()
            .map(|problem| Error::new(ErrorKind::Invalid, &problem.message))
            .collect();
        listing.sessions.retain(|chat| {
            let is_chosen = channel.map_or(!chat.one_shot, |channel| channel == chat.key.channel);
            chat.key.agent == agent && chat.declared && is_chosen
        });
        listing.sessions.sort_by_key(|chat| chat.updated_at);
        let (fresh, active): (Vec<_>, Vec<_>) =
            listing.sessions.into_iter().partition(|chat| chat.activity == Activity::Fresh);
        // An unreadable transcript looks like an empty one, so read each fresh chat to surface any
        // error.
        for chat in fresh {
            faults.extend(self.judge.report_on(runtime, &chat.key).await.err());
        }
        Ok(ActiveChats { sessions: active.into_iter().map(|chat| chat.key).collect(), faults })
    }

    /// Builds the handoff that the chat would leave now, without calling a model. Implements
    /// `Supervisor::observed_handoff`.
    pub async fn observed_handoff(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
    ) -> Result<Handoff> {
        let chat = self.base.chat(runtime, session)?;
        let report = self.judge.report(&chat, None).await?;
        let is_mid_turn = seems_at_work(&report) && !has_lost_its_process(&report);
        chat.off_thread(self, move |this, chat| this.handoff_at(chat, &report, is_mid_turn)).await
    }

    /// Saves the handoff of each of `sessions`, after waiting for its running turn. Implements
    /// `Supervisor::checkpoint`.
    pub async fn checkpoint(
        &self,
        runtime: &RuntimeId,
        sessions: &[SessionKey],
        why: &str,
    ) -> Result<Vec<Result<Checkpoint>>> {
        self.base.ensure_may_act()?;
        let runtime: &Arc<dyn Runtime> = self.base.runtime(runtime)?;
        let patience = Instant::now() + self.base.settings().handoff_wait;
        let mut results = Vec::new();
        for batch in sessions.chunks(MAX_PARALLEL) {
            let mut tasks = JoinSet::new();
            for (at, key) in batch.iter().enumerate() {
                let chat = self.base.chat_in(runtime, key);
                let why = why.to_owned();
                let this = self.clone();
                tasks.spawn(async move { (at, this.checkpoint_chat(&chat, patience, why).await) });
            }
            let mut done = tasks.join_all().await;
            done.sort_by_key(|(at, _)| *at);
            results.extend(done.into_iter().map(|(_, result)| result));
        }
        self.pages.flush().await.map(|()| results)
    }

    /// Builds the chat's handoff for the state in `report`, without a model's summary. Blocks the
    /// thread.
    fn handoff_at(&self, chat: &Chat, report: &ChatReport, is_mid_turn: bool) -> Result<Handoff> {
        let ending = match is_mid_turn {
            true => Ending::Blocked("a turn was still running".into()),
            false => ending_now(&report.state, &report.vitals),
        };
        let observed = self.reader.read(chat, &report.state)?.observed;
        let mut handoff =
            self.handoffs.build(chat, &HandoffTarget::of(&report.state), &observed, ending)?;
        handoff.last_at = handoff.last_at.or(Some(report.state.updated_at));
        Ok(handoff)
    }

    /// Waits for the chat's running turn to end, until `patience` at the latest. Returns true if
    /// the turn is still marked as running but its process is gone.
    async fn until_turn_ends(&self, chat: &Chat, patience: Instant) -> Result<bool> {
        let mut last_alive = Instant::now();
        loop {
            let report = self.judge.report(chat, None).await?;
            if !seems_at_work(&report) {
                return Ok(false);
            } else if !has_lost_its_process(&report) {
                last_alive = Instant::now();
            }
            if last_alive.elapsed() >= DEAD_TURN_AFTER || Instant::now() >= patience {
                return Ok(has_lost_its_process(&report));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn checkpoint_chat(
        &self,
        chat: &Chat,
        patience: Instant,
        why: String,
    ) -> Result<Checkpoint> {
        let was_dead = self.until_turn_ends(chat, patience).await?;
        let _lock = self.base.lock_chat_soon(chat).await?;
        let before = self.judge.report(chat, None).await?;
        let is_recent = is_recent(&before.state, self.base.now());
        if is_recent && before.state.activity == Activity::Idle {
            self.ask_to_save_state(chat, &before).await;
        }
        let report = self.judge.report(chat, None).await?;
        let is_mid_turn = seems_at_work(&report) && !(was_dead && has_lost_its_process(&report));
        let state = report.state.clone();
        let read = chat.off_thread(self, move |this, chat| {
            let chat_record = this.follow(chat, &report.state)?;
            let handoff = this.handoff_at(chat, &report, is_mid_turn)?;
            Ok::<_, Error>((chat_record, handoff, this.reader.read(chat, &report.state)?.sources))
        });
        let (mut chat_record, mut handoff, sources) = read.await?;
        if is_recent {
            self.summarizer
                .summarise(chat, &session_label(&state), &handoff, &sources)
                .await
                .add_to(&mut handoff);
        }
        handoff.full_text_at = self.base.handoff_path(chat, "-checkpoint");

        chat.off_thread(self, move |this, chat| {
            let layout = chat.layout()?;
            let session = session_label(&state);
            let now = this.base.now();
            let written = this.memory.write_memory(chat, &layout, &handoff, &session)?;
            let files = written.into_iter().collect::<Result<Vec<_>>>()?;
            this.memory.publish(chat, &layout, Slot::Standby, Some(&handoff))?;
            this.pages.mirror_checkpoint(chat, &handoff, &sources)?;
            // Mark the handoff as refreshed, or the next refresh would replace it with one that has
            // no summary.
            chat_record.synced = Some((now, state.mark.progress.clone()));
            let place = files.first().map(|file| format!("saved in {}", file.display()));
            let mut record = Record::new(
                now,
                Some(&chat.id),
                ActionKind::Handoff,
                &why,
                &place.unwrap_or_default(),
            );
            record.session = Some(session);
            this.base.store().commit(|changes| {
                changes.record(&record).and(changes.set_chat_record(&chat.id, &chat_record))
            })?;
            tracing::info!(
                "HANDOFF complete {chat} reason={}",
                warden_core::text::one_line(&why, 80)
            );
            Ok(Checkpoint { state, handoff, files, is_mid_turn })
        })
        .await
    }

    /// Asks the agent, in a turn that nobody in the chat sees, to save its state to its memory
    /// files, if that is enabled. Nothing depends on this turn, so a failure is only logged.
    pub async fn ask_to_save_state(&self, chat: &Chat, report: &ChatReport) {
        let settings = self.base.settings();
        // After a crash the chat may already have had this turn under an earlier mark, so check its
        // last prompt.
        let is_wanted = settings.save_state_turn
            && !report.vitals.is_last_prompt_ours("save")
            && self.base.is_paused(chat).is_ok_and(|is_paused| !is_paused)
            && !self.base.is_vetoed(chat, Deed::Wake, "to save its state");
        let Some(control) = chat.runtime.control().filter(|_| is_wanted) else { return };
        let mut turn = Recovery::new(SAVE_STATE, &chat.id.tag("save", &report.state.mark), false);
        turn.sender.clone_from(&report.vitals.last_sender);
        if let Err(error) =
            control.silent_turn(chat.key(), &turn, settings.save_state_timeout).await
        {
            tracing::warn!("SAVE-STATE turn skipped {chat}: {error}");
        }
    }
}

/// Whether the chat was active recently enough to be worth a model's tokens.
pub fn is_recent(state: &SessionState, now: Timestamp) -> bool {
    between(state.updated_at, now) < RECENT
}
