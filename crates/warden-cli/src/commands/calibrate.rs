//! How well the forecast would have served this history.

use anstyle::Style;
use serde_json::{Value, json};
use warden_burn::Outlook;
use warden_burn::calibration::{Accuracy, HORIZON, Miss, Replay};
use warden_burn::wall::{Axis, Ladder};
use warden_core::Timestamp;
use warden_core::text::thousands;
use warden_core::time::roughly;

use super::burn::catch_up;
use super::report_problems;
use crate::app::App;
use crate::output::{BOLD, Done, GREEN, Table, YELLOW, local_time, say, say_json};

pub fn run(app: &App, diagnose: bool, json: bool) -> Done {
    let (supervisor, settings) = (app.meter()?, &app.settings.config.supervisor);
    let mut problems = catch_up(&supervisor, Timestamp::MIN)?.problems;
    report_problems(app, &mut problems);
    let consumption = supervisor.consumption("claude")?;
    let is_for_five_hours = settings.budget_window == Outlook::WINDOWS[0].1;
    let budget = if is_for_five_hours { settings.plan_budget.tokens } else { 0 };
    let (accuracy, walls) =
        (consumption.accuracy(), consumption.replay(supervisor.limit_hits(), budget));
    let warned = walls.iter().filter(|wall| wall.lead.is_ok()).count();
    let scored = walls.iter().filter(|wall| wall.lead != Err(Miss::UnknownSize)).count();
    if json {
        return say_json(&json!({
            "estimate": true,
            "horizon_seconds": HORIZON.as_secs(),
            "accuracy": accuracy.iter().map(accuracy_as_json).collect::<Vec<_>>(),
            "walls": walls.iter().map(wall_as_json).collect::<Vec<_>>(),
            "walls_scored": scored,
            "walls_warned": warned,
            "problems": problems,
        }));
    }

    print_accuracy(&accuracy)?;
    say(&match (walls.len(), walls.len() - scored) {
        (0, _) => "\nNo rate limit was hit in this history.".to_owned(),
        (_, 0) => format!("\nWalls warned of (estimate): {warned} of {scored}."),
        (_, rest) => format!(
            "\nWalls warned of (estimate): {warned} of {scored}. Not scored: {rest}, as {}.",
            Miss::UnknownSize
        ),
    })?;
    match diagnose {
        _ if walls.is_empty() => Ok(()),
        true => print_walls(&walls),
        false => say("`--diagnose` lists them."),
    }
}

fn accuracy_as_json(accuracy: &Accuracy) -> Value {
    json!({
        "trailing_seconds": accuracy.trailing.as_secs(),
        "in_use": accuracy.trailing == Ladder::default().trailing,
        "forecasts": accuracy.forecasts,
        "median_error": accuracy.median_error.map(|error| (error * 1000.0).round() / 1000.0),
    })
}

fn wall_as_json(wall: &Replay) -> Value {
    json!({
        "at": wall.hit.at,
        "window": wall.axis,
        "refusals": wall.refusals,
        "consumed": wall.consumed,
        "used_pct": wall.forecast.map(|forecast| forecast.used.round()),
        "pct_a_minute": wall.forecast.and_then(|forecast| forecast.rate),
        "mode": wall.forecast.map(|forecast| forecast.mode),
        "lead_seconds": wall.lead.ok().map(|lead| lead.as_secs()),
        "miss": wall.lead.err().map(|miss| miss.to_string()),
    })
}

fn print_accuracy(accuracy: &[Accuracy]) -> Done {
    if accuracy.iter().all(|window| window.forecasts == 0) {
        return say(
            "The history has no stretch of work on Claude that is long enough to check a forecast.",
        );
    }
    say(&format!("The pace of late, against what the next {} consumed:", roughly(HORIZON)))?;
    let mut table = Table::new(&[" TRAILING", " FORECASTS", " MEDIAN ERROR", ""]);
    for Accuracy { trailing, forecasts, median_error, .. } in accuracy {
        let (style, note) = if *trailing == Ladder::default().trailing {
            (BOLD, "in use")
        } else {
            (Style::new(), "")
        };
        let error = median_error.map_or("-".into(), |error| format!("{:.0}%", error * 100.0));
        table.row(style, &[&roughly(*trailing), &thousands(*forecasts as u64), &error, note]);
    }
    table.print()
}

fn print_walls(walls: &[Replay]) -> Done {
    let mut table = Table::new(&[
        "HIT",
        "WINDOW",
        " REFUSALS",
        " CONSUMED",
        " USED",
        " A MINUTE",
        "MODE",
        "WARNING",
    ]);
    for Replay { hit, refusals, axis, consumed, forecast, lead, .. } in walls {
        let or_dash = |text: Option<String>| text.unwrap_or("-".into());
        table.row(
            if lead.is_ok() { GREEN } else { YELLOW },
            &[
                &local_time(hit.at),
                if *axis == Axis::FiveHour { "5-hour" } else { "weekly" },
                &refusals.to_string(),
                &thousands(*consumed),
                &or_dash(forecast.map(|forecast| format!("{:.0}%", forecast.used))),
                &or_dash(
                    forecast.and_then(|forecast| forecast.rate).map(|rate| format!("{rate:.1}%")),
                ),
                &or_dash(forecast.map(|forecast| forecast.mode.to_string())),
                &lead.map_or_else(
                    |miss| format!("none: {miss}"),
                    |lead| format!("{} ahead", roughly(lead)),
                ),
            ],
        );
    }
    table.print()
}
