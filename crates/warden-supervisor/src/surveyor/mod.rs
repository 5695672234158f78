//! Reads every chat and gets a verdict on it, without acting.

mod census;
mod idle;
mod survey;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use warden_core::policy::{self, Gate, Reason, Verdict};
use warden_core::time::{after, between};
use warden_core::{
    Activity, ErrorKind, History, Problem, Result, Runtime, RuntimeId, SessionKey, SessionState,
    Source, Sources, Timestamp,
};
use warden_host::{blocking, on_every_core};

use self::census::Census;
use self::idle::IdleRuntime;
pub use self::survey::Survey;
use crate::base::{Base, ChatId, PassContext, keys};
use crate::budgets::{Budgets, may_pause};
use crate::incidents::Incidents;
use crate::judge::{ChatReport, Judge};
use crate::polling::{BackgroundTasks, OVERDUE, Polling};

/// The chats that a survey looks at.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    All,
    /// All chats except those of idle runtimes.
    Changed,
    /// Only the chats that have a running turn or an open rotation, in runtimes that are not idle.
    Running,
}

/// Gets a verdict on every chat. It acts on nothing.
#[derive(Clone)]
pub struct Surveyor {
    pub base: Arc<Base>,
    pub polling: Arc<Polling>,
    pub judge: Arc<Judge>,
    pub incidents: Arc<Incidents>,
    pub budgets: Arc<Budgets>,
    /// The runtimes that are skipped for as long as nothing changes in them.
    pub idle: Arc<Mutex<HashMap<RuntimeId, IdleRuntime>>>,
    /// Makes jobs survey one at a time, because concurrent surveys would raise the daemon's peak
    /// memory use.
    pub surveying: Arc<tokio::sync::Mutex<()>>,
}

impl Surveyor {
    fn unable_to_refuse(&self, survey: &Survey) -> BTreeMap<RuntimeId, String> {
        let settings = self.base.settings();
        let may_be_paused = |agent| may_pause(settings, settings.limits_of(agent));
        let chats = survey
            .chats
            .iter()
            .filter(|chat| !chat.state.personal && may_be_paused(&chat.state.key.agent));
        let mut runtimes: Vec<_> = chats
            .map(|chat| &chat.runtime)
            .chain(survey.pauses.iter().map(|pause| &pause.runtime))
            .collect();
        runtimes.sort();
        runtimes.dedup();
        runtimes
            .into_iter()
            .filter_map(|id| Some((id.clone(), self.budgets.cannot_refuse(id)?)))
            .collect()
    }

    /// Surveys every chat of every runtime. Implements `Supervisor::survey`.
    pub async fn survey(&self) -> Result<Survey> {
        self.survey_of(self.base.runtimes(), Scope::All, &mut BackgroundTasks::new(OVERDUE)).await
    }

    /// Surveys the chats of the runtimes that are not idle. Implements
    /// `Supervisor::survey_changes`.
    pub async fn survey_changes(&self) -> Result<Survey> {
        let _turn = self.surveying.lock().await;
        self.survey_of(self.base.runtimes(), Scope::Changed, &mut BackgroundTasks::new(OVERDUE))
            .await
    }

    pub async fn survey_of(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        scope: Scope,
        slow: &mut BackgroundTasks<Survey>,
    ) -> Result<Survey> {
        let pass = self.base.pass_context()?;
        let last_scan = self.base.store().value(keys::LAST_SCAN)?;
        let last_rotation = self.base.store().value(keys::LAST_ROTATION)?;
        let mut survey = Survey { last_scan, last_rotation, ..Survey::default() };
        for runtime in runtimes {
            let this = self.clone();
            let own = runtime.clone();
            let pass = pass.clone();
            let work = async move {
                let mut part = Survey::default();
                if let Err(error) = this.survey_unless_idle(&own, scope, &pass, &mut part).await {
                    part.problems.push(Problem::new(None, &error));
                }
                part
            };
            match slow.run(runtime.id(), work).await {
                Ok(part) => survey.add(part.unwrap_or_default()),
                Err(error) => survey.problems.push(Problem::new(None, &error)),
            }
        }
        survey.look_again_by(slow.wait().map(|wait| after(self.base.now(), wait)));
        survey.problems.retain(|problem| {
            problem.agent.as_ref().is_none_or(|agent| self.base.settings().covers(agent))
        });
        // The stall reaper sees too few chats to tell whether the breaker should trip, so it relies
        // on the last pass.
        let tripped = (scope == Scope::Running)
            .then(|| self.base.store().value(keys::BREAKER_TRIPPED))
            .transpose()?;
        let is_recent = |at: Timestamp| {
            at <= pass.now && between(at, pass.now) <= self.base.settings().poll_interval * 3
        };
        let holds = tripped.flatten().flatten().is_some_and(is_recent);
        self.apply_breaker(&mut survey, holds, pass.now)?;
        survey.pauses = pass.pauses;
        survey.cannot_refuse = self.unable_to_refuse(&survey);
        survey.other_hosts = self.budgets.other_hosts()?;
        Ok(survey)
    }

    /// Fills the empty `survey` with the chats of one runtime, or only with its cached counts if
    /// the runtime is idle.
    async fn survey_unless_idle(
        &self,
        runtime: &Arc<dyn Runtime>,
        scope: Scope,
        pass: &PassContext,
        survey: &mut Survey,
    ) -> Result<()> {
        let this = self.clone();
        let own = runtime.clone();
        let stamp = match scope {
            Scope::All => None,
            _ => blocking(move || this.polling.stamp(&*own)).await,
        };
        if let Some(idle) = self.idle_runtime(runtime.id(), stamp)? {
            survey.skipped_until = Some(idle.until);
            survey.fleet = idle.census.fleet;
            idle.census.add_to(survey);
            return Ok(());
        }
        let census = self.survey_runtime(runtime, scope, pass, survey).await?;
        survey.fleet = census.fleet;
        let stamp = stamp.filter(|_| survey.problems.is_empty());
        survey.stamps.extend(stamp.map(|stamp| (runtime.id().clone(), stamp, Arc::new(census))));
        Ok(())
    }

