//! Notifiers for the person at this machine: desktop notifications and speech.

use std::path::PathBuf;
use std::time::Duration;

use warden_core::text::{clip, one_line};
use warden_core::{Alert, Env, Error, ErrorKind, Notifier, Result, async_trait};
use warden_host::{Command, find_program, systemd};

use crate::wording;

const DEADLINE: Duration = Duration::from_secs(25);
/// The AppleScript that shows a notification. The title and text are passed as arguments, so they
/// can never run as script.
const APPLESCRIPT: &str =
    "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";

/// Returns the name and path of the first program in `names` that is on the `PATH`.
fn first_of(names: &[&'static str], env: &Env) -> Result<(&'static str, PathBuf)> {
    let missing = || {
        Error::new(ErrorKind::NotFound, format!("none of {} is on PATH", names.join(", ")))
            .remedy("Install one")
    };
    names.iter().find_map(|name| Some((*name, find_program(name, env)?))).ok_or_else(missing)
}

/// Shows alerts as desktop notifications, through `notify-send` or `osascript`.
#[derive(Debug)]
pub struct Desktop {
    env: Env,
    causes: Vec<String>,
}

impl Desktop {
    /// Creates a notifier for the desktop session of the environment `env`.
    pub fn new(env: &Env) -> Self {
        Self { env: systemd::with_user_bus(env), causes: Vec::new() }
    }

    /// Shows only the alerts with one of these `causes`.
    #[must_use]
    pub fn only(self, causes: &[&str]) -> Self {
        Self { causes: causes.iter().map(|cause| (*cause).into()).collect(), ..self }
    }
}

#[async_trait]
impl Notifier for Desktop {
    fn name(&self) -> &str {
        "desktop"
    }

    async fn notify(&self, alert: &Alert) -> Result<()> {
        if !self.causes.is_empty() && !self.causes.contains(&alert.cause) {
            return Ok(());
        }
        let (name, program) = first_of(&["notify-send", "osascript"], &self.env)?;
        let title = wording::title(alert);
        let text = one_line(&alert.text, 10_000);
        let command = Command::new(&program, &self.env);
        let command = match name {
            "osascript" => command.args(["-e", APPLESCRIPT, &title, &clip(&text, 500)]),
            _ => {
                // notify-send interprets backslash escapes in the body, and the desktop interprets
                // markup, so escape both.
                let escape = |c| if c == '\\' { r"\\".into() } else { wording::as_entity(c) };
                let body = wording::fitted(&text, 1000, escape, str::len);
                command.args(["--app-name=session-warden", "--", &title, &body])
            }
        };
        command.run(DEADLINE).await?.succeeded(name).map(drop)
    }
}

/// Speaks the start of each alert, through `say`, `spd-say` or eSpeak.
#[derive(Debug)]
pub struct Voice(Env);

impl Voice {
    /// Creates a notifier that runs the speech program in the environment `env`.
    pub fn new(env: &Env) -> Self {
        Self(systemd::with_user_bus(env))
    }
}

#[async_trait]
impl Notifier for Voice {
    fn name(&self) -> &str {
        "voice"
    }

    async fn notify(&self, alert: &Alert) -> Result<()> {
        let (name, program) = first_of(&["say", "spd-say", "espeak-ng", "espeak"], &self.0)?;
        let words = format!(
            "Session warden. {} {}",
            wording::subject(alert).unwrap_or_default(),
            alert.text
        );
        // Each speech program treats some kinds of bracket as commands, so remove them.
        let words = one_line(&words.replace(['[', ']', '<', '>', '`'], " "), 200);
        let command = Command::new(&program, &self.0).args((name == "spd-say").then_some("--wait"));
        // Make a timeout non-retryable, because a retry would repeat what the person has already
        // heard.
        let spoken = command.args([words]).run(DEADLINE).await;
        spoken.map_err(|error| Error::new(ErrorKind::Refused, error))?.succeeded(name).map(drop)
    }
}
