//! What the fleet's other hosts have spent, which counts toward the plan's budgets.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_burn::Tally;
use warden_core::policy::Span;
use warden_core::time::{between, roughly};
use warden_core::{Error, ErrorKind, Hosts, Result, Spent, Timestamp};
use warden_extract::redact;
use warden_host::files;

use super::Budgets;
use super::spending::{Account, Spans};
use crate::alerts::texts;
use crate::base::{Subject, keys, spans_of};

/// The time limit for one request for the other hosts' spending. It is short because pauses must
/// begin and end on time, whether or not the service answers.
const DEADLINE: Duration = Duration::from_secs(5);

/// The last known spending of the fleet's other hosts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OtherHosts {
    /// When the other hosts' figures were last read, if ever.
    pub read_at: Option<Timestamp>,
    /// The number of other hosts.
    pub count: usize,
    /// The other hosts' total spending in each of [`Span::ALL`]. It is zero for a span in which the
    /// plan has no budget.
    pub spent: [Spent; 3],
    /// The error from the last attempt to read the figures, if that attempt failed.
    pub fault: Option<String>,
}

impl OtherHosts {
    /// Adds the other hosts' spending to the `plan` account. A figure counts only while the time at
    /// which it was read is within its span.
    pub(super) fn add_to(&self, plan: &mut Account, spans: &Spans) {
        for (span, spent) in Span::ALL.into_iter().zip(self.spent) {
            if let Some(at) = self.read_at.filter(|at| *at >= spans.start(span)) {
                plan.add(
                    span,
                    at,
                    Tally::new(1, [spent.tokens, 0, 0, 0, 0].into(), Some(spent.dollars)),
                );
            }
        }
    }

    /// Says which hosts the plan's figures include, as the end of a sentence, such as "with 2 other
    /// hosts".
    pub fn in_words(&self, now: Timestamp) -> String {
        let hosts = format!("{} other host{}", self.count, if self.count == 1 { "" } else { "s" });
        match (self.read_at, &self.fault) {
            (_, None) => format!("with {hosts}"),
            (Some(at), Some(fault)) => {
                format!(
                    "with the figures of {hosts} from {} ago ({fault})",
                    roughly(between(at, now))
                )
            }
            (None, Some(fault)) => format!("without the other hosts ({fault})"),
        }
    }
}

impl Budgets {
    /// This warden's random id, which is created on first use and kept in the state folder.
    /// Implements `Supervisor::id`.
    pub fn id(&self) -> Result<String> {
        let Some(path) = self.base.path("warden-id") else { return Ok("unnamed".into()) };
        let mut id = String::new();
        files::update(&path, |old| {
            let old = String::from_utf8_lossy(old.unwrap_or_default()).trim().to_owned();
            let is_new = old.is_empty();
            id = if is_new { format!("{:016x}", fastrand::u64(..)) } else { old };
            Ok(is_new.then(|| id.clone().into_bytes()))
        })?;
        Ok(id)
    }

    /// The other hosts' spending as it was last stored. Implements `Supervisor::other_hosts`.
    pub fn other_hosts(&self) -> Result<Option<OtherHosts>> {
        Ok(self.base.store().value(keys::OTHER_HOSTS)?.flatten())
    }

    /// Fetches and stores the other hosts' spending. If that fails, the last figures are kept, and
    /// the first failure raises an alarm.
    pub(super) async fn ask_other_hosts(&self) -> Result<()> {
        let wanted = spans_of(std::iter::once(self.base.settings().plan_budgets()));
        let hosts = self.hosts.as_deref().filter(|_| !wanted.is_empty());
        let old = self.other_hosts()?;
        let new = match hosts {
            None => None,
            Some(hosts) => Some(self.read_hosts(hosts, &wanted).await.unwrap_or_else(|fault| {
                let fault = Some(redact(&fault.to_string()).into_owned());
                OtherHosts { fault, ..old.clone().unwrap_or_default() }
            })),
        };
        if new == old {
            return Ok(());
        }
        self.base.store().note(|changes| changes.set_value(keys::OTHER_HOSTS, &new))?;
        let is_out = |hosts: &OtherHosts| hosts.fault.is_some();
        match new.filter(|new| is_out(new) && !old.as_ref().is_some_and(is_out)) {
            Some(new) => {
                let text = texts::other_hosts_unknown(&new.in_words(self.base.now()));
                self.alerts.alarm("hosts", Subject::Fleet, "", text)
            }
            None => Ok(()),
        }
    }

    async fn read_hosts(&self, hosts: &dyn Hosts, wanted: &[Span]) -> Result<OtherHosts> {
        let spans = self.spans();
        let own_id = self.id()?;
        let mut found = OtherHosts { read_at: Some(spans.now), ..OtherHosts::default() };
        let mut ids = BTreeSet::new();
        for &span in wanted {
            let asking = hosts.spent(span, between(spans.start(span), spans.now));
            let late = |_| {
                Error::new(
                    ErrorKind::Timeout,
                    format!("no answer came within {}", roughly(DEADLINE)),
                )
            };
            let mut wardens = tokio::time::timeout(DEADLINE, asking).await.map_err(late)??;
            // Leave out this host, because the ledger has a newer figure for it.
            wardens.remove(&own_id);
            for (id, spent) in wardens {
                let sum = &mut found.spent[span as usize];
                sum.tokens = sum.tokens.saturating_add(spent.tokens);
                sum.dollars += spent.dollars;
                ids.insert(id);
            }
        }
        Ok(OtherHosts { count: ids.len(), ..found })
    }
}