    /// Adds to `survey` a report on each chat of `runtime` that is in `scope`. Returns the
    /// runtime's census, which also counts the chats outside `scope`.
    async fn survey_runtime(
        &self,
        runtime: &Arc<dyn Runtime>,
        scope: Scope,
        pass: &PassContext,
        survey: &mut Survey,
    ) -> Result<Census> {
        let listing = runtime.list_sessions().await?;
        survey.problems.extend(listing.problems);
        let mut states = listing.sessions;
        states.retain(|state| self.base.settings().covers(&state.key.agent));
        let census = Census::of(&states);
        census.add_to(survey);
        states.retain(|state| state.declared);
        let only = (scope == Scope::Running).then(|| self.keep_running(runtime.id(), &mut states));
        let history = runtime.history();
        let only = only.transpose()?;
        let listed = blocking(move || history.map(|history| sources(&*history, only)).transpose())
            .await?
            .unwrap_or_default();
        survey.problems.extend(listed.problems);
        let mut sources: HashMap<(SessionKey, String), Vec<Source>> = HashMap::new();
        for source in listed.sources {
            let own =
                sources.entry((source.session.clone(), source.generation.clone())).or_default();
            // Most chats have one or two sources, and a plain `push` would allocate room for four.
            own.reserve_exact(1);
            own.push(source);
        }

        let this = self.clone();
        let runtime = runtime.clone();
        let pass = pass.clone();
        let read_all = move || {
            let report = |state: SessionState| {
                let own = sources.get(&(state.key.clone(), state.mark.generation.clone()));
                let chat = this.base.chat_in(&runtime, &state.key);
                let report =
                    this.judge.report_from(&chat, state, own.map_or(&[], Vec::as_slice), &pass);
                report.map_err(|error| Problem::new(Some(&chat.key().agent), &error))
            };
            let mut problems = Vec::new();
            let take_report = |result| match result {
                Ok((report, problem)) => {
                    problems.extend(problem);
                    Some(report)
                }
                Err(problem) => {
                    problems.push(problem);
                    None
                }
            };
            // Collecting in place reuses the results' allocation, which is much of the daemon's
            // peak memory use.
            let mut chats: Vec<_> =
                on_every_core(states, report).into_iter().filter_map(take_report).collect();
            // The stall reaper sees too few chats to compare their failures, so it skips the
            // incident review.
            let review = (scope != Scope::Running)
                .then(|| this.incidents.review(&runtime, &mut chats, &pass));
            (chats, problems, review.transpose())
        };
        let (chats, problems, review) = blocking(read_all).await;
        survey.chats = chats;
        survey.problems.extend(problems);
        survey.reviews.extend(review?.flatten());
        Ok(census)
    }

    /// Keeps only the chats in `states` that have a running turn or an open rotation, and returns
    /// their keys.
    fn keep_running(
        &self,
        runtime: &RuntimeId,
        states: &mut Vec<SessionState>,
    ) -> Result<Vec<SessionKey>> {
        let open = self.base.store().open_rotations()?;
        states.retain(|state| {
            let id = || ChatId { runtime: runtime.clone(), key: state.key.clone() };
            state.activity == Activity::Running || !open.is_empty() && open.contains(&id().name())
        });
        Ok(states.iter().map(|state| state.key.clone()).collect())
    }

    /// Applies the circuit breaker. If too many chats are due at once, or `holds` is set, it lets
    /// one chat through per `BREAKER_PACE`, the least healthy first, and holds back the rest.
    fn apply_breaker(&self, survey: &mut Survey, holds: bool, now: Timestamp) -> Result<()> {
        // Retries after an incident do not count. They are all due at once by design, and replace
        // no session.
        let is_due = |chat: &&mut ChatReport| match &chat.decision.verdict {
            Verdict::Act(_, finding) => finding.reason != Reason::Outside,
            _ => false,
        };
        let mut due: Vec<_> = survey.chats.iter_mut().filter(is_due).collect();
        let tripped = policy::breaker_trips(due.len(), survey.fleet).then_some(due.len());
        if tripped.is_none() && !holds {
            return Ok(());
        }
        survey.breaker = tripped;
        let last: Option<Timestamp> = self.base.store().value(keys::LAST_ACTION)?;
        let mut rested =
            last.is_none_or(|last| now < last || between(last, now) >= policy::BREAKER_PACE);
        due.sort_by_key(|chat| std::cmp::Reverse(chat.health));
        for chat in due {
            // Skip a chat that is already rotating, so that a stuck rotation cannot occupy the
            // single slot.
            let id = ChatId { runtime: chat.runtime.clone(), key: chat.state.key.clone() };
            if let Verdict::Act(_, finding) = &chat.decision.verdict
                && !self.base.store().is_rotating(&id)?
                && !std::mem::take(&mut rested)
            {
                chat.decision.verdict = Verdict::Hold(Gate::Breaker, finding.clone());
            }
        }
        Ok(())
    }
}

/// The sources of the chats in `only`, or of all chats if that is `None`.
fn sources(history: &dyn History, only: Option<Vec<SessionKey>>) -> Result<Sources> {
    let Some(chats) = only else { return history.sources() };
    let mut all = Sources::default();
    for chat in &chats {
        match history.sources_of(chat) {
            Ok(own) => all.sources.extend(own.sources),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    Ok(all)
}
