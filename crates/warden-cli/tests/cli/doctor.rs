use std::os::unix::fs::PermissionsExt;

use serde_json::Value;
use warden_tests::{HERMES_NEW, JSON, SQLITE, Scratch, Server, files_under};

use crate::{Warden, text};

impl Warden {
    /// The checks that came out as `status`, as `name: finding => fix`.
    pub fn findings(&self, status: &str) -> Vec<String> {
        let ran = self.run(&["doctor", "--json"]);
        let report: Value = serde_json::from_str(&ran.out).unwrap();
        let checks = report["checks"].as_array().unwrap();
        assert!(checks.iter().all(|check| check["fix"].is_string() == (check["status"] != "ok")));
        assert_eq!(ran.code, Some(checks.iter().any(|check| check["status"] == "fail").into()));
        let line = |check: &Value| {
            format!(
                "{}: {} => {}",
                text(&check["name"]),
                text(&check["finding"]),
                text(&check["fix"])
            )
        };
        checks.iter().filter(|check| check["status"] == status).map(line).collect()
    }

    #[track_caller]
    fn fails_only(&self, parts: &[&str]) {
        let failures = self.findings("fail");
        assert!(
            failures.len() == 1 && parts.iter().all(|part| failures[0].contains(part)),
            "{failures:?}"
        );
    }
}

fn healthy() -> Warden {
    let warden = Warden::at(SQLITE, "later", 200_000)
        .with("DOCTOR_SKIP_GATEWAY", "1")
        .with("DOCTOR_MIN_FREE_MB", "1");
    for command in ["install", "scan", "reap-stalls"] {
        warden.ok(&[command]);
    }
    assert_eq!(warden.findings("fail"), [""; 0]);
    warden
}

#[test]
fn claude_code_alone_needs_no_daemon_until_it_is_to_be_rotated() {
    let warden = Warden { home: Scratch::empty().and_claude(), variables: Vec::new() };
    let warden = warden.with("DOCTOR_MIN_FREE_MB", "1");
    warden.ok(&["install", "claude", "--yes"]);
    assert_eq!(warden.findings("fail"), [""; 0]);
    warden.with("AUTO_ROTATE", "on").fails_only(&["scan: it has never run"]);
}

#[test]
fn a_slip_in_a_setting_is_refused_understood_or_pointed_out() {
    let warden = healthy();
    warden.fails(
        &["config", "set", "webhook_url", "example.org"],
        1,
        &["must begin with https://"],
    );
    crate::assert_has(&warden.ok(&["config", "set", "summary_model", "Off"]), &["none"]);
    warden.ok(&["config", "set", "scan_agents", "alfa"]);
    warden.ok(&["config", "set", "agents.betta.max_turns", "3"]);
    crate::assert_has(&warden.findings("warn").concat(), &["named alfa", "named betta"]);
    crate::assert_has(&warden.run(&["scan", "--dry-run"]).err, &["named alfa"]);
}

#[test]
fn a_machine_that_was_never_set_up_is_told_each_command_and_is_not_changed() {
    let warden = Warden {
        home: Scratch::with_openclaw(JSON, "later").and_hermes(HERMES_NEW),
        ..Warden::at(JSON, "later", 0)
    };
    let warden = warden.with("DOCTOR_MIN_FREE_MB", "1");
    let before = files_under(&warden.home.join(".openclaw"));
    let failures = warden.findings("fail");
    let fixes: Vec<_> = failures.iter().map(|line| line.rsplit("=> ").next().unwrap()).collect();
    let restart =
        format!("HERMES_HOME={} hermes gateway restart", warden.home.join(".hermes-ada").display());
    let install = "session-warden install service";
    let expected = [
        install,
        install,
        "openclaw gateway restart",
        "session-warden install openclaw",
        &restart,
        "session-warden install hermes",
        "openclaw agents add ghost",
    ];
    assert_eq!(fixes, expected);
    let shown = warden.run(&["doctor"]).out;
    assert!(
        ["[ok]   ", "[warn] ", "[FAIL] ", "\nUNHEALTHY: 7 failed"]
            .iter()
            .all(|tag| shown.contains(tag))
    );
    assert!(
        files_under(&warden.home.join(".openclaw")) == before
            && !warden.home.join(".local").exists()
    );
}

#[test]
fn the_heartbeat_url_is_fetched_only_when_nothing_fails_and_an_alert_goes_out_once() {
    let switch = Server::accepting();
    let hook = Server::accepting();
    let warden = healthy().with("HEARTBEAT_URL", &switch.url).with("WEBHOOK_URL", &hook.url);
    assert!(warden.ok(&["doctor", "--alert"]).contains("\nHEALTHY: "));
    let now: u64 = warden.variables[0].1.parse().unwrap();
    let warden = warden.with("NOW", &(now + 241).to_string());
    for _ in 0..2 {
        assert_eq!(warden.run(&["doctor", "--alert"]).code, Some(1));
    }
    let [alert] = hook.heard().try_into().unwrap();
    crate::snapshots::assert_snapshot("alert.doctor", crate::text(&alert.json()["text"]));
    assert_eq!(switch.heard().len(), 1);
    assert!(text(&warden.json(&["jobs"])["jobs"][4]["result"]).starts_with("UNHEALTHY"));
}

