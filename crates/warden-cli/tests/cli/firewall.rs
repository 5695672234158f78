//! Alarms and pauses, on captures of real runtimes.

use serde_json::json;

use crate::burn::{call, transcript};
use crate::*;

fn deeds(warden: &Warden) -> Vec<String> {
    let history = warden.json(&["history"])["history"].take();
    let deed = |record: &Value| {
        ["action", "reason", "agent"].map(|key| record[key].as_str().unwrap_or("-")).join(" ")
    };
    history.as_array().unwrap().iter().rev().map(deed).collect()
}

#[test]
fn a_budget_pauses_one_agent_of_one_installation_and_status_says_what_cannot_refuse() {
    let warden =
        Warden::at("2026.9.6", "later", 60).with("BURN_ENFORCE", "1").with("SUMMARY_MODEL", "none");
    warden.home.write(
        ".openclaw-other/openclaw.json",
        r#"{"gateway": {"port": 1}, "agents": {"entries": {"beta": {}}}}"#,
    );
    warden.ok(&["config", "set", "agents.beta.burn_window_budget", "10"]);
    warden.ok(&["scan", "--dry-run"]);
    assert_eq!(deeds(&warden), [""; 0]);
    warden.ok(&["scan", "--agent", "beta"]);
    let deeds = deeds(&warden);
    assert_eq!(
        deeds[deeds.len() - 3..],
        ["alert budget beta", "pause budget beta", "alert pause beta"]
    );

    let status = warden.json(&["status"]);
    let [pause] = &status["pauses"].as_array().unwrap()[..] else { panic!("{status}") };
    assert_eq!(
        json!([pause["installation"], pause["agent"], pause["reason"]]),
        json!(["openclaw", "beta", "budget"])
    );
    assert!(
        warden
            .ok(&["status"])
            .contains("openclaw cannot refuse the turns of a paused agent: the plugin is missing")
    );
    assert!(warden.ok(&["burn"]).contains(" of 10 tokens"));
    assert!(
        warden
            .ok(&["resume", "beta", "--runtime", "openclaw"])
            .contains("No budget pauses it again before")
    );
    warden.ok(&["scan", "--agent", "beta"]);
    assert_eq!(warden.json(&["status"])["pauses"], json!([]));
}

#[test]
fn a_pause_by_hand_is_published_and_a_damaged_kept_message_holds_up_no_other() {
    let warden =
        Warden::at("2026.9.6", "later", 60).with("BURN_ENABLED", "0").with("SCAN_AGENTS", "beta");
    warden.ok(&["install"]);
    let published = || files_under(&warden.home.join(".openclaw/session-warden/chats")).len();
    assert_eq!(warden.json(&["pause", "beta", "--dry-run"])["outcome"], "would pause");
    assert_eq!(warden.json(&["resume", "beta"])["outcome"], "not paused");
    assert_eq!(warden.json(&["pause", "beta"])["cannotRefuse"], Value::Null);
    assert_eq!(published(), 1);
    warden.fails(&["pause", "nobody"], 2, &["no agent named nobody"]);

    let kept =
        json!({"agentId": "beta", "sessionKey": "agent:beta:main", "text": "Are you there?"});
    warden.home.write(".openclaw/session-warden/refused/1.json", "{");
    warden.home.write(".openclaw/session-warden/refused/2.json", &kept.to_string());
    warden.fails(&["resume", "beta"], 1, &["1.damaged"]);
    assert_eq!(published(), 0);
    warden.ok(&["resume", "beta"]);
    let handoffs = files_under(&warden.home.join(".local/state/session-warden/handoffs"));
    assert!(format!("{handoffs:?}").contains("kept-"));
    assert!(!warden.home.join(".openclaw/session-warden/refused/2.json").exists());
}

#[test]
fn a_gateway_that_runs_without_the_plugin_is_told_from_one_that_loaded_it() {
    let warden = Warden::at("2026.9.6", "later", 60);
    warden.ok(&["install"]);
    warden.home.write("bin/.keep", "");
    std::os::unix::fs::symlink("/bin/sh", warden.home.join("bin/openclaw")).unwrap();
    let mut command = Command::new(warden.home.join("bin/openclaw"));
    let mut gateway = command.args(["-c", "read line"]).stdin(Stdio::piped()).spawn().unwrap();
    let lock =
        json!({"pid": gateway.id(), "configPath": warden.home.join(".openclaw/openclaw.json")});
    warden.home.write("openclaw-0/gateway.x.lock", &lock.to_string());
    let obstacle = || warden.json(&["pause", "beta", "--dry-run"])["cannotRefuse"].take();
    assert!(obstacle().as_str().unwrap().contains("has not loaded the plugin"));
    warden.home.write(format!(".openclaw/session-warden/chats/loaded/{}", gateway.id()), "{}");
    assert_eq!(obstacle(), Value::Null);
    gateway.wait().unwrap();
}

#[test]
fn a_persons_own_session_is_reported_and_never_paused() {
    let warden = Warden::empty()
        .with("NOW", "1772488800")
        .with("BURN_ENFORCE", "1")
        .with("BURN_WINDOW_BUDGET", "1")
        .with("BURN_PLAN_BUDGET_USD", "$2.5");
    let prompt = json!({"type": "user", "timestamp": "2026-03-02T21:58:00Z", "cwd": "/work/shop", "message": {"role": "user", "content": "Go"}});
    transcript(
        &warden,
        "mine",
        &format!("{prompt}\n{}", call("a", "2026-03-02T21:59:00Z", "own-model", 200_000)),
    );
    warden.home.write(
        ".config/session-warden/prices.json",
        r#"{"models": {"own-model": {"in": 1, "out": 10}}}"#,
    );
    warden.home.write("session-warden/config/thresholds.env", "WARDEN_BURN_DIGEST_HOUR=\n");
    warden.ok(&["scan"]);
    assert_eq!(deeds(&warden), ["alert burn unknown", "alert warn -"]);
    assert!(warden.ok(&["history"]).contains("$2.00 of $2.50"));
    warden.fails(&["pause", "unknown"], 1, &["a person's own"]);

    let warden = warden.with("BURN_DIGEST_HOUR", "22");
    warden.ok(&["scan"]);
    assert_eq!(deeds(&warden)[2..], ["digest daily -"]);
    for (key, value) in [
        ("burn_digest_hour", "24"),
        ("burn_plan_budget_usd", "-1"),
        ("burn_plan_budget_usd", "0.001"),
    ] {
        warden.fails(&["config", "set", key, "--", value], 1, &["it must be"]);
    }
}
