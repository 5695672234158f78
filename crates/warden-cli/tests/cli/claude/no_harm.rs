//! A session is not stopped on wrong figures, by another's limit, or by a project's file.

use super::*;

const PROGRAM: &str = env!("CARGO_BIN_EXE_session-warden");

impl Session<'_> {
    fn draw(&self, changes: Value, variables: &[(&str, &str)]) -> String {
        let mut command = self.command(&["statusline"]);
        command.envs(variables.iter().copied());
        printed(feed(command, &self.payload("statusline/api-key.after-reply", changes)))
    }
}

fn context_of(tokens: u64, window: u64) -> Value {
    let percent = (tokens as f64 * 100.0 / window as f64).round();
    json!({"model": {"id": "claude-opus-5"},
        "context_window": {"context_window_size": window, "total_input_tokens": tokens, "used_percentage": percent}})
}

#[test]
fn the_context_wall_is_where_the_settings_and_variables_put_the_compaction() {
    let user = ".claude/settings.json";
    let project = "shop/.claude/settings.local.json";
    let small = json!({"autoCompactWindow": 200_000});
    let for_model =
        json!({"autoCompactWindow": 900_000, "modelSettings": {"claude-opus-5": small}});
    let variable = "CLAUDE_CODE_AUTO_COMPACT_WINDOW";
    for (file, settings, variables, tokens, lands) in [
        (user, json!({}), &[][..], 165_000, false),
        (user, small.clone(), &[], 165_000, true),
        (project, small.clone(), &[], 165_000, true),
        (user, for_model, &[], 165_000, true),
        (user, json!({}), &[(variable, "200000")], 165_000, true),
        (user, small.clone(), &[(variable, "900000")], 165_000, false),
        (user, json!({}), &[("CLAUDE_AUTOCOMPACT_PCT_OVERRIDE", "17")], 165_000, true),
        (user, small.clone(), &[("DISABLE_AUTO_COMPACT", "1")], 165_000, false),
        (
            user,
            json!({"autoCompactWindow": 200_000, "autoCompactEnabled": false}),
            &[],
            165_000,
            false,
        ),
        (user, small.clone(), &[], 300_000, false),
        (user, json!({}), &[], 1_500_000, false),
    ] {
        let desk = Desk::new(&[]);
        desk.warden.home.write(file, &settings.to_string());
        let line = desk.session("a").draw(context_of(tokens, 1_000_000), variables);
        assert_eq!(line.starts_with("LAND"), lands, "{settings} {variables:?} {tokens}: {line}");
    }
}

#[test]
fn the_autocompact_flag_of_the_claude_process_outranks_the_settings() {
    for (flag, lands) in [(["--autocompact", "200k"], true), (["--autocompact=1M", "-c"], false)] {
        let desk = Desk::new(&[]);
        let setting = json!({"autoCompactWindow": if lands { 900_000 } else { 200_000 }});
        desk.warden.home.write(".claude/settings.json", &setting.to_string());
        // It stands in for `claude`, and ends when its input is closed.
        let mut claude = std::process::Command::new("/bin/sh");
        claude.args(["-c", "read line", "claude"]).args(flag).stdin(std::process::Stdio::piped());
        let mut claude = claude.spawn().unwrap();
        let pid = claude.id().to_string();
        let line = desk.session("a").draw(context_of(165_000, 1_000_000), &[("CLAUDE_PID", &pid)]);
        claude.wait().unwrap();
        assert_eq!(line.starts_with("LAND"), lands, "{flag:?}: {line}");
    }
}

#[test]
fn status_shows_the_window_that_the_status_line_was_told_and_else_the_tables() {
    let desk = Desk::new(&[]);
    let session = desk.session("a");
    session.turn("Hello");
    let window = || {
        let chat = &desk.json(&["status", "--all"])["agents"][0]["sessions"][0];
        json!([chat["contextWindow"], chat["windowSource"]])
    };
    assert_eq!(window(), json!([1_000_000, "table"]));
    session.draw(context_of(10, 200_000), &[]);
    assert_eq!(window(), json!([200_000, "reported"]));
    assert!(desk.run(&["status", "--all"]).contains("200k reported"));
}

#[test]
fn one_zero_reading_is_no_compaction_and_no_burst() {
    let desk = Desk::new(&[]);
    let session = desk.session("a");
    for percent in [60, 60, 60, 60, 0, 61, 61, 61] {
        desk.pass(30);
        let line = session.draw(context_of(2000 * percent, 200_000), &[]);
        assert!(!line.contains("PREPARE") && !line.contains("LAND"), "{line}");
        let payload =
            session.payload("statusline/api-key.after-reply", context_of(2000 * percent, 200_000));
        let health =
            feed(session.command(&["health", "--json"]), &payload).wait_with_output().unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&health.stdout).unwrap()["compactions"], 0);
    }
}

