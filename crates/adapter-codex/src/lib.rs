//! Codex CLI as a session-warden runtime.
//!
//! Each thread, together with its subagents, is one chat. Codex keeps a thread in a JSON Lines file
//! that it calls a rollout. The threads belong to a person, so they are only observed.
//!
//! ```
//! use adapter_codex::CodexKind;
//! use warden_core::{Discovery, Env, RuntimeKind};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! let env = Env::from_iter([("HOME", folder.path().to_string_lossy())]);
//! for runtime in CodexKind.discover(&Discovery::new(env, folder.path().join("state"))) {
//!     println!("{} sessions", runtime.list_sessions().await?.sessions.len());
//! }
//! # Ok(()) }
//! ```

mod goals;
mod hooks;
mod install;
mod meta;
mod names;
mod rollout;
mod tool;

use std::fmt::Debug;
use std::sync::Arc;

use adapter_common::{Homes, Sessions, Tool};
use warden_core::{
    Account, ArchiveFormat, CallingChat, Discovery, Env, Hooks, KindInfo, KindSetting,
    KindSettings, Launch, Runtime, RuntimeKind, ValueType,
};

#[rustfmt::skip]
const SETTINGS: &[KindSetting] = &[
    KindSetting::new("codex_homes", ValueType::Paths,
        "The home folders of your other Codex accounts. Folders with a name like `~/.codex-work` are found without being listed.")
        .before("hermes_homes"),
];

const HOMES: Homes = Homes {
    variable: "CODEX_HOME",
    usual: "~/.codex",
    below: "",
    setting: "codex_homes",
    proof: "sessions",
};

/// Codex CLI as a [`RuntimeKind`]. Register it after the gateways, so that it leaves out the
/// threads that they run.
#[derive(Clone, Copy, Debug)]
pub struct CodexKind;

impl RuntimeKind for CodexKind {
    fn info(&self) -> KindInfo {
        let mut info = KindInfo::new("codex", "Codex");
        info.is_personal = true;
        info.folders = &[HOMES.usual];
        info.folder_variable = HOMES.variable;
        info.folder_setting = HOMES.setting;
        info.settings = SETTINGS;
        info.service_variables = &[HOMES.variable];
        info.program = "codex";
        info.plan_provider = "openai";
        info.unrecorded_calls = "calls for titles, calls that were cut short and ephemeral runs";
        info.how_to_resume = "Resume it yourself, in its folder: codex resume";
        info
    }

    fn discover(&self, discovery: &Discovery) -> Vec<Arc<dyn Runtime>> {
        Sessions::discover(&Self, discovery)
    }

    fn accounts(&self, env: &Env, settings: &KindSettings) -> Vec<Account> {
        HOMES.accounts(env, settings)
    }

    fn launch(&self, prompt: &str, has_terminal: bool) -> Option<Launch> {
        Some(match has_terminal {
            true => Launch::in_terminal(&[], prompt),
            false => Launch::headless(&["exec", "--skip-git-repo-check", "-"], prompt),
        })
    }

    fn calling_chat(&self, env: &Env) -> Option<CallingChat> {
        env.get(self.session_variable()).map(CallingChat::named)
    }

    fn hooks(&self) -> Option<&dyn Hooks> {
        Some(self)
    }

    fn archive_format(&self) -> Option<&'static dyn ArchiveFormat> {
        Some(&rollout::Archived)
    }
}
