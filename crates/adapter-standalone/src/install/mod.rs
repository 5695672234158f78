//! Installs session-warden's hooks, status line, skill and commands in Claude Code, and removes
//! them.

mod checks;
pub mod status_line;

use std::path::{Path, PathBuf};

use adapter_common::hooks_file::PROGRAM;
use adapter_common::{Backup, HookSet, HooksFile, HooksInstaller};
use warden_core::{Env, Result, Wiring};
use warden_host::files;

use crate::config::{home, user_settings};

pub use checks::has_own_hook;

/// The events that our hook is registered for, each with its timeout in seconds.
const EVENTS: [(&str, u64); 11] = [
    ("SessionStart", 30),
    ("UserPromptSubmit", 10),
    ("PreToolUse", 10),
    ("PostToolUse", 30),
    ("Stop", 30),
    ("StopFailure", 30),
    ("PreCompact", 30),
    ("SessionEnd", 10),
    ("SubagentStart", 10),
    ("SubagentStop", 10),
    ("Notification", 10),
];

/// Our hooks in Claude Code's settings.
pub const HOOKS: HookSet = HookSet {
    subcommand: "hook",
    events: &EVENTS,
    allows_comments: false,
    trusts_by_position: false,
    more_fields: |_| Vec::new(),
    remove_more: status_line::remove,
};

macro_rules! plugin_files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../plugin/", $name)))),*] };
}

/// The path and content of the plugin's skill and of each slash command. `install` also writes
/// these files, so they work without the plugin.
const FILES: [(&str, &str); 11] = plugin_files!(
    "skills/landing/SKILL.md",
    "commands/reboot.md",
    "commands/keep.md",
    "commands/reap.md",
    "commands/burn.md",
    "commands/wait.md",
    "commands/warden-status.md",
    "commands/warden-doctor.md",
    "commands/warden-config.md",
    "commands/warden-on.md",
    "commands/warden-off.md"
);

/// Sets up the status line, the hooks, the skill and the slash commands.
pub struct Installer {
    pub env: Env,
    pub editor: HooksInstaller,
}

impl Installer {
    /// Returns the skill and command files to install, with their content, and then the paths to
    /// skip because the person has a file of their own there.
    fn own_files(&self) -> (Vec<(PathBuf, String)>, Vec<PathBuf>) {
        let program = &self.editor.context.shell_name;
        let files = FILES.iter().map(|(name, text)| {
            let text = ["Bash(", "`"].iter().fold((*text).to_owned(), |text, start| {
                text.replace(&format!("{start}{PROGRAM} "), &format!("{start}{program} "))
            });
            (home(&self.env).join(name), text)
        });
        let is_ours = |(path, text): &(PathBuf, String)| match files::read_text(path) {
            Ok(Some(found)) => {
                found == *text
                    || files::read_json(&self.editor.backup_of(path))
                        .is_some_and(|own: Backup| own.written == found)
            }
            found => found.is_ok(),
        };
        let (own, theirs): (Vec<_>, Vec<_>) = files.partition(is_ours);
        (own, theirs.into_iter().map(|(path, _)| path).collect())
    }

    /// If the project around `folder` has its own status line, which would hide ours, adds ours to
    /// the project's local settings and chains the project's. Returns a sentence for each change.
    pub fn init(&self, folder: &Path, dry_run: bool) -> Result<Vec<String>> {
        let Some([local, shared]) = self.project_settings(folder) else {
            return Ok(Vec::new());
        };
        let beneath = status_line::foreign_command(&HOOKS.read(&shared)?).map(|_| shared.as_path());
        let is_change = self.editor.wire(&local, dry_run, |file| {
            match beneath.is_some() || status_line::foreign_command(file).is_some() {
                true => status_line::add(file, &self.editor.program(), beneath),
                false => Ok(()),
            }
        })?;
        Ok(is_change
            .then(|| format!("put our status line below the project's own, in {}", local.display()))
            .into_iter()
            .collect())
    }
}

impl Wiring for Installer {
    fn install(&self, dry_run: bool) -> Result<Vec<String>> {
        let path = user_settings(&self.env);
        let program = self.editor.program();
        let add = |file: &HooksFile| {
            file.add_hooks(&program).and_then(|()| status_line::add(file, &program, None))
        };
        let said = format!(
            "add our hooks and status line to {}; a status line that is there stays, above ours",
            path.display()
        );
        let mut changes = Vec::from_iter(self.editor.wire(&path, dry_run, add)?.then_some(said));
        for (path, written) in self.own_files().0 {
            // Check the backup as well as the file, because an earlier run may have been
            // interrupted between writing the two.
            let noted =
                files::read_json(&self.editor.backup_of(&path)).map(|own: Backup| own.written);
            let found = [files::read_text(&path).ok().flatten(), noted];
            if found.iter().all(|found| found.as_ref() == Some(&written)) {
                continue;
            }
            changes.push(format!("write {}", path.display()));
            if !dry_run {
                files::write(&path, written.as_bytes())?;
                let backup = Backup { path, before: None, written, is_settings: false };
                files::write(&self.editor.backup_of(&backup.path), &files::to_json(&backup))?;
            }
        }

        Ok(changes)
    }

    fn uninstall(&self, dry_run: bool) -> Result<Vec<String>> {
        let mut changes = self.editor.remove(&[user_settings(&self.env)], dry_run)?;
        let is_left =
            |(path, _): &(PathBuf, _)| path.exists() || self.editor.backup_of(path).exists();
        for (path, _) in self.own_files().0.into_iter().filter(is_left) {
            changes.push(format!("delete {}", path.display()));
            if !dry_run {
                files::remove(&path).and_then(|_| files::remove(&self.editor.backup_of(&path)))?;
                let folders =
                    path.ancestors().skip(1).take_while(|folder| *folder != home(&self.env));
                // `remove_dir` deletes only an empty folder, which is what we want.
                folders.for_each(|folder| _ = std::fs::remove_dir(folder));
            }
        }

        Ok(changes)
    }

    fn advice(&self) -> Vec<String> {
        let kept = self
            .own_files()
            .1
            .into_iter()
            .map(|path| format!("{} is your own, and was left as it is.", path.display()));
        let mcp = format!(
            "For the MCP tools too: claude mcp add --scope user {PROGRAM} -- {} mcp",
            self.editor.program()
        );
        kept.chain([mcp]).collect()
    }
}
