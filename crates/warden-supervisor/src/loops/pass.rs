//! One pass: survey the chats, then act on the verdicts.

use std::sync::Arc;

use tokio::task::JoinSet;
use warden_core::{Result, Runtime, RuntimeId, SessionKey, Timestamp};

use super::Loops;
use crate::base::{Chat, Deed, keys};
use crate::polling::{BackgroundTasks, OVERDUE};
use crate::rotator::Outcome;
use crate::surveyor::{Scope, Survey};

/// The most tasks in flight before a pass stops acting on further chats, which then wait for the
/// next pass. Each task holds a lock and may hold a connection.
const MAX_TASKS: usize = 64;

/// One chat that a scan acted on, and the outcome.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Taken {
    /// The chat's runtime.
    pub runtime: RuntimeId,
    /// The chat's key.
    pub session: SessionKey,
    /// The result of acting on the chat.
    pub outcome: Outcome,
}

/// What one scan found and did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Scan {
    /// The chats and verdicts, before anything was done.
    pub survey: Survey,
    /// The chats that were acted on, each with its outcome.
    pub taken: Vec<Taken>,
    /// Runtimes that were left to another warden, which holds their lock.
    pub left_to_others: Vec<RuntimeId>,
}

/// The tasks that a pass has started. Only a task that acts on a chat returns `Some`.
pub type Tasks = JoinSet<Option<Taken>>;

impl Loops {
    /// Makes one pass, and waits for the work that it starts. Implements `Supervisor::scan`.
    pub async fn scan(&self) -> Result<Scan> {
        self.base.ensure_may_act()?;
        let mut scan = Scan::default();
        let mut tasks = Tasks::new();
        let mut runtimes = Vec::new();
        let mut locks = Vec::new();
        for runtime in self.base.runtimes() {
            match self.base.lock_home(runtime) {
                Ok(Some(lock)) => {
                    runtimes.push(runtime.clone());
                    locks.push(lock);
                }
                Ok(None) => scan.left_to_others.push(runtime.id().clone()),
                Err(error) => scan.survey.problems.push(warden_core::Problem::new(None, &error)),
            }
        }
        if !runtimes.is_empty() {
            self.gateways.follow_outages(&runtimes).await?;
            let mut unlockable = std::mem::replace(
                &mut scan.survey,
                self.pass(&runtimes, Scope::All, &mut BackgroundTasks::new(OVERDUE), &mut tasks)
                    .await?,
            );
            scan.survey.problems.append(&mut unlockable.problems);
            // Release the runtimes' locks. Each chat being acted on has its own lock, and a slow
            // model must not hold up the next scan.
            drop(locks);
            scan.taken = tasks.join_all().await.into_iter().flatten().collect();
            let guarded = self.budgets.enforce(runtimes, None).await;
            scan.survey
                .problems
                .extend(guarded.err().map(|error| warden_core::Problem::new(None, &error)));
            self.flush_all().await?;
        }
        Ok(scan)
    }

    /// Rotates one chat at a person's request, unless a gate holds it back. Implements
    /// `Supervisor::rotate`.
    pub async fn rotate(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        why: &str,
    ) -> Result<Outcome> {
        self.base.ensure_may_act()?;
        let chat = self.base.chat(runtime, session)?;
        self.base.note_the_time(None)?;
        let outcome = self
            .rotator
            .act(
                &chat,
                self.base.lock_chat_soon(&chat).await?,
                Some(if why.is_empty() { "manual" } else { why }.to_owned()),
            )
            .await?;
        self.budgets.relay_kept(runtime).await?;
        self.flush_all().await.map(|()| outcome)
    }

