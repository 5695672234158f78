use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use warden_core::{Env, Error, ErrorKind, Result};

use super::catalog::{self, Key, Setting};
use super::inherited::{Remark, ShellFiles};
use super::value::Field;
use super::{Config, retired, toml_file};
use crate::LogFile;
use crate::{Catalog, Folders};

/// One value given for a setting, as unparsed text, with the place where it was found.
#[derive(Clone)]
pub struct RawValue {
    pub key: Key,
    pub text: String,
    pub place: Place,
}

/// Where a value was given: on a line of a file, or in an environment variable.
#[derive(Clone)]
pub enum Place {
    Line(PathBuf, usize),
    Variable(String),
}

impl RawValue {
    /// Parses the value and stores it in `config`. The error says where the value was given and
    /// what was expected.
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

/// The settings in force after all layers have been read, and where they came from.
#[derive(Clone)]
pub struct Loaded {
    /// The value of every setting.
    pub config: Config,
    /// The log file, as the settings configure it.
    pub log: LogFile,
    /// The environment, plus the variables that `thresholds.env` and `secrets.env` export.
    pub env: Env,
    /// The lines and variables that were found but have no effect.
    pub remarks: Vec<Remark>,
    /// The settings files that were read, or would have been if they existed.
    pub files: Vec<PathBuf>,
    /// The catalog of all settings.
    pub catalog: Catalog,
    /// Whether `thresholds.env` exports variables that are not session-warden's settings.
    pub has_exports: bool,
    with_secrets: Vec<PathBuf>,
    given: Vec<RawValue>,
    /// The archive retention set in the bash tool's `thresholds.env`, if it has not been adopted.
    /// It deletes nothing until a person adopts it.
    pub unadopted_retention: Option<String>,
}

/// One setting and its value, formatted for display.
pub struct Shown {
    /// The setting's key in `config.toml`.
    pub key: String,
    /// The setting's environment variable. A setting for one agent has none.
    pub variable: Option<String>,
    /// The value in force. A secret is shown as `(hidden)`.
    pub value: String,
    /// Where the value came from: `default`, `environment`, or a file and line.
    pub source: String,
    /// The catalog's description of the setting.
    pub about: &'static str,
}

/// Reads the settings in the nearest `.claude/session-warden.toml` at or above `folder`. That file
/// may come from a cloned repository, so a setting that only the person may set is ignored and gets
/// a remark.
fn of_project(
    catalog: &Catalog,
    folder: &Path,
    remarks: &mut Vec<Remark>,
) -> Result<Vec<RawValue>> {
    let mut files = folder.ancestors().map(|folder| folder.join(".claude/session-warden.toml"));
    let Some(file) = files.find(|file| file.is_file()) else { return Ok(Vec::new()) };
    let is_allowed =
        |given: &RawValue| catalog::PROJECT_SETTABLE.iter().any(|own| own.0 == given.key.setting.0);
    let (allowed, others): (Vec<_>, Vec<_>) =
        toml_file::read(catalog, &file)?.into_iter().partition(is_allowed);
    remarks.extend(others.iter().map(|given| {
        Remark::no_effect(given.source(), &given.key.to_string(), "a project cannot set it")
    }));
    Ok(allowed)
}

/// Loads the settings from `thresholds.env`, `config.toml`, `secrets.env`, the settings file of the
/// project at `project`, and the environment. Each of these overrides the ones before it.
pub fn load(
    catalog: &Catalog,
    folders: &Folders,
    env: &Env,
    project: Option<&Path>,
) -> Result<Loaded> {
    let mut shell = ShellFiles::default();
    shell.files.push(folders.config_file());
    // The bash tool sets `WARDEN_HOME` before it sources `thresholds.env`, so the file may refer to
    // it.
    let at_home = env.clone().with("WARDEN_HOME", folders.bash_home.to_string_lossy());
    let mut given = shell.read(catalog, &folders.thresholds_file(), &at_home)?;
    let has_exports = !shell.exported.is_empty();
    let is_retention = |given: &mut RawValue| given.key.setting.0 == "archive_retention_days";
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
    // Variables come in name order, so a `WARDEN_` variable follows, and overrides, its older
    // unprefixed form.
    given.extend(env.iter().filter_map(|(name, text)| {
        let setting = catalog.of_variable(name).filter(|setting| setting.1.is_given_by(text))?;
        let key = Key { agent: None, setting };
        let place = Place::Variable(name.into());
        Some(RawValue { key, text: text.into(), place })
    }));

    let ShellFiles { mut remarks, exported, files, with_secrets, .. } = shell;
    let unadopted = unadopted.filter(|old| old.text != "0" && !given.iter_mut().any(is_retention));
    remarks.extend(unadopted.iter().map(|old| {
        let why = "archives are kept until `migrate` adopts it, or config.toml sets it";
        Remark::no_effect(old.source(), &old.key.setting.variable(), why)
    }));
    let is_foreign = |name: &&str| catalog.of_variable(name).is_none();
    for name in env.iter().map(|(name, _)| name).filter(is_foreign) {
        // Unknown `WARDEN_` variables get no remark, because we pass such variables to hook
        // scripts, which may run session-warden in turn.
        let why = retired::why(name).filter(|why| *why != retired::UNKNOWN);
        remarks.extend(why.map(|why| Remark::no_effect("environment".into(), name, why)));
    }
    // Remove duplicate remarks: `thresholds.env` includes `secrets.env`, so that file is read
    // twice.
    let mut seen = HashSet::new();
    remarks.retain(|remark| seen.insert(remark.to_string()));
    // The environment wins over exported variables, except for `PATH`. A file's `PATH` extends the
    // current one, and is how a cron job finds the runtimes.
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
    let owner = catalog.kind_with_personal_notes().filter(|_| config.memory_dir.is_empty());
    config.supervisor.personal_daily_kind = owner.map(|kind| kind.id.into());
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
    /// The path of the roster of agents: the `fleet_roster` setting, or else `fleet-roster.tsv`.
    pub fn roster_file(&self, folders: &Folders) -> PathBuf {
        match self.config.knowledge.roster.as_str() {
            "" => folders.list("fleet-roster.tsv"),
            named => self.env.expand(named),
        }
    }

    /// Every setting with its value, followed by the overrides for single agents.
    pub fn list(&self) -> Vec<Shown> {
        let general = self.catalog.listed().map(|setting| Key { agent: None, setting });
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

    /// The settings that `file` sets to something other than the default, and that no later file
    /// overrides. Each comes as its key, its value, and whether it is a secret.
    pub fn changed_in(&self, file: &std::path::Path) -> Vec<(&'static str, String, bool)> {
        let changed = |setting: Setting| {
            let is_it =
                |given: &&RawValue| given.key.agent.is_none() && given.key.setting.0 == setting.0;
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
        self.catalog.listed().filter_map(changed).collect()
    }

    /// Looks up the setting `key` and its value, for display.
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
            source: last(&key.agent).or(last(&None)).map_or("default".into(), RawValue::source),
            about: key.setting.2,
        }
    }
}
