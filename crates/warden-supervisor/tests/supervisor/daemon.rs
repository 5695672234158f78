use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use warden_core::testing::FakeRuntime;
use warden_core::*;

use warden_supervisor::{Supervisor, Timing};

use crate::World;
use crate::upkeep::Counted;

const HANGS: u64 = u64::MAX;

/// A runtime with a stamp, which counts how often it is listed and stamped. The chats of the
/// agent `slow` take for ever to read. While its stamp is `HANGS`, so does its listing.
struct Stamped {
    id: RuntimeId,
    inner: FakeRuntime,
    stamp: AtomicU64,
    listings: AtomicU64,
    walks: AtomicU64,
}

impl Stamped {
    fn with_daemon(world: &World) -> (Arc<Self>, Supervisor) {
        let inner = world.runtime.clone();
        let clock = world.clock.clone();
        let (stamp, listings, walks) = Default::default();
        let runtime =
            Arc::new(Self { id: RuntimeId::new("stamped"), inner, stamp, listings, walks });
        let daemon = Supervisor::builder().shared_runtime(runtime.clone());
        let daemon = daemon.clock(move || Timestamp::from_second(clock.load(SeqCst)).unwrap());
        (runtime, daemon.build().unwrap())
    }
}

#[async_trait]
impl Runtime for Stamped {
    fn id(&self) -> &RuntimeId {
        &self.id
    }

    async fn list_sessions(&self) -> Result<Listing> {
        self.listings.fetch_add(1, SeqCst);
        if self.stamp.load(SeqCst) == HANGS {
            std::future::pending().await
        }
        // It takes time, by which this loop falls behind the others.
        sleep(Duration::from_secs(2)).await;
        self.inner.list_sessions().await
    }

    async fn read_state(&self, session: &SessionKey) -> Result<SessionState> {
        if session.agent == "slow" {
            std::future::pending().await
        }
        self.inner.read_state(session).await
    }

    fn control(&self) -> Option<&dyn Control> {
        self.inner.control()
    }

    fn memory(&self) -> Option<&dyn Memory> {
        self.inner.memory()
    }

    fn stamp(&self) -> Option<u64> {
        self.walks.fetch_add(1, SeqCst);
        Some(self.stamp.load(SeqCst))
    }
}

