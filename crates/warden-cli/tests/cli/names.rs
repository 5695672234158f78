//! The names and states of sessions: how they are shown, how they are typed, and who sees them.

use serde_json::{Value, json};
use unicode_width::UnicodeWidthStr;
use warden_core::Timestamp;
use warden_tests::{Server, files_under};

use crate::evidence::{NOW, answer, error, fleet, user};
use crate::snapshots::{assert_snapshot, transcript_of};
use crate::{Warden, assert_has, text};

const LONG: &str = "Move every one of the old invoices to the new numbering without losing any of their credit notes";
const WIDE: &str = "請求チームの全体会議と月末の締め作業 🧾";
const HOSTILE: &str =
    "\u{1b}[2J\u{1b}]0;x\u{7}<b>$(reboot)\n\u{202e}sk-ant-api03-madeupmadeupmadeupmadeup";

/// The id of the `number`th of a person's sessions.
fn id(number: usize) -> String {
    format!("{number}{number}ab34cd-0000-4000-8000-000000000000")
}

/// Adds a session of Claude Code. Without a `status` in the registry, it has ended.
fn add_session(warden: &Warden, number: usize, [project, branch, title]: [&str; 3], status: &str) {
    let (id, cwd) = (id(number), format!("/work/{project}"));
    let at = Timestamp::from_second(NOW - 60 * number as i64).unwrap();
    let line = |mut line: Value| {
        let common = json!({"sessionId": id, "cwd": cwd, "gitBranch": branch, "entrypoint": "cli", "timestamp": at});
        line.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
        format!("{line}\n")
    };
    let reply = json!({"id": id, "model": "claude-haiku-4-5", "stop_reason": "end_turn",
        "content": [{"type": "text", "text": "Done."}], "usage": {"input_tokens": 30_000 * number, "output_tokens": 9}});
    let mut lines = vec![
        json!({"type": "user", "message": {"content": "Look at the PRIVATE figures"}}),
        json!({"type": "assistant", "message": reply}),
    ];
    lines
        .extend((!title.is_empty()).then(|| json!({"type": "custom-title", "customTitle": title})));
    lines.extend(
        (status == "busy").then(|| json!({"type": "user", "message": {"content": "Go on"}})),
    );
    let lines: String = lines.into_iter().map(line).collect();
    warden.home.write(format!(".claude/projects/{number}/{id}.jsonl"), &lines);
    if !status.is_empty() {
        let entry = json!({"pid": std::process::id(), "sessionId": id, "cwd": cwd, "entrypoint": "cli", "status": status,
            "waitingFor": (status == "waiting").then_some("permission prompt"), "tmux": format!("work:{number}.0")});
        warden.home.write(format!(".claude/sessions/{number}.json"), &entry.to_string());
    }
}

/// A gateway with three groups and a cron job that has run twice, and five of a person's sessions.
fn busy_machine() -> Warden {
    let talk = |tokens| vec![user("Hello"), answer(tokens)];
    let run = |tokens| vec![user("[cron:j1 Nightly report] Write it"), answer(tokens)];
    let broken = vec![user("Hello"), error("Prompt is too long")];
    let warden = fleet(&[
        ("agent:ada:telegram:group:-100", json!({"subject": "Billing team"}), talk(11_000)),
        ("agent:ada:telegram:group:-1001", json!({"subject": WIDE}), talk(12_000)),
        (
            "agent:ada:discord:channel:7",
            json!({"groupChannel": HOSTILE, "status": "failed"}),
            broken,
        ),
        ("agent:ada:cron:j1", json!({"label": "Cron: Nightly report"}), run(1000)),
        ("agent:ada:cron:j1:run:r1", json!({"label": "Cron: Nightly report"}), run(2000)),
    ]);
    // The gateway has forgotten this run, and only its transcript is left.
    let forgotten = warden
        .home
        .read(".openclaw/agents/ada/sessions/s4.jsonl")
        .replace("2000", "4000")
        .replace("m4-", "earlier-");
    warden.home.write(".openclaw/agents/ada/sessions/earlier.jsonl", &forgotten);
    add_session(&warden, 1, ["shop", "main", "Add partial refunds"], "busy");
    add_session(&warden, 2, ["shop", "fix/rounding", ""], "waiting");
    add_session(
        &warden,
        3,
        ["invoices-and-credit-notes", "feature/renumber-everything", LONG],
        "idle",
    );
    add_session(&warden, 4, ["店", "main", HOSTILE], "idle");
    add_session(&warden, 5, ["shop", "main", "Add coupons"], "");
    warden
}

