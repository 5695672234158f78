//! Reads and writes the learning loop's JSON files, and parses JSON Lines files that a person may
//! have written.

use std::collections::HashSet;
use std::path::Path;

use serde::Serialize;
use serde::de::DeserializeOwned;
use warden_core::text::safe_name;
use warden_core::{Error, Result};
use warden_host::files;

pub fn as_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).unwrap_or_default() + "\n"
}

pub fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    files::write(path, as_json(value).as_bytes()).map(drop)
}

/// Parses `text`, the JSON Lines content of `path`, and skips blank lines and `#` comments. Each
/// record's `id` names a file, so it must be unique and have 1 to 100 bytes.
pub fn lines_of<T: DeserializeOwned>(
    path: &Path,
    text: &str,
    id: impl Fn(&T) -> &str,
) -> Result<Vec<T>> {
    let mut records = Vec::new();
    let mut ids = HashSet::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let fault = |cause: &str| {
            Error::invalid(path, format!("line {number}: {cause}")).remedy("Correct that line")
        };
        let record = serde_json::from_str(line).map_err(|error| {
            fault(error.to_string().split(" at line ").next().unwrap_or_default())
        })?;
        if !(1..=100).contains(&id(&record).len())
            || !ids.insert(safe_name(id(&record)).to_lowercase())
        {
            return Err(fault("its id is empty, over 100 bytes long, or that of an earlier line"));
        }
        records.push(record);
    }
    if records.is_empty() {
        Err(Error::invalid(path, "it has no usable line"))
    } else {
        Ok(records)
    }
}
