//! The `walls` and `wait` commands, which show how near each limit is and when it resets.

use serde_json::json;
use warden_app::accounts::Stop;
use warden_app::commands::burn::names_of;
use warden_app::commands::walls::{self, Pace, Walls};
use warden_app::{App, local_time};
use warden_burn::quota::Limit;
use warden_burn::wall::{Mode, Wall};
use warden_core::Timestamp;
use warden_core::time::between;
use warden_guard::Guard;
use warden_guard::statusline::{bar, brief};
use warden_views::names;
use warden_views::table::Table;

use super::Which;
use crate::output::{
    BOLD, Done, GREEN, RED, YELLOW, say, say_in, say_json, say_table, terminal_width,
};

const SESSIONS_SHOWN: usize = 8;
/// The width of a session's share and its bar.
const SHARE_WIDTH: usize = 17;

pub fn walls(app: &App, which: &Which, json: bool) -> Done {
    let now = app.now();
    let found = walls::find(app, which.session.as_deref())?;
    if json {
        return say_json(&found.as_json());
    }
    let Walls { guard, others, status, why, pace, shares } = found;
    if status.limits.is_empty() {
        return say(if guard.sessions.is_only_observed() {
            format!("No limit of {} is known yet.", guard.title())
        } else {
            "No limit is known yet. After `session-warden install claude`, start Claude Code and send a message.".into()
        }.as_str());
    }

    let names_accounts =
        !others.is_empty() || guard.account.is_some() || guard.sessions.is_only_observed();
    let account = if names_accounts { format!("{}: ", guard.title()) } else { String::new() };
    say_in(
        BOLD,
        &format!(
            "{account}{}{}\n",
            status.mode(),
            why.map(|why| format!(": {why}")).unwrap_or_default()
        ),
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
    let names = names_of(app, shares.iter().take(SESSIONS_SHOWN).map(|(_, own)| &own.payer));
    let width =
        terminal_width().map_or(usize::MAX, |width| width.saturating_sub(SHARE_WIDTH).max(20));
    for ((share, _), name) in shares.iter().zip(names::fitted(&Vec::from_iter(&names), width)) {
        say(&format!("{share:4.0}% {} {name}", bar(*share, 10)))?;
    }
    others.iter().try_for_each(|(guard, limits)| {
        say_in(BOLD, &format!("\n{}", guard.title())).and_then(|()| print_limits(limits, now))
    })
}

fn print_limits(limits: &[Limit], now: Timestamp) -> Done {
    let mut table = Table::new(&["LIMIT", "", " USED", " PACE", "TIME LEFT", "RESETS IN", "MODE"]);
    for limit in limits {
        let forecast = &limit.forecast;

        let style = match forecast.mode {
            Mode::Normal => GREEN,
            Mode::Watch | Mode::Prepare => YELLOW,
            _ => RED,
        };
        let wall = match forecast.wall {
            _ if forecast.mode == Mode::HardStopped => "hit".into(),
            Wall::In(left) => format!("~{}", brief(left)),
            Wall::RefillsFirst => "resets first".into(),
            _ => "unknown".into(),
        };
        let rate = forecast.rate.map_or("-".into(), |rate| format!("{rate:.2} %/min"));
        let reset = limit.resets_at.map_or("-".into(), |at| brief(between(now, at)));
        let used = format!("{:.1}%", forecast.used);
        table.row(
            style,
            &[
                &limit.axis.name(),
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
    let all = walls::standings(app);
    let now = app.now();
    let stops: Vec<_> = all.iter().filter_map(|own| Some((&own.guard, own.stop()?))).collect();
    if json {
        let as_json = |stop: Option<(&Guard, Stop)>| {
            let until = stop.as_ref().and_then(|(_, stop)| stop.until);
            json!({
                "limited": stop.is_some(),
                "account": stop.as_ref().map(|(guard, _)| guard.name()),
                "axis": stop.as_ref().and_then(|(_, stop)| Some(stop.limit?.axis.name())),
                "resetsAt": until,
                "secondsLeft": until.map(|at| between(now, at).as_secs()),
                "continueWith": stop.and_then(|(guard, _)| app.command_with_room(Some(guard))),
            })
        };
        let mut each = all.iter().map(|own| Some((&own.guard, own.stop()?)));
        let mut report = as_json(each.next().flatten());
        report["otherAccounts"] = each.filter(Option::is_some).map(as_json).collect();
        return say_json(&report);
    }
    let name =
        |guard: &Guard| if all.len() > 1 { format!("{}: ", guard.title()) } else { String::new() };
    for (guard, stop) in &stops {
        let what = stop.limit.map_or("HARD_STOPPED: a limit is hit".into(), |limit| {
            format!("{}: {} is used up", limit.forecast.mode, limit.axis)
        });
        let when = stop.until.map_or("The provider has not said when it resets".into(), |at| {
            format!("It resets in {}, at {}", brief(between(now, at)), local_time(at))
        });
        say(&format!("{}{what}. {when}.", name(guard)))?;
    }
    match stops.first() {
        Some((guard, stop)) => app.advice_for(guard, stop).map_or(Ok(()), |advice| say(&advice)),
        None => {
            say("No limit is known to be hit.")?;
            let mut limits =
                all.iter().flat_map(|own| own.limits.iter().map(|limit| (&own.guard, limit)));
            limits.try_for_each(|(guard, limit)| {
                say(&format!("- {}{}", name(guard), limit.in_words(now)))
            })
        }
    }
}
