//! The public face of the engine. Each method only calls the component that does the work.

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
    /// Starts on a supervisor with no runtime, the default settings, and a store in memory.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// Its heartbeats and its outbox. It changes nothing.
    pub fn condition(&self) -> Result<Condition> {
        self.0.loops.condition()
    }

    /// Fails if the store or the ledger is damaged. Unless this supervisor is read-only, they are
    /// then set aside for new ones. It reads all of both, and blocks.
    pub fn check_stores(&self) -> Result<()> {
        self.0.loops.check_stores()
    }

    /// Supervises until `stop` completes. File events, timers and finished rotations start a pass.
    ///
    /// The stall reaper and the [jobs](crate::Job) run in tasks of their own.
    ///
    /// While another warden holds a runtime's lock, this one stands by to take over. It runs no job
    /// while another has its first runtime.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<()> {
        self.0.loops.run(self.runnable_jobs(), stop).await
    }

    /// Makes one pass, and waits for all that it starts.
    pub async fn scan(&self) -> Result<Scan> {
        self.0.loops.scan().await
    }

    /// Rotates one chat because a person asks, if its gates allow.
    pub async fn rotate(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        why: &str,
    ) -> Result<Outcome> {
        self.0.loops.rotate(runtime, session, why).await
    }

    /// Refreshes the handoffs of the live chats that are due for it, and rotates none. Returns how
    /// many chats it looked after.
    pub async fn sync(&self) -> Result<usize> {
        self.0.loops.sync().await
    }

    /// Ends each stalled turn and rotates its chat, and ends what a dead gateway left behind. It
    /// waits for all that it starts.
    pub async fn reap(&self) -> Result<Scan> {
        self.0.loops.reap().await
    }

    /// The processes that a dead gateway left behind and that [`reap`](Self::reap) would end. It acts
    /// on nothing.
    pub async fn orphans(&self) -> Result<Vec<Orphan>> {
        self.0.loops.orphans().await
    }

    /// Until `stop` completes, adds each thing that it would do to the history, once. It takes no
    /// runtime's lock, tells no one, and uses up no alarm or cooldown.
    pub async fn trial(&self, stop: impl Future<Output = ()>) -> Result<()> {
        self.0.loops.trial(stop).await
    }

    /// What the [`RateGuard`](crate::RateGuard) has done. It changes nothing.
    pub fn rate_limits(&self) -> Result<RateLimits> {
        self.0.switcher.rate_limits()
    }

    /// What [`switch_model`](Self::switch_model) starts from, or why it would not. It changes nothing.
    pub async fn plan_switch(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        model: &str,
        force: bool,
    ) -> Result<Switch> {
        self.0.switcher.plan_switch(runtime, agent, model, force).await
    }

    /// Checkpoints every active chat of `agent`, makes `model` its first, and tells the chats.
    ///
    /// If a checkpoint fails or a turn will not end, the model stays, unless `force` is given.
    pub async fn switch_model(
        &self,
        runtime: &RuntimeId,
        agent: &str,
        model: &str,
        force: bool,
    ) -> Result<Switch> {
        self.0.switcher.switch_model(runtime, agent, model, force).await
    }

    /// What [`rotate`](Self::rotate) would answer instead of rotating, if anything. It acts on nothing.
    pub async fn obstacle_to_rotating(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
    ) -> Result<Option<Outcome>> {
        self.0.rotator.obstacle_to_rotating(runtime, session).await
    }

    /// Takes a chat back to the session that the `rotation` in its history replaced. That session is
    /// not rotated for its size again. Where the runtime can show a running session a handoff, it
    /// is told what was said meanwhile.
    pub async fn undo(&self, rotation: &Record) -> Result<Undone> {
        self.0.rotator.undo(rotation).await
    }

    /// Reads every chat and decides what should be done with it. It acts on nothing.
    pub async fn survey(&self) -> Result<Survey> {
        self.0.surveyor.survey().await
    }

    /// The same, but the chats are only counted of a runtime in which [`run`](Self::run) has found
    /// nothing to do, no problem and no subagent, and that has not changed since.
    pub async fn survey_changes(&self) -> Result<Survey> {
        self.0.surveyor.survey_changes().await
    }

    /// How each agent that has spent anything stands against its budgets, and then the plan. It
    /// blocks, and reads no source: [`meter`](Self::meter) does that.
    pub fn budgets(&self, prices: &Prices) -> Result<Vec<BudgetStanding>> {
        self.0.budgets.standings(prices)
    }

    /// Meters what is new, and pauses `agent` if that has used up a budget which `scan` or `run`
    /// enforces. Returns that pause.
    pub async fn check_budgets(&self, runtime: &RuntimeId, agent: &str) -> Result<Option<Pause>> {
        self.0.budgets.check_budgets(runtime, agent).await
    }

    /// Does the same for a running turn of `session`, and stops it if a budget is used up. A pause by
    /// hand stops it only if it `is_beginning`. Returns whether it did. The turn goes on after the pause.
    pub async fn check_turn(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        is_beginning: bool,
    ) -> Result<bool> {
        self.0.budgets.check_turn(runtime, session, is_beginning).await
    }

    /// A random name for this warden's ledger, by which it tells its own figures from those of others.
    pub fn id(&self) -> Result<String> {
        self.0.budgets.id()
    }

    /// What is known of the other hosts, if the plan's budgets count them.
    pub fn other_hosts(&self) -> Result<Option<OtherHosts>> {
        self.0.budgets.other_hosts()
    }

    /// Why the turns of a paused agent of `runtime` would still be taken, if they would. It blocks.
    pub fn cannot_refuse(&self, runtime: &RuntimeId) -> Option<String> {
        self.0.budgets.cannot_refuse(runtime)
    }

    /// Pauses `agent` until it is [resumed](Self::resume). Its running turns go on.
    pub async fn pause(&self, runtime: &RuntimeId, agent: &str, why: &str) -> Result<()> {
        self.0.budgets.pause(runtime, agent, why).await
    }

    /// Ends the pause of `agent`, and brings it the messages that were refused. Returns the pause,
    /// if there was one. No budget pauses the agent again before that would have ended.
    pub async fn resume(&self, runtime: &RuntimeId, agent: &str) -> Result<Option<Pause>> {
        self.0.budgets.resume(runtime, agent).await
    }

    /// What this host's sessions have spent in each of [`Span::ALL`](warden_core::policy::Span::ALL), as budgets count it. It blocks.
    pub fn spent(&self, prices: &Prices) -> Result<[Tally; 3]> {
        self.0.budgets.spent(prices)
    }

    /// Drops the wakes that wait for a chat, because another supervisor takes it over.
    pub fn disown(&self, runtime: &RuntimeId, session: &SessionKey) -> Result<()> {
        self.0.maintenance.disown(runtime, session)
    }

    /// Carries on with a chat where another supervisor left off. It can be repeated.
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

    /// The handoff that the chat would leave now. It calls no model and changes nothing.
    pub async fn observed_handoff(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
    ) -> Result<Handoff> {
        self.0.maintenance.observed_handoff(runtime, session).await
    }

    /// Waits out the running turns of `sessions`, then writes the handoff of each to its memory files.
    /// Each has a result of its own, in their order.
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

    /// Changes a chat's rules, and the handoff that its session is shown. Returns the rule that it
    /// added or dropped. It needs a [folder](crate::Storage::Folder).
    pub async fn change_rules(
        &self,
        runtime: &RuntimeId,
        session: &SessionKey,
        change: RuleChange,
    ) -> Result<Item> {
        self.0.maintenance.change_rules(runtime, session, change).await
    }

    /// Removes what has outlived its retention, and returns a sentence for each sort.
    pub async fn clean_up(&self, dry_run: bool) -> Result<Vec<String>> {
        self.0.cleanup.clean_up(dry_run).await
    }

    /// Finds our copies of `what`. It changes nothing.
    pub async fn copies_of(&self, what: &Forget) -> Result<Copies> {
        self.0.cleanup.copies_of(what).await
    }

    /// Deletes these `copies`. Token totals stay. Of a chat that goes on, only what is new is copied again.
    pub async fn forget(&self, copies: &Copies) -> Result<()> {
        self.0.cleanup.forget(copies).await
    }

    /// The report on one chat. It acts on nothing.
    pub async fn report(&self, runtime: &RuntimeId, session: &SessionKey) -> Result<ChatReport> {
        self.0.judge.report_on(runtime, session).await
    }

    /// How each job stands. It changes nothing.
    pub fn jobs(&self) -> Result<Vec<JobReport>> {
        self.0.jobs.reports(&self.runnable_jobs())
    }

    /// Does `work` as a run of the job in `plan`. Returns `None` if that job is running already.
    pub async fn perform<T: Display>(
        &self,
        plan: &Plan,
        work: impl Future<Output = Result<T>>,
    ) -> Result<Option<T>> {
        self.0.jobs.perform(plan, work).await
    }

    /// Runs the jobs that are due, side by side, and waits for them.
    pub async fn run_due_jobs(&self) -> Result<()> {
        self.0.jobs.run_due(&self.runnable_jobs()).await
    }

    /// Replaces a memory file of `runtime` with what `change` makes of it, while no handoff is being
    /// written there. A file that is missing is empty. It blocks.
    pub fn edit_memory(
        &self,
        runtime: &dyn warden_core::Runtime,
        path: &Path,
        change: impl FnMut(&[u8]) -> Vec<u8>,
    ) -> Result<()> {
        self.0.memory.edit_memory(runtime, path, change)
    }

    /// Takes our text out of the memory files of the agents of `runtime`, after saving it in the state
    /// folder. The agents' own text stays as it is. Returns the files.
    pub async fn unshare(&self, runtime: &Arc<dyn Runtime>, dry_run: bool) -> Result<Vec<PathBuf>> {
        self.0.memory.unshare(runtime, dry_run).await
    }

    /// Whether it has a model to ask.
    pub fn has_model(&self) -> bool {
        self.0.summarizer.has_model()
    }

    /// Whether its model may be shown a chat that ran on `provider`.
    pub fn model_may_read(&self, provider: Option<&str>) -> bool {
        self.0.summarizer.model_may_read(provider)
    }

    /// The model's answer with its secrets masked, or `None` if the day's calls are used up. The
    /// call is metered under `subject`.
    pub async fn ask(&self, subject: &str, question: &Question) -> Result<Option<String>> {
        self.0.summarizer.ask(subject, question).await
    }

    /// Like [`ask`](Self::ask) for a `job`, from the jobs' own allowance. It fails as [`Busy`](warden_core::ErrorKind::Busy) if
    /// asking on is of no use for now: at the cap, near the plan's wall, at a rate limit or in an outage.
    pub async fn ask_for_job(
        &self,
        job: &str,
        question: &Question,
        deadline: Duration,
    ) -> Result<String> {
        self.0.summarizer.ask_for_job(job, question, deadline).await
    }

    /// Fails as [`Busy`](warden_core::ErrorKind::Busy) at the jobs' cap, or near the plan's wall.
    pub fn ensure_jobs_may_ask(&self) -> Result<()> {
        self.0.summarizer.ensure_jobs_may_ask()
    }

    /// The handoff of a conversation that is held in memory, and that began with `previous`.
    ///
    /// Secrets are masked. If there is a model, its summary is added and counts toward the daily cap.
    pub async fn handoff_from(
        &self,
        events: impl IntoIterator<Item = Event>,
        previous: Option<&Handoff>,
    ) -> Handoff {
        self.0.summarizer.handoff_from_events(events, previous).await
    }

    /// Brings the index up to date, and searches it. It blocks, and calls no model. Even a read-only
    /// supervisor keeps the index in its folder, and one with no folder makes it anew each time.
    pub fn recall(
        &self,
        search: &Search<'_>,
        on_progress: impl FnMut(Progress),
    ) -> Result<Recalled> {
        self.0.recall.search(search, on_progress)
    }

    /// The stores of knowledge that it writes to.
    pub fn knowledge(&self) -> impl Iterator<Item = &dyn Knowledge> {
        self.0.pages.stores()
    }

    /// Queues `page` for each store, with its secrets masked, in place of one with its slug that still waits.
    pub fn queue_page(&self, page: &Page) -> Result<()> {
        self.0.pages.queue(page)
    }

    /// Hands the stores the pages that wait, unless another task or process is doing so.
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

    /// Sends `alert` to each notifier at once.
    pub async fn try_notifiers(&self, alert: &Alert) -> Result<Vec<NotifierResult>> {
        self.0.alerts.try_notifiers(alert).await
    }

    /// The folder of a person's archived `session`. No retention applies to it.
    pub fn own_archive(&self, session: &str) -> Option<PathBuf> {
        self.0.archives.own_archive(session)
    }

    /// Brings the ledger up to date for the time from `since` on, newest sources first. It blocks.
    pub fn meter(&self, since: Timestamp, on_progress: impl FnMut(Progress)) -> Result<Metered> {
        self.0.ledger.meter(since, on_progress)
    }

    /// Shows `visit` all that the ledger holds for `period`, oldest first, at these `prices`. It
    /// blocks, and reads no source: [`meter`](Self::meter) does that.
    pub fn spend(
        &self,
        period: RangeInclusive<Timestamp>,
        prices: &Prices,
        visit: impl FnMut(&Spend<'_>),
    ) -> Result<()> {
        self.0.ledger.spend(period, prices, visit)
    }

    /// The same, call by call, in no order within a quarter of an hour. A counter's rise is one.
    pub fn calls(
        &self,
        period: RangeInclusive<Timestamp>,
        prices: &Prices,
        visit: impl FnMut(&Spend<'_>),
    ) -> Result<()> {
        self.0.ledger.calls(period, prices, visit)
    }

    /// The five-hour blocks of all that the ledger holds. It blocks.
    pub fn blocks(&self) -> Result<Blocks> {
        self.0.ledger.blocks()
    }

    /// What the ledger holds of the models of `provider`, as [`Prices::provider_of`] names it.
    pub fn consumption(&self, provider: &str) -> Result<Consumption> {
        self.0.ledger.consumption(provider)
    }

    /// Each call that was refused for a used-up plan, in the sources that are still there.
    /// [`meter`](Self::meter) tells of those that cannot be read.
    pub fn limit_hits(&self) -> Vec<Hit> {
        self.0.ledger.limit_hits()
    }

    /// The agents that are paused.
    pub fn pauses(&self) -> Result<Vec<Pause>> {
        self.0.base.pauses()
    }

    /// Each [`Record`] from now on, once it is in the store.
    pub fn subscribe(&self) -> Happenings {
        self.0.base.subscribe()
    }

    /// The last `limit` things that were done, to `agent` or to any, newest first.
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

    /// The time on its clock.
    pub fn now(&self) -> Timestamp {
        self.0.base.now()
    }

    /// The settings that it was built with.
    pub fn settings(&self) -> &Settings {
        self.0.base.settings()
    }

    /// The zone whose days it follows.
    pub fn time_zone(&self) -> &TimeZone {
        self.0.base.time_zone()
    }

    /// The runtimes that it supervises.
    pub fn runtimes(&self) -> &[Arc<dyn Runtime>] {
        self.0.base.runtimes()
    }
}
