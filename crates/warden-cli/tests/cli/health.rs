//! `health`, `note` and `memory rotate`.

use serde_json::json;
use warden_tests::{HERMES_NEW, HERMES_OLD, JSON};

use crate::*;

impl Warden {
    fn fed(&self, arguments: &[&str], input: &str) -> (i32, String) {
        self.home.write("input", input);
        let input = std::fs::File::open(self.home.join("input")).unwrap();
        let output = self.command(arguments).stdin(input).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), text.trim_end().to_owned())
    }

    fn footer(&self, mut payload: Value, percent: Value) -> (i32, String) {
        payload["context_window"]["used_percentage"] = percent;
        self.fed(&["health", "--footer"], &payload.to_string())
    }
}

#[test]
fn a_payload_gives_the_level_as_the_exit_code_and_bad_input_is_no_level() {
    let warden = Warden::empty();
    for (percent, code, footer) in [
        (75.0, 2, "⚠️ 📊 75% Context Window"),
        (50.0, 1, "📊 50% Context Window"),
        (49.9, 0, "📊 49% Context Window"),
    ] {
        assert_eq!(warden.footer(json!({}), json!(percent)), (code, footer.into()));
    }
    for (name, percent) in
        [("api-key.start", 0), ("api-key.after-reply", 5), ("subscription.after-compact", 0)]
    {
        let payload = json_in(&fixture(&format!("claude-code/statusline/{name}.json")));
        let (code, text) = warden.fed(&["health", "--json"], &payload.to_string());
        let answer: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(
            (code, &answer["level"], &answer["percent"]),
            (0, &json!("GREEN"), &json!(percent))
        );
    }
    for input in ["", "{", "{}", r#"{"context_window": {"used_percentage": "most"}}"#] {
        assert_eq!(warden.fed(&["health"], input).0, 3, "{input}");
    }
    warden.fails(&["health", "--foot"], 3, &["--footer"]);

    let warden = warden.with_plain("HEALTH_GREEN_MAX", "10").with_plain("HEALTH_RED_MIN", "20");
    assert_eq!([9, 10, 20].map(|percent| warden.footer(json!({}), json!(percent)).0), [0, 1, 2]);
    warden.with_plain("HEALTH_RED_MIN", "high").fails(
        &["health"],
        3,
        &[": HEALTH_RED_MIN is \"high\""],
    );
}

#[test]
fn compactions_are_counted_in_the_transcript_and_inferred_only_without_one() {
    let warden = Warden::with_hermes(HERMES_NEW, 0).with_plain("COMPACTION_DROP", "20");
    let transcript = |id: &str| json!({"session_id": id, "transcript_path": warden.home.join(format!(".claude/projects/-home-dev-shop/{id}.jsonl"))});
    let after_a_fall = |payload: Value| {
        [json!(45), json!(null), json!(20)].map(|percent| warden.footer(payload.clone(), percent))
            [2]
        .clone()
    };
    assert_eq!(
        after_a_fall(transcript("28fedc37-c5ab-4444-8efe-05347cb91ea4")),
        (0, "📊 20% Context Window".into())
    );
    assert_eq!(
        after_a_fall(transcript("7faa9017-c853-4b1f-b6a7-c29bf89c4564")),
        (2, "⚠️ 📊 20% Context Window | 2x compacted".into())
    );
    assert_eq!(
        after_a_fall(transcript("gone")),
        (1, "📊 20% Context Window | 1x compacted".into())
    );
    assert_eq!(warden.footer(transcript("another"), json!(20)).0, 0);
}

#[test]
fn a_session_of_any_runtime_can_be_named_or_ask_about_itself() {
    let mut warden = Warden::at(JSON, "later", 3 * 86_400);
    warden.home = warden.home.and_hermes(HERMES_NEW).and_claude();
    let about = |warden: &Warden, names: &[&str]| {
        let ran = warden.run(&[&["health", "--json"], names].concat());
        let answer: Value = serde_json::from_str(&ran.out).expect(&ran.err);
        format!("{} {} {}", answer["runtime"], answer["level"], ran.code.unwrap()).replace('"', "")
    };
    assert_eq!(about(&warden, &["beta"]), "openclaw GREEN 0");
    assert_eq!(about(&warden, &["ada", "irc:dm:sam"]), "hermes YELLOW 1");
    assert_eq!(about(&warden, &["7faa9017"]), "standalone RED 2");
    warden.fails(&["health", "ada", "7faa9017"], 3, &["ada has no chat 7faa9017"]);
    warden.fails(&["health", "main"], 3, &["several agents", "alpha of openclaw"]);
    let status = warden.json(&["status", "--agent", "ada"]);
    assert_eq!(status["agents"][0]["sessions"][0]["level"], "YELLOW");
    assert_eq!(
        about(&warden.with_plain("HERMES_SESSION_ID", "20261225_095808_12bef381"), &[]),
        "hermes YELLOW 1"
    );
}

