use std::process::Stdio;

use warden_tests::{fixture, json_in};

use crate::Warden;

#[test]
fn every_captured_session_gives_its_handoff_markers() {
    let warden = Warden::empty();
    for session in
        json_in(&fixture("claude-code/expected.json"))["sessions"].as_object().unwrap().values()
    {
        let file = fixture("claude-code").join(session["transcript"].as_str().unwrap());
        let text = warden.ok(&["extract", file.to_str().unwrap(), "--handoff"]);
        let section = |heading| {
            text.split(heading).nth(1).map_or(Vec::new(), |rest| {
                rest.lines().skip(1).take_while(|l| !l.is_empty()).collect()
            })
        };
        let (markers, label) = (&session["handoff_markers"], session["label"].as_str().unwrap());

        assert_eq!(section("## Recent requests")[0][2..], markers["last_user_request"], "{label}");
        for (heading, marker) in
            [("## Files changed", "files_edited"), ("## Pending", "open_todos")]
        {
            let (lines, wanted) = (section(heading), markers[marker].as_array().unwrap());
            assert_eq!(lines.len(), wanted.len(), "{text}");
            assert!(
                wanted
                    .iter()
                    .all(|item| lines.iter().any(|line| line.ends_with(item.as_str().unwrap()))),
                "{text}"
            );
        }
        let cut_off = matches!(label, "api-errors" | "prompt-too-long" | "killed-in-tool");
        assert_eq!(text.starts_with("INCOMPLETE:"), cut_off, "{text}");
        assert_eq!(
            text.contains("Next: the refunds table"),
            label.contains("compaction"),
            "{text}"
        );
        assert!(!text.contains("Still running"), "{text}");
    }
}

#[test]
fn a_transcript_is_printed_masked_and_its_damage_is_reported() {
    let warden = Warden::empty();
    warden.home.write("t.jsonl", "{\"type\":\"user\",\"message\":{\"content\":\"API_KEY=abc \\u001b[2J\"}}\n{\"type\":\"assis");
    let ran = warden.run(&["extract", "t.jsonl"]);
    assert_eq!((ran.code, ran.out.as_str()), (Some(0), "USER: API_KEY=[REDACTED] \u{fffd}[2J\n"));
    assert!(ran.err.contains("t.jsonl: damaged lines: 1"));

    warden.home.write("notes.txt", "Dear diary\n");
    warden.fails(
        &["extract", "notes.txt", "--handoff"],
        1,
        &["notes.txt", "no line", ".claude/projects"],
    );
    warden.fails(&["extract", "gone.jsonl"], 1, &["gone.jsonl", "No such file"]);
    warden.fails(&["extract", "."], 1, &["A file is expected"]);
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let warden = Warden::empty();
    warden.home.write(
        "t.jsonl",
        &"{\"type\":\"user\",\"message\":{\"content\":\"hello there\"}}\n".repeat(9000),
    );
    let mut child = warden
        .command(&["extract", "t.jsonl"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
