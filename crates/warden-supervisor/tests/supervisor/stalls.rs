use std::time::Duration;

use warden_core::*;

use crate::World;

/// A world whose one chat has made no progress for just over the cap.
async fn stalled() -> World {
    let world = World::new();
    world.scan().await;
    world.ask("Where is the exit?");
    world.chat(|chat| chat.state.process = Liveness::Alive(77));
    world.wait(900);
    world.reap().await;
    assert_eq!(world.history(), [""; 0]);
    world.wait(1);
    world
}

impl World {
    async fn reap(&self) {
        self.builder().build().unwrap().reap().await.unwrap();
    }

    fn restarts(&self) -> u64 {
        self.runtime.with_gateway(|gateway| gateway.restarts)
    }
}

#[tokio::test]
async fn each_rung_is_tried_only_if_the_one_before_did_not_help() {
    let silent = Pulse::Silent(None);
    for (ignores_abort, process, pulse, rungs) in [
        (false, Liveness::Alive(77), Pulse::Up(None), &["abort stall"][..]),
        (true, Liveness::Alive(77), Pulse::Up(None), &["kill stall"]),
        (true, Liveness::Unknown, Pulse::Up(None), &[]),
        (true, Liveness::Alive(77), silent, &["kill stall", "restart stall", "alert restart"]),
    ] {
        let world = stalled().await;
        world.chat(|chat| (chat.ignores_abort, chat.state.process) = (ignores_abort, process));
        world.runtime.with_gateway(|gateway| gateway.pulse = pulse);
        world.reap().await;
        assert_eq!(world.history(), [rungs, &["rotate stall", "wake unanswered"]].concat());
        assert_eq!(world.restarts(), u64::from(pulse == silent));
        let wake = &world.seen().wakes[0].text;
        assert!(wake.starts_with(
            "INCOMPLETE: the last turn hung, and was stopped after no progress for 15 min"
        ));
        assert!(wake.contains("> Where is the exit?") && world.shown().starts_with("INCOMPLETE:"));
    }
}

#[tokio::test]
async fn a_turn_that_the_restarted_gateway_resumes_is_left_to_it() {
    for process in [Liveness::Alive(77), Liveness::Gone] {
        let world = stalled().await;
        world.wait(1000);
        world.chat(|chat| chat.state.process = process);
        let frozen = (Pulse::Silent(None), Some(world.now()));
        world.runtime.with_gateway(|gateway| (gateway.pulse, gateway.resumes_at) = frozen);
        world.reap().await;
        world.scan_after(30).await;
        assert!(world.history().last().unwrap().starts_with("cancel"), "{:?}", world.history());
        assert_eq!(
            (world.restarts(), world.seen().wakes.len(), world.seen().generations.len()),
            (1, 0, 1)
        );
    }
}

#[tokio::test]
async fn a_gateway_that_answers_and_cannot_reset_is_restarted_once_and_one_that_is_down_never() {
    let world = stalled().await;
    world.chat(|chat| chat.outage = Some(Error::new(ErrorKind::Timeout, "wedged")));
    for restarts in [0, 1, 1] {
        world.chat(|chat| chat.state.process = Liveness::Unknown);
        world.reap().await;
        assert_eq!(world.restarts(), restarts);
    }

    let world = stalled().await;
    world.runtime.with_gateway(|gateway| gateway.pulse = Pulse::Down);
    world.reap().await;
    world.scan_after(2000).await;
    assert_eq!(world.restarts(), 0);
    world.runtime.with_gateway(|gateway| gateway.pulse = Pulse::Up(None));
    world.reap().await;
    assert_eq!(world.seen().wakes.len(), 1);
}

#[tokio::test]
async fn with_reaping_off_or_vetoed_nothing_is_signalled() {
    let mut world = stalled().await;
    let vetoing = world.builder().veto(|_| true).build().unwrap();
    vetoing.reap().await.unwrap();
    world.runtime.with_gateway(|gateway| gateway.orphans = vec![("scout".into(), 78)]);
    world.settings.limits.reap = false;
    world.reap().await;
    assert_eq!(
        (world.history(), world.seen().state.activity),
        (vec!["alert stall".into()], Activity::Running)
    );
    world.answer();
    world.settings.limits.reap = true;
    for (covered, history) in
        [("other", &["alert stall"][..]), ("scout", &["alert stall", "kill orphan"])]
    {
        world.settings.agents = vec![covered.into()];
        world.reap().await;
        assert_eq!(world.history(), history);
    }
}

/// It never lists its chats, and so holds up every pass for good.
struct Wedged(RuntimeId);

#[async_trait]
impl Runtime for Wedged {
    fn id(&self) -> &RuntimeId {
        &self.0
    }

    async fn list_sessions(&self) -> Result<Listing> {
        std::future::pending().await
    }

    async fn read_state(&self, _: &SessionKey) -> Result<SessionState> {
        std::future::pending().await
    }
}

#[tokio::test]
async fn the_daemon_reaps_while_its_pass_hangs() {
    let world = stalled().await;
    let daemon = world.builder().runtime(Wedged(RuntimeId::new("wedged"))).build().unwrap();
    let woken = async {
        while world.seen().wakes.is_empty() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), daemon.run(woken)).await.unwrap().unwrap();
    assert_eq!(world.history()[..2], ["abort stall", "rotate stall"]);
}

#[tokio::test]
async fn an_agent_can_be_asked_to_say_that_it_is_back() {
    let mut world = World::new();
    world.settings.announce_recoveries = true;
    world.add(EventKind::Prompt(Prompt::system("heartbeat")), Activity::Running);
    world.fail(400);
    for _ in 0..3 {
        world.scan_after(700).await;
        world.fail(400);
    }
    let [wake] = world.seen().wakes.try_into().unwrap();
    assert!(wake.reply_in_chat && wake.text.contains("are back"));
}

#[tokio::test]
async fn a_turn_that_wedges_each_gateway_leads_to_backing_off() {
    let world = stalled().await;
    for _ in 0..6 {
        let frozen = (Pulse::Silent(None), Some(world.now()));
        world.runtime.with_gateway(|gateway| (gateway.pulse, gateway.resumes_at) = frozen);
        world.reap().await;
        world.wait(1000);
    }
    assert_eq!((world.restarts(), world.history().last().unwrap().as_str()), (3, "alert back-off"));
}

#[tokio::test]
async fn a_turn_whose_work_cannot_be_seen_or_that_serves_one_job_only_alerts() {
    for is_one_job in [false, true] {
        let world = stalled().await;
        world.chat(|chat| {
            (chat.state.works_unseen, chat.state.one_shot) = (!is_one_job, is_one_job)
        });
        world.reap().await;
        for _ in 0..4 {
            world.scan_after(20 * 86_400).await;
        }
        assert_eq!(world.history(), ["alert stall"]);
    }
}
