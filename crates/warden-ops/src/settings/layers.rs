use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use warden_core::{Env, Error, ErrorKind, Result};
use warden_host::files;

use super::catalog::{self, Key};
use super::{Config, shell, toml_file};
use crate::Folders;
use crate::log_file::LogFile;

/// One setting's value, as it was found.
pub struct Given {
    pub key: Key,
    pub text: String,
    pub place: Place,
}

pub enum Place {
    Line(PathBuf, usize),
    Variable(String),
}

impl Given {
    /// Puts the value into `config`, or says where it is and what is wrong with it.
    pub fn apply(&self, config: &mut Config) -> Result<()> {
        self.key.setting.1.set(config, &self.text).map_err(|expected| {
            let cause = |name: String| format!("{name} is {:?}, and must be {expected}", self.text);
            match &self.place {
                Place::Line(path, line) => {
                    Error::invalid(path, format!("line {line}: {}", cause(self.key.to_string())))
                        .remedy("Correct that line")
                }
                Place::Variable(name) => Error::new(ErrorKind::Invalid, cause(name.clone()))
                    .remedy("Correct or unset the variable"),
            }
        })
    }

    fn source(&self) -> String {
        match &self.place {
            Place::Line(path, line) => format!("{}:{line}", path.display()),
            Place::Variable(_) => "environment".into(),
        }
    }
}

/// The settings in force.
pub struct Loaded {
    /// Their values.
    pub config: Config,
    /// The log that they describe.
    pub log: LogFile,
    given: Vec<Given>,
}

/// One setting, for a person to read.
pub struct Shown {
    /// Its key in `config.toml`.
    pub key: String,
    /// Its variable, unless it is for one agent.
    pub variable: Option<String>,
    /// Its value.
    pub value: String,
    /// `default`, `environment`, or a file and line.
    pub source: String,
    /// What it does.
    pub about: &'static str,
}

/// Reads `thresholds.env`, `config.toml`, `secrets.env` and the environment. The later one wins.
pub fn load(folders: &Folders, env: &Env) -> Result<Loaded> {
    let mut given = from_shell_file(&folders.bash_home.join("config/thresholds.env"), env)?;
    given.extend(toml_file::read(&folders.config_file())?);
    given.extend(from_shell_file(&folders.config.join("secrets.env"), env)?);
    for setting in catalog::all() {
        given.extend(setting.variables().filter_map(|name| {
            let (_, text) =
                env.iter().find(|(set, text)| *set == name && setting.1.is_given_by(text))?;
            let text = text.to_owned();
            Some(Given { key: Key { agent: None, setting }, text, place: Place::Variable(name) })
        }));
    }

    let mut config = Config::default();
    given
        .iter()
        .filter(|given| given.key.agent.is_none())
        .try_for_each(|given| given.apply(&mut config))?;
    let mut agents = BTreeMap::new();
    for (agent, given) in given.iter().filter_map(|given| Some((given.key.agent.as_ref()?, given)))
    {
        given.apply(agents.entry(agent.clone()).or_insert_with(|| config.clone()))?;
    }
    config.supervisor.agent_limits =
        agents.into_iter().map(|(agent, own)| (agent, own.supervisor.limits)).collect();

    let path = |text: &str| (!text.is_empty()).then(|| env.expand(text));
    config.supervisor.hooks_folder =
        Some(path(&config.hooks_folder).unwrap_or_else(|| folders.hooks()));
    config.supervisor.daily_folder = path(&config.memory_dir);
    let personal = path(&config.memory_dir).unwrap_or_else(|| env.expand("~/.claude/memory"));
    config.supervisor.personal_daily_folder = config.save_standalone_facts.then_some(personal);
    let log_path = path(&config.log_file).unwrap_or_else(|| folders.state.join("scan.log"));
    Ok(Loaded {
        log: LogFile { path: log_path, max_bytes: config.log_max_bytes, keep: config.log_keep },
        config,
        given,
    })
}

/// Such a file also holds variables that are not ours, so an unknown one is no error.
fn from_shell_file(path: &Path, env: &Env) -> Result<Vec<Given>> {
    let mut given = Vec::new();
    // The environment is a layer of its own, and `${NAME:-default}` must not pass it off as this file.
    let env = catalog::all()
        .flat_map(|setting| setting.variables())
        .fold(env.clone(), |env, name| env.without(&name));
    for found in shell::assignments(&files::read_text(path)?.unwrap_or_default(), &env) {
        let Some(setting) =
            catalog::all().find(|setting| setting.variables().any(|name| name == found.name))
        else {
            continue;
        };
        let cause = || {
            format!("line {}: only a shell could work out the value of {}", found.line, found.name)
        };
        let text = found.value.clone().ok_or_else(|| {
            Error::invalid(path, cause()).remedy("Write it as a plain or quoted value")
        })?;
        if setting.1.is_given_by(&text) {
            given.push(Given {
                key: Key { agent: None, setting },
                text,
                place: Place::Line(path.to_owned(), found.line),
            });
        }
    }
    Ok(given)
}

impl Loaded {
    /// Every setting, and then those of single agents.
    pub fn list(&self) -> Vec<Shown> {
        let general = catalog::all().map(|setting| Key { agent: None, setting });
        let of_agents =
            self.given.iter().map(|given| given.key.clone()).filter(|key| key.agent.is_some());
        general.chain(of_agents).map(|key| self.show(&key)).collect()
    }

    /// The setting `key`.
    pub fn get(&self, key: &str) -> Result<Shown> {
        Key::parse(key).map(|key| self.show(&key))
    }

    fn show(&self, key: &Key) -> Shown {
        let mut config = self.config.clone();
        if let Some(agent) = &key.agent {
            config.supervisor.limits = self.config.supervisor.limits_of(agent).clone();
        }
        let last = |agent: &Option<String>| {
            self.given
                .iter()
                .rfind(|given| given.key.setting.0 == key.setting.0 && given.key.agent == *agent)
        };
        Shown {
            key: key.to_string(),
            variable: key.agent.is_none().then(|| key.setting.variable()),
            value: key.setting.1.show(&mut config),
            source: last(&key.agent).or(last(&None)).map_or("default".into(), Given::source),
            about: key.setting.2,
        }
    }
}
