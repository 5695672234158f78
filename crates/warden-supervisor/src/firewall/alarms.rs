//! Spikes, and budgets that are nearly or wholly spent.

use warden_burn::Standing;
use warden_core::policy::Budget;
use warden_core::text::thousands;
use warden_core::time::{roughly, to_the_second};
use warden_core::{Result, Timestamp};

use super::Pause;
use super::spending::{Account, SPIKE_WINDOW, Spending};
use crate::Supervisor;
use crate::chat::Subject;

const WHERE_TO_LOOK: &str = "`session-warden burn` shows what consumed it.";

/// When a breach ends, and its figures.
type Breach = (Timestamp, String);

impl Supervisor {
    /// Returns the pauses that the breaches call for.
    pub(super) fn raise_alarms(&self, spending: &Spending) -> Result<Vec<Pause>> {
        let settings = self.settings();
        for (chat, trail) in &spending.sessions {
            let limit = settings.limits_of(&chat.key.agent).spike_tokens;
            if limit > 0 && trail.beyond_one_refill() > limit {
                let [consumed, limit] = [trail.total().tokens.consumed(), limit].map(thousands);
                let text = format!(
                    "The session consumed {consumed} tokens in {}, limit {limit}. It is left running. {WHERE_TO_LOOK}",
                    roughly(SPIKE_WINDOW)
                );
                self.alarm("burn", Subject::Chat(chat), "", &text)?;
            }
        }

        let of_plan = self.judge_budget(Subject::Fleet, &spending.plan)?;
        let mut pauses = Vec::new();
        for ((runtime, agent), account) in &spending.agents {
            let own = self.judge_budget(Subject::Agent(runtime, agent), account)?;
            let breach = own.max(of_plan.clone()).filter(|_| settings.limits_of(agent).enforce);
            pauses.extend(
                breach.map(|(until, why)| Pause::new(runtime, agent, self.now(), Some(until), why)),
            );
        }
        Ok(pauses)
    }

    fn judge_budget(&self, about: Subject<'_>, account: &Account) -> Result<Option<Breach>> {
        let (settings, window) = (self.settings(), self.settings().budget_window);
        let (who, limits, budget) = match about.agent() {
            Some((_, agent)) => {
                (agent, settings.limits_of(agent), settings.limits_of(agent).budget)
            }
            None => ("The plan", &settings.limits, settings.plan_budget),
        };
        self.warn_of_unpriced(budget, account)?;
        let Some(Standing { percent, figures, breached_until, .. }) =
            account.trail.against(budget, window)
        else {
            return Ok(None);
        };
        let standing =
            format!("{who} is at {percent}% of its budget for {}: {figures}", roughly(window));
        if let Some(until) = breached_until {
            let text = format!(
                "{standing}. It is back under it at {} at the earliest. {WHERE_TO_LOOK}",
                to_the_second(until)
            );
            return self.alarm("budget", about, "", &text).map(|()| Some((until, standing)));
        } else if limits.warn_percent > 0 && percent >= limits.warn_percent {
            self.alarm("warn", about, "", &format!("{standing}. {WHERE_TO_LOOK}"))?;
        }
        Ok(None)
    }

    fn warn_of_unpriced(&self, budget: Budget, account: &Account) -> Result<()> {
        let today = self.now().as_second().div_euclid(86_400);
        account.unpriced.iter().filter(|_| budget.cents > 0).try_for_each(|model| {
            let text = format!(
                "A budget in dollars leaves out {model}, which has no price. Add it to prices.json."
            );
            self.alert("unpriced", Subject::Fleet, &format!("{today} {model}"), &text)
        })
    }
}
