//! Looking at every chat and deciding, without acting.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use warden_core::policy::{self, Decision, Fill, Gate, Health, Level, Reason, Verdict};
use warden_core::time::{after, between};
use warden_core::{
    Activity, ErrorKind, History, Problem, Result, Runtime, RuntimeId, SessionKey, SessionState,
    Source, Sources, Timestamp, Vitals,
};
use warden_host::{blocking, on_every_core};

use crate::census::Census;
use crate::chat::{Chat, ChatId, Lineage};
use crate::incidents::{Failed, Review};
use crate::judge::Circumstances;
use crate::slow::{OVERDUE, Slow};
use crate::{Pause, Subagent, Supervisor};

/// The names of the facts in the store.
pub mod fact {
    pub const WATCHING_SINCE: &str = "watching_since";
    pub const LAST_SCAN: &str = "last_scan";
    pub const LAST_REAP: &str = "last_reap";
    pub const BREAKER_TRIPPED: &str = "breaker_tripped";
    pub const ALERTS_SENT: &str = "alerts_sent";
    pub const LAST_ROTATION: &str = "last_rotation";
    pub const LAST_ACTION: &str = "last_action";
    pub const PAUSES: &str = "pauses";
    pub const ALARMS: &str = "alarms";
    pub const ENFORCED: &str = "enforced";
    pub const OTHER_HOSTS: &str = "other_hosts";
    pub const METER_WATCH: &str = "meter_watch";
    pub const LAST_DIGEST: &str = "last_digest";
    pub const SLEEPS: &str = "sleeps";
    pub const CLOCKS: &str = "clocks";
    pub const UNLISTED: &str = "unlisted";

    pub fn last_wake(chat: &str) -> String {
        format!("last_wake {chat}")
    }
}

/// Every chat, with what should be done about it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Survey {
    /// The supervised chats.
    pub chats: Vec<ChatReport>,
    /// How many of them each agent has.
    pub chat_counts: BTreeMap<String, usize>,
    /// What could not be read.
    pub problems: Vec<Problem>,
    /// Agents that have chats and that their runtime's roster does not hold.
    pub undeclared: BTreeSet<String>,
    /// When each of those agents was last active.
    pub undeclared_activity: BTreeMap<String, Timestamp>,
    /// When a supervisor last acted on this state folder's behalf.
    pub last_scan: Option<Timestamp>,
    /// When it last rotated a chat.
    pub last_rotation: Option<Timestamp>,
    /// How many chats are due, if that is so many that the breaker has tripped.
    pub breaker: Option<usize>,
    /// The agents that are paused.
    pub pauses: Vec<Pause>,
    /// Why a runtime that has an agent which is paused, or may be, cannot refuse its turns.
    pub cannot_refuse: BTreeMap<RuntimeId, String>,
    /// What the fleet's other hosts have spent, if the plan's budgets count that.
    pub other_hosts: Option<crate::OtherHosts>,
    /// The stamps of the runtimes that were read whole and without a problem.
    pub(crate) stamps: Vec<(RuntimeId, u64, Arc<Census>)>,
    /// When the first of the runtimes that were passed over is due.
    rests_until: Option<Timestamp>,
    /// What the failures of each runtime have in common.
    pub(crate) reviews: Vec<Review>,
    /// How many chats there are, also outside the survey's scope.
    fleet: usize,
}

impl Survey {
    /// When a verdict may change by the passing of time alone.
    pub(crate) fn look_again(&self) -> Option<Timestamp> {
        self.chats.iter().filter_map(|chat| chat.decision.look_again).chain(self.rests_until).min()
    }

    fn look_again_by(&mut self, at: Option<Timestamp>) {
        self.rests_until = self.rests_until.into_iter().chain(at).min();
    }

    /// Adds the survey of one runtime.
    fn add(&mut self, mut part: Self) {
        if self.chats.is_empty() {
            self.chats = part.chats;
        } else {
            self.chats.append(&mut part.chats);
        }
        for (agent, count) in part.chat_counts {
            *self.chat_counts.entry(agent).or_default() += count;
        }
        self.problems.append(&mut part.problems);
        self.undeclared.append(&mut part.undeclared);
        self.undeclared_activity.append(&mut part.undeclared_activity);
        self.stamps.append(&mut part.stamps);
        self.reviews.append(&mut part.reviews);
        self.fleet += part.fleet;
        self.look_again_by(part.rests_until);
    }
}

