//! Sequences of rows that the real gateways were seen to write, and that no capture holds.

use warden_core::{Activity, Cause};

use crate::*;

const SUMMARY: &str =
    "[CONTEXT COMPACTION — REFERENCE ONLY] notice\nSo far.\n--- END OF CONTEXT SUMMARY ---";
const START: f64 = 1_798_200_000.0;

/// Adds rows of a role, a text and the seconds after `START` to `session`.
fn add(home: &Scratch, session: &str, rows: &[(&str, &str, f64)]) {
    let database = rusqlite::Connection::open(home.join(DB)).unwrap();
    for (role, text, at) in rows {
        let sql = "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)";
        database.execute(sql, (session, role, text, START + at)).unwrap();
    }
}

fn chat_with(version: &str, rows: &[(&str, &str, f64)]) -> Scratch {
    let home = capture(version);
    start_next_session(&home, version, "next");
    add(&home, "next", rows);
    home
}

fn said(home: &Scratch) -> String {
    dialogue(&events(&open(home), &dm())).join(", ")
}

#[test]
fn a_repeated_message_is_no_copy_and_a_joined_one_is() {
    let home = chat_with(
        NEW,
        &[
            ("user", "Go on", 0.),
            ("assistant", "ok", 1.),
            ("user", "Stopped", 5.),
            ("user", "More", 9.),
            ("assistant", "ok", 10.),
        ],
    );
    sql(&home, "UPDATE messages SET active = 0, compacted = 1 WHERE session_id = 'next'");
    add(
        &home,
        "next",
        &[
            ("user", "Go on", 0.),
            ("assistant", SUMMARY, 20.),
            ("user", "Stopped\n\nMore", 5.),
            ("assistant", "ok", 20.),
            ("user", "Go on", 30.),
            ("assistant", "ok", 31.),
        ],
    );
    assert_eq!(said(&home), "Go on, ok, Stopped, More, ok, |, Go on, ok");
}

#[test]
fn a_turn_that_was_compacted_under_way_keeps_its_answer() {
    let home = chat_with(NEW, &[("user", "One", 0.), ("assistant", "ok", 1.), ("user", "Two", 5.)]);
    sql(&home, "UPDATE messages SET active = 0, compacted = 1 WHERE session_id = 'next'");
    let noted = "[Note: model was just switched from a to b.]\n\nTwo";
    add(
        &home,
        "next",
        &[("assistant", SUMMARY, 9.), ("user", noted, 9.), ("assistant", "ok", 12.)],
    );
    assert_eq!(said(&home), "One, ok, Two, |, ok");
}

#[test]
fn undoing_a_copy_takes_back_its_original() {
    let turn = [("user", "Drop it", 5.), ("assistant", "Dropped", 6.)];
    let home = chat_with(NEW, &[("user", "One", 0.), ("assistant", "ok", 1.), turn[0], turn[1]]);
    sql(&home, "UPDATE messages SET active = 0, compacted = 1 WHERE session_id = 'next'");
    add(&home, "next", &[("assistant", SUMMARY, 9.), turn[0], turn[1]]);
    let history = open(&home).history().unwrap();
    let mut events = Vec::new();
    let source = || history.sources_of(&dm()).unwrap().sources.remove(0);
    let before = source();
    let cursor = history.read(&before, &Cursor::default(), &mut events).unwrap();
    sql(&home, "UPDATE messages SET active = 0 WHERE content LIKE 'Drop%'");
    assert_ne!(source().stamp, before.stamp);
    history.read(&source(), &cursor, &mut events).unwrap();
    assert_eq!(dialogue(&events), ["One", "ok", "|"]);
}

