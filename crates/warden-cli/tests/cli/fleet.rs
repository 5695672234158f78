use std::process::Stdio;

use serde_json::{Value, json};
use warden_tests::{JSON, SQLITE, files_under};

use crate::Warden;
use crate::daemon::until;

const TRANSCRIPT: &str = ".claude/projects/-home-dev--openclaw-workspace-alpha/a9ddb414-8e89-4a5b-95f6-ebc45268ed55.jsonl";

fn brief(entries: &Value, fields: [&str; 2]) -> Vec<String> {
    let line = |entry: &Value| {
        ["channel", fields[0], fields[1]]
            .map(|field| entry[field].as_str().unwrap_or("-"))
            .join(" ")
    };
    entries.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn status_has_the_shape_of_the_bash_tool() {
    let status = Warden::at(SQLITE, "later", 0).with("MAX_TOKENS", "9000").json(&["status"]);
    assert_eq!(status["summary"], json!({"total": 11, "healthy": 8, "warning": 1, "critical": 2}));
    assert_eq!(
        (&status["problems"], &status["undeclared"], &status["lastScan"]),
        (&json!([]), &json!(["ghost"]), &Value::Null)
    );
    let alpha = &status["agents"][0];
    assert_eq!((&alpha["agent"], &alpha["runtime"]), (&json!("alpha"), &json!("openclaw")));
    let expected = json!({"channel": "agent:alpha:main", "status": "done", "health": "HEALTHY", "level": "GREEN",
        "tokens": 3500, "turns": 2, "compactions": 0, "updatedAt": 1_798_192_754_046_u64,
        "cliSessionId": "b732cdbb-142b-4412-9a4b-094e84666abc"});
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(field, value)| assert_eq!(&alpha["sessions"][5][field], value));
    assert_eq!(alpha["sessions"][4]["status"], "active");
}

#[test]
fn a_dry_run_gives_the_same_verdicts_on_both_stores_and_changes_nothing() {
    for version in [JSON, SQLITE] {
        let warden = Warden::at(version, "busy", 2000);
        warden.ok(&["config", "set", "agents.beta.max_turns", "1"]);
        let before = files_under(warden.home.path());
        assert_eq!(
            brief(&warden.json(&["scan", "--dry-run"])["actions"], ["action", "reason"]),
            [
                "agent:alpha:discord:channel:1001 rotate zombie",
                "agent:alpha:fail wake unexplained",
                "agent:alpha:hangfresh abort stall",
                "agent:beta:fail wake unexplained",
                "agent:beta:hang abort stall",
                "agent:beta:main rotate turns",
            ]
        );
        assert!(warden.ok(&["rotate", "alpha", "main", "-n"]).starts_with("Would rotate"));
        warden.ok(&["status"]);
        assert!(files_under(warden.home.path()) == before);
    }
}

#[test]
fn a_scan_rotates_once_says_nothing_and_keeps_a_record() {
    let warden = Warden::at(JSON, "later", 100).with_broken_chats();
    assert_eq!(warden.ok(&["scan"]) + &warden.ok(&["scan"]), "");
    let mut history = brief(&warden.json(&["history"])["history"], ["action", "reason"]);
    history.sort();
    assert_eq!(
        history,
        ["agent:alpha:discord:channel:1001 rotate failed", "agent:alpha:fail rotate failed"]
    );
    assert!(
        warden
            .ok(&["logs"])
            .contains("+00:00] ROTATE complete agent=alpha channel=agent:alpha:fail ")
    );
    assert_eq!(warden.ok(&["logs", "1"]).lines().count(), 1);
    let mode = std::os::unix::fs::MetadataExt::mode(
        &warden.home.join(".local/state/session-warden").metadata().unwrap(),
    );
    assert_eq!(mode & 0o777, 0o700);
}

#[test]
fn rotate_has_the_exit_codes_of_the_bash_tool() {
    let warden = Warden::at(JSON, "later", 0);
    warden.fails(&["rotate", "alpha", "nope"], 1, &["main (alpha: main)"]);
    warden.fails(&["rotate", "nobody", "main"], 1, &["no agent named nobody"]);
    warden.fails(&["rotate", "ghost", "main"], 1, &["not declared"]);
    warden.fails(&["rotate", "beta", "tools"], 2, &["mid-turn"]);
    warden.ok(&["rotate", "alpha", "agent:alpha:main", "tidying up"]);
    warden.fails(&["rotate", "alpha", "main"], 2, &["not rotated"]);
    assert!(warden.ok(&["history"]).contains("tidying up"));
    Warden::at(SQLITE, "later", 0).fails(&["rotate", "alpha", "main"], 2, &["waits", "gateway"]);
}

