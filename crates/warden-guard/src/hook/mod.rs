//! The one entry for all of Claude Code's hook events.

mod landing;
mod own_commands;
mod starting;
mod tools;
mod turns;

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use warden_core::{Alert, Result};
use warden_supervisor::note_compaction;

use crate::Guard;
use crate::handoff::{Filed, Place, Purpose, Story};
use crate::record::Record;
use crate::statusline::subagents;

/// The events that we are to be called for, each with its time limit in seconds.
pub(crate) const EVENTS: [(&str, u64); 11] = [
    ("SessionStart", 30),
    ("UserPromptSubmit", 10),
    ("PreToolUse", 10),
    ("PostToolUse", 30),
    ("Stop", 30),
    ("StopFailure", 30),
    ("PreCompact", 30),
    ("SessionEnd", 10),
    ("SubagentStart", 10),
    ("SubagentStop", 10),
    ("Notification", 10),
];

/// What is to be done about an event.
pub enum Answer {
    /// Print this for Claude Code.
    Print(Value),
    /// Send this to the person.
    Notify(Alert),
}

#[derive(Deserialize)]
struct Payload<'a> {
    session_id: String,
    hook_event_name: String,
    transcript_path: Option<PathBuf>,
    cwd: Option<PathBuf>,
    source: Option<String>,
    reason: Option<String>,
    prompt: Option<String>,
    prompt_id: Option<String>,
    permission_mode: Option<String>,
    tool_name: Option<String>,
    #[serde(borrow)]
    tool_input: Option<&'a RawValue>,
    agent_id: Option<String>,
    agent_type: Option<String>,
    stop_hook_active: Option<bool>,
    last_assistant_message: Option<String>,
    background_tasks: Option<Vec<Value>>,
    notification_type: Option<String>,
}

/// One event of one session.
struct Hook<'a> {
    guard: &'a Guard,
    record: Record,
    payload: Payload<'a>,
}

/// Answers the event in `input`. What is no event gets no answer.
pub fn answer(guard: &Guard, input: &[u8], is_plugin: bool) -> Result<Option<Answer>> {
    let Ok(payload) = serde_json::from_slice::<Payload<'_>>(input) else { return Ok(None) };
    // A gateway's chats share a folder, and none may be shown another's handoff.
    let is_gateways = guard.is_under_a_gateway();
    if guard.settings.enabled && is_gateways && payload.hook_event_name == "PreCompact" {
        // The supervisor must not take the silence that follows for a stall.
        note_compaction(&guard.state, &payload.session_id, guard.now)?;
    }
    if !guard.settings.enabled
        || is_gateways
        || is_plugin && guard.has_own_hook(&payload.hook_event_name)
    {
        return Ok(None);
    }
    let hook = Hook { guard, record: guard.record(&payload.session_id), payload };
    let printed = match hook.payload.hook_event_name.as_str() {
        "PreToolUse" => hook.before_tool(),
        "PostToolUse" => hook.after_tool(),
        "SessionStart" => hook.session_start(),
        "UserPromptSubmit" => hook.prompt(),
        "Stop" => hook.stop(),
        "StopFailure" => hook.failure().map(|()| None),
        "PreCompact" => hook.before_compaction().map(|()| None),
        "SessionEnd" => hook.session_end().map(|()| None),
        "SubagentStart" | "SubagentStop" => hook.subagent().map(|()| None),
        "Notification" => return Ok(hook.notification().map(Answer::Notify)),
        _ => Ok(None),
    };
    Ok(printed?.map(Answer::Print))
}

impl Hook<'_> {
    fn folder(&self) -> &Path {
        self.payload.cwd.as_deref().unwrap_or(Path::new("."))
    }

    fn project(&self) -> PathBuf {
        self.guard.env.path("CLAUDE_PROJECT_DIR").unwrap_or_else(|| self.folder().into())
    }

    fn place(&self) -> Place {
        self.guard.place_between(&self.project(), self.folder())
    }

    /// Whether a program started the session. Nobody is there to take up an offer.
    fn is_scripted(&self) -> bool {
        self.guard.env.get("CLAUDE_CODE_ENTRYPOINT").is_some_and(|entry| entry.starts_with("sdk"))
    }

    fn story(&self, patience: std::time::Duration) -> Story {
        let mut story =
            self.guard.story(&self.record, self.payload.transcript_path.as_deref(), patience);
        story.is_scripted = self.is_scripted();
        story
    }

    fn file(
        &self,
        story: Story,
        ending: Option<warden_memory::Ending>,
        purpose: Purpose<'_>,
    ) -> Result<Filed> {
        let (guard, place) = (self.guard, self.place());
        guard.adopt_notes(&self.record, &place)?;
        guard.judge(&self.record, &story)?;
        let handoff = guard.compose(
            &self.record,
            &story,
            &place,
            ending.unwrap_or(warden_memory::Ending::Finished),
        );
        guard.file(&self.record, story, place, handoff, purpose)
    }

    /// The output that puts `text` in front of the model.
    fn context(&self, text: &str) -> Value {
        self.specific(json!({"additionalContext": text}))
    }

    fn specific(&self, mut fields: Value) -> Value {
        fields["hookEventName"] = self.payload.hook_event_name.as_str().into();
        json!({"hookSpecificOutput": fields})
    }

    fn subagent(&self) -> Result<()> {
        let Some((id, kind)) = self.payload.agent_id.as_ref().zip(self.payload.agent_type.as_ref())
        else {
            return Ok(());
        };
        match self.payload.hook_event_name == "SubagentStart" {
            true => subagents::started(self.guard, &self.record, &self.project(), id, kind),
            false => subagents::stopped(self.guard, &self.record, &self.project(), id),
        }
    }

    /// At most one in a turn.
    fn notification(&self) -> Option<Alert> {
        let is_new = self.guard.settings.notify_permission
            && self.payload.notification_type.as_deref() == Some("permission_prompt")
            && self.record.once(&format!("permission {:?}", self.payload.prompt_id));
        let text =
            format!("Claude Code in {} is waiting for your permission.", self.project().display());
        is_new.then(|| Alert::new("permission", None, text))
    }
}

/// The output that refuses a prompt, or the end of a turn.
fn refusal(reason: &str) -> Value {
    json!({"decision": "block", "reason": reason})
}
