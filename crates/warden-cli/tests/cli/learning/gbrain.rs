use warden_tests::{HERMES_NEW, fixture};

use super::*;

const PAGE: &str = ".gbrain/pages/lessons/ada/2026-12-25-1.md";

fn with_gbrain() -> School {
    let mut school = School::corrected();
    ["GBRAIN", "GBRAIN_INGEST"].into_iter().for_each(|setting| school.set(setting, "on"));
    school.warden.home.write(".gbrain/config.json", "{}");
    school
        .warden
        .home
        .script("bin/gbrain", &std::fs::read_to_string(fixture("gbrain/gbrain")).unwrap());
    school
}

fn teach(school: &School, lesson: &str) {
    school.warden.home.write(PENDING, &format!("- {lesson}\n"));
    school.warden.ok(&["apply-lessons", "ada"]);
}

fn unmark(school: &School, name: &str) {
    std::fs::remove_file(school.warden.home.join(".gbrain").join(name)).unwrap();
}

#[test]
fn a_page_waits_out_the_lock_and_its_links_overwrite_nothing() {
    let mut school = with_gbrain();
    school.warden.home.write(".gbrain/serving", "");
    teach(&school, "Mind this: \"quotes\": and colons");
    teach(&school, "A second one");
    assert!(!school.has(PAGE) && school.read(".gbrain/calls").lines().count() == 1);
    assert_has(
        &school.warden.run(&["doctor"]).out,
        &["[warn] knowledge: pages wait for gbrain: `gbrain serve` holds"],
    );
    let ran = school.warden.run(&["recall", "colons"]);
    assert!(ran.out.contains("Mind this") && ran.err.contains("GBrain was not searched"));

    unmark(&school, "serving");
    school.set("NOW", START + 20);
    school.warden.ok(&["context-sync"]);
    assert_has(
        &school.read(PAGE),
        &["\"lessons-of-3ddb55d7\"", "and colons", "\nvisibility: \"private\"\n"],
    );
    school.warden.home.write(".gbrain/pages/agent/ada.md", "Written by a person");
    teach(&school, "A third one");
    assert_eq!(school.read(".gbrain/links").matches(" performed_by agent/ada").count(), 3);
    assert_eq!(school.read(".gbrain/pages/agent/ada.md"), "Written by a person");
    assert!(!school.warden.run(&["doctor"]).out.contains("pages wait"));
    assert_eq!(school.warden.json(&["recall", "Written by"])["pages"][0]["slug"], "agent/ada");
    assert_eq!(school.warden.json(&["recall", "Written by", "--agent", "ada"])["pages"], json!([]));

    school.warden.home.write(
        ".gbrain/pages/lessons/ada/old.md",
        "---\ntags: [\"lessons-of-3ddb55d7\"]\n---\nOnly in the brain\n",
    );
    school.warden.run(&["eval-memory", "--generate", "ada"]);
    assert_has(&school.questions()[0].material, &["<lessons>\nOnly in the brain\n</lessons>"]);
}

#[test]
fn a_page_that_is_refused_with_exit_0_is_an_error_and_holds_up_no_other() {
    let school = with_gbrain();
    school.warden.home.write(".gbrain/picky", "");
    school.answers(&[("review-judge", json!({"score": 1, "insight": "x", "action": "y"}))]);
    school.warden.ok(&["fleet-review"]);
    assert_has(
        &school.warden.ok(&["logs"]),
        &["ERROR gbrain will not take the page fleet-review/2026-12-25", "Invalid YAML"],
    );
    unmark(&school, "picky");
    teach(&school, LESSON);
    assert!(school.has(PAGE));
}

