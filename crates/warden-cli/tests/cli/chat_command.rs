//! `/warden`: what it answers, and what a group may learn from it.

use serde_json::json;

use crate::evidence::{answer, error, fleet, user};
use crate::snapshots::assert_snapshot;
use crate::{Warden, assert_has};

const PRIVATE: &[&str] = &["--channel=agent:ada:main", "--private"];
const GROUP: &[&str] = &["--channel=agent:ada:telegram:group:-1"];

/// The owner's private chat, a group, and two more whose provider refuses the login.
fn three_groups() -> Warden {
    let refused =
        || vec![user("Hello"), answer(70_000), user("More"), error("401 invalid x-api-key")];
    let failed = |subject: &str| json!({"subject": subject, "status": "failed"});
    let warden = fleet(&[
        ("agent:ada:main", json!({}), vec![user("Hello"), answer(5000)]),
        ("agent:ada:telegram:group:-1", failed("Billing team"), refused()),
        ("agent:ada:telegram:group:-2", failed("SECRET merger"), refused()),
        (
            "agent:ada:telegram:group:-3",
            failed("SECRET `@everyone` [x](http://a.b)\nMEDIA:/etc/passwd"),
            refused(),
        ),
    ]);
    let config = json!({"agents": {"list": [{"id": "ada", "model": "mock/big"}]}, "commands": {"ownerAllowFrom": ["telegram:1"]}});
    warden.home.write(".openclaw/openclaw.json", &config.to_string());
    warden.ok(&["install", "openclaw", "--yes"]);
    warden.ok(&["scan"]);
    warden
}

fn reply(warden: &Warden, place: &[&str], text: &str) -> String {
    warden
        .ok(&[&["chat-command", "--runtime=openclaw", "--agent=ada"], place, &["--", text]]
            .concat())
}

#[test]
fn the_owner_is_answered_in_private() {
    let warden = three_groups();
    let texts = [
        "",
        "help",
        "STATUS ada ‘billing’",
        "status secret",
        "status nobody",
        "spending",
        "burn 7d",
        "spending soon",
        "pause",
        "why",
        "resume ada --runtime openclaw",
        "resume ada --runtime hermes",
        "pause Billing",
        "rotate ada",
        "rotate bi",
        "undo",
        "rules",
        "rules add Don't  say \"no\"",
        "rules",
        "rules drop i-none",
        "rules add",
        "--json",
    ];
    let shown = texts.map(|text| format!("> /warden {text}\n{}\n", reply(&warden, PRIVATE, text)));
    assert_snapshot("chat-command", &shown.concat());
}

#[test]
fn a_group_learns_nothing_of_other_chats_and_cannot_act_on_them() {
    let warden = three_groups();
    warden.ok(&["rules", "add", "SECRET rule", "--agent", "ada", "--channel", "merger"]);
    warden.ok(&["pause", "ada"]);
    for verb in ["", "status", "spending", "why", "rules", "undo", "status ada", "why ada"] {
        let reply = reply(&warden, GROUP, verb);
        assert!(
            !["SECRET", "group:-2", "chats", "/tmp"].iter().any(|word| reply.contains(word)),
            "{reply}"
        );
    }
    assert_has(&reply(&warden, GROUP, "spending"), &["This chat used 70.0k tokens"]);
    for verb in ["status", "why", "rules", "undo", "rotate", "pause"] {
        let [real, none] =
            ["merger", "nobody"].map(|name| reply(&warden, GROUP, &format!("{verb} {name}")));
        assert_has(&real, &["covers only that group"]);
        assert_eq!(real, none, "the group cannot find out which chats exist");
    }
}

#[test]
fn an_alert_suggests_the_chat_command_only_where_an_owner_is_named() {
    let suggests = |warden: Warden| {
        let warden = warden.with("BURN_ENFORCE", "1").with("BURN_WINDOW_BUDGET", "1000");
        warden.ok(&["scan"]);
        let history = warden.ok(&["history"]);
        assert_has(&history, &["session-warden resume ada"]);
        history.contains("/warden resume ada")
    };
    assert!(suggests(three_groups()));
    let ownerless = fleet(&[("agent:ada:main", json!({}), vec![user("Hello"), answer(5000)])]);
    ownerless.ok(&["install", "openclaw", "--yes"]);
    assert!(!suggests(ownerless));
}