#[test]
fn restore_brings_back_the_same_bytes_and_overwrites_nothing() {
    let warden = Warden::at(JSON, "later", 0);
    let subagent = TRANSCRIPT.replace(".jsonl", "/subagents/agent-1.jsonl");
    warden.home.write(
        &subagent,
        "{\"type\":\"user\",\"isSidechain\":true,\"message\":{\"content\":\"go\"}}\n",
    );
    let original = warden.home.read(TRANSCRIPT);
    let archive = warden.json(&["rotate", "alpha", "main"])["detail"].as_str().unwrap().to_owned();
    assert!(warden.ok(&["restore", "1"]).starts_with("Already there"));

    warden.home.write(TRANSCRIPT, "other");
    warden.fails(&["restore", "1"], 1, &["in the way"]);
    std::fs::remove_dir_all(warden.home.join(".claude")).unwrap();
    assert!(
        warden
            .ok(&["restore", "1"])
            .contains("claude --resume a9ddb414-8e89-4a5b-95f6-ebc45268ed55")
    );
    assert!(warden.home.read(TRANSCRIPT) == original && warden.home.join(subagent).exists());

    let manifest = format!("{archive}/manifest.json");
    warden.home.write(
        &manifest,
        &warden.home.read(&manifest).replace("\"sha256\": \"", "\"sha256\": \"0"),
    );
    warden.fails(&["restore", &archive, "--to", "out"], 1, &["checksum"]);
    assert!(files_under(&warden.home.join("out")).is_empty());
    warden.fails(&["restore", "7"], 1, &["history"]);
}

#[test]
fn a_bad_store_or_transcript_is_named_and_the_rest_is_still_supervised() {
    for (file, remedy) in [
        (".openclaw/agents/alpha/sessions/sessions.json", "Restore it"),
        (TRANSCRIPT, "Repair the file"),
    ] {
        let warden = Warden::at(JSON, "later", 100).with("MAX_TURNS", "3");
        warden.home.write(file, "\0\0 garbage\n");
        let scan = warden.json(&["scan"]);
        let message = scan["problems"][0]["message"].as_str().unwrap();
        assert!(message.contains(file) && message.contains(remedy), "{message}");
        let actions = brief(&scan["actions"], ["reason", "outcome"]);
        assert!(actions.contains(&"agent:beta:main turns rotated".to_owned()), "{actions:?}");
        assert!(!actions.iter().any(|action| action.starts_with("agent:alpha:main")));
        assert_eq!(warden.home.read(file), "\0\0 garbage\n");
    }
}

#[test]
fn run_is_woken_by_a_file_event_and_stops_cleanly() {
    let warden = Warden::at(JSON, "later", 0)
        .with("POLL_SECONDS", "1h")
        .with("SAVE_FACTS", "no")
        .with("SCAN_AGENTS", "beta")
        .with("ACTIVE_THRESHOLD_SECS", "0");
    let mut daemon = warden.command(&["run"]).stderr(Stdio::null()).spawn().unwrap();
    until(|| warden.home.join(".local/state/session-warden/handoffs").exists());
    let beside = warden.json(&["scan"]);
    let store = ".openclaw/agents/beta/sessions/sessions.json";
    warden.home.write("next", &warden.home.read(store).replace("8426", "8426, \"numTurns\": 3000"));
    std::fs::rename(warden.home.join("next"), warden.home.join(store)).unwrap();
    until(|| warden.ok(&["logs"]).contains("ROTATE complete"));

    let pid = rustix::process::Pid::from_child(&daemon);
    rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
    assert_eq!(daemon.wait().unwrap().code(), Some(0));
    assert_eq!(beside["leftToOthers"], json!(["openclaw", "standalone"]));
    assert_eq!(
        brief(&warden.json(&["history"])["history"], ["action", "reason"]),
        ["agent:beta:tools rotate turns"]
    );
}

#[test]
fn a_profile_and_a_relocated_state_are_supervised() {
    for (folder, variable, id) in
        [(".openclaw-work", "", "openclaw:work"), ("moved", "OPENCLAW_STATE_DIR", "openclaw")]
    {
        let mut warden = Warden::at(JSON, "later", 0);
        std::fs::rename(warden.home.join(".openclaw"), warden.home.join(folder)).unwrap();
        warden
            .variables
            .extend((!variable.is_empty()).then(|| (variable.into(), format!("~/{folder}"))));
        warden.ok(&["rotate", "alpha", "main"]);
        assert_eq!(warden.json(&["history"])["history"][0]["runtime"], id);
    }
}
