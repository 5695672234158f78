//! The calls that are easy to miss, to merge or to misprice.

use serde_json::json;
use warden_tests::{JSON, SQLITE};

use crate::burn::transcript;
use crate::*;

const OPUS: &str = "claude-opus-5";
/// 2026-12-25T10:00:00Z, in milliseconds.
const BEGAN: i64 = 1_798_192_800_000;

/// A reply to so many `input` tokens, so many minutes after [`BEGAN`].
fn reply(id: &str, minute: i64, input: u64) -> Value {
    let at = jiff::Timestamp::from_millisecond(BEGAN + minute * 60_000).unwrap();
    let usage = json!({"input_tokens": input, "output_tokens": 0});
    let message = json!({"id": id, "role": "assistant", "model": OPUS, "content": [], "stop_reason": "end_turn", "usage": usage});
    json!({"type": "assistant", "timestamp": at, "cwd": "/work/shop", "message": message})
}

fn with(mut line: Value, place: &str, value: Value) -> Value {
    *place.split('.').fold(&mut line, |part, key| &mut part[key]) = value;
    line
}

fn total(model: &str, input: u64, searches: u64) -> Value {
    let used = json!({model: {"inputTokens": input, "webSearchRequests": searches}});
    json!({"type": "cost-state", "startTime": BEGAN, "modelUsage": used})
}

fn lines(session: &str, records: &[Value]) -> String {
    records
        .iter()
        .map(|line| format!("{}\n", with(line.clone(), "sessionId", session.into())))
        .collect()
}

impl Warden {
    fn has_session(&self, session: &str, records: &[Value]) {
        transcript(self, session, &lines(session, records));
    }

    /// The input tokens and the dollars of all history.
    fn input_and_cost(&self) -> (u64, f64) {
        let totals = self.json(&["burn", "--window", "all"])["totals"].take();
        (totals["input"].as_u64().unwrap(), totals["cost_usd"].as_f64().unwrap())
    }

