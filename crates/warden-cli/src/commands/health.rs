//! The `health` command, which shows how full one session's context window is.

use std::io::IsTerminal;
use std::time::Duration;

use warden_app::App;
use warden_app::commands::health::{self, Reading};
use warden_app::find::Wanted;
use warden_core::Result;
use warden_core::policy::Level;
use warden_core::text::thousands;

use crate::output::{Done, Failure, say, say_in, say_json, style_of};

/// The exit code of `health` when it fails. Codes 0, 1 and 2 mean green, yellow and red.
pub const HEALTH_ERROR_CODE: u8 = 3;
/// How long to wait for a payload on stdin, which an agent's tool may leave open and empty.
const PAYLOAD_WAIT: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Health {
    /// An agent, or the name or id of a chat or session. The default is the session in Claude
    /// Code's status line JSON on standard input, or else the session that runs the command
    pub name: Option<String>,
    /// One of that agent's chats. The default is the chat of the last day with the fullest context
    #[arg(value_name = "CHAT")]
    pub channel: Option<String>,
    /// Look for the name only among this agent's chats
    #[arg(long)]
    pub agent: Option<String>,
    /// Look for the name only in this installation, such as `hermes:ada`
    #[arg(long)]
    pub runtime: Option<String>,
    /// Print a one-line summary that an agent can add to the end of a chat message
    #[arg(long)]
    pub footer: bool,
}

pub async fn run(app: Result<App>, asked: Health, json: bool) -> Done {
    let reading = async { read(app?, &asked).await }.await;
    let reading = reading.map_err(|error| Failure::Exit(HEALTH_ERROR_CODE, error.to_string()))?;
    match (json, asked.footer) {
        (true, _) => say_json(&reading.as_json())?,
        (false, true) => say(&reading.footer())?,
        (false, false) => say_in(style_of(reading.level), &sentence(&reading))?,
    }
    match reading.level {
        Level::Green => Ok(()),
        Level::Yellow => Err(Failure::Exit(1, String::new())),
        Level::Red => Err(Failure::Exit(2, String::new())),
    }
}

async fn read(app: App, asked: &Health) -> Result<Reading> {
    let (agent, name) = match (&asked.agent, &asked.name, &asked.channel) {
        (None, Some(agent), Some(channel)) => (Some(&**agent), Some(&**channel)),
        (agent, name, channel) => (agent.as_deref(), channel.as_deref().or(name.as_deref())),
    };
    let installation = asked.runtime.as_deref();
    match (agent, name) {
        (Some(_), Some(name)) => {
            return health::of_chat(app, Wanted::new(name, agent, installation)).await;
        }
        (Some(name), None) | (None, Some(name)) => {
            return health::of_agent_or_chat(app, name, installation).await;
        }
        (None, None) => {}
    }
    match payload_on_stdin()? {
        Some(input) => health::of_status_line(&app, &input),
        None => health::of_calling_chat(app).await,
    }
}

fn payload_on_stdin() -> Result<Option<Vec<u8>>> {
    if std::io::stdin().is_terminal() {
        return Ok(None);
    }
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(crate::input::read()));
    let bytes = receiver.recv_timeout(PAYLOAD_WAIT).ok().transpose()?;
    Ok(bytes.filter(|bytes| !bytes.trim_ascii().is_empty()))
}

fn sentence(reading: &Reading) -> String {
    let used = match (reading.fill.percent, reading.tokens) {
        (Some(percent), _) => format!("{percent}% of the context window is used"),
        (None, Some(tokens)) => {
            format!("{} tokens, in a window of unknown size", thousands(tokens))
        }
        (None, None) => "the context's size is not known yet".into(),
    };
    let chat = reading.name.as_ref().map(|name| format!("\nSession: {name}")).unwrap_or_default();
    let advice = match reading.level {
        Level::Green => "",
        Level::Yellow => "\nSave what matters with `session-warden note`.",
        Level::Red => {
            "\nSave what matters now with `session-warden note`. This session is near its end."
        }
    };
    format!("{}: {used}; compactions: {}{chat}{advice}", reading.level, reading.fill.compactions)
}