#[test]
fn a_damaged_store_fails_until_it_is_set_aside_and_a_person_is_told_once() {
    let hook = Server::accepting();
    let warden = healthy().with("WEBHOOK_URL", &hook.url);
    let store = warden.home.join(".local/state/session-warden/warden.sqlite");
    let mut bytes = std::fs::read(&store).unwrap();
    bytes[4096..].fill(0xff);
    std::fs::write(&store, &bytes).unwrap();
    warden.fails_only(&["store: ", "warden.sqlite", "=> session-warden doctor --fix"]);
    assert!(warden.run(&["doctor", "--fix", "-n"]).out.starts_with("would: set "));
    assert!(std::fs::read(&store).unwrap() == bytes);
    assert!(warden.run(&["doctor", "--fix"]).out.starts_with("done: set "));
    for _ in 0..2 {
        warden.ok(&["scan"]);
    }
    assert_eq!((warden.findings("fail"), hook.heard().len()), (vec![], 1));
    assert!(warden.findings("warn").iter().any(|line| line.contains("set aside => rm ")));
}

#[test]
fn a_store_that_cannot_be_used_is_told_of_without_it() {
    let hook = Server::accepting();
    let warden = healthy().with("WEBHOOK_URL", &hook.url);
    let store = warden.home.join(".local/state/session-warden/warden.sqlite");
    rusqlite::Connection::open(&store).unwrap().pragma_update(None, "user_version", 99).unwrap();
    let before = std::fs::read(&store).unwrap();
    for flag in ["--alert", "--alert", "--fix"] {
        assert!(warden.run(&["doctor", flag]).out.contains("a newer session-warden"));
    }
    assert!(hook.heard().len() == 1 && std::fs::read(&store).unwrap() == before);
}

#[test]
fn each_planted_fault_fails_its_own_check() {
    let warden = healthy();
    let secrets = ".config/session-warden/secrets.env";
    warden.home.write(secrets, "WARDEN_TELEGRAM_BOT_TOKEN=made-up\n");
    std::fs::set_permissions(warden.home.join(secrets), PermissionsExt::from_mode(0o644)).unwrap();
    warden.fails_only(&["permissions: ", "chmod go= ", "secrets.env"]);
    assert_eq!(warden.run(&["doctor", "--fix", "-n"]).code, Some(1));
    assert!(warden.ok(&["doctor", "--fix"]).starts_with("done: close "));

    let skill = |number: usize| {
        let text =
            format!("---\nname: skill-{number}\ndescription: >\n  {}\n---\nBody", "é".repeat(1969));
        warden.home.write(format!(".openclaw/workspace-beta/skills/{number}/SKILL.md"), &text);
    };
    (0..8).for_each(skill);
    assert!(
        warden
            .findings("warn")
            .join("")
            .contains("beta has 8 of 150 skills, which take 16,000 of 18,000")
    );
    (8..10).for_each(skill);
    warden.fails_only(&[
        "skills: beta",
        "=> openclaw config set skills.limits.maxSkillsPromptChars 30000",
    ]);
    let warden = warden.with("SKILLS_PROMPT_BUDGET", "30000");

    warden.home.write(".openclaw/workspace-alpha/MEMORY.md", &"x".repeat(20_001));
    assert!(warden.findings("warn").join("").contains("shows alpha only 20,000 of them => openclaw config set agents.defaults.bootstrapMaxChars 30000"));

    let warden = warden.with("DOCTOR_MIN_FREE_MB", "999999999");
    warden.fails_only(&["disk: "]);
    let warden = warden
        .with("DOCTOR_MIN_FREE_MB", "1")
        .with_crontab("* * * * * ~/session-warden/bin/scan.sh\n");
    warden.fails_only(&["bash-warden: ", "scan.sh => session-warden migrate"]);
    let warden =
        warden.with_crontab("#* * * * * ~/session-warden/bin/scan.sh\n0 1 * * * ~/virus/scan.sh\n");

    warden
        .home
        .write(".openclaw/agents/beta/agent/openclaw-agent.sqlite", &"no database ".repeat(99));
    warden.fails_only(&["formats: ", "openclaw-agent.sqlite"]);
    warden.home.write(".config/session-warden/config.toml", "max_turns = 'many'");
    warden.fails_only(&["settings: ", "line 1", "=> $EDITOR "]);
}
