use super::*;

#[test]
fn a_compaction_and_a_reboot_hand_the_digest_back_and_rules_outlast_both() {
    let desk = Desk::with_git(&[]);
    let first = desk.session("first");
    first.ask("Never touch the prices. Fix the cart with TOKEN=hunter2hunter2.");
    first.edit("cart.rs", "two\n");
    first.finish();
    first.run(&["note", "--next", "--help the tests pass", "--objective", "A cart that adds up"]);
    first.hook("PreCompact.auto");
    let compacted = first.hook("SessionStart.compact");
    first.run(&["seal"]);
    let (second, rebooted) = first.clear("second");
    for told in [&compacted, &rebooted].map(context) {
        for part in [
            "## Next action\nNoted: --help the tests pass\n",
            "A cart that adds up",
            "Uncommitted: cart.rs",
            "refs/session-warden/first/",
        ] {
            assert!(told.contains(part) && !told.contains("hunter2"), "{part} in {told}");
        }
    }
    second.turn("Go on");
    second.ask("/reboot");
    let (_, told) = second.clear("third");
    assert!(
        ["Never touch the prices.", "A cart that adds up"]
            .iter()
            .all(|part| context(&told).contains(part))
    );
    assert!(!context(&told).contains("the tests pass"));
}

#[test]
fn a_bare_clear_and_a_new_session_get_one_line_once() {
    let desk = Desk::with_git(&[]);
    let first = desk.session("first");
    first.turn("Fix the cart");
    first.run(&["seal"]);
    first.turn("One more thing");
    let (second, told) = first.clear("second");
    assert!(
        context(&told).contains("session-warden resume") && context(&told).lines().count() == 1,
        "{told}"
    );
    assert!(!told.to_string().contains("Fix the cart"));
    assert_eq!(desk.session("third").hook("SessionStart.startup"), Value::Null);

    second.turn("Mend the till");
    second.open_since(0);
    assert_eq!(desk.session("fourth").hook("SessionStart.startup"), Value::Null);
    std::fs::remove_dir_all(desk.warden.home.join(".claude/sessions")).unwrap();
    for (variable, value) in [("OPENCLAW_CLI", "1"), ("CLAUDE_CODE_ENTRYPOINT", "sdk-cli")] {
        let unattended = desk.session("bot");
        let mut command = desk.session("bot").command(&["hook"]);
        command.env(variable, value);
        assert_eq!(
            printed(feed(command, &unattended.payload("hooks/SessionStart.startup", Value::Null))),
            ""
        );
    }
    assert!(
        text(&desk.session("fifth").hook("SessionStart.startup")["systemMessage"])
            .contains("a handoff from")
    );
}

#[test]
fn a_session_killed_in_a_risky_command_leaves_that_at_the_top() {
    let desk = Desk::with_git(&[]);
    let killed = desk.session("killed");
    killed.ask("Ship it");
    killed.call("Bash", json!({"command": "cd infra && terraform apply"}));
    assert!(context(&desk.session("new").hook("SessionStart.startup")).contains("cut off"));
    let resumed = desk.session("new").run(&["resume"]);
    assert!(resumed.starts_with("INCOMPLETE: a tool call never returned"));
    assert!(
        resumed
            .split("\n## ")
            .nth(1)
            .unwrap()
            .ends_with("first)\n- Bash cd infra && terraform apply\n"),
        "{resumed}"
    );
}

