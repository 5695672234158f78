//! What the agents on the board have spent at list prices, beside what the subscriptions cost.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::ToSpan;
use serde_json::{Value, json};
use warden_burn::{Payer, Prices, Tally};
use warden_config::Setup;
use warden_core::{Result, Timestamp};
use warden_supervisor::Supervisor;

use super::{Names, model_name};

const DAYS_A_MONTH: f64 = 30.0;

/// A JSON object with the cost, tokens and calls of `tally`, and with `name` under `key`.
fn figures(key: &str, name: impl Into<Value>, tally: &Tally) -> Value {
    let cents = tally.known_cost().map(|dollars| (dollars * 100.0).round() / 100.0);
    json!({key: name.into(), "usd": cents, "tokens": tally.tokens.total(), "calls": tally.calls, "unpricedCalls": tally.unpriced_calls})
}

/// The board's cost data: the spending of the last `board_days` days by day, by agent and by model.
/// Agents that are not on the board are left out. It blocks while it reads the ledger.
pub fn costs(setup: &Setup, supervisor: &Supervisor, names: &Names) -> Result<Value> {
    let prices = warden_config::prices::load(&setup.folders)?;
    let zone = supervisor.time_zone();
    let now = supervisor.now();
    let count = setup.settings.config.fleet.board_days;
    let first = zone.to_datetime(now).date().saturating_sub((count.cast_signed() - 1).days());
    let mut days: BTreeMap<_, _> =
        first.series(1.day()).take(count as usize).map(|day| (day, Tally::default())).collect();
    let start = zone.to_timestamp(first.into()).unwrap_or(Timestamp::MIN);

    let mut spent = HashMap::<Payer, HashMap<String, BTreeMap<_, Tally>>>::new();
    supervisor.spend(start..=now, &prices, |spend| {
        let of_model =
            spent.entry(spend.payer.clone()).or_default().entry(spend.model.into()).or_default();
        *of_model.entry(zone.to_datetime(spend.at).date()).or_default() += spend.tally;
    })?;
    let mut agents = BTreeMap::<_, Tally>::new();
    let mut models = BTreeMap::<_, Tally>::new();
    let mut total = Tally::default();
    let mut providers = BTreeSet::new();
    for (payer, of_payer) in &spent {
        let Some(name) = names.of(&payer.runtime, &payer.agent) else { continue };
        for (model, of_model) in of_payer {
            providers.insert(Prices::provider_of(model));
            for (day, tally) in of_model {
                let sums = [
                    days.entry(*day).or_default(),
                    agents.entry(name.clone()).or_default(),
                    models.entry(model_name(model)).or_default(),
                    &mut total,
                ];
                sums.into_iter().for_each(|sum| *sum += *tally);
            }
        }
    }
    let plans = prices.plans().iter().filter(|(provider, _)| providers.contains(provider.as_str()));
    let monthly = plans.map(|(_, dollars)| *dollars).reduce(|sum, dollars| sum + dollars);
    Ok(json!({
        "generatedAt": now,
        "private": names.audience.is_private,
        "total": figures("days", count, &total),
        "subscription": monthly.map(|monthly| json!({"monthlyUsd": monthly, "usd": monthly * count as f64 / DAYS_A_MONTH})),
        "days": days.iter().map(|(day, tally)| figures("date", day.to_string(), tally)).collect::<Vec<_>>(),
        "agents": agents.iter().map(|(agent, tally)| figures("agent", &**agent, tally)).collect::<Vec<_>>(),
        "models": models.iter().map(|(model, tally)| figures("model", *model, tally)).collect::<Vec<_>>(),
    }))
}
