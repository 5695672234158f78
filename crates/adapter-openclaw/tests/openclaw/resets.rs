use adapter_openclaw::OpenClaw;
use serde_json::json;
use sha2::{Digest, Sha256};
use warden_core::{Activity, ErrorKind, Mark, Recovery, Reset, Result, Runtime};
use warden_host::process::Process;
use warden_tests::{JSON, SQLITE, Scratch, files_under, json_in};

use crate::{env, key, open, with_processes};

const STORE: &str = ".openclaw/agents/alpha/sessions/sessions.json";

async fn reset(runtime: &OpenClaw, chat: &str) -> Result<Reset> {
    let mark = runtime.read_state(&key(chat)).await?.mark;
    runtime.control().unwrap().reset(&key(chat), &mark).await
}

#[tokio::test]
async fn with_the_gateway_stopped_one_json_entry_is_reset_once() {
    let home = Scratch::with_openclaw(JSON, "later");
    home.write(
        STORE,
        &home
            .read(STORE)
            .replace("\"systemSent\"", "\"future\": 12345678901234567890.10, \"systemSent\""),
    );
    let runtime = open(&home);
    let chat = key("alpha:main");
    let mut before = json_in(&home.join(STORE));
    let control = runtime.control().unwrap();
    let mark = runtime.read_state(&chat).await.unwrap().mark;

    assert_eq!(
        control.reset(&chat, &Mark::new(&mark.generation, "earlier")).await.unwrap(),
        Reset::Moved
    );
    assert_eq!(control.reset(&chat, &mark).await.unwrap(), Reset::Done);
    assert_eq!(control.reset(&chat, &mark).await.unwrap(), Reset::AlreadyDone);

    let state = runtime.read_state(&chat).await.unwrap();
    assert_eq!(
        (state.activity, state.backend_session, state.context_estimate),
        (Activity::Fresh, None, Some(0))
    );
    let after = json_in(&home.join(STORE));
    assert_eq!(after[&chat.channel]["deliveryContext"], before[&chat.channel]["deliveryContext"]);
    before[&chat.channel] = after[&chat.channel].clone();
    assert_eq!(after, before);
    assert_eq!(
        home.read(STORE).matches("12345678901234567890.10").count(),
        before.as_object().unwrap().len()
    );
}

#[tokio::test]
async fn the_json_store_is_not_edited_under_a_gateway_that_is_starting() {
    let home = Scratch::with_openclaw(JSON, "later");
    let gateway = |name: &str, env| {
        let mut process = Process::default();
        process.name = name.into();
        process.env = env;
        process.identity.pid = 20;
        process.identity.start_ticks = 7;
        with_processes(&home, vec![process])
    };
    let lock = |start| {
        let lock = json!({"pid": 20, "startTime": start, "configPath": home.join(".openclaw/openclaw.json")});
        home.write("tmp/openclaw-0/gateway.ab.lock", &lock.to_string());
    };
    let before = home.read(STORE);
    let refused = reset(&gateway("openclaw", env(&home)), "alpha:main").await;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Unavailable);
    lock(7);
    assert!(reset(&gateway("node", env(&home)), "alpha:main").await.is_err());
    assert_eq!(home.read(STORE), before);

    lock(6);
    let of_another_profile = gateway("openclaw", env(&home).with("OPENCLAW_PROFILE", "work"));
    assert_eq!(reset(&of_another_profile, "alpha:main").await.unwrap(), Reset::Done);
}

#[tokio::test]
async fn with_the_gateway_stopped_sqlite_waits_and_the_command_is_not_run() {
    let home = Scratch::with_openclaw(SQLITE, "later");
    home.script("bin/openclaw", "touch \"$HOME/ran\"");
    let env = env(&home).with("PATH", home.join("bin").to_str().unwrap());
    let runtime = OpenClaw::with_processes(
        adapter_openclaw::Home::at(home.join(".openclaw"), &env),
        Vec::new(),
    );
    let before = files_under(home.path());
    let wake = Recovery::new("wake up", "tag", true);

    assert_eq!(reset(&runtime, "alpha:main").await.unwrap_err().kind(), ErrorKind::Unavailable);
    for (chat, kind) in [
        ("alpha:main", ErrorKind::Unavailable),
        ("ghost:main", ErrorKind::Refused),
        ("alpha:none", ErrorKind::NotFound),
    ] {
        assert_eq!(runtime.deliver_recovery(&key(chat), &wake).await.unwrap_err().kind(), kind);
    }
    assert!(files_under(home.path()) == before);
}

#[tokio::test]
async fn resets_of_many_chats_at_once_do_not_undo_each_other() {
    let home = Scratch::with_openclaw(JSON, "later");
    let chats: Vec<_> = (0..40).map(|number| format!("alpha:{number}")).collect();
    let entry = json!({"sessionId": "old", "status": "done", "updatedAt": 1});
    home.write(
        STORE,
        &chats
            .iter()
            .map(|chat| (key(chat).channel, entry.clone()))
            .collect::<serde_json::Value>()
            .to_string(),
    );
    let runtime = std::sync::Arc::new(open(&home));
    let reset_one = |chat: String| {
        let runtime = runtime.clone();
        async move { reset(&runtime, &chat).await.unwrap() }
    };
    let answers =
        chats.into_iter().map(reset_one).collect::<tokio::task::JoinSet<_>>().join_all().await;
    assert_eq!(answers, [Reset::Done; 40]);
    assert!(!home.read(STORE).contains("old"));
}

#[tokio::test]
async fn a_turn_that_timed_out_counts_as_stopped_only_if_we_stopped_that_turn() {
    let home = Scratch::with_openclaw(JSON, "later");
    let chat = key("alpha:main");
    let mut store = json_in(&home.join(STORE));
    store[&chat.channel]["status"] = "timeout".into();
    store[&chat.channel]["startedAt"] = 2000.into();
    home.write(STORE, &store.to_string());
    let slot = hex::encode(Sha256::digest(&chat.channel));
    for (turn, is_stopped) in [("1970-01-01T00:00:01Z", false), ("1970-01-01T00:00:02Z", true)] {
        let note = json!({"turn": turn}).to_string();
        home.write(format!(".openclaw/session-warden/chats/{slot}.stopped.json"), &note);
        let activity = open(&home).read_state(&chat).await.unwrap().activity;
        assert_eq!(activity == Activity::Aborted, is_stopped, "{activity:?}");
    }
}