#[test]
fn two_sessions_on_one_branch_keep_their_own_and_branches_are_apart() {
    let desk = Desk::with_git(&[]);
    let a = desk.session("aaa");
    let b = desk.session("bbb");
    for session in [&a, &b] {
        session.turn(&format!("Task of {}", session.id));
        session.run(&["note", "--next", &format!("Step of {}", session.id)]);
        session.run(&["seal"]);
    }
    let (_, told) = a.clear("after");
    assert!(context(&told).contains("Step of aaa") && !context(&told).contains("of bbb"));
    let next = |arguments: &[&str]| desk.json(&[&["resume"], arguments].concat())["next"].clone();
    assert_eq!([next(&[]), next(&["--session", "b"])], ["Step of aaa", "Step of bbb"]);
    assert_eq!(desk.json(&["resume"])["others"], json!(["bbb"]));

    for elsewhere in ["checkout -q -b other", "checkout -q --detach"] {
        desk.git(elsewhere);
        let output = desk.command(&["resume"]).output().unwrap();
        assert!(
            str::from_utf8(&output.stderr).unwrap().contains("there is no handoff for"),
            "{output:?}"
        );
    }
    desk.session("detached").turn("Bisect");
    assert_eq!(desk.json(&["resume"])["session"], "detached");
    desk.git("worktree add -q ../tree main");
    let in_tree = Session { folder: desk.warden.home.join("tree"), ..desk.session("new") };
    assert!(in_tree.run(&["resume"]).contains("Step of aaa"));
}

#[test]
fn resume_says_what_has_changed_since() {
    let desk = Desk::with_git(&[]);
    let session = desk.session("a");
    session.ask("Fix the cart");
    ["cart.rs", "same.rs", "gone.rs"].into_iter().for_each(|name| session.edit(name, "two\n"));
    session.finish();
    assert!(desk.run(&["resume"]).ends_with("Nothing has changed. Files checked: 3\n"));
    let before = desk.git("rev-parse HEAD");
    for (name, content) in [("cart.rs", "TWO\n"), ("same.rs", "two\n"), ("new.rs", "")] {
        desk.warden.home.write(format!("shop/{name}"), content);
    }
    std::fs::remove_file(desk.warden.home.join("shop/gone.rs")).unwrap();
    desk.git("commit -q -m second cart.rs");
    assert_eq!(
        desk.json(&["resume"])["changes"],
        json!({
            "unchanged": 1, "changed": ["cart.rs"], "missing": ["gone.rs"], "newlyUncommitted": ["new.rs"],
            "noLongerUncommitted": ["cart.rs", "gone.rs"], "head": [before, desk.git("rev-parse HEAD")],
            "commits": [desk.git("log -1 --format=%h") + " second"], "place": null,
        })
    );
    desk.git("checkout -q -b other");
    assert!(desk.run(&["resume", "--session", "a"]).contains("branch main; this is"));
}

#[test]
fn outside_git_a_note_at_the_shell_reaches_the_folders_first_session() {
    let desk = Desk::new(&[]);
    desk.run(&["note", "--next", "Call the supplier"]);
    assert_eq!(desk.json(&["resume"])["next"], "Call the supplier");
    let session = desk.session("a");
    session.turn("Hello");
    assert!(
        context(&session.hook("SessionStart.compact"))
            .contains("Call the supplier (noted before the latest request")
    );
    assert_eq!(desk.json(&["note", "--next", ""])["next"], Value::Null);
}

