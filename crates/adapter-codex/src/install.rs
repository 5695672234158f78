//! Installs our hooks in Codex's `hooks.json`, and checks that the person has trusted them.

use std::path::{Path, PathBuf};

use adapter_common::{AccountHooks, HookSet, HooksInstaller};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use toml_edit::{DocumentMut, Item};
use warden_core::{Check, Env, WiringContext};
use warden_host::files;

use crate::hooks::SUBCOMMAND;

const HOOKS: HookSet = HookSet {
    subcommand: SUBCOMMAND,
    events: &[
        ("SessionStart", 30),
        ("UserPromptSubmit", 10),
        ("Stop", 30),
        ("PreCompact", 30),
        ("PermissionRequest", 10),
    ],
    allows_comments: false,
    trusts_by_position: true,
    // By default Codex cuts the middle out of a hook's text beyond 10,000 bytes.
    more_fields: |event| {
        Vec::from_iter((event == "SessionStart").then_some(("additionalContextLimit", 10_000)))
    },
    remove_more: |_| {},
};

const HOW_TO_TRUST: &str = "start `codex`, and trust the hooks when it asks";

/// The install of our hooks in the accounts whose folders are `homes`.
pub fn wiring(env: &Env, homes: &[PathBuf], context: &WiringContext) -> AccountHooks {
    AccountHooks {
        install_name: "codex",
        env: env.clone(),
        paths: homes.iter().map(|home| home.join("hooks.json")).collect(),
        editor: HooksInstaller { hooks: HOOKS, context: context.clone() },
        advice: format!("Codex runs a hook only once you trust it: {HOW_TO_TRUST}."),
        check_more: check_trust,
    }
}

/// Warns unless Codex's `config.toml` says that each of our `hooks` in the file at `path` is trusted
/// and switched on.
fn check_trust(path: &Path, hooks: &Value) -> Option<Check> {
    let config =
        files::read_text(&path.with_file_name("config.toml")).ok().flatten().unwrap_or_default();
    let config: DocumentMut = config.parse().unwrap_or_default();
    let states = config.get("hooks").and_then(|hooks| hooks.get("state"));
    // Codex resolves the symlinks in `CODEX_HOME`, but not those in `~/.codex`.
    let real = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
    let is_trusted = |event: &str| {
        let (_, group, at) = HOOKS.find(hooks, event)?;
        let name = snake_case(event);
        let state_at = |path: &Path| states?.get(format!("{}:{name}:{group}:{at}", path.display()));
        let state = state_at(path).or_else(|| state_at(&real))?;
        let is_on = state.get("enabled").and_then(Item::as_bool) != Some(false);
        let hash = trusted_hash(&name, &hooks["hooks"][event][group]["hooks"][at]);
        Some(is_on && state.get("trusted_hash")?.as_str() == Some(&hash))
    };
    let untrusted = HOOKS.events.iter().any(|(event, _)| is_trusted(event) != Some(true));
    let finding = format!(
        "you have not yet trusted our hooks in {}, so Codex does not run them",
        path.display()
    );
    untrusted.then(|| Check::warn("codex", finding, HOW_TO_TRUST))
}

fn snake_case(name: &str) -> String {
    let lower =
        |c: char| if c.is_uppercase() { format!("_{}", c.to_lowercase()) } else { c.into() };
    name.chars().map(lower).collect::<String>().trim_start_matches('_').to_owned()
}

/// The hash that Codex stores when the person trusts the hook `entry` for `event`.
fn trusted_hash(event: &str, entry: &Value) -> String {
    let mut entry = entry.clone();
    entry["async"] = false.into();
    let mut identity = json!({"event_name": event, "hooks": [entry]});
    identity.sort_all_objects();
    format!("sha256:{}", hex::encode(Sha256::digest(identity.to_string())))
}
