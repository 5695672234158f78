//! The `pause`, `resume AGENT` and `check-budget` commands, which stop and allow an agent's turns.

use serde_json::json;
use warden_app::commands::pause::runtime_of;
use warden_app::{App, local_time};
use warden_core::{RuntimeId, SessionKey};

use crate::output::{Done, say, say_json, warn};

#[derive(clap::Args)]
pub struct Asked {
    /// The agent
    pub agent: String,
    /// The installation, such as `openclaw:work`, if several have this agent
    #[arg(long)]
    pub runtime: Option<String>,
    /// Say what would be done, and do nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

#[derive(clap::Args)]
pub struct Check {
    /// The agent
    #[arg(long)]
    agent: String,
    /// The agent's installation, such as `openclaw`
    #[arg(long)]
    runtime: String,
    /// The chat whose turn is about to make a call. The turn is stopped if the agent is over a budget
    #[arg(long)]
    channel: Option<String>,
    /// This is the turn's first model call, so also stop the turn if the agent was paused by hand
    #[arg(long, requires = "channel")]
    first_call: bool,
}

pub async fn check(app: App, asked: Check, json: bool) -> Done {
    let supervisor = app.logged_supervisor()?;
    let runtime = RuntimeId::new(&asked.runtime);
    let must_stop = match &asked.channel {
        Some(channel) => {
            let session = SessionKey::new(&asked.agent, channel);
            supervisor.check_turn(&runtime, &session, asked.first_call).await?
        }
        None => supervisor.check_budgets(&runtime, &asked.agent).await?.is_some(),
    };
    let outcome = if must_stop { "stop" } else { "go" };
    if json { say_json(&json!({"agent": asked.agent, "outcome": outcome})) } else { say(outcome) }
}

pub async fn pause(app: App, asked: Asked, json: bool) -> Done {
    let runtime = runtime_of(&app, &asked.agent, asked.runtime.as_deref()).await?;
    let agent = &asked.agent;
    if !app.is_dry() {
        app.start_log();
        app.meter()?.pause(&runtime, agent, "a person asked for it").await?;
    }
    let obstacle = app.observer()?.cannot_refuse(&runtime);
    if let Some(why) = &obstacle {
        warn(&format!(
            "{runtime} cannot refuse turns, so the pause only stops our own messages to {agent}: {why}"
        ));
    }
    let outcome = if app.is_dry() { "would pause" } else { "paused" };
    match (json, app.is_dry()) {
        (true, _) => say_json(
            &json!({"runtime": runtime.kind(), "agent": agent, "outcome": outcome, "cannotRefuse": obstacle}),
        ),
        (_, true) => say(&format!("Would pause {agent}")),
        _ => say(&format!("Paused {agent}, until `session-warden resume {agent}`")),
    }
}

pub async fn resume(app: App, asked: Asked, json: bool) -> Done {
    let runtime = runtime_of(&app, &asked.agent, asked.runtime.as_deref()).await?;
    let agent = &asked.agent;
    let lifted = if app.is_dry() {
        app.observer()?.pauses()?.into_iter().find(|pause| pause.is_of(&runtime, agent))
    } else {
        app.start_log();
        app.meter()?.resume(&runtime, agent).await?
    };
    let (outcome, text) = match lifted.map(|pause| pause.until) {
        None => ("not paused", format!("{agent} is not paused")),
        Some(_) if app.is_dry() => ("would resume", format!("Would resume {agent}")),
        Some(None) => ("resumed", format!("Resumed {agent}")),
        Some(Some(until)) => {
            let until = local_time(until);
            ("resumed", format!("Resumed {agent}. No budget pauses it again before {until}"))
        }
    };
    match json {
        true => say_json(&json!({"runtime": runtime.kind(), "agent": agent, "outcome": outcome})),
        false => say(&text),
    }
}
