//! Failures whose cause is not known to lie in the session.

use warden_core::*;

use crate::World;
use crate::notices::Pager;

fn unknown() -> Failure {
    Failure::new(Some(400), "something odd")
}

fn works() -> Option<Probe> {
    Some(Probe::Answered(Usage::default()))
}

impl World {
    fn each_chat(&mut self, count: u32, mut visit: impl FnMut(&Self, u32)) {
        for number in 0..count {
            self.key = SessionKey::new("scout", format!("chat-{number}"));
            visit(self, number);
        }
    }

    /// Scans for `minutes`, while each turn that a wake starts ends in `failure`, or else in an answer.
    async fn live(&mut self, chats: u32, minutes: u32, failure: Option<&Failure>, pager: &Pager) {
        for _ in 0..minutes {
            self.scan_for(&[pager], 60).await;
            self.each_chat(chats, |world, _| match failure {
                _ if world.seen().state.activity != Activity::Running => {}
                Some(failure) => world.fail_with(failure.clone()),
                None => world.answer(),
            });
        }
    }

    fn deeds_but_probes(&self) -> Vec<String> {
        self.history().into_iter().filter(|deed| !deed.starts_with("probe")).collect()
    }
}

#[tokio::test]
async fn a_shared_cause_rotates_nothing_and_gets_one_alert_one_all_clear_and_then_the_retries() {
    for (error, advice) in [
        ("404 model_not_found", "model-switch scout"),
        ("400 You're out of extra usage.", "Add credit"),
        ("400 This organization has been disabled.", "enable the account"),
        ("DNS lookup for the provider endpoint failed.", "network"),
        ("400 something odd", "gateway's log"),
    ] {
        let mut world = World::new();
        let pager = Pager::default();
        let failure = Failure::new(None, error);
        world.scan().await;
        world.each_chat(10, |world, number| {
            world.chat(|chat| chat.probe = Some(Probe::Failed));
            world.ask(&format!("Parcel {number}?"));
            world.fail_with(failure.clone());
        });
        world.live(10, 8, Some(&failure), &pager).await;
        assert_eq!(pager.causes(), ["outside"], "{error}");
        let told = pager.0.lock().unwrap().got[0].text.clone();
        assert!(
            ["10 chats", "scout: chat-9", advice, error].iter().all(|part| told.contains(part)),
            "{told}"
        );

        world.each_chat(10, |world, _| world.chat(|chat| chat.probe = works()));
        world.live(10, 4, None, &pager).await;
        let retries = ["wake unanswered"; 10];
        assert_eq!(
            world.deeds_but_probes(),
            [&["alert outside", "alert all-clear"][..], &retries].concat()
        );
        world.each_chat(10, |world, number| {
            let chat = world.seen();
            assert!(
                chat.generations.len() == 1
                    && chat.wakes[0].text.contains(&format!("> Parcel {number}?"))
            );
        });
    }
}

#[tokio::test]
async fn without_a_probe_one_chat_tests_whether_the_cause_has_passed() {
    let mut world = World::new();
    let pager = Pager::default();
    let failure = crate::failure(529);
    world.scan().await;
    world.each_chat(3, |world, _| {
        world.ask("Hello?");
        world.fail_with(failure.clone());
    });
    world.live(3, 12, Some(&failure), &pager).await;
    assert_eq!(world.history(), ["alert outside", "wake unanswered"]);
    world.live(3, 24, None, &pager).await;
    assert_eq!(
        world.history()[2..],
        ["wake unanswered", "alert all-clear", "wake unanswered", "wake unanswered"]
    );
}

#[tokio::test]
async fn an_unknown_error_is_retried_and_rotated_only_if_the_model_works_without_the_session() {
    for (probe, then) in [
        (works(), &["rotate failed", "wake unanswered"][..]),
        (Some(Probe::Failed), &["alert outside"]),
        (None, &["alert unexplained"]),
    ] {
        let mut world = World::new();
        let pager = Pager::default();
        world.scan().await;
        world.each_chat(1, |world, _| {
            world.chat(|chat| chat.probe.clone_from(&probe));
            world.ask("Hello?");
            world.fail_with(unknown());
        });
        world.live(1, 2, Some(&unknown()), &pager).await;
        assert_eq!(world.history(), ["wake unanswered"]);
        world.live(1, 5, None, &pager).await;
        assert_eq!(world.deeds_but_probes()[1..], *then);
    }
}

