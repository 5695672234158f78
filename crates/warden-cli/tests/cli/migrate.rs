use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};
use warden_tests::{JSON, files_under};

use crate::{Warden, text};

const THRESHOLDS_FILE: &str = "session-warden/config/thresholds.env";
const THRESHOLDS: &str = r#"# ─── Limits ───
export PATH="$HOME/tools:$PATH"
export XDG_RUNTIME_DIR="/run/user/$(id -u)"
export DBUS_SESSION_BUS_ADDRESS="unix:path=${XDG_RUNTIME_DIR}/bus"
WARDEN_MAX_TOKENS=${WARDEN_MAX_TOKENS:-2000000}
WARDEN_MAX_TURNS=300    # was `500`; it's "fine" — really
WARDEN_SCAN_AGENTS=${WARDEN_SCAN_AGENTS:-"alpha beta"}
WARDEN_OPENCLAW_HOME=${WARDEN_OPENCLAW_HOME:-$HOME/.openclaw}
WARDEN_HOME=${WARDEN_HOME:-$HOME/session-warden}
WARDEN_BURN_DIGEST_HOUR=${WARDEN_BURN_DIGEST_HOUR-21}
WARDEN_TELEGRAM_BOT_TOKEN=
WARDEN_ANTHROPIC_API_KEY='made up'
WARDEN_ARCHIVE_RETENTION_DAYS=${WARDEN_ARCHIVE_RETENTION_DAYS:-7}
WARDEN_MEMORY_MAX_BYTES=${WARDEN_MEMORY_MAX_BYTES:-16384}
#WARDEN_DRY_RUN=1
[ -f "$HOME/.config/session-warden/secrets.env" ] && . "$HOME/.config/session-warden/secrets.env"
EMBEDDING_KEY=made-up
"#;
/// Every setting of the bash tool, less its prefix.
const NAMES: &str = "OPENCLAW_HOME CLAUDE_PROJECTS LOG_FILE LOG_MAX_BYTES LOG_KEEP DRY_RUN SCAN_AGENTS \
    UNMANAGED_AGENTS STRAY_ACTIVE_MAX_AGE MAX_TOKENS MAX_TURNS MAX_COMPACTIONS COOLDOWN_SECONDS \
    MAX_CONSECUTIVE_FAILURES ACTIVE_THRESHOLD_SECS GRACEFUL_TIMEOUT RESTART_GATEWAY_AFTER_ROTATION \
    GATEWAY_RESTART_COOLDOWN_SECONDS ZOMBIE_ACTIVE_WINDOW_SECONDS RECOVERY_TTL_SECONDS \
    RECOVERY_DEDUP_SECONDS ANNOUNCE_RECOVERIES NOTIFY_ROTATIONS CRASH_BUFFER_TTL REAP_ENABLED \
    STALL_HARD_CAP_SECONDS STALL_KILL_GRACE_SECONDS SUMMARY_MODEL MEMORY_MAX_BYTES HANDOFF_GRACEFUL_TIMEOUT \
    HANDOFF_MIDTURN_WAIT HANDOFF_FORCE HANDOFF_TIMEOUT SNAPSHOT_WINDOW_MINUTES SNAPSHOT_INTERVAL_MINUTES \
    SNAPSHOT_MIN_TURNS SNAPSHOT_MAX_TURNS AGENT_PATH_MAP FLEET_ROSTER BURN_ENABLED BURN_RETENTION_DAYS \
    BURN_WINDOW_SECONDS BURN_WINDOW_BUDGET BURN_PLAN_BUDGET BURN_WARN_PCT BURN_SPIKE_TOKENS_5M LOOP_REPEATS \
    BURN_ENFORCE BURN_ALERT_COOLDOWN_SECONDS BURN_KILL_COOLDOWN_SECONDS BURN_DIGEST_HOUR BURN_DIGEST_NOTIFY \
    SOLO_WINDOW_MINUTES BURN_DESKTOP_NOTIFY RATE_GUARD RATE_GUARD_UTIL_PCT RATE_GUARD_RESTORE_GRACE_SEC \
    RATE_GUARD_NOTIFY RATE_GUARD_RESTART_GATEWAY TELEGRAM_BOT_TOKEN TELEGRAM_CHAT_ID HEARTBEAT_URL \
    ARCHIVE_RETENTION_DAYS QUEUE_RETENTION_DAYS COOLDOWN_RETENTION_DAYS DOCTOR_MAX_SCAN_AGE DOCTOR_MAX_REAP_AGE \
    DOCTOR_ALERT_COOLDOWN_SECONDS DOCTOR_LOG_WARN_BYTES DOCTOR_WT_COUNT_WARN DOCTOR_WT_SIZE_WARN_MB \
    DOCTOR_SKIP_GATEWAY DOCTOR_CHECK_PATCHES OPENCLAW_DIST PARITY_SH SKILLS_PROMPT_BUDGET SKILLS_MAX_COUNT \
    GBRAIN_TIMEOUT GBRAIN_INGEST GBRAIN_INGEST_TIMEOUT REFLECT_AGENTS HARVEST_AGENTS EVAL_AGENTS \
    SCORECARD_AGENTS REFLECT_MODEL HARVEST_MODEL SCORECARD_JUDGE_MODEL FLEET_JUDGE_MODEL EVAL_MODEL \
    EVAL_GEN_MODEL REFLECT_VERIFY_MODEL EVAL_JUDGE_MODEL REFLECT_NOTIFY HARVEST_NOTIFY HARVEST_NOTIFY_DISCORD \
    SCORECARD_NOTIFY FLEET_NOTIFY EVAL_NOTIFY REFLECT_AUTO_APPLY REFLECT_WINDOW_MINUTES HARVEST_WINDOW_DAYS \
    HARVEST_DISCORD_ACCOUNT HARVEST_DISCORD_CHANNEL_ID DISCORD_BOT_TOKEN DISCORD_ALLOWED_USER_IDS \
    SCORECARD_TASKS SCORECARD_TURN_TIMEOUT HERMES_BIN FLEET_WINDOW_DAYS FLEET_MAX_SAMPLE_CHARS \
    FLEET_JUDGE_TIMEOUT WT_LOG_FILE LOOPDESC LOOPDESC_MODEL CRONTAB_CMD PROC";
