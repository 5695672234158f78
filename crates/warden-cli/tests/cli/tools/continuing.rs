//! `continue`, `resume`, and what is said at a limit.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::{Duration, UNIX_EPOCH};

use serde_json::json;
use warden_core::Timestamp;
use warden_tests::{Server, files_under};

use super::{CODEX, GEMINI, NOW, OPENCODE, RESET, assert_lacks};
use crate::{Ran, Warden, assert_has, text};

impl Warden {
    /// Puts a `program` on the `PATH` that notes how it was started in the file `started`.
    fn with_fake(self, program: &str) -> Self {
        let note = r#"{ echo "$(basename "$0") $* in $PWD home=$CODEX_HOME id=$CODEX_THREAD_ID"; cat; } >>~/started"#;
        self.home.script(&format!("bin/{program}"), note);
        self
    }

    /// Writes a Claude Code session in the project, with one turn at `second` that a limit may stop.
    fn write_claude_session(&self, id: &str, second: i64, prompt: &str, is_stopped: bool) {
        let folder = self.home.join("shop");
        let line = |mut line: serde_json::Value| {
            line["timestamp"] = json!(Timestamp::from_second(second).unwrap());
            line["cwd"] = json!(folder);
            line["entrypoint"] = "cli".into();
            format!("{line}\n")
        };
        let answer = match is_stopped {
            true => {
                json!({"type": "assistant", "isApiErrorMessage": true, "error": "rate_limit", "quotaLimits": {"resetsAt": second + 3600},
                "message": {"model": "<synthetic>", "content": [{"type": "text", "text": "You've hit your 5-hour limit"}]}})
            }
            false => {
                json!({"type": "assistant", "message": {"stop_reason": "end_turn", "content": [{"type": "text", "text": "CLAUDE-DID-IT"}]}})
            }
        };
        let project = warden_extract::claude::project_folder(folder.to_str().unwrap());
        let lines = line(json!({"type": "user", "message": {"content": prompt}})) + &line(answer);
        self.home.write(format!(".claude/projects/{project}/{id}.jsonl"), &lines);
    }

    fn at_second(mut self, second: i64) -> Self {
        self.variables.retain(|(name, _)| name != "WARDEN_NOW");
        self.with("NOW", &second.to_string())
    }
}

#[test]
fn a_dry_run_shows_the_work_that_was_cut_off_and_what_has_changed_and_stores_nothing() {
    let warden = Warden::with_coding_tools();
    warden.write_claude_session("later", NOW, "Something else", false);
    let shown = warden.shop(&["continue", "--in", "gemini", "--dry-run"]);
    assert_has(
        &shown,
        &[
            "The Codex session 01a2c581-10a9 \"Fix the rounding\" was stopped by a limit",
            "A new Gemini CLI session",
        ],
    );
    assert_has(
        &shown,
        &["> Go on with the backfill", "CHANGED: tax.py", "MISSING: test_refund.py"],
    );
    assert_lacks(&shown, &["Something else"]);
    assert!(!warden.home.join(".local/state").exists());

    let as_it_was = UNIX_EPOCH + Duration::from_secs(NOW as u64 - 3600);
    File::open(warden.home.join("shop/tax.py")).unwrap().set_modified(as_it_was).unwrap();
    warden.git("shop", "checkout -b other");
    let changes = &warden.shop_json(&["continue", "-n"])["changes"];
    assert_eq!(json!([changes["changed"], changes["unchanged"]]), json!([[], 1]));
    assert_has(&changes["place"].to_string(), &["branch fix/rounding", "branch other"]);

    // Work that was cut off long before the last work here has been left behind.
    warden.write_claude_session("much-later", NOW + 2 * 86_400, "Another thing", false);
    assert_eq!(warden.shop_json(&["continue", "-n"])["session"], "much-later");
}

#[test]
fn the_tool_starts_in_the_sessions_folder_and_work_crosses_only_when_it_is_named() {
    let warden = Warden::with_coding_tools()
        .with_fake("codex")
        .with_fake("opencode")
        .with_plain("CODEX_THREAD_ID", "caller");
    warden.fails(&["continue"], 1, &["no handoff", "resume --list"]);
    warden.fails(
        &["continue", "--session", &GEMINI[..8]],
        1,
        &["Gemini CLI is not installed", "`gemini`"],
    );
    warden.fails(
        &["continue", "--in", "cursor"],
        1,
        &["cursor", "claude, codex, gemini or opencode"],
    );
    warden.ok(&["continue", "--session", &OPENCODE[..13]]);
    warden.ok(&["continue", "--session", &GEMINI[..8], "--in", "codex"]);
    let shop = warden.home.join("shop");
    let started = warden.home.read("started");
    assert_has(
        &started,
        &[&format!(
            "opencode run in {} home= id=\nYou are taking over from the OpenCode",
            shop.display()
        )],
    );
    assert_has(
        &started,
        &[
            "codex exec --skip-git-repo-check - in",
            "from the Gemini CLI session",
            "Never change the public API",
        ],
    );
    warden.home.script("bin/codex", "exit 7");
    assert_eq!(Ran::of(&mut warden.in_shop(&["continue"])).code, Some(7));
}

