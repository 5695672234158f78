//! Hooks: a runtime runs session-warden at fixed points of a session, and acts on its output.

mod event;
mod sessions;

use std::ffi::OsString;
use std::sync::Arc;

pub use event::{
    HookCall, HookEvent, HookReply, SessionSource, StatusFigures, StatusLineCall, ToolUse,
};
pub use sessions::{
    Consent, ContextHealth, HookedSessions, OpenSession, ReadSeek, SubagentProgress, WiringContext,
};

use crate::{Env, KindSettings};

/// Translates between one runtime's hook protocol and session-warden's events and replies.
pub trait Hooks: Sync {
    /// The subcommands of session-warden that the runtime runs. Each always exits 0.
    fn commands(&self) -> &'static [HookCommand];

    /// Reads one call of `command`, from the `arguments` that follow it and its standard `input`.
    /// This runs inside someone's turn, before any setting is read, so it must be quick.
    fn decode(&self, command: &str, arguments: &[OsString], env: &Env, input: &[u8]) -> Decoded;

    /// The output that gives the runtime `reply` to the call that had this `input`.
    fn encode(&self, _input: &[u8], _reply: &HookReply) -> String {
        String::new()
    }

    /// Access to the sessions that the calls are about. It is needed if `decode` returns events.
    fn sessions(&self, _env: &Env, _settings: &KindSettings) -> Option<Arc<dyn HookedSessions>> {
        None
    }
}

/// A subcommand of session-warden that a runtime runs as a hook.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HookCommand {
    /// The subcommand.
    pub name: &'static str,
    /// The most bytes that are read from standard input. A longer input counts as empty.
    pub input_limit: u64,
}

impl HookCommand {
    /// The subcommand `name`, which reads at most `input_limit` bytes.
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
