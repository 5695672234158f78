//! The adapter against transcripts of the real Claude Code.
#![allow(clippy::unwrap_used)]

use adapter_standalone::Standalone;
use serde_json::{Value, json};
use warden_core::testing::conformance;
use warden_core::*;
use warden_host::process::Process;
use warden_memory::{Ending, Handoff, Observed};
use warden_tests::{SQLITE, Scratch, fixture, json_in};

const KILLED: &str = "141f43d8-5c9e-43be-b9eb-ab39b92d65dd";

fn env(home: &Scratch) -> Env {
    Env::from_iter([("HOME", home.path().to_str().unwrap())])
}

fn open(home: &Scratch) -> Standalone {
    Standalone::new(Standalone::discover(&env(home)), &env(home)).with_processes(Vec::new())
}

async fn sessions(runtime: &Standalone) -> Vec<SessionState> {
    let listing = runtime.list_sessions().await.unwrap();
    assert_eq!(listing.problems, []);
    listing.sessions
}

fn write_session(home: &Scratch, root: &str, id: &str, cwd: &str, entrypoint: &str) {
    let line =
        json!({"type": "user", "cwd": cwd, "entrypoint": entrypoint, "message": {"content": "Hi"}});
    home.write(format!("{root}/projects/any/{id}.jsonl"), &format!("{line}\n"));
}

#[tokio::test]
async fn it_keeps_the_contract_and_can_change_nothing() {
    let report = conformance(&open(&Scratch::empty().and_claude())).await;
    report.assert_ok();
    assert_eq!(report.skipped, ["memory", "models", "wiring", "brake", "control", "wakes"]);
}

#[tokio::test]
async fn every_captured_session_is_as_expected_with_its_subagents_under_it() {
    let home = Scratch::empty().and_claude();
    let expected = json_in(&fixture("claude-code/expected.json"));
    let runtime = open(&home);
    let history = runtime.history().unwrap();
    let sessions = sessions(&runtime).await;
    assert_eq!(sessions.len(), expected["sessions"].as_object().unwrap().len());
    for state in sessions {
        let wanted = &expected["sessions"][&state.key.channel];
        let mut events = Vec::new();
        let label = wanted["label"].as_str().unwrap();
        for source in history.sources_of(&state.key).unwrap().sources {
            history.read(&source, &Cursor::default(), &mut events).unwrap();
        }
        let mut vitals = Vitals::default();
        let mut observed = Observed::default();
        let mut calls = Vec::new();
        for event in &events {
            vitals.add(event);
            observed.add(event);
            if let EventKind::Usage(usage) = &event.kind
                && usage.payer == state.session_id
                && !calls.contains(&usage.call_id)
            {
                calls.push(usage.call_id.clone());
            }
        }
        let requests = |part: &str| wanted[part]["requests"].as_u64().unwrap() as usize;
        assert_eq!(calls.len(), requests("tokens") + requests("compaction_calls"), "{label}");
        assert_eq!(
            json!([vitals.context, vitals.compactions, state.folder]),
            json!([wanted["last_context_fill"], wanted["compactions"], wanted["cwd"]]),
            "{label}"
        );
        assert_eq!(
            matches!(state.activity, Activity::Failed(_)),
            wanted["ends_in_api_error"].is_string(),
            "{label}"
        );
        assert_eq!(state.activity == Activity::Aborted, label == "killed-in-tool");
        let window = match label {
            "compaction" => Some(200_000),
            "subagents" => Some(1_000_000),
            _ => state.context_window.or(Some(0)),
        };
        assert_eq!((state.context_window, state.personal), (window, true), "{label}");

        let ending = observed.unfinished().map_or(Ending::Finished, Ending::CutOff);
        let text = Handoff::build(&observed, None, ending).render_full();
        for markers in wanted["handoff_markers"].as_object().unwrap().values() {
            let markers = markers.as_array().cloned().unwrap_or_else(|| vec![markers.clone()]);
            markers
                .iter()
                .filter_map(Value::as_str)
                .for_each(|marker| assert!(text.contains(marker), "{marker} in {text}"));
        }
    }
}