#[test]
fn an_agent_is_as_badly_off_as_its_worst_chat_and_a_key_means_the_callers_own_home() {
    let warden = Warden::with_hermes(HERMES_NEW, 0);
    assert_eq!(warden.run(&["health", "ada"]).code, Some(1));
    std::fs::rename(warden.home.join(".hermes-ada"), warden.home.join(".hermes-bob")).unwrap();
    let warden = Warden { home: warden.home.and_hermes(HERMES_OLD), ..warden }
        .with_plain("HERMES_SESSION_KEY", "agent:main:irc:dm:sam");
    let warden = warden.with_plain("HERMES_HOME", "~/.hermes-bob").with_plain("KEEP_DAYS", "30d");
    assert!(warden.run(&["health"]).out.contains("Session: bob: irc:dm:sam"));
    warden.fails(&["health", "irc:dm:sam"], 3, &["ada of hermes:ada, bob of hermes:bob"]);
    warden.fails(&["memory", "rotate"], 1, &["KEEP_DAYS"]);
}

#[test]
fn a_persons_words_stay_out_of_notes_that_agents_share() {
    let warden = Warden::with_hermes(HERMES_NEW, 0)
        .with("SAVE_STANDALONE_FACTS", "on")
        .with_plain("MEMORY_DIR", "shared");
    warden.ok(&["scan"]);
    let notes = warden.home.read("shared/2026-12-25.md");
    assert!(
        notes.contains("7faa9017")
            && notes.contains("Changed: /home/dev/shop/schema.sql")
            && !notes.contains("plan.md")
            && !notes.contains("equest"),
        "{notes}"
    );
}

#[test]
fn a_fact_is_noted_once_in_the_folder_that_the_manual_names() {
    let warden = Warden::with_hermes(HERMES_NEW, 0);
    warden.ok(&["note", "Port is 7443", "- Port is 744", "Port  is 7443"]);
    let (code, said) =
        warden.fed(&["note", "-"], "- Port is 7443\r\n\r\nKey is API_KEY=made-up-secret-123\n");
    assert!(code == 0 && said.ends_with("1 added, 1 there already"), "{said}");
    let heading = "## Pre-Compaction Snapshot (10:01)";
    assert_eq!(
        warden.home.read(".claude/memory/2026-12-25.md"),
        format!(
            "{heading}\n- Port is 7443\n- Port is 744\n\n{heading}\n- Key is API_KEY=[REDACTED]\n"
        )
    );
    warden.fails(&["note", " "], 1, &["no fact"]);
    warden.fails(&["note", "--agent", "nobody", "Fact"], 1, &["nobody"]);

    let goes_to = |warden: &Warden, flags: &[&str], folder: &str| {
        warden.ok(&[&["note", "Two\n## lines"], flags].concat());
        assert!(
            warden.home.read(format!("{folder}/2026-12-25.md")).ends_with("\n- Two ## lines\n")
        );
    };
    goes_to(&warden, &["--agent", "ada"], ".hermes-ada/memory");
    warden.home.write(".openclaw/workspace/memory/other.md", "");
    goes_to(&warden, &[], ".openclaw/workspace/memory");
    goes_to(&warden.with_plain("MEMORY_DIR", "~/notes"), &[], "notes");
}

#[test]
fn old_daily_files_are_archived_and_nothing_is_overwritten() {
    let warden = Warden::with_hermes(HERMES_NEW, 0).with_plain("MEMORY_DIR", "notes");
    let names = [
        "2026-12-17",
        "2026-12-21",
        "2026-12-22",
        "2027-01-01",
        "20261201",
        "MEMORY",
        "archive/2026-12-21",
    ];
    names.iter().for_each(|name| warden.home.write(format!("notes/{name}.md"), name));
    let archived = |warden: &Warden| {
        let files = files_under(&warden.home.join("notes/archive")).into_iter();
        files
            .map(|(path, text)| format!("{}={}", path.display(), String::from_utf8(text).unwrap()))
            .collect::<Vec<_>>()
    };
    assert_eq!(warden.ok(&["memory", "rotate", "--dry-run"]).matches("Would archive").count(), 2);
    let warden = warden.with_plain("KEEP_DAYS", "7");
    warden.ok(&["memory", "rotate"]);
    assert_eq!(archived(&warden).len(), 2);
    let warden = warden.with("KEEP_DAYS", "3");
    warden.ok(&["memory", "rotate"]);
    assert_eq!(
        archived(&warden),
        [
            "2026-12-17.md=2026-12-17",
            "2026-12-21-2.md=2026-12-21",
            "2026-12-21.md=archive/2026-12-21"
        ]
    );
    assert_eq!(files_under(&warden.home.join("notes")).len(), names.len());
}

#[test]
fn what_an_agent_appends_to_its_open_notes_is_kept() {
    use std::io::Write;
    let warden = Warden::with_hermes(HERMES_NEW, 0);
    let notes = ".claude/memory/2026-12-25.md";
    warden.home.write(notes, "- before\n");
    let mut open = std::fs::File::options().append(true).open(warden.home.join(notes)).unwrap();
    warden.ok(&["note", "ours"]);
    open.write_all(b"- after\n").unwrap();
    assert_has(&warden.home.read(notes), &["- before\n", "- ours\n- after\n"]);
}
