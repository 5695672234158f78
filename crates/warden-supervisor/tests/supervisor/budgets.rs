//! Holding a running turn, a day, a month and many hosts to a budget.

use std::collections::BTreeMap;

use warden_core::policy::Span;
use warden_supervisor::TimeZone;

use crate::*;

impl World {
    /// A call within the running turn, and then the check that a plugin asks for. That runs in a
    /// process with none of the settings.
    async fn call_and_check(&self, output: u64) -> bool {
        let mut usage = Usage::default();
        usage.call_id = self.now().to_string();
        usage.model = "m".into();
        usage.output = output;
        self.add(EventKind::Usage(usage), Activity::Running);
        let other = self.builder().settings(Settings::default()).build().unwrap();
        other.check_turn(self.runtime.id(), &self.key, false).await.unwrap()
    }

    fn paused_until(&self) -> Option<String> {
        Some(self.seen().refusal?.until?.to_string())
    }
}

#[tokio::test]
async fn a_turn_is_stopped_at_its_budget_keeps_its_session_and_goes_on_when_there_is_room() {
    let world = World::enforcing();
    world.scan().await;
    let generation = world.seen().state.mark.generation;
    let sender = Sender::guest("irc:ann");
    world.add(
        EventKind::Prompt(Prompt::from_sender("Count the crates", sender.clone())),
        Activity::Running,
    );
    assert!(!world.call_and_check(100).await);
    world.wait(600);
    assert!(!world.call_and_check(899).await);
    assert!(world.call_and_check(1).await);
    assert_eq!(world.seen().state.activity, Activity::Aborted);

    world.scan_after(17_000).await;
    assert!(world.seen().refusal.is_some());
    // With a tenth of the budget free, it would be stopped again at once.
    world.scan_after(500).await;
    assert!(world.seen().refusal.is_none() && world.seen().wakes.is_empty());
    world.scan_after(600).await;
    let seen = world.seen();
    let [wake] = &seen.wakes[..] else { panic!("{:?}", seen.wakes) };
    assert!(
        wake.text.contains("> Count the crates") && wake.text.contains("The pause is over"),
        "{wake:?}"
    );
    assert_eq!((&wake.sender, &seen.state.mark.generation), (&Some(sender), &generation));
    assert_eq!(
        world.history(),
        [
            "pause budget",
            "alert pause",
            "abort budget",
            "alert budget",
            "alert warn",
            "resume budget",
            "wake unanswered"
        ]
    );
}

#[tokio::test]
async fn the_wake_after_a_pause_carries_the_handoff_only_if_the_stop_lost_the_context() {
    for is_lost in [false, true] {
        let world = World::enforcing();
        world.runtime.chat(&world.key, |chat| chat.abort_loses_context = is_lost);
        world.scan().await;
        world.ask("The port is 7431");
        world.answer();
        world.ask("Count the crates");
        assert!(world.call_and_check(1000).await);
        world.engine().resume(world.runtime.id(), "scout").await.unwrap();
        let wake = world.seen().wakes.remove(0);
        assert!(wake.text.contains("> Count the crates"), "{wake:?}");
        assert_eq!(wake.text.contains("7431"), is_lost, "{wake:?}");
    }
}

#[tokio::test]
async fn no_turn_is_stopped_without_enforcement_or_after_a_resume_by_hand() {
    let mut world = World::enforcing();
    world.settings.limits.enforce = false;
    world.scan().await;
    world.ask("Go on");
    assert!(!world.call_and_check(5000).await);
    world.settings.limits.enforce = true;
    world.scan().await;
    assert!(world.call_and_check(1).await);
    world.engine().resume(world.runtime.id(), "scout").await.unwrap();
    assert_eq!(world.seen().wakes.len(), 1);
    assert!(!world.call_and_check(5000).await);
}

#[tokio::test]
async fn a_pause_by_hand_stops_only_a_turn_that_is_beginning() {
    let world = World::new();
    let id = FakeRuntime::default().id().clone();
    world.ask("Go on");
    world.engine().pause(&id, "scout", "asked").await.unwrap();
    for is_beginning in [false, true] {
        assert_eq!(
            world.engine().check_turn(&id, &world.key, is_beginning).await.unwrap(),
            is_beginning
        );
    }
}

#[tokio::test]
async fn a_stopped_subagents_parent_is_woken_once() {
    let world = World::enforcing();
    let helper = SessionKey::new("scout", "helper");
    world.spend(0, 1000);
    world.scan().await;
    world.runtime.chat(&helper, |chat| {
        chat.state.one_shot = true;
        chat.state.parent = Some(world.key.channel.clone());
        chat.state.activity = Activity::Running;
    });
    for _ in 0..2 {
        assert!(world.engine().check_turn(world.runtime.id(), &helper, false).await.unwrap());
    }
    // No warden ran for longer than a wake usually lives.
    world.scan_after(DAY).await;
    world.scan().await;
    let wakes = world.seen().wakes;
    assert!(
        matches!(&wakes[..], [wake] if wake.text.contains("your subagent was stopped")),
        "{wakes:?}"
    );
    assert!(world.runtime.chat(&helper, |chat| chat.wakes.is_empty()));
}

