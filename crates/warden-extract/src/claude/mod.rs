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

/// The name of the folder under `projects/` for sessions started in `cwd`, a real path.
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

/// A file `sessions/<pid>.json`. It outlives a killed process, so check the start time too.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Registered {
    /// The process.
    pub pid: u32,
    /// The session that it is in now.
    pub session_id: String,
    /// `idle`, `busy`, `shell` or `waiting`.
    pub status: Option<String>,
    /// What it is waiting for a person to do.
    pub waiting_for: Option<String>,
    /// When the status last changed, in milliseconds since 1970.
    pub status_updated_at: Option<i64>,
    /// When the process started, in the same unit.
    pub started_at: Option<i64>,
    /// The folder that it was started in.
    pub cwd: Option<String>,
    /// How it was started. See [`Setting::entrypoint`].
    pub entrypoint: Option<String>,
    /// Its place in tmux, as `session:@window.%pane`.
    pub tmux: Option<String>,
    /// Its version of Claude Code.
    pub version: Option<String>,
    proc_start: Option<String>,
}

impl Registered {
    /// The entry in `bytes`, if it is one.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }

    /// When the process started, in clock ticks since boot.
    pub fn start_ticks(&self) -> Option<u64> {
        self.proc_start.as_ref()?.parse().ok()
    }
}
