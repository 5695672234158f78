use warden_core::*;
use warden_memory::*;

use crate::session::Session;

#[test]
fn the_model_reads_all_that_people_said_and_each_part_with_the_summary_so_far() {
    let bytes = 4000;
    let request = |number| format!("Request {number} is about the thing.");
    let mut observed = Summarising::observer(bytes);
    for number in 0..150 {
        let reply = Reply::new("It was a long day at work. ".repeat(50), true);
        for kind in [EventKind::Prompt(Prompt::new(request(number))), EventKind::Reply(reply)] {
            observed.add(&Event::new(Timestamp::from_second(number).ok(), kind));
        }
    }
    let mut handoff = Handoff::build(&observed, None, Ending::Finished);
    let mut summarising = Summarising::new(&handoff, observed, bytes);
    let mut asked = Vec::new();
    while let Some(question) = summarising.question() {
        let part = asked.len();
        assert!(part == 0 || question.material.contains(&format!("far:\nUp to {}.", part - 1)));
        assert!(question.material.len() < bytes + 500);
        let answer = format!("## What was happening\nUp to {part}.\n## Decisions\n- Choice {part}");
        assert!(summarising.answer(&answer));
        asked.push(question.material);
    }
    assert!((2..=8).contains(&asked.len()), "{}", asked.len());
    (0..150).for_each(|number| assert_eq!(asked.concat().matches(&request(number)).count(), 1));
    handoff.compose(&summarising.finish().unwrap());
    assert_eq!(handoff.summary.unwrap().decisions.len(), asked.len());
}

#[test]
fn the_brief_and_a_decision_outlive_sessions_that_never_mention_them() {
    let summary =
        |more: &str| Summary::parse(&format!("## What was happening\nTalk.\n{more}")).unwrap();
    let mut handoff =
        Session::default().ask("Migrate the shop, OPS-4471.").reply("Ok").handoff(None);
    handoff.compose(&summary("## Decisions made\n- Postgres 16, for the audit."));
    for round in 0..5 {
        let talk = |session: Session, number| {
            session
                .ask(&format!("Talk {round} {number}. {}", "And so on. ".repeat(30)))
                .reply("Fine.")
        };
        handoff = (0..40).fold(Session::after(&handoff), talk).handoff(Some(&handoff));
        handoff.compose(&summary(""));
    }
    let text = handoff.render(8000);
    assert!(text.contains("- Postgres 16, for the audit.") && text.contains("OPS-4471"), "{text}");

    let on_record = Summary::question(&handoff, "").material;
    handoff.compose(&summary(&format!(
        "## Closed\n- {}",
        &on_record.split_once("- [").unwrap().1[..10]
    )));
    assert!(!handoff.render(8000).contains("Postgres"));
}
