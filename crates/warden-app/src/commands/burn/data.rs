//! The `burn` report as JSON and as CSV.

use serde_json::{Value, json};
use warden_burn::wall::Wall;
use warden_burn::{By, Group, Outlook, Tally};
use warden_core::text::one_line;
use warden_core::{KindInfo, Timestamp};

use super::{Findings, Keys, Query, name_of, percent};
use crate::app::App;

/// The names of the numeric columns of each row.
const FIGURES: [&str; 10] = [
    "calls",
    "consumed",
    "input",
    "output",
    "cache_write",
    "cache_write_1h",
    "cache_read",
    "cache_hit_rate",
    "cost_usd",
    "unpriced_calls",
];

/// The numeric cells of one row, in the order of [`FIGURES`].
fn figures(tally: &Tally) -> [Value; 10] {
    // Round, because the last digits of a floating-point sum depend on the order of addition.
    let rounded = |number: Option<f64>| number.map(|number| (number * 1e6).round() / 1e6).into();
    let [input, output, write, write_1h, read] = tally.tokens.to_array().map(Value::from);
    let hit_rate = rounded(tally.tokens.cache_hit_rate());
    let cost = rounded(tally.known_cost());
    let calls = tally.calls.into();
    let consumed = tally.tokens.consumed().into();
    [
        calls,
        consumed,
        input,
        output,
        write,
        write_1h,
        read,
        hit_rate,
        cost,
        tally.unpriced_calls.into(),
    ]
}

/// The columns that identify a row, such as its name and its runtime, as pairs of heading and
/// value.
fn names(
    keys: Keys,
    found: &Findings,
    group: &Group,
    now: Timestamp,
) -> Vec<(&'static str, Value)> {
    let parts = std::iter::once(&*group.name).chain(group.second_name.as_deref());
    let mut columns = vec![("name", parts.clone().collect::<Vec<_>>().join(" ").into())];
    if keys.second.is_some() {
        columns.extend(keys.iter().map(name_of).zip(parts.map(Value::from)));
    }
    if keys.has(By::Session) || keys.has(By::Agent) {
        let installation = &*group.payer.runtime;
        columns.push(("runtime", installation.split(':').next().into()));
        columns.push(("installation", installation.into()));
    }
    if keys.has(By::Session) && !keys.has(By::Agent) {
        columns.push(("agent", group.payer.agent.as_str().into()));
    }
    if keys.has(By::Block) {
        let block = found.block_of(group);
        columns.extend([("start", json!(block.start)), ("end", json!(block.end))]);
        columns.push(("current", block.contains(&now).into()));
    }
    columns
}

fn row(names: Vec<(&str, Value)>, tally: &Tally) -> Value {
    names.into_iter().chain(FIGURES.into_iter().zip(figures(tally))).collect()
}

fn channel(session: &Group) -> Value {
    json!({
        "agent": session.payer.agent,
        "channel": session.name,
        "consumed": session.tally.tokens.consumed(),
        "turns": session.tally.calls,
        "tokens_now": session.context.map_or(0, |(_, tokens)| tokens),
        "last_ts": session.last_at.as_second(),
    })
}

fn projection(outlook: &Outlook) -> Value {
    let seconds_left = outlook.forecast.and_then(|forecast| match forecast.wall {
        Wall::In(left) => Some(left.as_secs()),
        _ => None,
    });
    json!({
        "window": outlook.axis,
        "estimate": true,
        "consumed": outlook.consumed,
        "projected": outlook.projected,
        "biggest": outlook.biggest.as_ref().map(channel),
        "seconds_to_budget": seconds_left,
        "mode": outlook.forecast.map(|forecast| forecast.mode),
    })
}

/// The `burn` report as JSON.
pub fn as_json(app: &App, asked: &Query, found: &Findings) -> Value {
    let config = &app.settings.config.supervisor;
    let period = &found.period;
    let budget = config.limits.budget.tokens;
    let plan_budget = config.plan_budget.tokens;
    let share = |consumed, budget| period.window.and(percent(consumed, budget));
    let of_agents = found.sessions.iter().filter(|session| session.payer.is_agent());
    let by_agents =
        of_agents.map(|session| session.tally.tokens.consumed()).fold(0, u64::saturating_add);
    let budgets = found.budgets.iter().map(|own| {
        json!({"agent": own.agent, "span": own.span.name(), "percent": own.percent, "figures": own.figures})
    });
    let edge = |at: &Timestamp| (![Timestamp::MIN, Timestamp::MAX].contains(at)).then_some(*at);
    let mut report = json!({
        "window_seconds": period.window.map(|length| length.as_secs()),
        "since": edge(period.range.start()),
        "until": edge(period.range.end()),
        "budget": budget,
        "plan_budget": plan_budget,
        "budget_pct": share(by_agents, budget),
        "plan_pct": share(found.by_everyone.tokens.consumed(), plan_budget),
        "budgets": budgets.collect::<Vec<_>>(),
        "total_consumed": found.total.tokens.consumed(),
        "totals": row(Vec::new(), &found.total),
        "by": asked.by.iter().map(name_of).collect::<Vec<_>>().join(","),
        "subscriptions_usd_a_month": found.plans,
        "unpriced_models": found.unpriced(),
        "skipped": found.metered.skipped,
        "problems": found.metered.problems,
    });
    // These large arrays are assigned afterwards, because `json!` would copy them.
    report["groups"] = found
        .groups
        .iter()
        .map(|group| row(names(asked.by, found, group, app.now()), &group.tally))
        .collect();
    report["channels"] = found.sessions.iter().map(channel).collect();
    report["quota"] = found.quota.iter().map(crate::commands::walls::limit_as_json).collect();
    let recorded = found.recorded_quota.iter().flat_map(|(account, limits)| {
        limits.iter().map(move |limit| {
            let mut entry = crate::commands::walls::limit_as_json(limit);
            entry["account"] = account.as_str().into();
            entry
        })
    });
    report["recorded_quota"] = recorded.collect();
    let lower_bound =
        |kind: &KindInfo| json!({"runtime": kind.id, "leaves_out": kind.unrecorded_calls});
    report["lower_bounds"] = found.lower_bounds.iter().map(lower_bound).collect();
    report["projections"] = found.outlooks.iter().map(projection).collect();
    report
}

/// The `burn` report as lines of CSV, starting with the headings.
pub fn as_csv(app: &App, asked: &Query, found: &Findings) -> Vec<String> {
    let names = |group| names(asked.by, found, group, app.now()).into_iter();
    let mut nobody = Group::default();
    nobody.second_name = asked.by.second.map(|_| String::new());
    let headings = names(&nobody).map(|(heading, _)| heading).chain(FIGURES);
    let headings = headings.collect::<Vec<_>>().join(",");
    let rows = found.groups.iter().map(|group| {
        let cells = names(group).map(|(_, name)| name).chain(figures(&group.tally));
        let as_text = |value| match value {
            Value::Null => String::new(),
            Value::String(name) => cell(&name),
            other => other.to_string(),
        };
        cells.map(as_text).collect::<Vec<_>>().join(",")
    });
    [headings].into_iter().chain(rows).collect()
}

/// Escapes `name` so that a spreadsheet reads it as one CSV cell of text, and never as a formula.
fn cell(name: &str) -> String {
    let name = one_line(name, 4096);
    let guard = if name.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    match name.contains([',', '"']) {
        true => format!("\"{guard}{}\"", name.replace('"', "\"\"")),
        false => format!("{guard}{name}"),
    }
}
