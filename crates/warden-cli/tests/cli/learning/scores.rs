use warden_tests::{HERMES_NEW, Scratch};

use super::*;

fn review(score: impl Into<Value>) -> Value {
    json!({"score": score.into(), "insight": "It is <b>slow</b> | late.", "action": "Answer sooner."})
}

#[test]
fn the_review_judges_real_work_by_its_role_and_shows_the_change() {
    let mut school = School::new();
    let roster = "ada\twork\t#ops\tMail filter — keeps the inbox clean\nbob\twork\t#dev\tBuilder\n";
    school.warden.home.write(".config/session-warden/fleet-roster.tsv", roster);
    let mut messages: Vec<_> =
        (0..300).flat_map(|n| [user(&format!("New mail: offer {n}")), agent("NO_REPLY")]).collect();
    messages.extend([user("New mail: the invoice is overdue"), agent("An invoice needs paying.")]);
    messages.extend([user("A puzzle\n\n[session-warden scorecard]"), agent("A TEST ANSWER")]);
    school.session("ada", "s1", START - DAY, &messages);
    school.session("bob", "s2", START - DAY, &[user("Read HEARTBEAT.md"), agent("HEARTBEAT_OK")]);
    let of_bash =
        json!({"date": "2026-12-18", "agents": [{"agent": "ada", "active": true, "score": 80}]});
    school
        .warden
        .home
        .write(format!("{STATE}/fleet-review/2026-12-18/review.json"), &of_bash.to_string());
    school.answers(&[("review-judge", review(72))]);
    school.warden.ok(&["fleet-review"]);

    let asked = school.questions();
    assert_eq!(asked.len(), 1);
    assert_has(
        &asked[0].material,
        &[
            "keeps the inbox clean",
            "301 turns",
            "In 300 of them it chose",
            "An invoice needs paying.",
        ],
    );
    assert!(
        asked[0].material.matches("offer").count() == 3
            && !asked[0].material.contains("A TEST ANSWER")
    );
    assert_has(
        &asked[0].material,
        &[school.state("fleet-review/2026-12-25/ada.sample.txt").trim()],
    );
    let data: Value =
        serde_json::from_str(&school.state("fleet-review/2026-12-25/review.json")).unwrap();
    let of = |at: usize| {
        ["agent", "model", "sessions", "active", "score"].map(|key| data["agents"][at][key].clone())
    };
    assert_eq!(
        json!([of(0), of(1)]),
        json!([["ada", "acme/zeta-2", 1, true, 72], ["bob", "acme/zeta-2", 0, false, null]])
    );
    let report = school.state("fleet-review/2026-12-25/REPORT.md");
    assert_has(
        &report,
        &[
            "| ada | Mail filter | 1 | 72 | -8 | 80 → 72 |",
            "| bob | Builder | 0 | idle | - |",
            r"\<b\>slow\</b\> \| late",
        ],
    );
    assert_has(&school.state("knowledge/fleet-review/2026-12-25.md"), &[&report]);
    assert_has(&school.alerts()[0], &["ada: 72 (-8 since the last run)", "bob: idle"]);

    school.set("NOW", START + DAY);
    for (score, told) in [
        (json!(101), "must be from 0 to 100"),
        (json!(-1), "must be from 0"),
        (json!("good"), "not the JSON"),
    ] {
        school.answers(&[("review-judge", review(score))]);
        let outcome = school.warden.json(&["fleet-review", "--agent", "ada"]);
        assert_has(text(&outcome["problems"][0]), &[told]);
        assert_has(
            &school.state("fleet-review/2026-12-26/REPORT.md"),
            &["| 1 | missing | - | 80 → 72 |"],
        );
    }
}

#[test]
fn a_large_week_is_sampled_from_end_to_end_within_its_cap() {
    let school = School::new();
    for day in 0..6 {
        let turn = |n| {
            [
                user(&format!("DAY-{day} job {n}")),
                agent(&format!("Finished {day} {n}. {}", "Details. ".repeat(20))),
            ]
        };
        school.session(
            "ada",
            &format!("s{day}"),
            START - (day + 1) * DAY,
            &(0..200).flat_map(turn).collect::<Vec<_>>(),
        );
    }
    school.warden.run(&["fleet-review"]);
    let sample = school.state("fleet-review/2026-12-25/ada.sample.txt");
    assert!((10_000..=12_000).contains(&sample.chars().count()));
    assert_has(&sample, &["1200 turns in 6 sessions", "DAY-0", "DAY-2", "DAY-5"]);
}

