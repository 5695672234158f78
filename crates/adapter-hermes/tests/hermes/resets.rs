use std::os::unix::fs::MetadataExt;

use rusqlite::config::DbConfig;
use warden_core::{Activity, Control, ErrorKind, Reset};

use crate::*;

async fn reset(runtime: &Hermes) -> warden_core::Result<Reset> {
    runtime.reset(&dm(), &state(runtime, &dm()).await.mark).await
}

fn count(home: &Scratch, sql: &str) -> i64 {
    rusqlite::Connection::open(home.join(DB)).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn the_generation_changes_at_the_reset_and_not_at_the_next_message() {
    for version in [NEW, OLD] {
        let home = capture(version);
        let runtime = open(&home);
        assert_eq!(reset(&runtime).await.unwrap(), Reset::Done);
        let waiting = state(&runtime, &dm()).await;
        assert_eq!((waiting.activity, waiting.context_tokens), (Activity::Fresh, None));
        start_next_session(&home, version, "next");
        assert_eq!(state(&runtime, &dm()).await.mark.generation, waiting.mark.generation);
        start_next_session(&home, version, "after-a-new");
        assert_ne!(state(&runtime, &dm()).await.mark.generation, waiting.mark.generation);
    }
}

#[tokio::test]
async fn sessions_that_the_gateway_would_adopt_are_ended_too_and_no_others() {
    let home = capture(NEW);
    sql(&home, "UPDATE sessions SET end_reason = 'agent_close' WHERE end_reason = 'session_reset'");
    reset(&open(&home)).await.unwrap();
    assert_eq!(
        count(
            &home,
            "SELECT count(*) FROM sessions WHERE end_reason = 'session_reset' AND chat_id = 'sam'"
        ),
        2
    );
    assert_eq!(count(&home, "SELECT count(*) FROM sessions WHERE ended_at IS NULL"), 2);
    start_next_session(&home, NEW, "next");
    assert_eq!(state(&open(&home), &dm()).await.mark.generation, "after 20261225_095808_12bef381");
}

/// A process loses its locks when it closes any handle on the file, and then seems to be gone.
#[tokio::test]
async fn a_write_ahead_log_survives_even_if_its_owner_holds_no_lock() {
    let home = capture(NEW);
    let gateway = rusqlite::Connection::open(home.join(DB)).unwrap();
    gateway.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    gateway
        .execute_batch("UPDATE sessions SET title = 'only in the log' WHERE source = 'cli'")
        .unwrap();
    drop(gateway);
    let log = || std::fs::metadata(home.join(format!("{DB}-wal"))).unwrap();
    let before = log();
    let main_file = std::fs::read(home.join(DB)).unwrap();

    assert_eq!(reset(&open(&home)).await.unwrap(), Reset::Done);
    assert!(log().ino() == before.ino() && log().len() > before.len());
    assert!(std::fs::read(home.join(DB)).unwrap() == main_file);
    assert_eq!(count(&home, "SELECT count(*) FROM sessions WHERE title = 'only in the log'"), 1);
}

#[tokio::test]
async fn a_turn_that_no_row_shows_yet_holds_the_reset_up() {
    let home = capture(NEW);
    set_time(&home, "gateway.pid", 1_798_192_680);
    let path = ".hermes-ada/gateway_state.json";
    let one_active = home.read(path);
    home.write(path, &one_active.replace("\"active_agents\":1", "\"active_agents\":2"));
    assert_eq!(reset(&with_gateway(&home, 0)).await.unwrap_err().kind(), ErrorKind::Busy);
    set_time(&home, "gateway_state.json", 1);
    assert_eq!(reset(&with_gateway(&home, 0)).await.unwrap(), Reset::Done);
}

#[tokio::test]
async fn the_older_gateway_is_never_stopped_on_a_guess() {
    let home = capture(OLD);
    let routes = home.read(".hermes-ada/sessions/sessions.json");
    let refusal = async || reset(&with_gateway(&home, 0)).await.unwrap_err().to_string();
    assert!(refusal().await.contains("install hermes"));
    open(&home).wiring().unwrap().install(false).unwrap();
    set_time(&home, "gateway.pid", 1);
    assert!(refusal().await.contains("restart the gateway"));
    set_time(&home, "session-warden/installed", 0);
    assert!(refusal().await.contains("no systemctl"));

    home.script("bin/systemctl", "echo \"$2\" >>\"$HOME/calls\"; echo 99999");
    assert!(refusal().await.contains("runs Hermes's gateway: hermes-ada-gateway"));
    let mut gateway = Process::default();
    (gateway.identity.pid, gateway.identity.start_ticks) = recorded_gateway(&home);
    let named = Home::at(home.join(".hermes-ada"), &env(&home)).with_unit("of-another-agent");
    let error = reset(&Hermes::with_processes(named, vec![gateway.clone()])).await.unwrap_err();
    assert!(error.to_string().contains("runs Hermes's gateway: of-another-agent"), "{error}");

    home.write(".hermes-ada/processes.json", &format!(r#"[{{"pid": {}}}]"#, gateway.identity.pid));
    assert!(refusal().await.contains("background process"));
    sql(&home, "INSERT INTO sessions (id, source, started_at) VALUES ('job', 'cron', 5)");
    assert!(refusal().await.contains("scheduled job"));
    assert!(home.read("calls").lines().all(|verb| verb == "show"));
    assert_eq!(home.read(".hermes-ada/sessions/sessions.json"), routes);
}

#[tokio::test]
async fn a_restart_uses_the_unit_that_was_named() {
    let home = capture(NEW);
    home.script("bin/systemctl", "echo \"$*\" >\"$HOME/calls\"; echo 'No such unit' >&2; exit 5");
    let named = Home::at(home.join(".hermes-ada"), &env(&home)).with_unit("bot@{agent}.service");
    let error = Hermes::with_processes(named, Vec::new()).restart_gateway().await.unwrap_err();
    assert!(error.to_string().contains("No such unit"), "{error}");
    assert_eq!(home.read("calls"), "--user restart bot@ada.service\n");
}

#[tokio::test]
async fn a_pending_subagent_holds_the_reset_up_and_a_pinned_topic_rules_it_out() {
    let home = capture(NEW);
    set_time(&home, "gateway.pid", 1);
    sql(
        &home,
        &format!(
            "UPDATE async_delegations SET origin_session = '{}', completed_at = NULL",
            dm().channel
        ),
    );
    assert!(reset(&with_gateway(&home, 0)).await.unwrap_err().to_string().contains("subagent"));
    sql(
        &home,
        &format!(
            "CREATE TABLE telegram_dm_topic_bindings AS SELECT '{}' AS session_key",
            dm().channel
        ),
    );
    assert!(reset(&open(&home)).await.unwrap_err().to_string().contains("Send /new in the topic"));
}

#[tokio::test]
async fn a_chat_outlasts_its_route_and_its_model_lasts_as_long_as_the_gateway() {
    let home = capture(NEW);
    set_time(&home, "gateway.pid", 1);
    edit_routes(&home, |routes| routes[dm().channel]["model_override"]["model"] = "own".into());
    let runtime = with_gateway(&home, 0);
    reset(&runtime).await.unwrap();
    let retired = state(&runtime, &dm()).await;
    edit_routes(&home, |routes| drop(routes.as_object_mut().unwrap().remove(&dm().channel)));
    assert_eq!(state(&runtime, &dm()).await, retired);

    start_next_session(&home, NEW, "next");
    assert_eq!(state(&runtime, &dm()).await.model_override.as_deref(), Some("own"));
    assert_eq!(state(&open(&home), &dm()).await.model_override, None);
}
