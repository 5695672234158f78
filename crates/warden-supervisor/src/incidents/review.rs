//! Reviews a runtime's failed chats together, to find the causes that they share. Nothing here acts
//! or writes.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use warden_core::policy::{Diagnosis, Reason, Verdict};
use warden_core::time::{after, apart, between};
use warden_core::{Activity, Cause, Models, Result, Runtime, RuntimeId, SessionKey, Timestamp};

use super::Incidents;
use super::news::News;
use super::probes::{AgentModel, ProbeOutcome, Probed};
use crate::base::{Incident, IncidentLog, PassContext, Settings};
use crate::judge::{ChatReport, Failed};

/// How long an incident is remembered after its all-clear, in case the all-clear was false.
const CLEARED_INCIDENT_RETENTION: Duration = Duration::from_hours(1);
/// The longest that a failed chat waits for an incident to end, and that an incident is retried on
/// a timer. It is longer than a weekly limit lasts.
const LONGEST_WAIT: Duration = Duration::from_hours(8 * 24);
/// How long after asking for a probe the next pass looks for its result.
const PROBE_RESULT_DELAY: Duration = Duration::from_secs(2);

/// The result of reviewing one runtime's failed chats: its incidents, the alerts to raise and the
/// probes to make.
#[derive(Clone, Debug)]
pub struct Review {
    pub runtime: RuntimeId,
    pub(super) incidents: IncidentLog,
    pub(super) news: Vec<News>,
    /// The models that are due for a probe, each with a chat that uses it.
    pub probes: Vec<(AgentModel, SessionKey)>,
    /// The earliest time at which this review could change even if nothing else happens.
    look_again: Option<Timestamp>,
}

/// A chat whose last turn failed for a cause that is not known to be its own session.
#[derive(Clone)]
struct Failing<'a> {
    report: &'a ChatReport,
    failed: &'a Failed,
    model: AgentModel,
}

impl Failing<'_> {
    fn key(&self) -> &SessionKey {
        &self.report.state.key
    }

    /// When the chat was rotated for this same error, if its new session has never answered.
    fn unhelpful_rotation_at(&self) -> Option<Timestamp> {
        let chat_record = self.report.chat_record.as_ref()?;
        let is_same = chat_record.generation == self.report.state.mark.generation
            && chat_record.rotated_for == Some(self.failed.failure.signature());
        chat_record
            .remedies
            .last_rotation
            .filter(|_| is_same && self.report.vitals.last_answer.is_none())
    }
}

/// The inputs of one runtime's review, and the `Review` that is being built from them.
struct Reviewer<'a> {
    chats: &'a [ChatReport],
    models: Option<&'a dyn Models>,
    /// The first model in each agent's chain, or `None` where that could not be looked up.
    first_models: HashMap<&'a str, Option<String>>,
    last_probes: Vec<Probed>,
    settings: &'a Settings,
    pass: &'a PassContext,
    review: Review,
}

