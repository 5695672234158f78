use std::fs;

use warden_core::{Control, ErrorKind};

use crate::*;

async fn assert_named_and_untouched(home: &Scratch, damage: impl FnOnce(), cause: &str) {
    let runtime = open(home);
    let path = home.join(DB);
    let mark = state(&runtime, &dm()).await.mark;
    damage();
    let before = fs::read(&path).ok();
    let listing = runtime.list_sessions().await.unwrap();
    let [problem] = &listing.problems[..] else { panic!("{listing:?}") };
    assert!(problem.message.contains(cause), "{}", problem.message);
    assert_eq!((problem.path.as_ref(), listing.sessions.len()), (Some(&path), 0));
    assert_ne!(runtime.reset(&dm(), &mark).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert!(fs::read(&path).ok() == before, "{cause}");
}

#[tokio::test]
async fn a_damaged_database_is_named_and_left_as_it_was() {
    for version in [NEW, OLD] {
        for (length, cause) in [(9000, "malformed"), (50, "state.db"), (0, "no table of sessions")]
        {
            let home = capture(version);
            let cut = || {
                fs::File::options()
                    .write(true)
                    .open(home.join(DB))
                    .unwrap()
                    .set_len(length)
                    .unwrap()
            };
            assert_named_and_untouched(&home, cut, cause).await;
        }
        let home = capture(version);
        assert_named_and_untouched(&home, || fs::remove_file(home.join(DB)).unwrap(), "missing")
            .await;
    }
}

#[tokio::test]
async fn a_missing_column_is_named() {
    for (version, table, column) in [
        (OLD, "messages", "tool_calls"),
        (NEW, "sessions", "end_reason"),
        (NEW, "messages", "active"),
    ] {
        let home = capture(version);
        let rename =
            || sql(&home, &format!("ALTER TABLE {table} RENAME COLUMN {column} TO renamed"));
        assert_named_and_untouched(&home, rename, &format!("lacks the column {table}.{column}"))
            .await;
    }
}

#[tokio::test]
async fn a_locked_database_is_named() {
    let home = capture(NEW);
    let holder = rusqlite::Connection::open(home.join(DB)).unwrap();
    let lock = || holder.execute_batch("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE").unwrap();
    assert_named_and_untouched(&home, lock, "locked").await;
}

#[tokio::test]
async fn a_newer_version_number_with_the_same_columns_works() {
    for version in [NEW, OLD] {
        let home = capture(version);
        let before = open(&home).list_sessions().await.unwrap().sessions;
        sql(
            &home,
            "UPDATE schema_version SET version = 99; ALTER TABLE messages ADD COLUMN mood TEXT",
        );
        let after = open(&home).list_sessions().await.unwrap();
        assert_eq!((after.sessions, after.problems), (before, vec![]));
    }
}

#[tokio::test]
async fn a_bad_route_or_config_hides_nothing_else() {
    let home = capture(OLD);
    let routes = ".hermes-ada/sessions/sessions.json";
    home.write(routes, &home.read(routes).replacen("\"session_id\"", "\"id\"", 1));
    home.write(CONFIG, "model:\n  api_key: [made-up-key\n");
    let listing = open(&home).list_sessions().await.unwrap();
    let problems: String = listing.problems.iter().map(|problem| &*problem.message).collect();
    assert!(
        problems.contains("route agent:main:irc:dm:sam") && problems.contains("not valid YAML"),
        "{problems}"
    );
    assert!(!problems.contains("made-up-key"), "{problems}");
    assert_eq!(listing.sessions.iter().map(|chat| &chat.key).collect::<Vec<_>>(), [&group()]);
    assert_eq!(open(&home).read_state(&dm()).await.unwrap_err().kind(), ErrorKind::Invalid);
}

#[tokio::test]
async fn the_table_beats_its_mirror_and_a_copy_of_a_home_is_left_alone() {
    let home = capture(NEW);
    let original = capture(NEW);
    let move_to = |to: &Scratch| {
        sql(
            &home,
            &format!(
                "UPDATE gateway_routing SET scope = '{}'",
                to.join(".hermes-ada/sessions").display()
            ),
        );
    };
    let current = state(&open(&home), &dm()).await.session_id;
    start_next_session(&home, NEW, "only-in-the-mirror");
    sql(&home, "UPDATE sessions SET ended_at = NULL, end_reason = NULL");
    move_to(&home);
    assert_eq!(state(&open(&home), &dm()).await.session_id, current);

    move_to(&original);
    let copied = state(&open(&home), &dm()).await;
    assert!(!copied.declared);
    assert_eq!(
        open(&home).reset(&dm(), &copied.mark).await.unwrap_err().kind(),
        ErrorKind::Refused
    );
}
