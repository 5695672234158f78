//! `burn`: what consumed the tokens, and what that costs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use warden_burn::quota::Limit;
use warden_burn::wall::Axis;
use warden_burn::{Blocks, By, Group, Outlook, Payer, Prices, Report, Tally};
use warden_core::policy::Span;
use warden_core::time::{after, before};
use warden_core::{ChatName, KindInfo, Result, RuntimeId, SessionKey, Timestamp};
use warden_host::git::project_name;
use warden_supervisor::{BudgetStanding, Metered, Plans, Supervisor};

use crate::app::App;

mod data;
mod query;

pub use data::{as_csv, as_json};
pub use query::{Keys, Period, Query, name_of};

/// The data of a `burn` report, from which the text, JSON and CSV forms are made.
pub struct Findings {
    /// The period that the report covers.
    pub period: Period,
    /// The report's rows, grouped by the query's keys.
    pub groups: Vec<Group>,
    /// The five-hour blocks, if the rows are grouped by them.
    blocks: Blocks,
    sessions: Vec<Group>,
    /// The spending of each model.
    pub models: Vec<Group>,
    /// The sum of the rows.
    pub total: Tally,
    /// The total spent in the period, ignoring the query's filters.
    pub by_everyone: Tally,
    /// An estimate from the ledger for each of the plan's windows (five hours and a week).
    pub outlooks: Vec<Outlook>,
    /// The usage of the plan's windows, as the status lines have recorded it.
    pub quota: Vec<Limit>,
    /// The same for each account whose runtime records it, with the account's name.
    pub recorded_quota: Vec<(String, Vec<Limit>)>,
    /// The runtimes in the report that do not record all of their calls.
    pub lower_bounds: Vec<KindInfo>,
    /// The monthly subscription price in dollars of each provider that was used and has one.
    pub plans: BTreeMap<String, f64>,
    /// The state of each budget. It is empty unless the report covers the current budget window.
    pub budgets: Vec<BudgetStanding>,
    metered: Metered,
    supervisor: Supervisor,
}

/// Updates the ledger as far back as the report needs, and computes the report. Call
/// [`Findings::finish`] after showing it.
pub fn find(app: &App, asked: &Query) -> Result<Findings> {
    let period = asked.period(app.now(), app.settings.config.supervisor.budget_window)?;
    let prices = warden_config::prices::load(&app.folders)?;
    let supervisor = app.meter()?;
    let has_outlook = asked.is_about_now() && !asked.is_rows_only;
    let windows = Outlook::WINDOWS.into_iter().filter(|_| has_outlook);
    let starts = windows.clone().map(|(_, length, _)| before(app.now(), length));
    // A five-hour block's start depends on the blocks before it, so blocks need the whole history.
    let has_blocks = asked.by.has(By::Block);
    let settings = &app.settings.config.supervisor;
    let has_budgets = has_outlook && period.window == Some(settings.budget_window);
    let needs_the_month = has_budgets && settings.budgeted_spans().contains(&Span::Month);
    let start = if has_blocks || needs_the_month { Timestamp::MIN } else { *period.range.start() };
    let mut metered = app.catch_up(&supervisor, starts.fold(start, Timestamp::min))?;
    app.report_problems(&mut metered.problems);

    let report = |by| Report::new(by, period.zone.clone());
    let blocks = if has_blocks { supervisor.blocks()? } else { Blocks::default() };
    let groups = report(asked.by.first).then_by(asked.by.second).in_blocks(blocks.clone());
    let groups = if asked.needs_timeline { groups.over_time() } else { groups };
    let mut reports = [groups, report(By::Session), report(By::Model)];
    let mut total = Tally::default();
    let mut by_everyone = Tally::default();
    supervisor.spend(period.range.clone(), &prices, |spend| {
        by_everyone += spend.tally;
        if asked.admits(spend.payer) {
            total += spend.tally;
            reports.iter_mut().for_each(|report| report.add(spend));
        }
    })?;
    let [groups, mut sessions, models] = reports.map(Report::into_groups);
    sessions.sort_by_key(|session| std::cmp::Reverse(session.tally.tokens.consumed()));
    let outlooks =
        windows.map(|window| outlook(app, &supervisor, window)).collect::<Result<_>>()?;
    let providers: BTreeSet<_> =
        models.iter().map(|model| Prices::provider_of(&model.name)).collect();
    let mut plans = prices.plans().clone();
    plans.retain(|provider, _| providers.contains(provider.as_str()));

    let mut budgets = if has_budgets { supervisor.budgets(&prices)? } else { Vec::new() };
    budgets.retain(|budget| {
        let is_listed =
            |agent: &String| sessions.iter().any(|session| session.payer.agent == *agent);
        budget.agent.as_ref().is_none_or(|agent| !asked.is_filtered() || is_listed(agent))
    });
    let logged =
        app.guards().into_iter().find(|guard| has_outlook && !guard.sessions.is_only_observed());
    let quota = logged.map(|guard| guard.plan()).unwrap_or_default();
    let recorded_quota = if has_outlook { app.recorded_limits() } else { Vec::new() };
    let is_in_report = |kind: &KindInfo| sessions.iter().any(|own| own.payer.runtime == kind.id);
    let kinds = app.settings.catalog.kinds().iter().copied();
    let lower_bounds =
        kinds.filter(|kind| !kind.unrecorded_calls.is_empty() && is_in_report(kind)).collect();
    let found = Findings {
        quota,
        recorded_quota,
        lower_bounds,
        period,
        groups,
        blocks,
        sessions,
        models,
        total,
        by_everyone,
        outlooks,
        plans,
        budgets,
        metered,
        supervisor,
    };
    found.caveats(app).iter().for_each(|caveat| app.warn(caveat));
    Ok(found)
}

