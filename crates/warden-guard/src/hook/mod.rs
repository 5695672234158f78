//! Handles each hook event of a session.

mod landing;
mod own_commands;
mod requests;
mod starting;
mod tools;
mod turns;

use std::path::Path;

use warden_core::{Alert, AlertText, HookCall, HookEvent, HookReply, Result};
use warden_host::files;

use crate::handoff::{Place, Purpose, SavedHandoff, TranscriptState};
use crate::record::{Record, file};
use crate::statusline::subagents;
use crate::{Guard, HowToContinue};

/// What the caller must do in response to a hook event.
pub enum Answer {
    /// Give the runtime this reply.
    Reply(HookReply),
    /// Send this alert to the person.
    Notify(Alert),
}

/// The context for handling one hook event of one session.
struct Hook<'a> {
    guard: &'a Guard,
    record: Record,
    call: &'a HookCall,
    how_to_continue: HowToContinue<'a>,
}

/// Handles the event in `call`, and returns the answer to it, if it needs one.
pub fn answer(
    guard: &Guard,
    call: &HookCall,
    how_to_continue: HowToContinue<'_>,
) -> Result<Option<Answer>> {
    if !guard.settings.enabled {
        return Ok(None);
    }
    let hook = Hook { guard, record: guard.record(&call.session), call, how_to_continue };
    // A gateway's chats share one folder, and no chat may be shown another's handoff. So under a
    // gateway the hooks only record compactions.
    if guard.is_under_a_gateway {
        if call.event == HookEvent::BeforeCompaction {
            // Record the time, so that the supervisor does not mistake the silence during the
            // compaction for a stall.
            files::publish(&hook.record.path(file::COMPACTING), guard.now.to_string().as_bytes())?;
        }
        return Ok(None);
    }
    let reply = match &call.event {
        HookEvent::BeforeTool(tool) => hook.before_tool(tool),
        HookEvent::BeforeRequest { is_prompt, keeps_text } => {
            hook.before_request(*is_prompt, *keeps_text)
        }
        HookEvent::AfterTool => hook.after_tool(),
        HookEvent::SessionStart(source) => hook.session_start(*source),
        HookEvent::Prompt { command, is_automatic } => {
            hook.prompt(command.as_deref(), *is_automatic)
        }
        HookEvent::Stop { was_blocked, still_running } => {
            hook.stop(*was_blocked, still_running.as_deref())
        }
        HookEvent::TurnFailed => hook.failure().map(|()| None),
        HookEvent::BeforeCompaction => hook.before_compaction().map(|()| None),
        HookEvent::AfterCompaction => Ok(hook.after_compaction()),
        HookEvent::SessionEnd { is_cleared } => hook.session_end(*is_cleared).map(|()| None),
        HookEvent::SubagentStart { id, kind } => {
            subagents::started(guard, &hook.record, hook.project(), id, kind).map(|()| None)
        }
        HookEvent::SubagentStop(id) => {
            subagents::stopped(guard, &hook.record, hook.project(), id).map(|()| None)
        }
        HookEvent::WaitingForPermission { turn } => {
            if guard.sessions.is_only_observed() {
                hook.record.publish(file::ASKED, &guard.now)?;
            }
            return Ok(hook.permission_alert(turn.as_deref()).map(Answer::Notify));
        }
        _ => Ok(None),
    };
    Ok(reply?.map(Answer::Reply))
}

impl Hook<'_> {
    fn folder(&self) -> &Path {
        self.call.folder.as_deref().unwrap_or(Path::new("."))
    }

    fn project(&self) -> &Path {
        self.call.project.as_deref().unwrap_or(self.folder())
    }

    fn place(&self) -> Place {
        self.guard.place_of_session(self.project(), self.folder())
    }

    fn transcript_state(&self, patience: std::time::Duration) -> TranscriptState {
        let mut state =
            self.guard.transcript_state(&self.record, self.call.transcript.as_deref(), patience);
        state.is_scripted = self.call.is_scripted;
        state
    }

    fn save_handoff(
        &self,
        state: TranscriptState,
        ending: Option<warden_memory::Ending>,
        purpose: Purpose<'_>,
    ) -> Result<SavedHandoff> {
        let guard = self.guard;
        let place = self.place();
        guard.adopt_notes(&self.record, &place)?;
        guard.judge(&self.record, &state)?;
        let handoff = guard.compose(
            &self.record,
            &state,
            &place,
            ending.unwrap_or(warden_memory::Ending::Finished),
        );
        guard.save_handoff(&self.record, state, place, handoff, purpose)
    }

    /// The alert that the session is waiting for permission, if `notify_permission` is on. Each
    /// `turn` gets at most one.
    fn permission_alert(&self, turn: Option<&str>) -> Option<Alert> {
        let is_new = self.guard.settings.notify_permission
            && self.record.once(&format!("permission {turn:?}"));
        let text = AlertText::new(
            format!("{} is waiting for your permission.", self.guard.kind.name),
            "We have not answered for you.",
        )
        .to_do("Answer in its terminal.");
        is_new.then(|| Alert::new("permission", None, text))
    }
}

/// The reply that adds `text` to the model's context.
fn add_context(text: String) -> HookReply {
    HookReply::Show { to_model: Some(text), to_person: None }
}
