//! Detects which providers' weekly limits are near or hit.

use std::collections::BTreeMap;
use std::time::Duration;

use warden_burn::wall::Axis;
use warden_core::text::one_line;
use warden_core::time::{after, apart, before, between};
use warden_core::{
    Cursor, Event, EventKind, EventSink, Failure, Owner, Runtime, Source, Timestamp, Wants,
};
use warden_extract::redact;
use warden_host::{blocking, on_every_core};

use super::{Demotion, RateGuard, RateLimits};
use crate::switcher::Switcher;

const CLAUDE: &str = "anthropic";
/// How long Claude's quota figures are ignored after a reset, because last week's usage can still
/// be reported with next week's reset time. Reset times that are closer than this also count as the
/// same limit.
const QUOTA_RESET_MARGIN: Duration = Duration::from_hours(1);
/// The longest that a weekly limit can take to lift. A refusal that names a later time is ignored.
const WEEK: Duration = Duration::from_hours(7 * 24 + 1);
const LOOK_BACK: Duration = Duration::from_hours(24);

/// For each recently changed source, its change stamp and how far it has been read.
pub type Cursors = BTreeMap<String, (String, Cursor)>;

/// Collects a source's last refusal for a weekly limit: when it happened, when the limit lifts, and
/// the failure itself.
#[derive(Default)]
struct Refusal(Option<(Timestamp, Timestamp, Failure)>);

impl EventSink for Refusal {
    fn wants(&self) -> Wants {
        Wants::INCIDENTS
    }

    fn event(&mut self, event: Event) {
        if let (EventKind::ApiError(failure) | EventKind::Retry(failure), Some(at)) =
            (event.kind, event.at)
            && let Some(until) = failure.weekly_limit_until(at)
        {
            self.0 = Some((at, until, failure));
        }
    }
}

impl RateGuard {
    /// A demotion of Claude's provider, if its weekly quota is at least `percent` used.
    pub(super) fn quota_signal(&self, switcher: &Switcher, known: &RateLimits) -> Option<Demotion> {
        let now = switcher.base.now();
        let ladder = &switcher.base.settings().ladder;
        let is_settled = known
            .ended
            .iter()
            .all(|old| old.provider != CLAUDE || after(old.resets_at, QUOTA_RESET_MARGIN) < now);
        let limits = self.quota.as_ref().filter(|_| is_settled)?.limits(now, ladder);
        let week = limits.iter().find(|limit| {
            limit.axis == Axis::SevenDay && limit.forecast.used >= self.percent as f64
        })?;
        let detail = format!("its weekly limit is {}% used", week.forecast.used.floor());
        Some(Demotion::new(CLAUDE, now, week.resets_at?, detail))
    }
}

/// Reads what is new in every recently changed transcript, and returns the new cursors and the
/// refusals found. Blocks the thread.
///
/// The chats' own transcripts are not enough: if a fallback model answered, the session that was
/// refused may never have belonged to a chat.
fn read_new_refusals(
    switcher: &Switcher,
    known: &Cursors,
) -> (Cursors, Vec<(Source, Owner, Refusal)>) {
    let since = before(switcher.base.now(), LOOK_BACK);
    let mut cursors = Cursors::new();
    let mut found = Vec::new();
    for (keeper, history) in switcher
        .base
        .runtimes()
        .iter()
        .filter_map(|runtime| Some((runtime.id(), runtime.history()?)))
    {
        // Errors are ignored here, because the passes report sources that cannot be listed or read.
        let mut sources = history.usage_sources().unwrap_or_default().sources;
        sources.retain(|source| source.modified.is_none_or(|at| at >= since));
        let read = on_every_core(sources, |source| {
            let key = format!("{keeper} {}", source.id);
            let mut refusal = Refusal::default();
            let (stamp, cursor) = known.get(&key).cloned().unwrap_or_default();
            let cursor = if stamp == source.stamp {
                cursor
            } else {
                history.read(&source, &cursor, &mut refusal).ok()?
            };
            let owner = refusal.0.as_ref().and_then(|_| history.owner(&source).ok());
            Some((
                (key, (source.stamp.clone(), cursor)),
                owner.map(|owner| (source, owner, refusal)),
            ))
        });
        for (cursor, hit) in read.into_iter().flatten() {
            cursors.extend([cursor]);
            found.extend(hit.filter(|(_, owner, _)| !owner.personal).map(
                |(source, mut owner, refusal)| {
                    owner.runtime.get_or_insert_with(|| keeper.clone());
                    (source, owner, refusal)
                },
            ));
        }
    }
    (cursors, found)
}

/// Guesses which provider refused a call: that of the first model the chat would try which is
/// consistent with the error message.
async fn provider_behind(
    runtime: &dyn Runtime,
    source: &Source,
    agent: &str,
    failure: &Failure,
) -> Option<String> {
    let chosen =
        runtime.read_state(&source.session).await.ok().and_then(|chat| chat.model_override);
    let models = runtime.models()?;
    let tried = chosen.into_iter().chain(models.chain(agent).ok()?);
    let fits =
        |provider: &String| provider.starts_with("openai") || !failure.message.contains("ChatGPT");
    tried.filter_map(|model| models.provider_of(agent, &model)).find(fits)
}

/// Returns a demotion for each weekly-limit refusal that is new since `cursors`, and advances
/// `cursors`.
pub async fn refusals(
    switcher: &Switcher,
    cursors: &mut Cursors,
    limits: &RateLimits,
) -> Vec<Demotion> {
    let own = switcher.clone();
    let known = std::mem::take(cursors);
    let now = switcher.base.now();
    let mut signals = Vec::new();
    let found;
    (*cursors, found) = blocking(move || read_new_refusals(&own, &known)).await;
    let stated = found.iter().filter_map(|(.., refusal)| refusal.0.as_ref()?.2.clears_at);
    let past_resets: Vec<_> = stated
        .chain(limits.ended.iter().map(|old| old.resets_at))
        .filter(|reset| *reset <= now)
        .collect();
    for (source, Owner { runtime, agent, .. }, refusal) in found {
        let Some((at, until, failure)) =
            refusal.0.filter(|(_, end, _)| *end > now && between(now, *end) <= WEEK)
        else {
            continue;
        };
        let is_known = |limit: &Demotion| apart(limit.resets_at, until) < QUOTA_RESET_MARGIN;
        let provider = match runtime.and_then(|id| switcher.base.runtime(&id).ok()) {
            _ if failure.clears_at.is_some() => Some(CLAUDE.into()),
            _ if past_resets.iter().any(|reset| at < *reset) => None,
            _ if failure.message.contains("hit your weekly limit") => Some(CLAUDE.into()),
            // Do not guess a provider. The refusal came either from a chain that has since changed,
            // or from an already demoted provider at the end of the current chain.
            _ if Some(at) <= limits.changed_at || limits.active.iter().any(is_known) => None,
            Some(runtime) => provider_behind(&**runtime, &source, &agent, &failure).await,
            None => None,
        };
        let detail = format!("{agent} was refused: {}", one_line(&redact(&failure.message), 120));
        signals.extend(provider.map(|provider| {
            (failure.clears_at.is_none(), Demotion::new(&provider, now, until, detail))
        }));
    }
    // Put refusals that state a reset time first, so that they take precedence. The runtime repeats
    // the provider's error without that time.
    signals.sort_by_key(|(is_guessed, _)| *is_guessed);
    signals.into_iter().map(|(_, signal)| signal).collect()
}
