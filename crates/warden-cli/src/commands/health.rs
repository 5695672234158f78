use std::io::{IsTerminal, Read};
use std::time::Duration;

use serde_json::{Value, json};
use warden_core::policy::{Fill, Level};
use warden_core::text::thousands;
use warden_core::{Error, ErrorKind, Result, RuntimeId, SessionKey};
use warden_ops::StatusPayload;

use super::find;
use crate::app::App;
use crate::args::Health;
use crate::output::{Done, Failure, say, say_in, say_json, style_of};

/// 0, 1 and 2 are the levels.
pub const NO_ANSWER: u8 = 3;
/// The variables by which each runtime tells a tool which chat it serves.
const OWN_SESSION: [&str; 4] = [
    "OPENCLAW_MCP_SESSION_KEY",
    "HERMES_SESSION_KEY",
    "HERMES_SESSION_ID",
    "CLAUDE_CODE_SESSION_ID",
];
const MAX_PAYLOAD: u64 = 4 << 20;
/// An agent's tool may leave the input open with nothing in it.
const PAYLOAD_WAIT: Duration = Duration::from_secs(3);

struct Reading {
    fill: Fill,
    level: Level,
    tokens: Option<u64>,
    window: Option<u64>,
    runtime: Option<RuntimeId>,
    agent: Option<String>,
    channel: Option<String>,
}

pub async fn run(app: Result<App>, asked: Health, json: bool) -> Done {
    let reading = async { read(app?, &asked).await }.await;
    let reading = reading.map_err(|error| Failure::Exit(NO_ANSWER, error.to_string()))?;
    match (json, asked.footer) {
        (true, _) => say_json(&reading.as_json())?,
        (false, true) => say(&reading.footer())?,
        (false, false) => say_in(style_of(reading.level), &reading.sentence())?,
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
    if agent.or(name).is_some() {
        return of_chat(app, agent, name).await;
    } else if let Some(payload) = payload_on_stdin()? {
        let limits = &app.settings.config.supervisor.limits;
        let (fill, (tokens, window)) =
            (payload.fill(&app.folders.state, limits)?, payload.tokens());
        let (level, channel) = (fill.level(limits), payload.session_id);
        return Ok(Reading { fill, level, tokens, window, runtime: None, agent: None, channel });
    }
    let own = OWN_SESSION.iter().find_map(|variable| app.env.get(variable)).map(str::to_owned);
    let unnamed = || {
        Error::new(ErrorKind::Invalid, "no session was named")
            .remedy("Give an agent, a chat or a session id, or a status-line payload on stdin")
    };
    of_chat(app, None, Some(&own.ok_or_else(unnamed)?)).await
}

fn payload_on_stdin() -> Result<Option<StatusPayload>> {
    if std::io::stdin().is_terminal() {
        return Ok(None);
    }
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        sender.send(std::io::stdin().take(MAX_PAYLOAD).read_to_end(&mut bytes).map(|_| bytes))
    });
    let bytes = receiver.recv_timeout(PAYLOAD_WAIT).ok().and_then(std::io::Result::ok);
    bytes
        .filter(|bytes| !bytes.trim_ascii().is_empty())
        .map(|bytes| StatusPayload::parse(&bytes))
        .transpose()
}

async fn of_chat(mut app: App, agent: Option<&str>, name: Option<&str>) -> Result<Reading> {
    let mut found = latest_chat(&app, agent, name).await;
    if found.is_err() {
        app.sees_all = true;
        found = latest_chat(&app, agent, name).await;
    }
    let (runtime, key) = found?;
    let report = app.observer()?.report(&runtime, &key).await?;
    let (tokens, window) = (Some(report.tokens), report.state.context_window);
    let (runtime, agent, channel) = (Some(runtime), Some(key.agent), Some(key.channel));
    Ok(Reading { fill: report.fill, level: report.level, tokens, window, runtime, agent, channel })
}

/// The last active of the chats that fit. A lone name can also be an agent's.
async fn latest_chat(
    app: &App,
    agent: Option<&str>,
    name: Option<&str>,
) -> Result<(RuntimeId, SessionKey)> {
    let (mut chats, problems) = find::chats(app).await;
    chats.retain(|(_, chat)| {
        let fits = |name| find::is_named(chat, name) || (agent.is_none() && chat.key.agent == name);
        chat.declared && agent.is_none_or(|agent| agent == chat.key.agent) && name.is_none_or(fits)
    });
    let latest = chats.into_iter().max_by_key(|(_, chat)| {
        (name == Some(&chat.key.agent), !chat.personal, !chat.one_shot, chat.updated_at)
    });
    latest.map(|(runtime, chat)| (runtime.id().clone(), chat.key)).ok_or_else(|| {
        let names = [agent, name].into_iter().flatten().collect::<Vec<_>>().join(" ");
        let unread: String =
            problems.iter().map(|problem| format!("\n{}", problem.message)).collect();
        Error::new(
            ErrorKind::NotFound,
            format!("no chat fits {names}. `session-warden status --all` lists them{unread}"),
        )
    })
}

impl Reading {
    fn footer(&self) -> String {
        let alarm = if self.level == Level::Red { "⚠️ " } else { "" };
        let percent = self.fill.percent.map_or("?".into(), |percent| percent.to_string());
        match self.fill.compactions {
            0 => format!("{alarm}📊 {percent}% Context Window"),
            times => format!("{alarm}📊 {percent}% Context Window | {times}x compacted"),
        }
    }

    fn sentence(&self) -> String {
        let used = match (self.fill.percent, self.tokens) {
            (Some(percent), _) => format!("{percent}% of the context window is used"),
            (None, Some(tokens)) => {
                format!("{} tokens, in a window of unknown size", thousands(tokens))
            }
            (None, None) => "the context's size is not known yet".into(),
        };
        let chat = self.agent.as_ref().zip(self.channel.as_ref());
        let chat = chat.map(|(agent, channel)| format!(" ({agent} {channel})")).unwrap_or_default();
        let advice = match self.level {
            Level::Green => "",
            Level::Yellow => "\nSave what matters with `session-warden note`.",
            Level::Red => {
                "\nSave what matters now with `session-warden note`. This session is near its end."
            }
        };
        format!("{}: {used}; compactions: {}{chat}{advice}", self.level, self.fill.compactions)
    }

    fn as_json(&self) -> Value {
        json!({
            "level": self.level, "percent": self.fill.percent, "compactions": self.fill.compactions,
            "tokens": self.tokens, "contextWindow": self.window, "footer": self.footer(),
            "runtime": self.runtime.as_ref().map(RuntimeId::kind), "agent": self.agent, "channel": self.channel,
        })
    }
}
