//! `undo`.

use serde_json::json;
use warden_core::text::shell_word;
use warden_core::{Error, ErrorKind, Result, RuntimeId, short_channel};
use warden_supervisor::{Record, Undone};

use crate::app::App;
use crate::output::{Done, Failure, local_time, say, say_json};

pub async fn run(app: App, which: Option<String>, channel: Option<String>, json: bool) -> Done {
    let rotation = find(&app, which.as_deref(), channel.as_deref())?;
    let [agent, chat, session] = [&rotation.agent, &rotation.channel, &rotation.session]
        .map(|own| own.clone().unwrap_or_default());
    let named = format!(
        "the rotation #{} of {agent} {chat}, made at {}",
        rotation.id,
        local_time(rotation.at)
    );
    let (outcome, text) = match app.is_dry() {
        true => ("would undo", format!("Would undo {named}.")),
        false => match app.supervisor()?.undo(&rotation).await? {
            Undone::Impossible(why) => {
                ("impossible", format!("Could not undo {named}: {why}.\n{}", instead(&rotation)))
            }
            _ => ("undone", format!("Undid {named}. The chat is in the session {session} again.")),
        },
    };
    match json {
        true => say_json(&json!({"outcome": outcome, "rotation": rotation, "text": text}))?,
        false => say(&text)?,
    }
    if outcome == "impossible" { Err(Failure::Exit(2, String::new())) } else { Ok(()) }
}

fn find(app: &App, which: Option<&str>, channel: Option<&str>) -> Result<Record> {
    let number = which.and_then(|which| which.trim_start_matches('#').parse().ok());
    let is_named = |record: &Record| {
        let key = record.channel.as_deref().unwrap_or_default();
        let is_its_chat = channel
            .is_none_or(|name| [key, short_channel(key, !key.contains(':'))].contains(&name));
        Some(record.id) == number
            || which.is_none_or(|agent| record.agent.as_deref() == Some(agent)) && is_its_chat
    };
    let all = app.observer()?.history(None, u32::MAX)?;
    all.into_iter().filter(|record| record.action == "rotate").find(is_named).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, "there is no such rotation")
            .remedy("`session-warden history` lists them")
    })
}

/// What a person can do where the runtime cannot go back.
fn instead(rotation: &Record) -> String {
    let session = shell_word(rotation.session.as_deref().unwrap_or_default());
    let runtime = rotation.runtime.as_deref().map(RuntimeId::new);
    let by_hand = match runtime.as_ref().map(RuntimeId::kind) {
        Some("standalone") => format!("Resume it yourself, in its folder: claude --resume {session}"),
        Some("hermes") => format!("Send this in the chat: /resume {session}"),
        _ => "Ask the agent to look up what is missing with its recall tool, or pin it with `session-warden rules add`.".into(),
    };
    let archive = rotation.archive.iter().filter(|folder| folder.exists()).map(|folder| {
        format!(
            "\nTo read the old session: session-warden extract {}",
            shell_word(&folder.to_string_lossy())
        )
    });
    by_hand + &archive.collect::<String>()
}
