use std::collections::BTreeSet;

use serde_json::{Value, json};
use warden_core::{Activity, Cause, Cursor, EventKind, Liveness, Runtime, Vitals};
use warden_host::process::Process;
use warden_tests::{JSON, SQLITE, Scratch, fixture, json_in};

use crate::{events, key, open, sql, with_processes};

fn processes(captured: &Value, home: &Scratch) -> Vec<Process> {
    let process = |captured: &Value| {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut process = Process::default();
        process.identity.pid = captured["pid"].as_u64().unwrap() as u32;
        process.identity.cmdline =
            captured["cmdline"].as_array().unwrap().iter().map(text).collect();
        let registered = home.join(format!(".claude/sessions/{}.json", process.identity.pid));
        if registered.exists() {
            process.identity.start_ticks =
                text(&json_in(&registered)["procStart"]).parse().unwrap();
        }
        process.name = text(&captured["comm"]);
        process.cwd = Some(home.join(text(&captured["cwd"]).trim_start_matches("/home/dev/")));
        process.env = captured["environ"]
            .as_object()
            .unwrap()
            .iter()
            .map(|(name, value)| (name, text(value)))
            .collect();
        process
    };
    captured.as_array().unwrap().iter().map(process).collect()
}

#[tokio::test]
async fn every_capture_reads_as_expected() {
    for (version, capture) in [(JSON, "busy"), (JSON, "later"), (SQLITE, "busy"), (SQLITE, "later")]
    {
        let file = |name| json_in(&fixture(&format!("openclaw/{version}/{capture}/{name}.json")));
        let home = Scratch::with_openclaw(version, capture);
        let expected = file("expected");
        let runtime = with_processes(&home, processes(&file("processes"), &home));
        let listing = runtime.list_sessions().await.unwrap();
        let history = runtime.history().unwrap();
        assert_eq!(listing.problems, []);

        let agents = |declared| {
            let states = listing.sessions.iter().filter(|state| state.declared == declared);
            json!(states.map(|state| &state.key.agent).collect::<BTreeSet<_>>())
        };
        assert_eq!(agents(true), expected["declared_agents"]);
        assert_eq!(agents(false), expected["undeclared_agents_on_disk"]);
        assert_eq!(listing.sessions.len(), expected["sessions"].as_array().unwrap().len());

        for (state, wanted) in listing.sessions.iter().zip(expected["sessions"].as_array().unwrap())
        {
            assert_eq!(&runtime.read_state(&state.key).await.unwrap(), state);
            let mut own = Vec::new();
            for source in
                history.sources_of(&state.key).unwrap().sources.iter().filter(|s| !s.restorable)
            {
                history.export(source, &mut own).unwrap();
            }
            let own =
                serde_json::Deserializer::from_slice(&own).into_iter::<Value>().map(Result::unwrap);
            let events = events(&runtime, &state.key);
            let count =
                |is: fn(&EventKind) -> bool| events.iter().filter(|event| is(&event.kind)).count();
            let (status, error) = match &state.activity {
                Activity::Fresh => (Value::Null, None),
                // A turn that ran with the gateway down leaves no status.
                Activity::Idle if state.key.channel.ends_with(":down") => (Value::Null, None),
                Activity::Idle => (json!("done"), None),
                Activity::Running => (json!("running"), None),
                Activity::Failed(failure) => {
                    (json!("failed"), Some(&failure.message).filter(|m| !m.is_empty()))
                }
                _ => (json!("killed"), None),
            };
            let found = json!({
                "agent": state.key.agent,
                "key": state.key.channel,
                "session_id": state.session_id,
                "status": status,
                "updated_at_ms": state.updated_at.as_millisecond(),
                "total_tokens": state.context_estimate,
                "context_tokens": state.context_window,
                "compaction_count": state.compactions,
                "model": state.model,
                "cli_session_id": state.backend_session,
                "last_run_error": error,
                "user_messages": count(|kind| matches!(kind, EventKind::Prompt(_))),
                "assistant_messages": own.filter(|record| record["message"]["role"] == "assistant").count(),
                "tool_results": count(|kind| matches!(kind, EventKind::ToolResult(_))),
                "cli_pid": if let Liveness::Alive(pid) = state.process { Some(pid) } else { None },
            });
            assert_eq!(&found, wanted, "{version} {capture}");
        }
    }
}

