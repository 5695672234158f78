use std::process::Stdio;

use crate::{Warden, assert_has};

const FILE: &str = ".config/session-warden/config.toml";

#[test]
fn each_layer_beats_the_one_before_and_is_named() {
    let warden = Warden::empty();
    let check = |warden: &Warden, value: &str, source: &str| {
        let shown = warden.json(&["config", "get", "max_turns"]);
        assert_eq!(shown["value"], value);
        assert!(shown["source"].as_str().unwrap().ends_with(source), "{shown}");
    };
    check(&warden, "500", "default");
    warden.home.write(
        "session-warden/config/thresholds.env",
        "# x\nWARDEN_MAX_TURNS=${WARDEN_MAX_TURNS:-1}\nWARDEN_OTHER=$(id)",
    );
    check(&warden, "1", "thresholds.env:2");
    warden.home.write(FILE, "\u{feff}MAX_TURNS = \"2,000\"\r\n");
    check(&warden, "2000", "config.toml:1");
    warden.home.write(
        ".config/session-warden/secrets.env",
        "WARDEN_MAX_TURNS='3'\nWARDEN_ANTHROPIC_API_KEY=made-up",
    );
    check(&warden, "3", "secrets.env:1");
    assert!(!warden.ok(&["config"]).contains("made-up"));
    check(&warden.with("MAX_TURNS", "4k"), "4000", "environment");
}

#[test]
fn edits_keep_comments_and_a_bad_value_writes_nothing() {
    let warden = Warden::empty();
    warden.home.write(FILE, "# Mine\nmax_turns = 5 # few\n");
    warden.ok(&["config", "set", "WARDEN_MAX_TURNS", "7"]);
    warden.ok(&["config", "set", "agents.alpha.cooldown_seconds", "10m"]);
    warden.ok(&["config", "set", "scan_agents", "alpha, beta"]);
    let written = "# Mine\nmax_turns = 7 # few\nscan_agents = [\"alpha\", \"beta\"]\n\n[agents.alpha]\ncooldown_seconds = 600\n";
    assert_eq!(warden.home.read(FILE), written);

    warden.fails(&["config", "set", "max_trns", "7"], 1, &["did you mean max_turns?"]);
    warden.fails(
        &["config", "set", "max_turns", "-1"],
        1,
        &["whole number", "Nothing was written"],
    );
    warden.fails(&["config", "set", "max_turns", "1,5"], 1, &["whole number"]);
    warden.fails(&["config", "set", "max_context_pct", "101"], 1, &["0 to 100"]);
    warden.fails(&["config", "set", "agents.alpha.log_keep", "2"], 1, &["one agent"]);
    assert_eq!(warden.home.read(FILE), written);

    assert_eq!(warden.ok(&["config", "unset", "scan_agents"]), "scan_agents =  (from default)\n");
    warden.ok(&["config", "reset"]);
    assert_eq!(warden.ok(&["config", "get", "max_turns"]), "500\n");
    assert!(warden.home.read(format!("{FILE}.bak")).contains("# few"));
}

#[test]
fn a_bad_setting_names_its_place_and_can_be_mended() {
    let warden = Warden::empty();
    warden.home.write(FILE, "max_turns = 5\nmax_tokns = 9\n");
    warden.fails(&["status"], 1, &["config.toml: line 2", "max_tokens"]);
    warden.ok(&["config", "unset", "max_tokns"]);
    warden.ok(&["status"]);
    warden.home.write(FILE, "\n\ndry_run = maybe\n");
    warden.fails(&["scan"], 1, &["config.toml: line 3", "config reset"]);
    warden.fails(&["config", "set", "max_turns", "1"], 1, &["line 3"]);
    warden.ok(&["config", "reset"]);
    warden.with("COOLDOWN_SECONDS", "soon").fails(
        &["scan"],
        1,
        &["WARDEN_COOLDOWN_SECONDS", "soon"],
    );
}

#[test]
fn the_settings_page_is_current() {
    let page = std::fs::read_to_string(warden_tests::fixture("../../docs/settings.md")).unwrap();
    let introduction = page.split("## ").next().unwrap();
    let page = format!("{introduction}{}", crate::catalog().reference());
    warden_tests::assert_current("docs/settings.md", &page);
}

#[test]
fn settings_that_are_set_at_once_are_all_kept() {
    let keys = ["max_turns", "max_tokens", "max_compactions", "loop_repeats"];
    for _round in 0..15 {
        let warden = Warden::empty();
        let set = |key| warden.command(&["config", "set", key, "7"]).stdout(Stdio::null()).spawn();
        for child in keys.map(set) {
            assert!(child.unwrap().wait().unwrap().success());
        }
        let file = warden.home.read(".config/session-warden/config.toml");
        keys.iter().for_each(|key| assert_has(&file, &[&format!("{key} = 7")]));
    }
}

#[test]
fn a_file_that_gets_a_token_is_closed_to_other_users_and_so_is_its_backup() {
    use std::os::unix::fs::PermissionsExt;
    let warden = Warden::empty();
    let paths = ["toml", "toml.bak"].map(|end| format!(".config/session-warden/config.{end}"));
    for path in &paths {
        warden.home.write(path, "max_turns = 400\n");
        std::fs::set_permissions(warden.home.join(path), PermissionsExt::from_mode(0o644)).unwrap();
    }
    warden.ok(&["config", "set", "telegram_bot_token", "1:made-up"]);
    warden.ok(&["config", "reset"]);
    let modes = paths.map(|path| warden.home.join(path).metadata().unwrap().permissions().mode());
    assert_eq!(modes.map(|mode| mode & 0o777), [0o600; 2]);
}
