//! A bare `session-warden`, which shows what it found, how that is doing, and the next step.

use anstyle::Style;
use warden_app::commands::overview::{self, Found, Overview};
use warden_app::{App, Frontend};
use warden_core::Env;
use warden_core::text::one_of;
use warden_views::table::Table;

use super::status::print_rows;
use crate::output::{BOLD, Done, GREEN, YELLOW, say, say_in, say_json, say_table, say_wrapped};

/// The most sessions that are listed.
const SESSIONS_SHOWN: usize = 5;

pub async fn run(frontend: &Frontend, env: Env, json: bool) -> Done {
    let (app, settings_error) = App::load_or_default(frontend, env, None)?;
    let overview = overview::look(&app, settings_error).await?;
    if json {
        return say_json(&overview.as_json());
    } else if overview.found.is_empty() {
        let names = one_of(frontend.kinds_by_use().iter().map(|kind| kind.name));
        say_wrapped(
            Style::new(),
            &format!(
                "session-warden looks after AI agent sessions. It found no {names} on this machine."
            ),
        )?;
    } else {
        print_found(&app, &overview)?;
    }
    say_wrapped(Style::new(), &format!("\n{}", overview.next.why))?;
    say_in(BOLD, &format!("  {}", overview.next.command))?;
    say("\n`session-warden --help` lists all commands.")
}

fn print_found(app: &App, Overview { found, status, needing, limits, .. }: &Overview) -> Done {
    let mut table = Table::new(&["FOUND", "SESSIONS", "SET UP"]);
    for Found { kind, sessions, is_set_up } in found {
        let (style, word) = if *is_set_up { (Style::new(), "yes") } else { (YELLOW, "no") };
        table.row(style, &[kind.name, sessions, word]);
    }
    say_table(&table)?;
    say("")?;
    limits.iter().try_for_each(|limit| say_wrapped(Style::new(), limit))?;
    match needing.len() {
        0 => say_in(GREEN, "No session needs you."),
        count => {
            say_in(
                YELLOW,
                &if count == 1 {
                    "1 session needs you:".into()
                } else {
                    format!("{count} sessions need you:")
                },
            )?;
            print_rows(app, &status.survey, &needing[..count.min(SESSIONS_SHOWN)])
        }
    }
}
