//! The clients, against servers on loopback that enforce each service's documented limits.
#![allow(clippy::unwrap_used)]

use std::time::Duration;

use serde_json::json;
use warden_core::{
    Alert, ChatService, Env, Model, Notifier, Question, Route, RuntimeId, SessionKey,
};
use warden_services::*;
use warden_tests::{Heard, Scratch, Server};

const TOKEN: &str = "123456:made-up-token-of-a-bot";
const HOSTILE: &str = "<!channel> <@1> @everyone *a* _b_ `c` [d](e) \\ & \u{1b}[2J";

fn alert(text: &str) -> Alert {
    let mut alert = Alert::new("stall", Some(&SessionKey::new("scout", "chat:7")), text);
    alert.name = Some("scout: General".into());
    alert
}

/// Each of these characters counts for more than one, in one service or another.
fn huge() -> Alert {
    alert(&format!("It hung. {} Run doctor.", "😀*&".repeat(20_000)))
}

fn refusing(is_bad: impl Fn(&Heard) -> bool + Send + 'static) -> Server {
    Server::start(move |heard| (if is_bad(heard) { 400 } else { 200 }, "", "{}".into()))
}

fn units(heard: &Heard, field: &str) -> usize {
    heard.json()[field].as_str().unwrap().encode_utf16().count()
}

/// What the server got for the hostile text. The huge one must arrive with both its ends.
async fn sent(notifier: impl Notifier, server: &Server) -> Heard {
    notifier.notify(&alert(HOSTILE)).await.unwrap();
    notifier.notify(&huge()).await.unwrap();
    let [hostile, huge] = server.heard().try_into().unwrap();
    assert!(
        ["scout: General", "It hung.", " … ", "Run doctor."]
            .iter()
            .all(|part| huge.body.contains(part))
    );
    assert!(!hostile.body.contains(['\u{1b}']));
    hostile
}

#[tokio::test]
async fn telegram_gets_plain_text_of_at_most_4096_units() {
    let server =
        refusing(|heard| units(heard, "text") > 4096 || !heard.json()["parse_mode"].is_null());
    let heard = sent(Telegram::new(&server.url, TOKEN, "-7"), &server).await;
    assert!(heard.head.starts_with(&format!("post /bot{TOKEN}/sendmessage ")));
    assert_eq!(heard.json()["chat_id"], "-7");
    assert!(heard.json()["text"].as_str().unwrap().contains("*a* _b_ `c` [d](e) \\ &"));
}

#[tokio::test]
async fn discord_gets_escaped_text_of_at_most_2000_and_pings_nobody() {
    let discord = || {
        refusing(|heard| {
            units(heard, "content") > 2000 || !heard.head.contains("user-agent: discordbot (")
        })
    };
    let hook = discord();
    let api = discord();
    let by_hook = sent(Discord::webhook(&hook.url), &hook).await;
    let by_bot = sent(Discord::bot(&api.url, TOKEN, "42"), &api).await;
    assert!(
        by_bot.head.starts_with("post /channels/42/messages ")
            && by_bot.head.contains(&format!("bot {TOKEN}"))
    );
    assert_eq!(by_hook.json(), by_bot.json());
    assert_eq!(by_hook.json()["allowed_mentions"], json!({"parse": []}));
    assert!(
        by_hook.json()["content"]
            .as_str()
            .unwrap()
            .contains(r"\<@1\> @everyone \*a\* \_b\_ \`c\` \[d\](e) \\ &")
    );
}

#[tokio::test]
async fn a_webhook_suits_slack_or_ntfy() {
    let slack =
        refusing(|heard| units(heard, "text") > 40_000 || !heard.json()["channel"].is_null());
    let heard = sent(Webhook::by_host(&slack.url), &slack).await.json();
    assert!(heard["text"].as_str().unwrap().contains("&lt;!channel&gt; &lt;@1&gt;"));
    assert_eq!(
        heard["alert"],
        json!({"cause": "stall", "agent": "scout", "channel": "chat:7", "name": "scout: General", "text": HOSTILE})
    );

    let ntfy = refusing(|heard| heard.body.len() >= 4096);
    let heard = sent(Webhook::ntfy(&ntfy.url), &ntfy).await;
    assert!(heard.body.starts_with("session-warden · scout: General\n<!channel>"));
}

