//! The report for programs.

use serde_json::{Value, json};
use warden_burn::wall::Wall;
use warden_burn::{By, Group, Outlook, Tally};
use warden_core::Timestamp;
use warden_core::text::one_line;

use super::{Burn, Findings, percent};
use crate::app::App;
use crate::output::{Done, say};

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

/// In the order of [`FIGURES`].
fn figures(tally: &Tally) -> [Value; 10] {
    // Sums of fractions differ in their last digits with the order of adding.
    let rounded = |number: Option<f64>| number.map(|number| (number * 1e6).round() / 1e6).into();
    let [input, output, write, write_1h, read] = tally.tokens.to_array().map(Value::from);
    let (hit_rate, cost) = (rounded(tally.tokens.cache_hit_rate()), rounded(tally.known_cost()));
    let (calls, consumed) = (tally.calls.into(), tally.tokens.consumed().into());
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

/// The columns that say what a row stands for.
fn names(by: By, group: &Group) -> Vec<(&'static str, &str)> {
    let (name, installation) = (("name", &*group.name), &*group.payer.runtime);
    let runtime = ("runtime", installation.split(':').next().unwrap_or_default());
    let installation = ("installation", installation);
    match by {
        By::Session => vec![name, runtime, installation, ("agent", &group.payer.agent)],
        By::Agent => vec![name, runtime, installation],
        _ => vec![name],
    }
}

fn row(names: Vec<(&str, &str)>, tally: &Tally) -> Value {
    let names = names.into_iter().map(|(key, name)| (key, name.into()));
    names.chain(FIGURES.into_iter().zip(figures(tally))).collect()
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

pub fn as_json(app: &App, asked: &Burn, found: &Findings) -> Value {
    let (config, period) = (&app.settings.config.supervisor, &found.period);
    let (budget, plan_budget) = (config.limits.budget.tokens, config.plan_budget.tokens);
    let share = |consumed, budget| period.window.and(percent(consumed, budget));
    let by_agents = found
        .by_agent()
        .into_values()
        .map(|spent| spent.tokens.consumed())
        .fold(0, u64::saturating_add);
    let budgets = found.budgets(app).into_iter().map(|(agent, standing)| {
        json!({"agent": agent, "percent": standing.percent, "figures": standing.figures})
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
        "by": asked.by.name(),
        "subscriptions_usd_a_month": found.plans,
        "unpriced_models": found.unpriced(),
        "skipped": found.metered.skipped,
        "problems": found.metered.problems,
    });
    // Moved in, because the macro would copy them.
    report["groups"] =
        found.groups.iter().map(|group| row(names(asked.by.by(), group), &group.tally)).collect();
    report["channels"] = found.sessions.iter().map(channel).collect();
    report["quota"] =
        found.quota.iter().map(crate::commands::claude::walls::limit_as_json).collect();
    report["projections"] = found.outlooks.iter().map(projection).collect();
    report
}

pub fn print_csv(asked: &Burn, found: &Findings) -> Done {
    let (by, nobody) = (asked.by.by(), Group::default());
    let headings = names(by, &nobody).into_iter().map(|(heading, _)| heading).chain(FIGURES);
    say(&headings.collect::<Vec<_>>().join(","))?;
    found.groups.iter().try_for_each(|group| {
        let number =
            |figure: Value| if figure.is_null() { String::new() } else { figure.to_string() };
        let cells = names(by, group).into_iter().map(|(_, name)| cell(name));
        say(&cells.chain(figures(&group.tally).map(number)).collect::<Vec<_>>().join(","))
    })
}

/// A name that a spreadsheet takes as one cell of text, and never as a formula.
fn cell(name: &str) -> String {
    let name = one_line(name, 4096);
    let guard = if name.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    match name.contains([',', '"']) {
        true => format!("\"{guard}{}\"", name.replace('"', "\"\"")),
        false => format!("{guard}{name}"),
    }
}
