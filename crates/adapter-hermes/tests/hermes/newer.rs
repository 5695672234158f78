//! What the releases after 0.19 store, as their source shows it.

use warden_core::{Reset, Slot};

use crate::*;

#[tokio::test]
async fn the_session_after_a_reset_is_no_subagent_of_the_one_before() {
    for (mark, is_subagent) in
        [("_reset_from", false), ("_branched_from", false), ("_delegate_from", true)]
    {
        let home = capture(NEW);
        let id = state(&open(&home), &dm()).await.session_id.unwrap();
        // A continuation inherits marks, so only one that names the parent counts.
        let config = serde_json::json!({"_reset_from": "an-older-one", mark: id});
        sql(
            &home,
            &format!(
                "INSERT INTO sessions (id, source, model_config, parent_session_id, started_at) VALUES ('later', 'irc', '{config}', '{id}', 2e9)"
            ),
        );
        let sources = open(&home).history().unwrap().sources_of(&dm()).unwrap().sources;
        assert_eq!(sources.iter().any(|source| source.id == "later"), is_subagent, "{mark}");
    }
}

#[tokio::test]
async fn a_profile_that_its_roots_gateway_serves_is_read_reset_and_shown_its_handoff() {
    let home = capture(NEW);
    let folder = ".hermes-ada/profiles/bea";
    std::fs::remove_file(home.join(".hermes-ada/sessions/sessions.json")).unwrap();
    home.write(format!("{folder}/config.yaml"), "");
    home.write(".hermes-ada/gateway_state.json", r#"{"served_profiles": ["default", "bea"]}"#);
    let own = home.join(folder).join("state.db");
    sql(
        &home,
        &format!(
            "UPDATE sessions SET session_key = replace(session_key, 'agent:main:', 'agent:bea:');
         UPDATE gateway_routing SET session_key = replace(session_key, 'agent:main:', 'agent:bea:');
         VACUUM INTO '{}'; PRAGMA foreign_keys = OFF; DELETE FROM sessions",
            own.display()
        ),
    );
    rusqlite::Connection::open(own).unwrap().execute_batch("DELETE FROM gateway_routing").unwrap();
    let root = open(&home);
    let profile = Hermes::new(Home::at(home.join(folder), &env(&home)));
    assert_eq!(root.list_sessions().await.unwrap().sessions, []);
    root.wiring().unwrap().install(false).unwrap();

    let chat = SessionKey::new("bea", "agent:bea:irc:dm:sam");
    let before = state(&profile, &chat).await;
    assert!(before.context_tokens > Some(0) && profile.gateway().is_none());
    assert!(profile.memory().unwrap().layout(&chat).unwrap().hooked);
    profile.memory().unwrap().publish(&chat, Slot::Current, Some("The handoff")).unwrap();
    let turn = serde_json::json!({"hook_event_name": "pre_llm_call", "session_id": before.session_id, "extra": {"turn_id": "t1"}});
    let answers = [&root, &profile].map(|hermes| hermes.answer_hook(turn.to_string().as_bytes()));
    assert_eq!(answers, [r#"{"context":"The handoff"}"#, "{}"]);

    let mark = state(&profile, &chat).await.mark;
    assert_eq!(profile.control().unwrap().reset(&chat, &mark).await.unwrap(), Reset::Done);
    assert_eq!(state(&profile, &chat).await.activity, warden_core::Activity::Fresh);
}
