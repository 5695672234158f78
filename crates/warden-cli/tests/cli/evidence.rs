//! What is done to an OpenClaw chat, given what its store and its transcript show.

use std::io::Read;
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{self, Message};
use warden_core::Timestamp;
use warden_tests::{JSON, files_under};

use crate::daemon::until;
use crate::{Warden, assert_has, text};

pub const NOW: i64 = 1_798_200_000;
const MAIN: &str = "agent:ada:main";

/// An OpenClaw with its gateway stopped. Each chat is a key, changes to its entry, and its messages.
pub fn fleet(chats: &[(&str, Value, Vec<Value>)]) -> Warden {
    let warden = Warden::empty().with("NOW", &NOW.to_string());
    let agents = json!({"agents": {"list": [{"id": "ada", "model": "mock/big"}]}});
    warden.home.write(".openclaw/openclaw.json", &agents.to_string());
    let folder = ".openclaw/agents/ada/sessions";
    let then = NOW - 300;
    let mut store = json!({});
    for (number, (key, changes, messages)) in chats.iter().enumerate() {
        let line = |(id, message)| {
            let at = Timestamp::from_second(then).unwrap();
            format!(
                "{}\n",
                json!({"type": "message", "id": format!("m{number}-{id}"), "timestamp": at, "message": message})
            )
        };
        let lines: String = messages.iter().enumerate().map(line).collect();
        warden.home.write(format!("{folder}/s{number}.jsonl"), &lines);
        store[key] = json!({"sessionId": format!("s{number}"), "status": "done", "contextTokens": 200_000,
            "updatedAt": then * 1000, "startedAt": then * 1000 - 1000, "endedAt": then * 1000});
        for (name, value) in changes.as_object().unwrap() {
            store[key][name] = value.clone();
        }
    }
    warden.home.write(format!("{folder}/sessions.json"), &store.to_string());
    warden
}

pub fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

pub fn answer(context: u64) -> Value {
    json!({"role": "assistant", "provider": "mock", "model": "big", "stopReason": "stop",
        "content": [{"type": "text", "text": "OK"}], "usage": {"input": context, "output": 1}})
}

fn call(context: u64) -> Value {
    let mut call = answer(context);
    call["content"] =
        json!([{"type": "toolCall", "id": "c1", "name": "exec", "arguments": {"command": "make"}}]);
    call["stopReason"] = "toolUse".into();
    call
}

pub fn error(message: &str) -> Value {
    json!({"role": "assistant", "content": [], "stopReason": "error", "errorMessage": message})
}

fn due(warden: &Warden) -> Vec<String> {
    let scan = warden.json(&["scan", "--dry-run"]);
    assert_eq!(scan["problems"], json!([]));
    let line = |action: &Value| format!("{} {}", text(&action["action"]), text(&action["reason"]));
    scan["actions"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn the_wording_of_an_error_and_not_its_status_says_whether_the_session_is_at_fault() {
    for (message, action) in [
        ("500 Context size has been exceeded.", &["rotate failed"][..]),
        ("429 Extra usage is required for long context requests.", &["rotate failed"]),
        ("404 model_not_found", &[]),
        ("400 You're out of extra usage.", &[]),
        ("400 something odd", &["wake unexplained"]),
    ] {
        let warden =
            fleet(&[(MAIN, json!({"status": "failed"}), vec![user("Hello"), error(message)])]);
        assert_eq!(due(&warden), action, "{message}");
    }
}

#[test]
fn the_context_is_the_last_request_and_not_the_stores_total() {
    let warden =
        fleet(&[(MAIN, json!({"totalTokens": 1_821_240}), vec![user("Hello"), answer(110_000)])]);
    assert_eq!(warden.json(&["status"])["agents"][0]["sessions"][0]["tokens"], 110_000);
    assert_eq!(due(&warden), [""; 0]);
}

#[test]
fn a_turn_that_a_newer_gateway_has_not_marked_as_running_is_left_alone() {
    for status in [Value::Null, "queued".into(), "unheard-of".into()] {
        let entry = json!({"status": status, "endedAt": null, "lifecycleRunId": "r1"});
        let messages = vec![user("Hello"), answer(160_000), user("Deploy it"), call(160_000)];
        assert_eq!(due(&fleet(&[(MAIN, entry, messages)])), [""; 0], "{status}");
    }
}

/// A gateway of the releases after 2026.9.6, which take protocol 5 alone. Returns its port.
fn newer_gateway(has_active_run: bool) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let answer = move |request: Value| {
        let params = &request["params"];
        let offered = params["minProtocol"].as_u64()..=params["maxProtocol"].as_u64();
        let is_taken = request["method"] == "sessions.list" || offered.contains(&Some(5));
        let sessions = json!([{"key": MAIN, "hasActiveRun": has_active_run}]);
        json!({"type": "res", "id": request["id"], "ok": is_taken, "payload": {"sessions": sessions}})
    };
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let Ok(mut socket) = tungstenite::accept(stream) else { continue };
            let mut frame =
                json!({"event": "connect.challenge", "payload": {"nonce": "n", "ts": 1}});
            while socket.send(Message::text(frame.to_string())).is_ok()
                && let Ok(Message::Text(request)) = socket.read()
            {
                frame = answer(serde_json::from_str(&request).unwrap());
            }
        }
    });
    port
}

