//! Gemini CLI as a session-warden runtime.
//!
//! Each chat file, together with those of its subagents, is one chat. The chats belong to a person,
//! so they are only observed.

mod chat;
mod hooks;
mod tool;

use std::fmt::Debug;
use std::sync::Arc;

use adapter_common::{Homes, Sessions};
use warden_core::{
    Account, ArchiveFormat, Discovery, Env, Hooks, KindInfo, KindSetting, KindSettings, Launch,
    Runtime, RuntimeKind, ValueType,
};

#[rustfmt::skip]
const SETTINGS: &[KindSetting] = &[
    KindSetting::new("gemini_homes", ValueType::Paths,
        "The value of `GEMINI_CLI_HOME` for each of your other Gemini CLI accounts.")
        .before("hermes_homes"),
];

const HOMES: Homes = Homes {
    variable: "GEMINI_CLI_HOME",
    usual: "~",
    below: ".gemini",
    setting: "gemini_homes",
    proof: "",
};

/// Gemini CLI as a [`RuntimeKind`]. Register it after the gateways, so that it leaves out the chats
/// that they run.
#[derive(Clone, Copy, Debug)]
pub struct GeminiKind;

impl RuntimeKind for GeminiKind {
    fn info(&self) -> KindInfo {
        let mut info = KindInfo::new("gemini", "Gemini CLI");
        info.is_personal = true;
        info.folders = &["~/.gemini"];
        info.folder_variable = HOMES.variable;
        info.folder_setting = HOMES.setting;
        info.settings = SETTINGS;
        info.service_variables = &[HOMES.variable];
        info.shell_variable = "GEMINI_CLI";
        info.program = "gemini";
        info.plan_provider = "google";
        info.unrecorded_calls = "calls that choose a model, compress a chat or write its title";
        info.how_to_resume = "Resume it yourself, in its folder: gemini --resume";
        info
    }

    fn discover(&self, discovery: &Discovery) -> Vec<Arc<dyn Runtime>> {
        Sessions::discover(&Self, discovery)
    }

    fn accounts(&self, env: &Env, settings: &KindSettings) -> Vec<Account> {
        HOMES.accounts(env, settings)
    }

    fn launch(&self, prompt: &str, has_terminal: bool) -> Option<Launch> {
        // Gemini CLI attaches the file that any `@` in a prompt is followed by.
        let prompt = prompt.replace('@', "\\@");
        Some(match has_terminal {
            true => Launch::in_terminal(&["--prompt-interactive"], &prompt),
            false => Launch::headless(&["--prompt", ""], &prompt),
        })
    }

    fn hooks(&self) -> Option<&dyn Hooks> {
        Some(self)
    }

    fn archive_format(&self) -> Option<&'static dyn ArchiveFormat> {
        Some(&chat::Archived)
    }
}
