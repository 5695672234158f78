//! The rate guard. When a provider's weekly limit is near or hit, it moves that provider to the end
//! of each agent's chain of models, and moves it back after the limit resets.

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
use crate::alerts::texts;
use crate::base::Subject;
use crate::quota::QuotaLog;

const LIMITS_KEY: &str = "rate_guard";
const CURSORS_KEY: &str = "rate_guard_cursors";

/// Moves a provider that is near or at its weekly limit to the end of each agent's chain of models,
/// and back after the reset. It is also a [`Job`](crate::Job), which runs only once it is enabled.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RateGuard {
    /// Whether providers are demoted. Demoted providers are restored either way.
    pub demotes: bool,
    /// The usage of Claude's weekly limit, in percent, at which the limit counts as near.
    pub percent: u64,
    /// How long after its limit resets a provider is restored.
    pub grace: Duration,
    /// Whether an alert is raised when a provider is demoted or restored.
    pub notifies: bool,
    /// Whether the gateway is restarted after every change, even if it would load the change by
    /// itself.
    pub restarts: bool,
    /// The quota log of the Claude login that the agents use.
    pub quota: Option<QuotaLog>,
}

impl Default for RateGuard {
    fn default() -> Self {
        let grace = Duration::from_secs(120);
        Self { demotes: true, percent: 95, grace, notifies: true, restarts: false, quota: None }
    }
}

/// A period during which one provider is kept at the end of the agents' chains of models.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Demotion {
    /// The provider that is demoted.
    pub provider: String,
    /// When the demotion began or, for one that is over, when it ended.
    pub since: Timestamp,
    /// When the limit lifts, as known when the demotion began. It is not updated, because later
    /// figures can belong to next week.
    pub resets_at: Timestamp,
    /// The evidence that the limit is near or hit, as text.
    pub detail: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_untold: bool,
}

impl Demotion {
    fn new(provider: &str, since: Timestamp, resets_at: Timestamp, detail: String) -> Self {
        Self { provider: provider.into(), since, resets_at, detail, is_untold: true }
    }
}

/// The rate guard's stored state: its demotions, and the chain changes that it has yet to undo.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct RateLimits {
    /// The demotions that are in force.
    pub active: Vec<Demotion>,
    /// Each provider's most recent finished demotion, in the order in which they ended.
    pub ended: Vec<Demotion>,
    held: Vec<MovedChain>,
    changed_at: Option<Timestamp>,
    owed_restarts: Vec<RuntimeId>,
}

impl RateLimits {
    /// The agents whose chain of models is currently reordered by a demotion.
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

/// What one run of the rate guard did, or would do in a dry run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Guarded {
    /// The agents in whose chain a provider was demoted, each with its new first model.
    pub demoted: Vec<(String, String)>,
    /// The agents whose original chain was restored, each with its new first model.
    pub restored: Vec<(String, String)>,
    /// The agents whose chain could not be changed, each with the reason. A later run tries them
    /// again.
    pub failed: Vec<(String, String)>,
    /// Problems that did not prevent a change.
    pub warnings: Vec<String>,
    /// The rate guard's state after the run.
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
            "no agent's models needed changing".into()
        } else {
            parts.join("; ")
        })
    }
}

impl RateGuard {
    /// Ends the demotions that are over, begins new ones, and updates the agents' chains to match.
    /// Implements [`look`](Self::look).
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
        let demoted: Vec<_> = limits.demoted().map(str::to_owned).collect();

        let stays =
            |(agent, why): (&str, &str)| format!("{agent} is unchanged, and is tried again: {why}");
        let faults: Vec<_> = limits.failed().map(stays).chain(done.warnings.clone()).collect();
        let ended = limits.ended.iter_mut().map(|limit| (limit, false));
        for (limit, is_active) in ended.chain(limits.active.iter_mut().map(|limit| (limit, true))) {
            if !std::mem::take(&mut limit.is_untold) || !self.notifies {
                continue;
            }
            let Demotion { provider, detail, resets_at, .. } = limit;
            let text = match is_active {
                true => {
                    texts::provider_limited(provider, &switcher.alerts.time(*resets_at), &demoted)
                        .detail(detail)
                }
                false => texts::provider_back(provider),
            };
            let occasion = format!("{provider} {} {is_active}", to_the_second(*resets_at));
            switcher.alerts.alert(
                "rate-guard",
                Subject::Fleet,
                &occasion,
                text.details(&faults),
            )?;
        }
        limits.save(switcher, false)?;
        switcher.alerts.flush().await
    }
}

impl Switcher {
    /// Loads the rate guard's stored state. Implements `Supervisor::rate_limits`.
    pub fn rate_limits(&self) -> Result<RateLimits> {
        Ok(self.base.store().value(LIMITS_KEY)?.unwrap_or_default())
    }
}
