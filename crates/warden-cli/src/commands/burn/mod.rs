//! The `burn` command, which reports token use and cost as text, JSON or CSV.

use warden_app::App;
use warden_app::commands::burn::{self, Keys, Query};
use warden_core::{Error, ErrorKind};

use crate::output::{Done, say, say_json};

mod table;
mod text;

#[derive(clap::Args)]
pub struct Burn {
    /// How far to look back, such as 5h, 7d, today, yesterday or all. The default is all if --by is
    /// a period of time, and otherwise the setting burn_window_seconds
    #[arg(long, conflicts_with = "since")]
    window: Option<String>,
    /// What each row stands for: session, agent, model, project, day, week, month or block (of
    /// five hours), or two of them, such as day,model
    #[arg(long, default_value = "session", value_parser = Keys::parse)]
    by: Keys,
    /// Start at this date or time, such as 2026-03-01, 2026-03-01T09:30, yesterday or 7d
    #[arg(long)]
    since: Option<String>,
    /// End with this date, or at this time
    #[arg(long)]
    until: Option<String>,
    /// Only this agent
    #[arg(long)]
    agent: Option<String>,
    /// Only the projects that have this text in their path
    #[arg(long)]
    project: Option<String>,
    /// Only your own sessions, which no gateway runs
    #[arg(long)]
    solo: bool,
    /// The time zone for dates and times, such as Europe/Paris. The default is this machine's
    #[arg(long)]
    timezone: Option<String>,
    /// Print the rows as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub fn run(app: &App, asked: Burn, json: bool) -> Done {
    let Burn { window, by, since, until, agent, project, solo, timezone, csv } = asked;
    if json && csv {
        return Err(Error::new(ErrorKind::Invalid, "--csv cannot be used with --json").into());
    }
    let query = Query {
        window,
        by,
        since,
        until,
        agent,
        project,
        solo,
        timezone,
        is_rows_only: csv,
        needs_timeline: !json && !csv,
    };
    let found = burn::find(app, &query)?;
    match (json, csv) {
        (true, _) => say_json(&burn::as_json(app, &query, &found)),
        (_, true) => burn::as_csv(app, &query, &found).iter().try_for_each(|line| say(line)),
        _ => text::print(app, by, &found),
    }?;
    Ok(found.finish(app)?)
}
