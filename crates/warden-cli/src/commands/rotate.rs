//! The `rotate` command, which replaces one chat's session now.

use serde_json::json;
use warden_app::App;
use warden_app::commands::rotate;
use warden_app::commands::scan::describe;
use warden_supervisor::Outcome;

use crate::output::{Done, Failure, say, say_json};

#[derive(clap::Args)]
pub struct Rotation {
    /// The agent
    pub agent: String,
    /// The chat's key, with or without its `agent:<id>:`
    pub channel: String,
    /// Why, for the history
    #[arg(default_value = "MANUAL")]
    pub reason: String,
    /// The installation, such as `openclaw:work`, if several have this chat
    #[arg(long)]
    pub runtime: Option<String>,
    /// Say whether it would be rotated, and do nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

pub async fn run(app: App, asked: Rotation, json: bool) -> Done {
    let rotate::Rotation { runtime, key, outcome } =
        rotate::run(app, &asked.agent, &asked.channel, asked.runtime.as_deref(), &asked.reason)
            .await?;
    let (word, detail) = outcome.as_ref().map_or(("would rotate", String::new()), describe);
    if json {
        say_json(
            &json!({"runtime": runtime.kind(), "agent": key.agent, "channel": key.channel, "outcome": word, "detail": detail}),
        )?;
    }
    match outcome {
        None | Some(Outcome::Rotated(_)) if json => Ok(()),
        None => say(&format!("Would rotate {key}")),
        Some(Outcome::Rotated(_)) => say(&format!("Rotated {key}\nArchive: {detail}")),
        Some(Outcome::Waiting(_)) => Err(Failure::NotNow(format!(
            "the rotation waits, and a later scan will finish it: {detail}"
        ))),
        Some(_) => Err(Failure::NotNow(format!("not rotated, because {detail}"))),
    }
}
