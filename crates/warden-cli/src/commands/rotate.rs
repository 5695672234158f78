//! The `rotate` command, which replaces one chat's session now.

use serde_json::json;
use warden_app::App;
use warden_app::commands::rotate;
use warden_app::commands::scan::describe;
use warden_app::find::Wanted;
use warden_supervisor::Outcome;

use crate::output::{Done, Failure, say, say_json};

#[derive(clap::Args)]
pub struct Rotation {
    /// The agent, or the name of a chat or session
    #[arg(value_name = "NAME")]
    pub agent: String,
    /// One of that agent's chats: its name or its key
    #[arg(value_name = "CHAT")]
    pub channel: Option<String>,
    /// The reason to record in `history`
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
    let installation = asked.runtime.as_deref();
    let wanted = match &asked.channel {
        Some(channel) => Wanted::new(channel, Some(&asked.agent), installation),
        None => Wanted::new(&asked.agent, None, installation),
    };
    let rotate::Rotation { name, outcome } = rotate::run(app, wanted, &asked.reason).await?;
    let (runtime, key) = (&name.runtime, &name.key);
    let (word, detail) = outcome.as_ref().map_or(("would rotate", String::new()), describe);
    if json {
        say_json(
            &json!({"runtime": runtime.kind(), "agent": key.agent, "channel": key.channel, "outcome": word, "detail": detail}),
        )?;
    }
    match outcome {
        None | Some(Outcome::Rotated(_)) if json => Ok(()),
        None => say(&format!("Would rotate {name}")),
        Some(Outcome::Rotated(_)) => say(&format!("Rotated {name}\nArchive: {detail}")),
        Some(Outcome::Waiting(_)) => Err(Failure::NotNow(format!(
            "the rotation of {name} waits, and a later scan will finish it: {detail}"
        ))),
        Some(_) => Err(Failure::NotNow(format!("{name} was not rotated, because {detail}"))),
    }
}
