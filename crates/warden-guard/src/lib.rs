//! What runs inside a Claude Code session: the status line, the hooks and the MCP server. This
//! crate is internal to session-warden: its API may change at any time.
//!
//! The status line senses, and the hooks act on what it has published. Neither opens the store or
//! takes a lock. Unless a call says otherwise, it blocks.

mod accounts;
mod checkpoints;
mod compaction;
mod forgetting;
mod handoff;
pub mod hook;
pub mod install;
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

pub use checkpoints::Restored;
pub use handoff::{Changes, Filed, Resumption};
pub use readiness::ColdRead;
pub use sensor::Picture;
pub use settings::Settings;
pub use upkeep::Checkpointing;
use warden_burn::wall::Ladder;
use warden_core::text::shell_word;
use warden_core::{Env, Timestamp};

const PROGRAM: &str = "session-warden";

/// All that one call has to go by.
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
    /// Lists the sessions that a person has open.
    pub open_sessions: Arc<dyn Fn() -> Vec<Open> + Send + Sync>,
}

/// A session that a person has open.
#[derive(Clone, Debug)]
pub struct Open {
    /// Its id.
    pub id: String,
    /// The folder that it was started in.
    pub folder: PathBuf,
    /// Its transcript, once it has one.
    pub transcript: Option<PathBuf>,
    /// When its process started.
    pub started_at: Option<Timestamp>,
    /// Its version of Claude Code.
    pub version: Option<String>,
}

impl Guard {
    /// Claude Code's own folder.
    pub fn claude_home(&self) -> PathBuf {
        self.env.path("CLAUDE_CONFIG_DIR").unwrap_or_else(|| self.env.expand("~/.claude"))
    }

    /// Whether a gateway runs this Claude Code, for one of its chats.
    pub fn is_under_a_gateway(&self) -> bool {
        ["OPENCLAW_CLI", "OPENCLAW_MCP_SESSION_KEY"].iter().any(|name| self.env.get(name).is_some())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.state.join("claude").join(name)
    }

    /// How a session's shell has to name us.
    fn program(&self) -> String {
        let is_on_path = warden_host::find_program(PROGRAM, &self.env).is_some();
        let own = std::env::current_exe().ok().filter(|_| !is_on_path);
        own.map_or(PROGRAM.into(), |path| shell_word(&path.to_string_lossy()).into_owned())
    }
}
