//! Checks that Claude Code would really run our hooks and status line.

use std::path::{Path, PathBuf};

use adapter_common::hooks_file::can_run;
use serde_json::Value;
use warden_core::{Check, Env};
use warden_host::files;

use super::{EVENTS, HOOKS, Installer, PROGRAM, status_line};
use crate::Open;
use crate::config::{PROJECT_FILES, home, user_settings};

const INSTALL: &str = "session-warden install claude";
/// The version of Claude Code that this adapter was tested with.
const TESTED: &str = "2.1.358";

/// Whether the user's settings run our hook for `event`, so that the plugin's hook can skip that
/// event.
pub fn has_own_hook(env: &Env, event: &str) -> bool {
    let settings: Option<Value> = files::read_json(&user_settings(env));
    settings.and_then(|own| Some(HOOKS.find(&own, event)?.0)).is_some_and(|own| can_run(env, &own))
}

impl Installer {
    /// The paths of the local and the shared settings of the project around `folder`, in that
    /// order, which is their order of precedence.
    pub(super) fn project_settings(&self, folder: &Path) -> Option<[PathBuf; 2]> {
        let users = [home(&self.env), self.env.expand("~/.claude")];
        let folders = folder
            .ancestors()
            .map(|folder| folder.join(".claude"))
            .filter(|own| !users.contains(own));
        let mut pairs = folders.map(|own| PROJECT_FILES.map(|name| own.join(name)));
        pairs.find(|pair| pair.iter().any(|path| path.exists()))
    }

    /// Checks the hooks and the status line. If a `project` is given, its settings are checked too,
    /// and it is also reported when nothing is installed. `open` lists the open sessions, whose
    /// versions are checked.
    pub fn check(&self, project: Option<&Path>, open: impl Fn() -> Vec<Open>) -> Vec<Check> {
        let is_needed = project.is_some();
        let file = match HOOKS.read(&user_settings(&self.env)) {
            Ok(file) => file,
            Err(_) if !is_needed && !self.editor.context.backups.exists() => return Vec::new(),
            Err(fault) => {
                return vec![Check::fail(
                    "claude",
                    fault.to_string(),
                    format!("$EDITOR {}", user_settings(&self.env).display()),
                )];
            }
        };
        let settings = file.value();
        let hooks = EVENTS.map(|(event, _)| Some(HOOKS.find(&settings, event)?.0));
        let mut plugins = settings["enabledPlugins"].as_object().into_iter().flatten();
        let has_plugin =
            plugins.any(|(name, is_on)| name.split('@').next() == Some(PROGRAM) && *is_on == true);
        let programs: Vec<_> =
            hooks.iter().flatten().cloned().chain(status_line::own_program(&file)).collect();
        let of_hooks = match programs.iter().find(|program| !can_run(&self.env, program)) {
            None if programs.is_empty() && !has_plugin && !is_needed => return Vec::new(),
            Some(gone) => Check::fail(
                "claude",
                format!("its settings run {gone}, which is not there"),
                INSTALL,
            ),
            None if !has_plugin && hooks.contains(&None) => Check::warn(
                "claude",
                "some of our hooks are missing, so handoffs are not saved or given to new sessions",
                INSTALL,
            ),
            None if settings["disableAllHooks"] == true => Check::warn(
                "claude",
                "disableAllHooks is set",
                format!("$EDITOR {}", user_settings(&self.env).display()),
            ),
            None if !self.editor.context.is_enabled => Check::warn(
                "claude",
                "the hooks are switched off",
                "session-warden config set guard on",
            ),
            None => Check::ok("claude", "the hooks are in place"),
        };
        let projects =
            project.and_then(|folder| self.project_settings(folder)).into_iter().flatten();
        let deciding = projects
            .filter_map(|path| HOOKS.read(&path).ok())
            .find(|own| own.value()["statusLine"].is_object());
        let of_line = match deciding {
            Some(own) if status_line::own_program(&own).is_none() => {
                Some(("this project's own status line hides ours", "session-warden init"))
            }
            None if status_line::own_program(&file).is_none() => {
                Some(("our status line is missing", INSTALL))
            }
            _ => None,
        };
        let of_line = of_line.map(|(finding, fix)| {
            Check::warn(
                "statusline",
                format!("{finding}, so you are not warned before a limit"),
                fix,
            )
        });
        let mut versions = open().into_iter().filter_map(|open| open.version);
        let of_version =
            versions.find_map(|own| Check::untested_version("Claude Code", &own, TESTED));
        [of_hooks].into_iter().chain(of_line).chain(of_version).collect()
    }
}
