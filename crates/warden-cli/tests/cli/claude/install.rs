use warden_tests::files_under;

use super::*;

const SETTINGS: &str = ".claude/settings.json";
const THEIRS: &str = "{\r\n\t\"model\":\"opus\",  \"n\": 1.50,\r\n\t\"statusLine\": {\"type\": \"command\", \"command\": \"echo \\\"it's \\u0024HOME\\\"\", \"padding\": 1},\r\n\
    \t\"hooks\": {\"Stop\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"say session-warden hook\"}]}], \"Other\": []}\r\n}";

fn settings(desk: &Desk, path: &str) -> Value {
    json_in(&desk.warden.home.join(path))
}

/// Runs the status line of a settings file, as Claude Code would.
fn status_line(desk: &Desk, path: &str) -> String {
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("HOME", desk.warden.home.path()).current_dir(desk.warden.home.path());
    shell.args(["-c", text(&settings(desk, path)["statusLine"]["command"])]);
    printed(feed(shell, &desk.session("a").figures(5, 42.0, 9000)))
}

#[test]
fn uninstall_gives_back_every_byte_and_a_second_install_changes_nothing() {
    for theirs in [
        Some(THEIRS),
        Some(""),
        Some("\u{feff}{}"),
        Some(r#"{"hooks": {}, "statusLine": null}"#),
        None,
    ] {
        let desk = Desk::new(&[]);
        let claude = || files_under(&desk.warden.home.join(".claude"));
        theirs.into_iter().for_each(|theirs| desk.warden.home.write(SETTINGS, theirs));
        desk.warden.home.write(".claude/commands/burn.md", "my own");
        let before = claude();
        desk.run(&["install", "claude", "--yes", "--dry-run"]);
        assert_eq!(
            (claude(), desk.run(&["config", "get", "spawn_gate"])),
            (before.clone(), "false\n".into())
        );
        assert!(desk.run(&["install", "claude", "--yes"]).contains("burn.md is your own"));
        assert_eq!(claude().len(), before.len() + 10 + usize::from(theirs.is_none()));
        assert_eq!(desk.run(&["install", "claude", "--yes"]), "Nothing needed changing.\n");
        desk.run(&["uninstall", "claude"]);
        assert_eq!(claude(), before);
    }
}

#[test]
fn what_the_person_has_or_adds_survives_and_their_status_line_still_runs() {
    let desk = Desk::new(&[]);
    desk.warden.home.write(SETTINGS, THEIRS);
    let mut expected = settings(&desk, SETTINGS);
    assert!(desk.run(&["install", "claude"]).contains("config set spawn_gate on"));
    assert_eq!(desk.run(&["config", "get", "stop_brake"]), "false\n");
    assert!(
        status_line(&desk, SETTINGS)
            .starts_with(&format!("it's {}\n\x1b[32mctx", desk.warden.home.path().display()))
    );
    let mut installed = settings(&desk, SETTINGS);
    assert_eq!(installed["hooks"]["Stop"][0], expected["hooks"]["Stop"][0]);

    let added = json!({"type": "command", "command": "mine"});
    installed["hooks"]["PreCompact"][0]["hooks"].as_array_mut().unwrap().push(added.clone());
    expected["hooks"]["PreCompact"] = json!([{"hooks": [added]}]);
    desk.warden.home.write(SETTINGS, &installed.to_string());
    desk.run(&["uninstall", "claude"]);
    assert_eq!(settings(&desk, SETTINGS), expected);
}

#[test]
fn a_file_that_is_not_understood_is_left_alone() {
    for (broken, cause) in [
        ("{\"a\": 1,\n}", "line 2"),
        ("[]", "not a JSON object"),
        (r#"{"hooks": {"Stop": 1}}"#, "hooks.Stop"),
    ] {
        let desk = Desk::new(&[]);
        desk.warden.home.write(SETTINGS, broken);
        desk.warden.fails(&["install", "claude", "--yes"], 1, &["settings.json", cause]);
        assert_eq!(
            (
                desk.warden.home.read(SETTINGS).as_str(),
                files_under(&desk.warden.home.join(".claude")).len()
            ),
            (broken, 2)
        );
    }
}

#[test]
fn init_chains_a_projects_own_line_as_it_is_at_the_time() {
    let desk = Desk::new(&[]);
    let local = "shop/.claude/settings.local.json";
    let theirs = |word: &str| {
        let line = json!({"statusLine": {"type": "command", "command": format!("echo ${{NOTHING:-{word}}}")}});
        desk.warden.home.write("shop/.claude/settings.json", &line.to_string());
    };
    let is_hidden =
        || desk.json(&["doctor", "--resume"]).to_string().contains("session-warden init");
    desk.run(&["install", "claude"]);
    assert_eq!(desk.run(&["init"]), "Nothing needed changing.\n");
    theirs("first");
    assert!(is_hidden());
    desk.run(&["init"]);
    theirs("second");
    assert!(!is_hidden() && status_line(&desk, local).starts_with("second\n\x1b[32mctx"));
    desk.run(&["uninstall", "claude"]);
    assert!(!desk.warden.home.join(local).exists());
}

#[test]
fn the_plugin_has_the_same_hooks_and_gives_way_to_the_installed_ones() {
    let desk = Desk::new(&[]);
    let session = desk.session("a");
    session.turn("Fix the cart");
    let as_plugin = || {
        printed(feed(
            session.command(&["hook", "--plugin"]),
            &session.payload("hooks/SessionStart.compact", Value::Null),
        ))
    };
    assert!(as_plugin().contains("Fix the cart"));
    desk.run(&["install", "claude"]);
    assert_eq!(as_plugin(), "");
    let limits = |settings: Value| {
        let events = settings["hooks"].as_object().unwrap().iter();
        events
            .map(|(event, groups)| (event.clone(), groups[0]["hooks"][0]["timeout"].clone()))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        limits(json_in(&fixture("../../crates/adapter-standalone/plugin/hooks/hooks.json"))),
        limits(settings(&desk, SETTINGS))
    );
}

#[test]
fn a_program_with_another_file_name_installs_once_and_any_copy_takes_it_out() {
    let desk = Desk::new(&[]);
    let theirs = json!({"statusLine": {"type": "command", "command": "echo mine"}});
    desk.warden.home.write(SETTINGS, &theirs.to_string());
    let program = desk.warden.copy_program("sw");
    for theme in ["dark", "light"] {
        printed(feed(desk.warden.command_of(&program, &["install", "claude", "--yes"]), b""));
        let mut edited = settings(&desk, SETTINGS);
        edited["theme"] = theme.into();
        desk.warden.home.write(SETTINGS, &edited.to_string());
    }
    assert_eq!(settings(&desk, SETTINGS)["hooks"]["Stop"].as_array().unwrap().len(), 1);
    let shown = status_line(&desk, SETTINGS);
    assert!(shown.starts_with("mine\n") && shown.lines().count() == 2, "{shown}");
    desk.run(&["uninstall", "claude", "--yes"]);
    assert_eq!(
        settings(&desk, SETTINGS),
        json!({"statusLine": theirs["statusLine"], "theme": "light"})
    );
}
