//! Sorts the variables in `thresholds.env` and `secrets.env` into settings, exported variables and
//! lines that have no effect.

use std::path::{Path, PathBuf};

use warden_core::{Env, Error, Result};

use super::catalog::{Catalog, Key};
use super::layers::{Place, RawValue};
use super::retired;
use super::shell::{Assignment, Sourced};

/// A notice that a line or a variable has no effect.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remark {
    /// Where the line or variable was found: `environment`, or a file and line.
    pub source: String,
    /// What has no effect, and why.
    pub text: String,
    /// Whether the person probably expected an effect, as with an unknown setting or a skipped
    /// line.
    pub is_suspect: bool,
}

impl Remark {
    pub(super) fn no_effect(source: String, name: &str, why: &str) -> Self {
        Self {
            source,
            text: format!("{name} has no effect: {why}"),
            is_suspect: why == retired::UNKNOWN,
        }
    }

    fn passed_over(source: String, why: &str) -> Self {
        Self { source, text: format!("the line is ignored: {why}"), is_suspect: true }
    }
}

impl std::fmt::Display for Remark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.source, self.text)
    }
}

/// What has been collected from the shell-style files, `thresholds.env` and `secrets.env`.
#[derive(Default)]
pub struct ShellFiles {
    given: Vec<RawValue>,
    pub remarks: Vec<Remark>,
    pub exported: Vec<(String, String)>,
    pub files: Vec<PathBuf>,
    /// The files that hold another program's secret.
    pub with_secrets: Vec<PathBuf>,
}

impl ShellFiles {
    /// Reads the shell-style file at `path`, and returns the settings in it. Such a file also holds
    /// other programs' variables, so an unknown variable is not an error.
    pub fn read(&mut self, catalog: &Catalog, path: &Path, env: &Env) -> Result<Vec<RawValue>> {
        // Hide the environment's settings while parsing. They are a separate layer, and
        // `${NAME:-default}` would make them appear to come from this file.
        let is_needed = |(name, _): &(&str, &str)| catalog.of_variable(name).is_none();
        let env =
            if path.exists() { env.iter().filter(is_needed).collect() } else { Env::default() };
        let sourced = Sourced::read(path, &env)?;
        for Assignment { path, line, name, value, is_exported } in sourced.assignments {
            // Accept `warden_` names in any case. A shell would treat them as different variables,
            // but the person means our settings.
            let name = Some(name.to_uppercase())
                .filter(|name| name.starts_with("WARDEN_"))
                .unwrap_or(name);
            let setting = catalog.of_variable(&name);
            let place = format!("{}:{line}", path.display());
            let unclear = format!("only a shell could work out the value of {name}");
            match (setting, value) {
                (Some(_), None) => {
                    let error = Error::invalid(&path, format!("line {line}: {unclear}"));
                    return Err(error.remedy("Write it as a plain or quoted value"));
                }
                (Some(setting), Some(text)) if setting.1.is_given_by(&text) => {
                    let key = Key { agent: None, setting };
                    let place = Place::Line(path, line);
                    self.given.push(RawValue { key, text, place });
                }
                (Some(setting), _) => self.given.retain(|given| given.key.setting.0 != setting.0),
                (None, _) if name == "WARDEN_HOME" => {}
                (None, _) if let Some(why) = retired::why(&name) => {
                    self.remarks.push(Remark::no_effect(place, &name, why));
                }
                (None, None) => self.remarks.push(Remark::passed_over(place, &unclear)),
                (None, Some(value)) => {
                    let is_secret = ["KEY", "TOKEN", "SECRET", "PASSWORD"]
                        .iter()
                        .any(|end| name.ends_with(end));
                    self.with_secrets.extend((is_secret && !value.is_empty()).then_some(path));
                    self.exported.extend(is_exported.then_some((name, value)));
                }
            }
        }
        for (path, line) in sourced.commands {
            let place = format!("{}:{line}", path.display());
            self.remarks.push(Remark::passed_over(place, "it is a command, and nothing is run"));
        }
        self.files.extend(sourced.files);
        Ok(std::mem::take(&mut self.given))
    }
}
