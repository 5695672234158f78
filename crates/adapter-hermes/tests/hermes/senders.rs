use warden_core::Prompt;

use crate::*;

fn last_prompt(home: &Scratch, chat: &SessionKey, text: &str) -> Prompt {
    let sql_of = "INSERT INTO messages (session_id, role, content, timestamp) SELECT id, 'user', ?, 2e9 FROM sessions \
        WHERE session_key = ? AND ended_at IS NULL";
    rusqlite::Connection::open(home.join(DB))
        .unwrap()
        .execute(sql_of, (text, &chat.channel))
        .unwrap();
    let prompt = |event: Event| match event.kind {
        EventKind::Prompt(prompt) if !event.in_subagent => Some(prompt),
        _ => None,
    };
    events(&open(home), chat).into_iter().rev().find_map(prompt).unwrap()
}

#[test]
fn the_only_allowed_user_is_the_owner_and_one_of_several_is_a_guest() {
    for (dotenv, paired, is_owner) in [
        ("IRC_ALLOWED_USERS=sam", "{}", true),
        ("", r#"{"sam": {}}"#, true),
        ("IRC_ALLOWED_USERS=sam", r#"{"kim": {}}"#, false),
        ("IRC_ALLOWED_USERS=sam,kim", "{}", false),
        ("IRC_ALLOWED_USERS=sam\nGATEWAY_ALLOW_ALL_USERS=true", "{}", false),
    ] {
        let home = capture(NEW);
        home.write(".hermes-ada/.env", dotenv);
        home.write(".hermes-ada/platforms/pairing/irc-approved.json", paired);
        let sender = last_prompt(&home, &dm(), "Hello").sender.unwrap();
        assert_eq!(
            (sender.id.as_str(), sender.is_owner),
            ("irc:sam", is_owner),
            "{dotenv} {paired}"
        );
    }
}

#[test]
fn a_name_before_a_message_counts_only_in_a_shared_session() {
    let home = capture(NEW);
    assert_eq!(last_prompt(&home, &group(), "[Olga] Hello").sender.unwrap().id, "irc:kim");
    sql(&home, "UPDATE sessions SET user_id = 'another' WHERE user_id = 'kim'");
    let sender = last_prompt(&home, &group(), "[Olga] Again").sender.unwrap();
    assert_eq!((sender.name.as_deref(), sender.is_owner), (Some("Olga"), false));
}

#[test]
fn an_image_that_the_model_was_shown_is_an_attachment() {
    let prompt = last_prompt(&capture(NEW), &dm(), "File it\n\n[Image attached at: /cache/a.png]");
    assert_eq!(prompt.attachments[0].location, "/cache/a.png");
}
