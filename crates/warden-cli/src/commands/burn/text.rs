//! The report for people.

use anstyle::Style;
use warden_burn::wall::{Axis, Wall};
use warden_burn::{By, Group, Outlook, Standing, Tally};
use warden_core::Timestamp;
use warden_core::text::thousands;
use warden_core::time::{between, roughly};

use super::{Burn, Findings};
use crate::app::App;
use crate::output::{BOLD, Done, Table, say};
use crate::progress::bar;

const MOST_ROWS: usize = 25;
const SPARKS: usize = 20;

/// When `groups` consumed, from `start` to `end`, against their own peak.
fn sparkline(groups: &[Group], (start, end): (Timestamp, Timestamp)) -> String {
    let mut slots = [0.0_f64; SPARKS];
    for (at, consumed) in groups.iter().flat_map(|group| &group.timeline) {
        let slot = between(start, *at).div_duration_f64(between(start, end)) * SPARKS as f64;
        slots[(slot as usize).min(SPARKS - 1)] += *consumed as f64;
    }
    warden_core::text::sparkline(&slots)
}

fn name(by: By, group: &Group) -> String {
    match by {
        By::Session => format!(
            "{} {}",
            group.payer.agent,
            warden_core::short_channel(&group.name, group.payer.solo)
        ),
        By::Agent => format!("{} ({})", group.name, group.payer.runtime),
        _ => group.name.clone(),
    }
}

pub fn print(app: &App, asked: &Burn, found: &Findings) -> Done {
    let (period, by) = (&found.period, asked.by.by());
    let times = found.groups.iter().flat_map(|group| group.timeline.keys().copied());
    let Some((first, last)) = times.clone().min().zip(times.max()) else {
        let (start, end) = (*period.range.start(), *period.range.end());
        let none = match start {
            _ if start == Timestamp::MIN => "No model call is known from this period.".into(),
            _ => format!(
                "No model call falls in this period of {}. `--window all` shows every one.",
                roughly(between(start, end.min(app.now())))
            ),
        };
        say(match found.by_everyone.calls {
            0 => &none,
            _ => {
                "No call of this period passes the filter. `--by agent` alone shows who made them."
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
    say(&format!("Tokens from {start} to {end}. Consumed is input, output and cache writes.\n"))?;

    let heading = asked.by.name().to_uppercase();
    let mut table = Table::new(&[
        &heading,
        " CONSUMED",
        " SHARE",
        "",
        " CALLS",
        " CACHE HITS",
        " LIST PRICE",
        "OVER TIME",
    ]);
    let mut row = |style, name: &str, groups: &[Group]| {
        let mut tally = Tally::default();
        groups.iter().for_each(|group| tally += group.tally);
        let share = tally.tokens.consumed() as f64 / found.total.tokens.consumed().max(1) as f64;
        let in_percent = |share: f64| format!("{:.0}%", share * 100.0);
        let hits = tally.tokens.cache_hit_rate().map_or("-".into(), in_percent);
        let (consumed, calls) = (thousands(tally.tokens.consumed()), thousands(tally.calls));
        table.row(
            style,
            &[
                name,
                &consumed,
                &in_percent(share),
                &bar(share, 10),
                &calls,
                &hits,
                &tally.cost_in_words(),
                &sparkline(groups, span),
            ],
        );
    };
    let is_cut = !by.is_period() && found.groups.len() > MOST_ROWS + 1;
    let (listed, rest) = found.groups.split_at(if is_cut { MOST_ROWS } else { found.groups.len() });
    listed.chunks(1).for_each(|one| row(Style::new(), &name(by, &one[0]), one));
    if is_cut {
        row(Style::new(), &format!("{} others", rest.len()), rest);
    }
    row(BOLD, "Total", &found.groups);
    table.print()?;
    say("")?;

    for (provider, monthly) in &found.plans {
        let mut used = Tally::default();
        let models = found
            .models
            .iter()
            .filter(|model| warden_burn::Prices::provider_of(&model.name) == provider);
        models.for_each(|model| used += model.tally);
        say(&format!(
            "{provider}: {} at list price, on a subscription of ${monthly:.2} a month",
            used.cost_in_words()
        ))?;
    }
    for (agent, Standing { percent, figures, .. }) in found.budgets(app) {
        say(&format!("{}: {percent}% of its budget, {figures}", agent.unwrap_or("The plan")))?;
    }
    print_windows(app, found)
}

fn print_windows(app: &App, found: &Findings) -> Done {
    found.outlooks.iter().try_for_each(print_outlook)?;
    found.quota.iter().try_for_each(|limit| {
        say(&format!(
            "By Claude's own figures, {} ({}).",
            limit.in_words(app.now()),
            limit.forecast.mode
        ))
    })
}

fn print_outlook(outlook: &Outlook) -> Done {
    let Some(biggest) = &outlook.biggest else { return Ok(()) };
    let window = if outlook.axis == Axis::FiveHour { "5-hour" } else { "Weekly" };
    let wall = match outlook.forecast.map(|forecast| (forecast.wall, forecast.used)) {
        Some((_, used)) if used >= 100.0 => ", over the plan's budget".into(),
        Some((Wall::In(left), _)) => format!(", at the plan's budget in {}", roughly(left)),
        Some((Wall::RefillsFirst, _)) => ", and it refills first".into(),
        _ => String::new(),
    };
    say(&format!(
        "{window} window (estimate): {} so far, {} a window at this pace{wall}. {}% of it is {}.",
        thousands(outlook.consumed),
        thousands(outlook.projected),
        (biggest.tally.tokens.consumed() as f64 * 100.0 / outlook.consumed.max(1) as f64).round(),
        name(By::Session, biggest),
    ))
}
