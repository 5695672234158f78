//! `handoff` and `model-switch`.

use serde_json::{Value, json};
use warden_core::{Error, ErrorKind, RuntimeId, SessionKey};
use warden_supervisor::{ActiveChats, Checkpoint, Supervisor, Switch};

use super::find;
use crate::app::App;
use crate::args::{Handoff, ModelSwitch};
use crate::logging;
use crate::output::{BOLD, Done, last_of, say, say_in, say_json, warn};

pub async fn run(mut app: App, asked: Handoff, json: bool) -> Done {
    app.looks_back_for.clone_from(&asked.channel);
    let agent = &asked.agent;
    let (runtime, chats) = find::agent(&app, agent, asked.runtime.as_deref()).await?;
    let named = |name: &str| chats.iter().find(|chat| find::is_named(chat, name));
    let channel =
        asked.channel.as_deref().map(|name| named(name).map_or(name, |chat| &chat.key.channel));
    let (runtime, observer) = (runtime.id(), app.observer()?);
    let ActiveChats { sessions, mut faults, .. } =
        observer.active_chats(runtime, agent, channel).await?;
    if sessions.is_empty() && !faults.is_empty() {
        return last_of(faults);
    } else if let Some(name) = channel.filter(|name| named(name).is_none()) {
        let keys: String = chats.iter().map(|chat| format!("\n  {}", chat.key.channel)).collect();
        return Err(Error::new(
            ErrorKind::NotFound,
            format!("{agent} has no chat {name}. Its chats are:{keys}"),
        )
        .into());
    } else if sessions.is_empty() && !asked.force && !app.settings.config.handoff_force {
        let cause = format!(
            "nothing was captured, as {} has had no message since its last reset",
            channel.unwrap_or(agent)
        );
        return Err(Error::new(ErrorKind::NotFound, cause).into());
    } else if app.is_dry() {
        return preview(&observer, runtime, agent, &sessions, json).await.and(last_of(faults));
    }

    logging::start(Some(app.settings.log.clone()), false);
    let reason = asked.reason.or(asked.bare_reason).unwrap_or_else(|| "manual".into());
    let reason = warden_extract::redact(&reason);
    let results = app.supervisor()?.checkpoint(runtime, &sessions, &reason).await?;
    let made: Vec<_> = results
        .into_iter()
        .filter_map(|result| result.map_err(|fault| faults.push(fault)).ok())
        .collect();
    match json {
        true => say_json(
            &json!({"runtime": runtime.kind(), "agent": agent, "handoffs": as_json(&made)}),
        ),
        false if sessions.is_empty() => say("There was nothing to save."),
        false => print(&made),
    }?;
    last_of(faults)
}

async fn preview(
    observer: &Supervisor,
    runtime: &RuntimeId,
    agent: &str,
    sessions: &[SessionKey],
    json: bool,
) -> Done {
    let mut entries = Vec::new();
    for session in sessions {
        let text = observer.observed_handoff(runtime, session).await?.render_full();
        match (json, sessions.len()) {
            (true, _) => entries.push(json!({"channel": session.channel, "text": text})),
            (false, 1) => say(text.trim_end())?,
            (false, _) => {
                say_in(BOLD, &format!("# {}\n", session.channel)).and_then(|()| say(&text))?
            }
        }
    }
    if json {
        say_json(
            &json!({"runtime": runtime.kind(), "agent": agent, "handoffs": entries, "dryRun": true}),
        )
    } else {
        Ok(())
    }
}

fn as_json(made: &[Checkpoint]) -> Vec<Value> {
    let entry = |made: &Checkpoint| {
        let files: Vec<_> = made.files.iter().map(|file| file.to_string_lossy()).collect();
        json!({"channel": made.state.key.channel, "text": made.handoff.render_full(), "files": files,
            "midTurn": made.is_mid_turn})
    };
    made.iter().map(entry).collect()
}

fn print(made: &[Checkpoint]) -> Done {
    made.iter().try_for_each(|made| {
        let note = if made.is_mid_turn { ", in the middle of a turn" } else { "" };
        let files: String =
            made.files.iter().map(|file| format!("\n  {}", file.display())).collect();
        say(&format!("Saved {}{note}{files}", made.state.key))
    })
}

pub async fn switch(app: App, asked: ModelSwitch, json: bool) -> Done {
    let ModelSwitch { agent, model, .. } = &asked;
    let (runtime, _) = find::agent(&app, agent, asked.runtime.as_deref()).await?;
    let force = asked.force || app.settings.config.handoff_force;
    let switch = if app.is_dry() {
        app.observer()?.plan_switch(runtime.id(), agent, model, force).await?
    } else {
        logging::start(Some(app.settings.log.clone()), false);
        app.supervisor()?.switch_model(runtime.id(), agent, model, force).await?
    };
    let Switch { from, fallbacks, backup, checkpoints, overrides, warnings, .. } = &switch;
    let differs = from.as_ref() != Some(model);
    warnings.iter().for_each(|warning| warn(&warning.to_string()));
    if json {
        let overrides =
            overrides.iter().map(|(chat, model)| json!({"channel": chat.channel, "model": model}));
        say_json(&json!({
            "runtime": runtime.id().kind(), "agent": agent, "from": from, "to": model, "fallbacks": fallbacks, "restarted": switch.restarted,
            "changed": differs && !app.is_dry(), "dryRun": app.is_dry(),
            "backup": backup.as_ref().map(|path| path.to_string_lossy()),
            "handoffs": as_json(checkpoints), "overrides": overrides.collect::<Vec<_>>(),
        }))?;
    } else {
        print(checkpoints)?;
        let from = from.as_deref().unwrap_or("the default model");
        say(&match (differs, app.is_dry()) {
            (false, _) => format!("{agent} is on {model} already."),
            (true, true) => format!("Would switch {agent} from {from} to {model}."),
            (true, false) => {
                format!("Switched {agent} from {from} to {model}, from its next turn on.")
            }
        })?;
        if switch.restarted {
            say("The gateway was restarted, as its channels do not reload their config.")?;
        }
        if !fallbacks.is_empty() {
            say(&format!("Fallbacks: {}", fallbacks.join(", ")))?;
        }
        backup.iter().try_for_each(|backup| say(&format!("Backup: {}", backup.display())))?;
        for (chat, model) in overrides {
            say(&format!(
                "{} overrides that with {model}. Change it there with /model.",
                chat.channel
            ))?;
        }
    }
    if asked.restart && !switch.restarted && !app.is_dry() {
        let failed =
            |error: Error| Error::new(error.kind(), format!("the model is set, but {error}"));
        runtime.restart_gateway().await.map_err(failed)?;
    }
    Ok(())
}
