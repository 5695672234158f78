use std::sync::{Arc, Mutex};
use std::time::Duration;

use warden_core::*;

use crate::World;

#[derive(Clone, Default)]
pub struct Pager(pub Arc<Mutex<Paged>>);

#[derive(Default)]
pub struct Paged {
    pub got: Vec<Alert>,
    attempts: u32,
    outage: Option<Error>,
}

#[async_trait]
impl Notifier for Pager {
    async fn notify(&self, alert: &Alert) -> Result<()> {
        let mut paged = self.0.lock().unwrap();
        paged.attempts += 1;
        paged.outage.clone().map_or(Ok(()), Err).map(|()| paged.got.push(alert.clone()))
    }
}

impl Pager {
    fn fail_with(&self, outage: Option<Error>) {
        self.0.lock().unwrap().outage = outage;
    }

    pub fn causes(&self) -> Vec<String> {
        self.0.lock().unwrap().got.iter().map(|alert| alert.cause.clone()).collect()
    }
}

impl World {
    pub async fn scan_for(&self, pagers: &[&Pager], after: i64) -> warden_supervisor::Condition {
        self.wait(after);
        let builder =
            pagers.iter().fold(self.builder(), |all, pager| all.notifier((*pager).clone()));
        let supervisor = builder.build().unwrap();
        supervisor.scan().await.unwrap();
        supervisor.condition().unwrap()
    }

    /// Each of these agents then has an alert of its own.
    fn lack_a_route(&mut self, chats: std::ops::Range<u32>) {
        for chat in chats {
            self.key = SessionKey::new(format!("agent-{chat}"), "chat");
            self.chat(|chat| chat.layout.needs_setup = Some("install it".into()));
            self.bloat("Hello");
        }
    }
}

#[tokio::test]
async fn an_alert_outlasts_an_outage_and_reaches_each_notifier_once() {
    let mut world = World::new();
    let sound = Pager::default();
    let flaky = Pager::default();
    flaky.fail_with(Some(Error::new(ErrorKind::Unavailable, "down")));
    world.scan().await;
    world.lack_a_route(0..2);
    for _ in 0..8 {
        world.scan_for(&[&sound, &flaky], 6 * 3600).await;
    }
    let condition = world.scan_for(&[&sound, &flaky], 1).await;
    assert_eq!(
        condition.notifiers,
        [("notifier".into(), None), ("notifier-2".into(), Some("down".into()))]
    );
    flaky.fail_with(None);
    assert_eq!(world.scan_for(&[&sound, &flaky], 300).await.waiting, 0);
    assert_eq!([sound.causes(), flaky.causes()], [["handoff"; 2]; 2]);
    assert_eq!(
        [sound, flaky].map(|pager| pager.0.lock().unwrap().got[0].late_since.is_some()),
        [false, true]
    );
}

#[tokio::test]
async fn a_rest_that_a_service_asks_for_holds_back_every_alert() {
    let mut world = World::new();
    let pager = Pager::default();
    pager.fail_with(Some(
        Error::new(ErrorKind::Unavailable, "429").with_retry_after(Duration::from_secs(5000)),
    ));
    world.lack_a_route(0..3);
    world.scan_for(&[&pager], 0).await;
    pager.fail_with(None);
    for (after, attempts) in [(4999, 1), (1, 4)] {
        world.scan_for(&[&pager], after).await;
        assert_eq!(pager.0.lock().unwrap().attempts, attempts);
    }
}

#[tokio::test]
async fn a_flood_of_one_cause_is_cut_short_and_hides_no_other() {
    let mut world = World::new();
    let pager = Pager::default();
    world.lack_a_route(0..30);
    world.key = SessionKey::new("scout", "broken");
    world.ask("Hello");
    world.fail(400);
    world.scan_for(&[&pager], 200).await;
    assert_eq!(pager.causes(), [&["handoff"; 6][..], &["recovery"]].concat());
    assert!(pager.0.lock().unwrap().got[5].text.contains("only in `session-warden history`"));
    assert_eq!(world.history().iter().filter(|record| *record == "alert handoff").count(), 30);
    world.answer();
    world.lack_a_route(30..31);
    world.scan_for(&[&pager], 3600).await;
    assert_eq!(pager.causes().len(), 8);
}

#[tokio::test]
async fn a_routine_rotation_is_told_of_only_on_request() {
    let mut world = World::new();
    let pager = Pager::default();
    for (is_wanted, causes) in [(false, &[][..]), (true, &["rotation"])] {
        world.settings.notify_rotations = is_wanted;
        world.bloat("Hello");
        world.scan_for(&[&pager], 0).await;
        assert_eq!(pager.causes(), causes);
    }
}
