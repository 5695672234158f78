//! Answers one call of a hook or of the status line. Such a call runs inside a session's turn, so
//! it never opens the store, and errors are only logged.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use warden_burn::quota::Limit;
use warden_core::text::one_line;
use warden_core::{
    Alert, ChatName, Decoded, Env, Error, HookCall, Notifier, Result, RuntimeId, RuntimeKind,
    SessionKey,
};
use warden_guard::hook::Answer;
use warden_guard::{Guard, statusline};
use warden_services::Desktop;
use warden_supervisor::name_chats;

use crate::app::accounts::weekday_and_time;
use crate::app::{App, Frontend};
use crate::logging::local_time;

/// Handles one call of `command`, which is a hook command of `kind`, and returns the text to print.
/// The text may be empty.
pub fn answer(
    frontend: &Frontend,
    kind: &dyn RuntimeKind,
    command: &str,
    arguments: &[OsString],
    env: Env,
    input: &[u8],
) -> String {
    let Some(hooks) = kind.hooks() else { return String::new() };
    let load = |env: Env, project: &Option<PathBuf>| {
        let project = project.clone().or_else(|| std::env::current_dir().ok());
        let (app, settings_error) =
            App::load_or_default(frontend, env.without("KEEP_DAYS"), project.as_deref()).ok()?;
        let guard = app.guard_of(kind)?;
        Some((app, guard, settings_error))
    };
    let (app, text, error) = match hooks.decode(command, arguments, &env, input) {
        Decoded::Print(text) => return text,
        Decoded::Event(call) => {
            let Some((app, guard, _)) = load(env, &call.project) else { return String::new() };
            let (text, error) = match warden_guard::hook::answer(&guard, &call, &|limit| {
                how_to_continue(&app, &guard, limit)
            }) {
                Ok(Some(Answer::Reply(reply))) => (hooks.encode(input, &reply), None),
                Ok(Some(Answer::Notify(mut alert))) => {
                    alert.name = Some(name_of(&app, &guard, &call).in_an_alert());
                    (String::new(), notify(&app, &alert))
                }
                other => (String::new(), other.err()),
            };
            (app, text, error)
        }
        Decoded::StatusLine(call) => {
            let Some((app, guard, settings_error)) = load(env, &call.project) else {
                return String::new();
            };
            if let Some(segments) = statusline::Segments::asked_in(arguments) {
                return segments.draw(&guard, &call);
            }
            let (mut text, error) = statusline::draw(&guard, &call, input, &|limit| {
                how_to_continue(&app, &guard, limit)
            });
            if settings_error.is_some() {
                text += "\nsession-warden: a setting is invalid; see `session-warden config`";
            }
            (app, text, error)
        }
        _ => return String::new(),
    };
    if let Some(error) = error {
        let error = one_line(&warden_extract::redact(&error.to_string()), 500);
        let _ = app
            .settings
            .log
            .append(&format!("[{}] ERROR {command}: {error}", local_time(app.now())));
    }
    text
}

/// Says when the used-up `limit` of the account of `guard` lifts, and how the work can go on.
fn how_to_continue(app: &App, guard: &Guard, limit: &Limit) -> String {
    let lifts = limit.resets_at.map(|at| format!("It resets {}. ", weekday_and_time(at)));
    lifts.unwrap_or_default() + &app.how_to_continue(Some(guard))
}

/// What the person calls the session of `call`.
fn name_of(app: &App, guard: &Guard, call: &HookCall) -> ChatName {
    let (runtime, key) =
        (RuntimeId::new(guard.kind.id), SessionKey::new(guard.kind.name, &call.session));
    name_chats(&app.runtimes(), [(&runtime, &key)]).remove(0)
}

const NOTIFY_DEADLINE: Duration = Duration::from_secs(5);

/// Sends `alert` straight to the notifiers, and returns the last error. A hook's alert is only
/// useful at once, so it is not queued in the outbox.
fn notify(app: &App, alert: &Alert) -> Option<Error> {
    let mut notifiers = app.notifiers();
    if notifiers.is_empty() || cfg!(target_os = "macos") && !app.settings.config.alerts.desktop {
        notifiers.push(Box::new(Desktop::new(&app.env)) as Box<dyn Notifier>);
    }
    let sent = warden_host::block_on(async {
        let mut fault = None;
        for notifier in notifiers {
            let sent = tokio::time::timeout(NOTIFY_DEADLINE, notifier.notify(alert)).await;
            fault = sent.ok().and_then(Result::err).or(fault);
        }
        fault
    });
    sent.unwrap_or_else(Some)
}
