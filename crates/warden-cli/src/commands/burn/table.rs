//! The table of the `burn` report, with as many columns as fit in the terminal.

use anstyle::Style;
use warden_app::App;
use warden_app::commands::burn::{Findings, Keys, name_of, names_of};
use warden_burn::{By, Group, Payer, Tally};
use warden_core::Timestamp;
use warden_core::text::{in_short, thousands};
use warden_core::time::between;
use warden_views::table::Table;

use crate::output::{BOLD, Done, say_table, terminal_width};
use crate::progress::bar;

const MOST_ROWS: usize = 25;
/// The number of bars in a row's sparkline.
const SPARKS: usize = 20;
const FIGURES: [&str; 11] = [
    " COST",
    " SHARE",
    "",
    " CONSUMED",
    " INPUT",
    " OUTPUT",
    " CACHE WRITE",
    " CACHE READ",
    " CALLS",
    " CACHE HITS",
    "OVER TIME",
];
/// The sets of columns that are removed, in this order, until the table fits the terminal. The cost
/// and the bar always stay.
const COLUMN_REMOVAL_ORDER: [&[&str]; 6] = [
    &["OVER TIME"],
    &[" CACHE HITS"],
    &[" INPUT", " OUTPUT", " CACHE WRITE", " CACHE READ"],
    &[" CALLS"],
    &[" SHARE"],
    &[" CONSUMED"],
];

/// The text that a row shows for `name`, which is the row's value for the grouping key `by`. Sessions
/// get their names afterwards.
fn label(by: By, name: &str, payer: &Payer) -> String {
    match by {
        By::Agent if payer.runtime != name => format!("{name} ({})", payer.runtime),
        _ => name.to_owned(),
    }
}

pub fn print(app: &App, keys: Keys, found: &Findings, span: (Timestamp, Timestamp)) -> Done {
    let now = app.now();
    let names: Vec<_> = keys.iter().map(|by| name_of(by).to_uppercase()).collect();
    let mut table =
        Table::new(&names.iter().map(String::as_str).chain(FIGURES).collect::<Vec<_>>());
    // Shares and bars are based on cost, or on tokens if nothing has a price.
    let has_dollars = found.total.cost_usd > 0.0;
    let size =
        |tally: &Tally| if has_dollars { tally.cost_usd } else { tally.tokens.consumed() as f64 };
    let share = |tally: &Tally, of: f64| if of > 0.0 { size(tally) / of } else { 0.0 };
    let largest = found.groups.iter().map(|group| size(&group.tally)).fold(0.0, f64::max);
    let mut add_row = |style, mut labels: Vec<String>, groups: &[Group]| {
        let tally: Tally = groups.iter().map(|group| group.tally).sum();
        let tokens = tally.tokens;
        let in_percent = |share: f64| format!("{:.0}%", share * 100.0);
        labels.resize(names.len(), String::new());
        let figures = [
            tally.cost_in_words(),
            in_percent(share(&tally, size(&found.total))),
            if style == BOLD { String::new() } else { bar(share(&tally, largest), 10) },
            thousands(tokens.consumed()),
            in_short(tokens.input),
            in_short(tokens.output),
            in_short(tokens.cache_write),
            in_short(tokens.cache_read),
            thousands(tally.calls),
            tokens.cache_hit_rate().map_or("-".into(), in_percent),
            sparkline(groups, span),
        ];
        table.row(style, &labels.iter().chain(&figures).map(String::as_str).collect::<Vec<_>>());
    };
    let labels = |group: &Group| {
        let names = std::iter::once(&group.name).chain(&group.second_name);
        let label = |(by, name): (By, &String)| match by {
            By::Block if found.block_of(group).contains(&now) => format!("{name} *"),
            _ => label(by, name, &group.payer),
        };
        keys.iter().zip(names).map(label).collect()
    };

    let is_cut = !keys.has_period() && found.groups.len() > MOST_ROWS + 1;
    let (listed, rest) = found.groups.split_at(if is_cut { MOST_ROWS } else { found.groups.len() });
    listed.chunks(1).for_each(|one| add_row(Style::new(), labels(&one[0]), one));
    if is_cut {
        add_row(Style::new(), vec![format!("{} others", rest.len())], rest);
    }
    add_row(BOLD, vec!["Total".into()], &found.groups);
    if keys.has_period() {
        table.remove(&["OVER TIME"]);
    }
    let sessions =
        names_of(app, listed.iter().filter(|_| keys.has(By::Session)).map(|group| &group.payer));
    table.fit_with_names(
        "SESSION",
        &Vec::from_iter(&sessions),
        terminal_width(),
        &COLUMN_REMOVAL_ORDER,
    );
    say_table(&table)
}

/// A sparkline of the tokens that `groups` consumed from `start` to `end`, scaled to its own peak.
fn sparkline(groups: &[Group], (start, end): (Timestamp, Timestamp)) -> String {
    let mut slots = [0.0_f64; SPARKS];
    for (at, consumed) in groups.iter().flat_map(|group| &group.timeline) {
        let slot = between(start, *at).div_duration_f64(between(start, end)) * SPARKS as f64;
        slots[(slot as usize).min(SPARKS - 1)] += *consumed as f64;
    }
    warden_views::table::sparkline(&slots)
}
