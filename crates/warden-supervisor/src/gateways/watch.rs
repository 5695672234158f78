//! Detects a gateway that is down or frozen. Each outage gets one alert and one all-clear.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::policy::Sleep;
use warden_core::time::{apart, between};
use warden_core::{Activity, Pulse, Result, Runtime, RuntimeId, Timestamp};

use super::Gateways;
use crate::alerts::texts;
use crate::base::{ChatId, name_chats};

/// How long a gateway must be down before we raise an alert. By then a service manager would have
/// restarted it.
const SURELY_DOWN: Duration = Duration::from_secs(60);
/// How long a gateway must fail to answer before we raise an alert. This is longer than for one
/// that is down, because a gateway that is starting or very busy can be slow to answer.
const SURELY_FROZEN: Duration = Duration::from_secs(120);
/// The longest gap between two failed checks that still counts as one outage. After a longer gap,
/// such as a reboot, the gateway may have been up in between.
const LONGEST_GAP: Duration = Duration::from_secs(600);
/// If we have never seen a gateway up, its outage raises an alert only if a chat is waiting for it
/// or has used it within this time.
const IN_USE: Duration = Duration::from_hours(24);

/// The stored outage state of one gateway.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Watch {
    was_ever_up: bool,
    /// The times of the first and the last of the consecutive checks that found the gateway out of
    /// service.
    outage: Option<(Timestamp, Timestamp)>,
    /// `None` until the outage is confirmed, and then whether an alert was raised for it.
    was_alerted: Option<bool>,
}

fn store_key(runtime: &RuntimeId) -> String {
    format!("gateway {runtime}")
}

impl Gateways {
    fn watch_of(&self, runtime: &RuntimeId) -> Result<Watch> {
        Ok(self.base.store().value(&store_key(runtime))?.unwrap_or_default())
    }

    /// Whether a person has been told that this gateway is out of service, and not yet that it is up.
    pub fn is_out(&self, runtime: &RuntimeId) -> Result<bool> {
        Ok(self.base.settings().watch_gateways && self.watch_of(runtime)?.was_alerted == Some(true))
    }

    /// Checks again each gateway of `runtimes` that was out of service when it was last checked.
    pub async fn follow_outages(&self, runtimes: &[Arc<dyn Runtime>]) -> Result<()> {
        for runtime in runtimes {
            if self.watch_of(runtime.id())?.outage.is_some() {
                self.look_at_gateway(&**runtime).await?;
            }
        }
        Ok(())
    }

    pub async fn look_at_gateway(&self, runtime: &dyn Runtime) -> Result<()> {
        match runtime.gateway().filter(|_| self.base.settings().watch_gateways) {
            Some(gateway) => self.note_pulse(runtime, gateway.pulse().await).await,
            None => Ok(()),
        }
    }

    /// Records the result of a check of the gateway, and raises an alert or an all-clear if one is
    /// due.
    pub async fn note_pulse(&self, runtime: &dyn Runtime, pulse: Pulse) -> Result<()> {
        let id = runtime.id();
        let now = self.base.now();
        let before = self.watch_of(id)?;
        let mut watch = before.clone();
        match (pulse, before.outage) {
            _ if !self.base.settings().watch_gateways => {}
            (Pulse::Up(_), outage) => {
                if let Some((since, _)) = outage.filter(|_| before.was_alerted == Some(true)) {
                    let text = texts::gateway_back(id, between(since, now));
                    self.alerts.alert("all-clear", None, &format!("{id} {since}"), text)?;
                }
                watch = Watch { was_ever_up: true, ..Watch::default() };
            }
            _ if before.was_alerted.is_some() => {}
            (_, outage) => {
                let since = outage
                    .filter(|(_, last)| apart(*last, now) <= LONGEST_GAP)
                    .map_or(now, |(since, _)| since);
                watch.outage = Some((since, now));
                let sure_after = if pulse == Pulse::Down { SURELY_DOWN } else { SURELY_FROZEN };
                if Sleep::time_awake(&self.base.past(now)?.sleeps, since, now) >= sure_after {
                    watch.was_alerted = Some(
                        self.alert_about_outage(runtime, pulse, since, before.was_ever_up).await?,
                    );
                }
            }
        }
        if watch != before {
            self.base.store().commit(|changes| changes.set_value(&store_key(id), &watch))?;
            self.alerts.flush().await?;
        }
        Ok(())
    }

    /// Raises an alert about a confirmed outage, unless the gateway seems to be unused. Returns
    /// whether it raised one.
    async fn alert_about_outage(
        &self,
        runtime: &dyn Runtime,
        pulse: Pulse,
        since: Timestamp,
        was_ever_up: bool,
    ) -> Result<bool> {
        let id = runtime.id();
        let rotating = self.base.store().open_rotations()?;
        let chats = runtime.list_sessions().await.unwrap_or_default().sessions;
        let is_rotating = |key| rotating.contains(&ChatId { runtime: id.clone(), key }.name());
        let waiting: Vec<_> = (chats.iter())
            .filter(|chat| chat.activity == Activity::Running || is_rotating(chat.key.clone()))
            .map(|chat| chat.key.clone())
            .collect();
        if !was_ever_up
            && waiting.is_empty()
            && !chats.iter().any(|chat| apart(chat.updated_at, since) < IN_USE)
        {
            return Ok(false);
        }
        let text = texts::gateway_out(
            id,
            pulse == Pulse::Down,
            &self.alerts.time(since),
            &runtime.gateway().map(|gateway| gateway.restart_command()).unwrap_or_default(),
            &name_chats(self.base.runtimes(), waiting.iter().map(|key| (id, key))),
        );
        self.alerts.alert("gateway", None, &format!("{id} {since}"), text).map(|()| true)
    }
}
