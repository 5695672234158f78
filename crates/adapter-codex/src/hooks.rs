//! Decodes the JSON that Codex sends to a hook, and encodes the hook's reply.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use adapter_common::{Sessions, added_context};
use serde::Deserialize;
use warden_core::{
    Decoded, Env, HookCall, HookCommand, HookEvent, HookReply, HookedSessions, Hooks, KindSettings,
    SessionSource,
};

use crate::{CodexKind, meta};

pub const SUBCOMMAND: &str = "codex-hook";
const COMMANDS: &[HookCommand] = &[HookCommand::new(SUBCOMMAND, 16 << 20)];

/// A hook's input. A hook has the environment of whichever terminal started Codex's daemon, so only
/// this says which session it is about.
#[derive(Deserialize)]
struct Payload {
    session_id: String,
    hook_event_name: String,
    transcript_path: Option<PathBuf>,
    cwd: Option<PathBuf>,
    source: Option<String>,
    turn_id: Option<String>,
    agent_id: Option<String>,
    last_assistant_message: Option<String>,
}

impl Payload {
    fn event(&self) -> Option<HookEvent> {
        Some(match (self.hook_event_name.as_str(), self.source.as_deref()) {
            ("PermissionRequest", _) => {
                HookEvent::WaitingForPermission { turn: self.turn_id.clone() }
            }
            _ if self.agent_id.is_some() => return None,
            ("SessionStart", None | Some("startup")) => HookEvent::SessionStart(SessionSource::New),
            ("SessionStart", Some("clear")) => HookEvent::SessionStart(SessionSource::Cleared),
            ("SessionStart", Some("compact")) => HookEvent::AfterCompaction,
            ("SessionStart", _) => HookEvent::SessionStart(SessionSource::Resumed),
            ("UserPromptSubmit", _) => HookEvent::Prompt { command: None, is_automatic: false },
            ("Stop", _) => HookEvent::Stop { was_blocked: false, still_running: None },
            ("PreCompact", _) => HookEvent::BeforeCompaction,
            _ => return None,
        })
    }

    fn call(self) -> Option<HookCall> {
        let mut call = HookCall::new(self.event()?, self.session_id);
        // A run with `--ephemeral` has no transcript, and is meant to leave no trace.
        let transcript = self.transcript_path?;
        call.is_scripted = meta::header(&transcript).is_ok_and(|header| header.is_scripted);
        call.transcript = Some(transcript);
        call.folder = self.cwd;
        call.last_reply = self.last_assistant_message;
        Some(call)
    }
}

impl Hooks for CodexKind {
    fn commands(&self) -> &'static [HookCommand] {
        COMMANDS
    }

    fn decode(&self, _command: &str, _arguments: &[OsString], _env: &Env, input: &[u8]) -> Decoded {
        let call = serde_json::from_slice(input).ok().and_then(Payload::call);
        call.map_or(Decoded::Ignore, |call| Decoded::Event(Box::new(call)))
    }

    fn encode(&self, input: &[u8], reply: &HookReply) -> String {
        added_context(input, reply)
    }

    fn sessions(&self, env: &Env, settings: &KindSettings) -> Option<Arc<dyn HookedSessions>> {
        Sessions::hooked(&Self, env, settings)
    }
}
