//! Periodic work, each piece with a lock, a deadline and a recorded result.

mod timing;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use warden_core::text::{one_line, safe_name};
use warden_core::time::{after, between, roughly};
use warden_core::{Error, ErrorKind, Result, Timestamp, async_trait};
use warden_extract::redact;

pub use self::timing::Timing;
use crate::alerts::Alerts;
use crate::base::{Base, Subject};

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

/// A job together with all that it needs to run.
#[async_trait]
pub trait Runnable: Send + Sync {
    fn plan(&self) -> Plan;

    async fn run(&self) -> Result<String>;

    /// Whether a run was cut short and can be taken up.
    fn is_unfinished(&self) -> bool;
}

/// When and for how long a [`Job`](crate::Job) runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// Its name.
    pub name: String,
    /// Its times.
    pub timing: Timing,
    /// How long it may take.
    pub deadline: Duration,
    /// Whether it spends, or changes what is not ours, and so waits until it is enabled.
    pub needs_consent: bool,
}

impl Plan {
    /// A job that needs no consent.
    pub fn new(name: &str, timing: Timing, deadline: Duration) -> Self {
        Self { name: name.to_owned(), timing, deadline, needs_consent: false }
    }
}

/// One run of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobRun {
    /// When it began.
    pub started: Timestamp,
    /// When it ended. It is `None` while it runs, and if its process died.
    pub ended: Option<Timestamp>,
    /// Whether it failed.
    pub failed: bool,
    /// What came of it.
    pub result: String,
}

/// How a job stands.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobReport {
    /// Its name and its times.
    pub plan: Plan,
    /// Its last run.
    pub last: Option<JobRun>,
    /// When it is due, if it is enabled.
    pub next: Option<Timestamp>,
}

/// Runs the jobs at their times.
#[derive(Clone)]
pub struct Jobs {
    pub base: Arc<Base>,
    pub alerts: Arc<Alerts>,
}

impl Jobs {
    /// See `Supervisor::jobs`.
    pub fn reports(&self, jobs: &[Arc<dyn Runnable>]) -> Result<Vec<JobReport>> {
        jobs.iter().map(|job| self.report_on(&**job)).collect()
    }

    fn report_on(&self, job: &dyn Runnable) -> Result<JobReport> {
        let plan = job.plan();
        let settings = self.base.settings();
        let now = self.base.now();
        let last: Option<JobRun> = self.base.store().value(&format!("job {}", plan.name))?;
        let is_enabled = !settings.disabled_jobs.contains(&plan.name)
            && (!plan.needs_consent || settings.enabled_jobs.contains(&plan.name));
        // A run that lies ahead means that the clock was set back.
        let since = last.as_ref().map(|last| last.started).filter(|started| *started <= now);
        let next = match (since, plan.timing) {
            (None, Timing::Every(_)) => Some(now),
            (Some(since), timing) => timing.next_after(since, self.base.time_zone()),
            (None, timing) => {
                timing.next_after(self.base.pass_context()?.watching_since, self.base.time_zone())
            }
        };
        let again = since.filter(|_| is_enabled && job.is_unfinished()).map(|at| after(at, HOUR));
        let next = next.into_iter().chain(again).min();
        Ok(JobReport { plan, last, next: next.filter(|_| is_enabled) })
    }

    /// See `Supervisor::perform`.
    pub async fn perform<T: Display>(
        &self,
        plan: &Plan,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        self.base.ensure_may_act()?;
        let Some(_alone) = self.base.lock(format!("job-{}", safe_name(&plan.name))).try_take()?
        else {
            return Ok(None);
        };
        let store_key = format!("job {}", plan.name);
        let mut run =
            JobRun { started: self.base.now(), ended: None, failed: false, result: String::new() };
        // Noted first, so that a job which takes the process down is not run at every start.
        self.base.store().note(|changes| changes.set_value(&store_key, &run))?;
        let late = |_| {
            let cause = format!("it did not finish within {}", roughly(plan.deadline));
            Err(Error::new(ErrorKind::Timeout, cause))
        };
        let outcome = tokio::time::timeout(plan.deadline, work).await.unwrap_or_else(late);
        let said = outcome.as_ref().map_or_else(ToString::to_string, ToString::to_string);
        run.ended = Some(self.base.now());
        run.failed = outcome.is_err();
        run.result = one_line(&redact(&said), 500);
        self.base.store().note(|changes| changes.set_value(&store_key, &run))?;
        outcome.map(Some)
    }

    /// See `Supervisor::run_due_jobs`.
    pub async fn run_due(&self, jobs: &[Arc<dyn Runnable>]) -> Result<()> {
        let mut tasks = JoinSet::new();
        self.start_due_jobs(jobs, &mut tasks)?;
        tasks.join_all().await;
        Ok(())
    }

    pub async fn keep_scheduling(
        self,
        jobs: Vec<Arc<dyn Runnable>>,
        mut may_run: tokio::sync::watch::Receiver<bool>,
    ) {
        let mut tasks = JoinSet::new();
        let poll = self.base.settings().poll_interval;
        // The first pass and the first metering come first.
        tokio::time::sleep(Duration::from_secs(2)).await;
        loop {
            while let Some(ended) = tasks.try_join_next() {
                ended.unwrap_or_else(|panic| tracing::error!("ERROR {panic}"));
            }
            if may_run.wait_for(|may_run| *may_run).await.is_err() {
                return;
            }
            // The passes report a fault of the store. A timer stands still while the machine sleeps.
            let soonest = self.start_due_jobs(&jobs, &mut tasks).ok().flatten();
            let wait = soonest.map_or(poll, |at| between(self.base.now(), at).min(poll));
            tokio::time::sleep(wait.max(Duration::from_secs(1))).await;
        }
    }

    /// Returns when the next one is due.
    fn start_due_jobs(
        &self,
        jobs: &[Arc<dyn Runnable>],
        tasks: &mut JoinSet<()>,
    ) -> Result<Option<Timestamp>> {
        let mut times = Vec::new();
        for job in jobs {
            let JobReport { plan, next, .. } = self.report_on(&**job)?;
            let now = self.base.now();
            times.extend(next);
            if next.is_some_and(|next| next <= now) {
                tasks.spawn(self.clone().run_and_report(job.clone(), plan));
            }
        }
        Ok(times.into_iter().min())
    }

    async fn run_and_report(self, job: Arc<dyn Runnable>, plan: Plan) {
        let Err(error) = self.perform(&plan, job.run()).await else { return };
        let name = &plan.name;
        let text = format!(
            "The job {name} failed: {}. It runs again at its next time; to try it now, run \
             `session-warden {name}`.",
            error.to_string().trim_end_matches('.')
        );
        if self.alerts.alarm_within(DAY, "fault", Subject::Fleet, name, &text).is_err() {
            tracing::error!("ERROR {}", redact(&text));
        }
    }
}
