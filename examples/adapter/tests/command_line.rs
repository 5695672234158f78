//! What the author of an adapter meets: the commands on their own runtime, errors and the history.
#![allow(clippy::unwrap_used)]

use std::error::Error as _;
use std::io::Write;
use std::process::Command;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use example_adapter::Logbook;
use serde_json::{Value, json};
use tempfile::TempDir;
use warden_core::Runtime;
use warden_supervisor::{ActionKind, Storage, Supervisor};

/// A home with two chats in `folder`. Each has a call on its third line, so both calls have one id.
fn home_with(folder: &str) -> TempDir {
    let home = tempfile::tempdir().unwrap();
    for (chat, input) in [("general", 1000), ("ops", 200)] {
        let chat = home.path().join(folder).join(chat);
        fs::create_dir_all(&chat).unwrap();
        let mut log = fs::File::create(chat.join("1.log")).unwrap();
        writeln!(log, "user: Hello\nagent: Good day\nusage: claude-haiku-4-5 {input} 30").unwrap();
        // A chat that has only just answered is not rotated.
        log.set_modified(SystemTime::now() - Duration::from_hours(1)).unwrap();
    }
    home
}

fn run(home: &TempDir, line: &str) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_logbook-warden"));
    command.env_clear().env("HOME", home.path()).env("PATH", home.path().join("bin"));
    let output =
        command.current_dir(home.path()).args(line.split(' ')).arg("--json").output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn status_lists_the_chats_of_an_added_runtime() {
    let status = run(&home_with("logbook"), "status");
    assert_eq!(status["agents"][0]["runtime"], "logbook");
    assert_eq!(status["summary"], json!({"total": 2, "healthy": 2, "warning": 0, "critical": 0}));
    assert_eq!(status["problems"], json!([]));
}

#[test]
fn burn_counts_each_call_once_though_two_chats_use_the_same_ids() {
    let home = home_with("logbook");
    let totals = || {
        let totals = &run(&home, "burn --window all")["totals"];
        ["calls", "input", "output"].map(|figure| totals[figure].as_u64().unwrap())
    };
    assert_eq!(totals(), [2, 1200, 60]);

    let log = home.path().join("logbook/ops/1.log");
    let text = fs::read_to_string(&log).unwrap();
    fs::write(&log, format!("{text}usage: claude-haiku-4-5 7 1\n")).unwrap();
    assert_eq!(totals(), [3, 1207, 61]);
    // A shorter file is read again from its start, and its calls are recognised.
    fs::write(&log, text).unwrap();
    assert_eq!(totals(), [3, 1207, 61]);
}

#[test]
fn the_setting_of_an_added_runtime_works_like_any_other() {
    let home = home_with("elsewhere");
    assert_eq!(run(&home, "config get logbook_folder")["value"], "~/logbook");
    let problem = &run(&home, "status")["problems"][0]["message"];
    assert!(problem.as_str().unwrap().contains("OpenCode or Logbook was found"), "{problem}");
    run(&home, "config set logbook_folder ~/elsewhere");
    assert_eq!(run(&home, "status")["summary"]["total"], 2);
}

#[test]
fn a_rotation_is_in_the_history_with_its_kind() {
    let home = home_with("logbook");
    assert_eq!(run(&home, "rotate scribe ops")["outcome"], "rotated");
    assert!(home.path().join("logbook/ops/2.log").exists());
    let state = Storage::Folder(home.path().join(".local/state/session-warden"));
    let history = Supervisor::builder().store(state).build().unwrap().history(None, 10).unwrap();
    let rotations = history.iter().filter(|record| record.kind() == ActionKind::Rotate);
    assert_eq!(Vec::from_iter(rotations.map(|record| record.channel.as_deref())), [Some("ops")]);
}

#[test]
fn an_error_keeps_its_source() {
    let home = tempfile::tempdir().unwrap();
    let error =
        pollster::block_on(Logbook::new(home.path().join("gone")).list_sessions()).unwrap_err();
    let source = error.source().and_then(|source| source.downcast_ref::<io::Error>());
    assert_eq!(source.map(io::Error::kind), Some(io::ErrorKind::NotFound));
}