impl<'a> Reviewer<'a> {
    /// Groups the failed chats by error signature and reviews each group. `before` holds the
    /// incidents from the previous review.
    fn run(mut self, before: IncidentLog) -> Review {
        let mut groups: BTreeMap<String, Vec<Failing<'a>>> =
            before.all.keys().map(|signature| (signature.clone(), Vec::new())).collect();
        for report in self.chats.iter().filter(|report| report.readable) {
            let Some(failed) = &report.failed else { continue };
            let signature = failed.failure.signature();
            let chat = Failing { report, failed, model: self.model_of(report) };
            let own =
                before.all.get(&signature).filter(|incident| incident.chats.contains(chat.key()));
            let is_undecided = report.decision.verdict.finding().is_some_and(|finding| {
                matches!(finding.reason, Reason::Outside | Reason::Unexplained | Reason::Failed)
            });
            match own.map(|incident| incident.cleared_at) {
                _ if failed.failure.cause == Cause::Session => {}
                _ if between(failed.at, self.pass.now) > LONGEST_WAIT => {}
                Some(Some(cleared_at)) if failed.at <= cleared_at => {
                    self.diagnose(&chat, Diagnosis::Passed)
                }
                Some(None) => groups.entry(signature).or_default().push(chat),
                _ if is_undecided => groups.entry(signature).or_default().push(chat),
                _ => {}
            }
        }
        for (signature, mut group) in groups {
            group.sort_by_key(|chat| chat.failed.at);
            let mut incident = before.all.get(&signature).cloned();
            let is_open = incident.as_ref().is_some_and(|incident| incident.cleared_at.is_none());
            // The incident's other chats have recovered, and its one remaining chat has failed
            // again.
            let is_left_behind =
                incident.as_ref().is_some_and(|own| own.relapses > 0 && own.chats.len() == 1);
            match &group[..] {
                [only] if self.is_poisoned(only) => {
                    self.diagnose(only, Diagnosis::ModelWorks);
                    continue;
                }
                [only] if (!is_open || is_left_behind) && !self.is_outside(only) => {
                    self.review_alone(only)
                }
                [] if !is_open => {}
                _ => self.review_incident(incident.get_or_insert_default(), &signature, &group),
            }
            let is_recent = |at| apart(at, self.pass.now) < CLEARED_INCIDENT_RETENTION;
            incident.take_if(|incident| !incident.cleared_at.is_none_or(is_recent));
            self.review.incidents.all.extend(incident.map(|incident| (signature, incident)));
        }
        self.review
    }

    /// The model that the chat's next turn will use.
    fn model_of(&self, report: &ChatReport) -> AgentModel {
        let state = &report.state;
        let first = self.first_models.get(state.key.agent.as_str()).and_then(Option::as_ref);
        let model = state.model_override.as_ref().or(first).or(state.model.as_ref());
        AgentModel { agent: state.key.agent.clone(), model: model.cloned().unwrap_or_default() }
    }

    /// The provider that serves the chat's model, or an empty string if the runtime cannot say.
    fn provider_of(&self, chat: &Failing<'_>) -> String {
        let AgentModel { agent, model } = &chat.model;
        self.models.and_then(|models| models.provider_of(agent, model)).unwrap_or_default()
    }

    /// The time of the latest answer in any chat for which `fits` returns true.
    fn last_answer(&self, fits: impl Fn(&ChatReport) -> bool) -> Option<Timestamp> {
        self.chats.iter().filter(|chat| fits(chat)).filter_map(|chat| chat.vitals.last_answer).max()
    }

    fn last_probe(&self, model: &AgentModel) -> Option<&Probed> {
        self.last_probes.iter().find(|probed| probed.of == *model)
    }

    fn probe_since_failure(&self, chat: &Failing<'_>) -> Option<ProbeOutcome> {
        self.last_probe(&chat.model)
            .filter(|probed| probed.at >= chat.failed.at)
            .map(|probed| probed.outcome)
    }

    fn diagnose(&mut self, chat: &Failing<'_>, diagnosis: Diagnosis) {
        self.review.incidents.diagnoses.push((chat.key().clone(), chat.failed.at, diagnosis));
    }

    fn look_again(&mut self, at: Timestamp) {
        self.review.look_again = Some(self.review.look_again.map_or(at, |other| other.min(at)));
    }

    fn is_paused(&self, chat: &Failing<'_>) -> bool {
        self.pass.pauses.iter().any(|pause| pause.is_of(&self.review.runtime, &chat.key().agent))
    }

    fn ask_for_probe(&mut self, chat: &Failing<'_>) {
        if !self.review.probes.iter().any(|(model, _)| *model == chat.model) {
            self.review.probes.push((chat.model.clone(), chat.key().clone()));
        }
        self.look_again(after(self.pass.now, PROBE_RESULT_DELAY));
    }

    /// Whether one chat's failure is enough to show that the cause lies outside its session.
    fn is_outside(&self, chat: &Failing<'_>) -> bool {
        chat.failed.failure.cause.is_outside()
            || chat.unhelpful_rotation_at().is_some()
            || self.probe_since_failure(chat) == Some(ProbeOutcome::Failed)
    }

