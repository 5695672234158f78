//! The `calibrate` command, which shows how well the forecast would have done on past usage.

use anstyle::Style;
use warden_app::commands::calibrate;
use warden_app::{App, local_time};
use warden_burn::calibration::{Accuracy, HORIZON, Miss, Replay};
use warden_burn::wall::{Axis, Ladder};
use warden_core::text::thousands;
use warden_core::time::roughly;
use warden_views::table::Table;

use crate::output::{BOLD, Done, GREEN, YELLOW, say, say_json, say_table};

pub fn run(app: &App, diagnose: bool, json: bool) -> Done {
    let found = calibrate::run(app)?;
    if json {
        return say_json(&found.as_json());
    }
    let walls = &found.walls;
    let warned = found.warned();
    let scored = found.scored();
    print_accuracy(&found.accuracy)?;
    say(&match (walls.len(), walls.len() - scored) {
        (0, _) => "\nNo rate limit was hit in this history.".to_owned(),
        (_, 0) => {
            format!("\nLimits that you would have been warned of (estimate): {warned} of {scored}.")
        }
        (_, rest) => format!(
            "\nLimits that you would have been warned of (estimate): {warned} of {scored}. Not scored: {rest}, because {}.",
            Miss::UnknownSize
        ),
    })?;
    match diagnose {
        _ if walls.is_empty() => Ok(()),
        true => print_walls(walls),
        false => say("`--diagnose` lists them."),
    }
}

fn print_accuracy(accuracy: &[Accuracy]) -> Done {
    if accuracy.iter().all(|window| window.forecasts == 0) {
        return say(
            "The history has no stretch of work on Claude that is long enough to check a forecast.",
        );
    }
    say(&format!(
        "The forecast from recent usage, against what the next {} really consumed:",
        roughly(HORIZON)
    ))?;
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
    say_table(&table)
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
    say_table(&table)
}