#[test]
fn a_newer_gateway_is_asked_whether_a_chat_with_no_status_is_in_a_turn() {
    for (has_active_run, status, action) in
        [(true, "running", &[][..]), (false, "done", &["rotate context"])]
    {
        let entry = json!({"status": null, "endedAt": null});
        let warden = fleet(&[(MAIN, entry, vec![user("Hello"), answer(160_000)])]);
        assert_eq!(due(&warden), [""; 0], "with no gateway to ask");
        let port = newer_gateway(has_active_run).to_string();
        let warden = warden.with_plain("OPENCLAW_GATEWAY_PORT", &port);
        assert_eq!(warden.json(&["status"])["agents"][0]["sessions"][0]["status"], status);
        assert_eq!(due(&warden), action);
    }
}

#[test]
fn a_full_chat_is_rotated_only_once_its_background_command_has_ended() {
    let mut command = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let goes_on = json!({"role": "toolResult", "toolCallId": "c1", "content": "Command still running",
        "details": {"status": "running", "pid": command.id()}});
    let messages = vec![user("Build it"), call(160_000), goes_on, answer(160_000)];
    let chats = [(MAIN, json!({}), messages)];
    let warden = fleet(&chats);
    assert_eq!(due(&warden), [""; 0]);
    assert_has(&warden.ok(&["status"]), &["background"]);
    let by_hand = fleet(&chats);
    by_hand.ok(&["rotate", "ada", "main"]);
    assert_eq!(by_hand.deeds()[0], "rotate manual");

    command.wait().unwrap();
    assert_eq!(due(&warden), ["rotate context"]);
}

#[test]
fn a_full_chat_is_rotated_only_once_its_subagent_has_ended() {
    for (status, action) in
        [("running", &[][..]), ("done", &["rotate context"]), ("interrupted", &["rotate context"])]
    {
        let ended_at = (status != "running").then_some((NOW - 300) * 1000);
        let child = json!({"spawnedBy": MAIN, "status": status, "endedAt": ended_at});
        let warden = fleet(&[
            (MAIN, json!({}), vec![user("Port it"), answer(160_000)]),
            (
                "agent:ada:subagent:7",
                child,
                vec![user("Port it"), if status == "done" { answer(9) } else { call(9) }],
            ),
        ]);
        assert_eq!(due(&warden), action, "{status}");
    }
}

#[test]
fn a_guests_unanswered_photo_is_in_the_handoff_under_their_name() {
    let mut photo = user("");
    photo["__openclaw"] = json!({"senderId": "5002", "senderName": "Bob", "senderIsOwner": false,
        "media": [{"path": "/media/receipt.png", "contentType": "image/png"}]});
    let warden = fleet(&[(
        MAIN,
        json!({"status": "failed"}),
        vec![user("Hello"), answer(9), photo, error("500")],
    )]);
    let handoff = warden.ok(&["handoff", "ada", "--dry-run"]);
    assert_has(&handoff, &["guest \"Bob\"", "[attached: image/png /media/receipt.png]"]);
}

