//! Claude Code's own folder and settings.

use std::path::{Path, PathBuf};

use serde_json::Value;
use warden_core::Env;
use warden_host::files;

/// The folder that holds the settings managed by an administrator.
const MANAGED: &str = if cfg!(target_os = "macos") {
    "/Library/Application Support/ClaudeCode"
} else {
    "/etc/claude-code"
};

/// The names of a project's settings files, in order of precedence.
pub const PROJECT_FILES: [&str; 2] = ["settings.local.json", "settings.json"];

pub fn home(env: &Env) -> PathBuf {
    env.path("CLAUDE_CONFIG_DIR").unwrap_or_else(|| env.expand("~/.claude"))
}

/// The path of the user-level settings, which apply to all of the person's projects.
pub fn user_settings(env: &Env) -> PathBuf {
    home(env).join("settings.json")
}

/// The contents of the settings files that apply to a session in `folder`, highest precedence
/// first.
pub fn layers(env: &Env, folder: Option<&Path>) -> Vec<Value> {
    let of_project = folder
        .into_iter()
        .flat_map(|folder| PROJECT_FILES.map(|name| folder.join(".claude").join(name)));
    let managed = Path::new(MANAGED).join("managed-settings.json");
    let paths = [managed].into_iter().chain(of_project).chain([user_settings(env)]);
    paths.filter_map(|path| files::read_json(&path)).collect()
}

/// Whether Claude Code treats the environment `variable` as switched on.
pub fn is_set(env: &Env, variable: &str) -> bool {
    env.get(variable).is_some_and(|value| !matches!(value, "0" | "false"))
}
