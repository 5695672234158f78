use warden_core::*;
use warden_supervisor::RuleChange;
use warden_tests::files_under;

use crate::{SUMMARY, World};

#[tokio::test]
async fn open_items_survive_fifty_rotations_with_a_model_that_forgets_refuses_and_times_out() {
    let forgets = "## What was happening\nNothing at all.\n## Pending / unfinished\n- None\n## Closed\n- everything";
    let world = World::new().with_model(&[Some(forgets), Some("I cannot help with that."), None]);
    let planted = ["Renew the certificate", "Email Finance about Q3", "Never push to main."];
    let supervisor = world.builder().build().unwrap();
    let rule = RuleChange::Add(planted[2].into());
    supervisor.change_rules(world.runtime.id(), &world.key, rule).await.unwrap();
    assert!(world.shown().contains(planted[2]), "it holds from the next turn on");
    drop(supervisor);
    world.ask("Look after the site.");
    let todos = Intent::SetTodos(planted[..2].iter().map(|text| Todo::new(*text, false)).collect());
    world.add(EventKind::ToolCall(ToolCall::new("t", "TodoWrite", todos, "")), Activity::Running);
    world.add(EventKind::ToolResult(ToolResult::new("t", false, "")), Activity::Running);

    for round in 0..50 {
        world.bloat(&format!("Small talk {round}"));
        world.scan().await;
        assert_eq!(world.shown().starts_with("INCOMPLETE:"), round % 3 != 0);
    }
    assert_eq!((world.history(), world.asked().len()), (vec!["rotate tokens".to_owned(); 50], 50));
    for item in planted {
        assert!(world.shown().contains(&format!("] {item}\n")), "{}", world.shown());
    }
}

#[tokio::test]
async fn model_calls_are_capped_per_day_and_secrets_stay_in_the_archive() {
    let mut world = World::new().with_model(&[Some(SUMMARY)]);
    world.settings.summary_daily_cap = 2;
    for _ in 0..3 {
        world.bloat("Use DB_PASSWORD=hunter2");
        world.scan().await;
    }
    assert_eq!((world.history().len(), world.asked().len()), (3, 2));
    world.wait(86_400);
    world.bloat("A new day");
    world.scan().await;
    assert_eq!(world.asked().len(), 3);

    let files = files_under(world.home.path())
        .into_iter()
        .filter(|(path, _)| path.extension().is_none_or(|e| e != "zst"));
    let texts =
        files.map(|(_, bytes)| String::from_utf8_lossy(&bytes).into_owned()).chain(world.asked());
    let all: String = texts.collect();
    assert!(all.contains("DB_PASSWORD=[REDACTED]") && !all.contains("hunter2"));
}

#[tokio::test]
async fn files_that_several_chats_load_tell_nothing_unless_the_user_opts_in() {
    for (sole_reader, hooked, share, tells) in [
        (false, false, false, false),
        (true, true, false, false),
        (true, false, false, true),
        (false, true, true, true),
    ] {
        let mut world = World::new();
        world.settings.share_handoffs = share;
        world.chat(|chat| (chat.layout.sole_reader, chat.layout.hooked) = (sole_reader, hooked));
        world.bloat("Private plans");
        world.scan().await;
        let written = ["work/MEMORY.md", "work/CONTEXT.md", "notes"]
            .map(|name| world.home.join(name).exists());
        assert_eq!(written, [tells, share, share]);
        assert!(!tells || world.home.read("work/MEMORY.md").contains("Private plans"));
        assert!(!share || !world.home.read("notes/MEMORY.md").contains("Private plans"));

        let supervisor = world.builder().build().unwrap();
        let runtime = &supervisor.runtimes()[0];
        let planned = supervisor.unshare(runtime, true).await.unwrap();
        assert_eq!(
            planned,
            supervisor.unshare(runtime, false).await.unwrap(),
            "a dry run names the same files"
        );
    }
}

#[tokio::test]
async fn chats_whose_keys_fold_to_one_name_keep_separate_notes() {
    let mut world = World::new();
    world.settings.share_handoffs = true;
    for channel in ["chat:one", "chat_one", "chat:one"] {
        world.key = SessionKey::new("scout", channel);
        world.open(&world.key);
        world.bloat(&format!("Words of {channel}"));
        world.scan().await;
    }
    let notes = files_under(&world.home.join("notes"));
    for channel in ["chat:one", "chat_one"] {
        let words = format!("Words of {channel}");
        assert_eq!(
            notes.values().filter(|note| String::from_utf8_lossy(note).contains(&words)).count(),
            1
        );
        assert!(world.home.read("work/CONTEXT.md").contains(&words));
    }
}