const TABLE: &str = "MAILTO=me\n\
    * * * * * /bin/bash $HOME/session-warden/bin/scan.sh # session-warden\n\
    0 1 * * * ~/antivirus/scan.sh\n\
    * * * * * sleep 30 && /bin/bash ~/session-warden/bin/reap-stalls.sh # session-warden-reap-30s\n\
    */2 * * * * ~/session-warden/bin/rate-guard.sh\n\
    */30 * * * * ~/session-warden/bin/snapshot.sh # session-warden-snapshot\n";

fn bash_user() -> Warden {
    let warden =
        Warden::at(JSON, "later", 100).with_broken_chats().with_crontab(TABLE).with_systemctl();
    let home = &warden.home;
    let now = warden.variables[0].1.parse::<u64>().unwrap();
    home.write(THRESHOLDS_FILE, THRESHOLDS);
    for (file, content) in [
        ("config/fleet-roster.tsv", "alpha\tops"),
        ("config/agent-paths.env", "*/shop = shop"),
        ("state/rate-guard/state.json", r#"{"active": {"provider": "anthropic"}}"#),
        ("state/scorecard/2026-12-19/REPORT.md", "Scores"),
        ("state/cooldowns/alpha-agent_alpha_fail", &(now - 60).to_string()),
    ] {
        home.write(format!("session-warden/{file}"), content);
    }
    for (file, age, fields) in [
        ("pending-recoveries/beta-1.json", 60, json!({"reason": "FAILED"})),
        (
            "crash-buffers/beta.json",
            60,
            json!({"unprocessed_messages": [{"author": "kim", "content": "Parcel 17?"}]}),
        ),
        ("pending-recoveries/beta-0.json", 90_000, json!({"reason": "FAILED"})),
    ] {
        let mut item: Value = fields;
        let file = format!("session-warden/state/{file}");
        item["agent"] = "beta".into();
        item["channel_key"] = "agent:beta:main".into();
        home.write(&file, &item.to_string());
        let file = std::fs::File::open(home.join(file)).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(now - age)).unwrap();
    }
    home.script("session-warden/bin/scan.sh", "echo old");
    home.script("session-warden/bin/rate-guard.sh", "echo old");
    home.script(
        "session-warden/hooks/post-summary/01-relative.sh",
        "cat \"$(dirname \"$0\")/../../config/fleet-roster.tsv\"",
    );
    let units = home.join(".config/systemd/user");
    home.write(
        units.join("check.service"),
        "[Service]\nExecStart=%h/session-warden/bin/doctor.sh --alert",
    );
    home.write(units.join("check.timer"), "[Timer]");
    home.write(
        units.join("gateway.service.d/scan.conf"),
        "[Service]\nExecStartPost=-%h/session-warden/bin/scan.sh",
    );
    home.write(units.join("timers.target.wants/other.timer"), "");
    std::os::unix::fs::symlink("../check.timer", units.join("timers.target.wants/check.timer"))
        .unwrap();
    warden
}