#[tokio::test]
async fn a_new_session_that_fails_like_the_old_one_is_not_replaced_again() {
    let mut world = World::new();
    let pager = Pager::default();
    world.scan().await;
    world.each_chat(1, |world, _| {
        world.chat(|chat| chat.probe = works());
        world.ask("Hello?");
        world.fail_with(unknown());
    });
    world.live(1, 40, Some(&unknown()), &pager).await;
    assert_eq!(world.seen().generations.len(), 2);
    assert_eq!(pager.causes(), ["recovery", "outside"]);
}

#[tokio::test]
async fn a_limit_that_lets_small_calls_pass_gets_no_false_all_clear() {
    let mut world = World::new();
    let pager = Pager::default();
    let limit = crate::failure(429);
    world.scan().await;
    world.each_chat(1, |world, _| {
        world.chat(|chat| chat.probe = works());
        world.ask("Hello?");
        world.fail_with(limit.clone());
    });
    for _ in 0..3 {
        world.live(1, 4, Some(&limit), &pager).await;
        world.key = SessionKey::new("scout", "small");
        world.ask("Hello?");
        world.answer();
    }
    assert_eq!(pager.causes(), ["outside"]);
    world.live(1, 60, None, &pager).await;
    assert_eq!(pager.causes(), ["outside", "all-clear"]);
}

#[tokio::test]
async fn the_chats_of_another_provider_get_an_alert_and_those_of_the_same_one_do_not() {
    let mut world = World::new();
    let pager = Pager::default();
    world.scan().await;
    for (agent, model, alerts) in
        [("ada", "acme/a", 1), ("bea", "acme/b", 1), ("cal", "other/c", 2)]
    {
        world.key = SessionKey::new(agent, "chat");
        world.chat(|chat| chat.models = vec![model.into()]);
        world.ask("Hello?");
        world.fail(401);
        world.scan_for(&[&pager], 130).await;
        assert_eq!(pager.causes(), vec!["outside"; alerts], "{agent}");
    }
}

#[tokio::test]
async fn retries_end_after_eight_days() {
    let mut world = World::new();
    let pager = Pager::default();
    let failure = crate::failure(401);
    world.scan().await;
    world.each_chat(1, |world, _| {
        world.ask("Hello?");
        world.fail_with(failure.clone());
    });
    let mut wakes = Vec::new();
    for _ in 0..20 * 12 {
        world.live(1, 1, Some(&failure), &pager).await;
        world.wait(7140);
        wakes.push(world.seen().wakes.len());
    }
    assert!(wakes[7 * 12] > 20 && wakes[8 * 12 + 1] == wakes[20 * 12 - 1], "{wakes:?}");
}

#[tokio::test]
async fn a_chat_that_still_fails_when_the_others_have_recovered_is_probed_and_rotated() {
    let mut world = World::new();
    let pager = Pager::default();
    world.scan().await;
    world.each_chat(2, |world, _| {
        world.chat(|chat| chat.probe = works());
        world.ask("Hello?");
        world.fail_with(unknown());
    });
    world.live(2, 6, Some(&unknown()), &pager).await;
    assert_eq!(pager.causes(), ["outside"]);
    world.ask("Again?");
    world.answer();
    world.live(1, 4, Some(&unknown()), &pager).await;
    assert_eq!(world.seen().generations.len(), 2, "{:?}", world.history());
}

#[tokio::test(start_paused = true)]
async fn a_dead_gateway_is_told_of_once_after_a_minute_and_so_is_its_return() {
    let world = World::new();
    let pager = Pager::default();
    let supervisor = world.builder().notifier(pager.clone()).build().unwrap();
    let causes_after = async |seconds, pulse| {
        world.runtime.with_gateway(|gateway| gateway.pulse = pulse);
        world.wait(seconds);
        tokio::time::sleep(std::time::Duration::from_secs(31)).await;
        pager.causes()
    };
    world.ask("Hello?");
    let story = async {
        for (seconds, pulse, causes) in [
            (0, Pulse::Up(None), &[][..]),
            (30, Pulse::Down, &[]),
            (59, Pulse::Down, &[]),
            (1, Pulse::Down, &["gateway"]),
            (300, Pulse::Down, &["gateway"]),
            (30, Pulse::Up(None), &["gateway", "all-clear"]),
        ] {
            assert_eq!(causes_after(seconds, pulse).await, causes);
        }
    };
    supervisor.run(story).await.unwrap();
    assert!(pager.0.lock().unwrap().got[0].text.contains("Waiting: scout"));
}
