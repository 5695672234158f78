//! Where each agent's memory and skills are, and how much of them reaches its prompt.

use std::path::PathBuf;

use warden_core::{Agents, Profile, Result};
use warden_host::files;

use crate::Home;
use crate::config::Config;
use crate::installation::Installation;
use crate::store;

/// The workspace files that OpenClaw puts into an agent's prompt, in the order in which they use up
/// the total size cap.
const INJECTED: [&str; 7] =
    ["AGENTS.md", "SOUL.md", "TOOLS.md", "IDENTITY.md", "USER.md", "HEARTBEAT.md", "MEMORY.md"];
/// The approximate length of the marker that OpenClaw puts in place of the middle of a truncated
/// file.
const MARK: usize = 110;

pub fn ids(config: &Config) -> Vec<String> {
    let roster: Vec<_> = config.roster().into_iter().map(|(id, _)| id).collect();
    if roster.is_empty() { vec!["main".into()] } else { roster }
}

/// The folders from which the agent's skills are loaded, lowest precedence first.
pub fn skill_folders(agent: &str, config: &Config, home: &Home) -> Vec<PathBuf> {
    let extra = config.skills()["load"]["extraDirs"].as_array().into_iter().flatten();
    let workspace = config.workspace(agent, home);
    let usual = [
        home.state.join("skills"),
        home.resolve("~/.agents/skills"),
        home.state.join("agents").join(agent).join("agent/workshop-skills"),
        workspace.join(".agents/skills"),
        workspace.join("skills"),
    ];
    extra.filter_map(|folder| Some(home.resolve(folder.as_str()?))).chain(usual).collect()
}

/// A workspace file that OpenClaw puts into the prompt. Lengths are in UTF-16 units, because
/// OpenClaw counts in those.
pub struct Injected {
    pub path: PathBuf,
    text: String,
    pub length: usize,
    pub room: usize,
    /// The setting that limits this file's size, and the value that it would need for the whole
    /// file to fit.
    pub cap: (&'static str, usize),
}

/// Whether the agent has an SQLite session database, which we take as the sign of a newer OpenClaw.
fn is_newer(agent: &str, config: &Config, home: &Home) -> bool {
    store::databases_for(&config.store(agent, home), agent).into_iter().any(|path| path.exists())
}

/// The workspace files that OpenClaw puts into the prompt of a direct chat, with `MEMORY.md` last.
pub fn injected(agent: &str, config: &Config, home: &Home) -> Vec<Injected> {
    let workspace = config.workspace(agent, home);
    let is_newer = is_newer(agent, config, home);
    let limit = |key, usual| config.limit(agent, key).map_or(usual, |limit| limit as usize);
    let each = limit("bootstrapMaxChars", 20_000);
    let total = limit("bootstrapTotalMaxChars", 60_000);
    let names =
        INJECTED.iter().filter(|name| !(is_newer && matches!(**name, "TOOLS.md" | "HEARTBEAT.md")));
    let mut used = 0;
    let file = |name: &&str| {
        let path = workspace.join(name);
        let left = total.saturating_sub(used);
        let bytes = files::read(&path).ok().flatten().unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes).trim_end().to_owned();
        let length = text.encode_utf16().count();
        let each = if is_newer && *name == "USER.md" { each.min(4000) } else { each };
        let cap = match left < each {
            true => ("bootstrapTotalMaxChars", used + length),
            false => ("bootstrapMaxChars", length),
        };
        used += length.min(each).min(left);
        Injected { path, text, length, room: each.min(left), cap }
    };
    names.map(file).collect()
}

impl Injected {
    /// The file's path and its text as the prompt has it, with the middle cut out if it is too
    /// long. OpenClaw also shows a digest of the middle of an oversized `AGENTS.md`, which is left
    /// out here.
    fn shown(self) -> (PathBuf, String) {
        if self.length <= self.room {
            return (self.path, self.text);
        }
        let units: Vec<_> = self.text.encode_utf16().collect();
        let shares = if self.path.ends_with(INJECTED[0]) { [45, 15] } else { [75, 25] };
        let [head, tail] = shares.map(|share| self.room.saturating_sub(MARK) * share / 100);
        let ends = [&units[..head], &units[units.len() - tail..]].map(String::from_utf16_lossy);
        (self.path, ends.join("\n[…]\n"))
    }
}

impl Agents for Installation {
    fn profiles(&self) -> Result<Vec<Profile>> {
        let config = self.trusted_config()?;
        let home = &self.home;
        let profile = |agent: String| {
            let mut profile = Profile::new(&agent, &home.state, &config.workspace(&agent, home));
            profile.shared_skills = Some(home.state.join("skills"));
            profile.other_skills = skill_folders(&agent, &config, home);
            let store = Some(config.store(&agent, home)).filter(|store| store.exists());
            profile.transcripts.extend(store.and_then(|store| Some(store.parent()?.to_owned())));
            profile
        };
        Ok(ids(&config).into_iter().map(profile).collect())
    }

    fn prompt_files(&self, profile: &Profile) -> Result<Vec<(PathBuf, String)>> {
        let all = injected(&profile.agent, &*self.trusted_config()?, &self.home).into_iter();
        Ok(all.filter(|file| file.length > 0).map(Injected::shown).collect())
    }
}
