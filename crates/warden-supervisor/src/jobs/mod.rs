//! Periodic work, each piece with a lock, a deadline and a recorded result.

mod timing;

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
pub use timing::Timing;
use tokio::task::JoinSet;
use warden_core::text::{one_line, safe_name};
use warden_core::time::{after, between, roughly};
use warden_core::{Error, ErrorKind, Result, Timestamp, async_trait};
use warden_extract::redact;

use crate::Supervisor;
use crate::chat::Subject;

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86_400);

/// Work that [`Supervisor::run`] does at its times. One that was missed is made up for once.
#[async_trait]
pub trait Job: Send + Sync {
    /// Its name and its times.
    fn plan(&self) -> Plan;

    /// Does it once, and says in a line what came of it. The future is dropped at the deadline.
    async fn run(&self, supervisor: &Supervisor) -> Result<String>;

    /// Whether a run was cut short and can be taken up. It is then due an hour after it last began.
    fn is_unfinished(&self, _supervisor: &Supervisor) -> bool {
        false
    }
}

/// When and for how long a [`Job`] runs.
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

impl Supervisor {
    /// How each job stands. It changes nothing.
    pub fn jobs(&self) -> Result<Vec<JobReport>> {
        self.0.parts.jobs.iter().map(|job| self.report_on(&**job)).collect()
    }

    fn report_on(&self, job: &dyn Job) -> Result<JobReport> {
        let (plan, settings, now) = (job.plan(), self.settings(), self.now());
        let last: Option<JobRun> = self.store().fact(&format!("job {}", plan.name))?;
        let is_enabled = !settings.disabled_jobs.contains(&plan.name)
            && (!plan.needs_consent || settings.enabled_jobs.contains(&plan.name));
        // A run that lies ahead means that the clock was set back.
        let since = last.as_ref().map(|last| last.started).filter(|started| *started <= now);
        let next = match (since, plan.timing) {
            (None, Timing::Every(_)) => Some(now),
            (Some(since), timing) => timing.next_after(since, &self.0.parts.zone),
            (None, timing) => {
                timing.next_after(self.circumstances()?.watching_since, &self.0.parts.zone)
            }
        };
        let again =
            since.filter(|_| is_enabled && job.is_unfinished(self)).map(|at| after(at, HOUR));
        let next = next.into_iter().chain(again).min();
        Ok(JobReport { plan, last, next: next.filter(|_| is_enabled) })
    }

    /// Does `work` as a run of the job in `plan`. Returns `None` if that job is running already.
    #[doc(hidden)]
    pub async fn perform<T: Display>(
        &self,
        plan: &Plan,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        self.ensure_may_act()?;
        let Some(_alone) = self.own_latch(format!("job-{}", safe_name(&plan.name))).try_take()?
        else {
            return Ok(None);
        };
        let fact = format!("job {}", plan.name);
        let mut run =
            JobRun { started: self.now(), ended: None, failed: false, result: String::new() };
        // Noted first, so that a job which takes the process down is not run at every start.
        self.store().note(|changes| changes.set_fact(&fact, &run))?;
        let late = |_| {
            let cause = format!("it did not finish within {}", roughly(plan.deadline));
            Err(Error::new(ErrorKind::Timeout, cause))
        };
        let outcome = tokio::time::timeout(plan.deadline, work).await.unwrap_or_else(late);
        let said = outcome.as_ref().map_or_else(ToString::to_string, ToString::to_string);
        (run.ended, run.failed) = (Some(self.now()), outcome.is_err());
        run.result = one_line(&redact(&said), 500);
        self.store().note(|changes| changes.set_fact(&fact, &run))?;
        outcome.map(Some)
    }

    /// Runs the jobs that are due, side by side, and waits for them.
    pub async fn run_due_jobs(&self) -> Result<()> {
        let mut tasks = JoinSet::new();
        self.start_due_jobs(&mut tasks)?;
        tasks.join_all().await;
        Ok(())
    }

    pub(crate) async fn keep_scheduling(self, mut may_run: tokio::sync::watch::Receiver<bool>) {
        let (mut tasks, poll) = (JoinSet::new(), self.settings().poll_interval);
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
            let soonest = self.start_due_jobs(&mut tasks).ok().flatten();
            let wait = soonest.map_or(poll, |at| between(self.now(), at).min(poll));
            tokio::time::sleep(wait.max(Duration::from_secs(1))).await;
        }
    }

    /// Returns when the next one is due.
    fn start_due_jobs(&self, tasks: &mut JoinSet<()>) -> Result<Option<Timestamp>> {
        let mut times = Vec::new();
        for job in &self.0.parts.jobs {
            let (JobReport { plan, next, .. }, now) = (self.report_on(&**job)?, self.now());
            times.extend(next);
            if next.is_some_and(|next| next <= now) {
                tasks.spawn(self.clone().run_and_report(job.clone(), plan));
            }
        }
        Ok(times.into_iter().min())
    }

    async fn run_and_report(self, job: Arc<dyn Job>, plan: Plan) {
        let Err(error) = self.perform(&plan, job.run(&self)).await else { return };
        let name = &plan.name;
        let text = format!(
            "The job {name} failed: {}. It runs again at its next time; to try it now, run \
             `session-warden {name}`.",
            error.to_string().trim_end_matches('.')
        );
        if self.alarm_within(DAY, "fault", Subject::Fleet, name, &text).is_err() {
            tracing::error!("ERROR {}", redact(&text));
        }
    }
}
