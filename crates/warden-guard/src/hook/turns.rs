//! Handles the start and the end of a turn.

use std::time::Duration;

use warden_burn::quota::News;
use warden_burn::wall::{Axis, Mode};
use warden_core::{Cause, Event, EventKind, Failure, HookReply, Reply, Result};
use warden_host::files;
use warden_supervisor::QuotaLog;

use super::Hook;
use crate::LimitStatus;
use crate::handoff::{Purpose, QUICK_READ, TranscriptState};
use crate::record::{Start, file};
use crate::statusline::subagents;

/// The delays before each attempt to read a rate-limit error from the transcript. The hook can run
/// before the runtime has written the error there.
const ERROR_READ_DELAYS: [Duration; 4] = [
    Duration::ZERO,
    Duration::from_millis(100),
    Duration::from_millis(300),
    Duration::from_millis(600),
];

impl Hook<'_> {
    fn quota_log(&self) -> QuotaLog {
        self.guard.quota_of(self.record.load(file::STATUS_RECORD).as_ref())
    }

    /// The limits that the session is to be landed for.
    fn limit_status(&self) -> LimitStatus {
        if self.guard.sessions.is_only_observed() {
            return LimitStatus::default();
        }
        self.guard.limit_status_of(&self.record)
    }

    pub(super) fn prompt(
        &self,
        command: Option<&str>,
        is_automatic: bool,
    ) -> Result<Option<HookReply>> {
        let guard = self.guard;
        let status = self.limit_status();
        // The model cannot be called while the limit is used up, so the hook answers `/wait`
        // itself.
        if let Some(limit) = status.worst().filter(|limit| limit.forecast.mode == Mode::HardStopped)
            && command == Some("wait")
        {
            return Ok(Some(HookReply::Block(format!(
                "HARD_STOPPED: {}. {}",
                limit.in_words(guard.now),
                (self.how_to_continue)(limit)
            ))));
        } else if let Some(block) =
            guard.verdict_in_force(&self.record)?.filter(|block| block.is_kill)
            && command != Some("reboot")
        {
            return Ok(Some(HookReply::Block(block.text)));
        }
        if !is_automatic {
            // Any prompt but `/reboot` means that work has continued since the last seal, so a
            // later `/clear` should start without the handoff.
            self.record.mark(file::ARMED, command == Some("reboot"))?;
        }
        guard.note_prompt(&self.record, command == Some("reboot"))?;
        if guard.sessions.calling_process().is_none() {
            // All sessions of the project then share one link, and a clear follows the one used last.
            files::publish(&self.link(), self.record.id.as_bytes())?;
        }
        if !self.record.has(file::START) {
            self.record.publish(file::START, &Start::at(guard.now))?;
        }
        // Save a handoff at the first prompt, so that a session which dies in its first turn can be
        // found.
        if !self.record.has(file::TRANSCRIPT_STATE) {
            self.save_handoff(self.transcript_state(QUICK_READ), None, Purpose::Turn)?;
        }
        Ok(self.land(&status))
    }

    pub(super) fn stop(
        &self,
        was_blocked: bool,
        still_running: Option<&[String]>,
    ) -> Result<Option<HookReply>> {
        let guard = self.guard;
        let status = self.limit_status();
        let is_served = status.mode() == Mode::HardStopped;
        if is_served {
            self.quota_log().add(guard.now, &[News::Served])?;
        }
        if let Some(ids) = still_running {
            subagents::keep_only(&self.record, ids)?;
        }
        let state = self.transcript_state(QUICK_READ);
        let place = self.place();
        guard.adopt_notes(&self.record, &place)?;
        guard.judge(&self.record, &state)?;
        // The last reply may not be in the transcript yet. Add it only to a copy of the state, so
        // that it is not counted twice once it is there.
        let mut ahead = state.clone();
        if let Some(text) = &self.call.last_reply {
            let reply = Reply::new(warden_extract::redact(text), true);
            ahead.contents.observed.add(&Event::new(None, EventKind::Reply(reply)));
        }
        let handoff = guard.compose(&self.record, &ahead, &place, warden_memory::Ending::Finished);
        guard.save_handoff(&self.record, state, place, handoff, Purpose::Turn)?;
        self.seal_if_due(&status)?;
        match self.brake(&status, &ahead, was_blocked) {
            None => guard
                .after_reboot_turn(&self.record, still_running.is_some_and(|ids| !ids.is_empty())),
            refusal => Ok(refusal),
        }
    }

    pub(super) fn failure(&self) -> Result<()> {
        let said = self.call.last_reply.as_deref().unwrap_or_default();
        let is_limit = Cause::classify(None, said) == Cause::RateLimit || said.contains("429");
        let mut state = TranscriptState::default();
        for wait in ERROR_READ_DELAYS.into_iter().take(if is_limit { usize::MAX } else { 1 }) {
            std::thread::sleep(wait);
            state = self.transcript_state(QUICK_READ);
            if state.contents.vitals.error_of_last_turn().is_some()
                || !state.transcript.as_ref().is_some_and(|path| path.exists())
            {
                break;
            }
        }
        self.record_rate_limit(&state)?;
        let ending = state.ending();
        let purpose = if is_limit { Purpose::Checkpoint("a rate limit") } else { Purpose::Turn };
        self.save_handoff(state, ending, purpose).map(drop)
    }

    /// If the last turn hit a limit of the plan, records that in the quota log, where all sessions
    /// see it. The reset time comes from the transcript, because the hook's input lacks it, or else
    /// from the session's known limits.
    pub(super) fn record_rate_limit(&self, state: &TranscriptState) -> Result<()> {
        let guard = self.guard;
        let failure = state.contents.vitals.error_of_last_turn();
        let said = failure.map(|failure| failure.message.as_str());
        let said = said.or(self.call.last_reply.as_deref()).unwrap_or_default();
        if failure.map_or_else(
            || Failure::new(None, said).is_one_models_limit,
            |own| own.is_one_models_limit,
        ) {
            return Ok(());
        }
        let stated = failure.and_then(|failure| failure.clears_at);
        let is_far = |until| warden_core::time::between(guard.now, until) > Duration::from_hours(6);
        let is_weekly = said.contains("weekly") || stated.is_some_and(is_far);
        let axis = if is_weekly { Axis::SevenDay } else { Axis::FiveHour };
        let recorded = || {
            said.contains("hit your").then_some(())?;
            guard
                .limit_status_of(&self.record)
                .limits
                .iter()
                .find(|limit| limit.axis == axis)?
                .resets_at
        };
        let occasion = format!("refused {:?}", state.contents.vitals.last_prompt);
        match stated.or_else(recorded).filter(|_| self.record.once(&occasion)) {
            Some(until) => self.quota_log().add(guard.now, &[News::Refused(axis, until)]),
            None => Ok(()),
        }
    }
}
