//! Moving a provider whose weekly limit is near or hit to the end of each chain, and back after its reset.

mod chains;
mod moving;
mod signals;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::time::{after, to_the_second};
use warden_core::{Result, RuntimeId, Timestamp};

use self::moving::{MovedChain, Mover};
use self::signals::{Cursors, refusals};
use super::Switcher;
use crate::base::Subject;
use crate::quota::QuotaLog;

const LIMITS_KEY: &str = "rate_guard";
const CURSORS_KEY: &str = "rate_guard_cursors";

/// The guard, which is also a [`Job`](crate::Job) that waits until it is enabled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RateGuard {
    /// Whether it demotes. It restores in any case.
    pub demotes: bool,
    /// The used share of Claude's weekly limit, in percent, from which that counts as near.
    pub percent: u64,
    /// How long after the reset a provider is restored.
    pub grace: Duration,
    /// Whether it alerts.
    pub notifies: bool,
    /// Whether it also restarts a gateway that would take up a change by itself.
    pub restarts: bool,
    /// The quota of the Claude login that the agents use.
    pub quota: Option<QuotaLog>,
}

impl Default for RateGuard {
    fn default() -> Self {
        let grace = Duration::from_secs(120);
        Self { demotes: true, percent: 95, grace, notifies: true, restarts: false, quota: None }
    }
}

/// One provider's time at the end of the chains.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Demotion {
    /// The provider.
    pub provider: String,
    /// When it began or, once it has ended, when it did that.
    pub since: Timestamp,
    /// When the limit lifts, as it was known at the start. Later figures can be next week's.
    pub resets_at: Timestamp,
    /// The evidence.
    pub detail: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_untold: bool,
}

impl Demotion {
    fn new(provider: &str, since: Timestamp, resets_at: Timestamp, detail: String) -> Self {
        Self { provider: provider.into(), since, resets_at, detail, is_untold: true }
    }
}

/// What the guard has done, and has yet to undo.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RateLimits {
    /// The demotions that are in force.
    pub active: Vec<Demotion>,
    /// The last one of each provider that has ended, the latest last.
    pub ended: Vec<Demotion>,
    held: Vec<MovedChain>,
    changed_at: Option<Timestamp>,
    owed_restarts: Vec<RuntimeId>,
}

impl RateLimits {
    /// The agents whose chain is not their own at present.
    pub fn demoted(&self) -> impl Iterator<Item = &str> {
        self.held.iter().filter(|held| held.is_demoted()).map(|held| &*held.agent)
    }

    /// The agents whose chain could not be changed, each with the reason.
    pub fn failed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.held.iter().filter_map(|held| Some((&*held.agent, held.fault.as_deref()?)))
    }

    fn save(&self, switcher: &Switcher, is_dry: bool) -> Result<()> {
        let save = || switcher.base.store().commit(|changes| changes.set_value(LIMITS_KEY, self));
        if is_dry { Ok(()) } else { save() }
    }
}

/// What one run did, or would do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Guarded {
    /// The agents that have lost a provider's place, each with its first model now.
    pub demoted: Vec<(String, String)>,
    /// The same for those that have their own chain back.
    pub restored: Vec<(String, String)>,
    /// The agents that stay as they were, each with the reason. They are tried again.
    pub failed: Vec<(String, String)>,
    /// What went wrong without stopping a change.
    pub warnings: Vec<String>,
    /// How things stand afterwards.
    pub limits: RateLimits,
    is_dry: bool,
}

impl fmt::Display for Guarded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let moved = self.demoted.iter().chain(&self.restored);
        let moved = moved.map(|(agent, model)| format!("{agent} now runs on {model}"));
        let failed = self
            .failed
            .iter()
            .map(|(agent, why)| format!("{agent} is unchanged, and is tried again: {why}"));
        let parts: Vec<_> = moved.chain(failed).chain(self.warnings.clone()).collect();
        f.write_str(&if parts.is_empty() {
            "no chain needed changing".into()
        } else {
            parts.join("; ")
        })
    }
}