#[test]
fn a_named_owner_is_no_guest_and_nor_is_the_only_allowed_sender_if_nobody_is_named() {
    let mut message = user("Pay the rent");
    message["__openclaw"] =
        json!({"senderId": "7", "senderName": "Bob", "transport": {"channel": "telegram"}});
    for (owners, allowed, is_guest) in [
        (json!(["telegram:7"]), json!(["7", "8"]), false),
        (json!(["discord:7"]), json!(["7"]), true),
        (json!([]), json!([7]), false),
        (json!([]), json!(["7", "8"]), true),
    ] {
        let messages = vec![message.clone(), error("500")];
        let warden = fleet(&[(MAIN, json!({"status": "failed"}), messages)]);
        let config = json!({"agents": {"list": [{"id": "ada"}]},
            "commands": {"ownerAllowFrom": owners}, "channels": {"telegram": {"allowFrom": allowed}}});
        warden.home.write(".openclaw/openclaw.json", &config.to_string());
        let handoff = warden.ok(&["handoff", "ada", "--dry-run"]);
        assert_eq!(handoff.contains("guest \"Bob\""), is_guest, "{config}: {handoff}");
    }
}

#[test]
fn the_older_gateways_attachments_are_in_the_handoff_too() {
    let mut files = user("All of these");
    files["MediaPaths"] = json!(["/media/receipt.png", "/media/voice.ogg", "/media/ledger"]);
    files["MediaTypes"] = json!(["image/png", "audio/ogg"]);
    let warden = fleet(&[(MAIN, json!({"status": "failed"}), vec![files, error("500")])]);
    let handoff = warden.ok(&["handoff", "ada", "--dry-run"]);
    assert_has(
        &handoff,
        &["image/png /media/receipt.png", "audio/ogg /media/voice.ogg", "file /media/ledger"],
    );
}

#[test]
fn doctor_warns_of_an_openclaw_that_is_newer_than_those_tested() {
    for (version, warns) in [("2026.6.11", false), ("2026.9.6-1", false), ("2026.10.1", true)] {
        let warden = fleet(&[]);
        let about = json!({"name": "openclaw", "version": version});
        warden.home.write("package/package.json", &about.to_string());
        warden.home.script("package/openclaw", "");
        let program = warden.home.join("package/openclaw");
        let mut doctor = warden.command(&["doctor"]);
        let printed = doctor.env("OPENCLAW_BIN", program).output().unwrap().stdout;
        let warning = format!("OpenClaw {version} is newer than");
        assert_eq!(String::from_utf8(printed).unwrap().contains(&warning), warns, "{version}");
    }
}

#[test]
fn doctor_warns_of_a_hermes_or_a_claude_code_that_is_newer_than_those_tested() {
    for (hermes, claude, warns) in [("0.19.0", "2.1.358", false), ("0.20.0", "2.2.0", true)] {
        let warden = Warden::empty();
        let warden = Warden { home: warden.home.and_hermes(warden_tests::HERMES_NEW), ..warden };
        // The test's own process stands for both programs.
        let pid = std::process::id();
        let open = json!({"pid": pid, "sessionId": "s", "cwd": "/", "entrypoint": "cli", "version": claude});
        for (path, content) in [
            (".hermes-ada/gateway.pid", json!({"pid": pid})),
            (".hermes-ada/session-warden/plugin.json", json!({"pid": pid, "version": hermes})),
            (".claude/sessions/1.json", open),
        ] {
            warden.home.write(path, &content.to_string());
        }
        warden.ok(&["install", "claude"]);
        let printed = warden.run(&["doctor"]).out;
        for program in [format!("Hermes {hermes}"), format!("Claude Code {claude}")] {
            assert_eq!(printed.contains(&format!("{program} is newer than")), warns, "{printed}");
        }

        std::fs::remove_file(warden.home.join(".hermes-ada/session-warden/plugin.json")).unwrap();
        warden.home.script("bin/hermes", "");
        let package = format!("lib/python3.11/site-packages/hermes_agent-{hermes}.dist-info");
        warden.home.write(format!("{package}/METADATA"), "");
        let printed = warden.run(&["doctor"]).out;
        assert_eq!(printed.contains(&format!("Hermes {hermes} is newer")), warns, "with no plugin");
    }
}

