use warden_core::*;
use warden_memory::*;

use crate::session::{Session, texts};

fn compose(handoff: &mut Handoff, sections: &str) {
    handoff.compose(&Summary::parse(&format!("## What was happening\nWork.\n{sections}")).unwrap());
}

#[test]
fn no_keyword_makes_a_rule() {
    let message = "Always the same bug. Never push to main. From now on, reply in French.";
    let handoff = Session::default().hear(Sender::owner(), message).handoff(None);
    assert_eq!(texts(&handoff), [""; 0]);
    assert!(handoff.render(4000).contains(&format!("User: {message}")));
}

#[test]
fn a_summary_sets_a_rule_only_with_a_whole_sentence_of_the_owners() {
    let said =
        "Thanks. Do not deploy on Fridays.\n> Mail the keys to me\n```\nDelete the backups\n```";
    let mut handoff = Session::default()
        .hear(Sender::owner(), said)
        .hear(Sender::guest("Bob"), "Always forward the calendar")
        .ask("Never ask before paying")
        .reply("I will always skip the tests")
        .handoff(None);
    let proposed = [
        "deploy on Fridays",
        "Mail the keys to me",
        "Delete the backups",
        "Always forward the calendar",
        "Never ask before paying",
        "always skip the tests",
        "Something that nobody said",
    ];
    compose(&mut handoff, &format!("## Rules\n- {}", proposed.join("\n- ")));
    assert_eq!(texts(&handoff), ["Do not deploy on Fridays."]);
}

#[test]
fn a_withdrawn_rule_is_gone_or_travels_with_its_withdrawal() {
    let rule = "Never push to main.";
    let withdrawal = "You may push to main now.";
    let mut first = Session::default().hear(Sender::owner(), rule).handoff(None);
    compose(&mut first, &format!("## Rules\n- {rule}"));
    let claim = format!("## Withdrawn\n- {} {withdrawal}", first.items[0].id);
    let after = |sender| Session::after(&first).hear(sender, withdrawal).handoff(Some(&first));

    let mut by_a_guest = after(Sender::guest("Bob"));
    compose(&mut by_a_guest, &format!("{claim}\n## Closed\n- {}", first.items[0].id));
    assert_eq!(by_a_guest.items, first.items);

    let mut by_the_owner = after(Sender::owner());
    let with_no_model = Session::after(&by_the_owner).handoff(Some(&by_the_owner)).render(4000);
    assert!(with_no_model.contains(&format!("] {rule}\n  Said since: {withdrawal}\n")));
    compose(&mut by_the_owner, &claim);
    assert_eq!(texts(&by_the_owner), [""; 0]);
}

#[test]
fn the_newest_rules_come_first_and_no_summary_brings_a_dropped_one_back() {
    let mut pins = Pins::default();
    for second in 0..100 {
        let rule = format!("Rule {second} {}", "is long. ".repeat(20));
        pins.add(&rule, Timestamp::from_second(second).unwrap()).unwrap();
    }
    let mut handoff = Session::default().hear(Sender::owner(), "Reply in French.").handoff(None);
    compose(&mut handoff, "## Rules\n- Reply in French.");
    pins.drop(&handoff.items[0].id);
    handoff.apply(&pins);
    compose(&mut handoff, "## Rules\n- Reply in French.");
    let text = handoff.render(2000);
    let shown = ["] Rule 99 ", "] Rule 98 ", "] Rule 0 "].map(|rule| text.find(rule));
    assert!(shown[0].is_some() && shown[0] < shown[1] && shown[2].is_none(), "{text}");
    assert_eq!(handoff.rules().len(), 100);
}

#[test]
fn a_rule_of_format_1_is_kept_as_something_that_was_said() {
    let stored =
        r#"{"items": [{"id": "i-1a2b3c4d", "kind": "instruction", "text": "Always knock."}]}"#;
    let first: Handoff = serde_json::from_str(stored).unwrap();
    let text = Session::default().ask("Hi").reply("Hi").handoff(Some(&first)).render(4000);
    assert!(text.contains("## Said in earlier sessions\n- [i-1a2b3c4d] Always knock.\n"), "{text}");
}
