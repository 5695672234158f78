//! The daily digest: a summary of what was spent, and of the alarms and actions that followed.

use std::time::Duration;

use jiff::civil::Date;
use warden_burn::{By, Prices, Report, Tally};
use warden_core::Result;
use warden_core::text::{counted, in_short, one_line};
use warden_core::time::before;
use warden_host::git::project_name;

use super::Budgets;
use crate::base::store::ActionKind;
use crate::base::{ActionCount, Record, Subject, keys};

const DAY: Duration = Duration::from_secs(86_400);
/// How many of the agents and projects that spent most are listed in the digest.
const DIGEST_TOP_SPENDERS: usize = 5;

impl Budgets {
    /// Writes today's digest, if its hour has come, it is not yet written, and anything was spent.
    pub(super) fn write_digest(&self, prices: &Prices) -> Result<()> {
        let now = self.base.now();
        let settings = self.base.settings();
        let local = self.base.time_zone().to_datetime(now);
        if settings.digest_hour.is_none_or(|hour| local.hour().unsigned_abs() < hour)
            || self.base.store().value::<Date>(keys::LAST_DIGEST)? == Some(local.date())
        {
            return Ok(());
        }
        let Some(text) = self.digest(prices)? else { return Ok(()) };
        tracing::info!("DIGEST {}", one_line(&text, 2000));
        if settings.send_digest {
            self.alerts.notify(
                &format!("digest {}", local.date()),
                "digest",
                Subject::Fleet,
                &text,
                None,
            )?;
        }
        self.base.store().commit(|changes| {
            changes.record(&Record::new(now, None, ActionKind::Digest, "daily", &text))?;
            changes.set_value(keys::LAST_DIGEST, &local.date())
        })
    }

    fn digest(&self, prices: &Prices) -> Result<Option<String>> {
        let since = before(self.base.now(), DAY);
        let mut total = Tally::default();
        let report = |by| Report::new(by, self.base.time_zone().clone());
        let (mut agents, mut projects) = (report(By::Agent), report(By::Project));
        self.ledger.spend(since..=self.base.now(), prices, |spend| {
            total += spend.tally;
            if spend.payer.solo { &mut projects } else { &mut agents }.add(spend);
        })?;
        if total.calls == 0 {
            return Ok(None);
        }
        let mut spenders = [agents.into_groups(), projects.into_groups()].concat();
        spenders.sort_by(|a, b| b.tally.cost_usd.total_cmp(&a.tally.cost_usd));
        let figures = |tally: &Tally| {
            format!("{}, {} tokens", tally.cost_in_words(), in_short(tally.tokens.consumed()))
        };
        let mut lines = vec![format!("The last 24 hours, at list prices: {}.", figures(&total))];
        for spender in spenders.iter().take(DIGEST_TOP_SPENDERS) {
            let name = match spender.payer.solo {
                true => format!("your sessions in {}", project_name(spender.name.as_ref(), None)),
                false => format!("{} ({})", spender.name, spender.payer.runtime),
            };
            lines.push(format!("{}: {}.", one_line(&name, 80), figures(&spender.tally)));
        }
        let events = self.base.action_counts(since)?.into_iter().filter_map(
            |ActionCount { action, reason, count }| {
                let event = match (action.as_str(), reason.as_str()) {
                    ("alert", "burn") => "spending spike",
                    ("alert", "cache") => "broken cache",
                    ("alert", "warn") => "budget warning",
                    ("alert", "budget") => "used-up budget",
                    ("alert", "loop") => "loop",
                    ("pause", "budget") => "pause",
                    ("abort", _) => "stopped turn",
                    _ => return None,
                };
                Some(counted(count as usize, event))
            },
        );
        let events = events.collect::<Vec<_>>().join(", ");
        lines.push(format!("Alarms: {}.", if events.is_empty() { "none" } else { &events }));
        Ok(Some(lines.join("\n")))
    }
}
