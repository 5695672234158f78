use std::io::{BufRead, BufReader};

use super::*;

/// Does what the referee's `message` says.
fn lift(message: &str) {
    std::fs::remove_file(message.rsplit_once("rm ").unwrap().1).unwrap();
}

#[test]
fn the_referee_pauses_on_age_or_context_and_never_kills_for_them() {
    let off = Desk::new(&[]);
    let desk = Desk::new(&[("REFEREE", "on")]);
    for desk in [&off, &desk] {
        desk.session("a").turn("Begin");
        desk.pass(5 * 3600);
    }
    assert_eq!(off.session("a").hook("PreToolUse.Bash"), Value::Null);
    let session = desk.session("a");
    for cause in ["PAUSE: it has been open for", "PAUSE: its context is 85% full"] {
        let denied = session.hook("PreToolUse.Bash");
        assert!(denial(&denied).unwrap().contains(cause), "{denied}");
        assert_eq!(session.ask("What now?")["decision"], Value::Null);
        for (command, passes) in [
            ("session-warden note --next 'x'", true),
            ("session-warden note 'The port is 8080'", true),
            ("session-warden note --next \"a -> b; it's \\\"c\\\"\" --objective '$5'", true),
            ("session-warden note --next \"$(rm x)\"", false),
            ("session-warden note --next \\'; rm x \\'", false),
            ("session-warden seal; rm x", false),
            ("session-warden config set referee off", false),
        ] {
            let command = command.replace("session-warden", env!("CARGO_BIN_EXE_session-warden"));
            let answer =
                session.hook_with("PreToolUse.Bash", json!({"tool_input": {"command": command}}));
            assert_eq!(denial(&answer).is_none(), passes, "{command}");
        }
        lift(denial(&denied).unwrap());
        assert_eq!(session.hook("PreToolUse.Bash"), Value::Null);
        session.tick(85, 10.0);
    }
}

#[test]
fn the_referee_kills_on_a_blown_budget_or_an_error_loop_and_not_on_an_outage() {
    let desk = Desk::new(&[("REFEREE", "on"), ("REFEREE_TOKEN_BUDGET", "1k")]);
    let spender = desk.session("spender");
    spender.turn("Begin");
    assert_eq!(spender.hook("PreToolUse.Bash"), Value::Null);
    spender.reply(json!({"type": "text", "text": "long"}), 2000);
    spender.finish();
    assert!(
        denial(&spender.hook("PreToolUse.Bash"))
            .unwrap()
            .contains("KILL: it has consumed 2,040 tokens")
    );
    lift(text(&spender.ask("Go on")["reason"]));
    assert_eq!([spender.finish(), spender.ask("Go on")], [Value::Null, Value::Null]);

    for (status, is_killed) in [(529, false), (400, true)] {
        let session = desk.session(&status.to_string());
        for _ in 0..6 {
            assert_eq!(session.ask("Try"), Value::Null);
            session.write(json!({"type": "assistant", "isApiErrorMessage": true, "apiErrorStatus": status, "message": {"content": "API Error"}}));
            session.hook_with(
                "StopFailure.rate_limit",
                json!({"error": "unknown", "last_assistant_message": "API Error"}),
            );
        }
        assert_eq!(
            text(&session.ask("Try")["reason"]).contains("KILL: 6 turns in a row"),
            is_killed
        );
    }
}

#[test]
fn a_continuations_first_edit_waits_for_its_goal() {
    for is_on in [false, true] {
        let desk = Desk::new(&[("LEG_SCOPE", &is_on.to_string())]);
        let first = desk.session("first");
        first.turn("Fix the cart");
        assert_eq!(first.hook("PreToolUse.Write"), Value::Null);
        first.run(&["seal"]);
        let (second, _) = first.clear("second");
        assert_eq!(second.hook("PreToolUse.Bash"), Value::Null);
        assert_eq!(
            denial(&second.hook("PreToolUse.Write"))
                .is_some_and(|why| why.contains("note --objective")),
            is_on
        );
        second.run(&["note", "--objective", "The cart adds up"]);
        assert_eq!(second.hook("PreToolUse.Write"), Value::Null);
    }
}

#[test]
fn a_wait_for_permission_is_told_once_a_turn_if_that_is_wanted() {
    let desk = Desk::new(&[]);
    desk.warden.home.script("bin/notify-send", r#"printf '%s\n' "$3" "$4" >>~/shown"#);
    desk.session("a").ask("Deploy it");
    let asks = || desk.session("a").hook("Notification.permission_prompt");
    asks();
    desk.run(&["config", "set", "notify_permission", "on"]);
    assert!(!desk.warden.home.join("shown").exists());
    assert_eq!([asks(), asks()], [Value::Null, Value::Null]);
    crate::snapshots::assert_snapshot("alert.permission", &desk.warden.home.read("shown"));
}

#[test]
fn the_mcp_tools_follow_the_session_across_a_clear() {
    let desk = Desk::new(&[]);
    let first = desk.session("first");
    let mut command = first.command(&["mcp"]);
    // Its clock stands still, and has to be ahead of the calls that it is to count.
    command.env("WARDEN_NOW", (desk.now() + 10).to_string());
    let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = server.stdin.take().unwrap();
    let mut output = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |method: &str, params: Value| {
        writeln!(
            input,
            "{}",
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        )
        .unwrap();
        let answer: Value = serde_json::from_str(&output.next().unwrap().unwrap()).unwrap();
        if method == "initialize" {
            writeln!(input, "{}", json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))
                .unwrap();
        }
        answer["result"].clone()
    };
    ask(
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}),
    );
    let tools = ask("tools/list", json!({}));
    assert_eq!(
        tools["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| text(&tool["name"]))
            .collect::<Vec<_>>(),
        ["burn", "handoff", "note", "recall", "status"]
    );
    let (second, _) = first.clear("second");
    second.turn("Fix the cart");
    second.tick(5, 96.0);
    for (name, arguments, expected, is_error) in [
        ("note", json!({"next": "--json is a word"}), "second", false),
        ("handoff", json!({}), "Noted: --json is a word", false),
        ("recall", json!({"query": "--carts"}), "Fix the cart", false),
        ("status", json!({}), "LAND: the 5-hour window", false),
        ("burn", json!({"by": "model"}), "claude-sonnet-5", false),
        ("burn", json!({"window": "soon"}), "soon", true),
    ] {
        let result = ask("tools/call", json!({"name": name, "arguments": arguments}));
        assert!(
            text(&result["content"][0]["text"]).contains(expected) && result["isError"] == is_error,
            "{result}"
        );
    }
    drop(input);
    assert!(server.wait().unwrap().success());
}
