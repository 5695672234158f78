//! What all the jobs have in common.

use std::process::Stdio;
use std::sync::mpsc::channel;

use super::*;

fn with_two_agents() -> School {
    let school = School::corrected();
    school.session(
        "bob",
        "s2",
        START - 60,
        &[
            user("Tidy the inbox, and tell me what needs an answer today"),
            agent(&"Done. ".repeat(40)),
        ],
    );
    school
}

fn prompts(school: &School) -> Vec<String> {
    school.questions().into_iter().map(|asked| asked.prompt).collect()
}

#[test]
fn an_answer_that_cannot_be_used_changes_nothing_and_is_told() {
    for (job, key) in [("reflect", "lessons"), ("harvest-skills", "skills")] {
        for (answer, told) in [
            (
                "I can't help with that.".into(),
                "the answer holds no JSON object: I can't help with that.",
            ),
            (String::new(), "the answer is empty"),
            (
                format!("{{\"{key}\": [{{\"lesson\": \"a\"}}"),
                "the answer is not the JSON that was asked for",
            ),
            (format!("{{\"{key}\": [7]}}"), "the answer is not the JSON that was asked for"),
            ("slow".into(), "no answer within 1 s"),
        ] {
            let mut school = School::corrected();
            school.set("REFLECT_AUTO_APPLY", 1);
            school.set("JOB_CALL_TIMEOUT", if answer == "slow" { 1 } else { 60 });
            school.script(move |_| {
                std::thread::sleep(std::time::Duration::from_secs(if answer == "slow" {
                    30
                } else {
                    0
                }));
                (200, answer.clone())
            });
            let before = school.theirs();
            let ran = school.warden.run(&[job]);
            assert!(ran.code == Some(0) && school.theirs() == before);
            [ran.err, school.warden.ok(&["logs"]), school.alerts().concat()]
                .iter()
                .for_each(|said| assert_has(said, &[told]));
        }
    }
}

#[test]
fn a_killed_run_is_taken_up_and_no_answer_is_paid_for_twice() {
    let mut school = with_two_agents();
    let (reached, has_reached) = channel();
    let (release, released) = channel::<()>();
    school.script(move |asked| {
        if asked.material.contains("Tidy the inbox") {
            reached.send(()).unwrap();
            let _ = released.recv();
        }
        let answer = if asked.prompt == "skeptic" {
            verdicts(&[true])
        } else {
            lessons(&[(LESSON, CORRECTION)])
        };
        (200, answer.to_string())
    });
    let mut child = school.warden.command(&["reflect"]).stdout(Stdio::null()).spawn().unwrap();
    has_reached.recv().unwrap();
    assert_eq!(school.warden.json(&["reflect"])["alreadyRunning"], true);
    child.kill().and_then(|()| child.wait()).unwrap();
    drop(release);
    assert_eq!(prompts(&school), ["reflect", "skeptic", "reflect"]);

    school.warden.ok(&["jobs", "enable", "reflect"]);
    let next = |school: &School| {
        let jobs = school.warden.json(&["jobs"]);
        text(
            &jobs["jobs"].as_array().unwrap().iter().find(|job| job["name"] == "reflect").unwrap()
                ["nextRun"],
        )
        .to_owned()
    };
    assert_eq!(next(&school), "2026-12-25T11:00:00Z");
    school.set("NOW", START + 16 * 3600);
    school.warden.ok(&["reflect"]);
    assert_eq!(prompts(&school), ["reflect"]);
    assert_eq!((school.read(PENDING).matches(LESSON).count(), school.alerts().len()), (1, 1));
    assert_has(&school.alerts()[0], &["ada: 1 for review", "bob: no new lesson"]);
    assert_eq!(next(&school), "2026-12-26T04:10:00Z");
}

#[test]
fn a_run_stops_at_the_cap_or_a_rate_limit_and_goes_on_later() {
    let mut school = with_two_agents();
    school.set("JOB_DAILY_CAP", 1);
    school.warden.fails(
        &["reflect"],
        1,
        &["reflect stopped", "job_daily_cap", "goes on from there"],
    );
    assert_eq!(prompts(&school), ["reflect"]);
    school.set("JOB_DAILY_CAP", 10);
    // The summaries have an allowance of their own.
    school.set("SUMMARY_DAILY_CAP", 0);
    school.script(|_| (429, "slow down".into()));
    school.warden.fails(&["reflect"], 1, &["reflect stopped", "429"]);
    assert!(prompts(&school) == ["skeptic"] && !school.has(PENDING) && school.alerts().is_empty());
    school.answers(&[("reflect", lessons(&[])), ("skeptic", verdicts(&[true]))]);
    school.warden.ok(&["reflect"]);
    assert!(prompts(&school) == ["skeptic", "reflect"] && school.has(PENDING));
}

#[test]
fn the_next_digest_tells_of_a_run_that_was_never_finished() {
    let mut school = with_two_agents();
    school.set("JOB_DAILY_CAP", 2);
    school.warden.fails(&["reflect"], 1, &["job_daily_cap"]);
    school.set("NOW", START + 2 * DAY);
    school.warden.ok(&["reflect"]);
    assert_has(&school.alerts()[0], &["the run of 2026-12-25", "ada: 1 for review"]);
}

#[test]
fn the_jobs_have_their_times_and_wait_until_they_are_enabled() {
    let jobs = School::new().warden.json(&["jobs"]);
    let row = |job: &Value| {
        format!("{} {} {}", text(&job["name"]), text(&job["schedule"]), job["enabled"])
    };
    assert_eq!(
        jobs["jobs"].as_array().unwrap()[13..].iter().map(row).collect::<Vec<_>>(),
        [
            "snapshot every 30 min false",
            "dream daily 03:30 false",
            "reflect daily 04:10 false",
            "harvest-skills Sun 05:00 false",
            "scorecard Sat 06:00 false",
            "fleet-review Sat 06:30 false",
            "eval-memory day 1 07:00 false"
        ]
    );
}

#[test]
fn the_roster_chooses_the_agents_and_a_file_replaces_a_prompt() {
    let mut school = with_two_agents();
    let roster =
        "\u{feff}# The fleet\r\nAgent\tteam\tchannel\trole\r\n\r\nbob\tpersonal\r\ngone\twork\r\n";
    school.warden.home.write(".config/session-warden/fleet-roster.tsv", roster);
    assert_has(&school.warden.ok(&["prompts", "reflect"]), &["one JSON object"]);
    school.warden.home.write(".config/session-warden/prompts/reflect.md", "MINE");
    assert_has(&school.warden.run(&["reflect"]).err, &["there is no agent gone"]);
    let asked = school.questions();
    assert!(
        asked.len() == 1
            && asked[0].prompt == "MINE"
            && asked[0].material.contains("Tidy the inbox")
    );

    school.warden.home.write(".config/session-warden/fleet-roster.tsv", "bob personal x y");
    school.warden.fails(&["reflect"], 1, &["fleet-roster.tsv: line 1", "tabs"]);
    school.set("SUMMARY_MODEL", "none");
    school.warden.fails(&["reflect"], 1, &["no model is available"]);
}
