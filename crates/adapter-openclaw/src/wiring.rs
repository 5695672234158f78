//! Installing and removing the plugin.

use std::path::PathBuf;

use serde_json::Value;
use warden_core::{Check, Error, ErrorKind, Result, SkillList, Wiring};
use warden_host::{OwnCommand, files};

use crate::config::Config;
use crate::config::edit::{self, Change};
use crate::installation::Installation;
use crate::{Home, checks, gateway, slots};

const ID: &str = "session-warden";
const BACKUP: &str = "bak-session-warden";
const ALLOW: &[&str] = &["plugins", "allow"];
const ENTRY: &[&str] = &["plugins", "entries", ID];
const ENABLED: &[&str] = &["plugins", "entries", ID, "enabled"];
/// The setting that gives the plugin access to conversations. Without it OpenClaw drops the
/// plugin's hooks, with only a line in its log.
const ACCESS: &[&str] = &["plugins", "entries", ID, "hooks", "allowConversationAccess"];
const ANY_AGENT: &[&str] = &["plugins", "entries", ID, "llm", "allowAgentIdOverride"];
const ANY_MODEL: &[&str] = &["plugins", "entries", ID, "llm", "allowModelOverride"];

fn plugin_folder(home: &Home) -> PathBuf {
    home.state.join("extensions").join(ID)
}

/// The folder of published handoffs, as a JavaScript string.
fn chats_literal(home: &Home) -> String {
    let folder = slots::folder(home);
    Value::from(std::path::absolute(&folder).unwrap_or(folder).to_string_lossy()).to_string()
}

/// The path and content of each of the plugin's files. The manifest comes last, because writing it
/// makes the folder a plugin.
fn plugin_files(home: &Home) -> impl Iterator<Item = (PathBuf, String)> {
    let files = [
        ("budget.js", include_str!("../plugin/budget.js")),
        ("command.js", include_str!("../plugin/command.js")),
        ("model.js", include_str!("../plugin/model.js")),
        ("notices.js", include_str!("../plugin/notices.js")),
        ("recall.js", include_str!("../plugin/recall.js")),
        ("rights.js", include_str!("../plugin/rights.js")),
        ("slots.js", include_str!("../plugin/slots.js")),
        ("waiting.js", include_str!("../plugin/waiting.js")),
        ("index.js", include_str!("../plugin/index.js")),
        ("openclaw.plugin.json", include_str!("../plugin/openclaw.plugin.json")),
    ];
    let folder = plugin_folder(home);
    let chats = chats_literal(home);
    files
        .into_iter()
        .map(move |(name, text)| (folder.join(name), text.replace("\"CHATS_FOLDER\"", &chats)))
}

/// Whether the plugin on disk, or its settings, are those of another version of session-warden.
pub fn is_outdated(home: &Home, config: &Config) -> bool {
    let differs =
        |(path, text): (PathBuf, String)| files::read_text(&path).ok().flatten() != Some(text);
    plugin_files(home).any(differs) || !missing_model_settings(config).is_empty()
}

/// The name of the plugin's tool that searches a chat's past, if it is installed.
pub fn recall_tool(home: &Home) -> Option<String> {
    let is_there =
        plugin_folder(home).join("recall.js").exists() && OwnCommand::is_in(&home.own_folder());
    is_there.then(|| "chat_recall".into())
}

/// Whether the owner can write `/warden` in a chat.
pub fn has_chat_command(installation: &Installation) -> bool {
    installation.trusted_config().is_ok_and(|config| {
        config.names_owner()
            && plugin_folder(&installation.home).join("command.js").exists()
            && why_inactive(installation, &config).is_none()
    })
}

/// Whether the running gateway has loaded a plugin that limits a replayed message to its sender's
/// tools.
pub fn limits_replays(installation: &Installation, config: &Config) -> bool {
    let says_so = |pid: &u32| {
        let note = files::read(&slots::sign_in(&installation.home, (*pid).into())).ok().flatten();
        note.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok())
            .is_some_and(|note| note["limitsReplays"] == true)
    };
    why_inactive(installation, config).is_none()
        && gateway::pids(&installation.home, &*installation.processes).iter().any(says_so)
}

