//! The maintenance commands `cleanup`, `context-sync`, `meter` and `notify test`.

use serde_json::json;
use warden_app::App;
use warden_app::commands::upkeep;
use warden_core::text::counted;
use warden_core::{Alert, Error, ErrorKind, Timestamp};
use warden_supervisor::NotifierResult;

use crate::output::{
    Done, Failure, GREEN, RED, say, say_changes, say_in, say_json, stdout_is_terminal, warn,
};

#[derive(clap::Subcommand)]
pub enum NotifyAction {
    /// Send a test alert to every destination that is set up
    Test,
}

pub async fn cleanup(app: &App, json: bool) -> Done {
    let dry_run = app.is_dry();
    let changes = upkeep::cleanup(app).await?;
    match (json, dry_run || stdout_is_terminal()) {
        (true, _) => say_json(&json!({"changes": changes, "dryRun": dry_run})),
        (false, true) => say_changes(&changes, dry_run),
        (false, false) => Ok(()),
    }
}

pub async fn context_sync(app: &App, json: bool) -> Done {
    app.ensure_runtime()?;
    app.start_log();
    let synced = if app.is_dry() { 0 } else { app.supervisor()?.sync().await? };
    match json {
        true => say_json(&json!({"synced": synced})),
        false if stdout_is_terminal() => {
            say(&format!("Refreshed the handoffs of {}.", counted(synced, "chat")))
        }
        false => Ok(()),
    }
}

pub fn meter(app: &App, json: bool) -> Done {
    let mut read = 0;
    let metered = app.meter()?.meter(Timestamp::MIN, |progress| read = progress.done)?;
    metered.problems.iter().for_each(|problem| warn(&problem.message));
    match json {
        true => say_json(&json!({"sources": read, "problems": metered.problems})),
        false if stdout_is_terminal() => {
            say(&format!("{} had something new.", counted(read, "transcript")))
        }
        false => Ok(()),
    }
}

pub async fn notify_test(app: &App, json: bool) -> Done {
    let alerts = &app.settings.config.alerts;
    if alerts.telegram_bot_token.is_empty() != alerts.telegram_chat_id.is_empty() {
        warn("Telegram needs both telegram_bot_token and telegram_chat_id");
    }
    let alert = Alert::new(
        "test",
        None,
        "This is a test. Alerts will reach you here, and nothing needs doing.",
    );
    let outcomes = app.supervisor()?.try_notifiers(&alert).await?;
    if outcomes.is_empty() {
        let remedy = "Set telegram_bot_token and telegram_chat_id, discord_webhook_url, webhook_url, \
            desktop_notify or voice_notify";
        return Err(Error::new(ErrorKind::NotFound, "no way to send alerts is set up")
            .remedy(remedy)
            .into());
    } else if json {
        let each = outcomes.iter().map(|NotifierResult { name, fault, .. }| {
            json!({"name": name, "sent": fault.is_none(), "error": fault.as_ref().map(Error::to_string)})
        });
        say_json(&json!({"notifiers": each.collect::<Vec<_>>()}))?;
    } else {
        outcomes.iter().try_for_each(|NotifierResult { name, fault, .. }| match fault {
            None => say_in(GREEN, &format!("[ok]   {name}")),
            Some(fault) => say_in(RED, &format!("[FAIL] {name}: {fault}")),
        })?;
    }
    match outcomes.iter().all(|outcome| outcome.fault.is_none()) {
        true => Ok(()),
        false => Err(Failure::Exit(1, String::new())),
    }
}
