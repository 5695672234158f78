use warden_tests::JSON;

use super::*;

fn slugs(school: &School, query: &[&str]) -> Vec<String> {
    let found = school.warden.json(&[&["recall"], query].concat());
    found["pages"].as_array().unwrap().iter().map(|page| text(&page["slug"]).to_owned()).collect()
}

#[test]
fn a_snapshot_is_made_only_of_a_persons_session_with_enough_new_turns() {
    let mut school = School::corrected();
    let id = "28fedc37-0000";
    let slug = "sessions/2026-12-25/unknown-28fedc37";
    let talk = |school: &School, turns: i64| {
        let line = |at: i64, kind: &str, content: Value| {
            let time = Timestamp::from_second(START - 600 + at).unwrap();
            let message = json!({"content": content, "stop_reason": "end_turn"});
            format!(
                "{}\n",
                json!({"type": kind, "timestamp": time, "sessionId": id, "cwd": "/shop", "entrypoint": "cli", "message": message})
            )
        };
        let turn = |n| {
            line(n, "user", json!(format!("Step {n}.")))
                + &line(n, "assistant", json!([{"type": "text", "text": "Done"}]))
        };
        let path = format!(".claude/projects/shop/{id}.jsonl");
        school.warden.home.write(&path, &(0..turns).map(turn).collect::<String>());
        school.date(&path, START - 600 + turns);
        school.warden.json(&["snapshot"])["results"].as_array().unwrap().len()
    };
    school.set("SNAPSHOT_MAX_TURNS", 5);
    assert_eq!((talk(&school, 3), school.questions().len()), (0, 0));
    // A failed answer uses nothing up.
    assert_eq!((talk(&school, 4), school.questions().len()), (0, 1));
    let account = json!({"title": "Rounding: the VAT", "summary": "The carts now round their taxes.", "entities": ["[[project/shop]]"]});
    school.answers(&[
        ("snapshot", account),
        ("digest", json!({"summary": "A calm day.", "open": ["Ship it"]})),
    ]);
    assert_has(
        &school.warden.ok(&["snapshot", "--dry-run"]),
        &[&format!("would write: the page {slug}")],
    );
    assert_eq!([4, 4, 7, 8].map(|turns| talk(&school, turns)), [1, 0, 0, 1]);
    let asked = school.questions();
    assert!(
        asked.len() == 2
            && asked[1].material.contains("Step 3.")
            && !asked[1].material.contains("Step 2.")
    );
    let page = school.state(&format!("knowledge/{slug}.md"));
    assert_has(
        &page,
        &[
            r#"tags: ["session", "snapshot", "of-5e13b668", "unknown"]"#,
            "performed_by [[agent/unknown]]",
            "mentions [[project/shop]]",
        ],
    );
    assert_has(
        &school.warden.ok(&["recall", "how did we round a tax?"]),
        &["Rounding: the VAT\n  The carts now round their taxes.", slug],
    );

    school.date(&format!("{STATE}/knowledge/{slug}.md"), START);
    school.warden.ok(&["dream"]);
    assert_has(&school.questions()[0].material, &["The carts now round"]);
    assert_has(
        &school.state("knowledge/daily-digest/2026-12-25.md"),
        &["A calm day.", "- Ship it", &format!("[[{slug}]]")],
    );
    assert!(school.alerts().is_empty());
}

#[test]
fn recall_takes_any_words_and_mends_its_index() {
    let school = School::new();
    assert!(slugs(&School::new(), &["tea"]).is_empty());
    let write = |path: &str, body| school.warden.home.write(format!("{STATE}/{path}.md"), body);
    write("knowledge/both", "Green tea in a café.");
    write("knowledge/one", "---\ntitle: Tea\ntags: [\"ada\"]\n---\nBlack tea.\n数据库迁移失败");
    assert_eq!(slugs(&school, &["green", "tea"]), ["both"]);
    assert_eq!(slugs(&school, &["teas", "nowhere"]), ["one", "both"]);
    assert_eq!(
        [slugs(&school, &["tea", "--agent", "ada"]), slugs(&school, &["迁移"])],
        [["one"], ["one"]]
    );
    assert_eq!(slugs(&school, &["\"CAFE* NEAR( ^ title: OR"]), ["both"]);
    assert!(slugs(&school, &["?!"]).is_empty());

    write("claude/handoffs/shop/a", "Next: brew the oolong.");
    write("knowledge/late", "Oolong, by hand.");
    assert_eq!(slugs(&school, &["oolong"]), ["handoffs/shop/a"]);
    assert_eq!(slugs(&school, &["oolong", "--reindex"]).len(), 2);
    std::fs::remove_file(school.warden.home.join(format!("{STATE}/knowledge/late.md"))).unwrap();
    assert_eq!(slugs(&school, &["oolong"]).len(), 1);
    school.warden.home.write(format!("{STATE}/knowledge-1.sqlite"), &"garbage ".repeat(1000));
    assert_eq!(slugs(&school, &["green"]), ["both"]);
}

#[test]
fn only_a_query_of_words_that_most_pages_have_prefers_the_newest_thousand() {
    let school = School::new();
    let path = |name: &str| format!("{STATE}/knowledge/{name}.md");
    let home = &school.warden.home;
    (0..999).for_each(|page| home.write(path(&page.to_string()), "Tea is served in the hall."));
    home.write(path("new"), "Tea, tea is served in the hall.");
    home.write(path("old"), "---\ntags: [\"ada\"]\n---\nTea, tea, tea: oolong.");
    let old = std::fs::File::open(home.join(path("old"))).unwrap();
    old.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(slugs(&school, &["tea", "--limit", "1"]), ["new"]);
    for query in [["tea", "oolong", "the"], ["hall", "oolong", "the"], ["tea", "--agent", "ada"]] {
        assert_eq!(slugs(&school, &query)[0], "old");
    }
}

#[test]
fn rotations_checkpoints_and_live_chats_get_pages() {
    let mut school = School::in_home(Warden::at(JSON, "later", 200));
    school.set("MAX_TOKENS", 1);
    school.script(|_| (200, "## What was happening\nYou tuned the flux capacitor.\n## Entities\n- [[project/delorean]]".into()));
    let scanned = school.warden.json(&["scan"]);
    let agent = text(&scanned["actions"][0]["agent"]);
    let found = slugs(&school, &["flux", "capacitor", "--agent", agent]);
    assert!(found[0].starts_with(&format!("session-warden/2026-12-25/{agent}-")), "{found:?}");
    assert_has(
        &school.state(&format!("knowledge/{}.md", found[0])),
        &["mentions [[project/delorean]]", &format!("performed_by [[agent/{agent}]]")],
    );

    let school = School::in_home(Warden::at(JSON, "later", 200).with("SUMMARY_MODEL", "none"));
    let count = |sort: &str| {
        files_under(&school.warden.home.join(format!("{STATE}/knowledge/session-warden/{sort}")))
            .len()
    };
    school.warden.ok(&["context-sync"]);
    assert!(count("live") > 0 && count("handoff") == 0);
    let saved = school.warden.json(&["handoff", agent])["handoffs"].as_array().unwrap().len();
    assert_eq!(count("handoff"), saved);
    let live =
        files_under(&school.warden.home.join(format!("{STATE}/knowledge/session-warden/live")));
    assert_eq!(
        live.values()
            .filter(|page| String::from_utf8_lossy(page).contains("[[session-warden/handoff/"))
            .count(),
        saved
    );
}
