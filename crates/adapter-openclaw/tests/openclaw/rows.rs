//! Rows that the real gateway writes, and that no capture holds.

use serde_json::{Value, json};
use warden_core::EventKind;
use warden_tests::SQLITE;

use crate::*;

/// The events of a chat whose transcript is these `rows`.
fn events_of(rows: &[Value]) -> Vec<EventKind> {
    let home = Scratch::with_openclaw(SQLITE, "later");
    let id = "6730febc-0ad3-4f76-8304-f601beddf657";
    let insert = |(seq, row)| {
        format!(
            "INSERT INTO transcript_events VALUES ('{id}', {seq}, '{row}', 0, NULL, NULL, NULL);"
        )
    };
    let inserts: String = rows.iter().enumerate().map(insert).collect();
    let clear = "PRAGMA foreign_keys = OFF; DELETE FROM transcript_events";
    sql(&home, "beta", &format!("{clear} WHERE session_id = '{id}'; {inserts}"));
    events(&open(&home), &key("beta:tools")).into_iter().map(|event| event.kind).collect()
}

#[test]
fn a_failure_and_work_that_goes_on_show_only_in_a_results_details() {
    for (details, failed, goes_on) in [
        (json!({"status": "completed", "exitCode": 0}), false, false),
        (json!({"status": "completed", "exitCode": 1}), true, false),
        (json!({"status": "failed", "exitCode": null}), true, false),
        (json!({"status": "approval-pending"}), true, false),
        (json!({"ok": false}), true, false),
        (json!({"status": "running", "pid": 77, "sessionId": "calm-otter"}), false, true),
    ] {
        let message =
            json!({"role": "toolResult", "toolName": "exec", "isError": false, "details": details});
        let events = events_of(&[json!({"type": "message", "message": message})]);
        let [EventKind::ToolResult(result)] = &events[..] else { panic!("{events:?}") };
        assert_eq!((result.is_error, result.in_background), (failed, goes_on), "{details}");
    }
}

#[test]
fn only_the_live_branch_is_read_after_a_rewind() {
    let said = |id: &str, parent: Option<&str>| json!({"type": "message", "id": id, "parentId": parent, "message": {"role": "user", "content": id}});
    let leaf = json!({"type": "leaf", "id": "leaf", "parentId": "undone", "targetId": "kept"});
    let rows = [said("kept", None), said("undone", Some("kept")), leaf, said("new", Some("kept"))];
    let prompts = events_of(&rows).into_iter().map(|event| match event {
        EventKind::Prompt(prompt) => prompt.text,
        other => panic!("{other:?}"),
    });
    assert_eq!(prompts.collect::<Vec<_>>(), ["kept", "new"]);
}