#[test]
fn the_doctor_wants_a_next_action_and_a_cold_reader_gets_the_checkpoint() {
    let desk = Desk::with_git(&[]);
    let session = desk.session("a");
    let failed = |flags: &[&str]| {
        let report = desk.json(&[&["doctor", "--resume"], flags].concat());
        let failures =
            report["checks"].as_array().unwrap().iter().filter(|check| check["status"] == "fail");
        let names: Vec<_> = failures.map(|check| text(&check["name"]).to_owned()).collect();
        assert_eq!(report["resumable"], names.is_empty());
        names
    };
    assert_eq!(failed(&[]), ["handoff"]);
    session.ask("Fix the cart");
    session.edit("cart.rs", "SEALED CONTENT\n");
    session.finish();
    assert_eq!(
        (failed(&[]), desk.command(&["doctor", "--resume"]).output().unwrap().status.code()),
        (vec!["next action".into()], Some(1))
    );
    session.run(&["note", "--next", "Round the total in cart.rs"]);
    session.run(&["seal"]);
    assert!(desk.run(&["doctor", "--resume"]).ends_with("\nRESUMABLE\n"));

    desk.warden.home.write("shop/cart.rs", "LATER CONTENT\n");
    for (answer, failures) in [("I would round the total in cart.rs", 0), ("No idea", 1)] {
        desk.warden
            .home
            .script("bin/claude", &format!(r#"cat >~/asked; echo '{{"result": "{answer}"}}'"#));
        assert_eq!(failed(&["--cold"]).len(), failures);
    }
    let asked = desk.warden.home.read("asked");
    assert!(
        asked.contains("SEALED CONTENT")
            && asked.contains("Round the total")
            && !asked.contains("LATER CONTENT")
    );
    assert_eq!(desk.git("worktree list").lines().count(), 1);
}

#[test]
fn a_scripts_handoff_does_not_hide_the_persons() {
    let desk = Desk::with_git(&[]);
    desk.session("person").turn("Fix the cart");
    desk.pass(60);
    let script = desk.session("script");
    script.write(json!({"type": "user", "message": {"content": "Write a commit message"}}));
    let mut hook = script.command(&["hook"]);
    hook.env("CLAUDE_CODE_ENTRYPOINT", "sdk-cli");
    printed(feed(hook, &script.payload("hooks/Stop", Value::Null)));
    assert!(desk.run(&["resume"]).contains("Fix the cart"));
    assert!(desk.run(&["resume", "--session", "script"]).contains("Write a commit message"));
}

#[test]
fn no_field_of_a_seal_keeps_a_secret() {
    let desk = Desk::with_git(&[]);
    let session = desk.session("a");
    session.ask("Log in with password=heron-1");
    session.run(&["note", "--next", "Use TOKEN=heron-2", "--objective", "Rotate API_KEY=heron-3"]);
    session.run(&["seal", "--reason", "before I paste SECRET=heron-4"]);
    for (path, bytes) in warden_tests::files_under(&desk.warden.home.join(STATE)) {
        assert!(!String::from_utf8_lossy(&bytes).contains("heron"), "{path:?}");
    }
}

#[test]
fn the_brief_outlasts_reboots_and_short_replies_and_a_carried_to_do_can_be_closed() {
    let desk = Desk::with_git(&[]);
    let mut session = desk.session("first");
    session.ask("Add partial refunds, and keep the old API until March.");
    session.call("TaskCreate", json!({"subject": "Add refund()"}));
    session.write(json!({"type": "user", "toolUseResult": {"task": {"id": "1"}},
        "message": {"content": [{"type": "tool_result", "tool_use_id": "TaskCreate"}]}}));
    session.finish();
    let mut told;
    (session, told) = session.reboot("second");
    assert_has(&told, &["Go on with: Add refund()", "session-warden note --done", "recall"]);

    for id in ["third", "fourth"] {
        ["yes", "ok", "go on", "continue"].into_iter().for_each(|word| session.turn(word));
        session.turn("New topic: mend the typo in the footer.");
        (session, told) = session.reboot(id);
    }
    assert_has(&told, &["keep the old API until March", "] Add refund()"]);
    for stale in ["Go on with: ", "/reboot", "Type /clear", "Nothing was pending"] {
        assert!(!told.contains(stale), "{stale} in {told}");
    }
    session.turn("Close the refunds");
    session.run(&["note", "--done", &told.split_once("- [").unwrap().1[..10]]);
    assert!(!session.reboot("fifth").1.contains("] Add refund()"));
}

#[test]
fn a_transcript_that_has_moved_is_followed() {
    let desk = Desk::with_git(&[]);
    let session = desk.session("first");
    session.turn("What does the cart do?");
    session.ask("Add the heron column");
    session.call("Bash", json!({"command": "alembic upgrade head"}));
    let moved = desk.warden.home.join(".claude/projects/shop-worktree/first.jsonl");
    std::fs::create_dir(moved.parent().unwrap()).unwrap();
    std::fs::rename(session.transcript(), moved).unwrap();
    let told = desk.run(&["resume", "--session", "first"]);
    assert_has(&told, &["What does the cart do?", "> Add the heron column", "alembic upgrade"]);
}

#[test]
fn what_a_summary_added_stays_when_the_hooks_build_the_handoff_again() {
    let desk = Desk::with_git(&[]);
    let summary = "## What was happening\nThe cart.\n## Decisions made\n- Cents, since floats drift.\n\
        ## Pending\n- Tell Finance\n## Rules\n- Leave the prices alone.";
    desk.warden.home.write("answer", &json!({"result": summary}).to_string());
    desk.warden.home.script("bin/claude", r#"cat >/dev/null; cat "$HOME/answer""#);
    let first = desk.session("first");
    first.turn("Fix the cart. Leave the prices alone.");
    first.open_since(60);
    desk.run(&["handoff", "unknown"]);
    first.turn("Go on");
    let (second, told) = first.reboot("second");
    second.turn("Something else");
    for told in [told, second.reboot("third").1] {
        assert_has(&told, &["- Cents, since", "] Tell Finance", "] Leave the prices alone."]);
    }
}

#[test]
fn a_hook_reads_only_the_latest_handoffs_of_a_place() {
    let desk = Desk::new(&[]);
    for number in 0..22 {
        desk.session(&format!("s{number}")).turn(&format!("Task {number}."));
    }
    let listed = || warden_tests::files_under(&desk.warden.home.join(STATE).join("claude/recent"));
    assert_eq!(listed().len(), 20);
    // A state of format 1 has no such list.
    std::fs::remove_dir_all(desk.warden.home.join(STATE).join("claude/recent")).unwrap();
    assert_has(&desk.run(&["resume", "--dry-run"]), &["Task 21."]);
    assert_eq!(listed().len(), 20);
    assert_has(&desk.run(&["resume", "--session", "s0"]), &["Task 0."]);
}

#[test]
fn a_forgotten_session_is_taken_out_of_those_that_carried_on_from_it() {
    let desk = Desk::new(&[]);
    let first = desk.session("first-session");
    first.turn("My diagnosis is zebrafever");
    let (second, _) = first.reboot("second");
    second.turn("Mend the till");
    let (third, told) = second.reboot("third");
    assert_has(&told, &["zebrafever"]);
    third.turn("Mend the cart");
    std::fs::remove_file(first.transcript()).unwrap();
    desk.run(&["forget", "--session", "first-session", "--yes"]);
    assert_has(&third.reboot("fourth").1, &["Mend the cart"]);
    for (path, bytes) in warden_tests::files_under(&desk.warden.home.join(STATE)) {
        assert!(!String::from_utf8_lossy(&bytes).contains("zebrafever"), "{path:?}");
    }
}

#[test]
fn reboot_types_clear_only_after_a_new_note_and_with_no_task_left() {
    let desk = Desk::new(&[]);
    let session = desk.session("a");
    let advice = |is_noted: bool, changes: Value| {
        session.ask("/reboot");
        is_noted.then(|| session.run(&["note", "--next", "Ship it"]));
        let mut command = session.command(&["hook"]);
        command.env("TMUX_PANE", "%1");
        printed(feed(command, &session.payload("hooks/Stop", changes)))
    };
    assert_has(&advice(true, json!({"session_crons": [{"id": "c1"}]})), &["still running"]);
    assert_has(&advice(true, json!({"background_tasks": [{"id": "b1"}]})), &["still running"]);
    assert_has(&advice(false, Value::Null), &["wrote down no next step"]);
    session.ask("Something else");
    assert_eq!(session.hook("Stop"), Value::Null);
}
