//! Reads `timers-labels.json`, in which the user describes recurring tasks ("loops") and chooses
//! which of them the public board shows.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;
use warden_core::{Error, Result};
use warden_host::files;

/// The user's description of one recurring task. Unknown keys are rejected, because a misspelt key
/// could leave a task public by mistake.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Label {
    pub label: Option<String>,
    pub agent: Option<String>,
    pub cadence: Option<String>,
    pub public: Option<bool>,
    pub desc: Option<String>,
    /// The name of a script. A cron line that runs this script gets this label.
    pub script: Option<String>,
    /// A file whose modification time is used as the time of the task's last run, if that is not
    /// otherwise known.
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

/// Reads the labels, keyed by task name. A missing or empty file has none.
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
