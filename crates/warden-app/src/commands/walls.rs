//! `walls` and `wait`: how near each of the plan's limits is.

use serde_json::{Value, json};
use warden_burn::quota::Limit;
use warden_burn::wall::{Axis, Wall};
use warden_burn::{By, Group, Prices, Report};
use warden_core::{Result, Timestamp};
use warden_guard::{Guard, LimitStatus};

use crate::app::accounts::Standing;
use crate::app::{App, here};

/// The data that `walls` shows: how near a session is to each limit, and which sessions are using
/// up the plan.
pub struct Walls {
    /// The guard of the account that the limits belong to.
    pub guard: Guard,
    /// The other accounts whose limits are known, each with those limits.
    pub others: Vec<(Guard, Vec<Limit>)>,
    /// How near each limit is.
    pub status: LimitStatus,
    /// A description of the most urgent limit.
    pub why: Option<String>,
    /// How fast the weekly limit is being used, or `None` if that limit is unknown.
    pub pace: Option<Pace>,
    /// The sessions that have used the 5-hour window, each with its share in percent, largest first.
    pub shares: Vec<(f64, Group)>,
}

/// How fast the weekly limit is being used. Each figure is in percent.
#[derive(Clone, Copy)]
pub struct Pace {
    /// The share of the limit that is used.
    pub used: f64,
    /// The share of the week that has passed.
    pub elapsed: f64,
    /// The share of the limit that will be used by the end of the week at this pace. It is `None`
    /// in the week's first hours, which are too few to project from.
    pub projected: Option<f64>,
}

/// Gathers the limits of `session`. The default is the session that started this process, or else
/// the last one in the current folder.
pub fn find(app: &App, session: Option<&str>) -> Result<Walls> {
    let (mut guard, session) = app.guard_for(session)?;
    if session.is_none() && guard.account.is_some() {
        guard = app.guards().into_iter().find(|own| own.kind.id == guard.kind.id).unwrap_or(guard);
    }
    let now = app.now();
    let session = session.or(guard.own_session().map(Into::into));
    let mut status = guard.limit_status(session.as_deref(), &here()?);
    let with_limits = |other: Guard| {
        let limits = other.own_plan();
        (!limits.is_empty()).then_some((other, limits))
    };
    let others = app.guards_in_use().into_iter().filter(|other| other.name() != guard.name());
    let mut others: Vec<_> = others.filter_map(with_limits).collect();
    if status.limits.is_empty() && !others.is_empty() {
        (guard, _) = others.remove(0);
        status = guard.limit_status(None, &here()?);
    }
    let of = |axis| status.limits.iter().find(|limit| limit.axis == axis);
    let pace = of(Axis::SevenDay).and_then(|week| {
        let elapsed = week.elapsed(now)?;
        let used = week.forecast.used;
        Some(Pace { used, elapsed, projected: (elapsed >= 2.0).then(|| used * 100.0 / elapsed) })
    });
    let shares = of(Axis::FiveHour)
        .and_then(Limit::began)
        .map(|began| shares(app, guard.kind.plan_provider, began))
        .transpose();
    let shares =
        shares.map_err(|fault| app.warn(&fault.to_string())).ok().flatten().unwrap_or_default();
    let why = status.worst().map(|limit| limit.in_words(now));
    Ok(Walls { guard, others, status, why, pace, shares })
}

impl Walls {
    /// The limits as JSON.
    pub fn as_json(&self) -> Value {
        let Self { guard, others, status, why, pace, shares } = self;
        let shares = shares.iter().map(|(share, own)| {
            json!({"agent": own.payer.agent, "channel": own.name, "cwd": own.payer.project, "consumed": own.tally.tokens.consumed(), "percent": share})
        });
        let other = |(guard, limits): &(Guard, Vec<Limit>)| json!({"account": guard.name(), "walls": limits.iter().map(limit_as_json).collect::<Vec<_>>()});
        json!({
            "account": guard.name(),
            "otherAccounts": others.iter().map(other).collect::<Vec<_>>(),
            "mode": status.mode(),
            "why": why,
            "session": status.session,
            "contextPercent": status.context_percent,
            "walls": status.limits.iter().map(limit_as_json).collect::<Vec<_>>(),
            "weeklyPace": pace.map(|Pace { used, elapsed, projected }| json!({"usedPercent": used, "elapsedPercent": elapsed, "projectedPercent": projected})),
            "shares": shares.collect::<Vec<_>>(),
        })
    }
}

/// The standing of each account in use. The first is the one that the environment selects or, if
/// that has never been used, one that a limit has stopped.
pub fn standings(app: &App) -> Vec<Standing> {
    let own = app.own_guard();
    let others = app.guards_in_use().into_iter().filter(|guard| guard.name() != own.name());
    let mut all: Vec<_> = others.map(Standing::of).collect();
    // The limits of another login stand in for unknown ones only if it is not listed by itself.
    let is_alone = all.iter().all(|other| other.guard.kind.id != own.kind.id);
    let limits = if is_alone { own.plan() } else { own.own_plan() };
    let is_called = own.own_session().is_some();
    all.insert(0, Standing::new(own, limits));
    let stays_first = is_called || all[0].is_used();
    all[usize::from(stays_first)..].sort_by_key(|standing| standing.stop().is_none());
    all
}

fn time_left(limit: &Limit) -> Option<std::time::Duration> {
    if let Wall::In(left) = limit.forecast.wall { Some(left) } else { None }
}

pub(super) fn limit_as_json(limit: &Limit) -> Value {
    let forecast = &limit.forecast;
    json!({
        "axis": limit.axis.name(),
        "mode": forecast.mode,
        "usedPercent": forecast.used,
        "percentPerMinute": forecast.rate,
        "secondsToWall": time_left(limit).map(|left| left.as_secs()),
        "refillsFirst": forecast.wall == Wall::RefillsFirst,
        "resetsAt": limit.resets_at,
    })
}

/// The sessions that have called a model of `provider` in the 5-hour window, each with its share in percent. The
/// provider does not say how it weighs tokens, so shares go by list price, or by token count if any
/// call has no price.
fn shares(app: &App, provider: &str, began: Timestamp) -> Result<Vec<(f64, Group)>> {
    let supervisor = app.meter()?;
    let prices = warden_config::prices::load(&app.folders)?;
    app.catch_up(&supervisor, began)?;
    let mut sessions = Report::new(By::Session, jiff::tz::TimeZone::UTC);
    supervisor.spend(began..=app.now(), &prices, |spend| {
        if Prices::provider_of(spend.model) == provider {
            sessions.add(spend);
        }
    })?;
    let sessions = sessions.into_groups();
    let is_priced = sessions.iter().all(|session| session.tally.unpriced_calls == 0);
    let weight = |session: &Group| {
        if is_priced { session.tally.cost_usd } else { session.tally.tokens.consumed() as f64 }
    };
    let total = sessions.iter().map(weight).sum::<f64>().max(f64::MIN_POSITIVE);
    let mut shares: Vec<_> =
        sessions.into_iter().map(|own| (weight(&own) * 100.0 / total, own)).collect();
    shares.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    Ok(shares)
}
