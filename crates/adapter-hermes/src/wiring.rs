//! Installing and removing the hook and the plugin.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use warden_core::text::shell_word;
use warden_core::{Check, Error, ErrorKind, Liveness, Result, Timestamp, Wiring};
use warden_host::{Lock, files};

use crate::agent::Agent;
use crate::config::edit::{self, Change, Item};
use crate::config::{self, Config};
use crate::database::Database;
use crate::gateway::Gateway;
use crate::hook::EVENTS;
use crate::{Home, notes, plugin};

/// The argument by which we recognise our hooks' commands, wherever the program was when they were
/// installed.
const ARGUMENT: &str = " hermes-hook ";
const BACKUP: &str = "bak-session-warden";
pub const INSTALL: &str = "session-warden install hermes";
const TESTED: &str = "0.19.0";

/// The version of Hermes that is installed in the Python environment of `program`.
fn installed_version(program: &Path) -> Option<String> {
    let libraries = program.canonicalize().ok()?.ancestors().nth(2)?.join("lib");
    let pythons = files::list(&libraries).ok()?.into_iter();
    let mut packages =
        pythons.flat_map(|python| files::list(&python.join("site-packages")).unwrap_or_default());
    packages.find_map(|package| {
        let name = package.file_name()?.to_str()?;
        Some(name.strip_prefix("hermes_agent-")?.strip_suffix(".dist-info")?.to_owned())
    })
}

/// Quotes `path` for a hook's command, which Hermes splits into words as a shell would.
fn quoted(path: &Path) -> String {
    shell_word(&path.to_string_lossy()).into_owned()
}

fn is_ours(command: &str) -> bool {
    command.contains(ARGUMENT)
}

fn allowlist_path(home: &Home) -> PathBuf {
    home.folder.join("shell-hooks-allowlist.json")
}

/// The path of a marker file whose modification time shows when the hooks were last changed. A
/// gateway that started earlier has not loaded them.
fn installed_note(home: &Home) -> PathBuf {
    home.own_folder().join("installed")
}

fn allowlist_in(path: &Path, bytes: Option<&[u8]>) -> Result<Value> {
    let list =
        bytes.map_or(Some(json!({"approvals": []})), |bytes| serde_json::from_slice(bytes).ok());
    list.filter(|list| list["approvals"].is_array()).ok_or_else(|| {
        Error::invalid(path, "it holds no list of approvals").remedy("Correct or delete the file")
    })
}

fn approves(list: &Value, event: &str, command: &str) -> bool {
    let mut approvals = list["approvals"].as_array().into_iter().flatten();
    approvals.any(|approval| approval["event"] == event && approval["command"] == command)
}

/// Whether our hook is configured and approved for every event, so that a gateway that starts now
/// would run it.
pub fn is_installed(home: &Home, config: &Config) -> bool {
    let path = allowlist_path(home);
    let list = files::read(&path).and_then(|bytes| allowlist_in(&path, bytes.as_deref()));
    let list = list.unwrap_or_default();
    let works = |event: &str, command: &str| {
        let Some((program, folder)) = command.split_once(ARGUMENT) else { return false };
        let unquoted = |word: &str| PathBuf::from(shlex::split(word).unwrap_or_default().join(" "));
        unquoted(program).exists()
            && unquoted(folder).canonicalize().ok() == home.folder.canonicalize().ok()
            && (config.accepts_every_hook() || approves(&list, event, command))
    };
    EVENTS.iter().all(|event| config.hooks(event).any(|command| works(event, command)))
}

/// Whether `gateway` has loaded our hook. A gateway reads its hooks only when it starts.
pub fn is_loaded(gateway: &Gateway) -> bool {
    let installed_at = files::modified(&installed_note(&gateway.home));
    Config::load(&gateway.home).is_ok_and(|config| is_installed(&gateway.home, &config))
        && installed_at.is_some_and(|at| Some(at) <= gateway.started_at)
}

/// Whether `gateway` runs, and was started without the hook.
pub fn awaits_restart(gateway: &Gateway) -> bool {
    gateway.process != Liveness::Gone && !is_loaded(gateway)
}

impl Home {
    pub(crate) fn restart_command(&self) -> String {
        format!("HERMES_HOME={} hermes gateway restart", quoted(&self.folder))
    }

