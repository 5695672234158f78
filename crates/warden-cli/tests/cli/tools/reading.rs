//! Sessions, tokens and handoffs.

use std::fs;

use serde_json::{Value, json};
use warden_core::testing::conformance;
use warden_core::{Discovery, Env, RuntimeKind};
use warden_tests::{HERMES_NEW, Scratch, files_under, fixture, json_in};

use super::{CODEX, CODEX_DAY, GEMINI, OPENCODE, assert_lacks};
use crate::{Warden, assert_has, text};

const CAPTURES: [(&str, &str); 3] =
    [("codex", "codex"), ("gemini-cli", "gemini"), ("opencode", "opencode")];
const REWOUND: &str = "01a2d095-ca9e-72a1-a77a-207489bf99da";
const GEMINI_CHATS: &str = ".gemini/tmp/shop/chats";

fn figures(served: &Value) -> [u64; 5] {
    ["calls", "uncached_input", "cached", "cache_write", "output"]
        .map(|name| served[name].as_u64().unwrap())
}

fn true_totals(capture: &str) -> [u64; 5] {
    figures(&json_in(&fixture(&format!("{capture}/expected.json")))["totals"]["in_sessions"])
}

#[tokio::test]
async fn each_keeps_the_contract_and_can_change_nothing() {
    let home = Scratch::empty().and_coding_tools();
    home.copy_at_home("codex/rewound", CODEX_DAY);
    home.copy_at_home("gemini-cli/rewound", GEMINI_CHATS);
    let discovery = Discovery::new(
        Env::from_iter([("HOME", home.path().to_str().unwrap())]),
        home.join("state"),
    );
    let kinds: [&dyn RuntimeKind; 3] =
        [&adapter_codex::CodexKind, &adapter_gemini::GeminiKind, &adapter_opencode::OpenCodeKind];
    for kind in kinds {
        let report = conformance(&*kind.discover(&discovery)[0]).await;
        report.assert_ok();
        assert_eq!(report.skipped, ["memory", "models", "wiring", "brake", "control", "wakes"]);
    }
}

#[test]
fn every_captured_session_has_its_true_tokens_state_and_handoff() {
    let warden = Warden::with_coding_tools();
    let burn = warden.json(&["burn", "--window", "all"]);
    for (capture, runtime) in CAPTURES {
        let expected = json_in(&fixture(&format!("{capture}/expected.json")));
        assert_eq!(warden.tokens_of(runtime), true_totals(capture), "{runtime}");
        let all = expected["sessions"].as_array().unwrap();
        let is_subagent = |session: &Value| text(&session["what"]).ends_with("subagent");
        for wanted in all.iter().filter(|session| !is_subagent(session)) {
            let own = all
                .iter()
                .filter(|own| *own == wanted || is_subagent(own) && own["parent"] == wanted["id"]);
            let output: u64 = own.map(|own| own["served"]["output"].as_u64().unwrap()).sum();
            let group =
                burn["groups"].as_array().unwrap().iter().find(|own| own["name"] == wanted["id"]);
            assert_eq!(group.unwrap()["output"], output, "{wanted}");
            let session = warden.session(text(&wanted["id"]));
            let status = if wanted["state"] == "finished" { "ended" } else { "failed" };
            assert_eq!(
                json!([
                    session["status"],
                    session["tokens"],
                    session["contextWindow"],
                    session["model"],
                    session["compactions"]
                ]),
                json!([
                    status,
                    wanted["last_prompt_tokens"],
                    wanted["context_window"],
                    wanted["model"],
                    wanted["compactions"].as_u64().unwrap_or(0)
                ]),
            );
        }
        let wanted = &expected["handoff"];
        let list =
            |name: &str| wanted[name].as_array().unwrap().iter().map(text).collect::<Vec<_>>();
        let handoff = warden.handoff(text(&wanted["session"]));
        assert_has(&handoff, &[list("must_contain"), list("open_todos")].concat());
        assert_has(
            &handoff,
            &["`sh run_tests.sh` failed", &format!("> {}", text(&wanted["last_request"]))],
        );
        assert_lacks(&handoff, &list("must_not_contain"));
    }
    assert_eq!(burn["lower_bounds"].as_array().unwrap().len(), 3);
}

