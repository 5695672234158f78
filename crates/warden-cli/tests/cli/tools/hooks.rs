//! `install`, and what the hooks hand back.

use serde_json::{Value, json};
use warden_tests::{files_under, json_in};

use super::{CODEX, GEMINI, OPENCODE, assert_lacks};
use crate::{Warden, assert_has, text};

impl Warden {
    fn codex_hook(&self, session: &str, event: &str, source: &str) -> String {
        let transcript =
            if session == CODEX { self.rollout(CODEX) } else { self.home.join(session) };
        let payload = json!({"session_id": session, "transcript_path": transcript, "cwd": self.home.join("shop"), "hook_event_name": event, "source": source});
        self.hook("codex-hook", &payload)
    }

    fn finding(&self, check: &str) -> String {
        let report: Value = serde_json::from_str(&self.run(&["doctor", "--json"]).out).unwrap();
        let found = report["checks"].as_array().unwrap().iter().find(|own| own["name"] == check);
        found
            .map(|own| format!("{}: {}", text(&own["status"]), text(&own["finding"])))
            .unwrap_or_default()
    }
}

#[test]
fn uninstall_gives_back_each_file_and_install_asks_about_nothing_that_blocks() {
    let warden = Warden::with_coding_tools();
    warden.home.write(".gemini/settings.json", "\u{feff}{\r\n  // Mine\r\n  \"theme\": 1\r\n}\r\n");
    let theirs =
        || [".codex", ".gemini", ".config"].map(|folder| files_under(&warden.home.join(folder)));
    let before = theirs();
    for tool in ["codex", "gemini", "opencode"] {
        assert_eq!(warden.finding(tool), "");
        assert_lacks(&warden.ok(&["install", tool, "--yes"]), &["spawn_gate", "Nothing needed"]);
        assert_has(&warden.ok(&["install", tool]), &["Nothing needed changing"]);
    }
    assert_has(&warden.finding("codex"), &["warn: you have not yet trusted our hooks"]);
    assert_has(
        &(warden.finding("gemini") + &warden.finding("opencode")),
        &["ok: the hooks", "ok: the plugin"],
    );
    assert_eq!(
        warden.home.read(".codex/config.toml").as_bytes(),
        before[0][std::path::Path::new("config.toml")]
    );
    for tool in ["codex", "gemini", "opencode"] {
        warden.ok(&["uninstall", tool]);
    }
    assert!(theirs() == before);
    warden.home.write(".config/opencode/plugins/session-warden.js", "// Mine");
    warden.fails(&["install", "opencode"], 1, &["did not write it"]);
}

#[test]
fn no_hook_of_the_persons_changes_its_place_because_codex_trusts_it_by_that() {
    let warden = Warden::with_coding_tools();
    warden.ok(&["install", "codex"]);
    let path = warden.home.join(".codex/hooks.json");
    let mut hooks = json_in(&path);
    let later = json!({"hooks": [{"type": "command", "command": "mine"}]});
    hooks["hooks"]["Stop"].as_array_mut().unwrap().push(later.clone());
    warden.home.write(&path, &hooks.to_string());
    assert_has(&warden.ok(&["install", "codex"]), &["Nothing needed changing"]);
    warden.ok(&["uninstall", "codex"]);
    assert_eq!(json_in(&path)["hooks"]["Stop"][2], later);
    assert_lacks(&warden.home.read(&path), &["codex-hook"]);
}

#[test]
fn codex_gets_its_work_back_after_a_compaction_and_a_clear_and_is_never_blocked() {
    let warden = Warden::with_coding_tools()
        .with("REFEREE", "on")
        .with("REFEREE_TOKEN_BUDGET", "1")
        .with("STOP_BRAKE", "on");
    for event in ["SessionStart", "UserPromptSubmit", "Stop", "UserPromptSubmit", "PreCompact"] {
        assert_eq!(warden.codex_hook(CODEX, event, "startup"), "", "{event}");
    }
    let work = ["additionalContext", "Never change the public API", "Backfill the March invoices"];
    assert_has(&warden.codex_hook(CODEX, "SessionStart", "compact"), &work);
    assert_has(&warden.codex_hook("cleared", "SessionStart", "clear"), &work);
    assert_lacks(&warden.codex_hook("new", "SessionStart", "startup"), &["public API"]);

    // With another thread open in the folder, it is not known which of the two was cleared.
    warden.codex_hook(CODEX, "UserPromptSubmit", "");
    let other = "01a2c580-c288-7f82-9c6e-b637fbf80487";
    let _loaded = warden_host::Lock::take(
        &warden.home.join(format!(".codex/thread-writer-locks/{other}.lock")),
    )
    .unwrap();
    assert_lacks(&warden.codex_hook("unsure", "SessionStart", "clear"), &["public API"]);
}

#[test]
fn gemini_cli_gets_the_handoff_once_after_a_compression_and_opencode_with_every_request() {
    let warden = Warden::with_coding_tools();
    let shop = warden.home.join("shop");
    let gemini = |session: &str| {
        warden.hook("gemini-hook", &json!({"session_id": session, "cwd": shop, "hook_event_name": "BeforeAgent", "transcript_path": "/gone"}))
    };
    assert_has(&gemini(GEMINI), &["just been compacted", "Never change the public API"]);
    assert_eq!(gemini(GEMINI), "");
    assert_has(&gemini("new"), &["a handoff from", "resume"]);

    let opencode = |session: &str| {
        warden
            .hook("opencode-hook", &json!({"session": session, "folder": shop, "event": "request"}))
    };
    let shown = opencode(OPENCODE);
    assert_has(&shown, &["just been compacted", "Never change the public API"]);
    assert_eq!(opencode(OPENCODE), shown, "a text that changes would spoil the prompt cache");
    assert_eq!(opencode("ses_d3a863b65ffegjy3RcEHu4Mmrz"), "", "it is a subagent");
}