    /// Whether the chat's new session failed like the old one while the agent's other chats worked.
    /// In that case the replayed message is the cause, and not the agent's prompt or tools.
    fn is_poisoned(&self, chat: &Failing<'_>) -> bool {
        let Some(rotated_at) = chat.unhelpful_rotation_at() else { return false };
        self.chats.iter().any(|other| {
            other.vitals.last_answer.is_some_and(|at| rotated_at < at && at < chat.failed.at)
                && self.model_of(other) == chat.model
        })
    }

    /// Diagnoses a chat that is the only one with an unknown error. Does nothing until the single
    /// retry that the policy gives such a chat has failed too.
    fn review_alone(&mut self, chat: &Failing<'_>) {
        let verdict = &chat.report.decision.verdict;
        let has_failed_its_retry = matches!(verdict, Verdict::Alert(_))
            || verdict.finding().is_some_and(|finding| finding.reason != Reason::Unexplained);
        if !has_failed_its_retry || self.is_paused(chat) {
            return;
        }
        let elsewhere = self.last_answer(|other| self.model_of(other).model == chat.model.model);
        let soon_after =
            after(chat.failed.at, self.settings.limits_of(&chat.key().agent).outside_retry);
        match (self.probe_since_failure(chat), elsewhere.filter(|at| *at > chat.failed.at)) {
            (None, _) => self.ask_for_probe(chat),
            (Some(ProbeOutcome::Answered), _) => self.diagnose(chat, Diagnosis::ModelWorks),
            (_, Some(at)) if at <= soon_after => self.diagnose(chat, Diagnosis::ModelWorks),
            // A much later answer may only mean that an outage has ended.
            (_, Some(_)) => self.diagnose(chat, Diagnosis::Passed),
            (_, None) => self.review.news.push(News::Unexplained {
                chat: chat.key().clone(),
                episode: format!(
                    "{} {:?}",
                    chat.report.state.mark.generation, chat.report.vitals.last_answer
                ),
                failure: chat.failed.failure.clone(),
            }),
        }
    }

