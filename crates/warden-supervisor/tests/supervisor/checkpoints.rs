//! Checkpoints, changes of model, and the facts that go to the daily notes.

use warden_supervisor::Switch;
use warden_tests::files_under;

use crate::*;

impl World {
    async fn switch(&self, force: bool) -> Result<Switch> {
        self.builder()
            .build()
            .unwrap()
            .switch_model(self.runtime.id(), "scout", "new/model", force)
            .await
    }

    fn fill(&self, percent: u64) {
        self.chat(|chat| {
            (chat.state.context_tokens, chat.state.context_window) = (Some(percent), Some(100))
        });
    }

    fn daily_notes(&self) -> String {
        let files = files_under(&self.home.join("work/memory")).into_values();
        files.map(|bytes| String::from_utf8(bytes).unwrap()).collect()
    }
}

#[tokio::test]
async fn a_switch_waits_for_the_turn_saves_it_and_tells_the_chats_that_it_concerns() {
    let mut world = World::new().with_model(&[Some(SUMMARY)]);
    world.settings.share_handoffs = true;
    let own = SessionKey::new("scout", "chat:own");
    world.runtime.chat(&own, |chat| {
        chat.add(world.now(), EventKind::Prompt(Prompt::new("Private")), Activity::Idle);
        chat.state.model_override = Some("own/model".into());
    });
    world.ask("Map the caves");
    let answer = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        world.answer();
    };
    let switch = tokio::join!(world.switch(false), answer).0.unwrap();

    assert_eq!(
        (switch.checkpoints.len(), switch.overrides),
        (2, vec![(own.clone(), "own/model".into())])
    );
    assert_eq!(
        (world.seen().models, world.seen().generations.len()),
        (vec!["new/model".into(), "fake/model".into()], 1)
    );
    for part in ["changed from fake/model to new/model", "You: Done.", "mapping the caves"] {
        assert!(
            world.shown().contains(part) && !world.shown().contains("Private"),
            "{}",
            world.shown()
        );
    }
    assert_eq!(
        (world.runtime.chat(&own, |chat| chat.current.clone()), world.seen().wakes),
        (None, vec![])
    );

    world.scan_after(600).await;
    assert!(
        world.home.read("work/CONTEXT.md").contains("mapping the caves"),
        "a refresh keeps the summary"
    );
    world.bloat("Go on");
    world.scan().await;
    assert!(!world.shown().contains("changed from"), "the notice is not handed on");
}

#[tokio::test]
async fn after_a_switch_a_session_is_not_its_own_predecessor() {
    let world = World::new();
    let supervisor = world.builder().build().unwrap();
    let chat = supervisor.survey().await.unwrap().chats.remove(0).state.key;
    world.bloat("Map the caves");
    supervisor.scan().await.unwrap();
    world.ask("Pack the rope");
    world.answer();
    world.switch(false).await.unwrap();
    let handoff = supervisor.observed_handoff(world.runtime.id(), &chat).await.unwrap();
    let text = handoff.render_full();
    let requests: Vec<_> = text.lines().filter(|line| line.starts_with("User: ")).collect();
    assert_eq!(requests, ["User: Map the caves", "User: Pack the rope"]);
}

#[tokio::test]
async fn without_a_hook_a_silent_wake_tells_the_new_model() {
    let world = World::new();
    world.chat(|chat| chat.layout.hooked = false);
    world.ask("Map the caves");
    world.answer();
    assert!(world.switch(false).await.unwrap().warnings[0].to_string().contains("install"));
    let [wake] = &world.seen().wakes[..] else { panic!() };
    assert!(wake.text.contains("to new/model") && !wake.reply_in_chat, "{wake:?}");
}

#[tokio::test]
async fn the_model_stays_if_a_turn_will_not_end_or_a_file_cannot_be_written() {
    for (is_running, why) in [(true, "still runs"), (false, "CONTEXT.md")] {
        let mut world = World::new();
        world.settings.handoff_wait = Duration::ZERO;
        world.settings.share_handoffs = true;
        world.ask("Map the caves");
        if !is_running {
            world.answer();
            world.home.write("work/CONTEXT.md/in-the-way", "");
        }
        let error = world.switch(false).await.unwrap_err().to_string();
        assert!(error.starts_with("the model was not changed") && error.contains(why), "{error}");
        assert_eq!((world.seen().models, world.seen().current), (vec!["fake/model".into()], None));
        world.switch(true).await.unwrap();
        assert_eq!(world.seen().models[0], "new/model");
        assert!(world.shown().contains("to new/model"), "a forced switch still tells the chat");
    }
}

#[tokio::test]
async fn facts_are_saved_on_turning_yellow_and_after_a_compaction_and_in_the_notes_only_if_private()
{
    for is_shared in [true, false] {
        let world = World::new();
        world.chat(|chat| chat.layout.shares_daily_notes = is_shared);
        let edit = |path: &str| {
            world.ask("Quietly fix the cart");
            world.add(
                EventKind::ToolCall(ToolCall::new(path, "Edit", Intent::Edit(path.into()), "")),
                Activity::Running,
            );
            world.add(EventKind::ToolResult(ToolResult::new(path, false, "")), Activity::Running);
            world.answer();
        };
        let mut saved = Vec::new();
        for (path, percent, compacts) in
            [("a.rs", 49, false), ("b.rs", 50, false), ("c.rs", 60, false), ("d.rs", 9, true)]
        {
            edit(path);
            world.fill(percent);
            if compacts {
                world.add(EventKind::Compaction(Compaction::new(None)), Activity::Idle);
            }
            world.scan().await;
            let in_state = files_under(&world.home.join("state/handoffs")).into_iter();
            let in_state =
                in_state.filter(|(path, _)| path.iter().count() == 2).flat_map(|(_, bytes)| bytes);
            let facts = if is_shared {
                String::from_utf8(in_state.collect()).unwrap()
            } else {
                world.daily_notes()
            };
            saved.push(facts.matches("- Changed: ").count());
        }
        assert_eq!(
            (saved, world.history()),
            (vec![0, 2, 2, 4], vec!["note context".to_owned(); 2])
        );
        let notes = world.daily_notes();
        assert!(if is_shared { notes.is_empty() } else { notes.contains("Quietly") });
    }
}

#[tokio::test]
async fn a_persons_session_is_only_observed_unless_they_ask_for_its_facts() {
    let mut world = World::new();
    world.chat(|chat| chat.state.personal = true);
    world.ask("Map the caves");
    world.fail(400);
    world.fill(99);
    world.scan_after(600).await;
    assert!(world.history().is_empty() && !world.home.join("work").exists());

    world.settings.personal_daily_folder = Some(world.home.join("work/memory"));
    world.scan().await;
    assert_eq!(
        (world.history(), world.daily_notes().contains("Map the caves")),
        (vec!["note context".into()], true)
    );
}

#[tokio::test]
async fn a_turn_whose_process_has_just_ended_is_waited_for() {
    let world = World::new();
    world.ask("Map the caves");
    world.chat(|chat| chat.state.process = Liveness::Gone);
    let recorded = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        world.answer();
    };
    let (switch, ()) = tokio::join!(world.switch(false), recorded);
    assert_eq!(switch.unwrap().checkpoints[0].handoff.cut_off, None);
}
