//! OpenCode as a session-warden runtime.
//!
//! Each session in OpenCode's database, together with those of its subagents, is one chat. The
//! sessions belong to a person, so they are only observed. The database also holds credentials, so
//! only a session's own rows are ever read or copied.

mod database;
mod message;
mod plugin;
mod tool;

use std::fmt::Debug;
use std::path::PathBuf;
use std::sync::Arc;

use adapter_common::{Homes, Sessions};
use warden_core::{
    Account, ArchiveFormat, Discovery, Env, Hooks, KindInfo, KindSetting, KindSettings, Launch,
    Runtime, RuntimeKind, ValueType,
};

#[rustfmt::skip]
const SETTINGS: &[KindSetting] = &[
    KindSetting::new("opencode_data_homes", ValueType::Paths,
        "The value of `XDG_DATA_HOME` for each of your other OpenCode accounts.")
        .before("hermes_homes"),
];

const HOMES: Homes = Homes {
    variable: "XDG_DATA_HOME",
    usual: "~/.local/share",
    below: "opencode",
    setting: "opencode_data_homes",
    proof: "",
};

/// OpenCode as a [`RuntimeKind`].
#[derive(Clone, Copy, Debug)]
pub struct OpenCodeKind;

impl RuntimeKind for OpenCodeKind {
    fn info(&self) -> KindInfo {
        let mut info = KindInfo::new("opencode", "OpenCode");
        info.is_personal = true;
        info.folders = &["~/.local/share/opencode"];
        info.folder_variable = HOMES.variable;
        info.folder_setting = HOMES.setting;
        info.settings = SETTINGS;
        info.service_variables = &[HOMES.variable, "OPENCODE_DB"];
        info.shell_variable = "OPENCODE_PID";
        info.program = "opencode";
        info.unrecorded_calls = "calls for titles and calls that were cut short";
        info.how_to_resume = "Resume it yourself, in its folder: opencode --session";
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
            true => Launch::in_terminal(&["--prompt"], prompt),
            false => Launch::headless(&["run"], prompt),
        })
    }

    fn hooks(&self) -> Option<&dyn Hooks> {
        Some(self)
    }

    fn archive_format(&self) -> Option<&'static dyn ArchiveFormat> {
        Some(&message::Archived)
    }
}

/// The folder of OpenCode's settings and plugins.
fn config_folder(env: &Env) -> PathBuf {
    env.path("XDG_CONFIG_HOME").unwrap_or_else(|| env.expand("~/.config")).join("opencode")
}
