use warden_tests::files_under;

use super::*;

/// Sends every captured payload, and returns what the status line shows at the end.
fn send_all(session: &Session) -> String {
    for path in warden_host::files::list(&fixture("claude-code/hooks")).unwrap() {
        session.hook(path.file_stem().unwrap().to_str().unwrap());
    }
    session.tick(5, 96.0)
}

#[test]
fn garbage_and_unknown_flags_exit_0_and_say_nothing() {
    let desk = Desk::new(&[]);
    let huge = format!(
        r#"{{"session_id": "a", "hook_event_name": "Stop", "x": "{}"}}"#,
        "x".repeat(50 << 20)
    );
    let nested = "[".repeat(100_000);
    let odd = r#"{"session_id": 7, "hook_event_name": [], "context_window": {"used_percentage": 1e308, "context_window_size": 0}, "rate_limits": {"five_hour": {"used_percentage": 50, "resets_at": 1e300}}}"#;
    for input in [
        &b""[..],
        b"\xff\x00garbage",
        b"[]",
        b"null",
        odd.as_bytes(),
        nested.as_bytes(),
        huge.as_bytes(),
    ] {
        for command in ["hook", "statusline"] {
            assert_eq!(
                printed(feed(desk.command(&[command, "--no-such-flag", "x", "--after"]), input)),
                ""
            );
        }
    }
    let mut homeless = desk.command(&["hook"]);
    homeless.env_remove("HOME");
    assert_eq!(printed(feed(homeless, b"{}")), "");
    Session { id: "../../../../../escaped".into(), ..desk.session("a") }.tick(5, 5.0);
    assert!(
        files_under(desk.warden.home.path())
            .keys()
            .all(|path| !path.to_string_lossy().contains("escaped") || path.starts_with(STATE))
    );
}

#[test]
fn damaged_files_a_locked_store_and_broken_settings_stop_nothing() {
    let desk = Desk::with_git(&[("SUMMARY_MODEL", "none")]);
    let session = desk.session("a");
    let state = desk.warden.home.join(STATE);
    desk.json(&["scan"]);
    let store = rusqlite::Connection::open(state.join("warden.sqlite")).unwrap();
    store.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").unwrap();
    session.turn("Fix the cart");
    assert!(send_all(&session).starts_with("LAND"));
    for path in files_under(&state).keys() {
        std::fs::write(state.join(path), b"{\"\xff").unwrap();
    }
    desk.warden.home.write(".config/session-warden/config.toml", "not toml");
    assert!(send_all(&session).starts_with("LAND"));
    assert!(context(&session.hook("SessionStart.compact")).contains("Fix the cart"));

    let refs = desk.git("for-each-ref");
    desk.pass(1);
    session.edit("cart.rs", "two");
    session.hook("PreCompact.auto");
    assert_eq!(desk.git("for-each-ref"), refs);
}

#[test]
fn where_nothing_can_be_written_the_figures_and_the_digest_still_show_and_nothing_is_blocked() {
    let desk = Desk::with_git(&[("STOP_BRAKE", "on")]);
    // Unlike a mode, a file in the folder's place also stops root.
    desk.warden.home.write(STATE, "");
    let session = desk.session("a");
    session.turn("Fix the cart");
    assert!(send_all(&session).starts_with("LAND"));
    assert!(context(&session.hook("SessionStart.compact")).contains("Fix the cart"));
    assert_eq!(session.hook("Stop"), Value::Null);
}
