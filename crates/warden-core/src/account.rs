//! The accounts of a coding tool, what is known of their limits, and how to start a session.

use std::path::PathBuf;
use std::time::Duration;

use crate::{Env, Timestamp};

/// One config folder of a coding tool. Each has its own login, sessions and usage limits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Account {
    /// The name that follows the tool's in `continue --in codex:work`.
    pub name: String,
    /// The folder that holds the account's sessions.
    pub folder: PathBuf,
    /// The value of the kind's [`folder_variable`](crate::KindInfo::folder_variable) that selects
    /// this account. It is `None` for the usual account, which is selected by leaving it unset.
    pub selector: Option<PathBuf>,
}

impl Account {
    /// Creates the account `name`, whose sessions are in `folder`.
    pub fn new(name: impl Into<String>, folder: PathBuf, selector: Option<PathBuf>) -> Self {
        Self { name: name.into(), folder, selector }
    }

    /// `env`, with `variable` set or unset so that the tool uses this account.
    pub fn select(&self, env: Env, variable: &str) -> Env {
        match &self.selector {
            Some(path) => env.with(variable, path.to_string_lossy()),
            None => env.without(variable),
        }
    }
}

/// What a provider said, with one response, about one window of a plan's usage.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct LimitReading {
    /// When the reading was recorded.
    pub at: Timestamp,
    /// The length of the window.
    pub length: Duration,
    /// How much of the window is used, in percent.
    pub used: f64,
    /// When the window resets.
    pub resets_at: Timestamp,
    /// Whether the reading came with a call that succeeded. Otherwise it may repeat older figures.
    pub was_served: bool,
    /// Whether a call was refused because this window is used up.
    pub was_refused: bool,
}

impl LimitReading {
    /// Creates a reading that is not known to belong to a served or a refused call.
    pub fn new(at: Timestamp, length: Duration, used: f64, resets_at: Timestamp) -> Self {
        Self { at, length, used, resets_at, was_served: false, was_refused: false }
    }
}

/// How to start a new session of a coding tool with a first prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The arguments of the kind's [`program`](crate::KindInfo::program).
    pub arguments: Vec<String>,
    /// The text for the program's standard input. With `None`, it reads the terminal.
    pub input: Option<String>,
}

impl Launch {
    /// Starts the tool in the terminal, with `prompt` as the argument after `flags`.
    pub fn in_terminal(flags: &[&str], prompt: &str) -> Self {
        let arguments = flags.iter().chain([&prompt]).map(|word| (*word).to_owned()).collect();
        Self { arguments, input: None }
    }

    /// Starts the tool for one turn without a terminal, with `prompt` on its standard input.
    pub fn headless(flags: &[&str], prompt: &str) -> Self {
        let arguments = flags.iter().map(|word| (*word).to_owned()).collect();
        Self { arguments, input: Some(prompt.to_owned()) }
    }
}
