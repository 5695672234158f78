//! Damage, odd files and wrong clocks, and what a release promises.

mod clocks;
mod fuzz;
mod limits;
mod promises;
mod saved_files;
mod stores;

use std::path::PathBuf;

use rusqlite::Connection;
pub use saved_files::as_saved;
use serde_json::{Value, json};
use warden_tests::{HERMES_NEW, JSON, SQLITE, files_under, fixture};

use crate::{Ran, Warden, assert_has, text};

const STATE: &str = ".local/state/session-warden";
const CONFIG: &str = ".config/session-warden";

impl Warden {
    /// With captures of all three runtimes, in which two chats have failed.
    fn with_everything() -> Self {
        let Self { home, variables } = Self::at(JSON, "later", 200).with_broken_chats();
        Self { home: home.and_hermes(HERMES_NEW).and_claude(), variables }
    }

    fn state(&self, name: &str) -> PathBuf {
        self.home.join(STATE).join(name)
    }

    fn write_bytes(&self, path: &str, bytes: &[u8]) {
        self.home.write(path, "");
        std::fs::write(self.home.join(path), bytes).unwrap();
    }

    fn totals(&self) -> Value {
        self.json(&["burn", "--window", "all"])["totals"].take()
    }
}
