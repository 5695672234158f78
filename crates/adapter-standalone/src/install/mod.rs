//! Installs session-warden's hooks, status line, skill and commands in Claude Code, and removes
//! them.

mod checks;
mod settings_file;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use warden_core::text::{shell_word, unique_name};
use warden_core::{Env, Result, Wiring, WiringContext};
use warden_host::files;

use crate::config::{home, user_settings};

pub use checks::has_own_hook;
pub use settings_file::SettingsFile;

const PROGRAM: &str = "session-warden";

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

/// What a file held before we wrote to it, and what we wrote.
#[derive(Serialize, Deserialize)]
struct Backup {
    path: PathBuf,
    before: Option<String>,
    written: String,
    is_settings: bool,
}

/// Sets up the status line, the hooks, the skill and the slash commands.
pub struct Installer {
    pub env: Env,
    pub context: WiringContext,
}

impl Installer {
    fn program(&self) -> String {
        shell_word(&self.context.program.to_string_lossy()).into_owned()
    }

    fn backup_of(&self, path: &Path) -> PathBuf {
        self.context.backups.join(unique_name(&path.to_string_lossy()))
    }

    /// The content of the settings file at `path` with our entries removed, given its current
    /// content `now`. If nobody has changed the file since we wrote it, this is the original byte
    /// for byte, or `None` if there was no file.
    fn without_our_entries(&self, path: &Path, now: Option<&[u8]>) -> Result<Option<Vec<u8>>> {
        let start = match (files::read_json::<Backup>(&self.backup_of(path)), now) {
            (Some(backup), Some(now)) if backup.written.as_bytes() == now => {
                backup.before.map(Into::into)
            }
            _ => now.map(<[u8]>::to_vec),
        };
        let Some(start) = start else { return Ok(None) };
        let file = SettingsFile::parse(path, Some(&start))?;
        let before = file.value();
        file.remove_ours();
        Ok(Some(if file.value() == before { start } else { file.bytes() }))
    }

    /// Replaces our entries in the settings file at `path` with those that `add` makes, and saves a
    /// backup. Returns whether the settings change, or would change in a dry run.
    fn wire(
        &self,
        path: &Path,
        dry_run: bool,
        add: impl Fn(&SettingsFile) -> Result<()>,
    ) -> Result<bool> {
        let mut is_change = false;
        let edit = |now: Option<&[u8]>| {
            let before = self.without_our_entries(path, now)?;
            let file = SettingsFile::parse(path, before.as_deref())?;
            add(&file)?;
            is_change = file.value() != SettingsFile::parse(path, now)?.value();
            if dry_run || !is_change {
                return Ok(None);
            }
            let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
            let backup = Backup {
                path: path.into(),
                before: before.map(text),
                written: text(file.bytes()),
                is_settings: true,
            };
            files::write(&self.backup_of(path), &files::to_json(&backup))
                .map(|_| Some(file.bytes()))
        };
        files::update(path, edit).map(|_| is_change)
    }

    /// Returns the skill and command files to install, with their content, and then the paths to
    /// skip because the person has a file of their own there.
    fn own_files(&self) -> (Vec<(PathBuf, String)>, Vec<PathBuf>) {
        let program = &self.context.shell_name;
        let files = FILES.iter().map(|(name, text)| {
            let text = ["Bash(", "`"].iter().fold((*text).to_owned(), |text, start| {
                text.replace(&format!("{start}{PROGRAM} "), &format!("{start}{program} "))
            });
            (home(&self.env).join(name), text)
        });
        let is_ours = |(path, text): &(PathBuf, String)| match files::read_text(path) {
            Ok(Some(found)) => {
                found == *text
                    || files::read_json(&self.backup_of(path))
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
        let beneath = SettingsFile::read(&shared)?.foreign_status_line().map(|_| shared.as_path());
        let is_change = self.wire(&local, dry_run, |file| {
            match beneath.is_some() || file.foreign_status_line().is_some() {
                true => file.add_status_line(&self.program(), beneath),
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
        let program = self.program();
        let add = |file: &SettingsFile| {
            file.add_hooks(&program).and_then(|()| file.add_status_line(&program, None))
        };
        let said = format!(
            "add our hooks and status line to {}; a status line that is there stays, above ours",
            path.display()
        );
        let mut changes = Vec::from_iter(self.wire(&path, dry_run, add)?.then_some(said));
        for (path, written) in self.own_files().0 {
            // Check the backup as well as the file, because an earlier run may have been
            // interrupted between writing the two.
            let noted = files::read_json(&self.backup_of(&path)).map(|own: Backup| own.written);
            let found = [files::read_text(&path).ok().flatten(), noted];
            if found.iter().all(|found| found.as_ref() == Some(&written)) {
                continue;
            }
            changes.push(format!("write {}", path.display()));
            if !dry_run {
                files::write(&path, written.as_bytes())?;
                let backup = Backup { path, before: None, written, is_settings: false };
                files::write(&self.backup_of(&backup.path), &files::to_json(&backup))?;
            }
        }

        Ok(changes)
    }

    fn uninstall(&self, dry_run: bool) -> Result<Vec<String>> {
        let backups = files::list(&self.context.backups)?;
        let backups = backups
            .iter()
            .filter_map(|path| files::read_json(path))
            .filter(|own: &Backup| own.is_settings);
        let mut settings: Vec<_> = backups.map(|own| own.path).collect();
        settings.push(user_settings(&self.env));
        settings.sort();
        settings.dedup();
        let mut changes = Vec::new();
        for path in settings {
            let now = files::read(&path)?;
            // A file that does not mention session-warden is not parsed, so invalid JSON in it
            // cannot make uninstalling fail.
            let is_touched = now.as_ref().is_some_and(|now| {
                [PROGRAM, &self.context.program.to_string_lossy()]
                    .iter()
                    .any(|name| memchr::memmem::find(now, name.as_bytes()).is_some())
            });
            let restored = if is_touched {
                self.without_our_entries(&path, now.as_deref())?
            } else {
                now.clone()
            };
            changes.extend(
                (restored != now).then(|| format!("take our entries out of {}", path.display())),
            );
            match restored {
                _ if dry_run => continue,
                None if now.is_some() => files::remove(&path),
                _ if !is_touched => Ok(false),
                _ => files::update(&path, |now| self.without_our_entries(&path, now)),
            }?;
            files::remove(&self.backup_of(&path))?;
        }
        let is_left = |(path, _): &(PathBuf, _)| path.exists() || self.backup_of(path).exists();
        for (path, _) in self.own_files().0.into_iter().filter(is_left) {
            changes.push(format!("delete {}", path.display()));
            if !dry_run {
                files::remove(&path).and_then(|_| files::remove(&self.backup_of(&path)))?;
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
            self.program()
        );
        kept.chain([mcp]).collect()
    }
}
