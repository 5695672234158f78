//! Claude Code's formats: transcript lines, folder names and the registry of live sessions.

mod lines;
mod memo;
mod plain_reply;
mod prompts;
mod results;
mod setting;
mod usage;

use std::path::Path;

pub use lines::Transcript;
use serde::Deserialize;
pub use setting::{LARGE_WINDOW, Setting, window_of};

/// The name of the folder under `projects/` for sessions started in `cwd`, which must have its
/// symlinks resolved.
pub fn project_folder(cwd: &str) -> String {
    const MAX: usize = 200;
    let kept = |unit| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map(char::from);
    let name: String = cwd.encode_utf16().map(|unit| kept(unit).unwrap_or('-')).collect();
    if name.len() <= MAX {
        return name;
    }
    let step = |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(i32::from(unit));
    let hash = cwd.encode_utf16().fold(0, step).unsigned_abs();
    let places = std::iter::successors(Some(hash), |rest| (*rest >= 36).then_some(rest / 36));
    let digits: Vec<_> = places.filter_map(|rest| char::from_digit(rest % 36, 36)).collect();
    format!("{}-{}", &name[..MAX], digits.iter().rev().collect::<String>())
}

/// Whether a file in the folder beside a transcript holds events, and not a tool's output or the like.
pub fn holds_events(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "jsonl" || ending == "record")
        && !path.parent().is_some_and(|folder| folder.ends_with("tool-results"))
}

/// An entry in Claude Code's registry of live sessions, the file `sessions/<pid>.json`. The file
/// outlives a killed process, so check the start time as well as the pid.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Registered {
    /// The process id.
    pub pid: u32,
    /// The id of the process's current session.
    pub session_id: String,
    /// The process's status: `idle`, `busy`, `shell` or `waiting`.
    pub status: Option<String>,
    /// What the session is waiting for a person to do.
    pub waiting_for: Option<String>,
    /// When the status last changed, in milliseconds since 1970.
    pub status_updated_at: Option<i64>,
    /// When the process started, in milliseconds since 1970.
    pub started_at: Option<i64>,
    /// The folder that the process was started in.
    pub cwd: Option<String>,
    /// How the process was started. See [`Setting::entrypoint`].
    pub entrypoint: Option<String>,
    /// The process's tmux pane, as `session:@window.%pane`.
    pub tmux: Option<String>,
    /// The version of Claude Code that the process runs.
    pub version: Option<String>,
    proc_start: Option<String>,
}

impl Registered {
    /// Parses the content of a registry file. Returns `None` if it is not a valid entry.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }

    /// When the process started, in clock ticks since boot.
    pub fn start_ticks(&self) -> Option<u64> {
        self.proc_start.as_ref()?.parse().ok()
    }
}
