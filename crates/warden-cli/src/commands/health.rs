use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::time::Duration;

use serde_json::{Value, json};
use warden_core::policy::{Fill, Level};
use warden_core::text::thousands;
use warden_core::time::between;
use warden_core::{Error, ErrorKind, Result, RuntimeId, SessionState};
use warden_ops::StatusPayload;

use super::find;
use crate::app::App;
use crate::args::Health;
use crate::output::{Done, Failure, say, say_in, say_json, style_of};
use crate::runtimes::HORIZON;

/// 0, 1 and 2 are the levels.
pub const NO_ANSWER: u8 = 3;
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
        return of_chat(app, Wanted { installation: asked.runtime.as_deref(), agent, name }).await;
    } else if let Some(payload) = payload_on_stdin()? {
        let limits = &app.settings.config.supervisor.limits;
        let (fill, (tokens, window)) =
            (payload.fill(&app.folders.state, limits)?, payload.tokens());
        let (level, channel) = (fill.level(limits), payload.session_id);
        return Ok(Reading { fill, level, tokens, window, runtime: None, agent: None, channel });
    }
    let unnamed = || {
        Error::new(ErrorKind::Invalid, "no session was named")
            .remedy("Give an agent, a chat or a session id, or a status-line payload on stdin")
    };
    let (installation, name) = app.own_chat().ok_or_else(unnamed)?;
    of_chat(app, Wanted { installation: installation.as_deref(), agent: None, name: Some(&name) })
        .await
}

fn payload_on_stdin() -> Result<Option<StatusPayload>> {
    if std::io::stdin().is_terminal() {
        return Ok(None);
    }
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(crate::input::read()));
    let bytes = receiver.recv_timeout(PAYLOAD_WAIT).ok().transpose()?;
    bytes
        .filter(|bytes| !bytes.trim_ascii().is_empty())
        .map(|bytes| StatusPayload::parse(&bytes))
        .transpose()
}

/// A lone `name` can also be an agent's.
#[derive(Clone, Copy)]
struct Wanted<'a> {
    installation: Option<&'a str>,
    agent: Option<&'a str>,
    name: Option<&'a str>,
}

/// Of an agent's chats, the worst off among those of the last day counts, or else the latest.
async fn of_chat(mut app: App, wanted: Wanted<'_>) -> Result<Reading> {
    let mut found = fitting(&app, wanted).await;
    if found.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        && wanted.name.is_some()
    {
        app.looks_back_for = wanted.name.map(str::to_owned);
        found = fitting(&app, wanted).await;
    }
    let ((runtime, chats), observer) = (found?, app.observer()?);
    let mut worst = observer.report(&runtime, &chats[0].key).await?;
    for chat in chats[1..]
        .iter()
        .filter(|chat| between(chat.updated_at, app.now()) < HORIZON && !chat.one_shot)
    {
        let report = observer.report(&runtime, &chat.key).await?;
        worst = if report.level > worst.level { report } else { worst };
    }
    let (tokens, window, key) = (Some(worst.tokens), worst.state.context_window, worst.state.key);
    let (runtime, agent, channel) = (Some(runtime), Some(key.agent), Some(key.channel));
    Ok(Reading { fill: worst.fill, level: worst.level, tokens, window, runtime, agent, channel })
}

/// The chats that fit, latest first. They are all one agent's, and there is at least one.
async fn fitting(
    app: &App,
    Wanted { installation, agent, name }: Wanted<'_>,
) -> Result<(RuntimeId, Vec<SessionState>)> {
    let (mut chats, mut unread) = (Vec::new(), String::new());
    for (runtime, listing) in find::listings(app, installation).await? {
        unread.extend(listing.problems.iter().map(|problem| format!("\n{}", problem.message)));
        let of_agent = listing
            .sessions
            .into_iter()
            .filter(|chat| chat.declared && agent.is_none_or(|agent| agent == chat.key.agent));
        chats.extend(of_agent.map(|chat| (runtime.id().clone(), chat)));
    }
    let names_agent = |chat: &SessionState| agent.is_none() && name == Some(&chat.key.agent);
    chats.retain(|(_, chat)| {
        names_agent(chat) || name.is_none_or(|name| find::is_named(chat, name))
    });
    // An agent's name beats a chat's, and a gateway's agent a person's sessions.
    let rank = |chat: &SessionState| (names_agent(chat), !chat.personal);
    let best = chats.iter().map(|(_, chat)| rank(chat)).max();
    chats.retain(|(_, chat)| Some(rank(chat)) == best);
    chats.sort_by_key(|(_, chat)| (chat.one_shot, std::cmp::Reverse(chat.updated_at)));

    let owners: BTreeSet<_> =
        chats.iter().map(|(runtime, chat)| format!("{} of {runtime}", chat.key.agent)).collect();
    let names = [agent, name].into_iter().flatten().collect::<Vec<_>>().join(" ");
    match chats.first().map(|(runtime, _)| runtime.clone()) {
        Some(runtime) if owners.len() == 1 => {
            Ok((runtime, chats.into_iter().map(|(_, chat)| chat).collect()))
        }
        Some(_) => {
            let cause =
                format!("{names} fits several agents: {}", Vec::from_iter(owners).join(", "));
            Err(Error::new(ErrorKind::Invalid, cause)
                .remedy("Choose one with --agent or --runtime"))
        }
        None => Err(Error::new(
            ErrorKind::NotFound,
            format!("no chat fits {names}. `session-warden status --all` lists them{unread}"),
        )),
    }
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
