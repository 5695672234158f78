//! Gathers the data for one frame of `top`.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warden_burn::quota::Limit;
use warden_burn::wall::{Axis, Gauge, Wall, context_used};
use warden_burn::{Prices, Spend};
use warden_config::Setup;
use warden_core::time::{before, between};
use warden_core::{Activity, ChatName, KindInfo, Result, Timestamp};
use warden_host::blocking;
use warden_supervisor::{ChatReport, Record, Supervisor, Survey};

use crate::sessions::{self, Row};

/// The length of time that a chat's sparkline covers.
const SPARKLINE_SPAN: Duration = Duration::from_hours(1);
/// The number of bars in a chat's sparkline.
pub const SLOTS: usize = 10;
/// The longest time for which a survey is reused. It must be redone even if no file has changed,
/// because a verdict can change with time alone.
const LONGEST_REUSE: Duration = Duration::from_secs(10);

/// The most changed chats of one runtime that are judged one by one. For more than that, a full
/// survey is faster.
const MAX_SINGLE_REJUDGES: usize = 8;

/// One chat's model calls in the last hour: the tokens consumed in each slot of the sparkline, and
/// the context size at each call.
#[derive(Default)]
pub struct Burn {
    pub slots: [u64; SLOTS],
    contexts: Vec<(Timestamp, u64)>,
}

impl Burn {
    fn add(&mut self, call: &Spend<'_>, now: Timestamp) {
        let slot = between(before(now, SPARKLINE_SPAN), call.at).div_duration_f64(SPARKLINE_SPAN)
            * SLOTS as f64;
        let slot = &mut self.slots[(slot as usize).min(SLOTS - 1)];
        *slot = slot.saturating_add(call.tally.tokens.consumed());
        self.contexts.extend(call.context.map(|tokens| (call.at, tokens)));
    }
}

/// A snapshot of the whole fleet, from which one frame is drawn.
#[derive(Default)]
pub struct Overview {
    pub now: Timestamp,
    pub survey: Arc<Survey>,
    /// The list of the survey's chats.
    pub rows: Arc<[Row]>,
    pub kinds: Vec<KindInfo>,
    burns: Arc<HashMap<[String; 3], Burn>>,
    pub plan: Vec<Limit>,
    pub actions: Vec<Record>,
    ladder: warden_burn::wall::Ladder,
}

impl Overview {
    pub fn chat(&self, row: &Row) -> &ChatReport {
        &self.survey.chats[row.chat]
    }

    pub fn burn_of(&self, row: &Row) -> Option<&Burn> {
        let ChatName { runtime, key, job, .. } = &row.name;
        self.burns.get(
            &[runtime.as_str(), &key.agent, job.as_ref().unwrap_or(&key.channel)].map(Into::into),
        )
    }

    /// Estimates how long it will take the chat's context window to fill up at the current pace.
    pub fn time_until_full(&self, row: &Row) -> Option<Duration> {
        let chat = self.chat(row);
        let mut contexts = self.burn_of(row)?.contexts.clone();
        let window = chat.state.context_window?;
        contexts.sort_unstable();
        let mut gauge = Gauge::new(Axis::Context);
        // Use only the calls since the context last shrank by half, because calls before a reset or
        // a compaction say nothing about the current context.
        let growing = contexts.chunk_by(|earlier, later| later.1 >= earlier.1 / 2).next_back()?;
        growing.last().filter(|(_, tokens)| chat.tokens >= tokens / 2)?;
        growing.iter().for_each(|(at, tokens)| {
            gauge.read(*at, context_used(*tokens, window), None, &self.ladder)
        });
        match gauge.forecast(self.now, &self.ladder)?.wall {
            Wall::In(left) => Some(left),
            _ => None,
        }
    }

    pub fn is_paused(&self, chat: &ChatReport) -> bool {
        self.survey.pauses.iter().any(|pause| pause.is_of(&chat.runtime, &chat.state.key.agent))
    }
}

/// Produces an `Overview` for each frame. It reuses the last survey for up to `LONGEST_REUSE` while
/// the runtimes are unchanged.
pub struct OverviewReader {
    setup: Setup,
    supervisor: Supervisor,
    shows_titles: bool,
    last: Option<(Instant, Vec<Option<u64>>, Arc<Overview>)>,
}

impl OverviewReader {
    pub fn new(setup: Setup, supervisor: Supervisor, shows_titles: bool) -> Self {
        Self { setup, supervisor, shows_titles, last: None }
    }

