//! Our own calls to a model, each with a deadline, metered, and capped for the day.

use std::time::Duration;

use warden_core::time::roughly;
use warden_core::{Cause, Error, ErrorKind, Model, Question, Result};
use warden_extract::redact_answer;

use crate::Supervisor;

/// The calls whose subject starts so have a cap of their own.
pub const OF_JOBS: &str = "job ";
/// So have these.
pub const OF_PROBES: &str = "probe ";

fn capped(cap: u64) -> Error {
    Error::new(ErrorKind::Busy, format!("the {cap} model calls a day of job_daily_cap are used up"))
}

impl Supervisor {
    /// Whether it has a model to ask.
    pub fn has_model(&self) -> bool {
        self.0.parts.model.is_some()
    }

    /// Whether its model may be shown a chat that ran on `provider`.
    pub fn model_may_read(&self, provider: Option<&str>) -> bool {
        self.0.parts.model.as_ref().is_some_and(|model| model.may_read(provider))
    }

    pub(crate) fn plan_is_spent(&self) -> bool {
        let walls = self.settings().model_is_on_plan.then(|| self.walls_at_hand());
        // Which account the login is, is not known. One with room may be it.
        walls.is_some_and(|walls| !walls.is_empty() && walls.iter().all(Option::is_some))
    }

    /// The model's answer with its secrets masked, or `None` if the day's calls are used up. The
    /// call is metered under `subject`.
    pub async fn ask(&self, subject: &str, question: &Question) -> Result<Option<String>> {
        self.ask_of(self.model()?, subject, question).await
    }

    pub(crate) async fn ask_of(
        &self,
        model: &dyn Model,
        subject: &str,
        question: &Question,
    ) -> Result<Option<String>> {
        let (_turn, settings) = (self.0.model_calls.acquire().await, self.settings());
        self.call(model, subject, question, settings.summary_daily_cap, settings.summary_timeout)
            .await
    }

    fn model(&self) -> Result<&dyn Model> {
        let missing = || Error::new(ErrorKind::NotFound, "no model is at hand");
        self.0.parts.model.as_deref().ok_or_else(missing)
    }

    /// Like [`ask`](Self::ask) for a `job`, from the jobs' own allowance. It fails as [`Busy`](ErrorKind::Busy) if
    /// asking on is of no use for now: at the cap, near the plan's wall, at a rate limit or in an outage.
    pub async fn ask_for_job(
        &self,
        job: &str,
        question: &Question,
        deadline: Duration,
    ) -> Result<String> {
        let (_turn, cap) = (self.0.job_calls.acquire().await, self.settings().job_daily_cap);
        self.ensure_jobs_may_ask()?;
        match self.call(self.model()?, &format!("{OF_JOBS}{job}"), question, cap, deadline).await {
            Ok(answer) => answer.ok_or_else(|| capped(cap)),
            Err(error)
                if error.kind() != ErrorKind::Timeout
                    && Cause::classify(None, &error.to_string()).is_outside() =>
            {
                Err(Error::new(ErrorKind::Busy, error))
            }
            Err(error) => Err(error),
        }
    }

    /// Fails as [`Busy`](ErrorKind::Busy) at the jobs' cap, or near the plan's wall.
    #[doc(hidden)]
    pub fn ensure_jobs_may_ask(&self) -> Result<()> {
        let cap = self.settings().job_daily_cap;
        match self.store().model_calls(OF_JOBS, self.now())? {
            _ if self.plan_is_spent() => {
                Err(Error::new(ErrorKind::Busy, "the plan's quota is nearly used up"))
            }
            made if made >= cap => Err(capped(cap)),
            _ => Ok(()),
        }
    }

    async fn call(
        &self,
        model: &dyn Model,
        subject: &str,
        question: &Question,
        cap: u64,
        deadline: Duration,
    ) -> Result<Option<String>> {
        let now = self.now();
        let Some(call) =
            self.store().commit(|changes| changes.start_model_call(subject, cap, now))?
        else {
            return Ok(None);
        };
        let late =
            |_| Error::new(ErrorKind::Timeout, format!("no answer within {}", roughly(deadline)));
        let answer = tokio::time::timeout(deadline, model.ask(question)).await.map_err(late)?;
        if answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unsupported) {
            self.store().note(|changes| changes.forget_model_call(call))?;
        }
        let answer = answer?;
        self.store().note(|changes| changes.meter_model_call(call, &answer.usage))?;
        Ok(Some(redact_answer(&answer.text)))
    }
}
