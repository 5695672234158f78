//! Pausing an agent, and stopping a turn that loops.

use warden_supervisor::{Deed, Moment, Step};

use crate::*;

impl World {
    pub fn enforcing() -> Self {
        let mut world = Self::new();
        world.settings.limits.enforce = true;
        world.settings.limits.budget.tokens = 1000;
        world
    }

    pub fn engine(&self) -> Supervisor {
        self.builder().build().unwrap()
    }

    fn go_round(&self) {
        for _ in 0..6 {
            let id = self.now().to_string();
            let call = ToolCall::new(&id, "Bash", Intent::Command("make".into()), "make");
            self.add(EventKind::ToolCall(call), Activity::Running);
            self.add(
                EventKind::ToolResult(ToolResult::new(&id, true, "no rule")),
                Activity::Running,
            );
        }
    }
}

#[tokio::test]
async fn a_breach_pauses_until_the_spend_is_back_under_and_one_wake_brings_what_was_kept() {
    let world = World::enforcing();
    let other = SessionKey::new("other", "chat");
    world.open(&other);
    world.spend(0, 600);
    let first_leaves = world.now() + Duration::from_secs(18_000 - 1);
    world.wait(3000);
    world.spend(0, 600);
    world.scan().await;
    assert_eq!(world.seen().refusal.unwrap().until, Some(first_leaves));
    assert_eq!(world.runtime.chat(&other, |chat| chat.refusal.clone()), None);

    let key = format!("sk-ant-{}", "a1".repeat(30));
    world.chat(|chat| {
        chat.refused = vec![
            Message::new("First\n# Heading", None),
            Message::new(format!("Second {key}"), None),
        ]
    });
    world.scan_after(14_000).await;
    assert!(world.seen().wakes.is_empty() && world.seen().refusal.is_some());
    world.scan_after(1000).await;
    world.answer();
    world.scan_after(200).await;
    let seen = world.seen();
    let [wake] = &seen.wakes[..] else { panic!("{:?}", seen.wakes) };
    assert!(
        wake.reply_in_chat && wake.text.contains("> First\n> # Heading\n\n> Second "),
        "{wake:?}"
    );
    assert!(wake.text.contains(&key) && seen.refusal.is_none() && seen.refused.is_empty());
    let history = [
        "alert budget",
        "pause budget",
        "alert pause",
        "alert budget",
        "resume budget",
        "wake unanswered",
    ];
    assert_eq!(world.history(), history);
}

#[tokio::test]
async fn the_plans_budget_pauses_only_agents_that_are_held_to_it() {
    for enforce in [true, false] {
        let mut world = World::new();
        world.settings.limits.enforce = enforce;
        world.settings.plan_budget.tokens = 10;
        world.spend(0, 10);
        world.scan().await;
        assert_eq!(world.seen().refusal.is_some(), enforce);
    }
}

#[tokio::test]
async fn a_person_overrules_the_budget_in_both_directions() {
    let world = World::enforcing();
    world.spend(0, 2000);
    world.scan().await;
    assert!(world.engine().resume(world.runtime.id(), "scout").await.unwrap().is_some());
    world.scan_after(10_000).await;
    world.spend(0, 2000);
    assert_eq!(world.seen().refusal, None);
    world.scan_after(8000).await;
    assert!(world.seen().refusal.is_some(), "the waiver ends when the pause would have");

    world.engine().pause(world.runtime.id(), "scout", "by hand").await.unwrap();
    world.scan_after(100_000).await;
    assert_eq!(world.seen().refusal.unwrap().until, None);
}

#[tokio::test]
async fn nothing_wakes_a_paused_agent_and_its_wake_outlasts_the_pause() {
    for status in [400, 429] {
        let world = World::new();
        world.ask("Where is the parcel?");
        world.fail(status);
        world.engine().pause(world.runtime.id(), "scout", "by hand").await.unwrap();
        for _ in 0..5 {
            world.scan_after(3000).await;
        }
        assert_eq!(world.seen().wakes, []);
        world.engine().resume(world.runtime.id(), "scout").await.unwrap();
        world.scan().await;
        assert!(world.seen().wakes[0].text.contains("> Where is the parcel?"), "{status}");
    }
}