    pub async fn overview(&mut self) -> Result<Arc<Overview>> {
        let supervisor = self.supervisor.clone();
        let now = self.supervisor.now();
        let actions = supervisor.history(None, 8)?;
        let own = supervisor.clone();
        let stamps: Vec<_> =
            blocking(move || own.runtimes().iter().map(|runtime| runtime.stamp()).collect()).await;
        let known = self.last.take().filter(|(at, _, overview)| {
            at.elapsed() < LONGEST_REUSE && overview.actions == actions
        });
        let read_at = known.as_ref().map_or_else(Instant::now, |(at, ..)| *at);
        let (survey, rows, burns) = match &known {
            Some((_, old, overview)) if *old == stamps && !stamps.contains(&None) => {
                (overview.survey.clone(), overview.rows.clone(), overview.burns.clone())
            }
            _ => {
                let survey = async {
                    let updated = match &known {
                        Some((_, old, overview)) => {
                            updated(&supervisor, &overview.survey, |at| {
                                old[at].is_none() || old[at] != stamps[at]
                            })
                            .await
                        }
                        None => None,
                    };
                    match updated {
                        Some(survey) => Ok(survey),
                        None => supervisor.survey().await,
                    }
                };
                let own = supervisor.clone();
                let (burns, survey) = tokio::join!(blocking(move || burns(&own, now)), survey);
                let survey = Arc::new(survey?);
                let (own, listed, shows_titles) =
                    (supervisor.clone(), survey.clone(), self.shows_titles);
                let names = blocking(move || sessions::names(&own, &listed, shows_titles)).await;
                let rows = sessions::rows(&survey, names, supervisor.now());
                (survey, rows.into(), Arc::new(burns?))
            }
        };
        let plan = (self.setup.plan_limits)(now);
        let ladder = supervisor.settings().ladder.clone();
        let kinds = self.setup.settings.catalog.kinds().to_vec();
        let overview =
            Arc::new(Overview { now, survey, rows, kinds, burns, plan, actions, ladder });
        self.last = Some((read_at, stamps, overview.clone()));
        Ok(overview)
    }
}

/// Updates the survey `last` by judging only the chats that have changed. Returns `None` if a full
/// survey is needed, because too many have changed or one could not be read.
async fn updated(
    supervisor: &Supervisor,
    last: &Survey,
    has_changed: impl Fn(usize) -> bool,
) -> Option<Survey> {
    let mut survey = last.clone();
    for (_, runtime) in supervisor.runtimes().iter().enumerate().filter(|(at, _)| has_changed(*at))
    {
        let id = runtime.id();
        let listed = runtime.list_sessions().await.ok()?.sessions;
        let supervised = listed
            .iter()
            .filter(|state| state.declared && supervisor.settings().covers(&state.key.agent));
        let mut new: HashMap<_, _> = supervised.map(|state| (&state.key, state)).collect();
        // Always judge a running chat again, because its progress shows only in its transcript and
        // not in its listed state.
        survey.chats.retain(|chat| {
            let is_same = chat.state.activity != Activity::Running
                && new.get(&chat.state.key) == Some(&&chat.state);
            chat.runtime != *id || is_same && new.remove(&chat.state.key).is_some()
        });
        (new.len() <= MAX_SINGLE_REJUDGES).then_some(())?;
        for key in new.into_keys() {
            survey.chats.push(supervisor.report(id, key).await.ok()?);
        }
    }
    Some(survey)
}

/// The last hour's model calls of each chat, keyed by runtime, agent and channel.
fn burns(supervisor: &Supervisor, now: Timestamp) -> Result<HashMap<[String; 3], Burn>> {
    let since = before(now, SPARKLINE_SPAN);
    let mut burns = HashMap::<_, Burn>::new();
    // A running daemon keeps the ledger up to date, so update it here only if no daemon is doing
    // that.
    let settings = supervisor.settings();
    if !settings.meter
        || supervisor.condition()?.since_scan.is_none_or(|age| age > settings.poll_interval * 2)
    {
        supervisor.meter(since, |_| {})?;
    }
    supervisor.calls(since..=now, &Prices::default(), |call| {
        let key = [&call.payer.runtime, &call.payer.agent, &call.payer.channel].map(Clone::clone);
        burns.entry(key).or_default().add(call, now);
    })?;
    Ok(burns)
}
