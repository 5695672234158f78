use proptest::prelude::*;
use warden_core::*;
use warden_memory::*;

use crate::session::{Session, texts};

fn unanswered(handoff: &Handoff) -> Vec<String> {
    handoff.unanswered.iter().map(warden_core::Message::full_text).collect()
}

#[test]
fn outcomes_are_observed_and_a_failed_edit_changed_nothing() {
    let text = Session::default()
        .ask("Fix it")
        .run(Intent::Edit("good.rs".into()), None)
        .run(Intent::Edit("bad.rs".into()), Some("no match"))
        .run(Intent::Command("cargo test".into()), Some("2 failed"))
        .run(Intent::Command("git commit -m 'Mend it'".into()), None)
        .call(Intent::Command("deploy".into()))
        .handoff(None)
        .render(4000);
    assert!(text.starts_with("INCOMPLETE: a tool call never returned."), "{text}");
    for expected in [
        "> Fix it",
        "Files changed: good.rs\n",
        "`cargo test` failed: 2 failed",
        "`git commit` ok: Mend it",
        "- Tool deploy",
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
    assert!(!text.contains("bad.rs"));
}

#[test]
fn an_item_is_closed_by_an_event_or_by_its_id_and_by_nothing_else() {
    let todos = ["Write docs", "Tag the release", "Tell Ops"].map(|text| Todo::new(text, false));
    let first = Session::default()
        .ask("Go")
        .run(Intent::SetTodos(todos.into()), None)
        .reply("Ok")
        .handoff(None);

    let done = Intent::SetTodos(vec![Todo::new("write docs.", true)]);
    let mut second = Session::default().ask("On").run(done, None).reply("Ok").handoff(Some(&first));
    assert_eq!(texts(&second), ["Tag the release", "Tell Ops"]);

    let tag = &first.items[1].id;
    let tell = &first.items[2].id;
    let answer = format!(
        "## What was happening\nAll is done.\n## Pending / unfinished\n- [{tell}] reworded\n- Rest\n\
         ## Closed\n- [{tag}] finished, unlike {tell}\n- Tell Ops"
    );
    second.compose(&Summary::parse(&answer).unwrap());
    assert_eq!(texts(&second), ["Rest", "Tell Ops"]);
}

#[test]
fn a_refusal_is_no_summary() {
    let long_refusal = format!("I’m sorry, but {}", "I really cannot do this. ".repeat(9));
    for answer in ["", "OK", "## What was happening\n", "## Closed\n- o-12345678", &long_refusal] {
        assert_eq!(Summary::parse(answer), None, "{answer}");
    }
    assert!(Summary::parse(&"You were busy. ".repeat(7)).is_some());
}

#[test]
fn a_message_is_replayed_once_and_then_withheld() {
    let first = Session::default()
        .ask("Plan it")
        .reply("Planned")
        .ask("Always poison")
        .ask("Always poison")
        .handoff(None);
    assert_eq!(unanswered(&first), ["Always poison"]);
    let wake = first.wake_text(None);
    assert!(wake.starts_with("INCOMPLETE:") && wake.contains("\n> Always poison\n"));

    let never_woken = Session::default().ask("hello?").handoff(Some(&first));
    assert_eq!(unanswered(&never_woken), ["Always poison", "hello?"]);

    let second = Session::default().ask(&Prompt::tagged(&wake, "wake 1")).handoff(Some(&first));
    assert!(!second.needs_wake());
    assert!(!second.render(4000).contains("poison") && second.render(4000).contains("Plan it"));
    assert!(second.render_full().contains("> Always poison"));
}

#[test]
fn a_stopped_message_outlasts_the_next_turn_even_if_the_stop_is_told_twice() {
    let mut session = Session::default().ask("Book it").add(EventKind::Interrupted);
    // The chat's state shows the same stop, and has no time for it.
    session.0.add(&Event::new(None, EventKind::Interrupted));
    let observed = session.ask("And a taxi").reply("Done").0;
    let since = |second| observed.stopped_since(Timestamp::from_second(second).unwrap()).to_vec();
    assert_eq!((since(2), since(3)), (vec![Message::new("Book it", None)], vec![]));
}

#[test]
fn only_what_the_failed_turn_left_open_is_taken_up_again() {
    let failed =
        |session: Session| Handoff::build(&session.0, None, Ending::CutOff("it failed".into()));
    let heartbeat = || EventKind::Prompt(Prompt::system("heartbeat"));
    let stopped = || {
        Session::default()
            .ask("Drop it")
            .call(Intent::Command("drop".into()))
            .add(EventKind::Interrupted)
    };
    assert!(!failed(stopped().add(heartbeat())).needs_wake());
    assert_eq!(unanswered(&failed(stopped().ask("What time is it?"))), ["What time is it?"]);
    assert_eq!(unanswered(&failed(stopped())), ["Drop it"], "a time limit stopped it");

    let after = |tentative| {
        let mut reply = Reply::new("", true);
        reply.tentative = tentative;
        let session = Session::default().ask("Pay it").add(EventKind::Reply(reply));
        unanswered(&failed(session.run(Intent::Command("ls".into()), None).ask("Thanks")))
    };
    assert_eq!(
        (after(false), after(true)),
        (vec!["Thanks".to_owned()], vec!["Pay it".to_owned(), "Thanks".to_owned()])
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..crate::seeded() })]

    #[test]
    fn a_handoff_fits_its_budget_and_keeps_its_pointer(
        budget in 600..9000usize, todos in 0..120usize, size in 1..3000usize,
    ) {
        let list = (0..todos).map(|n| Todo::new(format!("Step {n} 数据"), false)).collect();
        let mut handoff = Session::default()
            .ask(&"Always be 数. ".repeat(size))
            .run(Intent::SetTodos(list), None)
            .add(EventKind::CompactionSummary("line\n".repeat(size)))
            .reply(&"é".repeat(size))
            .ask(&format!("Urgent {}", "x\n".repeat(size)))
            .handoff(None);
        handoff.full_text_at = Some("/state/handoff.md".into());

        let text = handoff.render(budget);
        prop_assert!(text.chars().count() <= budget);
        prop_assert!(text.contains("## Next action") && text.contains("> Urgent"), "{}", text);
        prop_assert!(text.ends_with("Full text: /state/handoff.md\n"), "{}", text);
        prop_assert_eq!(handoff.render_full().matches("] Step ").count(), todos);
    }
}
