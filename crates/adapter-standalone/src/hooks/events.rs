//! Decodes the JSON that Claude Code sends to a hook, and encodes the JSON of the hook's reply.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use warden_core::{Env, HookCall, HookEvent, HookReply, SessionSource, ToolUse};

use crate::install::has_own_hook;
use crate::sessions::is_sdk;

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
    session_crons: Option<Vec<Value>>,
    notification_type: Option<String>,
}

/// Decodes the event in `input`, or returns `None` if we do not act on it. The plugin's hook
/// ignores an event for which the user's settings also run our hook, so that it is not handled
/// twice.
pub fn decode(env: &Env, input: &[u8], is_plugin: bool) -> Option<HookCall> {
    let payload: Payload<'_> = serde_json::from_slice(input).ok()?;
    if is_plugin && has_own_hook(env, &payload.hook_event_name) {
        return None;
    }
    let mut call = HookCall::new(payload.event()?, payload.session_id);
    call.transcript = payload.transcript_path;
    call.folder = payload.cwd;
    call.project = env.path("CLAUDE_PROJECT_DIR");
    call.is_scripted = env.get("CLAUDE_CODE_ENTRYPOINT").is_some_and(is_sdk);
    call.in_subagent = payload.agent_id.is_some();
    call.last_reply = payload.last_assistant_message;
    Some(call)
}

/// Encodes `reply` as the hook's output for the event in `input`.
pub fn encode(input: &[u8], reply: &HookReply) -> Option<Value> {
    let payload: Payload<'_> = serde_json::from_slice(input).ok()?;
    let specific = |mut fields: Value| {
        fields["hookEventName"] = payload.hook_event_name.as_str().into();
        json!({"hookSpecificOutput": fields})
    };
    Some(match reply {
        HookReply::Show { to_model, to_person } => {
            let mut output = match to_model {
                Some(text) => specific(json!({"additionalContext": text})),
                None => json!({}),
            };
            if let Some(text) = to_person {
                output["systemMessage"] = text.as_str().into();
            }
            output
        }
        HookReply::AllowTool => specific(json!({"permissionDecision": "allow"})),
        HookReply::DenyTool(reason) => {
            specific(json!({"permissionDecision": "deny", "permissionDecisionReason": reason}))
        }
        HookReply::ReplaceSubagentPrompt(prompt) => {
            let mut input = payload.tool_input();
            *input.get_mut("prompt")? = prompt.as_str().into();
            specific(json!({"updatedInput": input}))
        }
        HookReply::Block(reason) => json!({"decision": "block", "reason": reason}),
        _ => return None,
    })
}

impl Payload<'_> {
    fn event(&self) -> Option<HookEvent> {
        let subagent = || self.agent_id.clone().zip(self.agent_type.clone());
        Some(match self.hook_event_name.as_str() {
            "PreToolUse" => HookEvent::BeforeTool(self.tool_use()),
            "PostToolUse" => HookEvent::AfterTool,
            "SessionStart" => match self.source.as_deref() {
                None | Some("startup") => HookEvent::SessionStart(SessionSource::New),
                Some("clear") => HookEvent::SessionStart(SessionSource::Cleared),
                Some("compact") => HookEvent::AfterCompaction,
                Some(_) => HookEvent::SessionStart(SessionSource::Resumed),
            },
            "UserPromptSubmit" => self.prompt(),
            "Stop" => {
                let id = |task: &Value| Some(task["id"].as_str()?.to_owned());
                // A task that is scheduled, as with `/loop`, also ends with its session.
                let scheduled = self.session_crons.iter().flatten();
                let tasks =
                    self.background_tasks.as_ref().map(|tasks| tasks.iter().chain(scheduled));
                HookEvent::Stop {
                    was_blocked: self.stop_hook_active == Some(true),
                    still_running: tasks.map(|tasks| tasks.filter_map(id).collect()),
                }
            }
            "StopFailure" => HookEvent::TurnFailed,
            "PreCompact" => HookEvent::BeforeCompaction,
            "SessionEnd" => {
                HookEvent::SessionEnd { is_cleared: self.reason.as_deref() == Some("clear") }
            }
            "SubagentStart" => {
                subagent().map(|(id, kind)| HookEvent::SubagentStart { id, kind })?
            }
            "SubagentStop" => subagent().map(|(id, _)| HookEvent::SubagentStop(id))?,
            "Notification" if self.notification_type.as_deref() == Some("permission_prompt") => {
                HookEvent::WaitingForPermission { turn: self.prompt_id.clone() }
            }
            _ => return None,
        })
    }

    fn prompt(&self) -> HookEvent {
        let text = self.prompt.as_deref().unwrap_or_default().trim();
        let command = text.strip_prefix('/').and_then(|rest| rest.split_whitespace().next());
        HookEvent::Prompt {
            // Claude Code prefixes a plugin's commands with the plugin's name.
            command: command.map(|name| name.trim_start_matches("session-warden:").to_owned()),
            is_automatic: text.starts_with("<task-notification>"),
        }
    }

    /// Classifies the tool call. Only the input of a shell command or a subagent is parsed, because
    /// the input of an edit can be large.
    fn tool_use(&self) -> ToolUse {
        match self.tool_name.as_deref().unwrap_or_default() {
            "Bash" => {
                let input = self.tool_input();
                ToolUse::Shell {
                    command: input["command"].as_str().unwrap_or_default().to_owned(),
                    leaves_sandbox: input["dangerouslyDisableSandbox"] == true,
                    asks_permission: self.permission_mode.as_deref() != Some("bypassPermissions"),
                }
            }
            "Agent" | "Task" => {
                ToolUse::Spawn(self.tool_input()["prompt"].as_str().map(Into::into))
            }
            "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => ToolUse::Edit,
            _ => ToolUse::Other,
        }
    }

    fn tool_input(&self) -> Value {
        self.tool_input.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
    }
}