    /// Makes the command `wanted` our only hook on each event, or removes all our hooks if it is
    /// `None`. Returns a description of each change.
    fn set_hooks(&self, wanted: Option<&str>, dry_run: bool) -> Result<Vec<String>> {
        let config = Config::load(self)?;
        let path = config::path(self);
        let mut changes = Vec::new();
        for event in EVENTS {
            let outdated = config.hooks(event).filter(|old| is_ours(old) && Some(*old) != wanted);
            let missing = wanted.filter(|wanted| !config.hooks(event).any(|old| old == *wanted));
            changes.extend(missing.map(|command| Change::Add(Item::Hook(event, command))));
            changes.extend(outdated.map(|command| Change::Drop(Item::Hook(event, command))));
        }
        let approvals_change = self.set_approvals(wanted, true)?;
        let mut done = Vec::new();
        if !changes.is_empty() {
            if !dry_run {
                edit::apply(&path, &changes, |path| files::back_up(path, BACKUP))?;
            }
            let backup = path.with_added_extension(BACKUP);
            done.push(format!("edit hooks in {} (backup: {})", path.display(), backup.display()));
        }
        if approvals_change {
            self.set_approvals(wanted, dry_run)?;
            done.push(format!("edit our approvals in {}", allowlist_path(self).display()));
        }
        Ok(done)
    }

    /// Whether this home's Hermes can run our plugin. An older Hermes lacks the internals that the
    /// plugin calls.
    fn takes_plugin(&self) -> bool {
        !matches!(Database::open(self), Ok(Some(database)) if !database.is_modern)
    }

    fn enable_plugin(&self, on: bool, dry_run: bool) -> Result<Option<String>> {
        if plugin::is_enabled(&Config::load(self)?) == on {
            return Ok(None);
        }
        let path = config::path(self);
        let item = Item::Plugin(plugin::NAME);
        if !dry_run {
            let change = if on { Change::Add(item) } else { Change::Drop(item) };
            edit::apply(&path, &[change], |path| files::back_up(path, BACKUP))?;
        }
        Ok(Some(format!("edit plugins.enabled in {}", path.display())))
    }

    fn install_plugin(&self, dry_run: bool) -> Result<Vec<String>> {
        let mut done = Vec::new();
        for (path, text) in plugin::outdated_files(self) {
            if !dry_run {
                files::write(&path, text.as_bytes())?;
            }
            done.push(format!("write {}", path.display()));
        }
        if let Some(command) = &self.command {
            done.extend(command.leave_in(&self.own_folder(), &self.id, dry_run)?);
        }
        done.extend(self.enable_plugin(true, dry_run)?);
        Ok(done)
    }

    /// Approves the command `wanted` for each event, and removes our other approvals. Returns
    /// whether that changes the allowlist.
    fn set_approvals(&self, wanted: Option<&str>, dry_run: bool) -> Result<bool> {
        let path = allowlist_path(self);
        let revise = |old: Option<&[u8]>| {
            let old = allowlist_in(&path, old)?;
            let is_outdated = |command: &str| is_ours(command) && Some(command) != wanted;
            let mut approvals = old["approvals"].as_array().cloned().unwrap_or_default();
            approvals.retain(|approval| !approval["command"].as_str().is_some_and(is_outdated));
            for (event, command) in EVENTS.into_iter().filter_map(|event| Some((event, wanted?))) {
                if !approves(&old, event, command) {
                    approvals.push(json!({"event": event, "command": command, "approved_at": Timestamp::now()}));
                }
            }
            let mut new = old.clone();
            new["approvals"] = approvals.into();
            Ok((new != old).then(|| format!("{new:#}").into_bytes()))
        };
        if dry_run {
            return revise(files::read(&path)?.as_deref()).map(|new| new.is_some());
        }
        let _as_hermes_does = Lock::take(&path.with_added_extension("lock"))?;
        files::update(&path, revise)
    }
}