/// One chat of a [`Survey`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ChatReport {
    /// Its runtime.
    pub runtime: RuntimeId,
    /// What the runtime says about it.
    pub state: SessionState,
    /// What its history says.
    pub vitals: Vitals,
    /// Its context size.
    pub tokens: u64,
    /// Its number of prompts.
    pub turns: u64,
    /// Its number of compactions.
    pub compactions: u64,
    /// How it is doing.
    pub health: Health,
    /// How full its context is.
    pub fill: Fill,
    /// What that comes to.
    pub level: Level,
    /// What should be done.
    pub decision: Decision,
    /// Whether its history could be read. If not, nothing is done to it.
    pub readable: bool,
    /// The subagents that are at work for it; or itself, if it is one.
    pub subagents: Vec<Subagent>,
    pub(crate) lineage: Option<Lineage>,
    pub(crate) failed: Option<Failed>,
}

/// The chats that a survey looks at.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    All,
    /// All but those of the runtimes that [rest](crate::rest).
    Stirring,
    /// Those of them whose turn is running, or is being ended.
    Running,
}

impl Supervisor {
    /// Reads every chat and decides what should be done with it. It acts on nothing.
    pub async fn survey(&self) -> Result<Survey> {
        self.survey_of(self.runtimes(), Scope::All, &mut Slow::new(OVERDUE)).await
    }

    /// The same, but the chats are only counted of a runtime in which [`run`](Self::run) has found
    /// nothing to do, no problem and no subagent, and that has not changed since.
    #[doc(hidden)]
    pub async fn survey_changes(&self) -> Result<Survey> {
        let _turn = self.0.rests.surveying.lock().await;
        self.survey_of(self.runtimes(), Scope::Stirring, &mut Slow::new(OVERDUE)).await
    }

    /// The report on one chat. It acts on nothing.
    pub async fn report(&self, runtime: &RuntimeId, session: &SessionKey) -> Result<ChatReport> {
        self.chat(runtime, session)?.judge_afresh(None).await
    }

    pub(crate) async fn survey_of(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        scope: Scope,
        slow: &mut Slow<Survey>,
    ) -> Result<Survey> {
        let when = self.circumstances()?;
        let (last_scan, last_rotation) =
            (self.store().fact(fact::LAST_SCAN)?, self.store().fact(fact::LAST_ROTATION)?);
        let mut survey = Survey { last_scan, last_rotation, ..Survey::default() };
        for runtime in runtimes {
            let (this, own, when) = (self.clone(), runtime.clone(), when.clone());
            let work = async move {
                let mut part = Survey::default();
                if let Err(error) = this.survey_unless_resting(&own, scope, &when, &mut part).await
                {
                    part.problems.push(Problem::new(None, &error));
                }
                part
            };
            match slow.run(runtime.id(), work).await {
                Ok(part) => survey.add(part.unwrap_or_default()),
                Err(error) => survey.problems.push(Problem::new(None, &error)),
            }
        }
        survey.look_again_by(slow.wait().map(|wait| after(self.now(), wait)));
        survey.problems.retain(|problem| {
            problem.agent.as_ref().is_none_or(|agent| self.settings().covers(agent))
        });
        // The reaper sees too few chats to tell, and goes by the last pass.
        let tripped = (scope == Scope::Running)
            .then(|| self.store().fact(fact::BREAKER_TRIPPED))
            .transpose()?;
        let is_recent = |at: Timestamp| {
            at <= when.now && between(at, when.now) <= self.settings().poll_interval * 3
        };
        let holds = tripped.flatten().flatten().is_some_and(is_recent);
        self.apply_breaker(&mut survey, holds, when.now)?;
        survey.pauses = when.pauses;
        survey.cannot_refuse = self.unable_to_refuse(&survey);
        survey.other_hosts = self.other_hosts()?;
        Ok(survey)
    }

    /// Fills `survey`, which is empty, with the chats of one runtime.
    async fn survey_unless_resting(
        &self,
        runtime: &Arc<dyn Runtime>,
        scope: Scope,
        when: &Circumstances,
        survey: &mut Survey,
    ) -> Result<()> {
        let (this, own) = (self.clone(), runtime.clone());
        let stamp = match scope {
            Scope::All => None,
            _ => blocking(move || this.0.rests.stamp(&*own)).await,
        };
        if let Some(rest) = self.rest_of(runtime.id(), stamp)? {
            (survey.rests_until, survey.fleet) = (Some(rest.until), rest.census.fleet);
            rest.census.add_to(survey);
            return Ok(());
        }
        let census = self.survey_runtime(runtime, scope, when, survey).await?;
        survey.fleet = census.fleet;
        let stamp = stamp.filter(|_| survey.problems.is_empty());
        survey.stamps.extend(stamp.map(|stamp| (runtime.id().clone(), stamp, Arc::new(census))));
        Ok(())
    }