#[test]
fn the_new_session_carries_the_work_on_can_recall_it_and_loses_it_when_it_is_forgotten() {
    let warden = Warden::with_coding_tools().with_fake("claude").with_fake("gemini");
    let in_claude = |arguments: &[&str]| {
        Ran::of(warden.in_shop(arguments).env("CLAUDE_CODE_SESSION_ID", "next"))
    };
    let recalled = || in_claude(&["recall", "--as-agent", "public API of billing"]).out;
    assert_lacks(&recalled(), &["Never change"]);
    let prompt = warden.shop_json(&["continue", "--in", "claude"])["prompt"].clone();
    warden.write_claude_session("next", NOW + 5, text(&prompt), false);

    assert_has(&recalled(), &[&CODEX[..13]]);
    assert_lacks(&recalled(), &[&GEMINI[..8]]);
    assert_has(
        &warden.handoff("next"),
        &["Never change the public API", "CLAUDE-DID-IT", "Backfill the March invoices"],
    );
    assert_lacks(&warden.handoff("next"), &["INCOMPLETE", "You are taking over"]);
    // The other captures were cut off too, and nothing has taken them up.
    assert_eq!(warden.shop_json(&["continue", "-n"])["session"], OPENCODE);

    warden.ok(&["continue", "--session", "next", "--in", "gemini"]);
    warden.ok(&["forget", "--session", CODEX, "--yes"]);
    for (path, bytes) in files_under(&warden.home.join(".local/state")) {
        assert!(!String::from_utf8_lossy(&bytes).contains("public API"), "{path:?}");
    }
}

#[test]
fn an_agent_is_shown_another_tools_work_only_with_the_setting() {
    let warden = Warden::with_coding_tools();
    assert_eq!(warden.shop_json(&["resume"])["session"], CODEX);
    assert_eq!(Ran::of(&mut warden.in_shop(&["resume", "--as-agent"])).code, Some(1));
    let listed = warden.shop(&["resume", "--list"]);
    let first: Vec<_> = listed.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(
        first.join(" "),
        "shop (fix/rounding): Fix the rounding codex limit 73 s 01a2c581-10a9"
    );

    let warden = warden.with_plain("CLAUDE_CODE_SESSION_ID", "new").with_plain("CLAUDE_PID", "1");
    let refused = Ran::of(&mut warden.in_shop(&["resume"]));
    assert_eq!((refused.code, &*refused.out), (Some(1), ""));
    assert_has(&refused.err, &["Codex has one", "continue --session 01a2c581-10a9 --in claude"]);
    for asked in [&["resume", "--session", CODEX][..], &["continue", "-n"]] {
        let refused = Ran::of(&mut warden.in_shop(asked));
        assert_eq!((refused.code, &*refused.out), (Some(1), ""));
    }
    assert_lacks(&warden.shop(&["resume", "--list"]), &["rounding"]);
    let start = json!({"session_id": "new", "hook_event_name": "SessionStart", "cwd": warden.home.join("shop")});
    assert_eq!(warden.hook("hook", &start), "");
    assert_has(&warden.with("SHARE_ACROSS_TOOLS", "on").shop(&["resume"]), &["ledger.csv"]);
}