#[test]
fn the_daily_views_fit_the_terminal_whatever_the_names_are() {
    for width in [80, 130] {
        let warden = busy_machine().with_plain("COLUMNS", &width.to_string());
        let lines = ["", "status", "top", "burn", "resume --list"];
        let shown = lines.map(|line| transcript_of(&warden, line, &[])).concat();
        for line in shown.lines().filter(|line| !line.starts_with("[stderr]")) {
            let is_safe = !line.contains(|c: char| c.is_control() || c == '\u{202e}');
            assert!(line.width() <= width && is_safe && !line.contains("madeup"), "{line}");
        }
        assert_snapshot(&format!("daily.{width}"), &shown);
    }
}

#[test]
fn an_alert_names_its_chat_and_a_hostile_name_stays_text() {
    let hook = Server::accepting();
    let warden = busy_machine().with("WEBHOOK_URL", &hook.url).with("WEBHOOK_FORMAT", "ntfy");
    warden.ok(&["install", "openclaw", "--yes"]);
    warden.ok(&["scan"]);
    let alerts: Vec<_> = hook.heard().into_iter().map(|heard| heard.body).collect();
    assert_snapshot("alert.hostile-name", &alerts.join("\n\n---\n"));
}

#[test]
fn all_runs_of_a_cron_job_are_one_row() {
    let warden = busy_machine();
    assert_eq!(warden.ok(&["status"]).matches("Nightly report").count(), 1);
    let burn = warden.json(&["burn", "--agent", "ada"]);
    let jobs =
        burn["groups"].as_array().unwrap().iter().filter(|row| text(&row["name"]).contains("cron"));
    assert_eq!(jobs.map(|row| &row["input"]).collect::<Vec<_>>(), [7000]);
}

/// The key of the chat that `health` takes `words` for.
fn found(warden: &Warden, words: &[&str]) -> String {
    let ran = warden.run(&[&["health", "--json"], words].concat());
    let answer: Value = serde_json::from_str(&ran.out).expect(&ran.err);
    text(&answer["channel"]).into()
}

#[test]
fn a_chat_is_found_by_a_name_or_by_the_starts_of_its_words() {
    let warden = busy_machine();
    for words in [&["billing"][..], &["ada", "Billing team"], &["ada", "telegram:group:-100"]] {
        assert_eq!(found(&warden, words), "agent:ada:telegram:group:-100", "{words:?}");
    }
    for (words, number) in [
        (&["part ref"][..], 1),
        (&["fix/rounding"], 2),
        (&["work:3.0"], 3),
        (&["44ab"], 4),
        (&["shop", "coupons"], 5),
        // Both fit, but one has ended.
        (&["add"], 1),
    ] {
        assert_eq!(found(&warden, words), id(number), "{words:?}");
    }
    assert_has(
        &warden.ok(&["keep", "--session", "refunds"]),
        &["Kept: shop (main): Add partial refunds"],
    );
    assert_has(&warden.ok(&["handoff", "coupons", "--dry-run"]), &["PRIVATE figures"]);
    assert_has(&warden.ok(&["rotate", "billing", "--dry-run"]), &["ada: Billing team"]);
}

#[test]
fn a_name_that_fits_several_chats_or_is_only_the_start_of_a_key_changes_nothing() {
    let warden = busy_machine();
    let before = files_under(&warden.home.join(".openclaw"));
    warden.fails(
        &["health", "shop"],
        3,
        &["fits several", "11ab34cd (shop (main): Add partial refunds, tmux work:1.0)"],
    );
    warden.fails(&["rotate", "ada", "telegram"], 1, &["fits several", "Billing team"]);
    warden.fails(&["rotate", "ada", "telegram:group:-10"], 1, &["has no chat"]);
    warden.ok(&["recall", "hello"]);
    // What is forgotten cannot be brought back, so a part of a name is not enough.
    warden.fails(&["forget", "ada", "billing", "--yes"], 1, &["whole name"]);
    assert_eq!(files_under(&warden.home.join(".openclaw")), before);
    warden.ok(&["forget", "ada", "billing team", "--dry-run"]);
}

