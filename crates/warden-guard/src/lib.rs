//! What the hooks, the status line and the MCP server do in a person's own sessions, for any
//! runtime. This crate is internal to session-warden: its API may change at any time.
//!
//! The status line records how near each limit is, and the hooks act on that record. Neither opens
//! the store or takes a lock. Every call blocks, unless it says otherwise.

mod accounts;
mod checkpoints;

mod forgetting;
mod handoff;
pub mod hook;
mod install;
pub mod mcp;
mod readiness;
mod record;
mod referee;
mod sensor;
mod settings;
pub mod statusline;
mod upkeep;

use std::path::PathBuf;
use std::sync::Arc;

use warden_burn::wall::Ladder;
use warden_core::text::shell_word;
use warden_core::{Env, HookedSessions, KindInfo, Timestamp};

pub use checkpoints::Restored;
pub use handoff::{Changes, Resumption, SavedHandoff};
pub use install::Installer;
pub use readiness::ColdRead;
pub use sensor::LimitStatus;
pub use settings::Settings;
pub use upkeep::Checkpointing;

const PROGRAM: &str = "session-warden";

/// Looks after the sessions of one runtime, at one moment.
#[derive(Clone)]
pub struct Guard {
    /// session-warden's state folder.
    pub state: PathBuf,
    /// How it behaves.
    pub settings: Settings,
    /// Where the modes begin.
    pub ladder: Ladder,
    /// The environment.
    pub env: Env,
    /// The time.
    pub now: Timestamp,
    /// The runtime that the sessions belong to.
    pub kind: KindInfo,
    /// Access to that runtime's sessions.
    pub sessions: Arc<dyn HookedSessions>,
    /// Whether a gateway has started this process, for one of its chats.
    pub is_under_a_gateway: bool,
}

impl Guard {
    fn path(&self, name: &str) -> PathBuf {
        self.state.join(self.kind.install_name).join(name)
    }

    /// How a session's shell has to name us.
    fn program(&self) -> String {
        let is_on_path = warden_host::find_program(PROGRAM, &self.env).is_some();
        let own = std::env::current_exe().ok().filter(|_| !is_on_path);
        own.map_or(PROGRAM.into(), |path| shell_word(&path.to_string_lossy()).into_owned())
    }
}
