use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use warden_core::{Env, Error, ErrorKind, Result};

use super::catalog::{self, Key, Setting};
use super::inherited::{FromShell, Remark};
use super::value::Field;
use super::{Config, retired, toml_file};
use crate::LogFile;
use crate::{Catalog, Folders};

/// One setting's value, as it was found.
#[derive(Clone)]
pub struct Given {
    pub key: Key,
    pub text: String,
    pub place: Place,
}

#[derive(Clone)]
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
#[derive(Clone)]
pub struct Loaded {
    /// Their values.
    pub config: Config,
    /// The log that they describe.
    pub log: LogFile,
    /// The environment, with what the files for a shell export.
    pub env: Env,
    /// What was found and has no effect.
    pub remarks: Vec<Remark>,
    /// The files that they were read from, or would be.
    pub files: Vec<PathBuf>,
    /// Which settings there are.
    pub catalog: Catalog,
    /// Whether `thresholds.env` exports variables that are not ours.
    pub has_exports: bool,
    with_secrets: Vec<PathBuf>,
    given: Vec<Given>,
    /// The bash tool's retention of archives, which deletes nothing until a person adopts it.
    pub unadopted_retention: Option<String>,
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

/// The settings in the nearest `.claude/session-warden.toml` at or above `folder`. It may have come
/// with a clone, so those that are the person's alone get a remark and have no effect.
fn of_project(catalog: &Catalog, folder: &Path, remarks: &mut Vec<Remark>) -> Result<Vec<Given>> {
    let mut files = folder.ancestors().map(|folder| folder.join(".claude/session-warden.toml"));
    let Some(file) = files.find(|file| file.is_file()) else { return Ok(Vec::new()) };
    let is_allowed =
        |given: &Given| catalog::OF_PROJECTS.iter().any(|own| own.0 == given.key.setting.0);
    let (allowed, others): (Vec<_>, Vec<_>) =
        toml_file::read(catalog, &file)?.into_iter().partition(is_allowed);
    remarks.extend(others.iter().map(|given| {
        Remark::no_effect(given.source(), &given.key.to_string(), "a project cannot set it")
    }));
    Ok(allowed)
}

/// Reads `thresholds.env`, `config.toml`, `secrets.env`, the settings of the `project` in this folder
/// and the environment. The later one wins.
pub fn load(
    catalog: &Catalog,
    folders: &Folders,
    env: &Env,
    project: Option<&Path>,
) -> Result<Loaded> {
    let mut shell = FromShell::default();
    shell.files.push(folders.config_file());
    // The bash tool sets it before it reads the file.
    let at_home = env.clone().with("WARDEN_HOME", folders.bash_home.to_string_lossy());
    let mut given = shell.read(catalog, &folders.thresholds_file(), &at_home)?;
    let has_exports = !shell.exported.is_empty();
    let is_retention = |given: &mut Given| given.key.setting.0 == "archive_retention_days";
    let unadopted = given.extract_if(.., is_retention).last();
    given.extend(toml_file::read(catalog, &folders.config_file())?);
    given.extend(shell.read(catalog, &folders.secrets_file(), env)?);
    given.extend(
        project
            .map(|folder| of_project(catalog, folder, &mut shell.remarks))
            .transpose()?
            .into_iter()
            .flatten(),
    );
    // In the order of their names, so one with our prefix comes after one without.
    given.extend(env.iter().filter_map(|(name, text)| {
        let setting = catalog.of_variable(name).filter(|setting| setting.1.is_given_by(text))?;
        let key = Key { agent: None, setting };
        let place = Place::Variable(name.into());
        Some(Given { key, text: text.into(), place })
    }));

    let FromShell { mut remarks, exported, files, with_secrets, .. } = shell;
    let unadopted = unadopted.filter(|old| old.text != "0" && !given.iter_mut().any(is_retention));
    remarks.extend(unadopted.iter().map(|old| {
        let why = "archives are kept until `migrate` adopts it, or config.toml sets it";
        Remark::no_effect(old.source(), &old.key.setting.variable(), why)
    }));
    let is_foreign = |name: &&str| catalog.of_variable(name).is_none();
    for name in env.iter().map(|(name, _)| name).filter(is_foreign) {
        // A hook is given variables with our prefix, and may run us.
        let why = retired::why(name).filter(|why| *why != retired::UNKNOWN);
        remarks.extend(why.map(|why| Remark::no_effect("environment".into(), name, why)));
    }
    // `thresholds.env` includes `secrets.env`, which is then read twice.
    let mut seen = HashSet::new();
    remarks.retain(|remark| seen.insert(remark.to_string()));
    // Such a file's `PATH` is how cron finds the runtimes, and is built on the one that we have.
    let is_new = |(name, _): &(String, String)| name == "PATH" || env.get(name).is_none();
    let exported = exported.into_iter().filter(is_new);
    let env = exported.fold(env.clone(), |env, (name, value)| env.with(name, value));

    let mut config = catalog.defaults();
    given
        .iter()
        .filter(|given| given.key.agent.is_none())
        .try_for_each(|given| given.apply(&mut config))?;
    config.check_ladder()?;
    config.supervisor.model_is_on_plan = config.summary_provider == "claude";
    config.supervisor.watch_gateways = !config.doctor.skip_gateway;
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
    config.supervisor.alert_lifetime = Duration::from_secs(config.alerts.days_queued * 86_400);
    config.supervisor.daily_folder = path(&config.memory_dir);
    let personal = path(&config.memory_dir).or_else(|| catalog.personal_notes_folder(&env));
    config.supervisor.personal_daily_folder = personal.filter(|_| config.save_standalone_facts);
    let log_path = path(&config.log_file).unwrap_or_else(|| folders.state.join("scan.log"));
    Ok(Loaded {
        log: LogFile { path: log_path, max_bytes: config.log_max_bytes, keep: config.log_keep },
        config,
        env,
        remarks,
        files,
        catalog: catalog.clone(),
        has_exports,
        with_secrets,
        given,
        unadopted_retention: unadopted.map(|old| old.text),
    })
}

impl Loaded {
    /// `fleet-roster.tsv`.
    pub fn roster_file(&self, folders: &Folders) -> PathBuf {
        match self.config.knowledge.roster.as_str() {
            "" => folders.list("fleet-roster.tsv"),
            named => self.env.expand(named),
        }
    }