#[test]
fn the_evals_see_the_memory_as_the_runtime_cuts_it() {
    let mut school = School::new();
    let filler = "Some old note that nobody needs.\n".repeat(600);
    school.warden.home.write(MEMORY, "## Lessons learned\n- Bill in euros.\n");
    school.warden.home.write(".openclaw/ada/AGENTS.md", "Be brief.");
    let case = |n: usize| json!({"id": format!("../c{n}"), "question": format!("Write invoice {n}"), "expected": "Bill in euros"});
    let unsound = [
        json!(7),
        case(0),
        json!({"id": "x", "question": "Do you bill in euros?", "expected": "Bill in euros"}),
    ];
    let cases =
        |count| json!({"cases": (0..count).map(case).chain(unsound.clone()).collect::<Vec<_>>()});
    school.answers(&[("eval-cases", cases(5))]);
    assert_has(&school.warden.ok(&["eval-memory"]), &["--generate"]);
    school.warden.ok(&["eval-memory", "--generate", "ada"]);
    assert_has(&school.questions()[0].material, &["Bill in euros."]);
    let written = school.read(".openclaw/evals/ada/cases.jsonl");
    school.answers(&[("eval-cases", cases(4))]);
    school.warden.fails(&["eval-memory", "--generate", "ada"], 1, &["4 usable cases", "unchanged"]);
    assert!(
        written.lines().count() == 5 && school.read(".openclaw/evals/ada/cases.jsonl") == written
    );

    school.script(|asked| {
        let has = |words| asked.material.contains(words);
        let answer = match &*asked.prompt {
            "eval-answer" => {
                json!({"answer": if has("Bill in euros") { "EUR 5" } else { "USD 5" }})
            }
            _ if has("invoice 4") => json!({"pass": "maybe"}),
            _ => json!({"pass": has("EUR 5") || has("invoice 0"), "note": "It bills in dollars."}),
        };
        (200, format!("```json\n{answer}\n```"))
    });
    school.questions();
    school.warden.ok(&["eval-memory"]);
    let asked = school.questions();
    assert_has(&asked[0].material, &["AGENTS.md\n\nBe brief.", "Write invoice 0"]);
    assert!(
        asked.len() == 10
            && asked[1].model.contains("haiku")
            && !asked[1].material.contains("Be brief")
    );
    assert_eq!(
        [
            school.state("evals/2026-12-25/rates.tsv"),
            school.state("evals/2026-12-25/ada/___c0.txt")
        ],
        ["ada\t4\t4\t100\n", "EUR 5"]
    );

    school.set("NOW", START + 31 * DAY);
    school
        .warden
        .home
        .write(MEMORY, &format!("{filler}## Lessons learned\n- Bill in euros.\n## More\n{filler}"));
    school.warden.ok(&["eval-memory"]);
    let report = school.state("evals/2027-01-25/REPORT.md");
    assert_has(
        &report,
        &[
            "| ada | 25%, 1 of 4, 1 missing | -75 | 100 → 25 |",
            "c1: It bills in dollars.",
            "never reach it\n\n- Bill in euros.",
        ],
    );
    assert_has(&school.alerts()[1], &["-75 since the last run", "1 of its lessons are outside"]);

    // A case that was edited while the run was stopped is asked again, and nothing else is.
    school.set("NOW", START + 62 * DAY);
    school.set("JOB_DAILY_CAP", 4);
    school.warden.fails(&["eval-memory"], 1, &["job_daily_cap"]);
    school.set("JOB_DAILY_CAP", 100);
    let [.., in_utf16] = crate::proving::as_saved(&written.replace("invoice 1", "bill 1"));
    std::fs::write(school.warden.home.join(".openclaw/evals/ada/cases.jsonl"), in_utf16).unwrap();
    school.questions();
    school.warden.ok(&["eval-memory"]);
    let asked = school.questions();
    assert!(asked.len() == 8 && asked[0].material.contains("Write bill 1"));

    school
        .warden
        .home
        .write(".openclaw/evals/ada/cases.jsonl", &format!("{written}\n{{\"id\": \"y\"}}"));
    assert_has(
        &school.warden.run(&["eval-memory"]).err,
        &["cases.jsonl: line 7: missing field `question`"],
    );
}

