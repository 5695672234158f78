//! `timers-labels.json`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use warden_core::{Error, Result};
use warden_host::files;

/// A key with a slip in it could leave a loop public, so none is passed over.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Label {
    pub label: Option<String>,
    pub agent: Option<String>,
    pub cadence: Option<String>,
    pub public: Option<bool>,
    pub desc: Option<String>,
    /// The name of the file that its cron line runs.
    pub script: Option<String>,
    /// A file whose last change is its last run.
    pub log: Option<String>,
    pub source: Option<String>,
    #[serde(rename = "comment", alias = "_comment")]
    _comment: IgnoredAny,
}

pub type Labels = BTreeMap<String, Label>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    loops: Labels,
    #[serde(rename = "comment", alias = "_comment")]
    _comment: IgnoredAny,
}

pub fn read(path: &Path) -> Result<Labels> {
    let Some(text) = files::read_written(path)?.filter(|text| !text.trim().is_empty()) else {
        return Ok(Labels::new());
    };
    serde_json::from_str(&text).map(|file: File| file.loops).map_err(|error| {
        let line = error.line();
        let cause = error.to_string();
        Error::invalid(
            path,
            format!(
                "line {line}: {}",
                cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause)
            ),
        )
    })
}
