use warden_core::{Activity, Began, Error, ErrorKind, EventKind, Prompt, SessionKey};
use warden_supervisor::{Moment, Step};

use crate::{SUMMARY, World};

fn failed(status: u16) -> World {
    let world = World::new();
    world.ask("Where is the exit?");
    world.fail(status);
    world
}

/// Rotates a failed chat while its wake cannot be delivered.
async fn rotated_but_not_woken() -> World {
    rotated_but_not_woken_with(true).await
}

async fn rotated_but_not_woken_with(hook: bool) -> World {
    let world = failed(400);
    world.chat(|chat| chat.layout.hooked = hook);
    world.wait(120);
    let runtime = world.runtime.clone();
    let key = world.key.clone();
    let go_down = move |step, moment| {
        if (step, moment) == (Step::Recover, Moment::Before) {
            runtime
                .chat(&key, |chat| chat.outage = Some(Error::new(ErrorKind::Unavailable, "down")));
        }
    };
    world.builder().on_step(go_down).build().unwrap().scan().await.unwrap();
    world.chat(|chat| chat.outage = None);
    world
}

#[tokio::test]
async fn a_broken_chat_is_woken_before_the_model_is_asked() {
    let mut world = failed(400).with_model(&[None]);
    world.settings.summary_timeout = std::time::Duration::from_secs(3600);
    world.wait(120);
    let supervisor = world.builder().build().unwrap();
    let asked = async {
        while world.asked().is_empty() {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    };
    tokio::select! { _ = supervisor.scan() => panic!("the model never answers"), () = asked => {} }
    assert_eq!(world.seen().wakes.len(), 1);
    assert!(world.shown().starts_with("INCOMPLETE:"));

    let world = world.with_model(&[Some(SUMMARY)]);
    world.scan().await;
    assert!(world.shown().contains("mapping the caves") && world.seen().wakes.len() == 1);
}

#[tokio::test]
async fn a_message_that_always_fails_causes_no_loop() {
    for wake_is_recorded in [true, false] {
        let world = failed(400);
        for _ in 0..60 {
            world.wait(130);

            world.chat(|chat| chat.records_wakes = wake_is_recorded);
            world.scan().await;
            if world.seen().state.activity == Activity::Running {
                world.fail(400);
            }
        }
        assert_eq!(
            world.history(),
            ["rotate failed", "wake unanswered", "alert poison", "rotate failed"]
        );
        assert!(!world.shown().contains("exit"));
    }
}

#[tokio::test]
async fn an_outage_is_retried_in_the_same_session_at_growing_gaps() {
    let world = failed(529);
    for _ in 0..40 {
        world.scan_after(300).await;
        if world.seen().state.activity == Activity::Running {
            world.fail(529);
        }
    }
    assert_eq!(world.history(), [&["alert outside"][..], &["wake unanswered"; 4]].concat());
    assert_eq!(world.seen().generations.len(), 1);
    assert!(world.seen().wakes.iter().all(|wake| wake.text.contains("> Where is the exit?")));
}

#[tokio::test]
async fn a_queued_wake_is_sent_only_while_it_is_wanted() {
    let heartbeat = EventKind::Prompt(Prompt::system("heartbeat"));
    type Change<'a> = &'a dyn Fn(&World);
    let cases: [(Change<'_>, usize); 5] = [
        (&|_| {}, 1),
        (&|world| world.add(heartbeat.clone(), Activity::Idle), 1),
        (&|world| world.add(EventKind::Prompt(Prompt::new("Hello?")), Activity::Idle), 0),
        (&|world| world.chat(|chat| chat.reset(Began::ByPerson)), 0),
        (&|world| world.chat(|chat| chat.state.declared = false), 0),
    ];
    for (change, wakes) in cases {
        let world = rotated_but_not_woken().await;
        change(&world);
        world.scan_after(30).await;
        world.scan_after(30).await;
        assert_eq!(world.seen().wakes.len(), wakes);
    }
}

#[tokio::test]
async fn a_wake_that_expires_or_is_lost_does_not_pass_in_silence() {
    let world = rotated_but_not_woken().await;
    world.scan_after(1801).await;
    assert_eq!(world.history(), ["rotate failed", "alert unanswered"]);

    let world = rotated_but_not_woken().await;
    world.scan().await;
    world.chat(|chat| (chat.generations[1], chat.state.activity) = (Vec::new(), Activity::Fresh));
    world.scan_after(60).await;
    assert_eq!(world.seen().wakes.len(), 1);
    world.scan_after(60).await;
    assert_eq!(world.seen().wakes.len(), 2);
}

#[tokio::test]
async fn what_a_person_stopped_is_not_replayed() {
    let world = World::new();
    world.ask("Delete everything");
    world.chat(|chat| chat.state.activity = Activity::Aborted);
    world.scan().await;
    world.ask("List the files");
    world.fail(400);
    world.scan_after(120).await;
    let wake = &world.seen().wakes[0].text;
    assert!(wake.contains("List the files") && !wake.contains("Delete"));
}

#[tokio::test]
async fn a_first_run_on_old_sessions_wakes_nobody_and_still_hands_over() {
    let world = World::new();
    world.chat(|chat| chat.layout.hooked = false);
    world.bloat("Map the caves");
    world.scan_after(90 * 86_400).await;
    assert_eq!(world.history(), ["rotate tokens"]);

    world.ask("I am back");
    world.answer();
    world.scan().await;
    let wake = &world.seen().wakes[0];
    assert!(wake.text.contains("Map the caves") && !wake.reply_in_chat);
}

#[tokio::test]
async fn when_most_of_the_fleet_is_due_one_chat_a_minute_is_rotated() {
    let mut world = World::new();

    for number in 0..13 {
        world.key = SessionKey::new("scout", number.to_string());
        world.bloat("Hello");
    }
    world.key = SessionKey::new("scout", "stuck");
    world.ask("This turn stalls");
    world.wait(1000);
    world.key = SessionKey::new("scout", "stuck too");
    world.ask("So does this one");
    world.wait(1000);
    for (wait, rotations) in [(0, 1), (30, 1), (30, 2), (60, 3)] {
        world.scan_after(wait).await;
        world.builder().build().unwrap().reap().await.unwrap();
        assert_eq!(
            world.history().iter().filter(|entry| entry.starts_with("rotate")).count(),
            rotations
        );
    }
    assert_eq!(
        world.history()[..4],
        ["alert breaker", "abort stall", "rotate stall", "wake unanswered"]
    );
}

#[tokio::test]
async fn a_heartbeat_that_works_does_not_answer_a_failed_message() {
    let world = failed(429);
    for _ in 0..3 {
        world.add(EventKind::Prompt(Prompt::system("heartbeat")), Activity::Running);
        world.answer();
        world.scan_after(30).await;
        world.answer();
    }
    assert_eq!(world.history(), ["wake unanswered"]);
    assert!(world.seen().wakes[0].text.contains("> Where is the exit?"));
}

#[tokio::test]
async fn a_handoff_whose_wake_expired_arrives_when_the_chat_is_next_used() {
    let world = rotated_but_not_woken_with(false).await;
    world.scan_after(1801).await;
    world.ask("Hello?");
    world.answer();
    world.scan().await;
    let wake = &world.seen().wakes[0];
    assert!(wake.text.contains("Where is the exit?") && !wake.reply_in_chat);
}

#[tokio::test]
async fn an_unrecorded_wake_that_runs_long_or_is_stopped_is_left_alone() {
    for activity in [Activity::Running, Activity::Aborted] {
        let mut world = rotated_but_not_woken().await;
        world.settings.limits.stall = Default::default();
        world.chat(|chat| chat.records_wakes = false);
        world.scan().await;
        world.chat(|chat| chat.state.activity = activity);
        world.scan_after(200).await;
        world.scan_after(1800).await;
        assert_eq!(world.history(), ["rotate failed", "wake unanswered"]);
        assert_eq!(world.seen().wakes.len(), 1);
    }
}

#[tokio::test]
async fn a_healthy_chat_waits_for_its_subagent_and_for_a_route_and_a_broken_one_does_not() {
    type Obstacle = fn(&mut warden_core::testing::FakeChat, bool);
    let obstacles: [(Obstacle, &[&str]); 2] = [
        (|chat, on| chat.state.has_working_child = on, &[]),
        (|chat, on| chat.layout.needs_setup = on.then(|| "install it".into()), &["alert handoff"]),
    ];
    for (set, told) in obstacles {
        let world = World::new();
        world.bloat("Map the caves");
        world.chat(|chat| set(chat, true));
        world.scan().await;
        world.scan_after(60).await;
        assert_eq!(world.history(), told);
        world.chat(|chat| set(chat, false));
        world.scan_after(60).await;
        assert_eq!(world.history(), [told, &["rotate tokens"]].concat());

        let world = failed(400);
        world.chat(|chat| set(chat, true));
        world.scan_after(120).await;
        assert_eq!(world.history()[0], "rotate failed");
    }
}

#[tokio::test]
async fn backing_off_is_told_of_once_however_many_turns_follow() {
    let world = World::new();
    for _ in 0..8 {
        world.spend(3_000_000, 1);
        world.scan_after(700).await;
    }
    let count = |deed: &str| world.history().iter().filter(|own| *own == deed).count();
    assert_eq!([count("rotate tokens"), count("alert back-off")], [3, 1]);
}
