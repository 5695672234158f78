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
    assert_eq!(
        dialogue(&events(&runtime, &dm())).pop().unwrap(),
        "Use TOKEN=made-up-secret-123 now"
    );
    assert_eq!(state(&open(&home), &dm()).await.process, Liveness::Gone);

    call(&runtime, "post_tool_call", &id, json!({}));
    assert!(state(&runtime, &dm()).await.turn_changed_at > running.turn_changed_at);
    call(&runtime, "on_session_end", &id, json!({"completed": true}));
    assert_eq!(state(&runtime, &dm()).await.activity, Activity::Running, "that was a review's end");

    // A turn that is stopped while it waits to retry calls no hook and logs nothing.
    let now = warden_core::Timestamp::now().as_second() + 1;
    sql(
        &home,
        &format!(
            "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('{id}', 'user', 'Use', {now})"
        ),
    );
    assert_eq!(state(&runtime, &dm()).await.activity, Activity::Aborted);
}

#[tokio::test]
async fn a_background_review_is_no_turn_of_the_chat() {
    for version in [NEW, OLD] {
        let home = capture(version);
        let runtime = open(&home);
        publish(&runtime, Slot::Current, "Handoff");
        let before = state(&runtime, &dm()).await;
        let review =
            json!({"user_message": "Review the conversation above and update two things:"});
        assert_eq!(
            call(&runtime, "pre_llm_call", before.session_id.as_ref().unwrap(), review),
            None
        );
        assert_eq!(state(&runtime, &dm()).await, before);
    }
    let home = capture(NEW);
    set_time(&home, "gateway.pid", 1);
    let runtime = with_gateway(&home, 0);
    let id = state(&runtime, &dm()).await.session_id.unwrap();
    call(&runtime, "pre_llm_call", &id, json!({"turn_id": "own"}));
    let now = warden_core::Timestamp::now().as_microsecond() as f64 / 1e6;
    sql(
        &home,
        &format!(
            "INSERT INTO messages (session_id, role, content, timestamp) VALUES ('{id}', 'user', 'Hi', {now})"
        ),
    );
    for (turn, activity) in [("review", Activity::Running), ("own", Activity::Aborted)] {
        call(&runtime, "on_session_end", &id, json!({"turn_id": turn, "interrupted": true}));
        assert_eq!(state(&runtime, &dm()).await.activity, activity);
    }
}

#[tokio::test]
async fn a_new_right_after_our_reset_is_a_generation_of_its_own() {
    for version in [NEW, OLD] {
        let home = capture(version);
        let runtime = open(&home);
        runtime.reset(&dm(), &state(&runtime, &dm()).await.mark).await.unwrap();
        let ours = state(&runtime, &dm()).await.mark.generation;
        start_next_session(&home, version, "asked-for");
        call(&runtime, "on_session_reset", "asked-for", json!({}));
        let after = state(&runtime, &dm()).await;
        assert_eq!((after.began, after.mark.generation == ours), (Began::ByPerson, false));
    }
}

#[tokio::test]
async fn a_reset_after_an_overflow_is_hermess_own_where_the_hook_saw_no_new() {
    let home = capture(NEW);
    start_next_session(&home, NEW, "overflowed");
    edit_routes(&home, |routes| routes[dm().channel]["is_fresh_reset"] = true.into());
    let runtime = with_gateway(&home, 0);
    assert_eq!(state(&runtime, &dm()).await.began, Began::ByPerson);
    runtime.wiring().unwrap().install(false).unwrap();
    set_time(&home, "session-warden/installed", 0);
    assert_eq!(state(&runtime, &dm()).await.began, Began::ByRuntime);
}

#[test]
fn a_resumed_or_branched_conversation_is_the_chats_own_and_gets_no_other_ones_handoff() {
    let home = capture(OLD);
    let runtime = open(&home);
    let child = "20261225_100106_1c13eb";
    publish(&runtime, Slot::Current, "Handoff");
    publish(&runtime, Slot::Standby, "Synced");
    edit_routes(&home, |routes| routes[dm().channel]["session_id"] = child.into());
    assert_eq!(call(&runtime, "pre_llm_call", child, json!({"user_message": "Go on"})), None);
    assert_eq!(dialogue(&events(&runtime, &dm())), ["Report the free", "OK, the answer", "Go on"]);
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
