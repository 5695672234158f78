//! Each call is counted once, whatever happens to the transcripts or to the meter.

use std::time::Duration;

use serde_json::json;
use warden_tests::{HERMES_NEW, HERMES_OLD, JSON, SQLITE};

use crate::burn::{call, transcript};
use crate::*;

const ALL: [&str; 3] = ["burn", "--window", "all"];
const OURS: [&str; 6] = ["calls", "input", "output", "cache_write", "cache_write_1h", "cache_read"];
const SERVED: [&str; 6] = [
    "requests",
    "input_tokens",
    "output_tokens",
    "cache_creation_input_tokens",
    "cache_creation_1h_tokens",
    "cache_read_input_tokens",
];

fn counts(figures: &Value, keys: [&str; 6]) -> [u64; 6] {
    keys.map(|key| figures[key].as_u64().unwrap_or(0))
}

fn sum(a: [u64; 6], b: [u64; 6]) -> [u64; 6] {
    std::array::from_fn(|at| a[at] + b[at])
}

/// What each captured session of Claude Code paid for.
fn assert_is_what_claude_was_served(report: &Value) {
    let expected = json_in(&fixture("claude-code/expected.json"));
    let served = |of: &Value| counts(&of["served"], SERVED);
    assert_eq!(counts(&report["totals"], OURS), served(&expected["overall"]));
    for (id, session) in expected["sessions"].as_object().unwrap() {
        let row = report["groups"].as_array().unwrap().iter().find(|row| row["name"] == **id);
        assert_eq!(
            counts(row.unwrap_or(&Value::Null), OURS),
            served(session),
            "{}",
            session["label"]
        );
    }
    assert_eq!((&report["skipped"], &report["problems"]), (&json!(0), &json!([])));
}

#[test]
fn claude_codes_calls_are_exact_and_a_scan_keeps_them_past_their_transcripts() {
    let warden = Warden { home: Scratch::empty().and_claude(), variables: Vec::new() };
    warden.ok(&["scan"]);
    std::fs::rename(warden.home.join(".claude/projects"), warden.home.join("away")).unwrap();
    assert_is_what_claude_was_served(&warden.json(&ALL));

    std::fs::create_dir(warden.home.join(".claude2")).unwrap();
    std::fs::rename(warden.home.join("away"), warden.home.join(".claude2/projects")).unwrap();
    assert_is_what_claude_was_served(&warden.with("CLAUDE_CONFIG_DIRS", "~/.claude2").json(&ALL));
}

#[test]
fn any_split_into_appends_any_order_and_any_kill_give_the_same_totals() {
    for seed in 0..12 {
        let warden = Warden::empty();
        let mut random = fastrand::Rng::with_seed(seed);
        let files = files_under(&fixture("claude-code/projects"));
        let mut files: Vec<_> = files.into_iter().map(|(path, bytes)| (path, bytes, 0)).collect();
        while !files.is_empty() {
            for (path, bytes, written) in &mut files {
                if random.u8(..3) == 0 {
                    *written = (*written + random.usize(..=bytes.len() * 2)).min(bytes.len());
                    append_up_to(
                        &warden.home.join(".claude/projects").join(path),
                        &bytes[..*written],
                    );
                }
            }
            files.retain(|(_, bytes, written)| *written < bytes.len());
            let mut meter =
                warden.command(&ALL).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            if random.bool() {
                std::thread::sleep(Duration::from_millis(random.u64(..60)));
                meter.kill().unwrap();
            }
            meter.wait().unwrap();
        }
        assert_is_what_claude_was_served(&warden.json(&ALL));
    }
}

fn append_up_to(path: &std::path::Path, content: &[u8]) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut file = std::fs::File::options().append(true).create(true).open(path).unwrap();
    let there = file.metadata().unwrap().len() as usize;
    std::io::Write::write_all(&mut file, &content[there..]).unwrap();
}

#[test]
fn hermes_is_metered_with_the_side_calls_that_it_records_and_its_counters_may_rise() {
    for version in [HERMES_NEW, HERMES_OLD] {
        let warden = Warden { home: Scratch::empty().and_hermes(version), variables: Vec::new() };
        let expected = json_in(&fixture(&format!("hermes/{version}/expected.json")));
        let main = counts(
            &expected["served_main_total"],
            ["calls", "uncached_input", "output", "", "", "cached"],
        );
        let side = counts(&expected["auxiliary_recorded_in_db"][0], OURS);
        assert_eq!(counts(&warden.json(&ALL)["totals"], OURS), sum(main, side), "{version}");

        let table = if version == HERMES_NEW { "session_model_usage" } else { "sessions" };
        let more = format!(
            "UPDATE {table} SET api_call_count = api_call_count + 1, output_tokens = output_tokens + 7"
        );
        let rows = rusqlite::Connection::open(warden.home.join(".hermes-ada/state.db"))
            .unwrap()
            .execute(&more, [])
            .unwrap() as u64;
        let risen = sum(sum(main, side), [rows, 0, 7 * rows, 0, 0, 0]);
        assert_eq!(counts(&warden.json(&ALL)["totals"], OURS), risen, "{version}");
    }
}

