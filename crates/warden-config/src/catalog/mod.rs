//! The catalog, in which each setting is declared once.

mod claude;
mod fleet;
mod general;
mod learning;
mod limits;
mod unattended;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use claude::USER_ONLY;
use fleet::FLEET;
use general::GENERAL;
use learning::LEARNING;
use limits::LIMITS;
use unattended::{ALERTS, UPKEEP};
use warden_core::{Env, Error, ErrorKind, KindInfo, KindSetting, Result};

use super::Config;
use super::value::Field;

pub use claude::PROJECT_SETTABLE;

/// A setting's declaration: its key, the field that it sets, and its description.
#[derive(Clone)]
pub struct Setting(pub &'static str, pub Field, pub &'static str);

const ANY: u64 = u64::MAX;
const ZERO: Duration = Duration::ZERO;
const SECOND: Duration = Duration::from_secs(1);

impl Setting {
    pub fn variable(&self) -> String {
        format!("WARDEN_{}", self.0.to_uppercase())
    }
}

/// A reference to a setting, either for all agents or for one agent.
#[derive(Clone)]
pub struct Key {
    pub agent: Option<String>,
    pub setting: Setting,
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.agent.iter().try_for_each(|agent| write!(f, "agents.{agent}."))?;
        f.write_str(self.setting.0)
    }
}

impl From<&KindSetting> for Setting {
    fn from(declared: &KindSetting) -> Self {
        Self(declared.key, Field::OfKind(declared.key, declared.value_type), declared.about)
    }
}

/// session-warden's own settings, under the headings of the settings page.
static SECTIONS: [(&str, &[Setting]); 8] = [
    ("Thresholds and budgets, for all agents or for one", LIMITS),
    ("Supervision, summaries and paths", GENERAL),
    ("Alerts", ALERTS),
    ("Jobs, cleanup and health checks", UPKEEP),
    ("Fleet tools", FLEET),
    ("Learning from past work", LEARNING),
    ("Your own sessions", USER_ONLY),
    ("Settings that a project can also set", PROJECT_SETTABLE),
];

/// Every setting: session-warden's own, and those of the kinds of runtime that it is built with.
#[derive(Clone)]
pub struct Catalog {
    kinds: Arc<[KindInfo]>,
}

impl Catalog {
    /// The catalog of a program that has these `kinds` of runtime.
    pub fn new(kinds: impl IntoIterator<Item = KindInfo>) -> Self {
        Self { kinds: kinds.into_iter().collect() }
    }

    /// The settings that the kinds of runtime declare.
    fn declared(&self) -> impl Iterator<Item = &'static KindSetting> {
        self.kinds.iter().flat_map(|kind| kind.settings)
    }

    /// The settings under the headings of the settings page, in the order in which they are listed.
    fn sections(&self) -> Vec<(&'static str, Vec<Setting>)> {
        let mut sections = SECTIONS.map(|(title, settings)| (title, settings.to_vec())).to_vec();
        let mut others = Vec::new();
        for declared in self.declared() {
            let is_next = |other: &Setting| Some(other.0) == declared.listed_before;
            match sections
                .iter_mut()
                .find_map(|(_, section)| Some((section.iter().position(is_next)?, section)))
            {
                Some((index, section)) => section.insert(index, declared.into()),
                None => others.push(declared.into()),
            }
        }
        sections.extend((!others.is_empty()).then_some(("Other runtimes", others)));
        sections
    }

    /// Every setting, in the order in which they are listed.
    pub(crate) fn listed(&self) -> impl Iterator<Item = Setting> {
        self.sections().into_iter().flat_map(|(_, settings)| settings)
    }

    /// The kinds of runtime, in the order in which they were registered.
    pub fn kinds(&self) -> &[KindInfo] {
        &self.kinds
    }

    /// The environment variables that a service or a plugin needs in order to run session-warden.
    /// None holds a secret.
    pub fn service_variables(&self) -> impl Iterator<Item = &'static str> {
        const OWN: [&str; 9] = [
            "HOME",
            "XDG_CONFIG_HOME",
            "XDG_STATE_HOME",
            "WARDEN_HOME",
            "GBRAIN_HOME",
            "TMPDIR",
            "TZ",
            "SSL_CERT_FILE",
            "SSL_CERT_DIR",
        ];
        OWN.into_iter().chain(self.kinds.iter().flat_map(|kind| kind.service_variables).copied())
    }

    /// The folder for the daily notes of a person's own sessions.
    pub fn personal_notes_folder(&self, env: &Env) -> Option<PathBuf> {
        self.kind_with_personal_notes().map(|kind| env.expand(kind.notes_folder))
    }

    pub(crate) fn kind_with_personal_notes(&self) -> Option<&KindInfo> {
        self.kinds.iter().find(|kind| kind.is_personal && !kind.notes_folder.is_empty())
    }

    /// Every setting, in no useful order. Unlike `listed`, it is cheap enough for a hook.
    fn all(&self) -> impl Iterator<Item = Setting> {
        let own = SECTIONS.iter().flat_map(|(_, settings)| *settings).cloned();
        own.chain(self.declared().map(Setting::from))
    }

    /// A `Config` in which every setting has its default value.
    pub(crate) fn defaults(&self) -> Config {
        let mut config = Config::default();
        for declared in self.declared().filter(|declared| !declared.default.is_empty()) {
            // A default that does not parse leaves the value at zero or off.
            let _ = Setting::from(declared).1.set(&mut config, declared.default);
        }
        config
    }

    /// The setting that the environment variable `name` sets. Some settings also accept the name
    /// without `WARDEN_` that earlier tools used.
    pub(crate) fn of_variable(&self, name: &str) -> Option<Setting> {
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
            |setting: &Setting| setting.0.bytes().map(|c| c.to_ascii_uppercase()).eq(key.bytes());
        self.all().find(is_it)
    }

    /// Parses a key such as `max_tokens`, `WARDEN_MAX_TOKENS` or `agents.<id>.max_tokens`.
    pub(crate) fn key(&self, text: &str) -> Result<Key> {
        let (agent, name) =
            match text.strip_prefix("agents.").and_then(|rest| rest.rsplit_once('.')) {
                Some((agent, name)) => (Some(agent.to_owned()), name),
                None => (None, text),
            };
        let name = name.to_lowercase().replace('-', "_");
        let name = name.trim_start_matches("warden_");
        let Some(setting) = self.all().find(|setting| setting.0 == name) else {
            let likeness = |setting: &Setting| {
                strsim::jaro_winkler(setting.0, name) + f64::from(setting.0.contains(name))
            };
            let nearest = self
                .all()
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
        Ok(Key { agent, setting })
    }

    /// The tables of the settings page, in Markdown.
    pub fn reference(&self) -> String {
        let row = |Setting(key, field, about): &Setting| {
            format!("| `{key}` | {} | {about} |\n", field.show(&mut self.defaults()))
        };
        let table = |(title, settings): &(&str, Vec<Setting>)| {
            let rows: String = settings.iter().map(row).collect();
            format!("## {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n{rows}")
        };
        self.sections().iter().map(table).collect::<Vec<_>>().join("\n")
    }
}
