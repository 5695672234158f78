//! `run` and its jobs.

use std::os::unix::net::UnixDatagram;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;
use warden_tests::{JSON, Server, files_under};

use crate::{Warden, text};

const CONFIG: &str = ".config/session-warden/config.toml";

pub struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

#[track_caller]
pub fn until(holds: impl Fn() -> bool) {
    let since = Instant::now();
    while !holds() {
        assert!(since.elapsed() < Duration::from_secs(60), "it never came about");
        std::thread::sleep(Duration::from_millis(100));
    }
}

impl Warden {
    pub fn start(&self, flags: &[&str]) -> Daemon {
        Daemon(self.command(&[&["run"], flags].concat()).stderr(Stdio::null()).spawn().unwrap())
    }
}

#[test]
fn new_settings_apply_without_a_restart_and_bad_ones_do_not() {
    let hook = Server::accepting();
    let warden = Warden::at(JSON, "later", 100).with("SCAN_AGENTS", "beta");
    warden.home.write(CONFIG, &format!("webhook_url = '{}'\n", hook.url));
    let mut daemon = warden.start(&[]);
    until(|| warden.home.join("overseer/status.json").exists());

    warden.home.write(CONFIG, "max_tokens = 'lots'\n");
    until(|| {
        hook.heard().iter().any(|heard| {
            heard.body.contains("We go on with the old ones") && heard.body.contains("line 1")
        })
    });
    assert!(!warden.home.read(".local/state/session-warden/scan.log").contains("ROTATE"));
    warden.home.write(CONFIG, "max_tokens = 100\n");
    until(|| warden.deeds().contains(&"rotate tokens".into()));
    assert!(daemon.0.try_wait().unwrap().is_none());
    assert_eq!(warden.ok(&["logs"]).matches("] RELOAD").count(), 1);
}