    fn input_by(&self, key: &str) -> String {
        let groups = self.json(&["burn", "--window", "all", "--by", key])["groups"].take();
        let row = |row: &Value| format!("{} {}", text(&row["name"]), row["input"]);
        groups.as_array().unwrap().iter().map(row).collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn each_surcharge_is_read_from_its_call_and_outlasts_the_folding_of_old_calls() {
    for (place, value, dollars) in [
        ("message.usage.speed", json!("standard"), 0.5),
        ("message.usage.speed", json!("fast"), 1.0),
        ("message.usage.inference_geo", json!("us"), 0.55),
        ("requestedModel", json!("eu.anthropic.claude-opus-5"), 0.55),
        ("message.usage.server_tool_use", json!({"web_search_requests": 10}), 0.6),
    ] {
        let warden = Warden::empty().with("NOW", "1830000000");
        let special = |id| with(reply(id, 1, 100_000), place, value.clone());
        warden.has_session("s", &[special("a"), special("b"), reply("c", 2, 200_000)]);
        let expected = (400_000, 2.0 * dollars + 1.0);
        assert_eq!(warden.input_and_cost(), expected, "{value}");
        assert_has(&warden.ok(&["cleanup", "--json"]), &["delete 3 entries of single calls"]);
        assert_eq!(warden.input_and_cost(), expected, "{value}");
    }
}

#[test]
fn an_advisor_is_paid_on_its_own_model_and_the_context_is_the_last_rounds() {
    let round = |kind: &str, input: u64| json!({"type": kind, "input_tokens": input});
    let advisor = with(round("advisor_message", 50_000), "model", OPUS.into());
    let rounds = json!([round("message", 79_000), advisor, round("message", 81_000)]);
    let advised = with(reply("a", 1, 160_000), "message.usage.iterations", rounds);
    let advised = with(advised, "message.model", "claude-haiku-5-5".into());
    let warden = Warden::empty().with("NOW", &(BEGAN / 1000 + 600).to_string());
    let asked =
        json!({"type": "user", "timestamp": "2026-12-25T10:00:00Z", "message": {"content": "Hi"}});
    warden.has_session("s", &[asked, advised.clone(), advised]);
    // No round was long enough for this model's higher rate.
    assert_eq!(warden.input_and_cost(), (210_000, 0.266));
    assert_eq!(warden.json(&["burn"])["channels"][0]["tokens_now"], 81_000);
    assert_eq!(warden.json(&["status", "--all"])["agents"][0]["sessions"][0]["tokens"], 81_000);
}

#[test]
fn a_relays_calls_count_once_each_whatever_id_it_gives_them() {
    for id in ["", "relay", "msg_00000000000000000000000"] {
        let warden = Warden::empty();
        let streaming = with(reply(id, 2, 0), "message.stop_reason", Value::Null);
        let streaming = with(streaming, "message.usage.output_tokens", 1.into());
        let named = |request: &str| with(reply(id, 5, 4000), "requestId", request.into());
        let calls = [reply(id, 0, 1000), reply(id, 1, 1000), streaming, reply(id, 3, 2000)];
        let calls = [
            &calls[..],
            &[
                named("one"),
                named("one"),
                with(named("two"), "timestamp", "2026-12-25T10:06:00Z".into()),
            ],
        ]
        .concat();
        // A reading can end between two lines of one response.
        for written in 1..=calls.len() {
            warden.has_session("s", &calls[..written]);
            warden.ok(&["meter"]);
        }
        warden.has_session("fork", &calls);
        assert_eq!(warden.input_and_cost().0, 11_000, "{id}");
    }
    let warden = Warden::empty();
    warden.has_session("one", &[reply("relay", 1, 1000)]);
    warden.has_session("two", &[reply("relay", 2, 4000)]);
    assert_eq!(warden.input_by("session"), "two 4000, one 1000");

    let advised = |minute: i64| {
        let advisor = json!({"type": "advisor_message", "input_tokens": 50_000 + minute});
        let rounds = json!([{"type": "message", "input_tokens": 10}, advisor]);
        with(reply("relay", minute, 10 * minute as u64), "message.usage.iterations", rounds)
    };
    warden.has_session("three", &[advised(3), advised(4)]);
    assert!(warden.input_by("session").starts_with("three 100077"));
}

#[test]
fn what_only_a_total_has_is_added_on_the_day_of_its_run() {
    let warden = Warden::empty();
    let mut records = vec![reply("a", 1, 1000), total(OPUS, 41_000, 5)];
    warden.has_session("s", &records);
    assert_eq!(warden.input_and_cost(), (41_000, 0.255));
    records.push(reply("b", 1440, 50_000));
    warden.has_session("s", &records);
    assert_eq!(warden.input_by("day"), "2026-12-25 41000, 2026-12-26 50000");
    records.push(total(OPUS, 91_400, 5));
    warden.has_session("s", &records);
    assert_eq!(warden.input_by("day"), "2026-12-25 41000, 2026-12-26 50400");

    // Its calls were in the total all along.
    let late = with(reply("c", 2, 30_000), "isSidechain", true.into());
    warden.home.write(".claude/projects/p/s/subagents/agent-1.jsonl", &lines("s", &[late]));
    assert_eq!(warden.input_by("day"), "2026-12-25 41000, 2026-12-26 50400");
}

#[test]
fn a_total_doubles_nothing_that_a_parent_or_another_name_of_the_model_has() {
    let inherited = with(reply("a", 1, 1000), "requestSessionId", "parent".into());
    let fork = [inherited, reply("b", 5, 2000), total(OPUS, 3700, 0)];
    for (parent, expected) in [
        (vec![reply("a", 1, 1000), total(OPUS, 1500, 0)], "fork 2200, parent 1500"),
        (vec![reply("early", 0, 500), reply("a", 1, 1000)], "fork 2200, parent 1500"),
    ] {
        let warden = Warden::empty();
        warden.has_session("fork", &fork);
        assert_eq!(warden.input_and_cost().0, 3700);
        warden.has_session("parent", &parent);
        assert_eq!(warden.input_by("session"), expected);
    }
    for (asked_for, expected) in
        [("claude-opus-5[1m]", "claude-opus-5 1200"), ("alias", "claude-opus-5 1000, alias 200")]
    {
        let warden = Warden::empty();
        warden.has_session("s", &[reply("a", 1, 1000), total(asked_for, 1200, 0)]);
        assert_eq!(warden.input_by("model"), expected);
    }
}

#[test]
fn a_ledger_of_format_1_keeps_its_calls_and_is_corrected_from_the_transcripts_that_are_left() {
    let read = |name| std::fs::read_to_string(fixture("meter").join(name)).unwrap();
    for is_damaged in [false, true] {
        let warden = Warden::empty();
        warden.home.write(".local/state/session-warden/ledger.sqlite", "");
        let path = warden.home.join(".local/state/session-warden/ledger.sqlite");
        rusqlite::Connection::open(&path).unwrap().execute_batch(&read("ledger-1.sql")).unwrap();
        transcript(&warden, "kept", "");
        if is_damaged {
            let mut bytes = std::fs::read(&path).unwrap();
            // These pages hold an index, and how far each transcript has been read.
            let last_pages = bytes.len() - 2 * 4096;
            bytes[last_pages..].fill(0xa5);
            std::fs::write(&path, bytes).unwrap();
        }
        assert_eq!(warden.input_and_cost(), (403_000, 1.715));
        let mut files = std::fs::read_dir(path.parent().unwrap()).unwrap().flatten();
        let is_set_aside = files.any(|file| file.file_name().to_string_lossy().contains("damaged"));
        assert_eq!(is_set_aside, is_damaged);
        // Without the session's total, which would make up for a call that was lost.
        let whole = read("kept.jsonl");
        transcript(&warden, "kept", &whole[..whole.find(r#"{"type":"cost-state""#).unwrap()]);
        assert_eq!(warden.input_and_cost().0, 456_000);
        transcript(&warden, "kept", &whole);
        assert_eq!(warden.input_and_cost(), (496_000, 2.73));
    }
}

#[test]
fn the_calls_that_format_1_merged_under_a_long_id_are_parted() {
    let warden = Warden::empty();
    let id = "chatcmpl-00000000000000000000";
    warden.has_session("s", &[reply(id, 2, 3000)]);
    warden.ok(&["meter"]);
    let path = warden.home.join(".local/state/session-warden/ledger.sqlite");
    let as_migrated = "UPDATE seen SET may_be_several = 1; DELETE FROM sources";
    rusqlite::Connection::open(path).unwrap().execute_batch(as_migrated).unwrap();
    warden.has_session("s", &[reply(id, 1, 1000), reply(id, 2, 3000), reply(id, 3, 2000)]);
    assert_eq!(warden.input_and_cost().0, 6000);
}

#[test]
fn cowork_and_the_config_folder_are_found_and_a_copy_counts_once() {
    let warden = Warden::empty();
    let cowork = "Claude/local-agent-mode-sessions/org/account";
    for (folder, session, input) in [
        (format!(".config/{cowork}/local_1/.claude"), "cowork", 1),
        (format!("Library/Application Support/{cowork}/local_1/.claude"), "cowork", 1),
        (format!("Library/Application Support/{cowork}/agent/local_2/.claude"), "scheduled", 20),
        (".config/claude".into(), "config", 300),
    ] {
        let path = format!("{folder}/projects/p/{session}.jsonl");
        warden.home.write(path, &lines(session, &[reply(session, 1, input)]));
        assert!(warden.input_by("session").starts_with(&format!("{session} {input}")), "{folder}");
    }
    assert_eq!(warden.input_and_cost().0, 321);
}

fn openclaws_reply(id: &str, usage: Value) -> String {
    let message = json!({"role": "assistant", "model": OPUS, "content": [], "usage": usage, "responseId": "relay"});
    let at = format!("2026-12-25T10:05:{:02}Z", id.len());
    format!("{}\n", json!({"type": "message", "id": id, "timestamp": at, "message": message}))
}

#[test]
fn openclaws_hour_long_cache_costs_twice_the_input() {
    let warden = Warden::at(JSON, "later", 60);
    let before = warden.input_and_cost().1;
    let reply = openclaws_reply("a", json!({"cacheWrite": 100_000, "cacheWrite1h": 100_000}));
    warden.home.write(".openclaw/agents/beta/sessions/other.jsonl", &reply);
    assert!((warden.input_and_cost().1 - before - 1.0).abs() < 1e-6);
}

#[test]
fn a_reply_that_openclaw_repeats_in_a_rewritten_transcript_counts_once() {
    let record = |minute: i64, id: &str, asked_at: i64| {
        let message = json!({"role": "assistant", "model": OPUS, "content": [], "usage": {"input": 1000},
            "responseId": id, "timestamp": BEGAN + asked_at});
        let at = jiff::Timestamp::from_millisecond(BEGAN + minute * 60_000).unwrap();
        format!(
            "{}\n",
            json!({"type": "message", "id": minute.to_string(), "timestamp": at, "message": message})
        )
    };
    let long = "msg_01abcdefghijklmnopqrstuv";
    let warden = Warden::at(JSON, "later", 60);
    let before = warden.input_and_cost().0;
    let records =
        [(long, 1), (long, 1), ("relay", 2), ("relay", 3), (long, 1), ("relay", 2), ("relay", 3)];
    let text: String =
        (0..).zip(records).map(|(minute, (id, asked_at))| record(minute, id, asked_at)).collect();
    warden.home.write(".openclaw/agents/beta/sessions/other.jsonl", &text);
    assert_eq!(warden.input_and_cost().0 - before, 3000);
}

#[test]
fn what_openclaw_has_packed_away_counts_once() {
    let warden = Warden::at(SQLITE, "later", 60);
    let before = warden.input_and_cost().0;
    let agent = warden.home.join(".openclaw/agents/beta");
    let reply = |id, input: u64| openclaws_reply(id, json!({"input": input}));
    let pack = |text: String| zstd::encode_all(text.as_bytes(), 0).unwrap();
    let cold = |record: String| {
        pack(format!("{}\n", json!({"kind": "event", "row": {"event_json": record}})))
    };
    std::fs::create_dir_all(agent.join("sessions/cold")).unwrap();
    for (name, content) in [
        ("both.jsonl.deleted.1.zst", pack(reply("a", 1))),
        ("file.jsonl.deleted.1.zst", pack(reply("bb", 20))),
        ("older.jsonl.reset.1", reply("ccc", 300).into()),
        ("cold/in-file.jsonl.zst", cold(reply("dddd", 4000))),
    ] {
        std::fs::write(agent.join("sessions").join(name), content).unwrap();
    }
    let database = rusqlite::Connection::open(agent.join("agent/openclaw-agent.sqlite")).unwrap();
    let tables = "DROP TABLE session_transcript_cold_archives;
        CREATE TABLE session_transcript_archives (archive_name, archive_blob, session_id, session_key, created_at);
        CREATE TABLE session_transcript_cold_archives (archive_name, archive_blob, session_id, archived_at)";
    database.execute_batch(tables).unwrap();
    let removed = "INSERT INTO session_transcript_archives VALUES (?1, ?2, ?1, 'agent:beta:subagent:1', 1798193400000)";
    let in_cold_storage =
        "INSERT INTO session_transcript_cold_archives VALUES (?1, ?2, ?1, 1798193400000)";
    for (sql, name, content) in [
        (removed, "both.jsonl.deleted.1.zst", Some(pack(reply("a", 1)))),
        (removed, "row.jsonl.deleted.1", Some(reply("eeeee", 50_000).into())),
        (in_cold_storage, "in-file.jsonl.zst", None),
        (in_cold_storage, "in-row.jsonl.zst", Some(cold(reply("ffffff", 600_000)))),
    ] {
        database.execute(sql, (name, content)).unwrap();
    }
    assert_eq!(warden.input_and_cost().0 - before, 654_321);
    assert_has(&warden.input_by("session"), &["agent:beta:subagent:1 50001"]);
}

#[test]
fn our_own_calls_are_a_row_at_the_price_of_the_model_that_answered() {
    let warden =
        Warden::at(JSON, "later", 0).with("SUMMARY_MODEL", "haiku").with("BURN_WINDOW_BUDGET", "1");
    let answer = json!({"result": "## What was happening\nYou were testing.", "usage": {"input_tokens": 777},
        "modelUsage": {"claude-haiku-4-5": {}}});
    warden.home.script("bin/claude", &format!("cat >/dev/null; printf %s '{answer}'"));
    for calls in [1, 2] {
        warden.ok(&[
            "handoff",
            "alpha",
            "--channel",
            ["agent:alpha:main", "agent:alpha:fail"][calls - 1],
        ]);
        let report = warden.json(&["burn", "--agent", "session-warden"]);
        let row = &report["groups"][0];
        assert_eq!(
            json!([row["name"], row["calls"], row["input"], row["cost_usd"], report["budgets"]]),
            json!(["summaries", calls, 777 * calls, 0.000777 * calls as f64, []])
        );
    }
}
