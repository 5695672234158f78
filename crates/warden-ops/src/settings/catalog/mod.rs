//! Each setting, declared once.

mod claude;
mod fleet;
mod general;
mod learning;
mod limits;
mod unattended;

use std::time::Duration;

pub use claude::OF_PROJECTS;
use claude::OF_THE_PERSON;
use fleet::FLEET;
use general::GENERAL;
use learning::LEARNING;
use limits::LIMITS;
use unattended::{ALERTS, UPKEEP};
use warden_core::{Error, ErrorKind, Result};

use super::Config;
use super::value::Field;

/// A key, the field that it sets, and a sentence about it.
pub struct Setting(pub &'static str, pub Field, pub &'static str);

const ANY: u64 = u64::MAX;
const ZERO: Duration = Duration::ZERO;
const SECOND: Duration = Duration::from_secs(1);

pub fn all() -> impl Iterator<Item = &'static Setting> {
    [LIMITS, GENERAL, ALERTS, UPKEEP, FLEET, LEARNING, OF_THE_PERSON, OF_PROJECTS]
        .into_iter()
        .flatten()
}

impl Setting {
    pub fn variable(&self) -> String {
        format!("WARDEN_{}", self.0.to_uppercase())
    }

    /// The setting of the variable `name`. Some also have the name that the earlier tools gave them.
    pub fn of_variable(name: &str) -> Option<&'static Self> {
        const UNPREFIXED: [&str; 9] = [
            "MEMORY_DIR",
            "KEEP_DAYS",
            "HEALTH_GREEN_MAX",
            "HEALTH_RED_MIN",
            "COMPACTION_DROP",
            "WT_",
            "CHANNEL_PARITY_",
            "MCP_SERVER_BINARY",
            "FLEET_OUT",
        ];
        let is_known = UNPREFIXED.iter().any(|start| name.starts_with(start));
        let key = name.strip_prefix("WARDEN_").or(is_known.then_some(name))?;
        let is_it =
            |setting: &&Self| setting.0.bytes().map(|c| c.to_ascii_uppercase()).eq(key.bytes());
        all().find(is_it)
    }
}

/// A setting, for all agents or for one.
#[derive(Clone)]
pub struct Key {
    pub agent: Option<String>,
    pub setting: &'static Setting,
}

impl Key {
    /// Reads `max_tokens`, `WARDEN_MAX_TOKENS` or `agents.<id>.max_tokens`.
    pub fn parse(text: &str) -> Result<Self> {
        let (agent, name) =
            match text.strip_prefix("agents.").and_then(|rest| rest.rsplit_once('.')) {
                Some((agent, name)) => (Some(agent.to_owned()), name),
                None => (None, text),
            };
        let name = name.to_lowercase().replace('-', "_");
        let name = name.trim_start_matches("warden_");
        let Some(setting) = all().find(|setting| setting.0 == name) else {
            let likeness = |setting: &&Setting| {
                strsim::jaro_winkler(setting.0, name) + f64::from(setting.0.contains(name))
            };
            let nearest = all()
                .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
                .filter(|setting| likeness(setting) > 0.8);
            let suggestion = nearest
                .map(|setting| format!(" (did you mean {}?)", setting.0))
                .unwrap_or_default();
            let error =
                Error::new(ErrorKind::Invalid, format!("there is no setting {text}{suggestion}"));
            return Err(error.remedy("`session-warden config` lists them all"));
        };
        if agent.is_some() && !LIMITS.iter().any(|limit| limit.0 == name) {
            let error =
                Error::new(ErrorKind::Invalid, format!("{name} cannot be set for one agent"));
            return Err(error.remedy("Only the limits can"));
        }
        Ok(Self { agent, setting })
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.agent.iter().try_for_each(|agent| write!(f, "agents.{agent}."))?;
        f.write_str(self.setting.0)
    }
}

/// The tables of the settings page, in Markdown.
pub fn reference() -> String {
    let table = |(title, settings): (&str, &[Setting])| {
        let row = |Setting(key, field, about): &Setting| {
            format!("| `{key}` | {} | {about} |\n", field.show(&mut Config::default()))
        };
        format!(
            "## {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n{}",
            settings.iter().map(row).collect::<String>()
        )
    };
    [
        ("Limits", LIMITS),
        ("Supervising", GENERAL),
        ("Alerts", ALERTS),
        ("Upkeep", UPKEEP),
        ("The fleet", FLEET),
        ("Learning", LEARNING),
        ("Inside Claude Code", OF_THE_PERSON),
        ("Inside Claude Code, also for one project", OF_PROJECTS),
    ]
    .map(table)
    .join("\n")
}
