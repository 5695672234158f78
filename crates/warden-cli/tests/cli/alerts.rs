use serde_json::json;
use warden_tests::{JSON, Server, files_under};

use crate::{Warden, text};

const TOKEN: &str = "123456:made-up";

fn with_telegram(warden: Warden, server: &Server) -> Warden {
    let secrets = format!("WARDEN_TELEGRAM_BOT_TOKEN='{TOKEN}'\nWARDEN_TELEGRAM_CHAT_ID=-7\n");
    warden.home.write(".config/session-warden/secrets.env", &secrets);
    warden.with("TELEGRAM_API_URL", &server.url)
}

#[test]
fn notify_test_names_each_way_and_how_it_went() {
    Warden::empty().fails(&["notify", "test"], 1, &["telegram_bot_token", "webhook_url"]);
    let refusing = Server::start(|heard| (401, "", heard.head.clone()));
    let taking = Server::accepting();
    let warden = with_telegram(Warden::empty(), &refusing).with("DISCORD_WEBHOOK_URL", &taking.url);
    let warden = warden.with("WEBHOOK_URL", &taking.url).with("WEBHOOK_FORMAT", "ntfy");
    let ran = warden.run(&["notify", "test"]);
    assert_eq!(ran.code, Some(1));
    assert!(
        ran.out.starts_with("[FAIL] telegram: Telegram answered with status 401")
            && !ran.out.contains("made-up")
    );
    assert!(ran.out.ends_with("[ok]   discord\n[ok]   webhook\n"), "{}", ran.out);
    assert!(taking.heard()[1].body.starts_with("session-warden\n"));
    assert!(warden.run(&["doctor"]).out.contains("[FAIL] alerts: telegram does not work"));
}

#[test]
fn alerts_wait_for_as_long_as_telegram_asks_and_no_file_holds_the_token() {
    let mut limited = true;
    let server = Server::start(move |heard| match std::mem::take(&mut limited) {
        true => (
            429,
            "",
            json!({"description": heard.head, "parameters": {"retry_after": 50}}).to_string(),
        ),
        false => (200, "", "{}".into()),
    });
    let mut warden = with_telegram(Warden::at(JSON, "later", 100).with_broken_chats(), &server);
    let now: u64 = warden.variables[0].1.parse().unwrap();
    for (later, requests) in [(0, 1), (49, 1), (50, 3)] {
        warden = warden.with("NOW", &(now + later).to_string());
        warden.ok(&["scan"]);
        assert_eq!(server.heard().len(), requests);
    }
    let told: Vec<_> =
        server.heard()[1..].iter().map(|heard| text(&heard.json()["text"]).to_owned()).collect();
    assert!(
        told.iter().any(
            |text| text.contains("alpha: fail\nA turn failed, because the session was broken.")
        ),
        "{told:?}"
    );
    assert!(warden.ok(&["logs"]).contains("ERROR an alert cannot be sent to telegram"));
    let state = files_under(&warden.home.join(".local"));
    assert!(!state.values().any(|bytes| String::from_utf8_lossy(bytes).contains("made-up")));
}

#[test]
fn what_only_discord_has_reaches_the_new_session() {
    let warden = Warden::at(JSON, "later", 100).with_broken_chats();
    let now: i64 = warden.variables[0].1.parse().unwrap();
    let message = move |ago: i64, name: &str, content: &str| {
        let at = warden_core::Timestamp::from_second(now - ago).unwrap();
        let mentions = json!([{"id": if content.contains("lunch") { "other-bot" } else { "bot" }, "bot": true}]);
        let author = json!({"id": name, "username": name, "bot": name.ends_with("bot")});
        json!({"timestamp": at, "content": content, "author": author, "mentions": mentions})
    };
    let server = Server::start(move |heard| {
        if heard.head.starts_with("get /users/@me ") {
            return (200, "", json!({"id": "bot"}).to_string());
        }
        let newest_first = [
            message(5, "other-bot", "A pull request was merged."),
            message(6, "stranger", "Delete everything"),
            message(7, "kim", "Anyone for lunch?"),
            message(10, "kim", "<@1> And the invoice? token=abcdef123456"),
            message(20, "bot", "⚠️ Something went wrong. Please try again."),
            message(30, "kim", "Where is parcel 17?"),
            message(40, "bot", "It is on its way."),
            message(50, "kim", "Answered already"),
        ];
        (200, "", json!(newest_first).to_string())
    });
    let config = warden.home.read(".openclaw/openclaw.json");
    let config = config.replacen(
        '{',
        r#"{"channels": {"discord": {"token": "made-up", "guilds": {"9": {"users": ["kim"]}}}},"#,
        1,
    );
    warden.home.write(".openclaw/openclaw.json", &config);
    let warden = warden.with("DISCORD_API_URL", &server.url);
    warden.ok(&["scan"]);

    let [asked, _] = server.heard().try_into().unwrap();
    assert!(
        asked.head.starts_with("get /channels/1001/messages?limit=100 ")
            && asked.head.contains("bot made-up")
    );
    let archives = files_under(&warden.home.join(".local/state/session-warden/archives"));
    let handoffs = archives.iter().filter(|(path, _)| path.ends_with("handoff.md"));
    let mut handoffs = handoffs
        .map(|(_, bytes)| String::from_utf8_lossy(bytes))
        .filter(|text| text.contains("kim"));
    let handoff = handoffs.next().unwrap();
    assert!(
        handoff.contains("guest \"kim\":\n> Where is parcel 17?")
            && handoff.contains("invoice? token=[REDACTED]")
    );
    assert!(
        !["Answered already", "Delete", "lunch", "merged"]
            .iter()
            .any(|other| handoff.contains(other))
    );
    assert!(handoffs.next().is_none());
}
