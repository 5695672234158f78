//! The `undo` command, which takes a chat back to the session that a rotation replaced.

use serde_json::json;
use warden_app::commands::history::{instead, rotation_named};
use warden_app::{App, local_time};
use warden_core::{RuntimeId, SessionKey};
use warden_supervisor::Undone;

use crate::output::{Done, Failure, say, say_json};

pub async fn run(app: App, which: Option<String>, channel: Option<String>, json: bool) -> Done {
    let rotation = rotation_named(&app, which.as_deref(), channel.as_deref())?;
    let [runtime, agent, channel, session] =
        [&rotation.runtime, &rotation.agent, &rotation.channel, &rotation.session]
            .map(|own| own.clone().unwrap_or_default());
    let chat = app
        .names(&app.runtimes(), [(&RuntimeId::new(runtime), &SessionKey::new(agent, channel))])
        .remove(0);
    let named =
        format!("the rotation #{} of {chat}, made at {}", rotation.id, local_time(rotation.at));
    let (outcome, text) = match app.is_dry() {
        true => ("would undo", format!("Would undo {named}.")),
        false => match app.supervisor()?.undo(&rotation).await? {
            Undone::Impossible(why) => (
                "impossible",
                format!("Could not undo {named}: {why}.\n{}", instead(&app, &rotation)),
            ),
            _ => ("undone", format!("Undid {named}. The chat is in the session {session} again.")),
        },
    };
    match json {
        true => say_json(&json!({"outcome": outcome, "rotation": rotation, "text": text}))?,
        false => say(&text)?,
    }
    if outcome == "impossible" { Err(Failure::Exit(2, String::new())) } else { Ok(()) }
}
