use std::path::{Path, PathBuf};

use warden_core::{Discovery, Env, Result, RuntimeId};

use crate::files;

const FILE: &str = "command.json";

/// How a gateway's plugin runs `session-warden`.
#[derive(Clone, Debug)]
pub struct OwnCommand {
    /// The path of the `session-warden` executable.
    pub program: PathBuf,
    /// The environment variables by which the program finds its own files and those of the
    /// runtimes.
    pub env: Env,
}

impl OwnCommand {
    /// The command that `discovery` describes, if the program's path is known.
    pub fn of(discovery: &Discovery) -> Option<Self> {
        Some(Self { program: discovery.program.clone()?, env: discovery.program_env.clone() })
    }

    /// Writes the command to `command.json` in `folder`, for the plugin of `runtime`. Returns a
    /// line that describes the change, or `None` if the file is up to date.
    pub fn leave_in(
        &self,
        folder: &Path,
        runtime: &RuntimeId,
        dry_run: bool,
    ) -> Result<Option<String>> {
        let path = folder.join(FILE);
        let env = std::collections::BTreeMap::from_iter(self.env.iter());
        let program = self.program.to_string_lossy();
        let json =
            serde_json::json!({"program": program, "env": env, "runtime": runtime}).to_string();
        if files::read(&path)?.as_deref() == Some(json.as_bytes()) {
            return Ok(None);
        }
        (!dry_run).then(|| files::write(&path, json.as_bytes())).transpose()?;
        Ok(Some(format!("write {}", path.display())))
    }

    /// Whether `leave_in` has written a command to `folder`.
    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }
}