#[tokio::test]
async fn kept_messages_survive_a_reset_an_outage_and_a_failed_answer() {
    let world = World::new();
    world.spend(0, 1);
    world.chat(|chat| {
        chat.refused = vec![Message::new("Hello?", None)];
        chat.outage = Some(Error::new(ErrorKind::Unavailable, "down"));
    });
    world.scan().await;
    world.chat(|chat| {
        chat.reset(Began::ByRuntime);
        // As if it had crashed before they were forgotten.
        chat.refused = vec![Message::new("Hello?", None)];
        chat.outage = None;
    });
    world.scan_after(30).await;
    assert_eq!(world.seen().wakes.len(), 1);
    world.fail(529);
    world.scan_after(700).await;
    let wakes = world.seen().wakes;
    assert!(wakes.len() == 2 && wakes[1].text.contains("> Hello?"), "{wakes:?}");
}

#[tokio::test]
async fn a_loop_is_stopped_and_named_and_its_message_is_replayed_once() {
    let world = World::enforcing();
    world.ask("Build it");
    world.go_round();
    world.scan().await;
    assert!(world.shown().contains("stopped for a loop") && world.shown().contains("`Bash make`"));
    assert!(world.seen().wakes[0].text.contains("> Build it"));
    assert_eq!(world.history(), ["alert loop", "abort loop", "rotate loop", "wake unanswered"]);

    world.go_round();
    world.scan().await;
    assert_eq!((world.seen().generations.len(), world.seen().wakes.len()), (3, 1));
    world.ask("Build it anyway");
    world.go_round();
    world.scan().await;
    assert_eq!(world.seen().state.activity, Activity::Running, "one stop an hour");
    assert_eq!(world.history().last().unwrap(), "alert loop");
}

#[tokio::test]
async fn a_loop_is_only_reported_without_enforcement_for_a_person_or_against_a_veto() {
    for case in ["off", "personal", "veto"] {
        let mut world = World::enforcing();
        world.settings.limits.enforce = case != "off";
        world.chat(|chat| chat.state.personal = case == "personal");
        world.ask("Build it");
        world.go_round();
        for _ in 0..2 {
            let builder =
                world.builder().veto(move |asked| case == "veto" && asked.deed == Deed::Abort);
            builder.build().unwrap().scan().await.unwrap();
        }
        assert_eq!(
            (world.seen().state.activity, world.history()),
            (Activity::Running, vec!["alert loop".to_owned()]),
            "{case}"
        );
    }
}

#[tokio::test]
async fn a_crash_around_the_stop_ends_whole_and_a_turn_that_came_right_is_left() {
    for (moment, comes_right) in
        [(Moment::Before, false), (Moment::After, false), (Moment::Before, true)]
    {
        let world = World::enforcing();
        world.ask("Build it");
        world.go_round();
        let crashing =
            world.builder().on_step(move |step, at| assert!((step, at) != (Step::Abort, moment)));
        let crashing = crashing.build().unwrap();
        assert!(tokio::spawn(async move { crashing.scan().await }).await.is_err());
        if comes_right {
            world.answer();
        }
        world.scan().await;
        let seen = world.seen();
        assert_eq!(
            (seen.generations.len(), seen.wakes.len()),
            if comes_right { (1, 0) } else { (2, 1) }
        );
        assert_eq!(world.shown().contains("stopped for a loop"), !comes_right);
    }
}

#[tokio::test]
async fn what_the_runtime_writes_after_the_stop_does_not_put_the_rotation_off() {
    let world = World::enforcing();
    world.ask("Build it");
    world.go_round();
    let runtime = world.runtime.clone();
    let key = world.key.clone();
    let now = world.now();
    let once = std::sync::Once::new();
    let builder = world.builder().on_step(move |step, _| {
        if step == Step::Reset {
            once.call_once(|| {
                runtime.chat(&key, |chat| chat.add(now, EventKind::Interrupted, Activity::Aborted))
            });
        }
    });
    builder.build().unwrap().scan().await.unwrap();
    assert_eq!(world.history(), ["alert loop", "abort loop", "rotate loop", "wake unanswered"]);
}