#[test]
fn a_dream_imports_each_path_and_alerts_only_on_what_got_worse() {
    let mut school = with_gbrain();
    school.warden.home = std::mem::replace(&mut school.warden.home, warden_tests::Scratch::empty())
        .and_hermes(HERMES_NEW);
    let mut night = |links: &str, orphans: &str| {
        let checks = json!({"checks": [{"name": "links", "status": links, "message": "Few links."}, {"name": "orphans", "status": orphans, "message": "9 orphans."}]});
        school.warden.home.write(".gbrain/doctor.json", &checks.to_string());
        let is_locked = links.is_empty();
        is_locked.then(|| school.warden.home.write(".gbrain/serving", ""));
        let before = school.alerts().len();
        school.set("NOW", START + DAY * school.warden.variables.len() as i64);
        school.warden.ok(&["dream"]);
        is_locked.then(|| unmark(&school, "serving"));
        school.alerts()[before..].concat()
    };
    assert_eq!(night("warn", "ok"), "");
    let alert = night("warn", "warn");
    assert!(alert.contains("9 orphans.") && !alert.contains("Few links."), "{alert}");
    assert_has(&night("", ""), &["`gbrain serve` holds the brain's lock"]);
    assert_eq!([night("", ""), night("warn", "warn")], ["", ""]);
    assert_has(&night("fail", "ok"), &["Few links."]);
    let calls = school.read(".gbrain/calls");
    assert_has(
        &calls,
        &[
            "/.openclaw/agents/ada/sessions --since last\n",
            "/.hermes-ada/state.db --since last\n",
            "embed --stale\n",
        ],
    );

    unmark(&school, "calls");
    school.warden.home.write(".gbrain/version", "0.9.99.0");
    school.warden.ok(&["dream"]);
    assert_eq!(school.read(".gbrain/calls"), "--version\nembed --stale\ndoctor --json\n");
}

#[test]
fn old_pages_get_their_links_beyond_the_first_hundred() {
    let school = with_gbrain();
    let write = |slug: &str, body: &str| {
        school
            .warden
            .home
            .write(format!(".gbrain/pages/{slug}.md"), &format!("---\ntype: x\n---\n{body}\n"))
    };
    (0..120).for_each(|n| write(&format!("note/{n}"), "[[person/nobody]]"));
    write("sessions/2026-01-02/my-agent-28fedc37", "About [[person/Sam Lee]].");
    assert_has(
        &school.warden.ok(&["backfill-links", "-n"]),
        &["would link: sessions/2026-01-02/my-agent-28fedc37 to agent/my-agent, person/sam-lee"],
    );
    assert!(!school.has(".gbrain/links"));
    school.warden.ok(&["backfill-links"]);
    assert!(
        school.read(".gbrain/links").lines().count() == 2
            && school.has(".gbrain/pages/person/sam-lee.md")
    );
    unmark(&school, "config.json");
    school.warden.fails(&["backfill-links"], 1, &["gbrain init"]);
}

#[test]
fn it_gets_nothing_until_it_is_turned_on_and_loses_what_is_forgotten() {
    let warden = Warden::at(warden_tests::JSON, "later", 0);
    warden.home.write(".gbrain/config.json", "{}");
    warden.home.script("bin/gbrain", &std::fs::read_to_string(fixture("gbrain/gbrain")).unwrap());
    for command in ["scan", "dream"] {
        warden.ok(&[command]);
    }
    assert!(!warden.home.join(".gbrain/calls").exists());

    let warden = warden.with("GBRAIN", "on");
    let old = ".gbrain/pages/session-warden/live/old.md";
    warden.home.write(old, "---\nsource: \"session-warden\"\n---\nFrom an earlier release\n");
    for command in [&["handoff", "alpha"][..], &["dream"], &["backfill-links"]] {
        warden.ok(command);
    }
    let pages = || {
        files_under(&warden.home.join(".gbrain/pages"))
            .into_values()
            .map(|page| String::from_utf8(page).unwrap())
    };
    assert!(pages().all(|page| page.contains("\nvisibility: \"private\"\n")));
    assert!(
        pages().any(|page| page.contains("agent:alpha:main"))
            && warden.home.read(old).contains("earlier")
    );
    assert!(!warden.home.read(".gbrain/calls").contains("ingest"));
    warden.ok(&["forget", "alpha", "main", "--yes"]);
    assert!(!pages().any(|page| page.contains("agent:alpha:main")));
}