#[tokio::test]
async fn a_process_is_gone_only_if_none_could_be_the_chats() {
    let home = Scratch::with_openclaw(SQLITE, "busy");
    let mut running = processes(&json_in(&fixture("openclaw/2026.9.6/busy/processes.json")), &home);
    let liveness = async |running: &[Process], chat| {
        with_processes(&home, running.to_vec()).read_state(&key(chat)).await.unwrap().process
    };
    assert_eq!(liveness(&[], "beta:hang").await, Liveness::NotExpected);
    assert_eq!(liveness(&[], "alpha:hangfresh").await, Liveness::Unknown);
    running.retain(|process| process.identity.pid != 1109);
    assert_eq!(liveness(&running, "alpha:discord:channel:1001").await, Liveness::Unknown);
    running.retain(|process| process.identity.pid == 977);
    assert_eq!(liveness(&running, "alpha:discord:channel:1001").await, Liveness::Gone);
}

#[test]
fn the_cause_of_an_unbound_failure_is_found_in_that_chats_claude_transcript() {
    let home = Scratch::with_openclaw(JSON, "busy");
    let runtime = open(&home);
    let mut vitals = Vitals::default();
    events(&runtime, &key("alpha:fail")).iter().for_each(|event| vitals.add(event));
    assert_eq!(vitals.error_of_last_turn().map(|error| error.cause), Some(Cause::Unknown));
    assert!(vitals.error_of_last_turn().unwrap().message.contains("scripted failure"));

    let sources = runtime.history().unwrap().sources().unwrap().sources;
    assert_eq!(
        sources.iter().map(|source| &source.path).collect::<BTreeSet<_>>().len(),
        sources.len()
    );
}