    /// Every setting, and then those of single agents.
    pub fn list(&self) -> Vec<Shown> {
        let general =
            self.catalog.all().map(|setting| Key { agent: None, setting: setting.clone() });
        let of_agents =
            self.given.iter().map(|given| given.key.clone()).filter(|key| key.agent.is_some());
        general.chain(of_agents).map(|key| self.show(&key)).collect()
    }

    /// The files that hold a secret.
    pub fn files_with_secrets(&self) -> impl Iterator<Item = &PathBuf> {
        self.given
            .iter()
            .filter_map(|given| match (&given.key.setting.1, &given.place) {
                (Field::Secret(_), Place::Line(path, _)) if !given.text.is_empty() => Some(path),
                _ => None,
            })
            .chain(&self.with_secrets)
    }

    /// The keys whose value in force comes from `file` and is not the default, with those values and
    /// whether each is a secret.
    pub fn changed_in(&self, file: &std::path::Path) -> Vec<(&'static str, String, bool)> {
        let changed = |setting: &Setting| {
            let is_it =
                |given: &&Given| given.key.agent.is_none() && given.key.setting.0 == setting.0;
            let last = self
                .given
                .iter()
                .filter(is_it)
                .rfind(|given| matches!(given.place, Place::Line(..)))?;
            let mut own = self.catalog.defaults();
            let field = &setting.1;
            last.apply(&mut own).ok()?;
            let differs = field.toml(&mut own).to_string()
                != field.toml(&mut self.catalog.defaults()).to_string();
            (differs && matches!(&last.place, Place::Line(path, _) if path == file))
                .then(|| (setting.0, last.text.clone(), matches!(field, Field::Secret(_))))
        };
        self.catalog.all().filter_map(changed).collect()
    }

    /// The setting `key`.
    pub fn get(&self, key: &str) -> Result<Shown> {
        self.catalog.key(key).map(|key| self.show(&key))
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