#[test]
fn openclaws_claude_sessions_are_charged_to_their_agent_and_not_counted_in_its_copy() {
    for version in [JSON, SQLITE] {
        let warden = Warden::at(version, "later", 60);
        let of_agents = warden.json(&[&ALL[..], &["--by", "agent"]].concat())["groups"].take();
        let of_agents = of_agents.as_array().unwrap();
        assert!(of_agents.iter().all(|agent| agent["runtime"] == "openclaw"), "{of_agents:?}");
        let calls_of = |name| {
            of_agents.iter().find(|agent| agent["name"] == name).unwrap()["calls"].as_u64().unwrap()
        };

        let transcripts = files_under(&warden.home.join(".claude/projects")).into_values();
        let text: String = transcripts.map(|bytes| String::from_utf8(bytes).unwrap()).collect();
        let replies = text
            .lines()
            .filter_map(|line| Some(serde_json::from_str::<Value>(line).ok()?["message"].take()));
        let paid = replies.filter(|reply| reply["usage"]["output_tokens"].as_u64() > Some(0));
        let ids: std::collections::HashSet<_> = paid.map(|reply| reply["id"].to_string()).collect();
        assert_eq!(calls_of("alpha"), ids.len() as u64, "{version}");
        assert!(calls_of("beta") > 0);
    }
}

#[test]
fn impossible_counts_and_broken_lines_are_skipped_and_counted() {
    let warden = Warden::empty();
    let good = call("good", "2026-03-01T10:00:00Z", "claude-haiku-4-5", 100);
    let with = |id, count| good.replace("good", id).replace(":100", count);
    let bad = [
        with("negative", ":-5"),
        with("huge", ":18446744073709551615"),
        with("beyond", ":1e40"),
        with("text", ":\"many\""),
        with("missing", ":100").replace("_tokens", "_other"),
        with("cut", ":100")[..good.len() - 9].to_owned() + "\n",
    ];
    transcript(&warden, "s", &(bad.concat() + &good));
    for _ in 0..2 {
        let report = warden.json(&ALL);
        assert_eq!(
            (&report["total_consumed"], &report["skipped"]),
            (&json!(100), &json!(bad.len()))
        );
    }
    assert!(warden.run(&ALL).err.contains("skipped: 6"));
}

#[test]
fn a_recent_question_is_answered_before_old_files_are_read() {
    let warden = Warden::empty();
    transcript(&warden, "old", &(call("a", "2020-01-01T00:00:00Z", "m", 100) + "{broken\n"));
    let old = std::fs::File::open(warden.home.join(".claude/projects/p/old.jsonl")).unwrap();
    old.set_modified(std::time::UNIX_EPOCH + Duration::from_secs(1_577_836_800)).unwrap();
    assert_eq!(warden.json(&["burn"])["skipped"], 0);
    assert_eq!(warden.json(&ALL)["skipped"], 1);
    std::fs::remove_dir_all(warden.home.join(".local")).unwrap();
    warden.ok(&["burn"]);
    std::fs::remove_dir_all(warden.home.join(".claude/projects/p")).unwrap();
    assert_eq!(warden.json(&ALL)["total_consumed"], 100);
}

#[test]
fn a_reply_that_was_cut_off_does_not_take_the_counts_of_the_next() {
    let reply = |id: &str, output: u64| {
        format!(
            r#"{{"type":"assistant","sessionId":"s","timestamp":"2026-03-02T12:00:00Z","message":{{"id":"{id}","role":"assistant","model":"{id}","content":[{{"type":"text","text":"CUT"}}],"stop_reason":null,"usage":{{"output_tokens":{output}}}}}}}"#
        )
    };
    let warden = Warden::empty();
    let first = reply("lost", 1);
    transcript(
        &warden,
        "s",
        &format!("{}{}\n", first.split("CUT").next().unwrap(), reply("whole", 20)),
    );
    let report = warden.json(&["burn", "--window", "all", "--by", "model"]);
    assert_eq!(
        (&report["groups"][0]["name"], &report["total_consumed"], &report["skipped"]),
        (&"whole".into(), &20.into(), &1.into())
    );
}

#[test]
fn folding_old_calls_frees_their_room_and_changes_no_total() {
    let warden = Warden::empty().with("NOW", "1788220800");
    let old_call = |number: u64| {
        let at = format!("2026-03-{:02}T18:{:02}:00Z", 1 + number % 28, number % 59);
        call(&format!("m{number}"), &at, "claude-haiku-4-5", number)
    };
    let lines: String = (1..=8000).map(old_call).collect();
    transcript(&warden, "old", &lines);
    // Midnight there is at 18:15.
    let by_day = [&ALL[..], &["--by", "day", "--timezone", "Asia/Kathmandu"]].concat();
    let days = || {
        let report = warden.json(&by_day);
        report["groups"].as_array().unwrap().iter().map(|day| counts(day, OURS)).collect::<Vec<_>>()
    };
    let pages = || -> u32 {
        let path = warden.home.join(".local/state/session-warden/ledger.sqlite");
        let sql = "SELECT count(*) FROM dbstat WHERE name = 'spend'";
        rusqlite::Connection::open(path).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
    };
    let before = days();
    let at_first = pages();
    assert_eq!(before.iter().copied().fold([0; 6], sum)[..3], [8000, 0, 32_004_000]);

    assert_has(&warden.ok(&["cleanup", "--json"]), &["delete 8000 entries of single calls"]);
    assert!(pages() * 4 < at_first, "{} pages of {at_first}", pages());
    transcript(&warden, "copy", &lines);
    assert_eq!(days(), before);
}
