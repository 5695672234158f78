//! The real binary, with a temporary home, a cleared environment and a PATH of its own.
#![allow(clippy::unwrap_used)]

mod alerts;
mod burn;
mod calibrate;
mod chat_command;
mod claude;
mod config;
mod daemon;
mod docs;
mod doctor;
mod evidence;
mod extract;
mod firewall;
mod fleet;
mod health;
mod learning;
mod ledger;
mod meter;
mod migrate;
mod names;
mod operating;
mod oversee;
mod privacy;
mod proving;
mod runtimes;
mod service;
mod snapshots;
mod stalls;
mod summaries;
mod tools;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use warden_tests::{Scratch, files_under, fixture, json_in};

struct Warden {
    home: Scratch,
    variables: Vec<(String, String)>,
}

struct Ran {
    code: Option<i32>,
    out: String,
    err: String,
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or("-")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

impl Warden {
    /// Puts one of this machine's programs on the `PATH`.
    fn lend(&self, program: &str) {
        let env = warden_core::Env::from_iter([("PATH", std::env::var("PATH").unwrap())]);
        self.home.write("bin/.keep", "");
        std::os::unix::fs::symlink(
            warden_host::find_program(program, &env).unwrap(),
            self.home.join("bin").join(program),
        )
        .unwrap();
    }

    /// Runs the git that it was lent, in `folder`.
    #[track_caller]
    fn git(&self, folder: &str, words: &str) -> String {
        let mut git = Command::new(self.home.join("bin/git"));
        git.env_clear().env("GIT_OPTIONAL_LOCKS", "0").current_dir(self.home.join(folder));
        let output = git
            .args(["-c", "user.name=t", "-c", "user.email=t@t"])
            .args(words.split(' '))
            .output()
            .unwrap();
        assert!(output.status.success(), "{words}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn empty() -> Self {
        Self { home: Scratch::empty(), variables: Vec::new() }
    }

    /// With a capture of OpenClaw, `seconds` after it was taken.
    fn at(version: &str, capture: &str, seconds: u64) -> Self {
        let expected = json_in(&fixture(&format!("openclaw/{version}/{capture}/expected.json")));
        let now = expected["captured_at_ms"].as_u64().unwrap() / 1000 + seconds;
        Self { home: Scratch::with_openclaw(version, capture), variables: Vec::new() }
            .with("NOW", &now.to_string())
    }

    /// Gives the two failed chats of the older capture an error whose cause lies in the session.
    fn with_broken_chats(self) -> Self {
        let path = ".openclaw/agents/alpha/sessions/sessions.json";
        let mut store = json_in(&self.home.join(path));
        for key in ["agent:alpha:fail", "agent:alpha:discord:channel:1001"] {
            store[key]["lastRunError"] = "Prompt is too long".into();
        }
        self.home.write(path, &format!("{store:#}"));
        self
    }

    fn with(mut self, setting: &str, value: &str) -> Self {
        self.variables.push((format!("WARDEN_{setting}"), value.to_owned()));
        self
    }

    /// With a variable that has no prefix.
    fn with_plain(mut self, variable: &str, value: &str) -> Self {
        self.variables.push((variable.to_owned(), value.to_owned()));
        self
    }

    fn command(&self, arguments: &[&str]) -> Command {
        self.command_of(env!("CARGO_BIN_EXE_session-warden").as_ref(), arguments)
    }

    /// Installs a copy of the program at `path`, as `cargo install` does.
    fn copy_program(&self, path: &str) -> PathBuf {
        // A child copies it, because a file that any thread's fork holds open cannot be run.
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", r#"cp "$0" "$1.new" && mv "$1.new" "$1""#]);
        let status = shell.arg(env!("CARGO_BIN_EXE_session-warden")).arg(self.home.join(path));
        assert!(status.status().unwrap().success());
        self.home.join(path)
    }

    fn command_of(&self, program: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env_clear()
            .envs(self.variables.clone())
            .current_dir(self.home.path());
        command
            .env("HOME", self.home.path())
            .env("TMPDIR", self.home.path())
            .env("PATH", self.home.join("bin"));
        command.env("WARDEN_OVERSEER_FILE", self.home.join("overseer/status.json"));
        command.env("TZ", "UTC").stdin(Stdio::null());
        command
    }

    fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    fn ok(&self, arguments: &[&str]) -> String {
        let ran = self.run(arguments);
        assert_eq!(ran.code, Some(0), "{arguments:?}: {}", ran.err);
        ran.out
    }

    fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// What was done, oldest first, as `action reason`.
    fn deeds(&self) -> Vec<String> {
        let history = self.json(&["history"]);
        let deed =
            |record: &Value| format!("{} {}", text(&record["action"]), text(&record["reason"]));
        history["history"].as_array().unwrap().iter().rev().map(deed).collect()
    }

    /// Puts a `crontab` on the `PATH` that keeps its table in the file `table`.
    fn with_crontab(self, table: &str) -> Self {
        self.home.write("table", table);
        self.home.script(
            "bin/crontab",
            r#"case $1 in -l) cat ~/table ;; -) cat >~/table ;; *) exit 1 ;; esac"#,
        );
        self
    }

    /// Puts a `systemctl` on the `PATH` that notes its calls in `calls`, and knows one unit's state.
    fn with_systemctl(self) -> Self {
        let script = r#"cd; case $2 in
            show-environment) exit ;; is-enabled) exec test -e enabled ;; is-active) exec test -e active ;;
            enable) touch enabled ;; restart) touch active ;; disable) rm -f enabled active ;;
            esac; shift; echo "$*" >>calls"#;
        self.home.script("bin/systemctl", script);
        self
    }

    #[track_caller]
    fn fails(&self, arguments: &[&str], code: i32, saying: &[&str]) {
        let ran = self.run(arguments);
        assert_eq!((ran.code, ran.out.as_str()), (Some(code), ""), "{}", ran.err);
        assert!(saying.iter().all(|words| ran.err.contains(words)), "{saying:?} in {}", ran.err);
    }
}