#[test]
fn every_setting_of_the_bash_tool_is_honoured_or_explained() {
    let warden = Warden::empty();
    warden.home.write(
        THRESHOLDS_FILE,
        &NAMES.split(' ').map(|name| format!("WARDEN_{name}=1\n")).collect::<String>(),
    );
    let listed = warden.json(&["config"]);
    for name in NAMES.split(' ').map(|name| format!("WARDEN_{name}")) {
        let is_honoured = |setting: &Value| {
            setting["variable"] == name && text(&setting["source"]).contains("thresholds.env:")
        };
        let is_explained = |remark: &Value| {
            text(&remark["text"])
                .strip_prefix(&format!("{name} has no effect: "))
                .is_some_and(|why| !why.contains("no such"))
        };
        let all = |field: &str| listed[field].as_array().unwrap().iter();
        assert!(all("settings").any(is_honoured) != all("ignored").any(is_explained), "{name}");
    }
}

#[test]
fn a_line_that_is_no_known_form_is_named_and_never_run() {
    let warden = Warden::at(JSON, "later", 0);
    warden.home.write(
        THRESHOLDS_FILE,
        &format!("{THRESHOLDS}/bin/touch ran\nWARDEN_MAX_TURN=5\nKEY=$(/bin/touch ran)\n"),
    );
    let said = warden.run(&["status"]).err;
    let lines = [
        "env:18: the line is ignored",
        "env:19: WARDEN_MAX_TURN has no effect",
        "env:20: the line",
    ];
    assert!(said.lines().count() == 3 && lines.iter().all(|line| said.contains(line)), "{said}");
    for line in [
        "if true; then",
        "true && WARDEN_MAX_TURNS=5",
        "WARDEN_MAX_TURNS=`/bin/touch ran`",
        "WARDEN_MAX_TURNS=$((2*3))",
        "A=1; WARDEN_MAX_TURNS=5",
    ] {
        warden.home.write(THRESHOLDS_FILE, &format!("{THRESHOLDS}{line}\n"));
        warden.fails(&["status"], 1, &["thresholds.env: line 18: only a shell"]);
    }
    assert!(!warden.home.join("ran").exists());
}

