//! Delivers each alert to each notifier once, with rate limits that protect both people and
//! services.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::time::{after, between};
use warden_core::{Alert, Error, ErrorKind, Notifier, Result, Timestamp};
use warden_extract::redact;

use super::Alerts;
use crate::base::store::{Lane, Queued};
use crate::base::{Record, Subject, keys};
use crate::outbox::{Attempted, FailureState, Handler, backoff_after};

/// How long a notifier may take to send one alert.
const DEADLINE: Duration = Duration::from_secs(30);
const HOUR: Duration = Duration::from_secs(3600);
/// If a notifier asks for a backoff of at most this length, we wait and retry at once instead of
/// leaving the alert in the queue.
const SHORT_BACKOFF: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(86_400);
/// An alert that is delayed by more than this says when it was first raised.
const LATE: Duration = Duration::from_secs(300);
/// The most alerts that may wait in the queue. In a long outage the oldest are dropped, but the
/// history still has them all.
const MOST_WAITING: u32 = 200;

/// An alert in the outbox, with the progress of its delivery.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    alert: Alert,
    raised_at: Timestamp,
    /// The names of the notifiers that have received the alert, or have failed in a way that is not
    /// retried.
    settled: Vec<String>,
}

/// The result of sending an alert to one notifier.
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
                    // Save the progress now, so that a shutdown during the next notifier does not
                    // send to this one again.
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

    /// Queues `text` for the notifiers and adds `record` to the history, unless `key` has already
    /// been queued. Returns whether the key was new. It also applies the limit of
    /// `alerts_per_hour`.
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
        if let Subject::Chat(chat) = about {
            alert.name = Some(self.base.name_of(chat).in_an_alert());
        }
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

    /// Sends `alert` to every notifier immediately, bypassing the queue, and returns each one's
    /// result.
    pub async fn try_notifiers(&self, alert: &Alert) -> Result<Vec<NotifierResult>> {
        self.base.ensure_may_act()?;
        let mut outcomes = Vec::new();
        for (name, notifier) in self.named_notifiers() {
            let fault = self.send(&name, notifier, alert).await?;
            outcomes.push(NotifierResult { name, fault });
        }
        Ok(outcomes)
    }

    /// Lists the name of each notifier, with the error that keeps it from working, if any.
    pub fn notifier_faults(&self) -> Result<Vec<(String, Option<String>)>> {
        let with_fault = |(name, _): (String, _)| Ok((name.clone(), self.trouble(&name)?.fault));
        self.named_notifiers().into_iter().map(with_fault).collect()
    }

    /// Pairs each notifier with a unique name, by adding a number to a name that repeats.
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

    fn trouble(&self, notifier: &str) -> Result<FailureState> {
        Ok(self.base.store().value(&format!("notifier {notifier}"))?.unwrap_or_default())
    }

    /// Sends `alert` to one notifier and updates that notifier's backoff. Returns the notifier's
    /// error, if it failed. An `Err` means that the store failed.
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
        let mut trouble = FailureState::default();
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
