//! The `status` command, which prints a table of all chats and their health.

use warden_app::commands::status::{as_json, count, health, status, survey, verdict};
use warden_app::{App, local_time};
use warden_core::policy::Health;
use warden_core::text::thousands;
use warden_core::time::{between, roughly};
use warden_core::{Activity, Timestamp, WindowSource};
use warden_supervisor::{ChatReport, Pause, Survey};
use warden_views::table::Table;

use crate::output::{Done, YELLOW, say, say_in, say_json, say_table, style_of};

pub async fn run(mut app: App, all: bool, json: bool) -> Done {
    let survey = survey(&mut app, all).await?;
    if json { say_json(&as_json(&survey)) } else { print(&survey, app.now()) }
}

/// The size of the chat's context window and the source of that figure, such as `200k reported`.
fn window(chat: &ChatReport) -> String {
    let Some(tokens) = chat.state.context_window else { return "unknown".into() };
    let source = chat.state.window_source.map_or("reported", WindowSource::as_str);
    format!("{}k {source}", thousands(tokens / 1000))
}

pub fn print(survey: &Survey, now: Timestamp) -> Done {
    let ago = |at| format!("{} ago", roughly(between(at, now)));
    let mut table = Table::new(&[
        "RUNTIME", "AGENT", "CHAT", "STATE", " TOKENS", " WINDOW", "OF", "LEVEL", " TURNS",
        " UPDATED", "HEALTH", "DUE",
    ]);
    for chat in &survey.chats {
        let state = &chat.state;
        let (health, colour) = health(chat);
        // Show the full runtime id only if it does not just repeat the agent's name.
        let runtime = match chat.runtime.as_str().ends_with(&state.key.agent) {
            true => chat.runtime.kind(),
            false => chat.runtime.as_str(),
        };
        let activity = match state.activity {
            Activity::Fresh => "fresh",
            _ if state.waiting_for.is_some() => "waiting",
            _ => status(chat),
        };
        table.row(
            style_of(colour.max(chat.level)),
            &[
                runtime,
                &state.key.agent,
                state.short_channel(),
                activity,
                &thousands(chat.tokens),
                &chat.fill.percent.map_or("-".into(), |percent| format!("{percent}%")),
                &window(chat),
                &chat.level.to_string(),
                &chat.turns.to_string(),
                &ago(state.updated_at),
                if chat.readable { health } else { "UNREADABLE" },
                &verdict(chat).map(|(what, _)| what).unwrap_or_default(),
            ],
        );
    }
    if !survey.chats.is_empty() {
        say_table(&table)?;
        say("")?;
    }
    let [healthy, warning, critical] =
        [Health::Healthy, Health::Warning, Health::Critical].map(|health| count(survey, health));
    let [scan, rotation] =
        [survey.last_scan, survey.last_rotation].map(|at| at.map_or("never".into(), ago));
    say(&format!(
        "{healthy} healthy, {warning} warning, {critical} critical. Last scan: {scan}. Last rotation: {rotation}."
    ))?;
    for Pause { agent, since, until, evidence, .. } in &survey.pauses {
        let end = until.map_or("it is resumed".into(), local_time);
        say_in(YELLOW, &format!("{agent} was paused {}, until {end}: {evidence}", ago(*since)))?;
    }
    if let Some(hosts) = &survey.other_hosts {
        let style = if hosts.fault.is_some() { YELLOW } else { anstyle::Style::new() };
        say_in(
            style,
            &format!("The plan's budgets go by what this host spends, {}.", hosts.in_words(now)),
        )?;
    }
    for (runtime, why) in &survey.cannot_refuse {
        say_in(YELLOW, &format!("{runtime} cannot refuse the turns of a paused agent: {why}"))?;
    }
    survey.undeclared.iter().try_for_each(|agent| {
        say(&format!("Not declared in its runtime's config, so left alone: {agent}"))
    })
}
