//! The `handoff` and `model-switch` commands, which both save the handoffs of an agent's chats.

use serde_json::{Value, json};
use warden_app::App;
use warden_app::commands::handoff::{self, Chosen};
use warden_app::find;
use warden_core::{Error, RuntimeId, SessionKey, short_channel};
use warden_supervisor::{Checkpoint, Supervisor, Switch};

use crate::output::{BOLD, Done, fail_with_last, say, say_in, say_json, warn};

#[derive(clap::Args)]
pub struct Handoff {
    /// The agent, or the name of one chat or session
    #[arg(value_name = "NAME")]
    pub agent: String,
    #[arg(hide = true)]
    pub bare_reason: Option<String>,
    /// Only this chat of the agent: its name or its key
    #[arg(long, value_name = "CHAT")]
    pub channel: Option<String>,
    /// The reason to record in `history`
    #[arg(long)]
    pub reason: Option<String>,
    /// Succeed even if there is nothing to save
    #[arg(long)]
    pub force: bool,
    /// The installation, such as `hermes:ada`, if several have this agent
    #[arg(long)]
    pub runtime: Option<String>,
    /// Print the handoff, and write nothing. No model is called
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

#[derive(clap::Args)]
pub struct ModelSwitch {
    /// The agent
    pub agent: String,
    /// The model, as its runtime names it
    pub model: String,
    /// Restart the gateway afterwards, even if it does not need a restart
    #[arg(long)]
    pub restart: bool,
    /// Switch even if the handoff fails or a turn will not end
    #[arg(long)]
    pub force: bool,
    /// The installation, such as `hermes:ada`, if several have this agent
    #[arg(long)]
    pub runtime: Option<String>,
    /// Say what would change, and do nothing
    #[arg(long, short = 'n')]
    pub dry_run: bool,
}

pub async fn run(mut app: App, asked: Handoff, json: bool) -> Done {
    let Chosen { runtime, agent, sessions, mut faults, observer } = handoff::choose(
        &mut app,
        &asked.agent,
        asked.channel.as_deref(),
        asked.runtime.as_deref(),
        asked.force,
    )
    .await?;
    if sessions.is_empty() && !faults.is_empty() {
        return fail_with_last(faults);
    } else if app.is_dry() {
        return preview(&observer, &runtime, &agent, &sessions, json)
            .await
            .and(fail_with_last(faults));
    }

    let reason = asked.reason.or(asked.bare_reason).unwrap_or_else(|| "manual".into());
    let reason = warden_extract::redact(&reason);
    let results = app.logged_supervisor()?.checkpoint(&runtime, &sessions, &reason).await?;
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
    fail_with_last(faults)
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
        let SessionKey { agent, channel, .. } = &made.state.key;
        say(&format!(
            "Saved the handoff of {agent}: {}{note}{files}",
            short_channel(channel, false)
        ))
    })
}

pub async fn switch(app: App, asked: ModelSwitch, json: bool) -> Done {
    let ModelSwitch { agent, model, .. } = &asked;
    let (runtime, _) = find::agent(&app, agent, asked.runtime.as_deref()).await?;
    let force = asked.force || app.settings.config.handoff_force;
    let switch = if app.is_dry() {
        app.observer()?.plan_switch(runtime.id(), agent, model, force).await?
    } else {
        app.logged_supervisor()?.switch_model(runtime.id(), agent, model, force).await?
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
            say("The gateway was restarted, because its channels do not reload their config.")?;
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
