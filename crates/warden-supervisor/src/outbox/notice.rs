//! Bringing an alert to each notifier once, at a pace that people and services can bear.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::time::{after, between};
use warden_core::{Alert, Error, ErrorKind, Notifier, Result, Timestamp};
use warden_extract::redact;

use super::{Item, Lane, Progress};
use crate::chat::Subject;
use crate::survey::fact;
use crate::{Record, Supervisor};

const DEADLINE: Duration = Duration::from_secs(30);
const HOUR: Duration = Duration::from_secs(3600);
/// A notifier that asks for a shorter rest is waited for on the spot.
const SHORT_REST: Duration = Duration::from_secs(5);
const LONGEST_REST: Duration = Duration::from_secs(86_400);
/// An alert that is sent later than this says when it was raised.
const LATE: Duration = Duration::from_secs(300);
/// In a long outage the oldest give way. The history has them all.
const MOST_WAITING: u32 = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    alert: Alert,
    raised_at: Timestamp,
    /// The notifiers that have it, or never will.
    settled: Vec<String>,
}

/// How a notifier has fared since it last worked.
#[derive(Default, Serialize, Deserialize)]
struct Trouble {
    failures: u32,
    rests_until: Option<Timestamp>,
    /// What is wrong, once that needs a person.
    fault: Option<String>,
}

impl Notice {
    pub(super) async fn attempt(&mut self, supervisor: &Supervisor, key: &str) -> Result<Progress> {
        let (mut has_tried, mut is_owed) = (false, false);
        for (name, notifier) in supervisor.named_notifiers() {
            let now = supervisor.now();
            let rest = supervisor.trouble(&name)?.rests_until.map(|until| between(now, until));
            if self.settled.contains(&name) {
                continue;
            } else if rest.is_some_and(|rest| !rest.is_zero() && rest <= LONGEST_REST) {
                is_owed = true;
                continue;
            }
            has_tried = true;
            self.alert.late_since = Some(self.raised_at).filter(|at| between(*at, now) > LATE);
            match supervisor.send(&name, notifier, &self.alert).await? {
                Some(fault) if fault.is_retryable() => is_owed = true,
                _ => {
                    self.settled.push(name);
                    // A stop during the next notifier must not repeat this one.
                    supervisor
                        .store()
                        .note(|changes| changes.set_item(key, &Item::Alert(self.clone())))?;
                }
            }
        }
        Ok(match (is_owed, has_tried) {
            (false, _) => Progress::Closed,
            (true, true) => Progress::Pending,
            (true, false) => Progress::Untouched,
        })
    }
}

impl Supervisor {
    /// Queues `text` for the notifiers, with its `record`, unless `key` has been. Returns whether it did.
    pub(crate) fn tell(
        &self,
        key: &str,
        cause: &str,
        about: Subject<'_>,
        text: &str,
        record: Option<&Record>,
    ) -> Result<bool> {
        let (_alone, now) = (self.own_latch("notices").take()?, self.now());
        let mut hours: BTreeMap<String, (Timestamp, u64)> =
            self.store().fact(fact::ALERTS_SENT)?.unwrap_or_default();
        hours.retain(|_, (since, _)| *since <= now && between(*since, now) < HOUR);
        let (_, count) = hours.entry(cause.to_owned()).or_insert((now, 0));
        *count += 1;
        let most = self.settings().alerts_per_hour;
        let beyond = if most == 0 { 0 } else { count.saturating_sub(most) };
        let mut alert = Alert::new(cause, about.session(), text);
        alert.agent = about.agent().map(|(_, agent)| agent.to_owned());
        if beyond == 1 {
            alert.text += &format!(
                "\n\nMore than {most} alerts of this kind came within an hour. For the rest of it \
                 they are only in `session-warden history`."
            );
        }
        let item = Item::Alert(Notice { alert, raised_at: now, settled: Vec::new() });
        self.store().commit(|changes| {
            if !changes.queue(key, &item, now, self.settings().alert_lifetime)? {
                return Ok(false);
            } else if beyond > 1 || self.0.parts.notifiers.is_empty() {
                changes.close_item(key, now)?;
            }
            changes.close_all_but_newest(Lane::Alerts, MOST_WAITING, now)?;
            changes.set_fact(fact::ALERTS_SENT, &hours)?;
            record.map(|record| changes.record(record)).transpose().map(|_| true)
        })
    }

    /// Sends `alert` to each notifier at once. Returns their names, each with its fault if it had one.
    #[doc(hidden)]
    pub async fn try_notifiers(&self, alert: &Alert) -> Result<Vec<(String, Option<Error>)>> {
        self.ensure_may_act()?;
        let mut outcomes = Vec::new();
        for (name, notifier) in self.named_notifiers() {
            let fault = self.send(&name, notifier, alert).await?;
            outcomes.push((name, fault));
        }
        Ok(outcomes)
    }

    /// The names of the notifiers, each with what keeps it from working.
    pub(crate) fn notifier_faults(&self) -> Result<Vec<(String, Option<String>)>> {
        let with_fault = |(name, _): (String, _)| Ok((name.clone(), self.trouble(&name)?.fault));
        self.named_notifiers().into_iter().map(with_fault).collect()
    }

    fn named_notifiers(&self) -> Vec<(String, &dyn Notifier)> {
        let all = &self.0.parts.notifiers;
        let named = all.iter().enumerate().map(|(at, notifier)| {
            let name = match all[..at].iter().filter(|twin| twin.name() == notifier.name()).count()
            {
                0 => notifier.name().to_owned(),
                twins => format!("{}-{}", notifier.name(), twins + 1),
            };
            (name, &**notifier)
        });
        named.collect()
    }

    fn trouble(&self, notifier: &str) -> Result<Trouble> {
        Ok(self.store().fact(&format!("notifier {notifier}"))?.unwrap_or_default())
    }

    /// Returns the notifier's fault, if it had one. An error is the store's.
    async fn send(&self, name: &str, to: &dyn Notifier, alert: &Alert) -> Result<Option<Error>> {
        let once = || async {
            let late = |_| Err(Error::new(ErrorKind::Timeout, "it did not answer in time"));
            tokio::time::timeout(DEADLINE, to.notify(alert)).await.unwrap_or_else(late).err()
        };
        let mut fault = once().await;
        if let Some(rest) = fault.as_ref().and_then(Error::retry_after).filter(|r| *r <= SHORT_REST)
        {
            tokio::time::sleep(rest).await;
            fault = once().await;
        }
        let mut trouble = Trouble::default();
        if let Some(fault) = &fault {
            trouble.failures = self.trouble(name)?.failures.saturating_add(1);
            // The first retries come at the next passes, and the rest up to four minutes apart.
            let beyond = trouble.failures.checked_sub(3).filter(|_| fault.is_retryable());
            let back_off = Duration::from_secs(beyond.map_or(0, |beyond| 15 << beyond.min(4)));
            let rest = back_off.max(fault.retry_after().unwrap_or_default()).min(LONGEST_REST);
            let said = redact(&fault.to_string()).into_owned();
            if trouble.failures.is_power_of_two() {
                tracing::error!("ERROR an alert cannot be sent to {name}: {said}");
            }
            trouble.rests_until = Some(after(self.now(), rest));
            trouble.fault = (!fault.is_retryable() || trouble.failures > 5).then_some(said);
        }
        self.store().note(|changes| changes.set_fact(&format!("notifier {name}"), &trouble))?;
        Ok(fault)
    }
}
