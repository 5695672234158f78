use serde_json::json;
use warden_tests::{JSON, fixture, json_in};

use crate::Warden;

/// Rotates a healthy chat with `claude` as the given script, and returns the handoff.
fn handoff_with(warden: &Warden, claude: &str) -> String {
    warden.home.script("bin/claude", claude);
    let archive = warden.json(&["rotate", "alpha", "main"])["detail"].as_str().unwrap().to_owned();
    warden.home.read(format!("{archive}/handoff.md"))
}

#[test]
fn the_summary_comes_from_claude_with_the_transcript_on_stdin() {
    let warden = Warden::at(JSON, "later", 0);
    let claude = r###"cat >"$HOME/input"; printf %s '{"result": "## What was happening\nYou were testing."}'"###;
    let handoff = handoff_with(&warden, claude);
    assert!(handoff.starts_with("Handoff") && handoff.contains("> You were testing."), "{handoff}");
    assert!(warden.home.read("input").contains("User: first alpha\nYou: OK\n"));
}

#[test]
fn an_error_from_claude_never_becomes_the_summary() {
    let print = |name: &str| {
        format!("cat {}", fixture(&format!("claude-code/print/{name}.json")).display())
    };
    for (claude, said) in [
        (print("not-logged-in"), "Not logged in"),
        (print("usage-limit"), "limit"),
        ("sleep 600".into(), "no answer within"),
    ] {
        let warden = Warden::at(JSON, "later", 0)
            .with("SUMMARY_TIMEOUT_SECONDS", if said.starts_with("no") { "1" } else { "60" });
        let handoff = handoff_with(&warden, &claude);
        assert!(
            handoff.starts_with("INCOMPLETE:")
                && handoff.contains("first alpha")
                && !handoff.contains(said),
            "{handoff}"
        );
        assert!(warden.ok(&["logs"]).contains(said));
    }
}

#[test]
fn the_summary_is_found_among_the_messages_that_verbose_prints() {
    let claude = r###"cat >/dev/null; printf %s '[{"type": "system"}, {"type": "result", "result": "## What was happening\nYou were testing."}]'"###;
    assert!(handoff_with(&Warden::at(JSON, "later", 0), claude).contains("> You were testing."));
}

#[test]
fn a_key_in_the_environment_is_not_billed_and_its_server_gets_no_login() {
    for key in ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"] {
        let warden = Warden::at(JSON, "later", 0)
            .with("SUMMARY_MODEL", "haiku")
            .with_plain(key, "made-up")
            .with_plain("ANTHROPIC_BASE_URL", "http://127.0.0.1:9");
        handoff_with(&warden, r#"env >"$HOME/given""#);
        let given = warden.home.read("given");
        assert!(given.contains("HOME=") && !given.contains("ANTHROPIC"), "{given}");
    }
}

#[test]
fn none_turns_the_model_off() {
    let warden = Warden::at(JSON, "later", 0).with("SUMMARY_MODEL", "none");
    assert!(handoff_with(&warden, "touch \"$HOME/called\"").starts_with("Handoff"));
    assert!(!warden.home.join("called").exists());
}

#[test]
fn hooks_run_once_in_order_with_their_variables_and_one_failure_stops_none() {
    let warden =
        Warden::at(JSON, "later", 0).with("HOOK_TIMEOUT_SECONDS", "2").with("SHARE_HANDOFFS", "on");
    let hook = |name: &str, body| {
        warden.home.script(&format!("session-warden/hooks/post-summary/{name}"), body)
    };
    hook("1.sh", "echo first >>\"$HOME/seen\"; echo broken >&2; exit 3");
    hook("2.sh", "sleep 600");
    hook(
        "3.sh",
        r#"{ echo "$WARDEN_AGENT $WARDEN_CHANNEL_KEY $WARDEN_SESSION_ID"; head -n 2 "$WARDEN_MEMORY_FILE"
        head -n 1 "$WARDEN_TRANSCRIPT_FILE"; cmp "$WARDEN_ARCHIVED_JSONL" "$HOME"/.claude/projects/*/"$WARDEN_SESSION_ID.jsonl" && echo same; } >>"$HOME/seen""#,
    );
    hook("4.txt", "echo never >>\"$HOME/seen\"");
    warden.ok(&["rotate", "alpha", "main"]);
    warden.ok(&["scan", "--agent", "beta"]);

    let expected = "first\nalpha agent:alpha:main a9ddb414-8e89-4a5b-95f6-ebc45268ed55\n---\n\
        name: session-context-agent_alpha_main\nUSER: first alpha\nsame\n";
    assert_eq!(warden.home.read("seen"), expected);
    assert!(warden.ok(&["logs"]).contains("1.sh failed with exit status: 3: broken"));
}

#[test]
fn open_items_survive_fifty_rotations_with_a_claude_that_forgets_refuses_and_hangs() {
    let warden = Warden::at(JSON, "later", 0)
        .with("SUMMARY_TIMEOUT_SECONDS", "1")
        .with("SUMMARY_MODEL", "haiku")
        .with("COOLDOWN_SECONDS", "0");
    let claude = r###"echo >>"$HOME/calls"; case $(wc -l <"$HOME/calls") in
        *0) sleep 600;;
        *[13579]) printf %s '{"result": "## What was happening\nNothing.\n## Pending / unfinished\n- None"}';;
        *) printf %s '{"result": "I cannot help with that."}';; esac"###;
    warden.home.script("bin/claude", claude);
    let planted = [
        json!({"role": "user", "content": "Look after the site."}),
        json!({"role": "assistant", "content": [{"type": "toolCall", "id": "t", "name": "update_plan",
            "arguments": {"plan": [{"step": "Renew the certificate", "status": "pending"}]}}]}),
        json!({"role": "toolResult", "toolCallId": "t"}),
    ];
    let small_talk = [
        json!({"role": "user", "content": "Hello"}),
        json!({"role": "assistant", "content": "Hi"}),
    ];
    let store = ".openclaw/agents/beta/sessions/sessions.json";
    warden.ok(&["rules", "add", "Never push to main.", "--agent", "beta", "--channel", "main"]);
    let mut handoff = String::new();
    for round in 0..50 {
        let mut entries = json_in(&warden.home.join(store));
        let entry = &mut entries["agent:beta:main"];
        entry["status"] = json!("done");
        entry["updatedAt"] = json!(1_798_193_000_000_u64);
        let messages = planted.iter().filter(|_| round == 0).chain(&small_talk);
        let lines: String = messages
            .map(|message| format!("{}\n", json!({"type": "message", "message": message})))
            .collect();
        warden.home.write(
            store.replace(
                "sessions.json",
                &format!("{}.jsonl", entry["sessionId"].as_str().unwrap()),
            ),
            &lines,
        );
        warden.home.write(store, &entries.to_string());
        let archive =
            warden.json(&["rotate", "beta", "main"])["detail"].as_str().unwrap().to_owned();
        handoff = warden.home.read(format!("{archive}/handoff.md"));
    }
    assert_eq!(warden.home.read("calls").len(), 50);
    assert!(
        handoff.contains("] Never push to main.\n")
            && handoff.contains("] Renew the certificate\n"),
        "{handoff}"
    );
}
