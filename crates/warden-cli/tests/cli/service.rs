//! The managers are stand-ins here. The live suite has the real `crontab` and `systemd-analyze`.

use serde_json::json;
use warden_tests::{JSON, files_under};

use crate::Warden;

fn fleet() -> Warden {
    Warden::at(JSON, "later", 200_000)
}

#[test]
fn one_install_sets_up_systemd_and_doctor_notices_when_that_is_gone() {
    let warden = fleet().with_systemctl().with("TELEGRAM_BOT_TOKEN", "made-up");
    let before = files_under(warden.home.path());
    assert!(warden.ok(&["install", "--dry-run"]).contains("would: run systemctl --user enable"));
    assert!(files_under(warden.home.path()) == before);

    let shown = warden.ok(&["install"]);
    assert!(
        shown.contains("extensions/session-warden") && shown.contains("loginctl enable-linger")
    );
    let unit = warden.home.read(".config/systemd/user/session-warden.service");
    assert!(unit.contains(&format!("Environment=\"PATH={}\"", warden.home.join("bin").display())));
    assert!(unit.contains("WatchdogSec=") && !unit.contains("made-up"));
    assert_eq!(warden.json(&["install"])["changes"], json!([]));
    let calls = "daemon-reload\nenable session-warden.service\nrestart session-warden.service\n";
    assert_eq!(warden.home.read("calls"), calls);

    let service_fails = || warden.findings("fail").iter().any(|line| line.starts_with("service: "));
    assert!(!service_fails());
    std::fs::remove_file(warden.home.join("enabled")).unwrap();
    assert!(service_fails());
    warden.run(&["doctor", "--fix"]);
    assert!(!service_fails());

    warden.home.write(".config/systemd/user/other.service", "[Unit]");
    warden.ok(&["uninstall", "service"]);
    assert_eq!(files_under(&warden.home.join(".config/systemd/user")).len(), 1);
    assert!(!warden.home.join("active").exists() && !service_fails());
    assert_eq!(warden.json(&["uninstall", "service"])["changes"], json!([]));
}

#[test]
fn launchd_is_given_its_agent_and_a_change_of_manager_leaves_one_service() {
    let warden = fleet().with_crontab("0 1 * * * backup\n");
    let launchctl = "cd; case $1 in print) test -e loaded ;; bootstrap) touch loaded ;; bootout) rm loaded ;; esac";
    warden.home.script("bin/launchctl", launchctl);
    let has = |path| warden.home.join(path).exists();
    warden.ok(&["install", "service"]);
    assert!(has("loaded") && has("Library/LaunchAgents/dev.session-warden.plist"));
    assert_eq!(warden.json(&["install", "service"])["changes"], json!([]));

    warden.ok(&["install", "service", "--with", "cron"]);
    assert!(!has("loaded") && !has("Library/LaunchAgents/dev.session-warden.plist"));
    assert_eq!(warden.home.read("table").lines().count(), 2);
    warden.ok(&["uninstall"]);
    assert_eq!(warden.home.read("table"), "0 1 * * * backup\n");
}

#[test]
fn a_crontab_that_cannot_be_read_is_not_written_and_no_manager_is_an_error() {
    let warden = fleet();
    warden.fails(&["install", "service"], 1, &["no systemd", "no crontab"]);
    assert!(warden.ok(&["install"]).contains("No service is installed"));
    warden
        .home
        .script("bin/crontab", "[ $1 = -l ] || touch ~/wiped; echo 'not allowed' >&2; exit 1");
    warden.fails(&["install", "service"], 1, &["`crontab -l` failed", "not allowed"]);
    assert!(!warden.home.join("wiped").exists());
}

#[test]
fn a_unit_of_that_name_that_is_not_ours_is_left_alone_and_a_lost_bus_does_not_stop_an_uninstall() {
    let warden = fleet().with_systemctl();
    let unit = ".config/systemd/user/session-warden.service";
    warden.home.write(unit, "[Service]");
    warden.fails(&["install", "service"], 1, &["we did not write it"]);
    warden.ok(&["uninstall", "service"]);
    assert_eq!(warden.home.read(unit), "[Service]");

    std::fs::remove_file(warden.home.join(unit)).unwrap();
    warden.ok(&["install", "service"]);
    assert!(warden.run(&["doctor", "--fix"]).out.starts_with("done: run systemctl --user restart"));
    warden.home.script("bin/systemctl", "echo 'no bus' >&2; exit 1");
    assert!(
        warden.ok(&["uninstall", "service"]).contains("no bus") && !warden.home.join(unit).exists()
    );
}
