//! A bare `session-warden`: what is on this machine, how that is doing, and the next step.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use warden_core::text::counted;
use warden_core::time::between;
use warden_core::{Error, KindInfo, Result};
use warden_views::sessions::{Row, State};

use super::install::{Direction, Installation};
use super::status::Status;
use super::walls::standings;
use crate::app::App;

/// What a bare `session-warden` shows.
pub struct Overview {
    /// The programs that were found.
    pub found: Vec<Found>,
    /// Their sessions.
    pub status: Status,
    /// The rows of the sessions that need a person.
    pub needing: Vec<Row>,
    /// A sentence about each known limit of the person's plans.
    pub limits: Vec<String>,
    /// What the person should do next.
    pub next: Step,
}

/// A program that runs agents, and that was found on this machine.
pub struct Found {
    /// The program's kind.
    pub kind: KindInfo,
    /// How many agents and sessions it has, in words.
    pub sessions: String,
    /// Whether `install` has nothing left to do for it.
    pub is_set_up: bool,
}

/// A command to run, and what it is good for.
pub struct Step {
    /// A sentence that leads up to the command.
    pub why: String,
    /// The command.
    pub command: String,
}

fn step(why: impl Into<String>, words: &str) -> Step {
    Step { why: why.into(), command: format!("session-warden {words}") }
}

/// Looks at this machine. `settings_error` is the error for which `app` has the default settings.
pub async fn look(app: &App, settings_error: Option<Error>) -> Result<Overview> {
    let observer = app.observer()?;
    let status = Status::of(app, &observer, observer.survey().await?);
    let mut rows = status.rows(app.now());
    let mut found = Vec::new();
    for kind in app.frontend.kinds_by_use() {
        if observer.runtimes().iter().any(|runtime| runtime.id().kind() == kind.id) {
            let plan =
                Installation::plan(app, Direction::In, Some(kind.install_name), None).await?;
            let is_set_up = plan.faults.is_empty() && plan.planned_changes().is_empty();
            found.push(Found { kind, sessions: sessions_of(&kind, &rows), is_set_up });
        }
    }
    let accounts = standings(app);
    let limits = accounts.iter().flat_map(|account| {
        account
            .limits
            .iter()
            .map(|limit| format!("{}: {}.", account.guard.title(), limit.in_words(app.now())))
    });
    let at_a_limit = accounts.iter().find(|account| account.stop().is_some()).map(|account| {
        let stopped = format!("{} has hit a limit.", account.guard.title());
        match app.command_with_room(Some(&account.guard)) {
            Some(command) => Step {
                why: format!("{stopped} To continue now, run this in the project's folder:"),
                command,
            },
            None => step(format!("{stopped} To see when it resets:"), "wait"),
        }
    });
    rows.retain(|row| row.state.needs_a_person());
    let next = match (settings_error, at_a_limit) {
        (Some(error), _) => step(format!("Correct your settings. {error}"), "config"),
        (_, Some(step)) => step,
        _ => next_step(app, &found, &status, &rows),
    };
    Ok(Overview { limits: limits.collect(), found, status, needing: rows, next })
}

fn sessions_of(kind: &KindInfo, rows: &[Row]) -> String {
    let own: Vec<_> = rows.iter().filter(|row| row.name.runtime.kind() == kind.id).collect();
    let open = own.iter().filter(|row| row.state != State::Ended).count();
    let agents: BTreeSet<_> =
        own.iter().map(|row| (&row.name.runtime, &row.name.key.agent)).collect();
    match (kind.is_personal, own.len() - open) {
        (true, 0) => counted(open, "open session"),
        (true, ended) => {
            format!("{}, {ended} ended in the last day", counted(open, "open session"))
        }
        (false, _) => format!("{}, {}", counted(agents.len(), "agent"), counted(open, "chat")),
    }
}

fn next_step(app: &App, found: &[Found], status: &Status, needing: &[Row]) -> Step {
    let survey = &status.survey;
    let has_gateway = found.iter().any(|own| !own.kind.is_personal);
    let config = &app.settings.config;
    let longest_gap = config.doctor.max_scan_age.max(config.supervisor.poll_interval * 2);
    // Someone who has set up one coding tool may have left the others out on purpose.
    let is_new = found.iter().all(|own| !own.is_set_up);
    let missing = found.iter().find(|own| !own.is_set_up && (is_new || !own.kind.is_personal));
    match (missing, survey.last_scan) {
        _ if found.is_empty() => step("See what it does, on made-up sessions:", "demo"),
        (Some(_), _) if has_gateway => {
            step("Set it up. It lists each change, and asks first:", "install")
        }
        (Some(Found { kind, .. }), _) => step(
            format!("Set it up for {}. It lists each change, and asks first:", kind.name),
            &format!("install {}", kind.install_name),
        ),
        (_, None) if has_gateway => {
            step("Your agents are not supervised yet. Start the service:", "install service")
        }
        (_, Some(at)) if has_gateway && between(at, app.now()) > longest_gap => {
            step("The service has stopped. Find out why:", "doctor")
        }
        _ if !survey.problems.is_empty() => {
            step("Something cannot be read. Find out what:", "doctor")
        }
        _ if !needing.is_empty() => step("Look at those, and at all the others:", "status"),
        _ => step("Watch your sessions live:", "top"),
    }
}

impl Overview {
    /// The overview as JSON.
    pub fn as_json(&self) -> Value {
        let found = self.found.iter().map(|own| json!({"runtime": own.kind.id, "name": own.kind.name, "sessions": own.sessions, "setUp": own.is_set_up}));
        let needing = self.needing.iter().map(|Row { name, state, .. }| {
            json!({"name": name.to_string(), "state": state.as_str(), "agent": name.key.agent, "channel": name.key.channel})
        });
        json!({
            "found": found.collect::<Vec<_>>(),
            "needsYou": needing.collect::<Vec<_>>(),
            "limits": self.limits,
            "next": {"why": self.next.why, "command": self.next.command},
        })
    }
}