#[tokio::test(start_paused = true)]
async fn a_runtime_rests_until_its_stamp_moves_a_verdict_is_due_or_ten_minutes_have_passed() {
    let world = World::new();
    let (runtime, daemon) = Stamped::with_daemon(&world);
    let listings_after = async |seconds| {
        world.wait(seconds);
        sleep(Duration::from_secs(100)).await;
        runtime.listings.load(SeqCst)
    };
    let story = async {
        assert_eq!(
            [listings_after(0).await, listings_after(599).await, listings_after(1).await],
            [1, 1, 2]
        );
        world.ask("Hello");
        world.fail(400);
        runtime.stamp.fetch_add(1, SeqCst);
        // One pass finds a handoff to refresh, and the next that nothing is left.
        assert_eq!([listings_after(0).await, listings_after(119).await], [4, 4]);
        listings_after(1).await;
    };
    daemon.run(story).await.unwrap();
    assert_eq!(world.seen().generations.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_loops_of_an_idle_daemon_share_one_walk_at_each_poll() {
    let world = World::new();
    let (runtime, daemon) = Stamped::with_daemon(&world);
    let story = async {
        sleep(Duration::from_secs(15)).await;
        runtime.walks.store(0, SeqCst);
        sleep(Duration::from_secs(300)).await;
    };
    daemon.run(story).await.unwrap();
    assert_eq!(runtime.walks.load(SeqCst), 10);
}

#[tokio::test(start_paused = true)]
async fn the_chats_of_a_resting_runtime_are_counted_and_not_read() {
    let world = World::new();
    world.runtime.chat(&SessionKey::new("gone", "chat"), |chat| chat.state.declared = false);
    let (runtime, daemon) = Stamped::with_daemon(&world);
    let story = async {
        sleep(Duration::from_secs(15)).await;
        let survey = daemon.survey_changes().await.unwrap();
        assert_eq!((survey.chats.len(), runtime.listings.load(SeqCst)), (0, 1));
        assert_eq!(Vec::from_iter(survey.chat_counts), [("scout".to_owned(), 1)]);
        assert_eq!(Vec::from_iter(survey.undeclared_activity.keys()), ["gone"]);
    };
    daemon.run(story).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn slow_refreshes_do_not_pile_up_and_crowd_out_a_rotation() {
    let world = World::new();
    for number in 0..80 {
        world.runtime.chat(&SessionKey::new("slow", number.to_string()), |chat| {
            chat.add(world.now(), EventKind::Reply(Reply::new("Hello", true)), Activity::Idle);
        });
    }
    let story = async {
        sleep(Duration::from_secs(80 * 30)).await;
        world.ask("Hello");
        world.fail(400);
        world.wait(120);
        sleep(Duration::from_secs(100)).await;
    };
    Stamped::with_daemon(&world).1.run(story).await.unwrap();
    assert_eq!(world.seen().generations.len(), 2);
}

#[tokio::test]
async fn the_daemon_rotates_and_a_scan_beside_it_stands_back() {
    let world = World::new();
    world.bloat("Hello");
    let daemon = world.builder().build().unwrap();
    let cron = world.builder().build().unwrap();
    let stop = async {
        while world.history().is_empty() {
            sleep(Duration::from_millis(10)).await;
        }
        world.bloat("Again");
        let scan = cron.scan().await.unwrap();
        assert_eq!((scan.left_to_others.len(), scan.taken.len()), (1, 0));
    };
    timeout(Duration::from_secs(60), daemon.run(stop)).await.unwrap().unwrap();
    cron.scan().await.unwrap();
    assert_eq!(world.history(), ["rotate tokens"; 2]);
}

#[tokio::test]
async fn a_read_only_supervisor_creates_nothing_and_refuses_to_act() {
    let world = World::new();
    world.bloat("Hello");
    let observer = world.builder().read_only().build().unwrap();
    assert_eq!(observer.survey().await.unwrap().chats[0].turns, 1);
    assert!(observer.scan().await.is_err());
    assert!(!world.home.join("state").exists());
}

#[tokio::test(start_paused = true)]
async fn a_runtime_that_hangs_holds_up_no_other() {
    let world = World::new();
    let (hanging, _) = Stamped::with_daemon(&World::new());
    hanging.stamp.store(HANGS, SeqCst);
    world.bloat("Hello");
    let daemon = world.builder().shared_runtime(hanging).build().unwrap();
    daemon.run(sleep(Duration::from_secs(50))).await.unwrap();
    assert_eq!(world.seen().generations.len(), 2);
    let problems = daemon.scan().await.unwrap().survey.problems;
    assert!(problems[0].message.contains("stamped did not finish"), "{problems:?}");
}

#[tokio::test(start_paused = true)]
async fn a_daemon_on_standby_runs_no_job_until_it_takes_over() {
    let world = World::new();
    let job = Counted::new("often", Timing::Every(Duration::from_secs(60)));
    let first = world.builder().build().unwrap();
    let second = world.builder().job(job.clone()).build().unwrap();
    let pass = async |minutes| {
        for _ in 0..minutes {
            world.wait(60);
            sleep(Duration::from_secs(60)).await;
        }
    };
    let standing_by = async {
        pass(1).await;
        let story = async {
            pass(3).await;
            assert_eq!(job.runs(), 0);
            pass(6).await;
        };
        second.run(story).await
    };
    let (first, second) = tokio::join!(first.run(sleep(Duration::from_secs(300))), standing_by);
    assert!(first.is_ok() && second.is_ok() && job.runs() > 0);
}
