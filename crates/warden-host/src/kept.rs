use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use warden_core::{Error, ErrorKind, Result};

use crate::files;

/// A folder in which a gateway's plugin keeps the messages that it has refused. Each message is a
/// JSON file, and the file names sort by time.
#[derive(Clone, Debug)]
pub struct KeptMessages(pub PathBuf);

impl KeptMessages {
    /// Reads every message, oldest first, each with its file name. A file that cannot be parsed is
    /// renamed, and makes this call fail.
    pub fn all<T: DeserializeOwned>(&self) -> Result<Vec<(String, T)>> {
        let mut messages = Vec::new();
        for path in files::list(&self.0)? {
            let name = path.file_name().and_then(|name| name.to_str());
            let Some(name) = name.filter(|name| name.ends_with(".json")) else { continue };
            let Some(bytes) = files::read(&path)? else { continue };
            match serde_json::from_slice(&bytes) {
                Ok(message) => messages.push((name.to_owned(), message)),
                // The damaged file is renamed, so that it is reported only once and does not block
                // the other messages.
                Err(error) => {
                    let aside = path.with_extension("damaged");
                    std::fs::rename(&path, &aside)
                        .map_err(|error| Error::io("rename", &path, &error))?;
                    return Err(Error::invalid(
                        &aside,
                        format!("a kept message cannot be read: {error}"),
                    ));
                }
            }
        }
        Ok(messages)
    }

    /// Deletes the message with this `name`, if it is still there.
    pub fn forget(&self, name: &str) -> Result<()> {
        if Path::new(name).file_name().is_none_or(|own| own != name) {
            return Err(Error::new(ErrorKind::Invalid, format!("{name} is not a kept message")));
        }
        files::remove(&self.0.join(name)).map(drop)
    }
}
