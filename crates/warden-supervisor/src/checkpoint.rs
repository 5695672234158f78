//! Saving what an agent's chats are doing, without replacing their sessions.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;
use warden_core::policy::Health;
use warden_core::time::between;
use warden_core::{
    Activity, Error, ErrorKind, Liveness, Result, Runtime, RuntimeId, SessionKey, SessionState,
    Slot,
};
use warden_memory::{Ending, Handoff};

use crate::chat::Chat;
use crate::handoffs::Basis;
use crate::memory::session_label;
use crate::sync::ending_now;
use crate::{ChatReport, Record, Supervisor};

/// A chat that has been quiet for longer is not worth a model's tokens.
const RECENT: Duration = Duration::from_secs(86_400);
const POLL: Duration = Duration::from_millis(500);
/// A turn counts as running a moment before its process starts, and after that has ended.
const WITHOUT_A_PROCESS: Duration = Duration::from_secs(15);
/// Each holds a lock.
const AT_ONCE: usize = 16;

/// One chat's saved handoff.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The chat, as it was then.
    pub state: SessionState,
    /// What it was doing.
    pub handoff: Handoff,
    /// The files that it was written to.
    pub files: Vec<PathBuf>,
    /// Whether a turn was still at work when the wait for it ran out.
    pub is_mid_turn: bool,
}

fn seems_at_work(report: &ChatReport) -> bool {
    report.state.activity == Activity::Running && report.health != Health::Critical
}

fn has_lost_its_process(report: &ChatReport) -> bool {
    report.state.process == Liveness::Gone
}

impl Supervisor {
    /// The chats of `agent` that have messages, or just its chat `channel`, the latest last; and the
    /// faults that may hide others.
    #[doc(hidden)]
    pub async fn active_chats(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        channel: Option<&str>,
    ) -> Result<(Vec<SessionKey>, Vec<Error>)> {
        let mut listing = self.runtime(runtime)?.list_sessions().await?;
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
        // A transcript in which nothing can be read looks like one with no messages.
        for chat in fresh {
            faults.extend(self.report(runtime, &chat.key).await.err());
        }
        Ok((active.into_iter().map(|chat| chat.key).collect(), faults))
    }

    /// The handoff that the chat would leave now. It calls no model and changes nothing.
    pub async fn observed_handoff(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
    ) -> Result<Handoff> {
        let chat = self.chat(runtime, session)?;
        let report = chat.judge_afresh(None).await?;
        let is_mid_turn = seems_at_work(&report) && !has_lost_its_process(&report);
        chat.off_thread(move |chat| chat.handoff_at(&report, is_mid_turn)).await
    }

    /// Waits out the running turns of `sessions`, then writes the handoff of each to its memory files.
    /// Each has a result of its own, in their order.
    pub async fn checkpoint(
        &self,
        runtime: &RuntimeId,
        sessions: &[SessionKey],
        why: &str,
    ) -> Result<Vec<Result<Checkpoint>>> {
        self.ensure_may_act()?;
        let runtime: &Arc<dyn Runtime> = self.runtime(runtime)?;
        let (patience, mut results) = (Instant::now() + self.settings().handoff_wait, Vec::new());
        for batch in sessions.chunks(AT_ONCE) {
            let mut tasks = JoinSet::new();
            for (at, key) in batch.iter().enumerate() {
                let (chat, why) = (Chat::new(self, runtime, key), why.to_owned());
                tasks.spawn(async move { (at, chat.checkpoint(patience, why).await) });
            }
            let mut done = tasks.join_all().await;
            done.sort_by_key(|(at, _)| *at);
            results.extend(done.into_iter().map(|(_, result)| result));
        }
        self.deliver_pages().await.map(|()| results)
    }
}

impl Chat {
    pub fn is_recent(&self, state: &SessionState) -> bool {
        between(state.updated_at, self.supervisor.now()) < RECENT
    }

    /// It blocks.
    fn handoff_at(&self, report: &ChatReport, is_mid_turn: bool) -> Result<Handoff> {
        let ending = match is_mid_turn {
            true => Ending::Blocked("a turn was still running".into()),
            false => ending_now(&report.state, &report.vitals),
        };
        let observed = self.read(&report.state)?.observed;
        let mut handoff = self.build_handoff(&Basis::of(&report.state), &observed, ending)?;
        handoff.last_at = handoff.last_at.or(Some(report.state.updated_at));
        Ok(handoff)
    }

    /// Waits for the running turn, if there is one. Returns whether that turned out to be dead.
    async fn until_turn_ends(&self, patience: Instant) -> Result<bool> {
        let mut last_alive = Instant::now();
        loop {
            let report = self.judge_afresh(None).await?;
            if !seems_at_work(&report) {
                return Ok(false);
            } else if !has_lost_its_process(&report) {
                last_alive = Instant::now();
            }
            if last_alive.elapsed() >= WITHOUT_A_PROCESS || Instant::now() >= patience {
                return Ok(has_lost_its_process(&report));
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn checkpoint(&self, patience: Instant, why: String) -> Result<Checkpoint> {
        let was_dead = self.until_turn_ends(patience).await?;
        let _lock = self.lock_soon().await?;
        let before = self.judge_afresh(None).await?;
        let is_recent = self.is_recent(&before.state);
        if is_recent && before.state.activity == Activity::Idle {
            self.ask_to_save_state(&before).await;
        }
        let report = self.judge_afresh(None).await?;
        let is_mid_turn = seems_at_work(&report) && !(was_dead && has_lost_its_process(&report));
        let state = report.state.clone();
        let read = self.off_thread(move |chat| {
            let lineage = chat.follow(&report.state)?;
            let handoff = chat.handoff_at(&report, is_mid_turn)?;
            Ok::<_, Error>((lineage, handoff, chat.read(&report.state)?.sources))
        });
        let (mut lineage, mut handoff, sources) = read.await?;
        if is_recent {
            self.summarise(&session_label(&state), &handoff, &sources).await.add_to(&mut handoff);
        }
        handoff.full_text_at = self.handoff_path("-checkpoint");

        self.off_thread(move |chat| {
            let (layout, session, now) =
                (chat.layout()?, session_label(&state), chat.supervisor.now());
            let written = chat.write_memory(&layout, &handoff, &session)?;
            let files = written.into_iter().collect::<Result<Vec<_>>>()?;
            chat.publish(&layout, Slot::Standby, Some(&handoff))?;
            chat.mirror_checkpoint(&handoff, &sources)?;
            // The next refresh would replace it with one that has no summary.
            lineage.synced = Some((now, state.mark.progress.clone()));
            let place = files.first().map(|file| format!("saved in {}", file.display()));
            let mut record =
                Record::new(now, Some(&chat.id), "handoff", &why, &place.unwrap_or_default());
            record.session = Some(session);
            chat.store().commit(|changes| {
                changes.record(&record).and(changes.set_lineage(&chat.id, &lineage))
            })?;
            tracing::info!(
                "HANDOFF complete {chat} reason={}",
                warden_core::text::one_line(&why, 80)
            );
            Ok(Checkpoint { state, handoff, files, is_mid_turn })
        })
        .await
    }
}
