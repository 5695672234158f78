//! Claude Code's side of the hooks and the status line: its input and output formats, its settings
//! and its files. What to do about each event is decided elsewhere, for every runtime alike.

mod compaction;
mod events;
mod health;
mod sessions;
mod status_line;

use std::ffi::OsString;
use std::sync::Arc;

use warden_core::{Decoded, Env, HookCommand, HookReply, HookedSessions, Hooks, KindSettings};

use crate::ClaudeCodeKind;

/// The most bytes of input that a hook or the status line reads. The largest real inputs, which
/// hold a file before and after an edit, are a few megabytes.
const INPUT_LIMIT: u64 = 16 << 20;
const COMMANDS: &[HookCommand] =
    &[HookCommand::new("hook", INPUT_LIMIT), HookCommand::new("statusline", INPUT_LIMIT)];

impl Hooks for ClaudeCodeKind {
    fn commands(&self) -> &'static [HookCommand] {
        COMMANDS
    }

    /// Decodes the input of the `hook` or `statusline` command. Unknown flags are ignored, because
    /// a later version of session-warden may have installed them.
    fn decode(&self, command: &str, arguments: &[OsString], env: &Env, input: &[u8]) -> Decoded {
        if command == "statusline" {
            return Decoded::StatusLine(Box::new(status_line::decode(arguments, env, input)));
        }
        let is_plugin = arguments.iter().any(|flag| flag == "--plugin");
        let call = events::decode(env, input, is_plugin);
        call.map_or(Decoded::Ignore, |call| Decoded::Event(Box::new(call)))
    }

    fn encode(&self, input: &[u8], reply: &HookReply) -> String {
        events::encode(input, reply).map(|output| output.to_string()).unwrap_or_default()
    }

    fn sessions(&self, env: &Env, settings: &KindSettings) -> Option<Arc<dyn HookedSessions>> {
        Some(Arc::new(sessions::Sessions { env: env.clone(), settings: settings.clone() }))
    }
}