#[test]
fn the_move_brings_everything_over_and_can_be_repeated() {
    let warden = bash_user();
    let before = files_under(warden.home.path());
    let planned = warden.json(&["migrate", "--dry-run"]);
    assert!(files_under(warden.home.path()) == before);
    assert_eq!(warden.json(&["migrate", "--yes"])["changes"], planned["changes"]);
    let notes = planned["notes"].to_string();
    let noted = [
        "MEMORY_MAX_BYTES has no effect",
        "ARCHIVE_RETENTION_DAYS has no effect",
        "rate-guard.sh stays",
        "beta-0.json is left",
    ];
    assert!(
        noted.iter().all(|note| notes.contains(note)) && !planned.to_string().contains("made up"),
        "{notes}"
    );

    let home = &warden.home;
    let ours = |file: &str| warden.home.read(format!(".config/session-warden/{file}"));
    assert_eq!(
        ours("config.toml"),
        "max_turns = 300\nscan_agents = [\"alpha\", \"beta\"]\njobs_enabled = [\"snapshot\"]\n"
    );
    assert_eq!(
        [ours("secrets.env"), ours("agent-paths.env")],
        ["WARDEN_ANTHROPIC_API_KEY='made up'\n", "*/shop = shop"]
    );
    let hook = std::process::Command::new(
        home.join(".config/session-warden/hooks/post-summary/01-relative.sh"),
    )
    .output();
    assert_eq!(hook.unwrap().stdout, ours("fleet-roster.tsv").as_bytes());
    assert_eq!(home.read(".local/state/session-warden/scorecard/2026-12-19/REPORT.md"), "Scores");
    let handoffs = files_under(&home.join(".local/state/session-warden/handoffs")).into_values();
    assert!(String::from_utf8(handoffs.flatten().collect()).unwrap().contains("> kim: Parcel 17?"));

    let kept: Vec<_> = TABLE.lines().step_by(2).collect();
    assert_eq!(home.read("table").lines().collect::<Vec<_>>(), kept);
    let units: Vec<_> = files_under(&home.join(".config/systemd/user")).into_keys().collect();
    assert_eq!(
        units,
        ["session-warden.service", "timers.target.wants/other.timer"].map(std::path::PathBuf::from)
    );
    assert!(home.read("calls").starts_with("stop check.timer\n") && home.join("active").exists());
    assert!(home.read(".config/systemd/user/session-warden.service").contains("/tools:"));
    assert!(home.read("session-warden/bin/rate-guard.sh").contains("echo old"));

    let mut old_name = std::process::Command::new("/bin/sh");
    old_name.arg(home.join("session-warden/bin/scan.sh")).arg("-n").env_clear();
    let said = old_name
        .envs(warden.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))))
        .output();
    let said = String::from_utf8(said.unwrap().stdout).unwrap();
    assert!(
        said.contains("kept alpha: fail [failed]") && said.contains("in its cooldown"),
        "{said}"
    );
    assert!(warden.findings("ok").contains(&"outbox: items waiting: 1 => -".into()));

    assert_eq!(warden.json(&["migrate"])["changes"], json!([]));
    warden.ok(&["migrate", "--adopt-retention"]);
    assert_eq!(warden.ok(&["config", "get", "archive_retention_days"]), "7\n");
}

#[test]
fn undo_puts_every_byte_back_and_keeps_what_was_edited_since() {
    let warden = bash_user();
    let theirs = || {
        ["session-warden", ".config/systemd"].map(|folder| files_under(&warden.home.join(folder)))
    };
    let before = theirs();
    warden.ok(&["migrate"]);
    warden.ok(&["config", "set", "max_turns", "200"]);
    assert!(warden.ok(&["migrate", "--undo", "-n"]).contains("would: uninstall the service"));
    warden.home.write("table", &(warden.home.read("table") + "PATH=/later\n"));
    assert!(warden.run(&["migrate", "--undo"]).err.contains("config.toml was edited since"));
    assert!(theirs() == before && warden.home.read("table") == format!("{TABLE}PATH=/later\n"));
    assert!(warden.findings("ok").contains(&"outbox: items waiting: 0 => -".into()));
    assert!(warden.home.join(".config/systemd/user/timers.target.wants/check.timer").is_symlink());
    assert!(
        warden.home.read("calls").ends_with("start check.timer\n")
            && !warden.home.join("active").exists()
    );
    let left: Vec<_> =
        files_under(&warden.home.join(".config/session-warden")).into_values().collect();
    assert!(left.len() == 1 && left[0].starts_with(b"max_turns = 200"));
    assert_eq!(warden.json(&["migrate", "--undo"])["changes"], json!([]));

    Warden::at(JSON, "later", 0).fails(
        &["migrate"],
        1,
        &["there is no bash session-warden", "WARDEN_HOME"],
    );
}

