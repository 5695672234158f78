//! The `status` command, which lists the sessions with those that need a person first.

use anstyle::Style;
use warden_app::App;
use warden_app::commands::status::{Status, as_json, survey};
use warden_core::policy::Level;
use warden_core::text::{in_short, thousands};
use warden_core::time::{between, clock_time, roughly};
use warden_core::{Timestamp, WindowSource};
use warden_supervisor::{ChatReport, Pause, Survey, TimeZone};
use warden_views::names;
use warden_views::sessions::{self, Row, State};
use warden_views::table::Table;

use crate::output::{
    Done, YELLOW, say, say_json, say_table, say_wrapped, style_of, terminal_width,
};

/// How many ended sessions are listed without `--all`.
const ENDED_SHOWN: usize = 5;
/// The sets of columns that are removed, in this order, until the table fits the terminal.
const COLUMN_REMOVAL_ORDER: [&[&str]; 4] =
    [&["WINDOW", " PROMPTS"], &["KEY"], &[" TOKENS"], &["RUNTIME"]];

pub async fn run(mut app: App, all: bool, json: bool) -> Done {
    let status = survey(&mut app, all).await?;
    if json { say_json(&as_json(&status)) } else { print(&app, &status, all) }
}

/// The size of the chat's context window and the source of that figure, such as `200k reported`.
fn window(chat: &ChatReport) -> String {
    let Some(tokens) = chat.state.context_window else { return "unknown".into() };
    let source = chat.state.window_source.map_or("reported", WindowSource::as_str);
    format!("{}k {source}", thousands(tokens / 1000))
}

/// Prints `rows`, which are of the chats of `survey`, as a table that fits the terminal.
pub fn print_rows(app: &App, survey: &Survey, rows: &[Row]) -> Done {
    let kinds = app.settings.catalog.kinds();
    let mut table = Table::new(&[
        "STATE", "SESSION", "WHERE", " CONTEXT", " AGE", "RUNTIME", " TOKENS", "WINDOW",
        " PROMPTS", "KEY",
    ]);
    for Row { chat, name, state } in rows {
        let chat = &survey.chats[*chat];
        let context = match chat.fill.percent {
            Some(percent) => format!("{percent}%"),
            None if chat.tokens == 0 => "-".into(),
            None => format!("{} of ?", in_short(chat.tokens)),
        };
        let is_filling = Some(chat.level).filter(|level| *level > Level::Green);
        let style = match state {
            State::Ended => Style::new().dimmed(),
            _ if state.needs_a_person() => state.colour().map(style_of).unwrap_or_default(),
            _ => is_filling.or(state.colour()).map(style_of).unwrap_or_default(),
        };
        let cells = [
            state.as_str(),
            "",
            &names::place(name, kinds),
            &context,
            &roughly(between(chat.state.updated_at, app.now())),
            names::runtime_name(name, kinds),
            &thousands(chat.tokens),
            &window(chat),
            &chat.turns.to_string(),
            name.short_key(),
        ];
        table.row_with_note(style, &cells, sessions::note(chat, *state).as_deref());
    }
    let is_one_runtime = rows.iter().all(|row| row.name.runtime == rows[0].name.runtime);
    if is_one_runtime || rows.iter().all(|row| row.name.place().is_none()) {
        table.remove(&["RUNTIME"]);
    }
    let names: Vec<_> = rows.iter().map(|row| &row.name).collect();
    table.fit_with_names("SESSION", &names, terminal_width(), &COLUMN_REMOVAL_ORDER);
    say_table(&table)
}

/// Prints `status`. Unless `all` is set, only the latest of the ended sessions are listed.
pub fn print(app: &App, status: &Status, all: bool) -> Done {
    let survey = &status.survey;
    let rows = status.rows(app.now());
    let open = rows.iter().filter(|row| row.state != State::Ended).count();
    let shown = if all { rows.len() } else { rows.len().min(open + ENDED_SHOWN) };
    let counts: Vec<_> = sessions::counts(&rows).into_iter().map(|(_, count)| count).collect();
    let mut summary = match rows.is_empty() {
        true if all => "No session was found.".into(),
        true => "No session was active in the last day.".into(),
        false => {
            print_rows(app, survey, &rows[..shown])?;
            say("")?;
            counts.join(", ") + "."
        }
    };
    if shown < rows.len() || rows.is_empty() && !all {
        summary += " `session-warden status --all` lists the older ones too.";
    }
    say_wrapped(Style::new(), &summary)?;
    print_fleet(survey, app.now())
}

/// Prints what concerns whole agents and the supervisor itself.
fn print_fleet(survey: &Survey, now: Timestamp) -> Done {
    let ago = |at| format!("{} ago", roughly(between(at, now)));
    if survey.needs_scans() {
        let [scan, rotation] =
            [survey.last_scan, survey.last_rotation].map(|at| at.map_or("never".into(), ago));
        say(&format!("Last scan: {scan}. Last rotation: {rotation}."))?;
    }
    for Pause { agent, since, until, evidence, .. } in &survey.pauses {
        let end =
            until.map_or("it is resumed".into(), |at| clock_time(at, now, &TimeZone::system()));
        say_wrapped(
            YELLOW,
            &format!("{agent} was paused {}, until {end}: {evidence}", ago(*since)),
        )?;
    }
    if let Some(hosts) = &survey.other_hosts {
        let style = if hosts.fault.is_some() { YELLOW } else { Style::new() };
        say_wrapped(
            style,
            &format!("The plan's budgets count what this host spends, {}.", hosts.in_words(now)),
        )?;
    }
    for (runtime, why) in &survey.cannot_refuse {
        say_wrapped(
            YELLOW,
            &format!("{runtime} cannot refuse the turns of a paused agent: {why}"),
        )?;
    }
    survey.undeclared.iter().try_for_each(|agent| {
        say_wrapped(
            Style::new(),
            &format!(
                "The agent {agent} is not declared in its runtime's config, so it is left alone."
            ),
        )
    })
}
