use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use warden_core::testing::FakeRuntime;
use warden_core::*;

use warden_supervisor::Supervisor;

use crate::World;

/// A runtime with a stamp, which counts its listings.
struct Stamped(FakeRuntime, AtomicU64, AtomicU64);

#[async_trait]
impl Runtime for Stamped {
    fn id(&self) -> &RuntimeId {
        self.0.id()
    }

    async fn list_sessions(&self) -> Result<Listing> {
        self.2.fetch_add(1, SeqCst);
        self.0.list_sessions().await
    }

    async fn read_state(&self, session: &SessionKey) -> Result<SessionState> {
        self.0.read_state(session).await
    }

    fn control(&self) -> Option<&dyn Control> {
        self.0.control()
    }

    fn stamp(&self) -> Option<u64> {
        Some(self.1.load(SeqCst))
    }
}

#[tokio::test(start_paused = true)]
async fn a_runtime_rests_until_its_stamp_moves_a_verdict_is_due_or_ten_minutes_have_passed() {
    let world = World::new();
    let runtime = Arc::new(Stamped(world.runtime.clone(), AtomicU64::new(0), AtomicU64::new(0)));
    let clock = world.clock.clone();
    let daemon = Supervisor::builder().shared_runtime(runtime.clone());
    let daemon =
        daemon.clock(move || Timestamp::from_second(clock.load(SeqCst)).unwrap()).build().unwrap();
    let listings_after = async |seconds| {
        world.wait(seconds);
        sleep(Duration::from_secs(100)).await;
        runtime.2.load(SeqCst)
    };
    let story = async {
        assert_eq!(
            [listings_after(0).await, listings_after(599).await, listings_after(1).await],
            [1, 1, 2]
        );
        world.ask("Hello");
        world.fail(400);
        runtime.1.fetch_add(1, SeqCst);
        assert_eq!([listings_after(0).await, listings_after(119).await], [3, 3]);
        listings_after(1).await;
    };
    daemon.run(story).await.unwrap();
    assert_eq!(world.seen().generations.len(), 2);
}

#[tokio::test]
async fn the_daemon_rotates_and_a_scan_beside_it_stands_back() {
    let world = World::new();
    world.bloat("Hello");
    let (daemon, cron) = (world.builder().build().unwrap(), world.builder().build().unwrap());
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
