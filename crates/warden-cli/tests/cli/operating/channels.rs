use super::*;

/// An `openclaw` that has the plugins in `plugins/`, and can install any but Slack's.
const OPENCLAW: &str = r#"cd; case "$1 $2" in
    "plugins list") printf 'A {warning}\n{"plugins": [{"id": "off", "enabled": false, "channelIds": ["irc"]}'
        for id in $(ls plugins); do printf ', {"id": "x", "enabled": true, "channelIds": ["%s"]}' "$id"; done; echo ']}' ;;
    *) echo "$*" >>calls; [ "$3" != @openclaw/slack ] && touch "plugins/${3#*/}" ;;
    esac"#;

fn with_channels(channels: Value) -> Warden {
    let warden = Warden::empty();
    warden.home.write(CONFIG, &json!({"gateway": {"port": 1}, "channels": channels}).to_string());
    warden.home.write("plugins/telegram", "");
    warden.home.script("bin/openclaw", OPENCLAW);
    warden
}

#[test]
fn only_an_official_plugin_that_is_missing_is_installed_and_once_in_a_cooldown() {
    let on = json!({"enabled": true});
    let mut warden = with_channels(json!({"telegram": on, "discord": {"token": "x"}, "slack": on, "irc": on,
        "x@npm:evil": on, "--link": on, "signal": {"enabled": false}, "defaults": {"groupPolicy": "open"}}))
    .with_plain("CHANNEL_PARITY_COOLDOWN_SECONDS", "100");
    for arguments in [&["channel-parity", "check"][..], &["channel-parity", "heal", "-n"]] {
        let ran = warden.run(arguments);
        assert_has(
            &ran.out,
            &[
                "telegram of openclaw is in order",
                "discord is enabled in openclaw, and no plugin",
                "irc is enabled in openclaw, and its plugin is off",
            ],
        );
        assert!(
            ran.code == Some(1)
                && !warden.home.join("calls").exists()
                && !ran.out.contains("signal")
                && !ran.out.contains("defaults")
        );
    }
    let healed = &warden.printed(&["channel-parity", "heal"])["installations"][0];
    assert_eq!([&healed["channels"]["discord"], &healed["channels"]["slack"]], ["ok", "no-plugin"]);
    assert_has(
        &warden.run(&["channel-parity", "heal"]).err,
        &["slack was tried", "not the name of an official plugin"],
    );
    warden.pass(200);
    warden.run(&["channel-parity", "heal"]);
    assert_eq!(
        warden.home.read("calls"),
        ["discord", "slack", "slack"]
            .map(|id| format!("plugins install @openclaw/{id}\n"))
            .concat()
    );
    assert_has(&warden.ok(&["history"]), &["@openclaw/discord was installed"]);
}

#[test]
fn no_config_is_no_fault_and_a_list_that_cannot_be_read_installs_nothing() {
    assert_has(&Warden::empty().ok(&["channel-parity", "heal"]), &["nothing to check"]);
    let warden = with_channels(json!({"telegram": {"enabled": true}}));
    warden.ok(&["channel-parity"]);
    warden.home.write(
        "other.json",
        r#"{"gateway": {"port": 1}, "channels": {"discord": {"enabled": true}}}"#,
    );
    let warden = warden.with_plain("OPENCLAW_CONFIG", "~/other.json");
    assert_eq!(warden.run(&["channel-parity"]).code, Some(1));
    warden.home.script("bin/openclaw", "echo \"$*\" >>~/calls; echo '{}'");
    warden.fails(&["channel-parity", "heal"], 1, &["lists no plugins"]);
    assert_eq!(warden.home.read("calls"), "plugins list --json\n");
}

#[test]
fn an_install_that_finds_the_state_locked_is_tried_again() {
    let warden = with_channels(json!({"discord": {"enabled": true}}));
    let locked = "[ $2 = install ] && mkdir ~/tried && { echo 'another OpenClaw process owns it' >&2; exit 1; }";
    warden.home.script("bin/openclaw", &format!("{locked}\n{OPENCLAW}"));
    assert_eq!(warden.json(&["channel-parity", "heal"])["inParity"], true);
}
