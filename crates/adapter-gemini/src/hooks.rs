//! Our hooks in Gemini CLI: their input and output, and their entries in `settings.json`.
//!
//! Text from `SessionStart` often misses the model, and no hook follows a compression. So the
//! handoff is added to a prompt or to a tool's result.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adapter_common::{AccountHooks, HookSet, HooksInstaller, Sessions, added_context};
use serde::Deserialize;
use serde_json::Value;
use warden_core::{
    Check, Decoded, Env, HookCall, HookCommand, HookEvent, HookReply, HookedSessions, Hooks,
    KindSettings, WiringContext,
};

use crate::GeminiKind;

const SUBCOMMAND: &str = "gemini-hook";
const COMMANDS: &[HookCommand] = &[HookCommand::new(SUBCOMMAND, 16 << 20)];

const HOOKS: HookSet = HookSet {
    subcommand: SUBCOMMAND,
    // Gemini CLI's timeouts are in milliseconds.
    events: &[("BeforeAgent", 30_000), ("AfterTool", 30_000), ("AfterAgent", 30_000)],
    allows_comments: true,
    trusts_by_position: false,
    more_fields: |_| Vec::new(),
    remove_more: |_| {},
};

#[derive(Deserialize)]
struct Payload {
    session_id: String,
    hook_event_name: String,
    transcript_path: Option<PathBuf>,
    cwd: Option<PathBuf>,
}

impl Payload {
    fn call(self) -> Option<HookCall> {
        let event = match self.hook_event_name.as_str() {
            "BeforeAgent" => HookEvent::BeforeRequest { is_prompt: true, keeps_text: true },
            "AfterTool" => HookEvent::BeforeRequest { is_prompt: false, keeps_text: true },
            "AfterAgent" => HookEvent::Stop { was_blocked: false, still_running: None },
            _ => return None,
        };
        let mut call = HookCall::new(event, self.session_id);
        // After a resume, the input can name a file that does not exist.
        call.transcript = self.transcript_path.filter(|path| path.is_file());
        call.folder = self.cwd;
        Some(call)
    }
}

impl Hooks for GeminiKind {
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

/// The install of our hooks in the accounts whose folders are `homes`.
pub fn wiring(env: &Env, homes: &[PathBuf], context: &WiringContext) -> AccountHooks {
    AccountHooks {
        install_name: "gemini",
        env: env.clone(),
        paths: homes.iter().map(|home| home.join("settings.json")).collect(),
        editor: HooksInstaller { hooks: HOOKS, context: context.clone() },
        advice: "Gemini CLI runs hooks only in the folders that you have trusted.".into(),
        check_more: check_switch,
    }
}

/// Warns if the `settings` in the file at `path` switch all hooks off.
fn check_switch(path: &Path, settings: &Value) -> Option<Check> {
    let fix = format!("$EDITOR {}", path.display());
    (settings["hooksConfig"]["enabled"] == false)
        .then(|| Check::warn("gemini", "hooksConfig.enabled is false", fix))
}
