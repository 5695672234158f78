//! Puts our entries into a tool's settings files and takes them out again, with a backup of each
//! file.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use warden_core::text::{shell_word, unique_name};
use warden_core::{Check, Env, Result, Wiring, WiringContext};
use warden_host::files;

use crate::hooks_file::{PROGRAM, can_run};
use crate::{HookSet, HooksFile};

/// What a file held before we wrote to it, and what we wrote.
#[derive(Serialize, Deserialize)]
pub struct Backup {
    /// The file.
    pub path: PathBuf,
    /// The file's content without our entries, or `None` if there was no file.
    pub before: Option<String>,
    /// The content that we wrote.
    pub written: String,
    /// Whether the file is the person's settings, and not a file that is all ours.
    pub is_settings: bool,
}

/// Edits the settings files of one tool.
pub struct HooksInstaller {
    /// The hooks to install.
    pub hooks: HookSet,
    /// The program that they run, and where the backups go.
    pub context: WiringContext,
}

impl HooksInstaller {
    /// The program that the hooks run, quoted for a shell.
    pub fn program(&self) -> String {
        shell_word(&self.context.program.to_string_lossy()).into_owned()
    }

    /// The file that holds the [`Backup`] of the file at `path`.
    pub fn backup_of(&self, path: &Path) -> PathBuf {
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
        let file = self.hooks.parse(path, Some(&start))?;
        let before = file.value();
        file.remove_ours();
        Ok(Some(if file.value() == before { start } else { file.bytes() }))
    }

    /// Replaces our entries in the settings file at `path` with those that `add` makes, and saves a
    /// backup. Returns whether the settings change, or would change in a dry run.
    pub fn wire(
        &self,
        path: &Path,
        dry_run: bool,
        add: impl Fn(&HooksFile) -> Result<()>,
    ) -> Result<bool> {
        let mut is_change = false;
        let edit = |now: Option<&[u8]>| {
            let before = self.without_our_entries(path, now)?;
            let start = if self.hooks.trusts_by_position { now } else { before.as_deref() };
            let file = self.hooks.parse(path, start)?;
            add(&file)?;
            is_change = file.value() != self.hooks.parse(path, now)?.value();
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

    /// Takes our entries out of the settings files at `paths`, and out of every other that we have
    /// edited. Returns a sentence for each change.
    pub fn remove(&self, paths: &[PathBuf], dry_run: bool) -> Result<Vec<String>> {
        let backups = files::list(&self.context.backups)?;
        let backups = backups
            .iter()
            .filter_map(|path| files::read_json(path))
            .filter(|own: &Backup| own.is_settings);
        let settings: BTreeSet<_> =
            backups.map(|own| own.path).chain(paths.iter().cloned()).collect();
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
        Ok(changes)
    }

    /// Checks our hooks in the settings file at `path`, for the tool with this `install_name`.
    /// Returns `None` if we have never installed any there. `check_more` may find a further fault in
    /// the file's value.
    pub fn check(
        &self,
        env: &Env,
        install_name: &str,
        path: &Path,
        check_more: impl FnOnce(&Value) -> Option<Check>,
    ) -> Option<Check> {
        let install = format!("session-warden install {install_name}");
        let shown = path.display();
        let settings = match self.hooks.read(path) {
            Ok(file) => file.value(),
            Err(_) if !self.backup_of(path).exists() => return None,
            Err(fault) => {
                return Some(Check::fail(
                    install_name,
                    fault.to_string(),
                    format!("$EDITOR {shown}"),
                ));
            }
        };
        let events = self.hooks.events;
        let found: Vec<_> =
            events.iter().filter_map(|(event, _)| self.hooks.find(&settings, event)).collect();
        found.first()?;
        Some(match found.iter().find(|(program, ..)| !can_run(env, program)) {
            Some((gone, ..)) => Check::fail(
                install_name,
                format!("{shown} runs {gone}, which is not there"),
                install,
            ),
            None if found.len() < events.len() => Check::warn(
                install_name,
                format!("some of our hooks are missing in {shown}"),
                install,
            ),
            None if !self.context.is_enabled => Check::warn(
                install_name,
                "the hooks are switched off",
                "session-warden config set guard on",
            ),
            None => check_more(&settings).unwrap_or_else(|| {
                Check::ok(install_name, format!("the hooks are in place in {shown}"))
            }),
        })
    }
}

/// The install of a tool that needs nothing but our hooks, in one file of each account.
pub struct AccountHooks {
    /// The tool's name in `install`.
    pub install_name: &'static str,
    /// The environment in which the hooks' program is searched for.
    pub env: Env,
    /// The file of each account.
    pub paths: Vec<PathBuf>,
    /// What edits those files.
    pub editor: HooksInstaller,
    /// What the person still has to do or know.
    pub advice: String,
    /// Finds a further fault in a file that has our hooks, given its path and its value.
    pub check_more: fn(&Path, &Value) -> Option<Check>,
}

impl Wiring for AccountHooks {
    fn install(&self, dry_run: bool) -> Result<Vec<String>> {
        let program = self.editor.program();
        let mut changes = Vec::new();
        for path in &self.paths {
            let is_change = self.editor.wire(path, dry_run, |file| file.add_hooks(&program))?;
            changes.extend(is_change.then(|| format!("add our hooks to {}", path.display())));
        }
        Ok(changes)
    }

    fn uninstall(&self, dry_run: bool) -> Result<Vec<String>> {
        self.editor.remove(&self.paths, dry_run)
    }

    fn advice(&self) -> Vec<String> {
        vec![self.advice.clone()]
    }

    fn checks(&self) -> Vec<Check> {
        let check = |path: &PathBuf| {
            let check_more = |value: &Value| (self.check_more)(path, value);
            self.editor.check(&self.env, self.install_name, path, check_more)
        };
        self.paths.iter().filter_map(check).collect()
    }
}
