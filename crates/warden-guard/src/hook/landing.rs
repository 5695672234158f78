//! What is said and done as a wall comes near. Each thing happens once before that limit refills.

use std::time::Duration;

use warden_burn::quota::Limit;
use warden_burn::wall::{Axis, Mode};
use warden_core::time::between;
use warden_core::{HookReply, Result};

use super::{Hook, add_context};
use crate::LimitStatus;
use crate::handoff::{Note, Purpose, QUICK_READ, TranscriptState};
use crate::record::file;

/// A next action that is older, and has had a request after it, counts as none.
const NOTE_LASTS: Duration = Duration::from_secs(900);
/// A runtime does not wait for a reset that is further off than this.
const LONGEST_WAIT: Duration = Duration::from_hours(24);

impl Hook<'_> {
    fn once_for(&self, what: &str, limit: &Limit) -> bool {
        self.record.once(&format!("{what} {:?} {}", limit.axis, limit.round))
    }

    pub(super) fn note_command(&self) -> String {
        format!("{} note --next '<the one step to take next>'", self.guard.program())
    }

    /// Whether the runtime would wait out this limit and go on. It does so only for a turn that
    /// the limit has cut off, and not for one that ended before.
    fn continues_by_itself(&self, limit: &Limit) -> bool {
        limit.resets_at.is_some_and(|at| between(self.guard.now, at) <= LONGEST_WAIT)
            && !self.call.is_scripted
            && self.guard.sessions.waits_for_reset(self.project())
    }

    /// Seals and briefs, as far as the mode calls for it.
    pub(super) fn land(&self, status: &LimitStatus) -> Option<HookReply> {
        // A seal that fails is no reason to keep the warning back.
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

    /// The nearer the wall, the more it says; but at the last there is no room for more than orders.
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
                "The handoff is sealed, and comes back after the compaction. Add what only you know, then carry on:\n{note}"
            ),
            _ if self.continues_by_itself(limit) => format!(
                "Run these two, then carry on in small steps. Start no subagent, and nothing that must \
                 not be cut off. Do not end your turn because of the limit: {runtime} waits for the \
                 reset and then continues.\n{note}\n{program} seal"
            ),
            (Mode::Land, _) => format!(
                "Land now:\n\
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

    /// Refuses one end of a turn, while a wall is near and no next action is written down.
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
                || between(note.at, guard.now) < NOTE_LASTS
        };
        let brakes = guard.settings.stop_brake
            && !was_blocked
            && !self.record.load(file::NEXT).is_some_and(is_current)
            && self.once_for("braked", limit);
        // Another limit that is as near must not brake again.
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