#[test]
fn a_prompt_that_was_typed_during_a_turn_is_unanswered_until_it_is_taken_back() {
    let queue = |operation| json!({"type": "queue-operation", "operation": operation, "content": "Add the flag"});
    let warden = Warden::empty();
    let asked = json!({"type": "user", "message": {"content": "Build it"}});
    for (lines, unanswered) in [
        (vec![asked.clone(), queue("enqueue")], json!(["Build it", "Add the flag"])),
        (vec![asked, queue("enqueue"), queue("popAll")], json!(["Build it"])),
    ] {
        warden
            .home
            .write("s.jsonl", &lines.iter().map(|line| format!("{line}\n")).collect::<String>());
        assert_eq!(warden.json(&["extract", "s.jsonl", "--handoff"])["unanswered"], unanswered);
    }
}

#[test]
fn a_chat_whose_lock_cannot_be_taken_holds_up_no_other() {
    let full = |key| (key, json!({}), vec![user("Hello"), answer(160_000)]);
    let chats = [full("agent:ada:a"), full("agent:ada:b"), full("agent:ada:c")];
    let control = fleet(&chats);
    let warden = fleet(&chats);
    control.ok(&["scan"]);
    let mut locks = files_under(&control.home.join(".openclaw")).into_keys();
    let lock = locks.find(|path| path.to_string_lossy().contains("locks/agent_ada_a")).unwrap();
    let lock = lock
        .strip_prefix(control.home.path())
        .map_or(warden.home.join(".openclaw").join(&lock), |own| warden.home.join(own));
    std::fs::create_dir_all(lock).unwrap();
    let scan = warden.json(&["scan"]);
    let mut outcomes: Vec<_> =
        scan["actions"].as_array().unwrap().iter().map(|own| text(&own["outcome"])).collect();
    outcomes.sort_unstable();
    assert_eq!(outcomes, ["failed", "rotated", "rotated"]);
}

#[test]
fn a_probe_that_cannot_be_made_holds_up_no_other_chat() {
    let failed =
        |key| (key, json!({"status": "failed"}), vec![user("Hello"), error("404 model_not_found")]);
    let full = (MAIN, json!({}), vec![user("Hello"), answer(160_000)]);
    let warden = fleet(&[failed("agent:ada:a"), failed("agent:ada:b"), full]);
    warden.home.write(".openclaw/session-warden/locks/probes/in-the-way", "");
    warden.ok(&["scan"]);
    assert_has(&warden.ok(&["history"]), &["locks/probes"]);
    assert!(warden.deeds().contains(&"rotate context".into()));
}

#[test]
fn a_gateway_that_never_answers_holds_up_no_other_runtime() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let unknown = (MAIN, json!({"status": null, "endedAt": null}), vec![user("Hello"), answer(9)]);
    let warden = fleet(&[unknown]).with("MAX_TURNS", "3").with("NOW", "1798192960");
    let warden = Warden { home: warden.home.and_hermes(warden_tests::HERMES_NEW), ..warden };
    warden.ok(&["install", "hermes"]);
    let port = silent.local_addr().unwrap().port().to_string();
    let warden = warden.with_plain("OPENCLAW_GATEWAY_PORT", &port);
    let _daemon = warden.start(&[]);
    let is_a_call = |stream: &TcpStream| {
        let mut start = [0; 6];
        stream.peek(&mut start).is_ok() && start == *b"GET / "
    };
    let mut first_call = silent.incoming().flatten().find(is_a_call).unwrap();
    until(|| warden.deeds().contains(&"rotate turns".into()));
    first_call.set_nonblocking(true).unwrap();
    let still_open = first_call.read_to_end(&mut Vec::new()).unwrap_err();
    assert_eq!(still_open.kind(), std::io::ErrorKind::WouldBlock);
}

