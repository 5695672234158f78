use super::*;

#[test]
fn the_mode_goes_by_time_and_not_by_share() {
    let desk = Desk::new(&[]);
    let session = desk.session("a");
    assert_eq!(
        session.tick(5, 45.0),
        "ctx ▓░░░░░░░░░ 5%  5h ▓▓▓▓▓░░░░░ 45%  7d ▓▓▓▓░░░░░░ 41%  $1.50"
    );
    desk.pass(60);
    // Another session's figures are the account's too.
    desk.session("b").tick(5, 60.0);
    assert!(
        session
            .tick(5, 45.0)
            .starts_with("LAND  ctx ▓░░░░░░░░░ 5%  5h ▓▓▓▓▓▓░░░░ 60% ⚠ ~3m ↻2h29m")
    );

    let desk = Desk::new(&[]);
    let session = desk.session("a");
    let mut line = String::new();
    for used in [96.0, 97.0] {
        desk.pass(300);
        line = printed(feed(session.command(&["statusline"]), &session.figures(5, used, 780)));
    }
    assert!(line.starts_with("ctx") && line.contains("97% ↻3m"), "{line}");
    assert_eq!(desk.json(&["walls"])["walls"][1]["refillsFirst"], true);
}

#[test]
fn each_gauge_has_its_own_colour_and_the_line_fits_any_width() {
    let desk = Desk::new(&[]);
    let session = desk.session("a");
    let payload = session.figures(85, 96.0, 9000);
    let mut command = session.command(&["statusline"]);
    command.env_remove("NO_COLOR");
    let line = printed(feed(command, &payload));
    assert!(
        ["\x1b[31mLAND", "\x1b[33mctx", "\x1b[31m5h", "\x1b[32m7d"]
            .iter()
            .all(|part| line.contains(part)),
        "{line:?}"
    );
    for columns in [1, 10, 24, 40, 60, 80] {
        let mut command = session.command(&["statusline"]);
        command.env("COLUMNS", columns.to_string());
        let line = printed(feed(command, &payload));
        assert!(line.trim_end().chars().count() <= columns, "{line}");
        assert!(
            columns < 10 || line.starts_with("LAND") && (columns < 40 || line.contains("96%")),
            "{line}"
        );
    }
}

#[test]
fn a_session_with_a_key_has_no_part_in_the_plan_but_can_have_a_budget() {
    let desk = Desk::new(&[("SESSION_BUDGET_USD", "0.06"), ("SPAWN_GATE", "on")]);
    let keyed = desk.session("keyed");
    desk.session("a").tick(5, 99.0);
    let line = printed(feed(
        keyed.command(&["statusline"]),
        &keyed.payload("statusline/api-key.after-reply", Value::Null),
    ));
    assert_eq!(line, "PREPARE  ctx ▓░░░░░░░░░ 5%  budget ▓▓▓▓▓▓▓▓▓░ 92%  $0.06\n");
    assert_eq!(denial(&keyed.hook("PreToolUse.Agent")), None);
}

#[test]
fn a_chained_line_comes_first_gets_the_payload_and_has_a_deadline() {
    let desk = Desk::new(&[("STATUSLINE_CHAIN_TIMEOUT", "1")]);
    let session = desk.session("a");
    let after = |command| {
        printed(feed(
            session.command(&["statusline", "--after", command]),
            &session.figures(5, 42.0, 9000),
        ))
    };
    assert!(after("/bin/grep -o 'Sonnet 5.6'").starts_with("Sonnet 5.6\nctx "));
    assert!(after("/bin/sleep 600").starts_with("⋯\nctx "));
    assert!(desk.run(&["logs"]).contains("did not finish within 1 s"));
    desk.run(&["config", "set", "statusline_own_line", "off"]);
    assert!(after("echo mine").starts_with("mine  ctx "));
    desk.run(&["config", "set", "guard", "off"]);
    assert_eq!(after("echo mine"), "mine\n");
}

