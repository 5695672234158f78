//! The `reap` command, which ends Claude Code sessions that were left in detached tmux.

use anstyle::Style;
use serde_json::json;
use warden_app::App;
use warden_app::commands::reap::{self, Detached};
use warden_core::short_channel;
use warden_core::time::{between, roughly};
use warden_views::table::Table;

use crate::output::{Done, ask, fail_with_last, say, say_json, say_table, terminal_width};

#[derive(clap::Args)]
pub struct Asked {
    /// Only these sessions: their names, or the start of their ids
    sessions: Vec<String>,
    /// End the sessions without asking
    #[arg(long, short)]
    yes: bool,
    /// Only list the sessions
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

pub async fn run(app: App, asked: Asked, json: bool) -> Done {
    let mut all = reap::list(&app, &asked.sessions)?;
    let due = all.iter().filter(|left| left.spared.is_none()).count();
    if !json {
        print(&app, &all)?;
    }
    let is_agreed = due > 0
        && !app.is_dry()
        && (asked.yes
            || ask(&format!("Save the handoffs of {due} of them, and end those sessions?"))?
                == Some(true));
    let faults = if is_agreed { reap::end_all(&app, &mut all).await? } else { Vec::new() };
    if json {
        let each = all.iter().map(|Detached { open, tmux, spared, is_ended }| {
            json!({"session": open.id, "pid": open.pid, "tmux": tmux, "cwd": open.folder.to_string_lossy(), "spared": spared, "ended": is_ended})
        });
        say_json(&json!({"sessions": each.collect::<Vec<_>>()}))?;
    } else if is_agreed {
        let ended = all.iter().filter(|left| left.is_ended).count();
        say(&format!("Ended {ended}. `claude --resume ID` brings one back."))?;
    } else if due > 0 {
        say("Nothing was ended. `session-warden reap --yes` does that.")?;
    }
    fail_with_last(faults)
}

fn print(app: &App, all: &[Detached]) -> Done {
    if all.is_empty() {
        return say("No Claude Code session is left in detached tmux.");
    }
    let mut table = Table::new(&["ID", "SESSION", "TMUX", "OPEN FOR", "TO BE"]);
    for Detached { open, tmux, spared, .. } in all {
        let age = open.started_at.map(|at| roughly(between(at, app.now()))).unwrap_or_default();
        let fate = spared.map_or("ended".into(), |why| format!("left alone: {why}"));
        table.row(Style::new(), &[short_channel(&open.id, true), "", tmux, &age, &fate]);
    }
    let names = app.session_names(&app.own_guard(), all.iter().map(|left| &*left.open.id));
    table.fit_with_names("SESSION", &Vec::from_iter(&names), terminal_width(), &[&["OPEN FOR"]]);
    say_table(&table)
}
