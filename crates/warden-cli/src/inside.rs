//! `statusline` and `hook`. Claude Code runs them all the time, so they are kept from all that the
//! other commands set up, and exit 0 whatever is wrong.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use warden_core::text::one_line;
use warden_core::{Alert, Env, Error, Notifier};
use warden_guard::hook::{self, Answer};
use warden_guard::statusline::{self, Chained};
use warden_services::Desktop;

use crate::app::App;

const NOTIFY_DEADLINE: Duration = Duration::from_secs(5);

/// Flags that we do not know are passed over: they may be a later version's.
pub fn run(command: &str, flags: &[OsString], env: Env) {
    std::panic::set_hook(Box::new(|_| std::process::exit(0)));
    // An input that is too long counts as none.
    let input = if io::stdin().is_terminal() {
        Vec::new()
    } else {
        crate::input::read().unwrap_or_default()
    };
    let env = env.without("KEEP_DAYS");
    let project = env.path("CLAUDE_PROJECT_DIR").or_else(|| std::env::current_dir().ok());
    let Ok((app, fault)) = App::load_or_default(env, project.as_deref()) else { return };
    let (app, value_of) = (std::sync::Arc::new(app), |flag: &str| {
        flags.iter().skip_while(|word| *word != flag).nth(1)
    });
    let (text, fault) = if command == "hook" {
        match hook::answer(&app.guard(), &input, flags.iter().any(|flag| flag == "--plugin")) {
            Ok(Some(Answer::Print(output))) => (output.to_string(), None),
            Ok(Some(Answer::Notify(alert))) => (String::new(), notify(&app, &alert)),
            other => (String::new(), other.err()),
        }
    } else {
        let own =
            value_of("--after").map(|command| Chained::Command(command.to_string_lossy().into()));
        let chained = own.or_else(|| value_of("--after-file").map(|path| Chained::Of(path.into())));
        let (mut text, late) = statusline::draw(&app.guard(), &input, chained);
        if fault.is_some() {
            text += "\nsession-warden: a setting is at fault; see `session-warden config`";
        }
        (text, late)
    };
    if !text.is_empty() {
        let _ = io::stdout().write_all((text + "\n").as_bytes());
    }
    if let Some(fault) = fault {
        let (at, fault) = (
            crate::output::local_time(app.now()),
            one_line(&warden_extract::redact(&fault.to_string()), 500),
        );
        let _ = app.settings.log.append(&format!("[{at}] ERROR {command}: {fault}"));
    }
}

/// It is of use only now, so it does not go through the outbox.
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
