use warden_tests::files_under;

use crate::*;

fn set_model(home: &Scratch, model: &str) -> warden_core::Result<Option<std::path::PathBuf>> {
    open(home).models().unwrap().set_chain("ada", &[model.to_owned(), "a-fallback".to_owned()])
}

#[test]
fn a_model_is_set_and_nothing_else_moves() {
    for (before, after) in [
        (
            "# Mine\nmodel:\n  default: a  # cheap\n  api_key: k\n",
            "# Mine\nmodel:\n  default: \"no\"  # cheap\n  api_key: k\n",
        ),
        (
            "model: {default: a, provider: 'x',\n  base_url: y} # flow\n",
            "model: {default: \"no\", provider: 'x',\n  base_url: y} # flow\n",
        ),
        ("\u{feff}model: a # plain\r\n7: on\r\n", "\u{feff}model: \"no\" # plain\r\n7: on\r\n"),
        (
            "model:\n    provider: x\n# End\n",
            "model:\n    provider: x\n    default: \"no\"\n# End\n",
        ),
        ("# Nothing yet", "# Nothing yet\nmodel:\n  default: \"no\"\n"),
    ] {
        let home = Scratch::empty();
        home.write(CONFIG, before);
        let backup = set_model(&home, "no").unwrap().unwrap();
        assert_eq!((home.read(CONFIG), home.read(&backup)), (after.into(), before.into()));
        assert_ne!(set_model(&home, "a\"b#c: {d}\\é").unwrap().unwrap(), backup);
        assert_eq!(open(&home).models().unwrap().chain("ada").unwrap(), ["a\"b#c: {d}\\é"]);
    }
}

#[test]
fn what_cannot_be_edited_safely_is_left_alone() {
    for text in
        ["model: [", "model: [a]\n", "model: &m {default: a}\nauxiliary: *m\n", "- a list\n"]
    {
        let home = Scratch::empty();
        home.write(CONFIG, text);
        let before = files_under(home.path());
        assert_eq!(set_model(&home, "b").unwrap_err().path(), Some(&*home.join(CONFIG)), "{text}");
        assert_eq!(files_under(home.path()), before);
    }
}

#[test]
fn installing_and_uninstalling_keep_the_users_own_hooks_and_comments() {
    for before in [
        "# Mine\nmodel: a # cheap\n# End\n",
        "hooks:\r\n  pre_llm_call:\r\n  - command: audit # theirs\r\n\r\n# Next\r\nmodel: a\r\n",
        "plugins:\n  enabled:\n  - theirs # why\n  disabled: []\nmodel: a\n",
        "plugins: {enabled: [theirs]}\n",
        "hooks:\n  on_session_end: []  # none yet\nmodel: a\n",
        "hooks: {pre_llm_call: [{command: audit}]} # flow\nhooks_auto_accept: false\n",
        "hooks:\n  pre_tool_call:\n    - command: guard\n      matcher: terminal\n  # Off for now\nz: |\n  text\n",
    ] {
        let home = Scratch::empty();
        home.write(CONFIG, before);
        home.write("it's here/warden", "");
        let approvals = ".hermes-ada/shell-hooks-allowlist.json";
        home.write(approvals, r#"{"approvals": [{"event": "pre_llm_call", "command": "audit"}]}"#);
        let is_hooked = || open(&home).memory().unwrap().layout(&dm()).unwrap().hooked;
        let moved = Home::at(home.join(".hermes-ada"), &env(&home))
            .with_hook_program(home.join("it's here/warden"));
        for runtime in [open(&home), Hermes::new(moved)] {
            runtime.wiring().unwrap().install(false).unwrap();
            assert_eq!((is_hooked(), home.read(CONFIG).matches("hermes-hook").count()), (true, 4));
        }
        assert!(!home.read(CONFIG).contains("hooks_auto_accept: true"));
        assert!(open(&home).wiring().unwrap().checks().iter().all(|check| check.name != "plugin"));
        std::fs::remove_file(home.join("it's here/warden")).unwrap();
        assert!(!is_hooked(), "its program is gone");

        open(&home).wiring().unwrap().uninstall(false).unwrap();
        assert_eq!(home.read(CONFIG), before);
        assert!(!home.join(".hermes-ada/plugins/session-warden").exists());
        assert_eq!(home.read(approvals).matches("command").count(), 1);
    }
}

#[tokio::test]
async fn the_window_is_the_one_that_hermes_would_use() {
    use warden_core::WindowSource::{Configured, Reported, Table};
    let overrides = "model_overrides: {acme: {m: {context_window: 300000}}}";
    for (model, config, window) in [
        ("claude-sonnet-4-6", "", Some((1_000_000, Table))),
        ("anthropic/claude-opus-4.8", "", Some((1_000_000, Table))),
        ("claude-haiku-4-5", "", Some((200_000, Table))),
        ("cached", "", Some((64_000, Reported))),
        ("cached", "model: {context_length: 90000}", Some((90_000, Configured))),
        ("m", overrides, Some((300_000, Configured))),
        (
            "m",
            "custom_providers: [{models: {m: {context_length: 70000}}}]",
            Some((70_000, Configured)),
        ),
        ("m", "", None),
    ] {
        let home = capture(NEW);
        home.write(CONFIG, config);
        home.write(
            ".hermes-ada/context_length_cache.yaml",
            "context_lengths: {cached@http://a: 64000}",
        );
        sql(&home, &format!("UPDATE sessions SET model = '{model}'"));
        let state = state(&open(&home), &dm()).await;
        assert_eq!(state.context_window.zip(state.window_source), window, "{model} {config}");
    }
}

#[test]
fn a_chat_needs_setup_until_the_hook_is_installed() {
    let home = capture(NEW);
    let needs = || open(&home).memory().unwrap().layout(&dm()).unwrap().needs_setup;
    assert_eq!(needs().as_deref(), Some("session-warden install hermes"));
    open(&home).wiring().unwrap().install(false).unwrap();
    assert_eq!(needs(), None);
}
