use serde_json::{Value, json};
use warden_core::{Activity, Began, Control, Liveness, Slot};

use crate::*;

fn call(runtime: &Hermes, event: &str, session: &str, extra: Value) -> Option<String> {
    let payload = json!({"hook_event_name": event, "session_id": session, "extra": extra});
    let answer: Value =
        serde_json::from_str(&runtime.answer_hook(payload.to_string().as_bytes())).unwrap();
    answer["context"].as_str().map(Into::into)
}

fn first_turn(runtime: &Hermes, session: &str) -> Option<String> {
    call(runtime, "pre_llm_call", session, json!({"is_first_turn": true, "user_message": "Hi"}))
}

fn publish(runtime: &Hermes, slot: Slot, text: &str) {
    runtime.memory().unwrap().publish(&dm(), slot, Some(text)).unwrap();
}

#[tokio::test]
async fn a_handoff_goes_to_its_own_chat_alone_and_once() {
    for version in [NEW, OLD] {
        let home = capture(version);
        let runtime = open(&home);
        publish(&runtime, Slot::Standby, "Synced");
        publish(&runtime, Slot::Current, "Handoff\n");
        runtime.reset(&dm(), &state(&runtime, &dm()).await.mark).await.unwrap();
        start_next_session(&home, version, "next");
        sql(
            &home,
            "INSERT INTO sessions (id, source, parent_session_id, started_at) VALUES ('child', 'irc', 'next', 9)",
        );
        assert_eq!(first_turn(&runtime, "next").as_deref(), Some("Handoff\n"));
        for other in [&*state(&runtime, &group()).await.session_id.unwrap(), "child", "unknown", ""]
        {
            assert_eq!(first_turn(&runtime, other), None, "{other}");
        }
        let kept =
            json!({"conversation_history": [{"content": "Hi", "api_content": "Hi\n\nHandoff"}]});
        assert_eq!(call(&runtime, "pre_llm_call", "next", kept), None);
    }
}

#[tokio::test]
async fn a_timed_reset_brings_in_the_standby_and_a_persons_ends_all() {
    for version in [NEW, OLD] {
        let home = capture(version);
        let runtime = open(&home);
        publish(&runtime, Slot::Standby, "Synced");
        assert_eq!(first_turn(&runtime, &state(&runtime, &dm()).await.session_id.unwrap()), None);
        start_next_session(&home, version, "timed");
        assert_eq!(first_turn(&runtime, "timed").as_deref(), Some("Synced"));
        assert_eq!(state(&runtime, &dm()).await.began, Began::ByRuntime);

        start_next_session(&home, version, "asked-for");
        call(&runtime, "on_session_reset", "asked-for", json!({}));
        assert_eq!(first_turn(&runtime, "asked-for"), None);
        assert_eq!(state(&runtime, &dm()).await.began, Began::ByPerson);
    }
}

#[tokio::test]
async fn on_the_older_hermes_only_the_hook_knows_of_a_turn() {
    let home = capture(OLD);
    set_time(&home, "gateway.pid", 1);
    let runtime = with_gateway(&home, 0);
    let idle = state(&runtime, &dm()).await;
    let id = idle.session_id.unwrap();
    call(
        &runtime,
        "pre_llm_call",
        &id,
        json!({"user_message": "Use TOKEN=made-up-secret-123 now"}),
    );
    let running = state(&runtime, &dm()).await;
    assert_eq!((&running.activity, running.mark == idle.mark), (&Activity::Running, false));
    assert_eq!(dialogue(&events(&runtime, &dm())).pop().unwrap(), "Use TOKEN=[REDACTED] now");
    assert_eq!(state(&open(&home), &dm()).await.process, Liveness::Gone);

    call(&runtime, "post_tool_call", &id, json!({}));
    assert!(state(&runtime, &dm()).await.turn_changed_at > running.turn_changed_at);
    call(&runtime, "on_session_end", &id, json!({"completed": true}));
    assert_eq!(state(&runtime, &dm()).await.activity, Activity::Idle);
}

#[test]
fn the_hook_lets_the_turn_go_ahead_whatever_is_wrong() {
    let home = capture(NEW);
    let runtime = open(&home);
    for payload in [&b""[..], b"[]", b"{\"session_id\": 7}", b"\xff"] {
        assert_eq!(runtime.answer_hook(payload), "{}");
    }
    home.write(DB, "not a database");
    assert_eq!(first_turn(&runtime, "20261225_095808_12bef381"), None);
}