#[test]
fn a_title_never_takes_the_place_of_an_agent_or_of_the_main_chat() {
    let group = |key, title| (key, json!({"subject": title}), vec![user("Hello"), answer(9000)]);
    let warden = fleet(&[
        group("agent:ada:telegram:group:-1", "Main"),
        group("agent:ada:telegram:group:-2", "Retired"),
        group("agent:ada:telegram:group:-3", "Sales"),
        group("agent:ada:telegram:group:-4", "Sales / North"),
    ]);
    let store = json!({"agent:retired:main": {"sessionId": "old", "updatedAt": NOW * 1000}});
    warden.home.write(".openclaw/agents/retired/sessions/sessions.json", &store.to_string());
    warden.fails(&["rotate", "retired"], 1, &["retired is not declared"]);
    warden.fails(&["rotate", "ada", "main"], 1, &["has no chat main"]);
    warden.fails(
        &["rules", "add", "--agent=ada", "--channel=main", "Be brief"],
        1,
        &["has no chat"],
    );

    warden.ok(&["install", "openclaw", "--yes"]);
    for title in ["Main", "Retired", "Sales / North"] {
        warden.ok(&["rotate", "ada", title]);
    }
    for words in [&["retired"][..], &["ada", "main"], &["sales"]] {
        warden.fails(&[&["undo", "--dry-run"], words].concat(), 1, &["no such rotation"]);
    }
    assert_has(&warden.ok(&["undo", "north", "--dry-run"]), &["ada: Sales / North"]);
    warden.ok(&["restore", "Sales / North", "--to", "north"]);
}

#[test]
fn a_word_that_is_also_the_start_of_an_id_is_the_same_session_in_each_command() {
    let warden = busy_machine();
    add_session(&warden, 6, ["docs", "dev", "Fix 55a"], "idle");
    assert_eq!(found(&warden, &["55a"]), id(6));
    assert_has(&warden.ok(&["keep", "--session", "55a"]), &["Fix 55a", "--off --session 66ab34cd"]);
    warden.ok(&["recall", "figures"]);
    for too_little in ["55a", "dev", "docs"] {
        warden.fails(&["forget", "--session", too_little, "--dry-run"], 1, &["whole name"]);
    }
    for enough in ["55ab34cd", "Fix 55a"] {
        warden.ok(&["forget", "--session", enough, "--dry-run"]);
    }
}

#[test]
fn a_gateways_plugin_searches_only_the_chat_with_exactly_its_key() {
    let warden = busy_machine();
    let asking = |chat| ["recall", "--as-agent", "--agent=ada", "--channel", chat, "hello"];
    assert_has(&warden.ok(&asking("agent:ada:telegram:group:-100")), &["Hello"]);
    warden.fails(&asking("billing"), 1, &["nothing is named billing"]);
}

#[test]
fn an_agent_is_shown_no_title_of_another_chat() {
    for (variable, value) in [("OPENCLAW_CLI", "1"), ("CLAUDE_CODE_SESSION_ID", &*id(1))] {
        let warden = busy_machine().with_plain(variable, value);
        let lines = [
            "",
            "status",
            "status --json",
            "top",
            "burn",
            "health shop",
            "resume --list",
            "resume --list --json",
            "rotate ada none",
        ];
        for shown in lines.map(|line| transcript_of(&warden, line, &[])) {
            assert!(
                ["Billing", "coupons", "PRIVATE", "Nightly"]
                    .iter()
                    .all(|title| !shown.contains(title)),
                "{shown}"
            );
        }
    }
}

#[test]
fn the_public_board_and_the_metrics_have_no_name_title_or_path() {
    let warden = busy_machine();
    let board = |out: &str, flags: &[&str]| {
        warden.ok(&[&["board", "--out", out], flags].concat());
        ["live.json", "index.html"].map(|file| warden.home.read(format!("{out}/{file}"))).concat()
    };
    let public = board("public", &[]) + &warden.ok(&["metrics"]);
    for private in
        ["Billing", "請求", "Nightly", "refunds", "rounding", "PRIVATE", "/work", "shop", "work:1"]
    {
        assert!(!public.contains(private), "{private}");
    }
    let private = board("private", &["--private"]);
    assert_has(&private, &["Billing team", "shop (main): Add partial refunds", "tmux work:1.0"]);
    assert!(!warden.home.read("private/index.html").contains("<b>$(reboot)"));
}