#[tokio::test]
async fn the_registry_counts_only_while_its_process_is_there() {
    let home = Scratch::empty().and_claude();
    let stands = async |id: &str, status: &str, start_ticks| {
        let mut entry = json_in(&fixture("claude-code/registry/12.json"));
        entry["sessionId"] = id.into();
        entry["status"] = status.into();
        home.write(".claude/sessions/12.json", &entry.to_string());
        let mut process = Process::default();
        process.identity.pid = 12;
        process.identity.start_ticks = start_ticks;
        let runtime = open(&home).with_processes(vec![process]).active_since(|| Timestamp::MAX);
        let state = runtime.read_state(&SessionKey::new("unknown", id)).await.unwrap();
        (state.activity, state.waiting_for, sessions(&runtime).await.len())
    };
    assert_eq!(stands(KILLED, "busy", 46559).await, (Activity::Running, None, 1));
    assert_eq!(
        stands(KILLED, "waiting", 46559).await,
        (Activity::Running, Some("dialog open".into()), 1)
    );
    assert_eq!(stands(KILLED, "shell", 46559).await, (Activity::Idle, None, 1));
    assert_eq!(stands(KILLED, "busy", 46560).await, (Activity::Aborted, None, 0));
    assert_eq!(stands("no-prompt-yet", "idle", 46559).await, (Activity::Fresh, None, 1));
}

#[tokio::test]
async fn agents_are_named_by_folder_and_a_bad_rule_by_its_line() {
    let home = Scratch::empty();
    let user = home.path().to_str().unwrap();
    let rules = "\u{feff}# Mine\r\n*/shop* = shop # the first wins\r\n*/shop/api = api\r\nno sign\r\n~/work/** = a=b\r\n*agents* = late";
    home.write("rules", rules);
    let folders = [
        ("/srv/shop/api".to_owned(), "shop"),
        (format!("{user}/work/deep/er"), "a=b"),
        (format!("{user}/.openclaw/agents/zara/x"), "zara"),
        (user.to_owned(), "home"),
        (format!("{user}/else"), "unknown"),
    ];
    folders.iter().for_each(|(cwd, agent)| write_session(&home, ".claude", agent, cwd, "cli"));
    let listing = open(&home).with_path_rules(home.join("rules")).list_sessions().await.unwrap();
    assert_eq!(
        listing.sessions.iter().filter(|chat| chat.key.agent == chat.key.channel).count(),
        5
    );
    assert!(matches!(&listing.problems[..], [problem] if problem.message.contains("line 4")));
}

#[tokio::test]
async fn what_a_gateway_or_we_started_is_left_out_of_every_root() {
    let home = Scratch::with_openclaw(SQLITE, "later");
    for (root, id, cwd, entrypoint) in [
        (".claude", "of-a-gateway", "/srv/bot", "sdk-cli"),
        (".claude", "bound", "/srv/moved", "sdk-cli"),
        (".claude", "ours", "/tmp/session-warden-model-x1", "sdk-cli"),
        (".claude", "agent-a1", "/srv/shop", "cli"),
        (".claude", "kept-visit", "/srv/bot", "cli"),
        ("work", "kept-visit", "/srv/bot", "cli"),
        ("work", "kept-script", "/srv/shop", "sdk-cli"),
    ] {
        write_session(&home, root, id, cwd, entrypoint);
    }
    let env = env(&home).with("CLAUDE_CONFIG_DIR", "~/work");
    let runtime = Standalone::new(Standalone::discover(&env), &env)
        .leaving_out(RuntimeId::new("bots"), || {
            (vec![("/srv/bot".into(), "bot".into())], vec![("bound".into(), "bot".into())])
        });
    let mut ids: Vec<_> =
        sessions(&runtime).await.into_iter().map(|chat| chat.key.channel).collect();
    ids.sort();
    assert_eq!(ids, ["kept-script", "kept-visit"]);
}

#[tokio::test]
async fn the_ending_is_found_behind_a_huge_line_and_a_missing_root_is_named() {
    let home = Scratch::empty().and_claude();
    let path = format!(".claude/projects/-home-dev-api-v2-1/{KILLED}.jsonl");
    let blob = json!({"type": "api-request-blob", "text": "x".repeat(3 << 20)});
    home.write(&path, &format!("{}{blob}\n{{\"type\":\"user\",\"mess", home.read(&path)));
    let roots = [home.join(".claude/projects"), home.join("typo/projects")];
    let listing = Standalone::new(roots, &env(&home)).list_sessions().await.unwrap();
    let killed = listing.sessions.iter().find(|chat| chat.key.channel == KILLED).unwrap();
    assert_eq!(killed.activity, Activity::Aborted);
    assert_eq!(
        listing.problems.iter().map(|problem| problem.path.clone()).collect::<Vec<_>>(),
        [Some(home.join("typo"))]
    );
}