    /// The census takes in the chats outside `scope` too.
    async fn survey_runtime(
        &self,
        runtime: &Arc<dyn Runtime>,
        scope: Scope,
        when: &Circumstances,
        survey: &mut Survey,
    ) -> Result<Census> {
        let listing = runtime.list_sessions().await?;
        survey.problems.extend(listing.problems);
        let mut states = listing.sessions;
        states.retain(|state| self.settings().covers(&state.key.agent));
        let census = Census::of(&states);
        census.add_to(survey);
        states.retain(|state| state.declared);
        let only = (scope == Scope::Running).then(|| self.keep_running(runtime.id(), &mut states));
        let (history, only) = (runtime.history(), only.transpose()?);
        let listed = blocking(move || history.map(|history| sources(&*history, only)).transpose())
            .await?
            .unwrap_or_default();
        survey.problems.extend(listed.problems);
        let mut sources: HashMap<(SessionKey, String), Vec<Source>> = HashMap::new();
        for source in listed.sources {
            let own =
                sources.entry((source.session.clone(), source.generation.clone())).or_default();
            // Most chats have one or two, and a plain push makes room for four.
            own.reserve_exact(1);
            own.push(source);
        }

        let (supervisor, runtime, when) = (self.clone(), runtime.clone(), when.clone());
        let read_all = move || {
            let report = |state: SessionState| {
                let own = sources.get(&(state.key.clone(), state.mark.generation.clone()));
                let chat = Chat::new(&supervisor, &runtime, &state.key);
                let report = chat.report(state, own.map_or(&[], Vec::as_slice), &when);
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
            // Collecting reuses the results' memory, which is much of a daemon's peak.
            let mut chats: Vec<_> =
                on_every_core(states, report).into_iter().filter_map(take_report).collect();
            // The reaper sees too few chats to compare them.
            let review =
                (scope != Scope::Running).then(|| supervisor.review(&runtime, &mut chats, &when));
            (chats, problems, review.transpose())
        };
        let (chats, problems, review) = blocking(read_all).await;
        survey.chats = chats;
        survey.problems.extend(problems);
        survey.reviews.extend(review?.flatten());
        Ok(census)
    }

    fn keep_running(
        &self,
        runtime: &RuntimeId,
        states: &mut Vec<SessionState>,
    ) -> Result<Vec<SessionKey>> {
        let open = self.store().open_rotations()?;
        states.retain(|state| {
            let id = || ChatId { runtime: runtime.clone(), key: state.key.clone() };
            state.activity == Activity::Running || !open.is_empty() && open.contains(&id().name())
        });
        Ok(states.iter().map(|state| state.key.clone()).collect())
    }

    /// When too much is due at once, lets one chat through now and then, a broken one first.
    fn apply_breaker(&self, survey: &mut Survey, holds: bool, now: Timestamp) -> Result<()> {
        // The retries after an incident are all due at once by design, and replace no session.
        let is_due = |chat: &&mut ChatReport| matches!(&chat.decision.verdict, Verdict::Act(_, finding) if finding.reason != Reason::Outside);
        let mut due: Vec<_> = survey.chats.iter_mut().filter(is_due).collect();
        let tripped = policy::breaker_trips(due.len(), survey.fleet).then_some(due.len());
        if tripped.is_none() && !holds {
            return Ok(());
        }
        survey.breaker = tripped;
        let last: Option<Timestamp> = self.store().fact(fact::LAST_ACTION)?;
        let mut rested =
            last.is_none_or(|last| now < last || between(last, now) >= policy::BREAKER_PACE);
        due.sort_by_key(|chat| std::cmp::Reverse(chat.health));
        for chat in due {
            // A rotation that is stuck may not keep the one place.
            let id = ChatId { runtime: chat.runtime.clone(), key: chat.state.key.clone() };
            if let Verdict::Act(_, finding) = &chat.decision.verdict
                && self.store().open_rotation(&id)?.is_none()
                && !std::mem::take(&mut rested)
            {
                chat.decision.verdict = Verdict::Hold(Gate::Breaker, finding.clone());
            }
        }
        Ok(())
    }
}

/// The sources of all chats, or `only` of some.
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
