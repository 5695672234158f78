//! Prints the `burn` report as human-readable text.

use anstyle::Style;
use warden_app::App;
use warden_app::commands::burn::{Findings, Keys, names_of};
use warden_burn::wall::{Axis, Wall};
use warden_burn::{By, Group, Outlook, Tally};
use warden_core::text::thousands;
use warden_core::time::{between, roughly};
use warden_core::{ChatName, Timestamp};

use super::table;
use crate::output::{Done, say_wrapped};

fn say(text: &str) -> Done {
    say_wrapped(Style::new(), text)
}

pub fn print(app: &App, by: Keys, found: &Findings) -> Done {
    let period = &found.period;
    let times = found.groups.iter().flat_map(|group| group.timeline.keys().copied());
    let Some((first, last)) = times.clone().min().zip(times.max()) else {
        let start = *period.range.start();
        let end = *period.range.end();
        let none = match start {
            _ if start == Timestamp::MIN => "No model call is known from this period.".into(),
            _ => format!(
                "There is no model call in this period of {}. `--window all` shows every one.",
                roughly(between(start, end.min(app.now())))
            ),
        };
        say(match found.by_everyone.calls {
            0 => &none,
            _ => {
                "No call in this period matches the filter. `--by agent` alone shows who made them."
            }
        })?;
        return print_windows(app, found);
    };
    let span: (Timestamp, Timestamp) = [(period.range.start(), first), (period.range.end(), last)]
        .map(
            |(edge, found)| {
                if [Timestamp::MIN, Timestamp::MAX].contains(edge) { found } else { *edge }
            },
        )
        .into();
    let [start, end] =
        [span.0, span.1].map(|at| period.zone.to_datetime(at).strftime("%F %R").to_string());
    say(&format!(
        "From {start} to {end}, at list prices.\nConsumed is input, output and cache writes.\n"
    ))?;
    table::print(app, by, found, span)?;
    say("")?;

    if by.has(By::Block) {
        print_current_block(app, found)?;
    }
    for (provider, monthly) in &found.plans {
        let models = found
            .models
            .iter()
            .filter(|model| warden_burn::Prices::provider_of(&model.name) == provider);
        let used: Tally = models.map(|model| model.tally).sum();
        say(&format!(
            "{provider}: {} at list price, on a subscription of ${monthly:.2} a month",
            used.cost_in_words()
        ))?;
    }
    for kind in &found.lower_bounds {
        say(&format!(
            "{}'s totals are a lower bound: it does not record its {}.",
            kind.name, kind.unrecorded_calls
        ))?;
    }
    print_windows(app, found)
}

fn print_current_block(app: &App, found: &Findings) -> Done {
    let now = app.now();
    let current: Vec<_> =
        found.groups.iter().filter(|group| found.block_of(group).contains(&now)).collect();
    let Some(block) = current.first().map(|group| found.block_of(group)) else { return Ok(()) };
    let spent: Tally = current.iter().map(|group| group.tally).sum();
    say(&format!(
        "* The current block has cost {}, and ends at {}, in {}.",
        spent.cost_in_words(),
        found.period.zone.to_datetime(block.end).strftime("%R"),
        roughly(between(now, block.end)),
    ))
}

fn print_windows(app: &App, found: &Findings) -> Done {
    found.budgets.iter().try_for_each(|budget| say(&format!("{}.", budget.in_words)))?;
    let outlooks =
        found.outlooks.iter().filter_map(|outlook| Some((outlook, outlook.biggest.as_ref()?)));
    let names = names_of(app, outlooks.clone().map(|(_, biggest)| &biggest.payer));
    outlooks
        .zip(&names)
        .try_for_each(|((outlook, biggest), name)| print_outlook(outlook, biggest, name))?;
    let recorded = found.recorded_quota.iter().map(|(account, limits)| (account.as_str(), limits));
    for (account, limits) in [("Claude", &found.quota)].into_iter().chain(recorded) {
        for limit in limits {
            say(&format!(
                "By {account}'s own figures, {} ({}).",
                limit.in_words(app.now()),
                limit.forecast.mode
            ))?;
        }
    }
    Ok(())
}

fn print_outlook(outlook: &Outlook, biggest: &Group, name: &ChatName) -> Done {
    let window = if outlook.axis == Axis::FiveHour { "5-hour" } else { "Weekly" };
    let wall = match outlook.forecast.map(|forecast| (forecast.wall, forecast.used)) {
        Some((_, used)) if used >= 100.0 => ", over the plan's budget".into(),
        Some((Wall::In(left), _)) => format!(", at the plan's budget in {}", roughly(left)),
        Some((Wall::RefillsFirst, _)) => ", and it resets before it runs out".into(),
        _ => String::new(),
    };
    say(&format!(
        "{window} window (estimate): {} so far, {} a window at this pace{wall}. {}% of it is {name}.",
        thousands(outlook.consumed),
        thousands(outlook.projected),
        (biggest.tally.tokens.consumed() as f64 * 100.0 / outlook.consumed.max(1) as f64).round(),
    ))
}
