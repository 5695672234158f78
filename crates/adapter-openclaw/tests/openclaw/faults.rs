use warden_core::Runtime;
use warden_tests::{JSON, SQLITE, Scratch, files_under};

use crate::{key, open, sql};

/// The one problem's message, after checking that it names `file` and that `beta` is still read.
async fn problem(home: &Scratch, file: &str) -> String {
    let before = files_under(home.path());
    let listing = open(home).list_sessions().await.unwrap();
    assert!(files_under(home.path()) == before);
    assert!(listing.sessions.iter().any(|state| state.key.agent == "beta" && state.declared));
    assert_eq!(listing.problems[0].path, Some(home.join(".openclaw").join(file)));
    listing.problems[0].message.clone()
}

#[tokio::test]
async fn a_bad_json_store_is_named_and_hides_no_other_agent() {
    let file = "agents/alpha/sessions/sessions.json";
    for (content, cause) in [
        ("", "EOF"),
        (r#"{"agent:alpha:main": {"upd"#, "line 1"),
        ("[]", "not a JSON object"),
        (r#"{"version": 2, "sessions": []}"#, "not an object"),
        (r#"{"agent:alpha:main": {"renamed": 1}}"#, "no usable updatedAt"),
        (r#"{"agent:alpha:main": {"updatedAt": 1e30}}"#, "no usable updatedAt"),
    ] {
        let home = Scratch::with_openclaw(JSON, "busy");
        home.write(format!(".openclaw/{file}"), content);
        let message = problem(&home, file).await;
        assert!(message.contains(cause) && message.contains("openclaw doctor"), "{message}");
    }
    let home = Scratch::with_openclaw(JSON, "busy");
    std::fs::remove_file(home.join(".openclaw").join(file)).unwrap();
    assert!(problem(&home, file).await.contains("it is missing"));
}

#[tokio::test]
async fn a_bad_database_is_named_and_hides_no_other_agent() {
    let file = "agents/alpha/agent/openclaw-agent.sqlite";
    for (damage, cause) in [
        ("ALTER TABLE session_nodes RENAME TO chats", "no table session_nodes"),
        ("ALTER TABLE session_nodes RENAME entry_json TO entry", "entry_json"),
        (
            "UPDATE session_nodes SET entry_json = '{' WHERE session_key = 'agent:alpha:main'",
            "agent:alpha:main",
        ),
    ] {
        let home = Scratch::with_openclaw(SQLITE, "busy");
        sql(&home, "alpha", damage);
        assert!(problem(&home, file).await.contains(cause));
    }
    let home = Scratch::with_openclaw(SQLITE, "busy");
    home.write(format!(".openclaw/{file}"), &"not a database ".repeat(100));
    assert!(problem(&home, file).await.contains("Restore it"));
}

#[tokio::test]
async fn a_bad_config_is_named_and_stops_action_unless_a_good_copy_is_left() {
    for (content, cause) in [
        ("{\n  a: 1\n  b: 2}", "line 2"),
        ("", "not a JSON object"),
        ("{$include: 'openclaw.json'}", "circular"),
        ("{agents: {$include: 'gone.json5'}}", "gone.json5"),
        ("{agents: {list: 'alpha'}}", "agents.list"),
        (&"[".repeat(100_000), "JSON5"),
    ] {
        let home = Scratch::with_openclaw(JSON, "later");
        let good = home.read(".openclaw/openclaw.json");
        home.write(".openclaw/openclaw.json", content);
        let message = problem(&home, "openclaw.json").await;
        assert!(message.contains(cause), "{message}");
        assert!(open(&home).wiring().unwrap().install(false).is_err());
        assert!(open(&home).memory().unwrap().layout(&key("beta:main")).is_err());

        home.write(".openclaw/openclaw.json.last-good", &good);
        assert!(open(&home).memory().unwrap().layout(&key("beta:main")).is_ok());
        assert!(!open(&home).read_state(&key("ghost:main")).await.unwrap().declared);
    }
}