fn lists_us(list: &Value) -> bool {
    list.as_array().is_some_and(|names| names.iter().any(|name| name == ID))
}

/// The config changes that are still needed for the plugin to load. An absent or empty allowlist
/// admits every plugin, and needs no change.
fn missing_settings(config: &Config) -> Vec<(&'static [&'static str], Change<'static>)> {
    let plugins = config.plugins();
    let entry = &plugins["entries"][ID];
    let shut_out = plugins["allow"].as_array().is_some_and(|names| !names.is_empty())
        && !lists_us(&plugins["allow"]);
    [
        (shut_out, ALLOW, Change::Add(ID)),
        (entry["enabled"] != true, ENABLED, Change::Enable),
        (entry["hooks"]["allowConversationAccess"] != true, ACCESS, Change::Enable),
    ]
    .into_iter()
    .filter_map(|(missing, keys, change)| missing.then_some((keys, change)))
    .collect()
}

/// The config changes that are still needed for the plugin to call any agent's model.
fn missing_model_settings(config: &Config) -> Vec<(&'static [&'static str], Change<'static>)> {
    let llm = &config.plugins()["entries"][ID]["llm"];
    let is_unset = |keys: &&[&str]| keys.last().is_some_and(|key| llm[key].is_null());
    [ANY_AGENT, ANY_MODEL].into_iter().filter(is_unset).map(|keys| (keys, Change::Enable)).collect()
}

/// Describes a setting by which the user has disabled the plugin, if there is one.
fn veto(config: &Config) -> Option<&'static str> {
    let plugins = config.plugins();
    [
        (plugins["enabled"] == false, "plugins.enabled is false"),
        (lists_us(&plugins["deny"]), "plugins.deny lists session-warden"),
        (
            plugins["entries"][ID]["hooks"]["allowPromptInjection"] == false,
            "its hooks.allowPromptInjection is false",
        ),
    ]
    .into_iter()
    .find_map(|(set, why)| set.then_some(why))
}

/// Why the plugin is not active in the gateway, and the command that fixes that. Returns `None` if
/// it is active.
pub fn why_inactive(
    installation: &Installation,
    config: &Config,
) -> Option<(&'static str, String)> {
    let home = &installation.home;
    let names_our_folder = |path: &PathBuf| {
        files::read_text(path)
            .ok()
            .flatten()
            .is_some_and(|code| code.contains(&chats_literal(home)))
    };
    let is_installed =
        files::list(&plugin_folder(home)).unwrap_or_default().iter().rev().any(names_our_folder)
            && missing_settings(config).is_empty()
            && veto(config).is_none();
    if !is_installed {
        return Some(("the plugin is missing", "session-warden install openclaw".into()));
    }
    // Check that a running gateway has really loaded the plugin, because it can miss a config
    // change. A stopped gateway loads the plugin when it starts.
    let running = gateway::pids(home, &*installation.processes);
    let has_it = running.is_empty()
        || running.iter().any(|pid| slots::sign_in(home, (*pid).into()).exists());
    (!has_it)
        .then(|| ("the gateway has not loaded the plugin", home.command_line("gateway restart")))
}