impl Wiring for Agent {
    fn install(&self, dry_run: bool) -> Result<Vec<String>> {
        let home = &self.home;
        if !config::path(home).exists() {
            let error = Error::new(ErrorKind::NotFound, "there is no Hermes config")
                .at(&config::path(home));
            return Err(error.remedy("Run `hermes setup` first, or set HERMES_HOME"));
        }
        let unnamed = || Error::new(ErrorKind::Invalid, "no program was named for Hermes's hook");
        let program = home.hook_program.as_deref().ok_or_else(unnamed)?;
        let command = format!("{}{ARGUMENT}{}", quoted(program), quoted(&home.folder));
        let mut done = home.set_hooks(Some(&command), dry_run)?;
        let note = installed_note(home);
        if !done.is_empty() || !note.exists() {
            if !dry_run {
                files::write(&note, Timestamp::now().to_string().as_bytes())?;
            }
            done.push(format!("write {}", note.display()));
        }
        // Some people keep a Hermes home in git, and our notes hold handoffs, which must not be
        // committed.
        let ignore = files::keep_out_of_git(&home.own_folder(), dry_run)?;
        done.extend(ignore.map(|path| format!("write {}", path.display())));
        if home.takes_plugin() {
            done.extend(home.install_plugin(dry_run)?);
        }
        Ok(done)
    }

    fn uninstall(&self, dry_run: bool) -> Result<Vec<String>> {
        let home = &self.home;
        let mut done = home.set_hooks(None, dry_run)?;
        done.extend(home.enable_plugin(false, dry_run)?);
        let ours = [notes::folder(home), installed_note(home), plugin::folder(home)];
        for path in ours
            .iter()
            .chain(&plugin::runtime_files(home))
            .chain(&crate::brake::orders(home))
            .filter(|path| path.exists())
        {
            (!dry_run).then(|| files::remove_all(path)).transpose()?;
            done.push(format!("delete {}", path.display()));
        }
        Ok(done)
    }

    fn leftovers(&self) -> Vec<PathBuf> {
        let own = Some(self.home.own_folder()).filter(|folder| folder.exists());
        let backups = files::backups_of(&config::path(&self.home), &[BACKUP, "bak-model-switch"]);
        own.into_iter().chain(backups).collect()
    }

    fn checks(&self) -> Vec<Check> {
        let gateway = Gateway::look(self);
        let home = &gateway.home;
        // An unreadable config is not reported here, because the listing of sessions reports it.
        let Ok(config) = Config::load(home) else { return Vec::new() };
        let finding =
            |part, state| format!("the {part} of the Hermes agent {} {state}", self.home.agent);
        let mut checks = vec![if !is_installed(home, &config) {
            Check::fail(
                "handoff",
                finding("hook", "is missing, so its chats get no handoff"),
                INSTALL,
            )
        } else if awaits_restart(&gateway) {
            let finding = finding("hook", "is newer than its gateway, which has not loaded it");
            Check::fail("handoff", finding, home.restart_command())
        } else {
            Check::ok("handoff", finding("hook", "shows each chat its handoff"))
        }];
        let sign_in = plugin::sign_in(&gateway);
        if !home.takes_plugin() {
            return checks;
        } else if !plugin::is_enabled(&config) || !plugin::outdated_files(home).is_empty() {
            let finding =
                finding("plugin", "is missing or out of date, so its chats may not be woken");
            checks.push(Check::warn("plugin", finding, INSTALL));
        } else if gateway.process != Liveness::Gone && sign_in.is_none() {
            let finding =
                finding("plugin", "is not running in its gateway, so its chats cannot be woken");
            checks.push(Check::warn("plugin", finding, home.restart_command()));
        }
        // Fall back to the installed version, because an untested Hermes may be the very reason why
        // the plugin has not signed in.
        let version =
            sign_in.map(|running| running.version).or_else(|| installed_version(&self.program()?));
        checks.extend(version.and_then(|own| Check::untested_version("Hermes", &own, TESTED)));
        checks
    }

    fn advice(&self) -> Vec<String> {
        vec![
            format!(
                "Restart the gateway of the Hermes agent {} while no turn is running. It reads its \
                 hooks and plugins only at start, and until then its chats get no handoff and no wake.",
                self.home.agent
            ),
            "Only session-warden's own hooks were approved. hooks_auto_accept, which approves every \
             hook that config.yaml names now or later, is left as it was."
                .into(),
        ]
    }
}
