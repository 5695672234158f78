use serde_json::{Value, json};
use warden_core::Timestamp;
use warden_tests::{HERMES_NEW, JSON, Scratch, json_in};

use crate::{Warden, text};

const PROJECT: &str = ".claude/projects/-home-dev-shop";
const PARENT: &str = "a1b80da1-f9e9-42b3-9270-4fd303a6e7c7";

impl Warden {
    fn overseen(&self, flags: &[&str]) -> Vec<String> {
        self.ok(&[&["oversee", "--once"], flags].concat());
        let status = json_in(&self.home.join("overseer/status.json"));
        let details = status["subagents"]["details"].as_array().unwrap();
        assert_eq!(status["subagents"]["count"], details.len());
        let line = |one: &Value| {
            format!(
                "{} {} {} {}",
                text(&one["runtime"]),
                text(&one["label"]),
                one["stale"],
                text(&one["status"])
            )
        };
        details.iter().map(line).collect()
    }
}

#[test]
fn each_subagent_of_claude_code_is_judged_by_its_own_progress() {
    let now = Timestamp::now().as_second();
    let warden = Warden { home: Scratch::empty().and_claude(), variables: Vec::new() }
        .with("NOW", &now.to_string());
    let line = |ago: i64, role: &str, content: Value| {
        let at = Timestamp::from_second(now - ago).unwrap();
        format!(
            "{}\n",
            json!({"type": role, "isSidechain": true, "timestamp": at, "message": {"role": role, "content": content}})
        )
    };
    let call =
        json!([{"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "make"}}]);
    for (name, ago) in [("a", 179), ("b", 180), ("c", 360), ("d", 720), ("e", 900), ("f", 7201)] {
        let work = if name == "e" { line(ago, "assistant", call.clone()) } else { String::new() };
        warden.home.write(
            format!("{PROJECT}/{PARENT}/subagents/agent-{name}.jsonl"),
            &(line(ago, "user", name.into()) + &work),
        );
    }
    assert_eq!(warden.overseen(&[]), [""; 0], "their parent's process has gone");

    let open = json!({"pid": std::process::id(), "sessionId": PARENT, "status": "busy"});
    warden.home.write(".claude/sessions/1.json", &open.to_string());
    warden.home.script("bin/say", "echo \"$1\" >>~/heard");
    let expected = ["a 0 active", "b 1 idle", "c 2 warning", "d 4 stuck", "e 5 warning"];
    assert_eq!(warden.overseen(&[]), expected.map(|rest| format!("standalone {rest}")));
    assert_eq!(
        warden.overseen(&["--interval", "6m", "--max-stale", "2", "--voice"])[3],
        "standalone d 2 stuck"
    );
    assert_eq!(
        warden.home.read("heard"),
        "Session warden. A subagent is stuck: d\nSession warden. A subagent has gone quiet: e\n"
    );
}

#[test]
fn the_subagents_of_openclaw_and_hermes_are_covered() {
    let warden = Warden::at(JSON, "busy", 400);
    let store = ".openclaw/agents/beta/sessions/sessions.json";
    warden
        .home
        .write(store, &warden.home.read(store).replace("agent:beta:hang", "agent:beta:subagent:1"));
    assert_eq!(warden.overseen(&[]), ["openclaw agent:beta:subagent:1 2 warning"]);

    let warden = Warden { home: Scratch::empty().and_hermes(HERMES_NEW), variables: Vec::new() };
    let database = rusqlite::Connection::open(warden.home.join(".hermes-ada/state.db")).unwrap();
    let own = "session_id = (SELECT id FROM sessions WHERE source = 'subagent')";
    let began: f64 = database
        .query_row(&format!("SELECT min(timestamp) FROM messages WHERE {own}"), [], |row| {
            row.get(0)
        })
        .unwrap();
    warden.home.write(".hermes-ada/gateway.pid", &json!({"pid": std::process::id()}).to_string());
    let warden = warden.with("NOW", &(began as i64 + 800).to_string());
    // The gateway has to be older than the turn.
    let pid_file = std::fs::File::open(warden.home.join(".hermes-ada/gateway.pid")).unwrap();
    pid_file.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(warden.overseen(&[]), [""; 0]);
    database.execute(&format!("DELETE FROM messages WHERE {own} AND role != 'user'"), []).unwrap();
    let [line] = warden.overseen(&[]).try_into().unwrap();
    assert!(line.starts_with("hermes ") && line.ends_with(" 4 stuck"), "{line}");
}

#[test]
fn it_counts_changed_files_and_exits_after_two_empty_cycles() {
    let warden = Warden::at(JSON, "later", 0);
    for file in ["work/src/new.rs", "work/.git/index"] {
        warden.home.write(file, "");
    }
    warden.overseen(&["--workdir", "work"]);
    let status = || json_in(&warden.home.join("overseer/status.json"));
    assert_eq!(
        status()["filesystem"],
        json!({"workdir": "work", "changes_since_last": 1, "recent_files": ["src/new.rs"]})
    );
    assert_eq!(status()["gateway"]["health"]["alive"], false);

    assert_eq!(warden.ok(&["oversee", "--workdir", "work", "--interval", "1"]).lines().count(), 2);
    assert_eq!([&status()["cycle"], &status()["filesystem"]["changes_since_last"]], [2, 0]);
    warden.fails(&["oversee", "--workdir", "nowhere"], 1, &["nowhere", "cannot open"]);
    warden.fails(&["oversee", "--interval", "0"], 1, &["a second to a day"]);
}