#[tokio::test]
async fn each_way_of_asking_for_a_rest_is_understood_and_no_error_shows_a_secret() {
    for (status, header, body, rest) in [
        (429, "", r#"{"ok": false, "parameters": {"retry_after": 17}}"#, Some(17.0)),
        (429, "retry-after: 3\r\n", r#"{"retry_after": 2.5, "global": false}"#, Some(2.5)),
        (429, "retry-after: 60\r\n", "rate_limited", Some(60.0)),
        (429, "retry-after: 0\r\n", "", Some(1.0)),
        (429, "", r#"{"retry_after": -1e999}"#, Some(30.0)),
        (502, "", "", None),
        (401, "", "", None),
        (302, "location: /elsewhere\r\n", "", None),
    ] {
        let server = Server::start(move |heard| {
            (status, header, if body.is_empty() { heard.head.clone() } else { body.into() })
        });
        let secret_url = format!("{}/hooks/{TOKEN}", server.url);
        let notifiers: [&dyn Notifier; 5] = [
            &Telegram::new(&server.url, TOKEN, "1"),
            &Discord::webhook(&secret_url),
            &Discord::bot(&server.url, TOKEN, "1"),
            &Webhook::json(&secret_url),
            &Heartbeat::new(&secret_url),
        ];
        for notifier in notifiers {
            let error = notifier.notify(&alert("x")).await.unwrap_err();
            assert_eq!(
                (error.retry_after(), error.is_retryable()),
                (rest.map(Duration::from_secs_f64), status > 401)
            );
            assert!(!format!("{error} {error:?}").contains("made-up"), "{error}");
        }
        assert_eq!(server.heard().len(), 5);
    }
    for (url, may_pass) in [("http://127.0.0.1:1", true), ("no address", false)] {
        let error = Telegram::new(url, TOKEN, "1").notify(&alert("x")).await.unwrap_err();
        assert!(
            error.is_retryable() == may_pass && !error.to_string().contains("made-up"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn the_desktop_and_the_voice_get_text_and_never_markup_or_a_flag() {
    let home = Scratch::empty();
    let env = Env::from_iter([("PATH", home.path().to_str().unwrap())]);
    assert!(Voice::new(&env).notify(&alert("x")).await.unwrap_err().to_string().contains("espeak"));
    let got = async |program: &str, notifier: &dyn Notifier| {
        home.script(program, "printf '%s|' \"$@\" >\"$0.got\"");
        notifier.notify(&alert("--help <b>\"a\"</b> \\n [[volm 1]]")).await.unwrap();
        home.read(format!("{program}.got"))
    };
    assert!(
        got("osascript", &Desktop::new(&env)).await.ends_with(
            "end run|session-warden · scout: General|--help <b>\"a\"</b> \\n [[volm 1]]|"
        )
    );
    assert!(got("notify-send", &Desktop::new(&env)).await.ends_with(
        "|--|session-warden · scout: General|--help &lt;b&gt;\"a\"&lt;/b&gt; \\\\n [[volm 1]]|"
    ));
    assert_eq!(
        got("say", &Voice::new(&env)).await,
        "Session warden. scout: General --help b \"a\" /b \\n volm 1|"
    );
}

#[tokio::test]
async fn telegram_follows_a_group_that_has_become_a_supergroup() {
    let moved = json!({"ok": false, "parameters": {"migrate_to_chat_id": -1_001_234_567_890_i64}});
    let server = Server::start(move |heard| match heard.json()["chat_id"] == "-7" {
        true => (400, "", moved.to_string()),
        false => (200, "", "{}".into()),
    });
    Telegram::new(&server.url, TOKEN, "-7").notify(&alert("x")).await.unwrap();
    assert_eq!(server.heard()[1].json()["chat_id"], -1_001_234_567_890_i64);
}

#[tokio::test]
async fn discord_is_asked_to_confirm_and_a_webhook_that_is_gone_is_not_tried_again() {
    let server =
        Server::start(|_| (404, "", r#"{"message": "Unknown Webhook", "code": 10015}"#.into()));
    let discord = Discord::webhook(&format!("{}/hook?thread_id=5", server.url));
    for _ in 0..2 {
        assert!(
            discord.notify(&alert("x")).await.unwrap_err().to_string().contains("Unknown Webhook")
        );
    }
    let [heard] = server.heard().try_into().unwrap();
    assert!(heard.head.starts_with("post /hook?thread_id=5&wait=true "));
}

#[tokio::test]
async fn a_history_whose_text_discord_withholds_is_a_fault() {
    let message = json!({"type": 0, "timestamp": "2026-12-25T10:00:00Z", "content": "", "author": {"id": "1"}});
    let mut picture = message.clone();
    picture["attachments"] = json!([{"id": "2"}]);
    for (listed, is_fault) in [(json!([message]), true), (json!([picture]), false)] {
        let server = Server::start(move |_| (200, "", listed.to_string()));
        let history = DiscordHistory::new(&server.url, |_, _| Some(Listener::new(TOKEN)));
        let read = history.recent(&RuntimeId::new("openclaw"), &Route::new("discord", "1")).await;
        assert_eq!(
            read.is_err_and(|fault| fault.to_string().contains("Message Content")),
            is_fault
        );
    }
}

#[tokio::test]
async fn the_api_gets_the_rest_that_it_asks_for_and_half_an_answer_is_none() {
    let answer = |stop: &str| json!({"content": [{"type": "text", "text": "So"}], "stop_reason": stop, "usage": {"output_tokens": 9}});
    let mut script = [
        (529, "retry-after: 0\r\n", "{}".to_owned()),
        (200, "", answer("end_turn").to_string()),
        (200, "", r#"{"content": [{"#.to_owned()),
        (200, "", answer("max_tokens").to_string()),
        (500, "", "{}".to_owned()),
        (500, "", "{}".to_owned()),
        (
            429,
            "retry-after: Fri, 01 Jan 2100 00:00:00 GMT\r\n",
            r#"{"error": {"message": "Slow down"}}"#.to_owned(),
        ),
    ]
    .into_iter();
    let server = Server::start(move |_| script.next().unwrap());
    let api = AnthropicApi::new(&server.url, TOKEN, "m");
    let question = Question::new("Say", "it");
    for text in ["So", ""] {
        let answer = api.ask(&question).await.unwrap();
        assert_eq!((&*answer.text, answer.usage.output), (text, 9));
    }
    assert!(api.ask(&question).await.unwrap_err().is_retryable());
    let limited = api.ask(&question).await.unwrap_err();
    assert!(
        limited.retry_after() > Some(Duration::from_secs(86_400))
            && limited.to_string().ends_with("Slow down")
    );
}