#[test]
fn a_subagents_row_has_its_context_its_age_and_the_usual_length() {
    let desk = Desk::new(&[]);
    let session = desk.session("a");
    for seconds in [100, 900, 300] {
        session.hook("SubagentStart");
        desk.pass(seconds);
        session.hook("SubagentStop");
    }
    assert_eq!(session.tick(5, 42.0).lines().count(), 1);
    session.hook_with("SubagentStart", json!({"agent_id": "x"}));
    let own = |ending: &str| format!(".claude/projects/shop/a/subagents/agent-x.{ending}");
    desk.warden.home.write(own("meta.json"), r#"{"description": "map the\u001b[2J call sites"}"#);
    let call = json!({"type": "assistant", "message": {"id": "m", "model": "claude-haiku-4-5", "usage": {"input_tokens": 36_000, "output_tokens": 1}}});
    desk.warden.home.write(
        own("jsonl"),
        &format!("{call}\n{}\n", json!({"type": "api-request", "text": "x".repeat(60_000)})),
    );
    desk.pass(120);
    let row = "Explore · map the\u{fffd}[2J call sites · ctx 36k/200k (18%) · 2m of ≈5m (n=3)";
    assert_eq!(session.tick(5, 42.0).lines().nth(1), Some(row));
    // One that was killed never stops, and the next turn's end shows that it is gone.
    session.finish();
    assert_eq!(session.tick(5, 42.0).lines().count(), 1);
}

#[test]
fn twenty_sessions_at_a_time_lose_no_sample() {
    let desk = Desk::new(&[]);
    let sessions: Vec<_> = (0..20).map(|number| desk.session(&format!("s{number}"))).collect();
    for round in 0..5 {
        desk.pass(30);
        let start = |(number, session): (i32, &Session)| {
            feed(
                session.command(&["statusline"]),
                &session.figures(5, f64::from(round * 20 + number) / 2.0, 9000),
            )
        };
        let running: Vec<_> = (0..).zip(&sessions).map(start).collect();
        running.into_iter().for_each(|child| drop(printed(child)));
        assert_eq!(desk.json(&["wait"])["limited"], false);
        assert_eq!(
            desk.json(&["walls"])["walls"][1]["usedPercent"],
            f64::from(round * 20 + 19) / 2.0
        );
    }
    let files = warden_tests::files_under(&desk.warden.home.join(STATE).join("quota"));
    let log = files.iter().find(|(path, _)| path.extension().unwrap() == "jsonl").unwrap().1;
    assert_eq!(
        serde_json::Deserializer::from_slice(log).into_iter::<Value>().map(Result::unwrap).count(),
        200
    );
}

#[test]
fn walls_burn_and_the_supervisor_go_by_the_same_series() {
    let desk = Desk::new(&[("SUMMARY_MODEL", "none")]);
    for (id, output) in [("big", 29_998), ("small", 9_998)] {
        desk.session(id).reply(json!({"type": "text", "text": "x"}), output);
    }
    desk.session("big").tick(5, 96.0);
    let walls = desk.json(&["walls"]);
    assert_eq!(
        (text(&walls["mode"]), &walls["weeklyPace"]["projectedPercent"]),
        ("LAND", &json!(82.0))
    );
    assert_eq!(
        (
            text(&walls["shares"][0]["channel"]),
            walls["shares"][0]["percent"].as_f64().unwrap().round()
        ),
        ("big", 75.0)
    );
    assert!(
        desk.run(&["walls"])
            .contains("Of the week, 50% has passed and 41% is used. At this pace it ends at 82%.")
    );
    assert_eq!(desk.json(&["burn"])["quota"][0], walls["walls"][1]);
    (0..2).for_each(|_| drop(desk.json(&["scan"])));
    assert_eq!(desk.warden.deeds(), ["alert wall"]);
}

#[test]
fn a_project_can_move_the_early_warnings_and_cannot_turn_on_a_brake() {
    let desk = Desk::new(&[]);
    desk.warden.fails(
        &["config", "set", "land_seconds", "40m"],
        1,
        &["at most prepare_seconds", "Nothing was written"],
    );
    let session = desk.session("a");
    desk.warden.home.write("shop/.claude/session-warden.toml", "watch_seconds = \"2h\"");
    session.tick(5, 10.0);
    desk.pass(60);
    assert!(session.tick(5, 11.0).starts_with("WATCH"));
    desk.warden.home.write("shop/.claude/session-warden.toml", "spawn_gate = true");
    assert!(session.tick(5, 99.0).starts_with("EMERGENCY"));
    assert_eq!(denial(&session.hook("PreToolUse.Agent")), None);
    assert!(
        str::from_utf8(&desk.command(&["config"]).output().unwrap().stdout)
            .unwrap()
            .contains("spawn_gate has no effect: a project cannot set it")
    );
}

#[test]
fn top_puts_who_waits_first_and_shows_the_pace_of_a_growing_context() {
    let desk = Desk::new(&[]);
    let growing = desk.session("growing");
    let waiting = desk.session("waiting");
    waiting.turn("May I?");
    let entry = json!({"pid": std::process::id(), "sessionId": "waiting", "cwd": waiting.folder, "entrypoint": "cli",
        "status": "waiting", "waitingFor": "permission prompt"});
    desk.warden.home.write(".claude/sessions/1.json", &entry.to_string());
    growing.ask("Read it all");
    for minute in 1..=10 {
        desk.pass(60);
        let usage =
            json!({"input_tokens": 5000, "cache_read_input_tokens": 5000 * minute + 62_000});
        growing.write(json!({"type": "assistant", "message": {"id": minute.to_string(), "model": "claude-haiku-4-5", "usage": usage, "content": []}}));
    }
    let frame = desk.command(&["top"]).env("COLUMNS", "120").output().unwrap().stdout;
    let frame = String::from_utf8(frame).unwrap();
    let rows: Vec<Vec<_>> = frame.lines().map(|line| line.split_whitespace().collect()).collect();
    crate::assert_has(&frame, &["1 waiting for you", "It is waiting for you: permission prompt"]);
    // 117,000 tokens, 5,000 more each minute, and a compaction at 167,000.
    assert_eq!(
        (rows[3][0], &rows[4][8..]),
        ("waiting", &["58%", "0s", "········▄█", "50.0k", "10m"][..]),
        "{frame}"
    );
}

#[test]
fn segments_fit_into_another_line_with_or_without_a_payload() {
    let desk = Desk::new(&[("STATUSLINE_GAUGES", "false")]);
    let session = desk.session("a");
    let payload = session.figures(85, 96.0, 9000);
    let fed = |arguments: &[&str]| printed(feed(session.command(arguments), &payload));
    assert_eq!(fed(&["statusline", "--after", "echo mine"]), "mine\n");
    // With no session open here, only the plan's limits are known.
    assert_eq!(desk.run(&["statusline", "--segment", "ctx,7d,cost"]), "7d 41%\n");
    assert_eq!(fed(&["statusline", "--segment", "7d,budget,cost"]), "7d 41%  $1.50\n");

    let entry = json!({"pid": std::process::id(), "sessionId": "a", "cwd": session.folder, "entrypoint": "cli"});
    desk.warden.home.write(".claude/sessions/1.json", &entry.to_string());
    assert_eq!(desk.run(&["statusline", "--segment=mode,ctx"]), "LAND  ctx 85%\n");
    for (colours, painted) in
        [("ansi", "\x1b[31mLAND\x1b[0m\n"), ("tmux", "#[fg=red,bg=black]LAND#[default]\n")]
    {
        assert_eq!(desk.run(&["statusline", "--segment", "mode", "--color", colours]), painted);
    }
    assert_has(&desk.run(&["statusline", "--segment", "week"]), &["no segment `week`", "7d"]);
}