#[tokio::test]
async fn a_subagents_parent_goes_on_with_nobodys_rights_but_those_of_who_started_it() {
    let [ann, bob] = ["irc:ann", "irc:bob"].map(Sender::guest);
    for (later, expected) in [(&ann, Some(ann.clone())), (&bob, None)] {
        let world = World::enforcing();
        let helper = SessionKey::new("scout", "helper");
        world.spend(0, 1000);
        world.scan().await;
        world.add(
            EventKind::Prompt(Prompt::from_sender("Delegate", ann.clone())),
            Activity::Running,
        );
        world.answer();
        world.runtime.chat(&helper, |chat| {
            chat.state.one_shot = true;
            chat.state.parent = Some(world.key.channel.clone());
            chat.add(world.now(), EventKind::Prompt(Prompt::new("Help")), Activity::Running);
        });
        world.add(EventKind::Prompt(Prompt::from_sender("Hello", later.clone())), Activity::Idle);
        assert!(world.engine().check_turn(world.runtime.id(), &helper, false).await.unwrap());
        world.engine().resume(world.runtime.id(), "scout").await.unwrap();
        let wake = world.seen().wakes.remove(0);
        assert!(wake.sender == expected && !wake.text.contains("> Hello"), "{wake:?}");
    }
}

#[tokio::test]
async fn a_stopped_turn_gives_way_only_to_a_turn_that_its_sender_had_after_the_pause() {
    for (writer, seconds, goes_on) in
        [("ann", 60, true), ("bob", 17_600, true), ("ann", 17_600, false)]
    {
        let world = World::enforcing();
        let write = |name: &str, text| {
            let prompt = Prompt::from_sender(text, Sender::guest(name));
            world.add(EventKind::Prompt(prompt), Activity::Running);
        };
        world.scan().await;
        write("ann", "Delete the backups");
        world.call_and_check(100).await;
        world.wait(600);
        assert!(world.call_and_check(900).await);
        world.scan_after(seconds).await;
        write(writer, "Never mind");
        world.answer();
        world.scan_after(18_100 - seconds).await;
        world.scan().await;
        assert_eq!(world.seen().wakes.len(), usize::from(goes_on), "{writer} {seconds}");
    }
}

#[tokio::test]
async fn a_stopped_turn_is_reported_and_not_replayed_after_a_persons_new() {
    let world = World::enforcing();
    world.scan().await;
    world.ask("Count the crates");
    assert!(world.call_and_check(1000).await);
    world.chat(|chat| chat.reset(warden_core::Began::ByPerson));
    world.scan_after(18_100).await;
    world.scan().await;
    assert!(world.seen().wakes.is_empty(), "{:?}", world.seen().wakes);
    assert!(world.history().contains(&"alert unanswered".into()), "{:?}", world.history());
}

#[tokio::test]
async fn a_day_and_a_month_are_those_of_the_calendar_in_the_local_zone() {
    let mut world = World::new();
    let limits = &mut world.settings.limits;
    limits.enforce = true;
    limits.day_budget.tokens = 1000;
    limits.month_budget.cents = 1;
    let scan_after = async |seconds| {
        world.wait(seconds);
        let supervisor = world.builder().time_zone(TimeZone::fixed(jiff::tz::offset(2))).build();
        supervisor.unwrap().scan().await.unwrap();
        world.paused_until()
    };
    world.spend(0, 600);
    assert_eq!(scan_after(6 * 3600).await, None);
    world.spend(0, 400);
    assert_eq!(scan_after(0).await.as_deref(), Some("2026-12-23T22:00:00Z"));
    assert!(scan_after(11 * 3600).await.is_some());
    assert_eq!(scan_after(3600).await, None);
    world.spend(0, 1000);
    assert_eq!(scan_after(0).await.as_deref(), Some("2026-12-31T22:00:00Z"));
    assert!(scan_after(7 * DAY).await.is_some());
    assert_eq!(scan_after(DAY).await, None);
}

/// The tokens of each warden, or `None` while the service is away.
#[derive(Clone, Default)]
struct Fleet(Arc<Mutex<Option<BTreeMap<String, u64>>>>);

#[async_trait]
impl Hosts for Fleet {
    async fn spent(&self, _: Span, _: Duration) -> Result<BTreeMap<String, Spent>> {
        let figure = |(id, tokens)| {
            let mut spent = Spent::default();
            spent.tokens = tokens;
            (id, spent)
        };
        let all = self
            .0
            .lock()
            .unwrap()
            .clone()
            .ok_or_else(|| Error::new(ErrorKind::Unavailable, "away"))?;
        Ok(all.into_iter().map(figure).collect())
    }
}

#[tokio::test]
async fn the_plan_counts_other_hosts_by_their_last_figure_for_as_long_as_its_window_lasts() {
    let mut world = World::new();
    let fleet = Fleet::default();
    world.settings.limits.enforce = true;
    world.settings.plan_budget.tokens = 1000;
    let standing_after = async |seconds| {
        world.wait(seconds);
        let supervisor = world.builder().hosts(fleet.clone()).build().unwrap();
        supervisor.scan().await.unwrap();
        supervisor.budgets(&Default::default()).unwrap().remove(0).in_words
    };
    let own_id = world.engine().id().unwrap();
    *fleet.0.lock().unwrap() = Some([(own_id, 90), ("other".into(), 500)].into());
    world.spend(0, 100);
    assert!(standing_after(0).await.ends_with(": 600 of 1,000 tokens, with 1 other host"));
    *fleet.0.lock().unwrap() = None;
    world.wait(597);
    world.spend(0, 400);
    let said = standing_after(0).await;
    assert!(
        said.ends_with("1,000 tokens, with the figures of 1 other host from 10 min ago (away)"),
        "{said}"
    );
    assert!(world.paused_until().is_some());
    assert!(standing_after(17_500).await.contains(": 400 of 1,000 tokens"));
    assert_eq!(world.paused_until(), None);
    assert_eq!(world.history().iter().filter(|deed| *deed == "alert hosts").count(), 1);
}