    /// Updates `incident` from its failing chats in `group`. Diagnoses each chat, plans probes, and
    /// adds the alert or the all-clear when it is due.
    fn review_incident(&mut self, incident: &mut Incident, signature: &str, group: &[Failing<'a>]) {
        self.take_in(incident, group);
        let now = self.pass.now;
        let grace =
            group.first().map(|first| self.settings.limits_of(&first.key().agent).failed_grace);
        // The alert waits for the grace period, because the runtime may still recover by itself,
        // and more chats may join the incident before its single alert goes out.
        let ripe_at = after(incident.since, grace.unwrap_or_default());
        let is_ripe = ripe_at <= now || !incident.told_of.is_empty();
        if !is_ripe {
            self.look_again(ripe_at);
        }

        let mut by_model: BTreeMap<&AgentModel, Vec<&Failing<'a>>> = BTreeMap::new();
        group.iter().for_each(|chat| by_model.entry(&chat.model).or_default().push(chat));
        let mut waiting = Vec::new();
        let mut awaits_first_probe = false;
        for (model, chats) in by_model {
            let last_failure = chats.iter().map(|chat| chat.failed.at).max();
            if is_ripe && self.last_success(incident, model) > last_failure {
                for chat in chats {
                    self.diagnose(chat, Diagnosis::Passed);
                    if !incident.released.iter().any(|(key, _)| key == chat.key()) {
                        incident.released.push((chat.key().clone(), now));
                    }
                }
                continue;
            }
            let tester = self.tester(incident, model);
            for chat in &chats {
                let tests = Some(chat.key()) == tester.as_ref();
                self.diagnose(chat, if tests { Diagnosis::Tests } else { Diagnosis::Waits });
                waiting.push(*chat);
            }
            if is_ripe && self.plan_probe(incident, &chats) {
                awaits_first_probe |=
                    self.last_probe(model).is_none_or(|probed| probed.at < incident.since);
            }
        }

        let occasion = format!("{signature} {} {}", incident.since, incident.relapses);
        if !waiting.is_empty() {
            // Each provider gets its own alert, because its login or limit has to be fixed
            // separately.
            waiting.retain(|chat| !incident.told_of.contains(&self.provider_of(chat)));
            let last = waiting.iter().max_by_key(|chat| chat.failed.at);
            if let Some(last) = last.filter(|_| is_ripe && !awaits_first_probe) {
                incident.told_of.extend(waiting.iter().map(|chat| self.provider_of(chat)));
                self.review.news.push(News::Began {
                    occasion: format!("{occasion} {}", incident.told_of.len()),
                    chats: waiting.iter().map(|chat| chat.key().clone()).collect(),
                    failure: last.failed.failure.clone(),
                });
            }
        } else if incident.relapses > 0
            && group.iter().any(|chat| chat.report.vitals.owes_an_answer())
        {
            // Evidence of recovery has already been wrong in this incident, so the all-clear waits
            // until a retry succeeds.
        } else if !group.is_empty() || !self.has_unsettled_chat(incident) {
            incident.cleared_at = Some(now);
            let has_worked = self.last_answer(|chat| incident.chats.contains(&chat.state.key))
                > Some(incident.since);
            if !incident.told_of.is_empty() && (has_worked || !group.is_empty()) {
                let retried =
                    group.iter().filter(|chat| chat.report.vitals.owes_an_answer()).count();
                self.review.news.push(News::Ended {
                    occasion,
                    chats: incident.chats.clone(),
                    since: incident.since,
                    retried,
                });
            }
        }
    }

    /// Adds to `incident` the chats that have failed since the last review. Counts a relapse if a
    /// chat that was released for a retry has failed again, which means that the all-clear was
    /// false.
    fn take_in(&self, incident: &mut Incident, group: &[Failing<'_>]) {
        let Some(first) = group.first() else { return };
        let has_relapsed = |chat: &Failing<'_>| {
            let own = incident.released.iter().find(|(key, _)| key == chat.key());
            own.is_some_and(|(_, at)| {
                chat.failed.at > *at && chat.report.vitals.last_answer < Some(*at)
            })
        };
        let relapsed = group.iter().any(has_relapsed);
        if incident.cleared_at.is_some() || incident.chats.is_empty() {
            let relapses = if relapsed { incident.relapses } else { 0 };
            *incident = Incident { since: first.failed.at, relapses, ..Incident::default() };
        }
        if relapsed {
            incident.relapses += 1;
            incident.released.clear();
            // Drop the chats that have recovered, because their answers say nothing about the chats
            // that still fail.
            incident.chats.retain(|key| group.iter().any(|chat| chat.key() == key));
        }
        for chat in group {
            // A rotation that did not help counts as a relapse: a probe succeeded, yet the new
            // session failed too.
            incident.relapses =
                incident.relapses.max(chat.unhelpful_rotation_at().is_some().into());
            if !incident.chats.contains(chat.key()) {
                incident.chats.push(chat.key().clone());
            }
        }
    }

    /// When `model` was last seen to work. Ignores evidence that has proved wrong in this incident:
    /// probes after one relapse, and chats outside the incident after two.
    fn last_success(&self, incident: &Incident, model: &AgentModel) -> Option<Timestamp> {
        let by_probe = self
            .last_probe(model)
            .filter(|probed| probed.outcome == ProbeOutcome::Answered && incident.relapses == 0);
        let by_turn = self.last_answer(|chat| {
            (incident.relapses < 2 || incident.chats.contains(&chat.state.key))
                && self.model_of(chat) == *model
        });
        by_turn.max(by_probe.map(|probed| probed.at))
    }

    /// Picks the one chat on `model` that is retried on a timer to test whether the incident is
    /// over. This is needed because a probe can be unavailable or wrong.
    fn tester(&self, incident: &Incident, model: &AgentModel) -> Option<SessionKey> {
        let can_test = |chat: &ChatReport| {
            let last_remedy =
                chat.chat_record.as_ref().and_then(|chat_record| chat_record.remedies.last_remedy);
            let retry_was_lost = last_remedy.is_some_and(|at| {
                chat.failed.as_ref().is_some_and(|failed| failed.at <= at)
                    && between(at, self.pass.now) > self.settings.wake_lifetime
            });
            (chat.failed.is_some() || chat.state.activity == Activity::Running)
                && chat.vitals.owes_an_answer()
                && !retry_was_lost
                && between(incident.since, self.pass.now) <= LONGEST_WAIT
                && self.model_of(chat) == *model
        };
        let report_of = |key: &SessionKey| self.chats.iter().find(|chat| chat.state.key == *key);
        incident.chats.iter().find(|key| report_of(key).is_some_and(can_test)).cloned()
    }

    /// If a probe of the model that `chats` use is due, asks for one and returns true. The gaps
    /// between probes grow with the incident's age.
    fn plan_probe(&mut self, incident: &Incident, chats: &[&Failing<'_>]) -> bool {
        let Some(chat) =
            chats.first().filter(|chat| incident.relapses == 0 && !self.is_paused(chat))
        else {
            return false;
        };
        let longest = self.settings.limits_of(&chat.key().agent).outside_retry;
        let gap = (between(incident.since, self.pass.now) / 10)
            .min(longest)
            .max(self.settings.poll_interval);
        let lifts_at = chats.iter().filter_map(|chat| chat.failed.failure.clears_at).max();
        let last = self.last_probe(&chat.model).filter(|probed| probed.at >= incident.since);
        let due_at = last.map(|probed| after(probed.at, gap)).max(lifts_at);
        match due_at.filter(|at| *at > self.pass.now) {
            Some(at) => self.look_again(at),
            None => self.ask_for_probe(chat),
        }
        due_at <= Some(self.pass.now)
    }

    /// Whether a chat of the incident may still fail: its turn is running, or this survey leaves it out.
    fn has_unsettled_chat(&self, incident: &Incident) -> bool {
        let is_running = |chat: &ChatReport| {
            chat.state.activity == Activity::Running
                && incident.chats.contains(&chat.state.key)
                && chat.vitals.last_answer <= Some(incident.since)
        };
        self.chats.iter().any(is_running)
            || incident.chats.iter().any(|key| !self.settings.covers(&key.agent))
    }
}

impl Incidents {
    /// Reviews the `chats` of `runtime` together, and updates the verdict of each failed chat from
    /// its diagnosis. Returns `None` if there is nothing to review. Blocks the thread.
    pub fn review(
        &self,
        runtime: &Arc<dyn Runtime>,
        chats: &mut [ChatReport],
        pass: &PassContext,
    ) -> Result<Option<Review>> {
        let before = IncidentLog::load(self.base.store(), runtime.id())?;
        if before == IncidentLog::default() && chats.iter().all(|chat| chat.failed.is_none()) {
            return Ok(None);
        }
        let mut first_models = HashMap::new();
        for agent in chats.iter().map(|chat| chat.state.key.agent.as_str()) {
            let first = || runtime.models()?.chain(agent).ok()?.into_iter().next();
            first_models.entry(agent).or_insert_with(first);
        }
        let review = Review {
            runtime: runtime.id().clone(),
            incidents: IncidentLog::default(),
            news: Vec::new(),
            probes: Vec::new(),
            look_again: None,
        };
        let last_probes = self.last_probes(runtime.id())?;
        let reviewer = Reviewer {
            chats,
            models: runtime.models(),
            first_models,
            last_probes,
            settings: self.base.settings(),
            pass,
            review,
        };
        let review = reviewer.run(before);

        for report in chats.iter_mut().filter(|report| report.readable) {
            let Some(failed) = &report.failed else { continue };
            let diagnosis = review.incidents.diagnosis(&report.state.key, failed.at);
            let chat = self.base.chat_in(runtime, &report.state.key);
            self.judge.decide(&chat, report, diagnosis, None, pass);
            let look_again = &mut report.decision.look_again;
            *look_again = look_again.iter().chain(&review.look_again).min().copied();
        }
        Ok(Some(review))
    }
}