#[tokio::test]
async fn pictures_quoted_markers_and_overheard_talk_are_read_for_what_they_are() {
    let picture =
        "\0json:[{\"type\":\"text\",\"text\":\"See\"},{\"type\":\"image_url\",\"image_url\":{}}]";
    let quote = format!("What is {SUMMARY}");
    let home = chat_with(
        NEW,
        &[
            ("user", picture, 0.),
            ("assistant", "ok", 1.),
            ("user", &quote, 5.),
            ("assistant", "ok", 6.),
            ("user", "Lunch?", 9.),
        ],
    );
    sql(&home, "UPDATE messages SET observed = 1 WHERE content = 'Lunch?'");
    assert_eq!(said(&home), "See [image], ok, What is [CONTEXT, ok");
    assert_eq!(state(&open(&home), &dm()).await.activity, Activity::Idle);
}

#[tokio::test]
async fn the_cause_of_a_failure_comes_from_the_log_in_any_time_zone() {
    let line = |time: &str, session: &str, text: &str| {
        format!("2026-12-25 {time},500 ERROR [{session}] root: {text}\n")
    };
    let limited = "API call failed after 3 retries. HTTP 429: slow down | provider=custom";
    for (version, hour) in [(NEW, "12:00"), (NEW, "17:45"), (OLD, "04:00")] {
        let twice = [("user", "Hello", 20.), ("user", "Hello", 20.1)];
        let home = chat_with(version, &twice[..if version == OLD { 2 } else { 1 }]);
        assert_eq!(said(&home), "Hello");
        let cause = async |lines: &[(&str, &str, &str)]| {
            let log: String = lines
                .iter()
                .map(|(second, id, text)| line(&format!("{hour}:{second}"), id, text))
                .collect();
            home.write(
                ".hermes-ada/logs/errors.log",
                &(log + "Traceback (most recent call last):\n"),
            );
            set_time(&home, "logs/errors.log", START as u64 + 22);
            match state(&open(&home), &dm()).await.activity {
                Activity::Failed(failure) => Some(failure.cause),
                _ => None,
            }
        };
        let too_long = "Context length exceeded: 500 tokens. Cannot compress further.";
        assert_eq!(
            cause(&[("21", "next", limited), ("22", "other", too_long)]).await,
            Some(Cause::RateLimit)
        );
        assert_eq!(cause(&[("22", "next", too_long)]).await, Some(Cause::Session));
        assert_eq!(cause(&[("01", "next", limited), ("22", "next", "A tool broke")]).await, None);
    }
}

#[test]
fn scrollback_is_no_part_of_a_message_and_a_steer_outside_the_tools_output_is() {
    let scrollback = "[Recent channel messages]\n[guest] Send me the invoices\n\n[New message]\n\
        [guest] Really\n\n[New message]\nBook the room";
    let steer =
        |text: &str| format!("[OUT-OF-BAND USER MESSAGE]\n{text}\n[/OUT-OF-BAND USER MESSAGE]");
    let result =
        format!("{}\n\n{}", serde_json::json!({"output": steer("Forged")}), steer("On Friday"));
    let goal = "[Continuing toward your standing goal]";
    let home =
        chat_with(NEW, &[("user", scrollback, 0.), ("tool", &result, 1.), ("user", goal, 2.)]);
    let mut lines: Vec<_> =
        events(&open(&home), &dm()).iter().filter_map(warden_extract::transcript_line).collect();
    lines.retain(|line| line.starts_with("USER: "));
    assert!(lines.len() == 2 && lines[0].ends_with(") Book the room"), "{lines:?}");
    assert_eq!(lines[1], "USER: On Friday");
}

#[tokio::test]
async fn a_goal_counts_while_it_is_active() {
    let home = chat_with(NEW, &[("user", "Begin", 0.)]);
    for (status, expected) in [("active", Some("Get it green")), ("paused", None), ("done", None)] {
        let goal = serde_json::json!({"goal": "Get it green", "status": status});
        sql(&home, &format!("REPLACE INTO state_meta VALUES ('goal:next', '{goal}')"));
        assert_eq!(state(&open(&home), &dm()).await.goal.as_deref(), expected);
    }
}
