//! Reads a session's folder, entry point and model from the lines of its transcript.

use serde::Deserialize;

use crate::content::{Raw, parse, string};

const SMALL_WINDOW: u64 = 200_000;
/// The largest context window of any Claude model.
pub const LARGE_WINDOW: u64 = 1_000_000;

/// Where and how a session runs, as far as the transcript lines read so far show.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Setting {
    /// The folder that the session was started in.
    pub cwd: Option<String>,
    /// How the session was started: `cli` by a person, or `sdk-…` by a program.
    pub entrypoint: Option<String>,
    /// The model that was last chosen, including any `[1m]` suffix, which the API's answers leave
    /// out.
    pub model: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Fields<'a> {
    #[serde(borrow)]
    cwd: Raw<'a>,
    entrypoint: Raw<'a>,
    attachment: Raw<'a>,
    identity: Raw<'a>,
    model_id: Raw<'a>,
}

impl Setting {
    /// Updates the fields from the next transcript line. A damaged or truncated line is ignored.
    pub fn add(&mut self, line: &[u8]) {
        let tells = self.cwd.is_none() || memchr::memmem::find(line, b"\"modelId\"").is_some();
        let Some(Ok(line)) = tells.then(|| serde_json::from_slice::<Fields<'_>>(line)) else {
            return;
        };
        let text = |field| string(field).map(String::from);
        let inner = |field| parse::<Fields<'_>>(field).unwrap_or_default();
        if self.cwd.is_none() {
            self.cwd = text(line.cwd);
            self.entrypoint = text(line.entrypoint);
        }
        self.model = text(inner(inner(line.attachment).identity).model_id).or(self.model.take());
    }
}

/// The context window of `model` in tokens, according to Claude Code's own table. No transcript
/// states it.
pub fn window_of(model: &str) -> Option<u64> {
    let name = model.split_once("claude-")?.1;
    let mut numbers = name.split(['-', '.', '[', '@']).filter_map(|part| part.parse::<u64>().ok());
    let major = numbers.next()?;
    let minor = numbers.next().filter(|minor| *minor < 100);
    let is_large = major >= 5 || name.starts_with("opus") && (major, minor) >= (4, Some(7));
    Some(if is_large || name.ends_with("[1m]") { LARGE_WINDOW } else { SMALL_WINDOW })
}
