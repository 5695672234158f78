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
mod reboot;
mod record;
mod referee;
mod sensor;
mod settings;
pub mod statusline;
mod upkeep;

use std::path::PathBuf;
use std::sync::Arc;

use warden_burn::quota::Limit;
use warden_burn::wall::Ladder;
use warden_core::text::shell_word;
use warden_core::{Account, Env, HookedSessions, KindInfo, Timestamp};

pub use checkpoints::Restored;
pub use handoff::{Changes, Choice, Resumption, SavedHandoff, choose, limit_hit_by};
pub use install::Installer;
pub use readiness::ColdRead;
pub use sensor::LimitStatus;
pub use settings::Settings;
pub use upkeep::Checkpointing;

const PROGRAM: &str = "session-warden";

/// Gives the sentences that say when a used-up limit lifts, and how to continue the work. It is a
/// function because finding that out takes a look at every account.
pub type HowToContinue<'a> = &'a dyn Fn(&Limit) -> String;

/// Implements the hooks, the status line and the handoff commands for the sessions of one runtime.
/// Each guard has a fixed current time, `now`.
#[derive(Clone)]
pub struct Guard {
    /// session-warden's state folder.
    pub state: PathBuf,
    /// The settings of the hooks and the status line.
    pub settings: Settings,
    /// The thresholds at which each mode begins as a limit comes near.
    pub ladder: Ladder,
    /// The environment variables of this process.
    pub env: Env,
    /// The time that the guard treats as the present.
    pub now: Timestamp,
    /// The runtime that the sessions belong to.
    pub kind: KindInfo,
    /// The account that the sessions belong to, unless it is the one that the environment selects.
    pub account: Option<Account>,
    /// Access to the runtime's sessions and their transcripts.
    pub sessions: Arc<dyn HookedSessions>,
    /// Whether this process was started on behalf of a gateway's chat, rather than a person's own
    /// session.
    pub is_under_a_gateway: bool,
}

impl Guard {
    /// The name of the runtime and the account, as `continue --in` takes it: `codex` or `codex:work`.
    pub fn name(&self) -> String {
        let account = self.account.as_ref().map(|account| format!(":{}", account.name));
        format!("{}{}", self.kind.install_name, account.unwrap_or_default())
    }

    /// The name of the runtime and the account in a sentence: `Codex` or `Codex (work)`.
    pub fn title(&self) -> String {
        let account = self.account.as_ref().map(|account| format!(" ({})", account.name));
        format!("{}{}", self.kind.name, account.unwrap_or_default())
    }

    /// The path of `name` in this runtime's part of the state folder.
    fn path(&self, name: &str) -> PathBuf {
        self.state.join(self.kind.install_name).join(name)
    }

    /// The shell word that runs session-warden in a session: its name if it is on `PATH`, and
    /// otherwise the quoted path of this executable.
    fn program(&self) -> String {
        let is_on_path = warden_host::find_program(PROGRAM, &self.env).is_some();
        let own = std::env::current_exe().ok().filter(|_| !is_on_path);
        own.map_or(PROGRAM.into(), |path| shell_word(&path.to_string_lossy()).into_owned())
    }
}