#[test]
fn at_a_limit_wait_walls_and_the_alert_say_when_it_lifts_and_which_account_has_room() {
    let server = Server::accepting();
    let warden = Warden::with_coding_tools()
        .with("WEBHOOK_URL", &server.url)
        .with_fake("codex")
        .with_fake("gemini");
    assert_has(
        &warden.ok(&["wait"]),
        &["Codex: HARD_STOPPED: the 5-hour window is used up. It resets in 1h57m", "--after-reset"],
    );
    let walls = warden.json(&["walls"]);
    let used = |at: usize| json!([walls["walls"][at]["axis"], walls["walls"][at]["usedPercent"]]);
    assert_eq!([used(0), used(1)], [json!(["five_hour", 100.0]), json!(["seven_day", 42.0])]);

    // A second account has used a third of a monthly window. A backup is no account.
    let other = warden.home.read(warden.rollout("01a2c580-e7dc-7f31-a588-399f78bbf51c"));
    let monthly = format!(
        r#""primary":{{"used_percent":33,"window_minutes":43200,"resets_at":{}}},"was":"#,
        NOW + 999
    );
    let name = "sessions/rollout-2026-12-30T05-51-29-01a2c580-0000-7f31-a588-399f78bbf51c.jsonl";
    let other = other
        .replace(r#""primary":"#, &monthly)
        .replace(r#""secondary":"#, r#""gone":"#)
        .replace("e7dc", "0000");
    warden.home.write(format!(".codex-work/{name}"), &other);
    for copy in [".bak", "-BACKUP", "-backups", ".2026-12-01"] {
        warden.home.write(format!(".codex{copy}/sessions/.keep"), "");
    }
    assert_has(&warden.ok(&["walls"]), &["Codex (work)", "43200_minutes", "33.0%"]);
    assert_eq!(warden.json(&["wait"])["continueWith"], "session-warden continue --in codex:work");
    warden.fails(
        &["continue", "--in", "codex:bak"],
        1,
        &["claude, codex, codex:work, gemini or opencode"],
    );
    warden.shop(&["continue", "--in", "codex:work"]);
    assert_has(
        &warden.home.read("started"),
        &[&format!("home={} ", warden.home.join(".codex-work").display())],
    );

    for _twice in 0..2 {
        warden.ok(&["scan"]);
    }
    let alerts: Vec<_> =
        server.heard().into_iter().filter(|heard| heard.body.contains("Codex has used")).collect();
    assert_eq!(alerts.len(), 1);
    assert_has(&alerts[0].body, &["It resets in 117 min", "continue --in codex:work"]);
    let refused: Vec<_> =
        server.heard().into_iter().filter(|heard| heard.body.contains("has hit a limit")).collect();
    assert_eq!(refused.len(), 2);
    assert_has(
        &refused[0].body,
        &["Gemini CLI has hit", "has not said when", "continue --in codex:work"],
    );
    assert_lacks(&warden.at_second(RESET).ok(&["wait"]), &["Codex: HARD_STOPPED"]);
}

#[test]
fn a_limit_of_claude_code_is_known_and_its_work_resumed_with_no_hooks() {
    let warden = Warden::with_coding_tools().with_fake("opencode").at_second(RESET + 86_400);
    warden.write_claude_session("stopped", RESET + 86_400, "Port the logger", true);
    assert_has(
        &warden.ok(&["wait"]),
        &[
            "Claude Code: HARD_STOPPED",
            "resets in 60m",
            "To continue now: session-warden continue --in opencode",
        ],
    );
    assert_has(&warden.shop(&["resume"]), &["> Port the logger"]);
}

#[test]
fn after_the_reset_the_work_goes_on_once_and_not_if_it_already_has() {
    let after_reset = ["continue", "--after-reset"];
    let warden = Warden::with_coding_tools().with_fake("codex");
    assert_has(
        &warden.shop(&["continue", "--after-reset", "-n"]),
        &["would wait until 2026-12-30T07:51:17"],
    );
    warden.fails(
        &["continue", "--after-reset", "-n", "--session", GEMINI],
        1,
        &["has not said when"],
    );
    warden.fails(
        &["continue", "--after-reset", "--session", "01a2c580-e7dc"],
        1,
        &["no limit has stopped"],
    );

    // Two of them wait for the last second of the margin.
    let warden = warden.at_second(RESET + 4);
    let waiting = [(); 2].map(|()| {
        warden.in_shop(&after_reset).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    });
    let said = waiting
        .map(|child| String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap())
        .concat();
    assert_eq!(warden.home.read("started").matches("codex exec").count(), 1);
    assert_eq!(said.matches("Nothing was started").count(), 1);

    // The person has taken the work to another tool.
    let warden = Warden::with_coding_tools().with_fake("codex").with_fake("claude");
    let prompt = warden.shop_json(&["continue", "--in", "claude"])["prompt"].clone();
    warden.write_claude_session("next", NOW + 5, text(&prompt), false);
    fs::remove_file(warden.home.join("started")).unwrap();
    assert_has(
        &warden.shop(&["continue", "--after-reset", "--session", CODEX]),
        &["the Claude Code session next has continued the work"],
    );
    assert!(!warden.home.join("started").exists());
}

#[test]
fn a_wait_for_the_reset_ends_when_the_session_goes_on_by_itself() {
    let warden = Warden::with_coding_tools().with_fake("claude").at_second(NOW + 3600 + 2);
    warden.write_claude_session("stopped", NOW, "Port the logger", true);
    let mut command = warden.in_shop(&["continue", "--after-reset"]);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // It says that it is waiting once it has chosen the session.
    std::io::Read::read_exact(child.stderr.as_mut().unwrap(), &mut [0]).unwrap();
    warden.write_claude_session("stopped", NOW + 3601, "Port the logger", false);
    assert_has(
        &String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap(),
        &["stopped has continued by itself"],
    );
    assert!(!warden.home.join("started").exists());
}

#[test]
fn after_the_reset_it_takes_what_the_limit_stopped_unless_someone_has_worked_there_since() {
    let after_reset = ["continue", "--after-reset"];
    let warden = Warden::with_coding_tools().with_fake("claude").at_second(NOW + 4000);
    warden.write_claude_session("stopped", NOW, "Port the logger", true);
    warden.write_claude_session("outage", NOW + 9, "Something else", true);
    let path = warden_host::files::walk(&warden.home.join(".claude"), 3).into_iter().min().unwrap();
    let outage = warden
        .home
        .read(&path)
        .replace("rate_limit", "server_error")
        .replace("You've hit your 5-hour limit", "API Error: 500")
        .replace("quotaLimits", "other");
    fs::write(path, outage).unwrap();
    assert_eq!(warden.shop_json(&["continue", "-n"])["session"], "outage");
    assert_eq!(warden.shop_json(&["continue", "--after-reset", "-n"])["session"], "stopped");

    warden.write_claude_session("by-hand", NOW + 3700, "Finish the logger", false);
    assert_has(&warden.shop(&after_reset), &["by-hand has worked there since"]);
    assert!(!warden.home.join("started").exists());

    // The tool that the work went to has left no transcript.
    let warden =
        Warden::with_coding_tools().with_fake("codex").with_fake("gemini").at_second(RESET + 9);
    warden.shop(&["continue", "--in", "gemini"]);
    assert_has(&warden.shop(&after_reset), &["has already started a session"]);
    assert_lacks(&warden.home.read("started"), &["codex exec"]);
}

#[test]
fn resume_prefers_work_that_was_sealed_after_the_limit() {
    let warden = Warden::with_coding_tools().at_second(NOW + 100);
    warden.write_claude_session("later", NOW + 50, "Something else", false);
    assert_eq!(warden.shop_json(&["resume"])["session"], CODEX);
    warden.shop(&["seal", "--session", "later"]);
    assert_eq!(warden.shop_json(&["resume"])["session"], "later");
}

#[test]
fn a_tool_that_runs_inside_another_is_not_shown_the_outer_ones_chats() {
    let warden = Warden::with_coding_tools()
        .with_plain("CODEX_THREAD_ID", CODEX)
        .with_plain("CLAUDE_CODE_SESSION_ID", "claude");
    let recalled = || warden.shop(&["recall", "--as-agent", "ledger of otters"]);
    warden.write_claude_session("claude", NOW - 9000, "Count the otters", false);
    assert_has(&recalled(), &["ledger.csv"]);
    assert_lacks(&recalled(), &["Count the"]);
    warden.write_claude_session("claude", NOW, "Count the otters", false);
    assert_has(&recalled(), &["Count the"]);
    assert_lacks(&recalled(), &["ledger.csv"]);
}

#[test]
fn wait_answers_for_claude_code_while_that_is_in_use_and_lists_the_others() {
    let warden = Warden::with_coding_tools();
    warden.write_claude_session("working", NOW, "Port the logger", false);
    let wait = warden.json(&["wait"]);
    let first = &wait["otherAccounts"][0];
    assert_eq!(
        json!([wait["limited"], first["account"], first["limited"]]),
        json!([false, "codex", true])
    );
}

#[test]
fn a_damaged_file_that_may_hide_the_work_is_named() {
    let warden = Warden::with_coding_tools();
    let database = warden.home.join(".local/share/opencode/opencode.db");
    let rollout = warden.rollout(CODEX);
    [&database, &rollout].iter().for_each(|path| fs::write(path, "Not what it was\n").unwrap());
    for asked in [&["resume"][..], &["continue", "-n"]] {
        let ran = Ran::of(&mut warden.in_shop(asked));
        assert_has(&ran.err, &["opencode.db", CODEX]);
        assert_has(&ran.out, &["ledger.csv"]);
    }
}