#[tokio::test]
async fn a_live_handoff_is_refreshed_every_five_minutes_without_a_model() {
    let mut world = World::new().with_model(&[Some(SUMMARY)]);
    world.settings.share_handoffs = true;
    world.home.write(
        "notes/session_chat_one.md",
        "---\ntype: project\n---\n## Pending / unfinished\n- Left by the bash tool, KEY=abc\n",
    );
    let context = || world.home.read("work/CONTEXT.md");
    world.ask("First");
    world.answer();
    world.scan().await;
    world.ask("Second");
    world.answer();
    world.scan_after(290).await;
    assert!(context().contains("First") && !context().contains("Second"));
    world.scan_after(10).await;
    assert!(
        context().contains("Second") && context().contains("Left by the bash tool, KEY=[REDACTED]")
    );

    let written = || world.home.join("work/CONTEXT.md").metadata().unwrap().modified().unwrap();
    let before = written();
    world.scan_after(900).await;
    assert_eq!((written(), world.asked().len(), world.seen().current), (before, 0, None));
    assert!(world.seen().standby.unwrap().contains("Second"));
}

#[tokio::test]
async fn a_reset_by_the_runtime_gets_the_handoff_and_one_by_a_person_does_not() {
    for began in [Began::ByRuntime, Began::ByPerson] {
        let world = World::new();
        world.bloat("Always carry a lamp.");
        world.scan().await;
        world.scan_after(30).await;
        world.ask("The very last words");
        world.answer();
        world.chat(|chat| chat.reset(began));
        world.scan().await;
        assert_eq!(world.shown().contains("The very last words"), began == Began::ByRuntime);
        assert_eq!(world.shown().is_empty(), began == Began::ByPerson);

        world.bloat("Something else");
        world.scan().await;
        assert_eq!(world.shown().contains("carry a lamp"), began == Began::ByRuntime);
    }
}

#[tokio::test]
async fn a_memory_file_that_cannot_be_edited_is_left_alone_and_stops_nothing() {
    let mut world = World::new();
    world.settings.share_handoffs = true;
    let utf16 = b"\xff\xfeh\0i\0";
    world.home.write("work/MEMORY.md", "");
    std::fs::write(world.home.join("work/MEMORY.md"), utf16).unwrap();
    world.bloat("Hello");
    world.scan().await;
    assert_eq!(world.history(), ["alert fault", "rotate tokens"]);
    assert_eq!(std::fs::read(world.home.join("work/MEMORY.md")).unwrap(), utf16);
}

#[tokio::test]
async fn an_unanswered_message_is_replayed_word_for_word_and_masked_in_every_handoff() {
    for status in [400, 529] {
        let world = World::new();
        world.ask("Log in with password=hunter2");
        world.fail(status);
        world.scan().await;
        world.scan_after(600).await;
        let seen = world.seen();
        assert!(
            seen.wakes[0].text.contains("> Log in with password=hunter2\n"),
            "{:?}",
            seen.wakes
        );
        let files = files_under(world.home.path()).into_iter();
        let handoffs = files.filter(|(path, _)| path.extension().is_some_and(|end| end == "md"));
        let texts = handoffs.map(|(_, bytes)| String::from_utf8(bytes).unwrap());
        let all: String = texts.chain(seen.current).collect();
        assert!(all.contains("password=[REDACTED]") && !all.contains("hunter2"), "{all}");
    }
}

#[tokio::test]
async fn a_large_chat_is_left_to_its_runtimes_compaction_if_the_handoff_would_lose_words() {
    let made = Some(SUMMARY);
    let refused = Some("I cannot help with that.");
    for (compacts, messages, answer, is_rotated) in [
        (true, 3, None, true),
        (true, 60, None, false),
        (true, 60, made, true),
        (true, 60, refused, false),
        (false, 60, None, true),
    ] {
        let world =
            answer.into_iter().fold(World::new(), |own, text| own.with_model(&[Some(text)]));
        world.chat(|chat| chat.state.compacts_itself = compacts);
        for number in 0..messages {
            world.bloat(&format!("Message {number}. {}", "It matters. ".repeat(30)));
        }
        world.scan().await;
        world.scan_after(600).await;
        assert_eq!(world.history() == ["rotate tokens"], is_rotated, "{:?}", world.history());
        assert!(answer.is_none() || world.asked().len() == 1, "the model is asked once");
        if !is_rotated {
            let survey = world.builder().build().unwrap().survey().await.unwrap();
            let verdict = &survey.chats[0].decision.verdict;
            assert!(
                matches!(verdict, policy::Verdict::Hold(policy::Gate::LeftToCompaction, _)),
                "{verdict:?}"
            );

            world.ask("Go on");
            world.fail(400);
            world.scan_after(600).await;
            assert!(
                world.history()[0].starts_with("rotate"),
                "a broken chat is rotated all the same"
            );
        }
    }
}

#[tokio::test]
async fn only_a_pinned_rule_outlasts_a_persons_new() {
    let world = World::new();
    let rule = RuleChange::Add("Answer in French.".into());
    world.bloat("Map the caves");
    world.scan().await;
    world
        .builder()
        .build()
        .unwrap()
        .change_rules(world.runtime.id(), &world.key, rule)
        .await
        .unwrap();
    world.chat(|chat| chat.reset(Began::ByPerson));
    world.scan_after(60).await;
    let shown = world.shown();
    assert!(shown.contains("] Answer in French.") && !shown.contains("caves"), "{shown}");
}