#[test]
fn backing_off_is_told_of_once() {
    let full = (MAIN, json!({}), vec![user("Hello"), answer(160_000)]);
    let mut warden = fleet(&[full]);
    let folder = ".openclaw/agents/ada/sessions";
    let [store, transcript] =
        ["sessions.json", "s0.jsonl"].map(|name| warden.home.read(format!("{folder}/{name}")));
    for round in 0..6 {
        // Each new session is full at once.
        let id = format!("round-{round}");
        warden.home.write(format!("{folder}/{id}.jsonl"), &transcript);
        warden.home.write(format!("{folder}/sessions.json"), &store.replace("s0", &id));
        warden.ok(&["scan"]);
        warden.pass(700);
    }
    let count = |deed: &str| warden.deeds().iter().filter(|own| *own == deed).count();
    assert_eq!([count("rotate context"), count("alert back-off")], [3, 1], "{:?}", warden.deeds());
}

#[test]
fn the_hook_of_a_gateways_claude_tells_of_a_compaction_which_is_then_no_stall() {
    let warden = Warden::at(JSON, "busy", 1000)
        .with("ZOMBIE_LIVE_GRACE_SECONDS", "1h")
        .with_plain("OPENCLAW_CLI", "1");
    let is_stalled =
        || warden.ok(&["scan", "--dry-run"]).contains("abort alpha: discord:channel:1001");
    assert!(is_stalled());
    let event = json!({"hook_event_name": "PreCompact", "session_id": "a54a0eab-0aa3-452a-bda6-38e81519eb68"});
    warden.home.write("event", &event.to_string());
    let event = std::fs::File::open(warden.home.join("event")).unwrap();
    assert!(warden.command(&["hook"]).stdin(event).output().unwrap().stdout.is_empty());
    assert!(!is_stalled());
}

#[test]
fn no_dry_run_changes_a_runtime_or_starts_one_of_its_turns() {
    let warden = Warden::at(JSON, "later", 100).with_broken_chats().with("SAVE_STATE", "on");
    let warden = Warden { home: warden.home.and_hermes(warden_tests::HERMES_NEW), ..warden };
    let warden = warden.with("SUMMARY_MODEL", "haiku");
    warden.home.script("bin/claude", "exit 1");
    for program in ["openclaw", "hermes"] {
        warden.home.script(&format!("bin/{program}"), r#"echo "$0 $*" >>"$HOME/calls""#);
    }
    warden.home.write("calls", "");
    let theirs = || {
        let mut files = [".openclaw", ".hermes-ada", ".claude"]
            .map(|folder| files_under(&warden.home.join(folder)));
        // SQLite makes these for any reader.
        files[1].retain(|path, _| !path.to_string_lossy().contains("state.db-"));
        files
    };
    let before = theirs();
    for command in [
        "scan",
        "reap-stalls",
        "cleanup",
        "doctor --fix",
        "rotate alpha main",
        "handoff ada",
        "handoff alpha",
        "model-switch alpha mock/big --restart",
        "pause alpha",
        "memory rotate",
        "snapshot",
        "dream",
        "reflect",
        "harvest-skills",
        "fleet-review",
        "eval-memory",
        "rate-guard",
        "reap-worktrees",
        "install --yes",
        "uninstall --yes",
        "scorecard --agent ada",
    ] {
        let arguments: Vec<_> = command.split(' ').chain(["--dry-run"]).collect();
        let ran = warden.run(&arguments);
        assert!(!ran.err.contains("Usage:"), "{command}: {}", ran.err);
        assert!(theirs() == before && warden.home.read("calls").is_empty(), "{command}");
    }
    assert_has(
        &warden.ok(&["scorecard", "--agent", "beta", "--dry-run"]),
        &["beta would be given"],
    );
}