#[test]
fn help_version_and_usage_errors_work_even_with_a_broken_config() {
    let warden = Warden::empty();
    warden.home.write(".config/session-warden/config.toml", "not toml");
    assert!(warden.ok(&["--help"]).contains("Usage:"));
    assert_has(&warden.ok(&[]), &["Correct your settings.", "config.toml"]);
    for flag in ["version", "-v", "--version"] {
        assert_eq!(warden.ok(&[flag]), format!("session-warden {}\n", env!("CARGO_PKG_VERSION")));
    }
    warden.fails(&["staus"], 1, &["status"]);
    warden.fails(&["scan", "--wet-run"], 1, &["--wet-run"]);
}

#[test]
fn there_are_completions_and_manual_pages() {
    let warden = Warden::empty();
    warden.home.write("completions", &warden.ok(&["completions", "bash"]));
    let complete = r#". "$0"; COMP_WORDS=(session-warden burn --win) COMP_CWORD=2
        $(complete -p session-warden | grep -o '_session[^ ]*') session-warden --win burn; echo $COMPREPLY"#;
    let mut bash = Command::new("bash");
    let offered =
        bash.args(["-c", complete]).arg(warden.home.join("completions")).output().unwrap();
    assert_eq!(str::from_utf8(&offered.stdout), Ok("--window\n"), "{offered:?}");

    assert_has(&warden.ok(&["man"]), &[".TH session-warden 1", r"model\-switch"]);
    warden.ok(&["man", "--out", "man1"]);
    assert_has(&warden.home.read("man1/session-warden-burn.1"), &[r"\-\-window"]);
}

#[test]
fn finding_no_runtime_is_a_problem() {
    let warden = Warden::empty();
    assert!(
        warden.json(&["status"])["problems"][0]["message"]
            .as_str()
            .unwrap()
            .contains("no OpenClaw")
    );
    warden.fails(&["run"], 1, &[".openclaw", "OPENCLAW_STATE_DIR"]);
}

#[test]
fn the_demo_ignores_the_users_settings_and_leaves_nothing_behind() {
    let warden = Warden::empty().with("MAX_CONTEXT_PCT", "0");
    assert!(warden.ok(&["demo"]).contains("rotated builder"));
    assert!(files_under(warden.home.path()).is_empty());

    warden.ok(&["demo", "--dir", "kept"]);
    assert!(files_under(warden.home.path()).keys().all(|path| path.starts_with("kept")));
    warden.fails(&["demo", "--dir", "kept"], 1, &["not empty"]);
}

/// Every setting of the program.
fn catalog() -> warden_config::Catalog {
    use warden_core::RuntimeKind;
    warden_config::Catalog::new([
        adapter_openclaw::OpenClawKind.info(),
        adapter_hermes::HermesKind.info(),
        adapter_standalone::ClaudeCodeKind.info(),
        adapter_codex::CodexKind.info(),
        adapter_gemini::GeminiKind.info(),
        adapter_opencode::OpenCodeKind.info(),
    ])
}
