//! The `jobs` command, which lists the periodic jobs and turns them on or off.

use anstyle::Style;
use serde_json::json;
use warden_app::commands::jobs;
use warden_app::{App, local_time};
use warden_views::table::Table;

use crate::output::{Done, RED, say, say_json, say_table};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Show each job's last and next run
    List,
    /// Turn a job on
    Enable {
        /// The job's name, as `jobs list` shows it
        name: String,
    },
    /// Turn a job off
    Disable {
        /// The job's name, as `jobs list` shows it
        name: String,
    },
}

pub fn run(app: &App, action: Option<Action>, json: bool) -> Done {
    match action.unwrap_or(Action::List) {
        Action::Enable { name } => switch(app, &name, true, json),
        Action::Disable { name } => switch(app, &name, false, json),
        Action::List if json => {
            let each = jobs::rows(app)?.into_iter().map(|row| {
                json!({"name": row.name, "schedule": row.timing.to_string(), "enabled": row.next.is_some(),
                    "lastRun": row.last, "nextRun": row.next, "failed": row.failed, "result": row.result})
            });
            say_json(&json!({"jobs": each.collect::<Vec<_>>()}))
        }
        Action::List => {
            let mut table = Table::new(&["JOB", "SCHEDULE", "LAST RUN", "NEXT RUN", "RESULT"]);
            for row in jobs::rows(app)? {
                let next = match row.next {
                    Some(next) if next <= app.now() => "due".into(),
                    next => next.map_or("off".into(), local_time),
                };
                let last = row.last.map_or("never".into(), local_time);
                let timing = row.timing.to_string();
                table.row(
                    if row.failed { RED } else { Style::new() },
                    &[&row.name, &timing, &last, &next, &row.result],
                );
            }
            say_table(&table)
        }
    }
}

fn switch(app: &App, name: &str, on: bool, json: bool) -> Done {
    jobs::switch(app, name, on)?;
    match json {
        true => say_json(&json!({"name": name, "enabled": on})),
        false => say(&format!("{name} is {}.", if on { "enabled" } else { "disabled" })),
    }
}