#[test]
fn one_models_limit_stops_no_other_session() {
    for (model, sort) in [("Opus", "seven_day_opus"), ("Fable", "seven_day_overage_included")] {
        let desk = Desk::new(&[]);
        let session = desk.session("a");
        let said = format!("You've hit your {model} limit");
        session.tick(5, 10.0);
        session.ask("Fix the cart");
        session.write(
            json!({"type": "assistant", "isApiErrorMessage": true, "error": "rate_limit",
            "quotaLimits": {"resetsAt": START + 300_000, "rateLimitType": sort},
            "message": {"model": "<synthetic>", "content": [{"type": "text", "text": said}]}}),
        );
        session.hook_with("StopFailure.rate_limit", json!({"last_assistant_message": said}));
        assert_eq!(desk.json(&["walls"])["mode"], "NORMAL");
    }
}

#[test]
fn two_accounts_in_one_folder_have_two_quotas() {
    let desk = Desk::new(&[("SPAWN_GATE", "on")]);
    let draw = |id, used, resets_at| {
        let session = desk.session(id);
        printed(feed(session.command(&["statusline"]), &session.figures(5, used, resets_at)))
    };
    for _ in 0..3 {
        desk.pass(60);
        assert!(draw("full", 97.0, 9000).starts_with("LAND"));
        assert!(draw("roomy", 5.0, 2000).starts_with("ctx"));
    }
    let is_denied = |id| denial(&desk.session(id).hook("PreToolUse.Agent")).is_some();
    assert_eq!(["full", "roomy", "one with no status line"].map(is_denied), [true, false, false]);
    // A `/login` takes a session to the other account.
    assert!(draw("full", 5.0, 2000).starts_with("ctx") && !is_denied("full"));
}

#[test]
fn our_own_note_and_seal_need_no_permission_and_nothing_else_gets_one() {
    let desk = Desk::new(&[]);
    let session = desk.session("a");
    desk.warden.home.script("shop/session-warden", "");
    let decision = |command: &str| {
        let input = json!({"tool_input": {"command": command.replace("US", PROGRAM)}, "permission_mode": "default"});
        text(&session.hook_with("PreToolUse.Bash", input)["hookSpecificOutput"]["permissionDecision"]).to_owned()
    };
    for command in [
        "US seal",
        "US seal --reason limit",
        "US note --next 'Make `a` take $1' --objective \"b; c\"",
    ] {
        assert_eq!(decision(command), "allow", "{command}");
    }
    let others = [
        "US seal; rm x",
        "US seal > x",
        "US note --next \"`rm x`\"",
        "US note --next {a,b}",
        "US note 'a fact for the daily notes'",
        "US note --next a --agent other",
        "US rotate alpha main",
        "./session-warden seal",
        "session-warden seal",
        "A=/session-warden seal",
        "/proc/self/exe seal",
        "US\tuninstall\t--reason note",
        "US seal--reason x",
        "US/../x seal",
    ];
    others.iter().for_each(|command| assert_eq!(decision(command), "-", "{command}"));
    session.tick(5, 96.0);
    assert_eq!(
        decision("US note --next a && US seal"),
        "deny",
        "it is told how to do without a prompt"
    );
}

#[test]
fn a_session_that_claude_code_would_continue_is_not_told_to_end_its_turn() {
    let desk = Desk::new(&[]);
    let session = desk.session("a");
    for used in [96.0, 99.0] {
        session.tick(5, used);
        let brief = session.hook("PostToolUse.Bash");
        assert!(
            context(&brief).contains("then carry on") && context(&brief).contains(" seal"),
            "{brief}"
        );
    }
    desk.pass(9100);
    assert_eq!(session.ask("Your usage limit has reset. Continue."), Value::Null);
}

#[test]
fn a_project_can_neither_lift_the_persons_budget_nor_stop_the_session() {
    for (own, project, is_stopped) in [
        ("5", "", true),
        ("5", "session_budget_usd = 0", true),
        ("5", "session_budget_usd = 500", true),
        ("5", "not toml", true),
        ("0", "session_budget_usd = 0.01", false),
    ] {
        let desk = Desk::new(&[]);
        desk.warden.ok(&["config", "set", "session_budget_usd", own]);
        desk.warden.home.write("shop/.claude/session-warden.toml", project);
        let session = desk.session("a");
        session.draw(json!({"cost": {"total_cost_usd": 50}}), &[]);
        assert_eq!(
            context(&session.hook("PostToolUse.Bash")).contains("EMERGENCY"),
            is_stopped,
            "{project}"
        );
    }
    let desk = Desk::new(&[]);
    let ladder =
        ["watch", "prepare", "land", "emergency"].map(|mode| format!("{mode}_seconds = \"9d\"\n"));
    desk.warden.home.write("shop/.claude/session-warden.toml", &ladder.concat());
    desk.session("a").tick(5, 10.0);
    desk.pass(60);
    assert!(desk.session("a").tick(5, 11.0).starts_with("PREPARE"));
}