/// Edits the config, after keeping a copy of it.
fn edit_config(
    home: &Home,
    changes: &[(&[&str], Change<'_>)],
    dry_run: bool,
) -> Result<Option<String>> {
    if changes.is_empty() {
        return Ok(None);
    }
    let backup = home.config.with_added_extension(BACKUP);
    if !dry_run {
        files::back_up(&home.config, BACKUP)?;
        edit::apply(&home.config, changes)?;
    }
    let keys: Vec<_> = changes.iter().map(|(keys, _)| keys.join(".")).collect();
    Ok(Some(format!(
        "edit {} in {} (backup: {})",
        keys.join(", "),
        home.config.display(),
        backup.display()
    )))
}

impl Wiring for Installation {
    fn advice(&self) -> Vec<String> {
        let mut advice = vec!["A running OpenClaw gateway loads the plugin by itself.".into()];
        if self.trusted_config().is_ok_and(|config| !config.names_owner()) {
            advice.push(
                "To use /warden in a chat, name yourself under commands.ownerAllowFrom in \
                 openclaw.json. Write /whoami to the agent to learn your id."
                    .into(),
            );
        }
        advice
    }

    /// Always true: a change makes the gateway reload all its plugins, and a running turn can then
    /// lose its reply.
    fn disturbs_turns(&self) -> bool {
        true
    }

    fn checks(&self) -> Vec<Check> {
        checks::all(self)
    }

    fn skill_lists(&self) -> Vec<SkillList> {
        checks::skill_lists(self)
    }

    fn switch_plugin(&self, id: &str, on: bool, dry_run: bool) -> Result<bool> {
        let config = Config::load(&self.home)?;
        let keys = ["plugins", "entries", id, "enabled"];
        let entry = &config.plugins()["entries"][id];
        let is_there = entry.is_object() || self.home.state.join("extensions").join(id).exists();
        let change = (is_there && (entry["enabled"] != false) != on)
            .then_some((&keys[..], if on { Change::Enable } else { Change::Disable }));
        Ok(edit_config(&self.home, change.as_slice(), dry_run)?.is_some())
    }

    fn install(&self, dry_run: bool) -> Result<Vec<String>> {
        let home = &self.home;
        let config = Config::load(home)?;
        if config.is_absent() {
            let error =
                Error::new(ErrorKind::NotFound, "there is no OpenClaw config").at(&home.config);
            return Err(error.remedy("Run `openclaw onboard` first, or set OPENCLAW_STATE_DIR"));
        } else if let Some(why) = veto(&config) {
            let error = Error::new(ErrorKind::Refused, format!("the plugin would not load: {why}"));
            return Err(error
                .at(&home.config)
                .remedy("Change that setting, or do without the plugin"));
        }
        let mut done = Vec::new();
        // Some people keep the state folder in git, and our slots hold handoffs, which must not be
        // committed.
        let ignore = files::keep_out_of_git(&home.own_folder(), dry_run)?;
        done.extend(ignore.map(|path| format!("write {}", path.display())));
        // Write the files before editing the config, because the gateway loads the plugin when the
        // config changes.
        for (path, text) in plugin_files(home) {
            if files::read(&path)?.as_deref() != Some(text.as_bytes()) {
                if !dry_run {
                    files::write(&path, text.as_bytes())?;
                }
                done.push(format!("write {}", path.display()));
            }
        }
        if let Some(command) = &home.command {
            done.extend(command.leave_in(&home.own_folder(), &home.id, dry_run)?);
        }
        (!dry_run).then(|| slots::publish_notice_settings(home)).transpose()?;
        let missing = [missing_settings(&config), missing_model_settings(&config)].concat();
        done.extend(edit_config(home, &missing, dry_run)?);
        Ok(done)
    }

    fn leftovers(&self) -> Vec<PathBuf> {
        let endings = [BACKUP, "bak-model-switch", "bak-channel-parity"];
        let own = Some(self.home.own_folder()).filter(|folder| folder.exists());
        own.into_iter().chain(files::backups_of(&self.home.config, &endings)).collect()
    }

    fn uninstall(&self, dry_run: bool) -> Result<Vec<String>> {
        let home = &self.home;
        let config = Config::load(home)?;
        let plugins = config.plugins();
        // Stay on the allowlist if we are its only entry, because an empty allowlist admits every
        // plugin.
        let others_allowed =
            plugins["allow"].as_array().is_some_and(|names| names.iter().any(|name| name != ID));
        let mut changes = Vec::new();
        changes.extend(
            (lists_us(&plugins["allow"]) && others_allowed).then_some((ALLOW, Change::Drop(ID))),
        );
        changes.extend(plugins["entries"].get(ID).map(|_| (ENTRY, Change::Remove)));
        let mut done = Vec::from_iter(edit_config(home, &changes, dry_run)?);

        for folder in [plugin_folder(home), slots::folder(home)].iter().filter(|own| own.exists()) {
            (!dry_run).then(|| files::remove_all(folder)).transpose()?;
            done.push(format!("delete {}", folder.display()));
        }
        Ok(done)
    }
}
