//! The engine's public API. Each method only calls the component that does the work.

mod builder;
mod components;
mod job;

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use warden_burn::calibration::{Consumption, Hit};
use warden_burn::{Blocks, Prices, Spend, Tally};
use warden_core::{
    Alert, Event, Knowledge, Page, Question, Result, Runtime, RuntimeId, SessionKey, Timestamp,
};
use warden_memory::{Handoff, Item};

pub use self::builder::{Builder, Storage};
use self::components::Components;
pub use self::job::Job;
use crate::alerts::NotifierResult;
use crate::base::{ActionCount, Happenings, Pause, Progress, Record, Settings};
use crate::budgets::{BudgetStanding, OtherHosts};
use crate::cleanup::{Copies, Forget};
use crate::handoffs::RuleChange;
use crate::jobs::{JobReport, Plan};
use crate::judge::ChatReport;
use crate::ledger::Metered;
use crate::loops::{Condition, Orphan, Scan};
use crate::maintenance::{ActiveChats, Checkpoint, Inheritance};
use crate::recall::{Recalled, Search};
use crate::rotator::{Outcome, Undone};
use crate::surveyor::Survey;
use crate::switcher::{RateLimits, Switch};

/// Supervises the chats of its runtimes. Clones share one engine.
#[derive(Clone)]
pub struct Supervisor(Arc<Components>);

impl Supervisor {
    /// Returns a builder that starts with no runtime, the default settings, and a store in memory.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// Reports the supervisor's own health, such as its heartbeats and its outbox backlog. Changes
    /// nothing.
    pub fn condition(&self) -> Result<Condition> {
        self.0.loops.condition()
    }

    /// Fails if the store or the ledger is damaged. Unless this supervisor is read-only, a damaged
    /// file is then set aside and replaced by a new one. Reads both files in full, and blocks the
    /// thread.
    pub fn check_stores(&self) -> Result<()> {
        self.0.loops.check_stores()
    }