#[test]
fn they_are_in_every_view_and_a_pass_changes_none_of_their_files() {
    let warden = Warden::with_coding_tools();
    let hits = warden.json(&["recall", "keep a copy of the ledger"]);
    let hits = hits["messages"].as_array().unwrap();
    assert!(
        [CODEX, GEMINI, OPENCODE].iter().all(|id| hits.iter().any(|hit| hit["session"] == *id))
    );
    warden.ok(&["meter"]);
    let metrics = warden.ok(&["metrics"]);
    warden.ok(&["board", "--private", "--out", "board"]);
    let board = warden.home.read("board/live.json");
    for (_, runtime) in CAPTURES {
        assert_has(&metrics, &[&format!("runtime=\"{runtime}\"")]);
        assert_has(&board, &[runtime]);
    }
    let theirs = || [".codex", ".gemini"].map(|folder| files_under(&warden.home.join(folder)));
    let before = theirs();
    warden.ok(&["scan"]);
    assert!(
        theirs() == before && warden.deeds().iter().all(|deed| deed == "alert wall"),
        "{:?}",
        warden.deeds()
    );
    assert!(
        !warden.home.join(".claude").exists(),
        "their facts must not go where Claude Code reads"
    );
}

#[test]
fn a_codex_thread_counts_the_same_after_it_is_read_in_parts_compressed_or_archived() {
    let warden = Warden::with_coding_tools();
    let paths = warden_host::files::walk(&warden.home.join(CODEX_DAY), 0);
    let whole: Vec<_> = paths.iter().map(|path| fs::read(path).unwrap()).collect();
    for fifths in 1..=5 {
        for (path, bytes) in paths.iter().zip(&whole) {
            fs::write(path, &bytes[..bytes.len() * fifths / 5]).unwrap();
        }
        warden.ok(&["meter"]);
    }
    assert_eq!(warden.tokens_of("codex"), true_totals("codex"));
    let handoff = warden.handoff(CODEX);
    for (at, (path, bytes)) in paths.iter().zip(&whole).enumerate() {
        let name = format!(".codex/archived_sessions/{}.zst", path.file_name().unwrap().display());
        fs::write(warden.home.join(name), zstd::encode_all(&bytes[..], 1).unwrap()).unwrap();
        // Both forms exist while a file is being compressed.
        if at % 2 == 0 || path.to_str().unwrap().contains(CODEX) {
            fs::remove_file(path).unwrap();
        }
    }
    assert_eq!(warden.tokens_of("codex"), true_totals("codex"));
    warden.forget_everything();
    assert_eq!((warden.tokens_of("codex"), warden.handoff(CODEX)), (true_totals("codex"), handoff));
}

#[test]
fn a_codex_fork_has_its_parents_turns_and_a_rewind_is_paid_for_but_not_handed_on() {
    let warden = Warden::with_coding_tools();
    assert_has(
        &warden.handoff("01a2c580-eafa"),
        &["Draft the release notes", "Try a shorter wording"],
    );
    assert_has(
        &warden.handoff("01a2c580-c288"),
        &["`ls missing.txt` failed", "OLD_NOTES.md", "in a fork"],
    );

    // The thread is first read as it was before its two rewinds.
    let rewound = files_under(&fixture("codex/rewound"));
    for (name, bytes) in &rewound {
        fs::write(warden.home.join(CODEX_DAY).join(name), bytes).unwrap();
        warden.ok(&["scan"]);
        warden.ok(&["recall", "three"]);
    }
    assert_eq!(warden.tokens_of("codex")[0], true_totals("codex")[0] + 12);
    let handoff = warden.handoff(REWOUND);
    assert_eq!(handoff.matches("User: one\n").count(), 1, "{handoff}");
    assert_has(&handoff, &["User: four", "User: slowone", "`touch ../x` ok"]);
    assert_lacks(&handoff, &["three", "five", "background", "echo mine"]);
    assert_eq!(warden.json(&["recall", "Rfive"])["messages"], json!([]));
    assert_eq!(warden.session(REWOUND)["status"], "ended");

    let killed = "01a2d097-1fb0-7772-a0e7-ec58694e9f5d";
    assert_eq!(warden.session(killed)["status"], "killed");
    assert_has(&warden.handoff(killed), &["never returned", "sleep 2; touch ../x"]);
    let lock = warden.home.join(format!(".codex/thread-writer-locks/{killed}.lock"));
    let _loaded = warden_host::Lock::take(&lock).unwrap();
    assert_eq!(warden.session(killed)["status"], "running");
}

