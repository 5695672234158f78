//! The `install` and `uninstall` commands, with the questions that they ask the user.

use clap::ValueEnum;
use serde_json::json;
use warden_app::App;
use warden_app::commands::install::{Direction, Installation};
use warden_ops::service::Manager;

use crate::output::{Done, ask, confirm, fail_with_last, say, say_changes, say_json};

#[derive(clap::Args)]
pub struct Asked {
    /// Only this runtime, or only the service. The default is everything that is found
    target: Option<String>,
    /// The service manager to use. The default is the first that works on this machine
    #[arg(long, value_name = "MANAGER")]
    with: Option<With>,
    /// Print the changes, and make none
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Ask no questions
    #[arg(long, short)]
    yes: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum With {
    Systemd,
    Launchd,
    Cron,
}

pub async fn run(app: App, direction: Direction, asked: &Asked, json: bool) -> Done {
    let app = app.dry(asked.dry_run);
    let dry_run = app.is_dry();
    let manager = asked.with.map(|with| match with {
        With::Systemd => Manager::Systemd,
        With::Launchd => Manager::Launchd,
        With::Cron => Manager::Cron,
    });
    let mut installation =
        Installation::plan(&app, direction, asked.target.as_deref(), manager).await?;
    if !dry_run && !asked.yes {
        confirm(&installation.planned_changes())?;
    }
    let mut changes = installation.apply(&app).await;
    let Installation { mut advice, faults, has_hooks, .. } = installation;
    if has_hooks && direction == Direction::In && faults.is_empty() {
        ask_about_blocking_settings(&app, asked.yes, dry_run, &mut changes, &mut advice)?;
    }
    if changes.is_empty() && !faults.is_empty() {
        return fail_with_last(faults);
    } else if json {
        say_json(&json!({"changes": changes, "advice": advice, "dryRun": dry_run}))?;
    } else {
        say_changes(&changes, dry_run)?;
        advice.iter().try_for_each(|line| say(line))?;
        if direction == Direction::In && !dry_run && !changes.is_empty() {
            say("Next: `session-warden doctor`")?;
        }
    }
    fail_with_last(faults)
}

/// Asks whether to turn on `spawn_gate` and `stop_brake`, which need consent because they can block
/// a person's session. A setting that the user has already chosen is left as it is.
fn ask_about_blocking_settings(
    app: &App,
    yes: bool,
    dry_run: bool,
    changes: &mut Vec<String>,
    advice: &mut Vec<String>,
) -> Done {
    for (key, what) in [
        ("spawn_gate", "refuse new subagents in the last minutes before a limit"),
        (
            "stop_brake",
            "ask the agent once, in those minutes, to write down its next step before it stops",
        ),
    ] {
        if app.settings.get(key)?.source != "default" {
            continue;
        }
        let answer = if yes || dry_run {
            yes.then_some(true)
        } else {
            ask(&format!("May session-warden {what}?"))?
        };
        match answer {
            None => advice.push(format!("To let it {what}: session-warden config set {key} on")),
            Some(is_on) => {
                if !dry_run {
                    app.set(key, &is_on.to_string())?;
                }
                changes.push(format!("set {key} to {is_on}"));
            }
        }
    }
    Ok(())
}
