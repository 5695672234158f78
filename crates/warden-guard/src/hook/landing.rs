//! What the hooks do as a limit comes near: warn the session, seal its handoff, and refuse to end a
//! turn. None of these repeats until that limit resets.

use std::time::Duration;

use warden_burn::quota::Limit;
use warden_burn::wall::{Axis, Mode};
use warden_core::time::between;
use warden_core::{HookReply, Result};

use super::{Hook, add_context};
use crate::LimitStatus;
use crate::handoff::{Note, Purpose, QUICK_READ, TranscriptState};
use crate::record::file;

/// How long a noted next action stays current. After this time it no longer counts, if a prompt has
/// arrived since it was written.
const NOTE_LIFETIME: Duration = Duration::from_secs(900);
/// The longest time that the runtime waits for a limit to reset.
const LONGEST_WAIT: Duration = Duration::from_hours(24);

impl Hook<'_> {
    /// Returns true only the first time that the action `what` is asked about for `limit`, until
    /// that limit resets.
    fn once_for(&self, what: &str, limit: &Limit) -> bool {
        self.record.once(&format!("{what} {:?} {}", limit.axis, limit.round))
    }

    pub(super) fn note_command(&self) -> String {
        format!("{} note --next '<the one step to take next>'", self.guard.program())
    }

    /// Whether the runtime would wait for `limit` to reset and then continue. It does so only for a
    /// turn that the limit cut off, and not for a turn that ended earlier.
    fn continues_by_itself(&self, limit: &Limit) -> bool {
        limit.resets_at.is_some_and(|at| between(self.guard.now, at) <= LONGEST_WAIT)
            && !self.call.is_scripted
            && self.guard.sessions.waits_for_reset(self.project())
    }

    /// Seals the handoff and warns the session, if the mode of a limit requires it. Returns the
    /// warning.
    pub(super) fn land(&self, status: &LimitStatus) -> Option<HookReply> {
        // The session must get its warning even if the seal fails.
        let _ = self.seal_if_due(status);
        status.pressing().find_map(|limit| self.brief(limit)).map(add_context)
    }

    pub(super) fn seal_if_due(&self, status: &LimitStatus) -> Result<()> {
        let due = |limit: &&Limit| {
            self.guard.settings.seal_from.is_some_and(|from| limit.forecast.mode >= from)
                && self.once_for("sealed", limit)
        };
        let Some(limit) = status.pressing().find(due) else { return Ok(()) };
        self.save_handoff(
            self.transcript_state(QUICK_READ),
            None,
            Purpose::Checkpoint(&limit.forecast.mode.to_string()),
        )
        .map(drop)
    }

    /// The warning for `limit`, once for each mode from PREPARE to EMERGENCY. The advice gets more
    /// detailed as the limit comes nearer, except that in EMERGENCY there is room only for the
    /// commands to run.
    fn brief(&self, limit: &Limit) -> Option<String> {
        let mode = limit.forecast.mode;
        let briefed = [Mode::Prepare, Mode::Land, Mode::Emergency];
        let is_new = |mode: Mode| self.once_for(&format!("briefed {mode}"), limit);
        (briefed.contains(&mode) && is_new(mode)).then_some(())?;
        briefed.into_iter().filter(|lower| *lower < mode).for_each(|lower| _ = is_new(lower));
        let note = self.note_command();
        let program = self.guard.program();
        let runtime = self.guard.kind.name;
        let advice = match (mode, limit.axis) {
            (Mode::Prepare, Axis::Context) => "Keep large outputs out of the context.".into(),
            (Mode::Prepare, _) => "Finish what is under way, and start nothing expensive.".into(),
            (_, Axis::Context) => format!(
                "The handoff is saved, and comes back after the compaction. Add what only you know, then carry on:\n{note}"
            ),
            _ if self.continues_by_itself(limit) => format!(
                "Run these two, then carry on in small steps. Start no subagent, and nothing that must \
                 not be cut off. Do not end your turn because of the limit: {runtime} waits for the \
                 reset and then continues.\n{note}\n{program} seal"
            ),
            (Mode::Land, _) => format!(
                "Wrap up now:\n\
                 1. Bring the change in hand to a state that works. Start no new one, and no subagent.\n\
                 2. Run: {note}\n\
                 3. Run: {program} seal\n\
                 4. Tell the person what is done and what is left.\n\
                 Files, commands and to-dos are recorded already. The landing skill has the details."
            ),
            _ => format!("Run these two, then end your turn:\n{note}\n{program} seal"),
        };
        Some(format!("session-warden {mode}: {}. {advice}", limit.in_words(self.guard.now)))
    }

    /// Refuses once to end a turn, if `stop_brake` is on, a limit is at LAND or EMERGENCY, and no
    /// current next action is written down.
    pub(super) fn brake(
        &self,
        status: &LimitStatus,
        state: &TranscriptState,
        was_blocked: bool,
    ) -> Option<HookReply> {
        let guard = self.guard;
        let limit = status
            .worst()
            .filter(|limit| matches!(limit.forecast.mode, Mode::Land | Mode::Emergency))?;
        let is_current = |note: Note| {
            state.contents.vitals.last_prompt <= Some(note.at)
                || between(note.at, guard.now) < NOTE_LIFETIME
        };
        let brakes = guard.settings.stop_brake
            && !was_blocked
            && !self.record.load(file::NEXT).is_some_and(is_current)
            && self.once_for("braked", limit);
        // Mark every limit at LAND or beyond as handled, so that another one does not refuse the
        // next stop too.
        status
            .limits
            .iter()
            .filter(|other| brakes && other.forecast.mode >= Mode::Land)
            .for_each(|other| _ = self.once_for("braked", other));
        brakes.then(|| {
            HookReply::Block(format!(
                "session-warden {}: {}, and no next action is written down. Run this, then end your \
                 turn: {}\nIt is asked only once. The setting stop_brake turns it off.",
                limit.forecast.mode,
                limit.in_words(guard.now),
                self.note_command(),
            ))
        })
    }
}
