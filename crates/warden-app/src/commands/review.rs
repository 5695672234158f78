//! Helpers for the commands that review lessons and draft skills, and `harvest-actions`, which
//! answers button clicks on the review cards in Discord.

use warden_core::{Error, ErrorKind, Result};
use warden_learn::Agent;
use warden_supervisor::Supervisor;

use crate::app::App;
use crate::app::find::AgentError;

/// Looks up the learning loop's agent called `name`.
pub fn agent_named(app: &App, supervisor: &Supervisor, name: &str) -> Result<Agent, AgentError> {
    app.learning().agent(supervisor, name).map_err(|error| match error.kind() {
        ErrorKind::NotFound => AgentError::Unknown(error.to_string()),
        _ => error.into(),
    })
}

/// The learning loop's agent called `name`, or all of its agents if no name is given.
pub fn agents(app: &App, name: Option<String>) -> Result<Vec<Agent>, AgentError> {
    let supervisor = app.observer()?;
    if let Some(name) = name {
        return Ok(vec![agent_named(app, &supervisor, &name)?]);
    }
    let (agents, faults) = app.learning().agents(&supervisor)?;
    faults.iter().for_each(|fault| app.warn(&fault.to_string()));
    Ok(agents)
}

/// The error for a command that needs Discord review cards when no way to post them is set up.
pub fn no_cards() -> Error {
    Error::new(ErrorKind::NotFound, "no way to post cards is set up")
        .remedy("Set harvest_discord_channel_id, and discord_bot_token or harvest_discord_account")
}

/// Fails if the setting `dry_run` is on. It is for commands that cannot do a dry run.
pub fn refuse_if_dry(app: &App) -> Result<()> {
    match app.is_dry() {
        true => {
            Err(Error::new(ErrorKind::Refused, "the setting dry_run is on, so nothing is changed"))
        }
        false => Ok(()),
    }
}

/// Answers button clicks on the review cards of session-warden's own Discord bot. It returns only
/// on an error.
pub async fn serve(app: &App) -> Result<()> {
    refuse_if_dry(app)?;
    let through_openclaw = || {
        Error::new(
            ErrorKind::Invalid,
            "the cards go through OpenClaw, whose plugin takes the clicks",
        )
    };
    let bot = app
        .own_bot()
        .ok_or_else(|| app.learning().cards.map_or_else(no_cards, |_| through_openclaw()))?;
    app.log_to(Some(app.settings.log.clone()), true);
    Err(app.serve_clicks(bot, &app.supervisor()?).await)
}
