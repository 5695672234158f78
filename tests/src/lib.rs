//! Fixtures that the crates' tests share.
#![allow(clippy::unwrap_used)]

#[cfg(test)]
mod components;
#[cfg(test)]
mod docs;
#[cfg(test)]
mod layering;
mod server;
#[cfg(test)]
mod sources;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
pub use server::{Heard, Server};

/// The version whose store is `sessions.json`.
pub const JSON: &str = "2026.6.11";
/// The version whose store is SQLite.
pub const SQLITE: &str = "2026.9.6";

/// The Hermes that resets a chat while it runs.
pub const HERMES_NEW: &str = "0.19.0";
/// The Hermes that must be stopped for that.
pub const HERMES_OLD: &str = "0.13.0";

/// A path under `tests/fixtures`.
pub fn fixture(path: &str) -> PathBuf {
    // Found from where the test runs, because a build cache can be shared between clones.
    let here = std::env::current_dir().unwrap();
    let mut places = here.ancestors().map(|folder| folder.join("tests/fixtures"));
    places.find(|place| place.is_dir()).unwrap().join(path)
}

/// The pages of the docs, with the README and the changelog.
pub fn doc_pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(fixture("../../docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|end| end == "md"));
    pages.chain(["README.md", "CHANGELOG.md"].map(|name| fixture("../..").join(name))).collect()
}

/// Fails unless the repository's file at `path` holds `text`. With `UPDATE=1` it writes that.
#[track_caller]
pub fn assert_current(path: &str, text: &str) {
    let file = fixture("../..").join(path);
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&file, text).unwrap();
    }
    let old = fs::read_to_string(file).unwrap_or_default();
    let differing = old.lines().zip(text.lines()).find(|(old, new)| old != new);
    assert!(
        old == text,
        "{path} is out of date; run the tests with UPDATE=1. First at {differing:?}"
    );
}

/// The JSON in a file.
pub fn json_in(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

/// The content of every file under `folder`, by relative path.
pub fn files_under(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).into_iter().flatten().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        match entry.path().is_dir() {
            true => files.extend(
                files_under(&entry.path())
                    .into_iter()
                    .map(|(path, bytes)| (name.join(path), bytes)),
            ),
            false => drop(files.insert(name, fs::read(entry.path()).unwrap())),
        }
    }
    files
}

/// A temporary home folder.
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    /// An empty one.
    pub fn empty() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// One that holds a capture of OpenClaw, with a gateway port on which nothing listens.
    pub fn with_openclaw(version: &str, capture: &str) -> Self {
        let home = Self::empty();
        for (from, to) in [("state", ".openclaw"), ("claude", ".claude")] {
            for (path, bytes) in
                files_under(&fixture(&format!("openclaw/{version}/{capture}/{from}")))
            {
                let path = Path::new(to).join(path);
                let text = String::from_utf8(bytes).unwrap();
                home.write(&path, &text.replace("\"port\": 18789", "\"port\": 1"));
                if path.extension().is_some_and(|ending| ending == "sql") {
                    let database =
                        rusqlite::Connection::open(home.join(path.with_extension("sqlite")));
                    database.unwrap().execute_batch(&text).unwrap();
                }
            }
        }
        assert!(home.read(".openclaw/openclaw.json").contains("\"port\": 1,"));
        home
    }

    /// The same with a capture of Hermes in `.hermes-ada`. Its gateway is dead.
    #[must_use]
    pub fn and_hermes(self, version: &str) -> Self {
        self.copy(&format!("hermes/{version}/home"), ".hermes-ada");
        let dump = fs::read_to_string(fixture(&format!("hermes/{version}/state.sql"))).unwrap();
        let database = rusqlite::Connection::open(self.join(".hermes-ada/state.db")).unwrap();
        database.execute_batch(&format!("{dump} PRAGMA journal_mode = WAL")).unwrap();
        self
    }

    /// The same with the captured sessions of Claude Code in `.claude`.
    #[must_use]
    pub fn and_claude(self) -> Self {
        self.copy("claude-code/projects", ".claude/projects");
        self
    }

    /// The same with the captured sessions of Codex, Gemini CLI and OpenCode. They worked in the
    /// folder `shop` of this home.
    #[must_use]
    pub fn and_coding_tools(self) -> Self {
        self.copy_at_home("codex/home", ".codex");
        self.copy_at_home("gemini-cli/home", ".gemini");
        self.copy_at_home("opencode", ".config/opencode");
        self.write("shop/tax.py", "half_even(total)\n");
        self.write(".local/share/opencode/log/.keep", "");
        let dump = self.read(".config/opencode/opencode.sql");
        self.change_opencode(&format!("{dump} PRAGMA journal_mode = WAL"));
        self
    }

    /// Runs `sql` on OpenCode's database.
    pub fn change_opencode(&self, sql: &str) {
        let database = rusqlite::Connection::open(self.join(".local/share/opencode/opencode.db"));
        database.unwrap().execute_batch(sql).unwrap();
    }

    /// Copies the fixture folder `from` to `to`, with this home in place of the captured one.
    pub fn copy_at_home(&self, from: &str, to: &str) {
        for (path, bytes) in files_under(&fixture(from)) {
            let text = String::from_utf8(bytes).unwrap();
            self.write(
                Path::new(to).join(path),
                &text.replace("/home/dev", self.path().to_str().unwrap()),
            );
        }
    }

    fn copy(&self, from: &str, to: &str) {
        for (path, bytes) in files_under(&fixture(from)) {
            self.write(Path::new(to).join(path), &String::from_utf8(bytes).unwrap());
        }
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// A path in it.
    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path().join(path)
    }

    /// The text of a file in it.
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.join(path)).unwrap()
    }

    /// Writes a file in it, and the folders above.
    pub fn write(&self, path: impl AsRef<Path>, text: &str) {
        fs::create_dir_all(self.join(&path).parent().unwrap()).unwrap();
        fs::write(self.join(path), text).unwrap();
    }

    /// Writes an executable shell script in it.
    pub fn script(&self, path: &str, body: &str) {
        // Written by a child, because a file that any thread's fork holds open cannot be run.
        self.write(path, "");
        let write =
            "printf '#!/bin/sh\\nPATH=/usr/bin:/bin\\n%s\\n' \"$1\" >\"$0\" && chmod +x \"$0\"";
        let status = std::process::Command::new("/bin/sh")
            .args(["-c", write])
            .arg(self.join(path))
            .arg(body)
            .status();
        assert!(status.unwrap().success());
    }
}
