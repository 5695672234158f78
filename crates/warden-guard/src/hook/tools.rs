//! The hooks before and after a tool call. They run very often, so they usually read only two small
//! files.

use std::time::Duration;

use warden_burn::wall::Mode;
use warden_core::time::apart;
use warden_core::{HookReply, Result, ToolUse};
use warden_host::files;

use super::Hook;
use crate::handoff::QUICK_READ;
use crate::record::file;

/// How often the referee reads the transcript during a turn to check the token budget. A turn can
/// run for hours, so a check at its end is not enough.
const BUDGET_CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// The text that is appended to a subagent's prompt when a limit is near.
const ANNOTATION: &str = "[session-warden] A limit is near, and you may be cut off without notice. \
    Save what you find to a file as you go, and give a partial answer early rather than a whole one late.";

impl Hook<'_> {
    pub(super) fn before_tool(&self, tool: &ToolUse) -> Result<Option<HookReply>> {
        let guard = self.guard;
        if let Some(answer) = self.before_own_command(tool) {
            return Ok(Some(answer));
        } else if let Some(block) = guard.verdict_in_force(&self.record)? {
            // A session that the referee has stopped may still run `note` and `seal`, to save what
            // it knows.
            return Ok(
                (!self.runs_own_command_alone(tool)).then_some(HookReply::DenyTool(block.text))
            );
        } else if let ToolUse::Spawn(prompt) = tool {
            return Ok(self.before_spawn(prompt.as_deref()));
        }
        let is_held = guard.settings.leg_scope
            && *tool == ToolUse::Edit
            && !self.call.in_subagent
            && self.record.has(file::OWES_GOAL);
        Ok(is_held.then(|| {
            HookReply::DenyTool(format!(
                "This session continues an earlier one. Before its first edit, write down the goal of this session: {} note --objective '<the goal>'\nThen make the edit again. The setting \
                 leg_scope turns this off.",
                guard.program()
            ))
        }))
    }

    /// Refuses a new subagent, or adds a warning to its prompt, when a limit is near. The parent's
    /// context limit is ignored, because a subagent has its own context.
    fn before_spawn(&self, prompt: Option<&str>) -> Option<HookReply> {
        let settings = &self.guard.settings;
        let status = self.guard.limit_status_of(&self.record);
        let limit = status.worst_but_context()?;
        let has_reached = |from: Option<Mode>| from.is_some_and(|from| limit.forecast.mode >= from);
        if settings.spawn_gate && has_reached(settings.deny_from) {
            return Some(HookReply::DenyTool(format!(
                "session-warden {}: {}. A subagent that is cut off loses all its work, so do the most \
                 important part yourself. The person can allow it: session-warden config set spawn_gate off \
                 (or a later mode in deny_spawn_from)",
                limit.forecast.mode,
                limit.in_words(self.guard.now),
            )));
        }
        let prompt = prompt.filter(|prompt| {
            has_reached(settings.annotate_from) && !prompt.ends_with(ANNOTATION)
        })?;
        Some(HookReply::ReplaceSubagentPrompt(format!("{prompt}\n\n{ANNOTATION}")))
    }

    pub(super) fn after_tool(&self) -> Result<Option<HookReply>> {
        let guard = self.guard;
        let is_stale = || {
            let read_at = files::modified(&self.record.path(file::TRANSCRIPT_STATE));
            read_at.is_none_or(|at| apart(at, guard.now) >= BUDGET_CHECK_INTERVAL)
        };
        if guard.settings.referee && guard.settings.token_budget > 0 && is_stale() {
            let state = self.transcript_state(QUICK_READ);
            self.record
                .publish(file::TRANSCRIPT_STATE, &state)
                .and(guard.judge(&self.record, &state))?;
        }
        // Each warning is given only once and is meant for the main session, so a subagent must not
        // receive it.
        let is_main = !self.call.in_subagent;
        Ok(is_main.then(|| self.land(&guard.limit_status_of(&self.record))).flatten())
    }
}
