//! Which providers' weekly limits are near or hit.

use std::time::Duration;

use warden_burn::wall::Axis;
use warden_core::text::one_line;
use warden_core::time::{after, between};
use warden_core::{Result, Timestamp};

use super::{Demotion, RateGuard, RateLimits};
use crate::{ChatReport, Supervisor};

const CLAUDE: &str = "anthropic";
/// Just after a reset, last week's share can still be reported, with next week's time.
const SETTLING: Duration = Duration::from_hours(1);
/// No weekly limit lifts later.
const WEEK: Duration = Duration::from_hours(7 * 24 + 1);

impl RateGuard {
    pub(super) async fn signals(
        &self,
        supervisor: &Supervisor,
        known: &RateLimits,
    ) -> Result<Vec<Demotion>> {
        let (now, ladder) = (supervisor.now(), &supervisor.settings().ladder);
        let is_settled = known
            .ended
            .iter()
            .all(|old| old.provider != CLAUDE || after(old.resets_at, SETTLING) < now);
        let limits = self.quota.iter().flat_map(|log| log.limits(now, ladder));
        let mut near = limits.filter(|limit| {
            is_settled && limit.axis == Axis::SevenDay && limit.forecast.used >= self.percent as f64
        });
        let of_quota = near.find_map(|limit| {
            let detail = format!("its weekly limit is {}% used", limit.forecast.used.floor());
            Some(Demotion::new(CLAUDE, now, limit.resets_at?, detail))
        });

        let changeable = supervisor.runtimes().iter().filter(|runtime| runtime.models().is_some());
        let changeable: Vec<_> = changeable.cloned().collect();
        let chats = supervisor.survey_of(&changeable, crate::survey::Scope::All).await?.chats;
        let mut refusals: Vec<_> = chats
            .iter()
            .filter_map(|chat| refusal_in(chat, supervisor, known.changed_at))
            .collect();
        // One that states its end is as a rule the sooner.
        refusals.sort_by_key(|signal| signal.resets_at);
        Ok(of_quota.into_iter().chain(refusals).collect())
    }
}

fn refusal_in(
    chat: &ChatReport,
    supervisor: &Supervisor,
    changed_at: Option<Timestamp>,
) -> Option<Demotion> {
    let (now, agent) = (supervisor.now(), &chat.state.key.agent);
    // An earlier one came from a chain that is no longer there.
    let (at, failure) =
        chat.vitals.weekly_refusal.as_ref().filter(|(at, _)| Some(*at) > changed_at)?;
    let until =
        failure.weekly_limit_until(*at).filter(|end| *end > now && between(now, *end) <= WEEK)?;
    let provider =
        if failure.clears_at.is_some() || failure.message.contains("hit your weekly limit") {
            CLAUDE.into()
        } else {
            let models = supervisor.runtime(&chat.runtime).ok()?.models()?;
            let first = || models.chain(agent).ok()?.into_iter().next();
            models.provider_of(agent, &chat.state.model_override.clone().or_else(first)?)?
        };
    let detail = format!("{agent} was refused: {}", one_line(&failure.message, 120));
    Some(Demotion::new(&provider, now, until, detail))
}