#[test]
fn a_chat_that_codex_imported_is_no_session_and_fast_mode_has_its_price() {
    let warden = Warden::with_coding_tools();
    let id = "01a2c577-dc20-7162-8ff9-95d8d0faac2e";
    let imported = fs::read_to_string(fixture("codex/imported-from-claude.jsonl")).unwrap();
    warden.home.write(format!("{CODEX_DAY}/rollout-2026-12-30T05-41-36-{id}.jsonl"), &imported);
    assert_eq!(
        (warden.session(id), warden.tokens_of("codex")),
        (Value::Null, true_totals("codex"))
    );

    let cost = || {
        let burn = warden.json(&["burn", "--window", "all"]);
        let own = burn["groups"]
            .as_array()
            .unwrap()
            .iter()
            .find(|own| own["name"] == "01a2c580-e7dc-7f31-a588-399f78bbf51c");
        own.unwrap()["cost_usd"].as_f64().unwrap()
    };
    // gpt-5.5 costs $5 a million for input and cache writes, $0.50 for cache reads and $30 for output.
    let usual = ((2086.0 + 64.0) * 5.0 + 22_400.0 * 0.5 + 364.0 * 30.0) / 1e6;
    assert!((cost() - usual).abs() < 1e-6);
    let path = warden.rollout("01a2c580-e7dc-7f31-a588-399f78bbf51c");
    let fast = warden
        .home
        .read(&path)
        .replace(r#""thread_settings":{"#, r#""thread_settings":{"service_tier":"priority","#);
    warden.home.write(&path, &fast);
    warden.forget_everything();
    assert!((cost() - usual * 2.5).abs() < 1e-6);
}

#[test]
fn a_thread_that_a_gateway_runs_and_counts_is_not_counted_again() {
    let mut warden = Warden::with_coding_tools();
    let path = warden.rollout("01a2c580-b63b-70e3-ba98-aa12a16fd1d4");
    warden.home.write(&path, &warden.home.read(&path).replace("codex_exec", "hermes"));
    assert_eq!(warden.tokens_of("codex"), true_totals("codex"), "no Hermes is here to count it");
    warden.forget_everything();
    warden.home = warden.home.and_hermes(HERMES_NEW);
    assert_eq!(warden.tokens_of("codex")[0], true_totals("codex")[0] - 2);
    assert_eq!(warden.session("01a2c580-b63b-70e3-ba98-aa12a16fd1d4"), Value::Null);
}

#[test]
fn a_gemini_rewind_and_copy_are_paid_for_once_and_a_failed_request_is_kept() {
    let warden = Warden::with_coding_tools();
    warden.home.copy_at_home("gemini-cli/rewound", GEMINI_CHATS);
    assert_eq!(warden.tokens_of("gemini")[0], true_totals("gemini-cli")[0] + 9);
    let handoff = warden.handoff("dd5bcbde");
    assert_has(
        &handoff,
        &["uno see @secret.txt", "User: two", "User: hang\n(This turn was stopped)", "Rfive"],
    );
    assert_lacks(&handoff, &["three", "FILEBODY"]);
    assert_has(&warden.handoff("0c80a750"), &["INCOMPLETE", "> quota"]);
}

#[test]
fn a_gemini_chat_of_the_older_format_is_read_and_its_copy_is_not_counted_again() {
    let warden = Warden::with_coding_tools();
    let journal = format!("{GEMINI_CHATS}/session-2026-12-30T05-43-1212aefd.jsonl");
    let lines = warden.home.read(&journal);
    let mut records = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let header = records.next().unwrap();
    let messages: Value = records.filter(|record| record["id"].is_string()).collect();
    let whole =
        format!("{header:#}").replace("\n}", &format!(",\n  \"messages\": {messages:#}\n}}"));
    warden.home.write(journal.trim_end_matches('l'), &whole);
    assert_eq!(warden.tokens_of("gemini"), true_totals("gemini-cli"));
    fs::remove_file(warden.home.join(journal)).unwrap();
    warden.forget_everything();
    assert_eq!(warden.tokens_of("gemini"), true_totals("gemini-cli"));
    assert_has(&warden.handoff("1212aefd"), &["User: Draft the release notes for 2.4.\n"]);
}

#[test]
fn an_opencode_undo_is_paid_for_but_not_handed_on_before_and_after_its_rows_are_deleted() {
    let warden = Warden::with_coding_tools();
    let first = "msg_2c579cc91001buxLh5DZGNgueH";
    for sql in [
        format!(
            "UPDATE session SET revert = '{{\"messageID\":\"{first}\"}}' WHERE id = '{OPENCODE}'"
        ),
        format!(
            "UPDATE session SET revert = NULL; DELETE FROM message WHERE id >= '{first}' AND session_id = '{OPENCODE}'"
        ),
    ] {
        warden.ok(&["scan"]);
        warden.home.change_opencode(&format!("{sql}; UPDATE event_sequence SET seq = seq + 1"));
        let handoff = warden.handoff(OPENCODE);
        assert_has(&handoff, &["Two callers"]);
        assert_lacks(&handoff, &["test_refund.py", "ledger.csv", "INCOMPLETE"]);
        warden.forget_everything();
        assert_eq!(warden.tokens_of("opencode"), true_totals("opencode"));
    }
}

#[test]
fn an_archive_of_opencode_has_the_conversation_and_no_credential() {
    let warden = Warden::with_coding_tools().with("ARCHIVE_OWN_SESSIONS", "on");
    warden
        .home
        .change_opencode("CREATE TABLE login (token); INSERT INTO login VALUES ('THE-CREDENTIAL')");
    warden.ok(&["cleanup"]);
    let archives = warden.home.join(".local/state/session-warden/archives/own.sessions");
    for id in [CODEX, GEMINI, OPENCODE] {
        assert_has(
            &warden.ok(&["extract", archives.join(id).to_str().unwrap()]),
            &["USER: Now cover refunds."],
        );
    }
    for (_, packed) in files_under(&archives) {
        let bytes = zstd::decode_all(&packed[..]).unwrap_or(packed);
        assert_lacks(&String::from_utf8_lossy(&bytes), &["THE-CREDENTIAL"]);
    }
}

#[test]
fn a_damaged_file_or_an_unknown_format_is_named_and_hides_nothing_else() {
    let warden = Warden::with_coding_tools().with("CODEX_HOMES", "~/typo");
    let later = warden.rollout("01a2c580-e7dc-7f31-a588-399f78bbf51c");
    warden.home.write(&later, &warden.home.read(&later).replace("\"paginated\"", "\"sharded\""));
    // A line is torn, and the next is appended to it.
    let main = warden.rollout(CODEX);
    let torn = warden.home.read(&main).replacen("{\"timestamp\":\"2026-12-30T05:51:43.612Z\"", "{\"timestamp\":\"x\",\"ordinal\":0,\"type\":\"world_state\",\"payload\":{\"fu{\"timestamp\":\"2026-12-30T05:51:43.612Z\"", 1);
    warden.home.write(&main, &torn);
    warden.home.write(format!("{GEMINI_CHATS}/session-odd.jsonl"), "\0\0\0");
    warden.home.change_opencode("CREATE TABLE session_v2 (id); INSERT INTO session_v2 VALUES (1)");
    warden.home.write(
        ".local/share/opencode/opencode-beta.db",
        "not a database, and long enough to show that",
    );
    for command in [&["status", "--all"][..], &["burn", "--window", "all"]] {
        let ran = warden.run(command);
        assert_has(
            &ran.err,
            &[
                later.to_str().unwrap(),
                "history mode \"sharded\"",
                "session-odd.jsonl",
                "OpenCode 2",
                "opencode-beta.db",
                "typo",
            ],
        );
        assert_has(&warden.json(command).to_string(), &[CODEX, GEMINI, OPENCODE]);
    }
    assert_eq!(warden.tokens_of("codex")[0], true_totals("codex")[0] - 2);
    assert_eq!(warden.session(CODEX)["damagedLines"], 1);
}
