//! Works out how much of their budgets the agents and the plan have used.

use warden_burn::{Prices, Standing};
use warden_core::policy::{Limits, Span};
use warden_core::{Result, RuntimeId, Timestamp};

use super::Budgets;
use super::spending::{Account, Spans, Spending};
use crate::base::{BudgetSet, Pause, Settings, spans_of};

/// How much of one budget an agent or the plan has used.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BudgetStanding {
    /// The agent, or `None` for the plan.
    pub agent: Option<String>,
    /// The period that the budget covers.
    pub span: Span,
    /// How much is used, in whole percent. If the budget limits both tokens and dollars, this is
    /// the higher of the two percentages.
    pub percent: u64,
    /// The figures that `percent` is based on, as text.
    pub figures: String,
    /// A sentence that gives the agent, the percentage, the period and the figures, without a full
    /// stop.
    pub in_words: String,
    /// If the budget is used up, the earliest time at which it has room again.
    pub breached_until: Option<Timestamp>,
}

impl Account {
    /// How much of each of `budgets` this account has used. `agent` names the account's owner, and
    /// is `None` for the plan.
    pub fn standings(
        &self,
        agent: Option<&str>,
        budgets: BudgetSet,
        spans: &Spans,
    ) -> Vec<BudgetStanding> {
        let standing = |(span, budget)| {
            let Standing { percent, figures, breached_until, .. } = match span {
                Span::Window => self.window.against(budget, spans.window),
                _ => Standing::of(&self.total(span), budget),
            }?;
            let who = agent.unwrap_or("The plan");
            let time = spans.in_words(span);
            Some(BudgetStanding {
                agent: agent.map(str::to_owned),
                span,
                percent,
                in_words: format!("{who} is at {percent}% of its budget for {time}: {figures}"),
                figures,
                breached_until: breached_until.or(spans.end(span).filter(|_| percent >= 100)),
            })
        };
        Span::ALL.into_iter().zip(budgets).filter_map(standing).collect()
    }
}

/// The pause that `standings` call for, or `None` if no budget is used up. It lasts until the last
/// of the used-up budgets has room again.
pub fn pause_for<'a>(
    runtime: &RuntimeId,
    agent: &str,
    standings: impl Iterator<Item = &'a BudgetStanding>,
    now: Timestamp,
) -> Option<Pause> {
    let breaches = standings.filter_map(|own| Some((own.breached_until?, &own.in_words)));
    breaches.max().map(|(until, why)| Pause::new(runtime, agent, now, Some(until), why.clone()))
}

impl Budgets {
    /// How much of its budgets each agent has used, followed by the plan. Implements
    /// `Supervisor::budgets`.
    pub fn standings(&self, prices: &Prices) -> Result<Vec<BudgetStanding>> {
        let spans = self.spans();
        let mut spending = self.budgeted_spending(&spans, prices)?;
        let of_plan =
            self.plan_standings(&mut spending, self.base.settings().plan_budgets(), &spans)?;
        let of_agents = spending.agents.iter().flat_map(|((_, agent), account)| {
            account.standings(Some(agent), self.base.settings().limits_of(agent).budgets(), &spans)
        });
        Ok(of_agents.chain(of_plan).collect())
    }

    /// What was spent in the spans for which there is any budget.
    pub(super) fn budgeted_spending(&self, spans: &Spans, prices: &Prices) -> Result<Spending> {
        self.spending(spans, &self.base.settings().budgeted_spans(), prices)
    }

    /// Adds what the other hosts have spent to the plan's account in `spending`, and returns how
    /// much of each of the plan's `budgets` is used.
    pub(super) fn plan_standings(
        &self,
        spending: &mut Spending,
        budgets: BudgetSet,
        spans: &Spans,
    ) -> Result<Vec<BudgetStanding>> {
        let others = self.other_hosts()?;
        others.iter().for_each(|others| others.add_to(&mut spending.plan, spans));
        let mut standings = spending.plan.standings(None, budgets, spans);
        if let Some(note) = others.map(|others| others.in_words(spans.now)) {
            standings.iter_mut().for_each(|standing| standing.in_words += &format!(", {note}"));
        }
        Ok(standings)
    }
}

/// Whether a budget can pause an agent that has these `limits`.
pub fn may_pause(settings: &Settings, limits: &Limits) -> bool {
    limits.enforce && !spans_of([limits.budgets(), settings.plan_budgets()].into_iter()).is_empty()
}
