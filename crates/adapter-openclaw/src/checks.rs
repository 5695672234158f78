//! The checks that `doctor` runs on an OpenClaw installation.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use warden_core::text::{shell_word, thousands};
use warden_core::{Check, SkillList};
use warden_host::files;

use crate::agents::{self, Injected};
use crate::config::Config;
use crate::installation::Installation;
use crate::{Home, Package, wiring};

const NEWEST_TESTED: &str = "2026.9.6";
/// The number of characters of markup that the prompt adds around a skill's name and description.
const SKILL_MARKUP: usize = 24;
/// The output limit that we recommend for a Claude Code turn, which is enough for heavy use of
/// tools.
const TURN_CHARS: u64 = 32 << 20;
/// The no-output timeout that we recommend. One of Claude Code's commands may take ten minutes.
const SILENCE_MILLIS: u64 = 660_000;

pub fn all(installation: &Installation) -> Vec<Check> {
    // An unreadable config is not reported here, because the listing of sessions reports it.
    let (Ok(config), home) = (installation.trusted_config(), &installation.home) else {
        return Vec::new();
    };
    let plugin = match wiring::why_inactive(installation, &config) {
        Some((why, fix)) => {
            let finding =
                format!("in {}, {why}: a handoff costs a turn, and a pause has no effect", home.id);
            Check::fail("handoff", finding, fix)
        }
        None if wiring::is_outdated(home, &config) => {
            let finding =
                format!("the plugin of {} is from another version of session-warden", home.id);
            Check::fail("handoff", finding, "session-warden install openclaw")
        }
        None => {
            Check::ok("handoff", format!("the plugin of {} shows each chat its handoff", home.id))
        }
    };
    let caps = agents::ids(&config)
        .into_iter()
        .filter_map(|agent| memory_cap_check(&agent, &config, home));
    [plugin]
        .into_iter()
        .chain(caps)
        .chain(untested_version(home))
        .chain(twin_units(home))
        .chain(claude_limits(&config, home))
        .collect()
}

fn untested_version(home: &Home) -> Option<Check> {
    Check::untested_version("OpenClaw", &Package::find(&home.env).ok()?.version()?, NEWEST_TESTED)
}

/// Warns if the agent's `MEMORY.md` is over its size cap, because OpenClaw truncates it without
/// telling the user.
fn memory_cap_check(agent: &str, config: &Config, home: &Home) -> Option<Check> {
    let Injected { path, length, room, cap: (key, wanted), .. } =
        agents::injected(agent, config, home).pop()?;
    let finding = format!(
        "{} has {} characters, and OpenClaw shows {agent} only {} of them",
        path.display(),
        thousands(length as u64),
        thousands(room as u64)
    );
    let fix = format!("config set agents.defaults.{key} {}", wanted.next_multiple_of(10_000));
    (length > room).then(|| Check::warn("file-caps", finding, home.command_line(&fix)))
}

/// Checks that OpenClaw's limits on the output and the silence of a Claude Code turn are high
/// enough. Setting these limits makes patching OpenClaw's code unnecessary.
fn claude_limits(config: &Config, home: &Home) -> Option<Check> {
    agents::ids(config).iter().find(|agent| config.runs_on_claude(agent, None))?;
    Package::find(&home.env).ok().filter(Package::has_output_limits)?;
    let backend = config.claude_backend();
    let number =
        |path: &str| backend.pointer(&format!("/reliability/{path}")).and_then(Value::as_u64);
    let chars = number("outputLimits/maxTurnRawChars").unwrap_or(8 << 20);
    let silence = ["noOutputTimeoutMs", "maxMs"]
        .iter()
        .find_map(|key| number(&format!("watchdog/resume/{key}")));
    let silence = silence.unwrap_or(180_000);
    let finding = format!(
        "{} ends a turn of Claude Code after {} MiB of output, or {} s without any",
        home.id,
        chars >> 20,
        silence / 1000
    );
    if chars >= TURN_CHARS && silence >= SILENCE_MILLIS {
        return Some(Check::ok("claude-limits", finding));
    }
    let patient = json!({"minMs": SILENCE_MILLIS, "maxMs": SILENCE_MILLIS});
    let wanted = json!({"agents": {"defaults": {"cliBackends": {"claude-cli": {
        "command": backend["command"].as_str().unwrap_or("claude"),
        "reliability": {"outputLimits": {"maxTurnRawChars": chars.max(TURN_CHARS)}, "watchdog": {"fresh": patient, "resume": patient}},
    }}}}});
    let fix = format!(
        "echo {} | {}",
        shell_word(&wanted.to_string()),
        home.command_line("config patch --stdin")
    );
    Some(Check::warn("claude-limits", finding, fix))
}

/// Warns if the gateway is enabled as both a user and a system unit. The two compete for one port,
/// and the loser restarts endlessly.
fn twin_units(home: &Home) -> Option<Check> {
    let name = "openclaw-gateway.service";
    let user = home.env.expand("~/.config/systemd/user/default.target.wants").join(name);
    let system = Path::new("/etc/systemd/system/multi-user.target.wants").join(name);
    let finding = format!("{name} is enabled both for this user and for the system");
    (home.profile.is_none() && user.exists() && system.exists())
        .then(|| Check::warn("gateway", finding, format!("sudo systemctl disable --now {name}")))
}

pub fn skill_lists(installation: &Installation) -> Vec<SkillList> {
    let (Ok(config), home) = (installation.trusted_config(), &installation.home) else {
        return Vec::new();
    };
    let list = |agent: String| {
        // A later folder's skill hides an earlier one of the same name.
        let mut costs: BTreeMap<_, _> = (agents::skill_folders(&agent, &config, home).iter())
            .flat_map(|folder| files::list(folder).unwrap_or_default())
            .filter_map(skill_in)
            .collect();
        costs.retain(|name, _| config.skills()["entries"][name]["enabled"] != false);
        let mut list = SkillList::default();
        list.count = costs.len() as u64;
        list.chars = costs.values().sum::<usize>() as u64;
        list.max_chars = config.skills_limit(&agent);
        list.agent = agent;
        list.raise_with = home.command_line("config set skills.limits.maxSkillsPromptChars");
        list.disable_with = "openclaw config set skills.entries.NAME.enabled false".into();
        list
    };
    agents::ids(&config).into_iter().map(list).collect()
}

/// The name of the skill in `folder`, and how many characters it takes in the prompt.
fn skill_in(folder: PathBuf) -> Option<(String, usize)> {
    let text = files::read_text(&folder.join("SKILL.md")).ok()??;
    let header: Vec<_> = text.lines().skip(1).take_while(|line| line.trim() != "---").collect();
    let field = |key: &str| {
        let mut lines = header.iter().skip_while(|line| !line.starts_with(key));
        let first = lines.next()?[key.len()..].trim().trim_start_matches(['>', '|', '-']);
        let rest = lines.take_while(|line| line.starts_with([' ', '\t'])).map(|line| line.trim());
        let words = [first].into_iter().chain(rest).collect::<Vec<_>>().join(" ");
        Some(words.trim().trim_matches(['"', '\'']).to_owned())
    };
    let name = field("name:").or_else(|| Some(folder.file_name()?.to_str()?.to_owned()))?;
    let cost = name.chars().count() + field("description:")?.chars().count() + SKILL_MARKUP;
    Some((name, cost))
}
