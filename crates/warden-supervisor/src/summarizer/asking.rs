//! Our own calls to a model. Each call has a deadline, is metered, and counts toward a daily cap.

use std::time::Duration;

use warden_core::time::roughly;
use warden_core::{Cause, Error, ErrorKind, Model, Question, Result};
use warden_extract::redact_answer;

use super::Summarizer;
use crate::base::store::JOB_SUBJECT_PREFIX;
use crate::quota::QuotaLog;

fn capped(cap: u64) -> Error {
    Error::new(ErrorKind::Busy, format!("the {cap} model calls a day of job_daily_cap are used up"))
}

impl Summarizer {
    /// Whether the supervisor has been given a model to ask.
    pub fn has_model(&self) -> bool {
        self.model.is_some()
    }

    /// Whether the supervisor's model may be shown a chat that ran on `provider`.
    pub fn model_may_read(&self, provider: Option<&str>) -> bool {
        self.model.as_ref().is_some_and(|model| model.may_read(provider))
    }

    /// Whether the supervisor's model uses the plan's quota, and that quota is nearly used up.
    pub(super) fn plan_is_spent(&self) -> bool {
        let walls =
            self.base.settings().model_is_on_plan.then(|| QuotaLog::near_limits(&self.base));
        // We do not know which account the model is logged in to. It may be any account that still
        // has quota, so all of them must be near their limits.
        walls.is_some_and(|walls| !walls.is_empty() && walls.iter().all(Option::is_some))
    }

    /// Asks the supervisor's model, and meters the call under `subject`. Returns the answer with
    /// its secrets masked, or `None` if the daily cap has been reached.
    pub async fn ask(&self, subject: &str, question: &Question) -> Result<Option<String>> {
        self.ask_of(self.model()?, subject, question).await
    }

    pub(super) async fn ask_of(
        &self,
        model: &dyn Model,
        subject: &str,
        question: &Question,
    ) -> Result<Option<String>> {
        let _turn = self.model_calls.acquire().await;
        let settings = self.base.settings();
        self.call(model, subject, question, settings.summary_daily_cap, settings.summary_timeout)
            .await
    }

    pub(super) fn model(&self) -> Result<&dyn Model> {
        let missing = || Error::new(ErrorKind::NotFound, "no model is available");
        self.model.as_deref().ok_or_else(missing)
    }

    /// Asks the supervisor's model on behalf of `job`, within the jobs' own daily cap. Fails as
    /// `Busy` if further calls are pointless for now: at the cap, near the plan's limit, at a rate
    /// limit or in an outage.
    pub async fn ask_for_job(
        &self,
        job: &str,
        question: &Question,
        deadline: Duration,
    ) -> Result<String> {
        let _turn = self.job_calls.acquire().await;
        let cap = self.base.settings().job_daily_cap;
        self.ensure_jobs_may_ask()?;
        match self
            .call(self.model()?, &format!("{JOB_SUBJECT_PREFIX}{job}"), question, cap, deadline)
            .await
        {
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

    /// Fails as `Busy` if the jobs have reached their daily cap, or the plan's quota is nearly used
    /// up.
    pub fn ensure_jobs_may_ask(&self) -> Result<()> {
        let cap = self.base.settings().job_daily_cap;
        match self.base.store().model_calls(JOB_SUBJECT_PREFIX, self.base.now())? {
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
        let now = self.base.now();
        let Some(call) =
            self.base.store().commit(|changes| changes.start_model_call(subject, cap, now))?
        else {
            return Ok(None);
        };
        let late =
            |_| Error::new(ErrorKind::Timeout, format!("no answer within {}", roughly(deadline)));
        let answer = tokio::time::timeout(deadline, model.ask(question)).await.map_err(late)?;
        if answer.as_ref().is_err_and(|error| error.kind() == ErrorKind::Unsupported) {
            self.base.store().note(|changes| changes.forget_model_call(call))?;
        }
        let answer = answer?;
        self.base.store().note(|changes| changes.meter_model_call(call, &answer.usage))?;
        Ok(Some(redact_answer(&answer.text)))
    }
}
