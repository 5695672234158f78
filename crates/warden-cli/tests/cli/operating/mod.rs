//! The operator's tools.

mod board;
mod channels;
mod rate_guard;
mod servers;
mod views;
mod worktrees;

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use warden_tests::{JSON, SQLITE, Server, files_under, json_in};

use crate::{Warden, assert_has, text};

const CONFIG: &str = ".openclaw/openclaw.json";

impl Warden {
    fn now(&self) -> i64 {
        let given = self.variables.iter().rfind(|(name, _)| name == "WARDEN_NOW");
        given.map_or(warden_core::Timestamp::now().as_second(), |(_, now)| now.parse().unwrap())
    }

    pub fn pass(&mut self, seconds: i64) {
        self.variables.push(("WARDEN_NOW".into(), (self.now() + seconds).to_string()));
    }

    /// What a command prints as JSON, whatever its exit code.
    fn printed(&self, arguments: &[&str]) -> Value {
        let ran = self.run(&[arguments, &["--json"]].concat());
        serde_json::from_str(&ran.out).unwrap_or_else(|_| panic!("{}", ran.err))
    }
}

#[track_caller]
fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(90), "it never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
