//! Spikes, budgets and the digest.

use warden_supervisor::TimeZone;

use crate::*;

#[derive(Clone, Default)]
struct Inbox(Arc<Mutex<Vec<Alert>>>);

#[async_trait]
impl Notifier for Inbox {
    async fn notify(&self, alert: &Alert) -> Result<()> {
        self.0.lock().unwrap().push(alert.clone());
        Ok(())
    }
}

impl World {
    /// The alerts that a scan sends, as `cause agent: text`.
    async fn alerts(&self) -> Vec<String> {
        let inbox = Inbox::default();
        let zone = TimeZone::fixed(jiff::tz::offset(2));
        self.builder()
            .time_zone(zone)
            .notifier(inbox.clone())
            .build()
            .unwrap()
            .scan()
            .await
            .unwrap();
        let line = |alert: &Alert| {
            format!("{} {}: {}", alert.cause, alert.agent.as_deref().unwrap_or("-"), alert.text)
        };
        inbox.0.lock().unwrap().iter().map(line).collect()
    }

    /// Each alert must begin as in `starts`, where ` […] ` stands for some lines that are left out.
    pub async fn expect_alerts(&self, starts: &[&str]) {
        let alerts = self.alerts().await;
        let fits = |(alert, start): (&String, &&str)| {
            let (start, later) = start.split_once(" […] ").unwrap_or((start, ""));
            alert.starts_with(start) && alert.contains(later)
        };
        assert!(alerts.len() == starts.len() && alerts.iter().zip(starts).all(fits), "{alerts:#?}");
    }

    fn count(&self, calls: u64, output: u64) {
        let mut usage = Usage::default();
        usage.call_id = "total".into();
        usage.model = "m".into();
        usage.output = output;
        self.add(EventKind::Counter(Counter::new(usage, calls)), Activity::Idle);
    }
}

#[tokio::test]
async fn a_spike_is_told_once_an_hour_and_is_neither_old_nor_one_refill() {
    let world = World::new();
    world.spend(0, 900_000);
    world.wait(300);
    world.spend(400_000, 100);
    world.expect_alerts(&[]).await;
    world.spend(0, 149_901);
    world
        .expect_alerts(&[
            "burn scout: The session is spending unusually fast: 550.0k tokens in 5 min",
        ])
        .await;
    world.wait(3590);
    world.spend(0, 200_000);
    world.expect_alerts(&[]).await;
    world.wait(10);
    world.expect_alerts(&["burn scout"]).await;
    assert_eq!(world.history(), ["alert burn"; 2]);
}

#[tokio::test]
async fn the_backlog_of_a_running_total_raises_nothing_and_its_later_rise_does() {
    let mut world = World::new();
    world.settings.limits.budget.tokens = 500_000;
    world.count(900, 9_000_000);
    world.expect_alerts(&[]).await;
    world.count(905, 9_200_000);
    world.expect_alerts(&["burn scout: The session is spending unusually fast: 200.0k"]).await;
    world.wait(4000);
    world.count(910, 9_400_000);
    world.expect_alerts(&["warn scout: scout is at 80%"]).await;
}

#[tokio::test]
async fn budgets_warn_and_breach_for_an_agent_and_for_the_plan() {
    let mut world = World::new();
    let mut own = world.settings.limits.clone();
    own.budget.tokens = 10_000;
    world.settings.agent_limits.insert("scout".into(), own);
    world.settings.plan_budget.cents = 10;
    world.spend(0, 6999);
    world.expect_alerts(&[]).await;
    world.spend(0, 1);
    world
        .expect_alerts(&[
            "warn scout: scout is at 70% of its budget for 5 h. […] 7,000 of 10,000 tokens",
        ])
        .await;
    world.spend(0, 3000);
    world.expect_alerts(&["budget scout: scout is at 100%"]).await;

    let own_session = SessionKey::new("me", "mine");
    world.runtime.chat(&own_session, |chat| {
        for (model, output) in [("claude-haiku-4-5", 10_000), ("novelty", 1)] {
            let mut usage = Usage::default();
            usage.call_id = model.into();
            usage.model = model.into();
            usage.output = output;
            chat.add(world.now(), EventKind::Usage(usage), Activity::Idle);
        }
    });
    let breach = "budget -: The plan is at 100% of its budget for 5 h. […] $0.10+ of $0.10";
    world.expect_alerts(&["unpriced -: We know no price for the model novelty", breach]).await;
    assert_eq!(world.seen().refusal, None, "enforcement is off");
}

#[tokio::test]
async fn the_digest_comes_once_a_local_day() {
    let mut world = World::new();
    world.settings.digest_hour = Some(7);
    world.spend(0, 200_000);
    // It is 06:26 there.
    world.expect_alerts(&["burn"]).await;
    world.wait(2100);
    let digest = "digest -: The last 24 hours, at list prices: $1.00, 200.0k tokens.\n\
        scout (fake): $1.00, 200.0k tokens.\nAlarms: 1 spending spike.";
    world.expect_alerts(&[digest]).await;
    world.wait(60_000);
    world.spend(0, 5);
    world.expect_alerts(&[]).await;
    world.wait(26_400);
    world.settings.send_digest = false;
    world.expect_alerts(&[]).await;
    assert_eq!(world.history(), ["alert burn", "digest daily", "digest daily"]);
}

impl World {
    /// A call with a prompt of 100,000 tokens, half a minute after the last.
    fn prompt(&self, written: u64, read: u64) {
        self.wait(29);
        let mut usage = Usage::default();
        usage.call_id = self.now().to_string();
        usage.model = "claude-opus-5".into();
        usage.input = 100_000 - written - read;
        usage.cache_write = written;
        usage.cache_read = read;
        self.add(EventKind::Usage(usage), Activity::Idle);
    }
}

#[tokio::test]
async fn a_cache_that_stops_working_is_told_with_its_cost_and_an_expired_or_absent_one_is_not() {
    let mut world = World::new();
    world.settings.limits.spike_tokens = 0;
    (0..9).for_each(|_| world.prompt(0, 0));
    world.expect_alerts(&[]).await;
    for _ in 0..9 {
        world.wait(300);
        world.prompt(100_000, 0);
    }
    world.expect_alerts(&[]).await;
    world.prompt(1000, 99_000);
    (0..4).for_each(|_| world.prompt(100_000, 0));
    world.expect_alerts(&[]).await;
    world.prompt(100_000, 0);
    // Each of 120 calls an hour pays $6.25 and not $0.50 for a million tokens.
    let alert = "cache scout: The session's prompt cache has stopped working. That costs an extra \
        $69.00 an hour […] The last 5 calls read 0%";
    world.expect_alerts(&[alert]).await;
    world.prompt(100_000, 0);
    world.expect_alerts(&[]).await;
}