    /// Supervises until `stop` completes. File events, timers and finished rotations start a pass.
    ///
    /// The stall reaper and the [jobs](crate::Job) run in tasks of their own.
    ///
    /// While another warden holds a runtime's lock, this one stands by to take over. It runs no
    /// jobs while another warden holds the lock of its first runtime.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<()> {
        self.0.loops.run(self.runnable_jobs(), stop).await
    }

    /// Makes one pass, which surveys the chats and acts on the verdicts, and waits for all the work
    /// that it starts.
    pub async fn scan(&self) -> Result<Scan> {
        self.0.loops.scan().await
    }

    /// Rotates one chat at a person's request, unless a gate holds the rotation back.
    pub async fn rotate(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        why: &str,
    ) -> Result<Outcome> {
        self.0.loops.rotate(runtime, session, why).await
    }

    /// Refreshes the handoffs of the live chats that are due for it, without rotating any. Returns
    /// how many chats were due for maintenance.
    pub async fn sync(&self) -> Result<usize> {
        self.0.loops.sync().await
    }

    /// Ends each stalled turn and rotates its chat, and ends the processes that a dead gateway left
    /// behind. Waits for all the work that it starts.
    pub async fn reap(&self) -> Result<Scan> {
        self.0.loops.reap().await
    }

    /// The processes that a dead gateway left behind and that [`reap`](Self::reap) would end. It acts
    /// on nothing.
    pub async fn orphans(&self) -> Result<Vec<Orphan>> {
        self.0.loops.orphans().await
    }

    /// Watches without acting until `stop` completes, and adds each action that it would take to
    /// the history, once. It takes no runtime's lock, notifies no one, and uses up no alarm or
    /// cooldown.
    pub async fn trial(&self, stop: impl Future<Output = ()>) -> Result<()> {
        self.0.loops.trial(stop).await
    }

    /// The stored state of the [`RateGuard`](crate::RateGuard): its demotions and the chains that
    /// it has changed. Changes nothing.
    pub fn rate_limits(&self) -> Result<RateLimits> {
        self.0.switcher.rate_limits()
    }

    /// Previews [`switch_model`](Self::switch_model): returns the state that it would start from,
    /// or the error that would stop it. Changes nothing.
    pub async fn plan_switch(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        model: &str,
        force: bool,
    ) -> Result<Switch> {
        self.0.switcher.plan_switch(runtime, agent, model, force).await
    }

    /// Checkpoints every active chat of `agent`, makes `model` the agent's first model, and
    /// notifies the chats.
    ///
    /// If a checkpoint fails or a turn does not end in time, the model is not changed, unless
    /// `force` is set.
    pub async fn switch_model(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        model: &str,
        force: bool,
    ) -> Result<Switch> {
        self.0.switcher.switch_model(runtime, agent, model, force).await
    }

    /// The outcome that [`rotate`](Self::rotate) would return instead of rotating, or `None` if
    /// nothing is in the way. Takes no action.
    pub async fn obstacle_to_rotating(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
    ) -> Result<Option<Outcome>> {
        self.0.rotator.obstacle_to_rotating(runtime, session).await
    }

    /// Returns a chat to the session that `rotation`, a record from the history, replaced. That
    /// session is not rotated for its size again. If the runtime can show a handoff to a running
    /// session, the session is told what was said in the meantime.
    pub async fn undo(&self, rotation: &Record) -> Result<Undone> {
        self.0.rotator.undo(rotation).await
    }

    /// Reads every chat and decides what should be done with it. It acts on nothing.
    pub async fn survey(&self) -> Result<Survey> {
        self.0.surveyor.survey().await
    }

    /// Surveys the chats, but only counts those of an idle runtime instead of reading them. A
    /// runtime is idle if [`run`](Self::run) found no work, problem or subagent in it, and it has
    /// not changed since.
    pub async fn survey_changes(&self) -> Result<Survey> {
        self.0.surveyor.survey_changes().await
    }

    /// How much of its budgets each agent with any spending has used, followed by the plan. Blocks
    /// the thread. Reads only the ledger, which [`meter`](Self::meter) brings up to date.
    pub fn budgets(&self, prices: &Prices) -> Result<Vec<BudgetStanding>> {
        self.0.budgets.standings(prices)
    }

    /// Meters new usage, and pauses `agent` if a budget that `scan` or `run` enforces is used up.
    /// Returns that pause.
    pub async fn check_budgets(&self, runtime: &RuntimeId, agent: &str) -> Result<Option<Pause>> {
        self.0.budgets.check_budgets(runtime, agent).await
    }

    /// Checks the budgets for a running turn of `session`, and returns whether it stopped the turn.
    ///
    /// If a budget is used up, the agent is paused and the turn is stopped. A manual pause stops
    /// the turn only if it `is_beginning`. A stopped turn resumes after the pause.
    pub async fn check_turn(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        is_beginning: bool,
    ) -> Result<bool> {
        self.0.budgets.check_turn(runtime, session, is_beginning).await
    }

    /// A random id for this warden's ledger, by which the warden tells its own figures from those
    /// of other hosts.
    pub fn id(&self) -> Result<String> {
        self.0.budgets.id()
    }

    /// The last known spending of the fleet's other hosts, or `None` if the plan's budgets do not
    /// count them.
    pub fn other_hosts(&self) -> Result<Option<OtherHosts>> {
        self.0.budgets.other_hosts()
    }

    /// Why `runtime` cannot refuse the turns of a paused agent, or `None` if it can. Blocks the
    /// thread.
    pub fn cannot_refuse(&self, runtime: &RuntimeId) -> Option<String> {
        self.0.budgets.cannot_refuse(runtime)
    }

    /// Pauses `agent` until it is [resumed](Self::resume). Turns that are already running continue.
    pub async fn pause(&self, runtime: &RuntimeId, agent: &str, why: &str) -> Result<()> {
        self.0.budgets.pause(runtime, agent, why).await
    }

    /// Ends the pause of `agent`, and delivers the messages that were refused meanwhile. Returns
    /// the pause, if there was one. No budget pauses the agent again before that pause would have
    /// ended by itself.
    pub async fn resume(&self, runtime: &RuntimeId, agent: &str) -> Result<Option<Pause>> {
        self.0.budgets.resume(runtime, agent).await
    }

    /// What this host's sessions have spent in each of
    /// [`Span::ALL`](warden_core::policy::Span::ALL), as budgets count it. Blocks the thread.
    pub fn spent(&self, prices: &Prices) -> Result<[Tally; 3]> {
        self.0.budgets.spent(prices)
    }

    /// Drops a chat's queued wakes, because another supervisor takes the chat over.
    pub fn disown(&self, runtime: &RuntimeId, session: &SessionKey) -> Result<()> {
        self.0.maintenance.disown(runtime, session)
    }

    /// Takes over a chat where another supervisor left off. The call is safe to repeat.
    pub async fn adopt(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        from: Inheritance,
    ) -> Result<()> {
        self.0.maintenance.adopt(runtime, session, from).await
    }

    /// The chats of `agent` that have messages, or just its chat `channel`.
    pub async fn active_chats(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        channel: Option<&str>,
    ) -> Result<ActiveChats> {
        self.0.maintenance.active_chats(runtime, agent, channel).await
    }

    /// Builds the handoff that the chat would leave if it were rotated now. Calls no model and
    /// changes nothing.
    pub async fn observed_handoff(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
    ) -> Result<Handoff> {
        self.0.maintenance.observed_handoff(runtime, session).await
    }

    /// Waits for the running turns of `sessions` to end, then writes each chat's handoff to its
    /// memory files. Returns one result for each of `sessions`, in the same order.
    pub async fn checkpoint(
        &self,
        runtime: &RuntimeId,
        sessions: &[SessionKey],
        why: &str,
    ) -> Result<Vec<Result<Checkpoint>>> {
        self.0.maintenance.checkpoint(runtime, sessions, why).await
    }

    /// The rules that the chat's next handoff would have, the newest first.
    pub async fn rules(&self, runtime: &RuntimeId, session: &SessionKey) -> Result<Vec<Item>> {
        self.0.maintenance.rules(runtime, session).await
    }

    /// Changes a chat's rules, and updates the handoff that its session is shown. Returns the rule
    /// that was added or dropped. The supervisor must keep its state in a
    /// [folder](crate::Storage::Folder).
    pub async fn change_rules(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        change: RuleChange,
    ) -> Result<Item> {
        self.0.maintenance.change_rules(runtime, session, change).await
    }

    /// Deletes data that is past its retention period, and returns a sentence for each kind of work
    /// done. With `dry_run`, it only returns the sentences.
    pub async fn clean_up(&self, dry_run: bool) -> Result<Vec<String>> {
        self.0.cleanup.clean_up(dry_run).await
    }

    /// Finds our copies of `what`. It changes nothing.
    pub async fn copies_of(&self, what: &Forget) -> Result<Copies> {
        self.0.cleanup.copies_of(what).await
    }

    /// Deletes `copies`, but keeps the token totals. If the chat still exists, only its new
    /// messages are copied from then on.
    pub async fn forget(&self, copies: &Copies) -> Result<()> {
        self.0.cleanup.forget(copies).await
    }

    /// Reads one chat, and returns its report with the verdict. Takes no action.
    pub async fn report(&self, runtime: &RuntimeId, session: &SessionKey) -> Result<ChatReport> {
        self.0.judge.report_on(runtime, session).await
    }

    /// The status of each job, with its last run and its next. Changes nothing.
    pub fn jobs(&self) -> Result<Vec<JobReport>> {
        self.0.jobs.reports(&self.runnable_jobs())
    }

    /// Runs `work` as a run of the job in `plan`, under that job's lock and deadline. Returns
    /// `None` if the job is already running.
    pub async fn perform<T: Display>(
        &self,
        plan: &Plan,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        self.0.jobs.perform(plan, work).await
    }

    /// Runs all due jobs concurrently, and waits for them.
    pub async fn run_due_jobs(&self) -> Result<()> {
        self.0.jobs.run_due(&self.runnable_jobs()).await
    }

    /// Replaces the contents of a memory file of `runtime` with the result of `change`, while no
    /// handoff is being written there. A missing file is treated as empty. Blocks the thread.
    pub fn edit_memory(
        &self,
        runtime: &dyn warden_core::Runtime,
        path: &Path,
        change: impl FnMut(&[u8]) -> Vec<u8>,
    ) -> Result<()> {
        self.0.memory.edit_memory(runtime, path, change)
    }

    /// Removes our text from the memory files of the agents of `runtime`, after saving it in the
    /// state folder. The agents' own text is unchanged. Returns the files that had our text.
    pub async fn unshare(&self, runtime: &Arc<dyn Runtime>, dry_run: bool) -> Result<Vec<PathBuf>> {
        self.0.memory.unshare(runtime, dry_run).await
    }

    /// Whether the supervisor was given a model to ask.
    pub fn has_model(&self) -> bool {
        self.0.summarizer.has_model()
    }

    /// Whether the supervisor's model may be shown a chat that ran on `provider`.
    pub fn model_may_read(&self, provider: Option<&str>) -> bool {
        self.0.summarizer.model_may_read(provider)
    }

    /// Asks the supervisor's model, and returns its answer with secrets masked, or `None` if the
    /// daily cap on calls is reached. The call is metered under `subject`.
    pub async fn ask(&self, subject: &str, question: &Question) -> Result<Option<String>> {
        self.0.summarizer.ask(subject, question).await
    }

    /// Asks the supervisor's model on behalf of `job`, like [`ask`](Self::ask) but counted against
    /// the jobs' own daily cap.
    ///
    /// Fails with [`Busy`](warden_core::ErrorKind::Busy) if further calls are pointless for now: at
    /// the cap, near the plan's limit, at a rate limit or in an outage.
    pub async fn ask_for_job(
        &self,
        job: &str,
        question: &Question,
        deadline: Duration,
    ) -> Result<String> {
        self.0.summarizer.ask_for_job(job, question, deadline).await
    }

    /// Checks that jobs may call the model. Fails with [`Busy`](warden_core::ErrorKind::Busy) if
    /// their daily cap is reached or the plan's quota is nearly used up.
    pub fn ensure_jobs_may_ask(&self) -> Result<()> {
        self.0.summarizer.ensure_jobs_may_ask()
    }

    /// Builds a handoff from the `events` of a conversation that is held in memory. `previous` is
    /// the handoff that the conversation began with.
    ///
    /// Secrets are masked. If there is a model, its summary is added and counts toward the daily
    /// cap.
    pub async fn handoff_from(
        &self,
        events: impl IntoIterator<Item = Event>,
        previous: Option<&Handoff>,
    ) -> Handoff {
        self.0.summarizer.handoff_from_events(events, previous).await
    }

    /// Brings the search index up to date, and searches it. Blocks the thread, and calls no model.
    ///
    /// Even a read-only supervisor keeps the index in its state folder. A supervisor without a
    /// folder rebuilds the index on each call.
    pub fn recall(
        &self,
        search: &Search<'_>,
        on_progress: impl FnMut(Progress),
    ) -> Result<Recalled> {
        self.0.recall.search(search, on_progress)
    }

    /// The knowledge stores that the supervisor writes pages to.
    pub fn knowledge(&self) -> impl Iterator<Item = &dyn Knowledge> {
        self.0.pages.stores()
    }

    /// Queues `page` for each knowledge store, with its secrets masked. It replaces any queued page
    /// with the same slug.
    pub fn queue_page(&self, page: &Page) -> Result<()> {
        self.0.pages.queue(page)
    }

    /// Delivers the queued pages to the knowledge stores, unless another task or process is doing
    /// so.
    pub async fn deliver_pages(&self) -> Result<()> {
        self.0.pages.flush().await
    }

    /// Raises an alert about the whole fleet and sends it, unless one of the same `cause` and `kind`
    /// was raised within `cooldown`.
    pub async fn raise(
        &self,
        cause: &str,
        kind: &str,
        text: &str,
        cooldown: Duration,
    ) -> Result<()> {
        self.0.alerts.raise(cause, kind, text, cooldown).await
    }

    /// Sends `alert` to each notifier immediately, without queuing it, and returns each notifier's
    /// result.
    pub async fn try_notifiers(&self, alert: &Alert) -> Result<Vec<NotifierResult>> {
        self.0.alerts.try_notifiers(alert).await
    }

    /// The folder for the archive of `session`, which is one of a person's own sessions. Retention
    /// never deletes it.
    pub fn own_archive(&self, session: &str) -> Option<PathBuf> {
        self.0.archives.own_archive(session)
    }

    /// Brings the ledger up to date for the time from `since` on, newest sources first. Blocks the
    /// thread.
    pub fn meter(&self, since: Timestamp, on_progress: impl FnMut(Progress)) -> Result<Metered> {
        self.0.ledger.meter(since, on_progress)
    }

    /// Calls `visit` for all usage that the ledger holds for `period`, oldest first, priced at
    /// `prices`. Blocks the thread. Reads only the ledger, which [`meter`](Self::meter) brings up
    /// to date.
    pub fn spend(
        &self,
        period: RangeInclusive<Timestamp>,
        prices: &Prices,
        visit: impl FnMut(&Spend<'_>),
    ) -> Result<()> {
        self.0.ledger.spend(period, prices, visit)
    }

    /// Calls `visit` for each single model call that the ledger holds for `period`, priced at
    /// `prices`. Calls within the same quarter of an hour come in no particular order. An increase
    /// in a running total is visited as one entry.
    pub fn calls(
        &self,
        period: RangeInclusive<Timestamp>,
        prices: &Prices,
        visit: impl FnMut(&Spend<'_>),
    ) -> Result<()> {
        self.0.ledger.calls(period, prices, visit)
    }

    /// Divides the ledger's calls into five-hour blocks, like the windows of a Claude plan. Blocks
    /// the thread.
    pub fn blocks(&self) -> Result<Blocks> {
        self.0.ledger.blocks()
    }

    /// The consumption over time that the ledger holds for the models of `provider`, as
    /// [`Prices::provider_of`] names it.
    pub fn consumption(&self, provider: &str) -> Result<Consumption> {
        self.0.ledger.consumption(provider)
    }

    /// Each call that was refused because a plan was used up, in the sources that still exist.
    /// Unreadable sources are skipped here, and [`meter`](Self::meter) reports them.
    pub fn limit_hits(&self) -> Vec<Hit> {
        self.0.ledger.limit_hits()
    }

    /// The agents that are paused.
    pub fn pauses(&self) -> Result<Vec<Pause>> {
        self.0.base.pauses()
    }

    /// Subscribes to the history. Each new [`Record`] is delivered once it is in the store.
    pub fn subscribe(&self) -> Happenings {
        self.0.base.subscribe()
    }

    /// The last `limit` records of the history, newest first. With `agent`, only that agent's
    /// records.
    pub fn history(&self, agent: Option<&str>, limit: u32) -> Result<Vec<Record>> {
        self.0.base.history(agent, limit)
    }

    /// The last `limit` times that `action` was taken, newest first.
    pub fn history_of(&self, action: &str, limit: u32) -> Result<Vec<Record>> {
        self.0.base.history_of(action, limit)
    }

    /// Adds to the history that `action` was done to an agent, for this `reason` and on this `evidence`.
    pub fn record(
        &self,
        agent: (&warden_core::RuntimeId, &str),
        action: &str,
        reason: &str,
        evidence: &str,
    ) -> Result<()> {
        self.0.base.record(agent, action, reason, evidence)
    }

    /// How often each action was taken for each reason, from `since` on.
    pub fn action_counts(&self, since: Timestamp) -> Result<Vec<ActionCount>> {
        self.0.base.action_counts(since)
    }

    /// The current time on the supervisor's clock.
    pub fn now(&self) -> Timestamp {
        self.0.base.now()
    }

    /// The settings that the supervisor was built with.
    pub fn settings(&self) -> &Settings {
        self.0.base.settings()
    }

    /// The time zone in which the supervisor's days begin and end.
    pub fn time_zone(&self) -> &TimeZone {
        self.0.base.time_zone()
    }

    /// The runtimes that are being supervised.
    pub fn runtimes(&self) -> &[Arc<dyn Runtime>] {
        self.0.base.runtimes()
    }
}