impl RateGuard {
    /// Does the work of [`look`](Self::look).
    pub(crate) async fn adjust_chains(
        &self,
        switcher: &Switcher,
        restores_now: bool,
    ) -> Result<Guarded> {
        let mut limits = switcher.rate_limits()?;
        let now = switcher.base.now();
        let mut done =
            Guarded { is_dry: switcher.base.ensure_may_act().is_err(), ..Guarded::default() };
        let is_over =
            |limit: &mut Demotion| restores_now || after(limit.resets_at, self.grace) <= now;
        for limit in limits.active.extract_if(.., is_over) {
            limits.ended.retain(|old| old.provider != limit.provider);
            limits.ended.push(Demotion { since: now, is_untold: true, ..limit });
        }
        let known: Cursors = switcher.base.store().value(CURSORS_KEY)?.unwrap_or_default();
        let mut cursors = known.clone();
        let mut signals = Vec::new();
        if self.demotes {
            signals.extend(self.quota_signal(switcher, &limits));
            signals.extend(refusals(switcher, &mut cursors, &limits).await);
        }
        for signal in signals {
            let waived = limits.ended.iter().filter(|old| old.resets_at > now);
            if limits.active.iter().chain(waived).all(|known| known.provider != signal.provider) {
                limits.active.push(signal);
            }
        }

        if cursors != known && !done.is_dry {
            switcher.base.store().commit(|changes| {
                changes.set_value(CURSORS_KEY, &cursors).and(changes.set_value(LIMITS_KEY, &limits))
            })?;
        }

        let is_idle =
            limits.active.is_empty() && limits.held.is_empty() && limits.owed_restarts.is_empty();
        for runtime in
            switcher.base.runtimes().iter().filter(|runtime| !is_idle && runtime.models().is_some())
        {
            let mut mover = Mover {
                switcher,
                runtime,
                limits: &mut limits,
                done: &mut done,
                has_backup: false,
            };
            let moved = mover.move_all(self.restarts).await;
            done.warnings.extend(moved.err().map(|fault| fault.to_string()));
        }
        if !done.is_dry {
            self.send_alerts(switcher, &mut limits, &done).await?;
        }
        Ok(Guarded { limits, ..done })
    }

    async fn send_alerts(
        &self,
        switcher: &Switcher,
        limits: &mut RateLimits,
        done: &Guarded,
    ) -> Result<()> {
        let demoted = limits.demoted().collect::<Vec<_>>().join(", ");
        let stays = |(agent, why): (&str, &str)| {
            format!(" {agent} is unchanged, and is tried again: {why}.")
        };
        let warnings = done.warnings.iter().map(|warning| format!(" Also, {warning}."));
        let faults: String = limits.failed().map(stays).chain(warnings).collect();
        let ended = limits.ended.iter_mut().map(|limit| (limit, false));
        for (limit, is_active) in ended.chain(limits.active.iter_mut().map(|limit| (limit, true))) {
            if !std::mem::take(&mut limit.is_untold) || !self.notifies {
                continue;
            }
            let Demotion { provider, detail, resets_at, .. } = limit;
            let until = to_the_second(*resets_at);
            let text = match (is_active, &*demoted) {
                (false, _) => format!("{provider} is back in its place in the chains of models."),
                (true, "") => format!(
                    "{provider} is limited until {until}, as {detail}. No agent was moved; only one with a fallback of another provider can be."
                ),
                (true, _) => format!(
                    "{provider} is limited until {until}, as {detail}. Until then it comes last for {demoted}. \
                     To undo that sooner, run `session-warden rate-guard --restore`."
                ),
            };
            let occasion = format!("{provider} {until} {is_active}");
            switcher.alerts.alert("rate-guard", Subject::Fleet, &occasion, &(text + &faults))?;
        }
        limits.save(switcher, false)?;
        switcher.alerts.flush().await
    }
}

impl Switcher {
    /// See `Supervisor::rate_limits`.
    pub fn rate_limits(&self) -> Result<RateLimits> {
        Ok(self.base.store().value(LIMITS_KEY)?.unwrap_or_default())
    }
}
