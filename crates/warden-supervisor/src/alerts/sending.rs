//! Bringing an alert to each notifier once, at a pace that people and services can bear.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::time::{after, between};
use warden_core::{Alert, Error, ErrorKind, Notifier, Result, Timestamp};
use warden_extract::redact;

use super::Alerts;
use crate::base::store::{Lane, Queued};
use crate::base::{Record, Subject, keys};
use crate::outbox::{Attempted, Handler, Trouble, backoff_after};

const DEADLINE: Duration = Duration::from_secs(30);
const HOUR: Duration = Duration::from_secs(3600);
/// A notifier that asks for a shorter rest is waited for on the spot.
const SHORT_BACKOFF: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(86_400);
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

/// What came of sending an alert to one notifier.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NotifierResult {
    /// The notifier's name.
    pub name: String,
    /// Why the alert was not sent, if it was not.
    pub fault: Option<Error>,
}

impl Handler for Alerts {
    type Item = Notice;
    const LANE: Lane = Lane::Alerts;

    async fn attempt(&self, queued: &mut Queued<Notice>) -> Result<Attempted> {
        if queued.expired {
            Ok(Attempted::Closed)
        } else {
            self.send_to_all(&mut queued.item, &queued.key).await
        }
    }
}

impl Alerts {
    /// Sends the alerts that are due.
    pub async fn flush(&self) -> Result<()> {
        self.outbox.drain(self).await
    }

    async fn send_to_all(&self, notice: &mut Notice, key: &str) -> Result<Attempted> {
        let mut has_tried = false;
        let mut is_owed = false;
        for (name, notifier) in self.named_notifiers() {
            let now = self.base.now();

            if notice.settled.contains(&name) {
                continue;
            } else if self.trouble(&name)?.is_backing_off(now, LONGEST_BACKOFF) {
                is_owed = true;
                continue;
            }
            has_tried = true;
            notice.alert.late_since = Some(notice.raised_at).filter(|at| between(*at, now) > LATE);
            match self.send(&name, notifier, &notice.alert).await? {
                Some(fault) if fault.is_retryable() => is_owed = true,
                _ => {
                    notice.settled.push(name);
                    // A stop during the next notifier must not repeat this one.
                    self.base
                        .store()
                        .note(|changes| changes.set_item(Lane::Alerts, key, notice))?;
                }
            }
        }
        Ok(match (is_owed, has_tried) {
            (false, _) => Attempted::Closed,
            (true, true) => Attempted::Pending,
            (true, false) => Attempted::Untouched,
        })
    }

    /// Queues `text` for the notifiers, with its `record`, unless `key` has been. Returns whether it did.
    pub fn notify(
        &self,
        key: &str,
        cause: &str,
        about: Subject<'_>,
        text: &str,
        record: Option<&Record>,
    ) -> Result<bool> {
        let _alone = self.base.lock("notices").take()?;
        let now = self.base.now();
        let mut hours: BTreeMap<String, (Timestamp, u64)> =
            self.base.store().value(keys::ALERTS_SENT)?.unwrap_or_default();
        hours.retain(|_, (since, _)| *since <= now && between(*since, now) < HOUR);
        let (_, count) = hours.entry(cause.to_owned()).or_insert((now, 0));
        *count += 1;
        let most = self.base.settings().alerts_per_hour;
        let beyond = if most == 0 { 0 } else { count.saturating_sub(most) };
        let mut alert = Alert::new(cause, about.session(), text);
        alert.agent = about.agent().map(|(_, agent)| agent.to_owned());
        if beyond == 1 {
            alert.text += &format!(
                "\n\nMore than {most} alerts of this kind came within an hour. For the rest of it \
                 they are only in `session-warden history`."
            );
        }
        let item = Notice { alert, raised_at: now, settled: Vec::new() };
        self.base.store().commit(|changes| {
            if !changes.queue(Lane::Alerts, key, &item, now, self.base.settings().alert_lifetime)? {
                return Ok(false);
            } else if beyond > 1 || self.notifiers.is_empty() {
                changes.close_item(key, now)?;
            }
            changes.close_all_but_newest(Lane::Alerts, MOST_WAITING, now)?;
            changes.set_value(keys::ALERTS_SENT, &hours)?;
            record.map(|record| changes.record(record)).transpose().map(|_| true)
        })
    }

    /// See `Supervisor::try_notifiers`.
    pub async fn try_notifiers(&self, alert: &Alert) -> Result<Vec<NotifierResult>> {
        self.base.ensure_may_act()?;
        let mut outcomes = Vec::new();
        for (name, notifier) in self.named_notifiers() {
            let fault = self.send(&name, notifier, alert).await?;
            outcomes.push(NotifierResult { name, fault });
        }
        Ok(outcomes)
    }

    /// The names of the notifiers, each with what keeps it from working.
    pub fn notifier_faults(&self) -> Result<Vec<(String, Option<String>)>> {
        let with_fault = |(name, _): (String, _)| Ok((name.clone(), self.trouble(&name)?.fault));
        self.named_notifiers().into_iter().map(with_fault).collect()
    }

    fn named_notifiers(&self) -> Vec<(String, &dyn Notifier)> {
        let all = &self.notifiers;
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
        Ok(self.base.store().value(&format!("notifier {notifier}"))?.unwrap_or_default())
    }

    /// Returns the notifier's fault, if it had one. An error is the store's.
    async fn send(&self, name: &str, to: &dyn Notifier, alert: &Alert) -> Result<Option<Error>> {
        let once = || async {
            let late = |_| Err(Error::new(ErrorKind::Timeout, "it did not answer in time"));
            tokio::time::timeout(DEADLINE, to.notify(alert)).await.unwrap_or_else(late).err()
        };
        let mut fault = once().await;
        if let Some(backoff) =
            fault.as_ref().and_then(Error::retry_after).filter(|r| *r <= SHORT_BACKOFF)
        {
            tokio::time::sleep(backoff).await;
            fault = once().await;
        }
        let mut trouble = Trouble::default();
        if let Some(fault) = &fault {
            trouble.failures = self.trouble(name)?.failures.saturating_add(1);
            let own_backoff =
                if fault.is_retryable() { backoff_after(trouble.failures) } else { Duration::ZERO };
            let backoff =
                own_backoff.max(fault.retry_after().unwrap_or_default()).min(LONGEST_BACKOFF);
            let said = redact(&fault.to_string()).into_owned();
            if trouble.failures.is_power_of_two() {
                tracing::error!("ERROR an alert cannot be sent to {name}: {said}");
            }
            trouble.backoff_until = Some(after(self.base.now(), backoff));
            trouble.fault = (!fault.is_retryable() || trouble.failures > 5).then_some(said);
        }
        self.base
            .store()
            .note(|changes| changes.set_value(&format!("notifier {name}"), &trouble))?;
        Ok(fault)
    }
}