#[test]
fn the_daemon_feeds_the_watchdog_runs_its_jobs_and_keeps_a_second_one_out() {
    let mut warden = Warden::at(JSON, "later", 200_000);
    let systemd = UnixDatagram::bind(warden.home.join("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(25))).unwrap();
    warden
        .variables
        .push(("NOTIFY_SOCKET".into(), warden.home.join("notify").display().to_string()));
    warden.variables.push(("WATCHDOG_USEC".into(), "2000000".into()));
    let _daemon = warden.start(&["--quiet"]);
    for expected in ["READY=1", "WATCHDOG=1", "WATCHDOG=1", "WATCHDOG=1", "WATCHDOG=1"] {
        let mut news = [0; 64];
        let length = systemd.recv(&mut news).unwrap();
        assert_eq!(&news[..length], expected.as_bytes());
    }
    warden.ok(&["run", "--unless-running"]);

    let jobs = || warden.json(&["jobs"])["jobs"].as_array().unwrap().clone();
    until(|| {
        text(&jobs()[4]["result"]).contains("HEALTHY")
            && jobs()[6]["result"] == "0 subagents at work"
    });
    until(|| jobs()[..4].iter().all(|job| job["lastRun"].is_string()));
    let rows: Vec<_> = jobs()
        .iter()
        .map(|job| format!("{} {}", text(&job["name"]), text(&job["schedule"])))
        .collect();
    assert_eq!(rows[1], "reap-stalls every 30 s");
    assert_eq!(
        rows[4..8],
        [
            "doctor every 5 min",
            "cleanup daily 03:30",
            "oversee every 3 min",
            "checkpoint every 15 min"
        ]
    );
    assert_eq!(
        [&jobs()[5]["lastRun"], &jobs()[5]["nextRun"]],
        [&json!(null), &json!("2026-12-28T03:30:00Z")]
    );
}

#[test]
fn a_job_can_be_turned_off_and_on() {
    let warden = Warden::empty();
    for (verb, is_enabled) in [("disable", false), ("disable", false), ("enable", true)] {
        warden.ok(&["jobs", verb, "cleanup"]);
        assert_eq!(warden.json(&["jobs"])["jobs"][5]["enabled"], is_enabled);
    }
    warden.fails(&["jobs", "enable", "clean"], 1, &["there is no job clean"]);
    warden.fails(&["jobs", "disable", "reap-stalls"], 1, &["reap_enabled"]);
}

#[test]
fn a_trial_records_what_it_would_do_and_touches_no_runtime() {
    let hook = Server::accepting();
    let warden = Warden::at(JSON, "later", 100).with_broken_chats().with("WEBHOOK_URL", &hook.url);
    let theirs = || [".openclaw", ".claude"].map(|folder| files_under(&warden.home.join(folder)));
    let before = theirs();
    let daemon = warden.start(&["--dry-run"]);
    until(|| warden.deeds().len() > 1);
    drop(daemon);
    assert_eq!(warden.deeds(), ["would-rotate failed"; 2]);
    assert!(
        theirs() == before && hook.heard().is_empty() && !warden.home.join("overseer").exists()
    );
}

#[test]
fn each_loop_is_a_command_too_also_under_its_old_name() {
    let warden =
        Warden::at(JSON, "busy", 1000).with("SCAN_AGENTS", "beta").with("SHARE_HANDOFFS", "on");
    assert!(warden.json(&["context-sync"])["synced"].as_u64() > Some(0));
    assert!(warden.json(&["meter"])["sources"].as_u64() > Some(0));
    assert!(
        warden.deeds().is_empty()
            && warden
                .home
                .read(".openclaw/workspace-beta/CONTEXT.md")
                .contains("Channel: agent:beta:main")
    );

    let mut link = warden.command(&["-n"]);
    std::os::unix::process::CommandExt::arg0(&mut link, "/somewhere/bin/reap-stalls.sh");
    let said = String::from_utf8(link.output().unwrap().stdout).unwrap();
    assert!(
        said.starts_with("would abort beta: hang [stall]") && said.lines().count() == 1,
        "{said}"
    );
    // With the gateway down there is nothing to stop, and the reset clears the mark.
    assert_eq!(warden.json(&["reap-stalls"])["actions"][0]["outcome"], "rotated");
    assert_eq!(warden.deeds(), ["rotate stall"]);
}

#[test]
fn cleanup_bounds_the_logs_and_deletes_archives_only_at_the_users_word() {
    let warden = Warden::at(JSON, "later", 100)
        .with_broken_chats()
        .with("LOG_MAX_BYTES", "5000")
        .with("LOG_KEEP", "1");
    warden.ok(&["scan"]);
    warden.home.write("session-warden/config/thresholds.env", "WARDEN_ARCHIVE_RETENTION_DAYS=7");
    let state = warden.home.join(".local/state/session-warden");
    for file in ["service.log", "scan.log.2", "archives/alpha/20260101-000000-99/manifest.json"] {
        warden.home.write(state.join(file), &"x".repeat(5000));
    }
    let planned = warden.json(&["cleanup", "--dry-run"])["changes"].clone();
    assert_eq!(
        (warden.json(&["cleanup"])["changes"].clone(), planned.as_array().unwrap().len()),
        (planned.clone(), 2)
    );
    assert_eq!(
        ["service.log", "service.log.1", "scan.log.2"].map(|file| state.join(file).exists()),
        [false, true, false]
    );

    warden.ok(&["config", "set", "archive_retention_days", "7"]);
    assert_eq!(
        warden.json(&["cleanup"])["changes"],
        json!(["delete 1 archives older than 7 days"])
    );
    assert_eq!(std::fs::read_dir(state.join("archives/alpha")).unwrap().count(), 2);
}

#[test]
fn a_daemon_at_rest_acts_on_what_only_claude_codes_transcript_shows() {
    let warden =
        Warden::at(JSON, "later", 200_000).with("POLL_SECONDS", "1").with("MAX_COMPACTIONS", "1");
    let _daemon = warden.start(&[]);
    until(|| warden.home.join("overseer/status.json").exists());
    // By now every stamp has settled.
    std::thread::sleep(Duration::from_secs(3));
    let chats = warden.json(&["status", "--agent", "alpha"])["agents"][0]["sessions"].clone();
    let main = chats
        .as_array()
        .unwrap()
        .iter()
        .find(|chat| chat["channel"] == "agent:alpha:main")
        .unwrap();
    let path = format!(
        ".claude/projects/-home-dev--openclaw-workspace-alpha/{}.jsonl",
        text(&main["cliSessionId"])
    );
    let compaction = "{\"type\": \"system\", \"subtype\": \"compact_boundary\"}\n";
    warden.home.write(&path, &(warden.home.read(&path) + &compaction.repeat(2)));
    until(|| warden.deeds().contains(&"rotate compactions".into()));
}

fn has_run_the_doctor(warden: &Warden) -> bool {
    warden.json(&["jobs"])["jobs"][4]["lastRun"].is_string()
}

#[test]
fn a_dead_gateway_gets_one_alert_after_a_minute_and_one_all_clear() {
    let mut warden = Warden::at(JSON, "later", 100).with("SCAN_AGENTS", "nobody");
    warden = warden.with_plain("OPENCLAW_GATEWAY_PORT", "1");
    let alerts = |warden: &Warden| {
        let is_of_gateway = |deed: &String| deed == "alert gateway" || deed == "alert all-clear";
        warden.deeds().into_iter().filter(is_of_gateway).collect::<Vec<_>>()
    };
    let daemon = warden.start(&[]);
    until(|| has_run_the_doctor(&warden));
    drop(daemon);
    for (seconds, count) in [(59, 0), (1, 1), (300, 1)] {
        warden.pass(seconds);
        warden.ok(&["scan"]);
        assert_eq!(alerts(&warden).len(), count);
    }
    let gateway = Server::accepting();
    let warden =
        warden.with_plain("OPENCLAW_GATEWAY_PORT", gateway.url.rsplit(':').next().unwrap());
    warden.ok(&["scan"]);
    assert_eq!(alerts(&warden), ["alert gateway", "alert all-clear"]);
}

#[test]
fn a_daemon_on_standby_runs_its_jobs_only_once_it_has_taken_over() {
    let warden = Warden::at(JSON, "later", 200_000).with("POLL_SECONDS", "1");
    let first = warden.start(&[]);
    until(|| has_run_the_doctor(&warden));
    let other_state = warden.home.join("other").display().to_string();
    let warden = warden.with_plain("XDG_STATE_HOME", &other_state);
    let _second = warden.start(&[]);
    until(|| warden.run(&["logs"]).out.contains("STANDBY"));
    // Jobs begin two seconds after the start, and nothing shows that they have not.
    std::thread::sleep(Duration::from_secs(4));
    assert!(!has_run_the_doctor(&warden));
    drop(first);
    until(|| has_run_the_doctor(&warden));
}

#[test]
fn the_daemon_hands_over_to_a_new_program_and_not_to_a_broken_one() {
    let warden = Warden::at(JSON, "later", 200_000);
    let program = warden.copy_program("warden");
    let mut command = warden.command_of(&program, &["run", "--quiet"]);
    let mut daemon = Daemon(command.spawn().unwrap());
    let log = || warden.run(&["logs"]).out;
    until(|| log().contains("START"));

    std::fs::remove_file(&program).unwrap();
    warden.home.script("warden", "exit 1");
    until(|| log().contains("UPGRADE put off"));
    warden.copy_program("warden");
    until(|| log().matches(&format!("pid={}", daemon.0.id())).count() == 2);
    assert!(daemon.0.try_wait().unwrap().is_none());
    warden.ok(&["run", "--unless-running"]);
}
