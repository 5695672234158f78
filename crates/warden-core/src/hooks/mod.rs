//! Hooks: a runtime runs session-warden at fixed points of a session, and acts on its output.

mod event;
mod sessions;

use std::ffi::OsString;
use std::sync::Arc;

pub use event::{
    HookCall, HookEvent, HookReply, SessionSource, StatusFigures, StatusLineCall, ToolUse,
};
pub use sessions::{
    Consent, ContextHealth, HookedSessions, OpenSession, SessionFilter, SubagentProgress,
    WiringContext,
};

use crate::{Env, KindSettings};

/// Translates between one runtime's hook protocol and session-warden's events and replies.
pub trait Hooks: Sync {
    /// The subcommands of session-warden that the runtime runs as hooks. Each of them always exits
    /// with status 0.
    fn commands(&self) -> &'static [HookCommand];

    /// Parses one call of `command`, from the `arguments` that follow it and its standard `input`.
    /// This runs inside someone's turn, before any setting is read, so it must be quick.
    fn decode(&self, command: &str, arguments: &[OsString], env: &Env, input: &[u8]) -> Decoded;

    /// Encodes `reply` as the output that the runtime expects. `input` is the standard input of the
    /// call that is being answered.
    fn encode(&self, _input: &[u8], _reply: &HookReply) -> String {
        String::new()
    }

    /// Access to the sessions that the hook calls are about. This is required if `decode` returns
    /// events.
    fn sessions(&self, _env: &Env, _settings: &KindSettings) -> Option<Arc<dyn HookedSessions>> {
        None
    }
}

/// A subcommand of session-warden that a runtime runs as a hook.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HookCommand {
    /// The name of the subcommand.
    pub name: &'static str,
    /// The most bytes that are read from standard input. A longer input counts as empty.
    pub input_limit: u64,
}

impl HookCommand {
    /// Declares the subcommand `name`, which reads at most `input_limit` bytes of standard input.
    pub const fn new(name: &'static str, input_limit: u64) -> Self {
        Self { name, input_limit }
    }
}

/// What one call of a [`HookCommand`] asks for.
#[derive(Debug)]
#[non_exhaustive]
pub enum Decoded {
    /// Nothing is to be done or printed.
    Ignore,
    /// The adapter has answered the call itself, with this output.
    Print(String),
    /// Something has happened in a session.
    Event(Box<HookCall>),
    /// The status line is to be drawn.
    StatusLine(Box<StatusLineCall>),
}
