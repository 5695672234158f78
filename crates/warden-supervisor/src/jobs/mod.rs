//! Runs periodic jobs. Each job has a lock, a deadline and a recorded result.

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

use crate::alerts::{Alerts, texts};
use crate::base::{Base, Subject};

pub use self::timing::Timing;

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

/// A job together with all that it needs to run.
#[async_trait]
pub trait Runnable: Send + Sync {
    fn plan(&self) -> Plan;

    async fn run(&self) -> Result<String>;

    /// Whether a run was interrupted and can be resumed.
    fn is_unfinished(&self) -> bool;
}

/// When and for how long a [`Job`](crate::Job) runs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Plan {
    /// The job's name.
    pub name: String,
    /// When the job runs.
    pub timing: Timing,
    /// How long one run may take.
    pub deadline: Duration,
    /// Whether the job runs only after the user has enabled it, because it spends quota or changes
    /// something that is not ours.
    pub needs_consent: bool,
}

impl Plan {
    /// Creates the plan of a job that needs no consent.
    pub fn new(name: &str, timing: Timing, deadline: Duration) -> Self {
        Self { name: name.to_owned(), timing, deadline, needs_consent: false }
    }
}

/// One run of a job.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct JobRun {
    /// When the run began.
    pub started: Timestamp,
    /// When the run ended. It is `None` while the job is running, and if its process died.
    pub ended: Option<Timestamp>,
    /// Whether the run failed.
    pub failed: bool,
    /// The run's result or error message, as one line.
    pub result: String,
}

/// The status of a job: its plan, its last run and its next run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobReport {
    /// The job's name and schedule.
    pub plan: Plan,
    /// The job's last run, if it has ever run.
    pub last: Option<JobRun>,
    /// When the job is next due, or `None` if it is not enabled.
    pub next: Option<Timestamp>,
}

/// Runs the periodic jobs when they are due.
#[derive(Clone)]
pub struct Jobs {
    pub base: Arc<Base>,
    pub alerts: Arc<Alerts>,
}

impl Jobs {
    /// Reports the status of each of `jobs`. It changes nothing.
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
        // A last run that is in the future means that the clock was set back, so ignore it.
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

    /// Runs `work` as the job in `plan`, with that job's lock and deadline, and records the result.
    /// Returns `None` if the job is already running.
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
        // Record the start first, so that a job that crashes the process is not run again at every
        // startup.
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

    /// Runs the jobs that are due concurrently, and waits for them to finish.
    pub async fn run_due(&self, jobs: &[Arc<dyn Runnable>]) -> Result<()> {
        let mut tasks = JoinSet::new();
        self.start_due_jobs(jobs, &mut tasks)?;
        tasks.join_all().await;
        Ok(())
    }

    /// The daemon's scheduler loop, which starts each job when it is due. It waits while `may_run`
    /// is false.
    pub async fn keep_scheduling(
        self,
        jobs: Vec<Arc<dyn Runnable>>,
        mut may_run: tokio::sync::watch::Receiver<bool>,
    ) {
        let mut tasks = JoinSet::new();
        let poll = self.base.settings().poll_interval;
        // Let the daemon's first pass and first metering start before any job.
        tokio::time::sleep(Duration::from_secs(2)).await;
        loop {
            while let Some(ended) = tasks.try_join_next() {
                ended.unwrap_or_else(|panic| tracing::error!("ERROR {panic}"));
            }
            if may_run.wait_for(|may_run| *may_run).await.is_err() {
                return;
            }
            // A store error is ignored here, because the passes report it. The wait is capped at
            // the poll interval, because timers stop while the machine sleeps.
            let soonest = self.start_due_jobs(&jobs, &mut tasks).ok().flatten();
            let wait = soonest.map_or(poll, |at| between(self.base.now(), at).min(poll));
            tokio::time::sleep(wait.max(Duration::from_secs(1))).await;
        }
    }

    /// Starts the jobs that are due. Returns the earliest time at which any job is due.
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
        let text = texts::job_failed(name, &error).to_string();
        if self.alerts.alarm_within(DAY, "fault", Subject::Fleet, name, &text).is_err() {
            tracing::error!("ERROR {}", redact(&text));
        }
    }
}
