//! Codex, Gemini CLI and OpenCode, on captures of the real programs.

mod continuing;
mod hooks;
mod reading;
mod turns;

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use warden_tests::Scratch;

use crate::{Ran, Warden};

/// The session of each capture that a limit stopped.
const CODEX: &str = "01a2c581-10a9-7283-9f94-753787cb706a";
const GEMINI: &str = "55b0d679-ceef-4483-b1c0-f00099528c40";
const OPENCODE: &str = "ses_d3a8645bdffeNunTdEKKxJi0dY";
const CODEX_DAY: &str = ".codex/sessions/2026/12/30";
/// A minute after the last capture, and the time at which Codex's limit lifts.
const NOW: i64 = 1_798_610_000;
const RESET: i64 = 1_798_617_077;

impl Warden {
    fn with_coding_tools() -> Self {
        let warden = Self { home: Scratch::empty().and_coding_tools(), variables: Vec::new() };
        warden.lend("git");
        for step in ["init -b fix/rounding", "add .", "commit -m first --date=@1700000000"] {
            warden.git("shop", step);
        }
        warden.with("NOW", &NOW.to_string())
    }

    /// The rollout of the Codex thread `id`.
    fn rollout(&self, id: &str) -> PathBuf {
        let mut paths = warden_host::files::walk(&self.home.join(".codex"), 4).into_iter();
        paths.find(|path| path.to_str().unwrap().ends_with(&format!("-{id}.jsonl"))).unwrap()
    }

    fn in_shop(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(arguments);
        command.current_dir(self.home.join("shop"));
        command
    }

    /// What a command that is run in the project prints.
    #[track_caller]
    fn shop(&self, arguments: &[&str]) -> String {
        let ran = Ran::of(&mut self.in_shop(arguments));
        assert_eq!(ran.code, Some(0), "{arguments:?}: {}", ran.err);
        ran.out
    }

    #[track_caller]
    fn shop_json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.shop(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// What the hook `command` prints for this `payload`.
    fn hook(&self, command: &str, payload: &Value) -> String {
        let mut child =
            self.in_shop(&[command]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(payload.to_string().as_bytes()).unwrap();
        String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()
    }

    fn handoff(&self, id: &str) -> String {
        self.ok(&["handoff", "unknown", "--channel", id, "--dry-run"])
    }

    /// The session `id` in `status --all`, or null.
    fn session(&self, id: &str) -> Value {
        let status = self.json(&["status", "--all"]);
        let agents = status["agents"].as_array().unwrap().iter();
        let mut sessions = agents.flat_map(|agent| agent["sessions"].as_array().unwrap());
        sessions.find(|session| session["channel"] == id).cloned().unwrap_or_default()
    }

    /// The calls, and the input, cache reads, cache writes and output, of all history of `runtime`.
    fn tokens_of(&self, runtime: &str) -> [u64; 5] {
        let burn = self.json(&["burn", "--window", "all", "--by", "agent"]);
        let groups =
            || burn["groups"].as_array().unwrap().iter().filter(|own| own["runtime"] == runtime);
        ["calls", "input", "cache_read", "cache_write", "output"]
            .map(|figure| groups().map(|own| own[figure].as_u64().unwrap()).sum())
    }

    /// Deletes what session-warden has stored, so that everything is read again.
    fn forget_everything(&self) {
        std::fs::remove_dir_all(self.home.join(".local/state")).unwrap();
    }
}

#[track_caller]
fn assert_lacks(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(!text.contains(part), "{part:?} is in:\n{text}"));
}
