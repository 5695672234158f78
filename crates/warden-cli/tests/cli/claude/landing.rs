use super::*;

const BRAKES: [(&str, &str); 2] = [("SPAWN_GATE", "on"), ("STOP_BRAKE", "on")];

#[test]
fn briefs_and_gates_grow_with_the_mode_and_each_brief_comes_once() {
    let desk = Desk::with_git(&BRAKES);
    desk.warden.home.write(".claude/settings.json", r#"{"autoContinueAtUsageLimit": false}"#);
    let session = desk.session("a");
    let spawn = || session.hook("PreToolUse.Agent");
    session.tick(5, 85.0);
    assert_eq!([session.ask("Fix the cart"), spawn()], [Value::Null, Value::Null]);

    session.tick(5, 91.0);
    assert_eq!(session.hook("PostToolUse.Bash-in-subagent"), Value::Null);
    let prepare = session.ask("Go on");
    assert!(
        context(&prepare).starts_with("session-warden PREPARE: the 5-hour window is 91% used")
            && !context(&prepare).contains('\n')
    );
    let annotated = &spawn()["hookSpecificOutput"];
    assert!(text(&annotated["updatedInput"]["prompt"]).starts_with("SUBTASK\n\n[session-warden]"));
    assert_eq!(
        (text(&annotated["updatedInput"]["subagent_type"]), &annotated["permissionDecision"]),
        ("Explore", &Value::Null)
    );
    assert_eq!(desk.git("for-each-ref refs/session-warden"), "");

    session.tick(5, 96.0);
    assert!(context(&session.hook("PostToolUse.Bash")).contains("Wrap up now"));
    assert!(denial(&spawn()).unwrap().contains("config set spawn_gate off"));
    assert!(text(&desk.json(&["doctor", "--resume"])["checks"][3]["finding"]).contains("(LAND)"));
    assert_eq!(
        [session.hook("PostToolUse.Bash"), session.ask("More"), session.hook("PreToolUse.Bash")],
        [(); 3].map(|()| Value::Null)
    );

    session.tick(5, 99.0);
    assert_eq!(context(&session.ask("More")).lines().count(), 3);

    desk.pass(9000);
    assert_eq!(spawn(), Value::Null);
    printed(feed(session.command(&["statusline"]), &session.figures(5, 96.0, 27_000)));
    assert!(context(&session.ask("Again")).contains("Wrap up now"));
}

#[test]
fn nothing_is_blocked_without_consent_or_for_the_context_alone() {
    let unasked = Desk::new(&[]);
    let full = Desk::new(&BRAKES);
    let session = unasked.session("a");
    session.tick(5, 99.0);
    assert_eq!((denial(&session.hook("PreToolUse.Agent")), session.finish()), (None, Value::Null));
    let session = full.session("a");
    assert!(session.tick(96, 10.0).starts_with("LAND"));
    assert_eq!(session.hook("PreToolUse.Agent"), Value::Null);
    assert!(context(&session.ask("Go")).contains("comes back after the compaction"));
    session.tick(96, 91.0);
    assert!(context(&session.ask("Go")).contains("PREPARE: the 5-hour window"));
}

#[test]
fn ten_stops_give_one_refusal_and_a_next_action_gives_none() {
    let desk = Desk::new(&BRAKES);
    let session = desk.session("a");
    let prepared = desk.session("b");
    session.tick(96, 96.0);
    assert_eq!(session.hook("Stop.active"), Value::Null);
    let running: Vec<_> = (0..10)
        .map(|_| feed(session.command(&["hook"]), &session.payload("hooks/Stop", Value::Null)))
        .collect();
    let refusals: String = running.into_iter().map(printed).collect();
    assert!(
        refusals.lines().count() == 1 && refusals.contains(r#""decision":"block""#),
        "{refusals}"
    );
    session.tick(96, 99.0);
    assert!((0..10).all(|_| session.hook("Stop").is_null()));

    prepared.run(&["note", "--next", "Run the tests"]);
    assert_eq!(prepared.hook("Stop"), Value::Null);
}

#[test]
fn a_429_stops_every_session_until_the_time_in_the_transcript() {
    let desk = Desk::with_git(&[]);
    let session = desk.session("a");
    let other = desk.session("b");
    session.tick(5, 70.0);
    session.ask("Fix the cart");
    session.write(json!({"type": "assistant", "isApiErrorMessage": true, "error": "rate_limit", "quotaLimits": {"resetsAt": START + 3601},
        "message": {"model": "<synthetic>", "content": [{"type": "text", "text": "You've hit your 5-hour limit"}]}}));
    session.hook("StopFailure.rate_limit");
    assert!(other.tick(5, 70.0).starts_with("HARD_STOPPED"));
    assert_eq!(
        desk.run(&["wait"]),
        "HARD_STOPPED: the 5-hour window is used up. It resets in 60m, at 2026-12-25T11:00:01+00:00.\n\
         To continue when it resets: session-warden continue --after-reset\n"
    );
    assert!(text(&other.ask("/wait")["reason"]).contains("it resets in 59 min"));
    assert!(
        desk.run(&["resume", "--session", "a"])
            .contains("## Messages that got no answer\n> Fix the cart")
    );
    assert!(text(&desk.json(&["resume", "--session", "a"])["checkpoint"]).contains("/a/"));
    let mut on_bedrock = desk.session("c").command(&["hook"]);
    on_bedrock.env("CLAUDE_CODE_USE_BEDROCK", "1");
    printed(feed(on_bedrock, &desk.session("c").payload("hooks/Stop", Value::Null)));
    assert_eq!(desk.json(&["wait"])["limited"], true);
    other.finish();
    session.hook("SessionEnd.other");
    assert_eq!(desk.json(&["wait"])["limited"], false);
}

#[test]
fn the_load_warning_comes_at_most_daily_and_only_to_the_person() {
    let desk = Desk::new(&[]);
    let start = || desk.session("new").hook("SessionStart.startup");
    ["a", "b"].into_iter().for_each(|id| desk.session(id).open_since(60));
    assert_eq!(start(), Value::Null);
    desk.session("c").open_since(60);
    let warned = start();
    assert!(
        text(&warned["systemMessage"]).contains("4 sessions are open.")
            && context(&warned).is_empty()
    );
    desk.pass(23 * 3600);
    assert_eq!(start(), Value::Null);
    desk.pass(2 * 3600);
    assert!(text(&start()["systemMessage"]).contains("has been open for 25 h"));
}
