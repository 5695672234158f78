//! `walls` and `wait`.

use serde_json::{Value, json};
use warden_burn::quota::Limit;
use warden_burn::wall::{Axis, Mode, Wall};
use warden_burn::{By, Group, Prices, Report};
use warden_core::time::between;
use warden_core::{Result, Timestamp};
use warden_guard::statusline::{bar, brief};

use super::{Which, here, seconds};
use crate::app::App;
use crate::commands::burn;
use crate::output::{
    BOLD, Done, GREEN, RED, Table, YELLOW, local_time, say, say_in, say_json, warn,
};

const SESSIONS_SHOWN: usize = 8;

fn time_left(limit: &Limit) -> Option<std::time::Duration> {
    if let Wall::In(left) = limit.forecast.wall { Some(left) } else { None }
}

pub fn limit_as_json(limit: &Limit) -> Value {
    let forecast = &limit.forecast;
    json!({
        "axis": limit.axis,
        "mode": forecast.mode,
        "usedPercent": forecast.used,
        "percentPerMinute": forecast.rate,
        "secondsToWall": seconds(time_left(limit)),
        "refillsFirst": forecast.wall == Wall::RefillsFirst,
        "resetsAt": limit.resets_at,
    })
}

/// The sessions that have called Claude in the 5-hour window, each with its share in percent. The
/// provider's weights are unknown, so the share is that of the list price, or else of the tokens.
fn shares(app: &App, began: Timestamp) -> Result<Vec<(f64, Group)>> {
    let (supervisor, prices) = (app.meter()?, warden_ops::prices::load(&app.folders)?);
    burn::catch_up(&supervisor, began)?;
    let mut sessions = Report::new(By::Session, jiff::tz::TimeZone::UTC);
    supervisor.spend(began..=app.now(), &prices, |spend| {
        if Prices::provider_of(spend.model) == "claude" {
            sessions.add(spend);
        }
    })?;
    let sessions = sessions.into_groups();
    let is_priced = sessions.iter().all(|session| session.tally.unpriced_calls == 0);
    let weight = |session: &Group| {
        if is_priced { session.tally.cost_usd } else { session.tally.tokens.consumed() as f64 }
    };
    let total = sessions.iter().map(weight).sum::<f64>().max(f64::MIN_POSITIVE);
    let mut shares: Vec<_> =
        sessions.into_iter().map(|own| (weight(&own) * 100.0 / total, own)).collect();
    shares.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    Ok(shares)
}

pub fn walls(app: &App, which: &Which, json: bool) -> Done {
    let (guard, now) = (app.own_guard(), app.now());
    let session = which.id(&guard)?.or(guard.own_session().map(Into::into));
    let picture = guard.picture(session.as_deref(), &here()?);
    let of = |axis| picture.limits.iter().find(|limit| limit.axis == axis);
    let pace = of(Axis::SevenDay).and_then(|week| {
        let elapsed = week.elapsed(now)?;
        // In the first hours a projection says nothing.
        Some((
            week.forecast.used,
            elapsed,
            (elapsed >= 2.0).then(|| week.forecast.used * 100.0 / elapsed),
        ))
    });
    let shares =
        of(Axis::FiveHour).and_then(Limit::began).map(|began| shares(app, began)).transpose();
    let shares =
        shares.map_err(|fault| warn(&fault.to_string())).ok().flatten().unwrap_or_default();
    let why = picture.worst().map(|limit| limit.in_words(now));
    if json {
        let shares = shares.iter().map(|(share, own)| {
            json!({"agent": own.payer.agent, "channel": own.name, "cwd": own.payer.project, "consumed": own.tally.tokens.consumed(), "percent": share})
        });
        return say_json(&json!({
            "mode": picture.mode(),
            "why": why,
            "session": picture.session,
            "contextPercent": picture.context_percent,
            "walls": picture.limits.iter().map(limit_as_json).collect::<Vec<_>>(),
            "weeklyPace": pace.map(|(used, elapsed, projected)| json!({"usedPercent": used, "elapsedPercent": elapsed, "projectedPercent": projected})),
            "shares": shares.collect::<Vec<_>>(),
        }));
    } else if picture.limits.is_empty() {
        return say(
            "No wall is known yet. After `session-warden install claude`, start Claude Code and send a message.",
        );
    }

    say_in(
        BOLD,
        &format!("{}{}\n", picture.mode(), why.map(|why| format!(": {why}")).unwrap_or_default()),
    )?;
    print_limits(&picture.limits, now)?;
    if let Some((used, elapsed, projected)) = pace {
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
    table.print()
}

pub fn wait(app: &App, json: bool) -> Done {
    let (plan, now) = (app.own_guard().plan(), app.now());
    let is_shut = |limit: &&Limit| limit.forecast.used >= 100.0;
    let shut = plan
        .iter()
        .filter(is_shut)
        .filter_map(|limit| Some((limit.resets_at?, limit)))
        .max_by_key(|(at, _)| *at);
    if json {
        return say_json(&json!({
            "limited": shut.is_some(),
            "axis": shut.map(|(_, limit)| limit.axis),
            "resetsAt": shut.map(|(at, _)| at),
            "secondsLeft": seconds(shut.map(|(at, _)| between(now, at))),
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