/// Estimates the usage of one of the plan's windows, given as an entry of `Outlook::WINDOWS`.
fn outlook(
    app: &App,
    supervisor: &Supervisor,
    window: (Axis, Duration, Duration),
) -> Result<Outlook> {
    let (_, length, late) = window;
    let now = app.now();
    let config = &app.settings.config.supervisor;
    let mut sessions = Report::new(By::Session, jiff::tz::TimeZone::UTC);
    let mut of_late = Tally::default();
    supervisor.spend(before(now, length)..=now, &Prices::default(), |spend| sessions.add(spend))?;
    supervisor
        .spend(before(now, late)..=now, &Prices::default(), |spend| of_late += spend.tally)?;
    let start = before(now, length);
    let mut leaving = Tally::default();
    supervisor
        .spend(start..=after(start, late), &Prices::default(), |spend| leaving += spend.tally)?;
    let budget = if length == config.budget_window { config.plan_budget.tokens } else { 0 };
    Ok(Outlook::new(
        window,
        sessions.into_groups(),
        [of_late, leaving].map(|calls| calls.tokens.consumed()),
        budget,
    ))
}

/// The names of the sessions that are `payers`, in the same order. It blocks.
pub fn names_of<'a>(app: &App, payers: impl Iterator<Item = &'a Payer> + Clone) -> Vec<ChatName> {
    let chat = |payer: &Payer| {
        (RuntimeId::new(&payer.runtime), SessionKey::new(&payer.agent, &payer.channel))
    };
    let chats: Vec<_> = payers.clone().map(chat).collect();
    let mut names = app.names(&app.runtimes(), chats.iter().map(|(runtime, key)| (runtime, key)));
    // The ledger still knows the folder of a session whose transcript has been deleted.
    for (name, payer) in
        names.iter_mut().zip(payers).filter(|(name, payer)| payer.solo && name.project.is_none())
    {
        name.project =
            payer.project.as_ref().map(|folder| project_name(folder.as_ref(), app.env.home()));
    }
    names
}

/// `consumed` as a whole percentage of `budget`, or `None` if the budget is 0.
fn percent(consumed: u64, budget: u64) -> Option<u64> {
    consumed.saturating_mul(100).checked_div(budget)
}

impl Findings {
    /// Adds to the ledger the older transcripts that the report skipped, so that they are counted
    /// before their runtime deletes them.
    pub fn finish(self, app: &App) -> Result<()> {
        if self.metered.left_unread > 0 {
            app.catch_up(&self.supervisor, Timestamp::MIN)?;
        }
        Ok(())
    }

    /// The time range of the five-hour block that contains `group`.
    pub fn block_of(&self, group: &Group) -> std::ops::Range<Timestamp> {
        let start = self.blocks.start_of(group.last_at);
        start..after(start, Blocks::LENGTH)
    }

    fn unpriced(&self) -> Vec<&str> {
        let unpriced = self.models.iter().filter(|model| model.tally.unpriced_calls > 0);
        unpriced.map(|model| model.name.as_str()).collect()
    }

    fn caveats(&self, app: &App) -> Vec<String> {
        let unpriced = self.unpriced();
        let skipped = self.metered.skipped;
        let file = app.folders.prices_file();
        let of_prices = (!unpriced.is_empty()).then(|| {
            format!(
                "the cost leaves out what has no price: {}. Add the prices to {}",
                unpriced.join(", "),
                file.display()
            )
        });
        let of_damage = (skipped > 0)
            .then(|| format!("damaged lines and impossible token counts were skipped: {skipped}"));
        of_prices.into_iter().chain(of_damage).collect()
    }
}
