use std::collections::BTreeMap;
use std::path::PathBuf;

use warden_core::{Error, ErrorKind, Event, EventKind, Prompt};
use warden_supervisor::{Moment, Outcome, Step, restore};
use warden_tests::files_under;

use crate::{SUMMARY, World};

fn due(broken: bool) -> World {
    let world = World::new().with_model(&[Some(SUMMARY)]);
    world.home.write("work/MEMORY.md", "My own notes\n");
    world.bloat("Always carry a lamp.");
    if broken {
        world.ask("Where is the exit?");
        world.fail(400);
        world.wait(120);
    }
    world
}

/// Everything that a rotation leaves, apart from the store's own bytes.
fn end_state(world: &World) -> (String, Vec<String>, BTreeMap<PathBuf, String>) {
    let portable = |text: &str| text.replace(world.home.path().to_str().unwrap(), "~");
    let files = files_under(world.home.path()).into_iter().filter(|(path, _)| {
        !path.starts_with("state/locks")
            && !path.starts_with("state/handoffs")
            && !path.to_str().unwrap().contains(".sqlite")
    });
    let files = files.map(|(path, bytes)| (path, portable(&String::from_utf8_lossy(&bytes))));
    (portable(&format!("{:#?}", world.seen())), world.history(), files.collect())
}

#[tokio::test]
async fn a_crash_before_or_after_any_step_ends_as_an_unbroken_run_does() {
    for broken in [false, true] {
        let finish = async |mut world: World| {
            world.settings.sync_interval = Default::default();
            world.scan().await;
            world.scan().await;
            end_state(&world)
        };
        let unbroken = finish(due(broken)).await;
        assert_eq!(
            unbroken.1,
            if broken { vec!["rotate failed", "wake unanswered"] } else { vec!["rotate tokens"] }
        );

        for point in
            Step::ALL.iter().flat_map(|step| [(*step, Moment::Before), (*step, Moment::After)])
        {
            let world = due(broken);
            let die = move |step, moment| {
                if (step, moment) == point {
                    std::panic::resume_unwind(Box::new("killed"));
                }
            };
            let doomed = world.builder().on_step(die).build().unwrap();
            assert!(tokio::spawn(async move { doomed.scan().await }).await.is_err());
            assert_eq!(finish(world).await, unbroken, "{point:?}");
        }
    }
}

#[tokio::test]
async fn a_message_before_the_reset_defers_it_and_the_summary_is_reused() {
    let world = due(false);
    let runtime = world.runtime.clone();
    let key = world.key.clone();
    let now = world.now();
    let interrupt = move |step, moment| {
        if (step, moment) == (Step::Reset, Moment::Before) {
            runtime.chat(&key, |chat| {
                chat.add(
                    now,
                    EventKind::Prompt(Prompt::new("One more thing")),
                    warden_core::Activity::Running,
                )
            });
        }
    };
    let scan = world.builder().on_step(interrupt).build().unwrap().scan().await.unwrap();
    assert!(matches!(scan.taken[0].outcome, Outcome::Waiting(_)));
    world.scan_after(100).await;
    assert_eq!((world.seen().generations.len(), world.seen().current), (1, None));

    world.answer();
    world.scan_after(60).await;
    assert_eq!((world.history(), world.asked().len()), (vec!["rotate tokens".to_owned()], 1));
    assert!(
        world.shown().contains("One more thing") && world.shown().contains("mapping the caves")
    );
}

#[tokio::test]
async fn a_message_that_slips_in_is_archived_and_answered() {
    let world = due(false);
    let message = Event::new(Some(world.now()), EventKind::Prompt(Prompt::new("Just in time")));
    world.chat(|chat| chat.slipping_in.push(message));
    let scan = world.builder().build().unwrap().scan().await.unwrap();
    let wake = &world.seen().wakes[0];
    assert!(
        wake.text.starts_with("INCOMPLETE:")
            && wake.text.contains("> Just in time")
            && wake.reply_in_chat
    );

    let Outcome::Rotated(archive) = &scan.taken[0].outcome else { panic!() };
    let restored = restore(archive.as_ref().unwrap(), Some(&world.home.join("out"))).unwrap();
    assert!(world.home.read(&restored[0].path).contains("Just in time"));
}

#[tokio::test]
async fn a_rotation_waits_for_the_gateway_and_gives_way_to_a_chat_that_healed() {
    for heals in [false, true] {
        let world = due(true);
        world.chat(|chat| {
            (chat.outage, chat.state.context_tokens) =
                (Some(Error::new(ErrorKind::Unavailable, "down")), None)
        });
        world.scan().await;
        world.scan_after(30).await;
        assert_eq!((world.seen().generations.len(), world.seen().current), (1, None));

        world.chat(|chat| chat.outage = None);
        if heals {
            world.answer();
        }
        world.scan_after(30).await;
        let expected =
            if heals { vec!["cancel failed"] } else { vec!["rotate failed", "wake unanswered"] };
        assert_eq!(world.history(), [vec!["alert fault"], expected].concat());
    }
}

#[tokio::test]
async fn without_an_archive_there_is_no_reset() {
    let world = due(true);
    world.home.write("state/archives", "in the way");
    world.scan().await;
    assert_eq!(
        (world.seen().generations.len(), world.history()),
        (1, vec!["alert fault".to_owned()])
    );
    std::fs::remove_file(world.home.join("state/archives")).unwrap();
    world.scan().await;
    assert_eq!(world.seen().generations.len(), 2);
}

#[tokio::test]
async fn a_rotation_that_was_held_up_for_days_replays_nothing() {
    let world = due(true);
    world.chat(|chat| chat.outage = Some(Error::new(ErrorKind::Unavailable, "down")));
    world.scan().await;
    world.chat(|chat| chat.outage = None);
    world.scan_after(3 * 86_400).await;
    assert_eq!(
        (world.seen().wakes.len(), world.history().pop().unwrap()),
        (0, "cancel failed".into())
    );
}

#[tokio::test]
async fn a_clean_slate_that_a_person_asks_for_meanwhile_is_kept_clean() {
    let world = due(false);
    let runtime = world.runtime.clone();
    let key = world.key.clone();
    let type_new = move |step, moment| {
        if (step, moment) == (Step::Summarise, Moment::After) {
            runtime.chat(&key, |chat| chat.reset(warden_core::Began::ByPerson));
        }
    };
    world.builder().on_step(type_new).build().unwrap().scan().await.unwrap();
    assert_eq!((world.seen().current, world.history()), (None, vec!["cancel tokens".to_owned()]));
}

#[tokio::test]
async fn a_reset_whose_answer_is_lost_still_ends_in_a_wake() {
    let world = due(true);
    world.chat(|chat| chat.outage = Some(Error::new(ErrorKind::Timeout, "no answer")));
    world.scan().await;
    world.chat(|chat| {
        chat.outage = None;
        chat.reset(warden_core::Began::Unknown);
    });
    world.ask("Hello?");
    world.answer();
    world.scan().await;
    assert!(world.seen().wakes[0].text.contains("> Where is the exit?"));
}
