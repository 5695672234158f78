use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::World;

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