    /// Surveys `runtimes`, whose locks the caller holds, and starts what the verdicts call for.
    pub(super) async fn pass(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        scope: Scope,
        slow: &mut BackgroundTasks<Survey>,
        tasks: &mut Tasks,
    ) -> Result<Survey> {
        let last = self.base.store().value::<Timestamp>(keys::LAST_SCAN)?;
        let now = self.base.now();
        self.base.note_the_time(Some(keys::LAST_SCAN))?;
        if last.is_none_or(|last| last.as_second() / 3600 != now.as_second() / 3600) {
            let trusted = self.base.past(now)?.trusted(now);
            self.base.store().note(|changes| changes.forget_closed(trusted))?;
        }
        let mut survey = self.surveyor.survey_of(runtimes, scope, slow).await?;
        // A one-off scan has no next pass to see the results of its probes, so it probes now and
        // surveys again.
        if scope == Scope::All && survey.reviews.iter().any(|review| !review.probes.is_empty()) {
            for review in &survey.reviews {
                if let Err(fault) = self.incidents.probe(&review.runtime, &review.probes).await {
                    self.alerts.report_fault(None, &fault)?;
                }
            }
            survey = self.surveyor.survey_of(runtimes, scope, slow).await?;
        }
        for review in &survey.reviews {
            self.incidents.adopt_review(review)?;
            if !review.probes.is_empty() {
                let this = self.clone();
                let review = review.clone();
                tasks.spawn(async move {
                    let fault =
                        this.incidents.probe(&review.runtime, &review.probes).await.err()?;
                    this.alerts.report_fault(None, &fault).ok().and(None)
                });
            }
        }
        self.base.store().note(|changes| {
            changes.set_value(keys::BREAKER_TRIPPED, &survey.breaker.map(|_| now))
        })?;
        self.alert_about_fleet(&survey)?;
        for runtime in runtimes {
            let this = self.clone();
            let runtime = runtime.clone();
            tasks.spawn(async move {
                let unshared = this.memory.unshare_once(&runtime).await;
                let tidied = async { runtime.control()?.tidy_up().await.err() };
                let fault = tidied.await.or(unshared.err())?;
                this.alerts
                    .report_fault(None, &fault)
                    .unwrap_or_else(|_| tracing::error!("ERROR {fault}"));
                None
            });
        }
        let to_maintain = self.act_on(&survey, tasks)?;
        self.surveyor.note_idle_runtimes(&survey, |chat, report, pass| {
            self.maintenance.needs_maintenance(chat, report, pass)
        })?;
        let this = self.clone();
        tasks.spawn(async move {
            // Skip this round if too many are running, because on a busy machine they would pile
            // up. The next pass finds the same chats.
            let _round = this.maintenance_rounds.try_acquire().ok()?;
            this.maintenance.maintain_all(to_maintain).await;
            None
        });
        Ok(survey)
    }

    /// Raises each chat's alerts, and starts a task for each chat that is due or has an open
    /// rotation. Returns those of the other chats that need maintenance.
    pub(super) fn act_on(&self, survey: &Survey, tasks: &mut Tasks) -> Result<Vec<Chat>> {
        let pass = self.base.pass_context()?;
        let open = self.base.store().open_rotations()?;
        let mut to_maintain = Vec::new();
        for report in &survey.chats {
            let Ok(chat) = self.base.chat(&report.runtime, &report.state.key) else { continue };
            if let Err(error) = self.alert_about_chat(&chat, report) {
                self.alerts.report_chat_fault(&chat, &error);
            }
            let is_due = Deed::of(&report.decision.verdict).is_some();
            let is_open = !open.is_empty() && open.contains(&chat.id.name());
            if !is_due && !is_open {
                to_maintain.extend(
                    self.maintenance.needs_maintenance(&chat, report, &pass).then_some(chat),
                );
            } else if tasks.len() < MAX_TASKS {
                self.start_acting(chat, is_open, tasks)?;
            }
        }
        Ok(to_maintain)
    }

    /// Starts a task that acts on `chat`, unless the chat is locked. An error becomes that chat's
    /// outcome, and does not hold up the other chats.
    fn start_acting(&self, chat: Chat, is_open: bool, tasks: &mut Tasks) -> Result<()> {
        let Some(lock) = self.base.try_lock_chat(&chat).transpose() else { return Ok(()) };
        if !is_open && lock.is_ok() {
            self.base
                .store()
                .note(|changes| changes.set_value(keys::LAST_ACTION, &self.base.now()))?;
        }
        let this = self.clone();
        tasks.spawn(async move {
            let outcome = async { this.rotator.act(&chat, lock?, None).await }.await;
            let outcome = outcome
                .inspect_err(|error| this.alerts.report_chat_fault(&chat, error))
                .unwrap_or_else(Outcome::Failed);
            if let Err(error) = this.wakes.flush().await {
                this.alerts.report_chat_fault(&chat, &error);
            }
            Some(Taken { runtime: chat.id.runtime, session: chat.id.key, outcome })
        });
        Ok(())
    }

    /// Maintains the chats that are due for it, and returns how many those are. Implements
    /// `Supervisor::sync`.
    pub async fn sync(&self) -> Result<usize> {
        self.base.ensure_may_act()?;
        let survey = self.surveyor.survey().await?;
        let pass = self.base.pass_context()?;
        let due = survey.chats.iter().filter_map(|report| {
            let chat = self.base.chat(&report.runtime, &report.state.key).ok()?;
            self.maintenance.needs_maintenance(&chat, report, &pass).then_some(chat)
        });
        let due: Vec<_> = due.collect();
        let count = due.len();
        self.maintenance.maintain_all(due).await;
        self.pages.flush().await.map(|()| count)
    }
}
