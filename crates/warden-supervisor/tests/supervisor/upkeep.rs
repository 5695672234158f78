use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use warden_core::*;
use warden_supervisor::{Job, Plan, Prices, Supervisor, Timing};

use crate::{DAY, World};

#[derive(Clone)]
pub struct Counted {
    plan: Plan,
    runs: Arc<AtomicU32>,
}

impl Counted {
    pub fn new(name: &str, timing: Timing) -> Self {
        Self { plan: Plan::new(name, timing, Duration::from_millis(50)), runs: Arc::default() }
    }

    pub fn runs(&self) -> u32 {
        self.runs.load(Ordering::SeqCst)
    }
}

#[async_trait]
impl Job for Counted {
    fn plan(&self) -> Plan {
        self.plan.clone()
    }

    async fn run(&self, _: &Supervisor) -> Result<String> {
        self.runs.fetch_add(1, Ordering::SeqCst);
        if self.plan.name == "hangs" { std::future::pending().await } else { Ok("done".into()) }
    }
}

#[tokio::test]
async fn a_job_runs_at_its_time_and_once_for_all_that_it_missed() {
    // The world begins at 04:26 UTC.
    let mut world = World::new();
    let daily = Counted::new("daily", Timing::Daily(5, 0));
    let mut costly = Counted::new("costly", Timing::Every(Duration::from_secs(60)));
    costly.plan.needs_consent = true;
    world.scan().await;
    for (wait, runs) in [(0, 0), (1999, 0), (1, 1), (DAY - 1, 1), (19 * DAY, 2), (0, 2), (1, 3)] {
        world.wait(wait);
        world
            .builder()
            .job(daily.clone())
            .job(costly.clone())
            .build()
            .unwrap()
            .run_due_jobs()
            .await
            .unwrap();
        assert_eq!((daily.runs(), costly.runs()), (runs, 0));
    }
    world.settings.enabled_jobs = vec!["costly".into()];
    world.settings.disabled_jobs = vec!["daily".into()];
    world.wait(DAY);
    world
        .builder()
        .job(daily.clone())
        .job(costly.clone())
        .build()
        .unwrap()
        .run_due_jobs()
        .await
        .unwrap();
    assert_eq!((daily.runs(), costly.runs()), (3, 1));
}

#[tokio::test]
async fn a_job_that_hangs_is_cut_off_runs_alone_and_is_told_of_once() {
    let world = World::new();
    let job = Counted::new("hangs", Timing::Every(Duration::from_secs(60)));
    let supervisor = world.builder().job(job.clone()).build().unwrap();
    let plan = Plan::new("hangs", job.plan.timing, Duration::from_secs(60));
    let beside = async {
        world.wait(60);
        supervisor.run_due_jobs().await.map(|()| "held")
    };
    supervisor.perform(&plan, beside).await.unwrap();
    for runs in 0..3 {
        assert_eq!(job.runs(), runs);
        world.wait(60);
        supervisor.run_due_jobs().await.unwrap();
    }
    let last = supervisor.jobs().unwrap().remove(0).last.unwrap();
    assert!(last.failed && last.result.contains("did not finish"));
    assert_eq!(world.history(), ["alert fault"]);
}

#[tokio::test]
async fn a_clean_up_keeps_archives_until_told_and_every_token_for_good() {
    let mut world = World::new();
    for _ in 0..3 {
        (0..3).for_each(|_| world.spend(1000, 10));
        world.scan().await;
        world.bloat("Hello");
        world.scan().await;
    }
    world.spend(1, 1);
    world.spend(1, 1);
    world.scan().await;
    let tally = |supervisor: &Supervisor| {
        let mut sum = (0, 0);
        let add = |spend: &warden_burn::Spend<'_>| {
            sum = (sum.0 + spend.tally.calls, sum.1 + spend.tally.tokens.total())
        };
        supervisor
            .spend(Timestamp::MIN..=Timestamp::MAX, &Prices::built_in(), add)
            .map(|()| sum)
            .unwrap()
    };
    world.home.write("state/archives/scout/my own notes/a", "");
    let archives =
        |world: &World| std::fs::read_dir(world.home.join("state/archives/scout")).unwrap().count();
    assert_eq!(world.builder().build().unwrap().clean_up(false).await.unwrap(), [""; 0]);

    world.wait(100 * DAY);
    let supervisor = world.builder().build().unwrap();
    assert_eq!(supervisor.clean_up(true).await.unwrap(), supervisor.clean_up(false).await.unwrap());
    assert_eq!((supervisor.clean_up(false).await.unwrap().len(), archives(&world)), (0, 4));
    assert_eq!(world.history().last().unwrap(), "cleanup retention");
    // The source is read again from its start.
    world.chat(|chat| chat.generations[3].truncate(3));
    world.scan().await;
    assert_eq!(tally(&supervisor), (11, 9094));

    world.settings.retention.archive_days = 7;
    world.settings.retention.history_days = 7;
    world.builder().build().unwrap().clean_up(false).await.unwrap();
    assert_eq!(
        archives(&world),
        2,
        "the one that the handoff names stays, and so does what is not ours"
    );
    assert_eq!(world.history(), ["cleanup retention"; 2]);
}

#[tokio::test]
async fn a_trial_records_each_verdict_once_and_leaves_all_to_be_done() {
    let mut world = World::new();
    world.settings.poll_interval = Duration::from_secs(1);
    world.bloat("Hello");
    for _ in 0..2 {
        let trial = world.builder().build().unwrap();
        let recorded = async {
            while world.history().is_empty() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        };
        trial.trial(recorded).await.unwrap();
        assert_eq!(
            (trial.condition().unwrap().since_scan, world.seen().generations.len()),
            (None, 1)
        );
    }
    world.scan().await;
    assert_eq!(world.history(), ["would-rotate tokens", "rotate tokens"]);
}