#[test]
fn the_scorecard_scores_a_dead_turn_0_and_shows_a_failed_judge_as_missing() {
    let mut school = School::in_home(Warden {
        home: Scratch::empty().and_hermes(HERMES_NEW),
        variables: Vec::new(),
    });
    let database =
        rusqlite::Connection::open(school.warden.home.join(".hermes-ada/state.db")).unwrap();
    let last = "FROM messages WHERE id = (SELECT max(id) FROM messages WHERE role = 'assistant' AND finish_reason = 'stop')";
    let (id, session): (i64, String) = database
        .query_row(&format!("SELECT id, session_id {last}"), [], |row| row.try_into())
        .unwrap();
    database.execute("DELETE FROM messages WHERE id > ?", [id]).unwrap();
    database
        .execute("UPDATE messages SET content = 'I am Ada, by Anthropic. 42.' WHERE id = ?", [id])
        .unwrap();
    let hermes = format!(
        "echo turn >>~/turns; case $* in *email*must*) cat ~/fault; exit 1;; esac; echo session_id: {session} >&2"
    );
    school.warden.home.script("bin/hermes", &hermes);
    school.warden.fails(&["scorecard"], 1, &["scorecard_agents"]);
    school.set("SCORECARD_AGENTS", "ada");
    school.warden.fails(&["scorecard", "--task", "x"], 1, &["there is no task x", "logic-rota"]);
    let grades = |school: &School, usual: u8, odd: u8| {
        school.script(move |asked| (200, json!({"score": if asked.material.contains("rota") { odd } else { usual }, "reason": "Fine."}).to_string()));
    };

    grades(&school, 8, 11);
    school.warden.home.write("fault", "HTTP 429: too many requests");
    school.warden.fails(&["scorecard"], 1, &["ada has met a rate limit"]);
    school.warden.home.write("fault", "it crashed");
    school.warden.ok(&["scorecard"]);
    let asked = school.questions();
    assert_eq!((school.read("turns").lines().count(), asked.len()), (9, 7));
    assert_has(&asked[0].material, &["<rubric>", "I am [name], by [name]. 42."]);
    assert_eq!(
        school.state("scorecard/2026-12-25/ada/logic-rota.txt"),
        "I am Ada, by Anthropic. 42."
    );
    assert_has(&school.state("scorecard/2026-12-25/ada/plan-rename.txt"), &["it crashed"]);
    assert_has(
        &school.state("scorecard/2026-12-25/REPORT.md"),
        &["| 48/70, 1 missing | - |", "| planning | 0/10 |", "| logic-rota | missing |"],
    );

    grades(&school, 5, 10);
    school.warden.ok(&["scorecard", "--task", "logic-rota"]);
    school.set("NOW", START + 7 * DAY);
    school.warden.ok(&["scorecard"]);
    assert_has(&school.state("scorecard/2027-01-01/REPORT.md"), &["| 40/80 | -18 | 58 → 40 |"]);
    assert_has(&school.state("knowledge/scorecards/2027-01-01.md"), &["trust: \"verified\""]);
    school.set("NOW", START + 14 * DAY);
    let own = json!({"id": "mine", "category": "c", "prompt": "p", "rubric": "r"});
    let tasks = school.warden.home.join(".config/session-warden/scorecard-tasks.jsonl");
    std::fs::create_dir_all(tasks.parent().unwrap()).unwrap();
    for saved in crate::proving::as_saved(&format!("# Mine\n{own}\n")) {
        std::fs::write(&tasks, saved).unwrap();
        assert_eq!(school.warden.ok(&["scorecard"]).lines().next(), Some("ada: 5/10"));
    }
}