#[test]
fn a_compressed_row_is_read_and_a_cursor_gives_only_new_rows() {
    let home = Scratch::with_openclaw(SQLITE, "later");
    let history = open(&home).history().unwrap();
    let source = &history.sources_of(&key("beta:tools")).unwrap().sources[0];
    let mut events = Vec::new();
    let cursor = history.read(source, &Cursor::default(), &mut events).unwrap();
    assert!(
        events
            .iter()
            .any(|event| matches!(&event.kind, EventKind::Reply(reply) if reply.text.len() > 1024))
    );

    let before = events.len();
    let id = "6730febc-0ad3-4f76-8304-f601beddf657";
    let add = |seq, event| {
        sql(
            &home,
            "beta",
            &format!(
                "REPLACE INTO transcript_events VALUES ('{id}', {seq}, '{event}', 0, NULL, NULL, NULL)"
            ),
        )
    };
    add(90, r#"{"type":"message","message":{"role":"user","content":"slipped in"}}"#);
    add(91, r#"{"type":"reset","reason":"reset"}"#);
    add(92, r#"{"type":"message","message":{"role":"user","content":"of the next generation"}}"#);
    let cursor = history.read(source, &cursor, &mut events).unwrap();
    assert_eq!(history.read(source, &cursor, &mut events).unwrap(), cursor);
    assert_eq!(events.len(), before + 1);

    add(90, r#"{"type":"custom"}"#);
    history.read(source, &cursor, &mut events).unwrap();
    assert_eq!(events.len(), before, "a rewritten transcript is read afresh");
}

#[test]
fn a_transcript_that_could_be_another_chats_gives_only_its_errors() {
    let home = Scratch::with_openclaw(JSON, "busy");
    let is_its_own = |chat, processes| {
        let history = with_processes(&home, processes).history().unwrap();
        let sources = history.sources_of(&key(chat)).unwrap().sources;
        history.export(&sources[1], &mut Vec::new()).is_ok()
    };
    assert!(is_its_own("alpha:fail", vec![]), "the turns beside it have other words");
    let rival = ".openclaw/agents/alpha/sessions/e573558e-3500-48fb-ac57-930c4ac22188.jsonl";
    let words = home.read(rival);
    home.write(rival, &words.replace("LAB_HANG h1", "LAB_FAIL f2"));
    assert!(!is_its_own("alpha:fail", vec![]), "another began at about that time, with its words");

    home.write(rival, &words);
    let rival = ".openclaw/agents/alpha/sessions/13b8b019-8c4c-4736-8976-19dae363218f.jsonl";
    home.write(rival, &home.read(rival).replace("LAB_HANG h2", "LAB_HANG h1"));
    assert!(!is_its_own("alpha:hangfresh", vec![]));
    let sources =
        open(&home).history().unwrap().sources_of(&key("alpha:hangfresh")).unwrap().sources;
    let session = sources[1].path.as_ref().unwrap().file_stem().unwrap().to_str().unwrap();
    let mut child = Process::default();
    child.name = "claude".into();
    child.identity.cmdline = vec!["--session-id".into(), session.into()];
    child.cwd = Some(home.join(".openclaw/workspace-alpha"));
    child.env = [("OPENCLAW_MCP_SESSION_KEY", "agent:alpha:hangfresh")].into_iter().collect();
    assert!(is_its_own("alpha:hangfresh", vec![child]), "its process says whose it is");
}

#[test]
fn a_turn_in_the_bound_session_adopts_no_other_transcript_with_its_words() {
    let home = Scratch::with_openclaw(JSON, "busy");
    let chat = key("alpha:discord:channel:1001");
    let store = ".openclaw/agents/alpha/sessions/sessions.json";
    home.write(
        store,
        &json!({&chat.channel: json_in(&home.join(store))[&chat.channel]}).to_string(),
    );
    let project = ".claude/projects/-home-dev--openclaw-workspace-alpha";
    let same_words = json!({"type": "user", "timestamp": "2026-12-25T09:55:40Z", "message": {"content": "LAB_HANG h2"}});
    home.write(format!("{project}/other.jsonl"), &same_words.to_string());
    let has_other = || {
        let sources = open(&home).history().unwrap().sources_of(&chat).unwrap().sources;
        sources.iter().any(|source| source.name.ends_with("other.jsonl"))
    };
    assert!(!has_other());
    home.write(format!("{project}/a54a0eab-0aa3-452a-bda6-38e81519eb68.jsonl"), "");
    assert!(has_other(), "a turn that left nothing in the bound transcript began another");
}

#[test]
fn a_stopped_turn_and_a_wordless_one_both_end() {
    let home = Scratch::with_openclaw(JSON, "later");
    let kinds = || {
        events(&open(&home), &key("beta:hang"))
            .into_iter()
            .map(|event| event.kind)
            .collect::<Vec<_>>()
    };
    assert!(kinds().contains(&EventKind::Interrupted));
    let file = ".openclaw/agents/beta/sessions/08fcfea0-fff8-4aa3-9fda-79cba581c642.jsonl";
    home.write(file, &home.read(file).replace("\"aborted\"", "\"stop\""));
    assert!(kinds().contains(&EventKind::Reply(warden_core::Reply::new("", true))));
}

#[tokio::test]
async fn a_turn_that_the_store_does_not_show_is_seen_in_claudes_registry() {
    let unmark = "json_remove(entry_json, '$.status', '$.startedAt')";
    for version in [JSON, SQLITE] {
        let home = Scratch::with_openclaw(version, "busy");
        let running = processes(
            &json_in(&fixture(&format!("openclaw/{version}/busy/processes.json"))),
            &home,
        );
        let here = warden_extract::claude::project_folder(
            home.join(".openclaw/workspace-alpha").to_str().unwrap(),
        );
        let project = |name: &str| home.join(".claude/projects").join(name);
        std::fs::rename(project("-home-dev--openclaw-workspace-alpha"), project(&here)).unwrap();
        if version == JSON {
            let store = ".openclaw/agents/alpha/sessions/sessions.json";
            home.write(store, &home.read(store).replace("\"running\"", "\"done\""));
        } else {
            sql(&home, "alpha", &format!("UPDATE session_nodes SET entry_json = {unmark}"));
        }
        let at_work = async |processes| {
            let chats = with_processes(&home, processes).list_sessions().await.unwrap().sessions;
            let chats = chats.into_iter().filter(|chat| {
                chat.key.agent == "alpha" && chat.activity == warden_core::Activity::Running
            });
            chats.map(|chat| chat.key.channel).collect::<Vec<_>>()
        };
        assert_eq!(
            at_work(running).await,
            ["agent:alpha:discord:channel:1001", "agent:alpha:hangfresh"],
            "{version}"
        );
        assert_eq!(at_work(Vec::new()).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_failed_chat_that_has_just_taken_a_message_has_not_failed_again() {
    let home = Scratch::with_openclaw(JSON, "later");
    let chat = key("alpha:main");
    let now = warden_core::Timestamp::now().as_millisecond();
    let is_running = async |taken_ago: i64| {
        let entry = serde_json::json!({"sessionId": "one", "status": "failed", "updatedAt": now,
            "endedAt": now - 60_000, "lastInteractionAt": now - taken_ago});
        let store = serde_json::json!({&chat.channel: entry});
        home.write(".openclaw/agents/alpha/sessions/sessions.json", &store.to_string());
        open(&home).read_state(&chat).await.unwrap().activity == warden_core::Activity::Running
    };
    assert!(is_running(0).await);
    assert!(!is_running(30_000).await && !is_running(61_000).await);
}