#[test]
fn a_script_that_is_a_link_is_not_written_through_and_undo_links_it_again() {
    let warden = bash_user();
    let script = warden.home.join("session-warden/bin/scan.sh");
    let real = warden.home.join("dotfiles-scan.sh");
    std::fs::rename(&script, &real).unwrap();
    std::os::unix::fs::symlink(&real, &script).unwrap();
    let before = std::fs::read(&real).unwrap();
    warden.ok(&["migrate"]);
    assert!(!script.is_symlink() && std::fs::read(&script).unwrap() != before);
    assert_eq!(std::fs::read(&real).unwrap(), before);
    warden.ok(&["migrate", "--undo"]);
    assert_eq!(script.read_link().unwrap(), real);
}

#[test]
fn what_also_does_something_else_stays_and_a_failed_move_is_finished_by_the_next() {
    let mixed = "0 3 * * * ~/session-warden/bin/scan.sh; ~/backup\n";
    let warden =
        bash_user().with_crontab(&format!("{mixed}@reboot ~/session-warden/bin/scan.sh\n"));
    let gateway = "[Service]\nExecStartPre=-%h/session-warden/bin/scan.sh\nExecStart=/usr/bin/openclaw gateway";
    let drop_in = "[Service]\nMemoryMax=2G\nExecStopPost=%h/session-warden/bin/scan.sh";
    let others = [
        ("gateway.service", gateway),
        ("gateway.service.d/own.conf", drop_in),
        ("default.target.wants/gateway.service", ""),
    ];
    let others = others.map(|(name, text)| (format!(".config/systemd/user/{name}"), text));
    others.iter().for_each(|(path, text)| warden.home.write(path, text));
    warden.home.script("session-warden/bin/session-warden", "echo \"bash $1\"");

    warden.home.script("bin/systemctl", "[ $2 != is-active ] && [ $2 != restart ]");
    warden.fails(&["migrate"], 1, &["cannot install the service", "migrate` again"]);
    let warden = warden.with_systemctl();
    let finished = warden.json(&["migrate"]);
    assert_eq!(finished["changes"], json!(["install the service with systemd"]));
    assert_eq!(
        finished["notes"].to_string().matches("because it also does something else").count(),
        3
    );
    assert!(
        warden.home.read("table") == mixed
            && others.iter().all(|(path, text)| warden.home.read(path) == *text)
    );
    assert!(!warden.findings("fail").join("").contains("bash-warden"));
    let main = |word| {
        std::process::Command::new(warden.home.join("session-warden/bin/session-warden"))
            .env_clear()
            .arg(word)
            .output()
    };
    assert!(
        main("cache").unwrap().stdout == b"bash cache\n"
            && main("version").unwrap().stdout.starts_with(b"session-warden")
    );

    warden.home.write(".config/session-warden/config.toml", "not toml");
    warden.home.write(".local/state/session-warden/warden.sqlite", &"no database ".repeat(99));
    warden.ok(&["migrate", "--undo"]);
    assert_eq!(warden.home.read("table").lines().count(), 2);
}

#[test]
fn a_bash_tool_in_another_folder_is_remembered() {
    let mut warden = bash_user().with_crontab("");
    std::fs::rename(warden.home.join("session-warden"), warden.home.join("elsewhere")).unwrap();
    warden
        .variables
        .push(("WARDEN_HOME".into(), warden.home.join("elsewhere").display().to_string()));
    warden.ok(&["migrate"]);
    warden.variables.pop();
    assert_eq!(warden.deeds(), ["adopt migration"]);
    assert!(
        warden.ok(&["migrate", "--undo"]).contains("warden-home")
            && !warden.home.join(".local").exists()
    );
}
