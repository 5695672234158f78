use std::process::Stdio;

use warden_tests::{HERMES_NEW, JSON, fixture, json_in};

use crate::{Warden, assert_has, text};

#[test]
fn every_captured_session_gives_its_handoff_markers() {
    let warden = Warden::empty();
    for session in
        json_in(&fixture("claude-code/expected.json"))["sessions"].as_object().unwrap().values()
    {
        let file = fixture("claude-code").join(session["transcript"].as_str().unwrap());
        let text = warden.ok(&["extract", file.to_str().unwrap(), "--handoff"]);
        let markers = &session["handoff_markers"];
        let label = session["label"].as_str().unwrap();
        let after = |label| text.lines().filter_map(move |line| line.strip_prefix(label));

        assert_eq!(after("User: ").next_back(), markers["last_user_request"].as_str(), "{text}");
        let files: Vec<_> = after("Files changed: ").flat_map(|line| line.split(", ")).collect();
        for (lines, marker) in [(files, "files_edited"), (after("- [o-").collect(), "open_todos")] {
            let wanted = markers[marker].as_array().unwrap();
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
        &["notes.txt", "none of its lines", ".claude/projects"],
    );
    warden.fails(&["extract", "gone.jsonl"], 1, &["gone.jsonl", "No such file"]);
    warden.fails(&["extract", "."], 1, &["there is no archive here"]);
}

#[test]
fn the_archive_of_every_runtime_is_read_and_undo_names_it_where_there_is_no_way_back() {
    let mut warden = Warden::at(JSON, "later", 0);
    warden.home = warden.home.and_hermes(HERMES_NEW);
    for (agent, chat, said, instead) in [
        ("alpha", "main", "first alpha", "its recall tool"),
        ("beta", "main", "afterreset beta", "its recall tool"),
        ("ada", "agent:main:irc:dm:sam", "", "Send this in the chat: /resume "),
    ] {
        let live = warden.json(&["handoff", agent, "--channel", chat, "--dry-run"]);
        let rotated = warden.json(&["rotate", agent, chat]);
        let archive = text(&rotated["detail"]);
        assert_has(&warden.ok(&["extract", archive]), &[&format!("USER: {said}"), "ASSISTANT: "]);
        let replies = |handoff: &str| -> Vec<String> {
            handoff.lines().filter(|line| line.starts_with("You: ")).map(Into::into).collect()
        };
        let archived = replies(&warden.ok(&["extract", archive, "--handoff"]));
        assert!(!archived.is_empty());
        assert_eq!(archived, replies(text(&live["handoffs"][0]["text"])), "{agent}");

        let undo = warden.run(&["undo", agent]);
        assert_eq!(undo.code, Some(2), "{}", undo.err);
        assert_has(&undo.out, &["Could not undo", instead, &format!("extract {archive}")]);
    }
    warden.fails(&["undo", "nobody"], 1, &["no such rotation", "history"]);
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
