//! Before and after a tool call. These run all the time, and as a rule read two small files.

use std::time::Duration;

use serde_json::{Value, json};
use warden_burn::wall::Mode;
use warden_core::Result;
use warden_core::time::apart;
use warden_host::files;

use super::Hook;
use crate::handoff::HURRIED;
use crate::record::file;

const SPAWNS: [&str; 2] = ["Agent", "Task"];
const EDITS: [&str; 4] = ["Edit", "MultiEdit", "Write", "NotebookEdit"];
/// A turn can run for hours, so within one the referee reads the transcript this often.
const BUDGET_CHECKS: Duration = Duration::from_secs(60);
const ANNOTATION: &str = "[session-warden] A limit is near, and you may be cut off without notice. \
    Save what you find to a file as you go, and give a partial answer early rather than a whole one late.";

impl Hook<'_> {
    pub(super) fn input(&self) -> Option<Value> {
        serde_json::from_str(self.payload.tool_input?.get()).ok()
    }

    pub(super) fn deny(&self, reason: &str) -> Value {
        self.specific(json!({"permissionDecision": "deny", "permissionDecisionReason": reason}))
    }

    pub(super) fn before_tool(&self) -> Result<Option<Value>> {
        let (guard, tool) = (self.guard, self.payload.tool_name.as_deref().unwrap_or_default());
        if let Some(answer) = self.before_own_command() {
            return Ok(Some(answer));
        } else if let Some(block) = guard.block_of(&self.record)? {
            // Even a session that the referee has stopped can save what it knows.
            return Ok((!self.runs_own_command_alone()).then(|| self.deny(&block.text)));
        } else if SPAWNS.contains(&tool) {
            return Ok(self.before_spawn());
        }
        let is_held = guard.settings.leg_scope
            && EDITS.contains(&tool)
            && self.payload.agent_id.is_none()
            && self.record.has(file::OWES_GOAL);
        Ok(is_held.then(|| {
            self.deny(&format!(
                "This session continues an earlier one. Before its first edit, say what would finish \
                 this leg: {} note --objective '<the goal>'\nThen make the edit again. The setting \
                 leg_scope turns this off.",
                guard.program()
            ))
        }))
    }

    /// A subagent has a context of its own, so the parent's is never a reason.
    fn before_spawn(&self) -> Option<Value> {
        let (settings, picture) = (&self.guard.settings, self.guard.picture_of(&self.record));
        let limit = picture.worst_but_context()?;
        let has_reached = |from: Option<Mode>| from.is_some_and(|from| limit.forecast.mode >= from);
        if settings.spawn_gate && has_reached(settings.deny_from) {
            return Some(self.deny(&format!(
                "session-warden {}: {}. A subagent that is cut off loses all its work, so do the most \
                 important part yourself. The person can lift this: session-warden config set spawn_gate off \
                 (or a later mode in deny_spawn_from)",
                limit.forecast.mode,
                limit.in_words(self.guard.now),
            )));
        }
        let mut input = self.input().filter(|_| has_reached(settings.annotate_from))?;
        let prompt = input["prompt"].as_str().filter(|prompt| !prompt.ends_with(ANNOTATION))?;
        input["prompt"] = format!("{prompt}\n\n{ANNOTATION}").into();
        Some(self.specific(json!({"updatedInput": input})))
    }

    pub(super) fn after_tool(&self) -> Result<Option<Value>> {
        let guard = self.guard;
        let is_stale = || {
            let read_at = files::modified(&self.record.path(file::STORY));
            read_at.is_none_or(|at| apart(at, guard.now) >= BUDGET_CHECKS)
        };
        if guard.settings.referee && guard.settings.token_budget > 0 && is_stale() {
            let story = self.story(HURRIED);
            self.record.publish(file::STORY, &story).and(guard.judge(&self.record, &story))?;
        }
        // A brief is for the session, and a subagent would use it up.
        let is_main = self.payload.agent_id.is_none();
        Ok(is_main.then(|| self.land(&guard.picture_of(&self.record))).flatten())
    }
}
