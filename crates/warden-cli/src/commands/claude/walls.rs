//! The `walls` and `wait` commands, which show how near each limit is and when it resets.

use serde_json::json;
use warden_app::commands::walls::{self, Pace, Walls};
use warden_app::{App, local_time};
use warden_burn::quota::Limit;
use warden_burn::wall::{Mode, Wall};
use warden_core::Timestamp;
use warden_core::time::between;
use warden_guard::statusline::{bar, brief};
use warden_views::table::Table;

use super::Which;
use crate::output::{BOLD, Done, GREEN, RED, YELLOW, say, say_in, say_json, say_table};

const SESSIONS_SHOWN: usize = 8;

pub fn walls(app: &App, which: &Which, json: bool) -> Done {
    let now = app.now();
    let found = walls::find(app, which.id(&app.own_guard())?)?;
    if json {
        return say_json(&found.as_json());
    }
    let Walls { status, why, pace, shares } = found;
    if status.limits.is_empty() {
        return say(
            "No wall is known yet. After `session-warden install claude`, start Claude Code and send a message.",
        );
    }

    say_in(
        BOLD,
        &format!("{}{}\n", status.mode(), why.map(|why| format!(": {why}")).unwrap_or_default()),
    )?;
    print_limits(&status.limits, now)?;
    if let Some(Pace { used, elapsed, projected }) = pace {
        let end =
            projected.map(|end| format!(" At this pace it ends at {end:.0}%.")).unwrap_or_default();
        say(&format!("\nOf the week, {elapsed:.0}% has passed and {used:.0}% is used.{end}"))?;
    }
    if !shares.is_empty() {
        say("\nShares of this 5-hour window, estimated from this machine's transcripts:")?;
    }
    shares.iter().take(SESSIONS_SHOWN).try_for_each(|(share, own)| {
        let name = format!(
            "{} {} {}",
            own.payer.agent,
            warden_core::short_channel(&own.name, own.payer.solo),
            own.payer.project.as_deref().unwrap_or_default()
        );
        say(&format!(
            "{share:4.0}% {} {}",
            bar(*share, 10),
            warden_core::text::one_line(&name, 120)
        ))
    })
}

fn print_limits(limits: &[Limit], now: Timestamp) -> Done {
    let mut table = Table::new(&["LIMIT", "", " USED", " BURN", "WALL", "RESETS IN", "MODE"]);
    for limit in limits {
        let forecast = &limit.forecast;
        let name = json!(limit.axis);
        let style = match forecast.mode {
            Mode::Normal => GREEN,
            Mode::Watch | Mode::Prepare => YELLOW,
            _ => RED,
        };
        let wall = match forecast.wall {
            _ if forecast.mode == Mode::HardStopped => "hit".into(),
            Wall::In(left) => format!("~{}", brief(left)),
            Wall::RefillsFirst => "refills first".into(),
            _ => "unknown".into(),
        };
        let rate = forecast.rate.map_or("-".into(), |rate| format!("{rate:.2} %/min"));
        let reset = limit.resets_at.map_or("-".into(), |at| brief(between(now, at)));
        let used = format!("{:.1}%", forecast.used);
        table.row(
            style,
            &[
                name.as_str().unwrap_or_default(),
                &bar(forecast.used, 10),
                &used,
                &rate,
                &wall,
                &reset,
                &forecast.mode.to_string(),
            ],
        );
    }
    say_table(&table)
}

pub fn wait(app: &App, json: bool) -> Done {
    let plan = app.own_guard().plan();
    let now = app.now();
    let shut = walls::used_up(&plan);
    if json {
        return say_json(&json!({
            "limited": shut.is_some(),
            "axis": shut.map(|(_, limit)| limit.axis),
            "resetsAt": shut.map(|(at, _)| at),
            "secondsLeft": shut.map(|(at, _)| between(now, at).as_secs()),
        }));
    }
    match shut {
        Some((at, limit)) => say(&format!(
            "{}: {} is used up. It reopens in {}, at {}.",
            limit.forecast.mode,
            limit.axis,
            brief(between(now, at)),
            local_time(at)
        )),
        None => {
            say("No limit is known to be hit.")?;
            plan.iter().try_for_each(|limit| say(&format!("- {}", limit.in_words(now))))
        }
    }
}
