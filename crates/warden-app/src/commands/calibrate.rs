//! `calibrate`: replays the recorded usage through the forecast, to measure how well it would have
//! done.

use serde_json::{Value, json};
use warden_burn::Outlook;
use warden_burn::calibration::{Accuracy, HORIZON, Miss, Replay};
use warden_burn::wall::Ladder;
use warden_core::{Problem, Result, Timestamp};

use crate::app::App;

/// The result of replaying the recorded usage through the forecast.
pub struct Calibration {
    /// The forecast's error for each length of trailing window over which the pace could be
    /// measured.
    pub accuracy: Vec<Accuracy>,
    /// Each rate limit that was hit, and whether the forecast would have warned of it.
    pub walls: Vec<Replay>,
    problems: Vec<Problem>,
}

/// Brings the whole ledger up to date, and replays it through the forecast.
pub fn run(app: &App) -> Result<Calibration> {
    let supervisor = app.meter()?;
    let settings = &app.settings.config.supervisor;
    let mut problems = app.catch_up(&supervisor, Timestamp::MIN)?.problems;
    app.report_problems(&mut problems);
    let consumption = supervisor.consumption("claude")?;
    let is_for_five_hours = settings.budget_window == Outlook::WINDOWS[0].1;
    let budget = if is_for_five_hours { settings.plan_budget.tokens } else { 0 };
    let accuracy = consumption.accuracy();
    let walls = consumption.replay(supervisor.limit_hits(), budget);
    Ok(Calibration { accuracy, walls, problems })
}

impl Calibration {
    /// The number of rate-limit hits that the forecast would have warned of.
    pub fn warned(&self) -> usize {
        self.walls.iter().filter(|wall| wall.lead.is_ok()).count()
    }

    /// The number of rate-limit hits that can be scored, because the size of the limit is known.
    pub fn scored(&self) -> usize {
        self.walls.iter().filter(|wall| wall.lead != Err(Miss::UnknownSize)).count()
    }

    /// The result as JSON.
    pub fn as_json(&self) -> Value {
        let Self { accuracy, walls, problems } = self;
        json!({
            "estimate": true,
            "horizon_seconds": HORIZON.as_secs(),
            "accuracy": accuracy.iter().map(accuracy_as_json).collect::<Vec<_>>(),
            "walls": walls.iter().map(wall_as_json).collect::<Vec<_>>(),
            "walls_scored": self.scored(),
            "walls_warned": self.warned(),
            "problems": problems,
        })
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
