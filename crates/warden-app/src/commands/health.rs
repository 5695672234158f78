//! `health`: how full one session's context is.

use serde_json::{Value, json};
use warden_core::policy::{Fill, Level};
use warden_core::time::between;
use warden_core::{ChatName, ContextHealth, Error, ErrorKind, Result, RuntimeId, SessionState};

use crate::app::find::{self, Wanted};
use crate::app::matching::Fit;
use crate::app::{App, HORIZON};

/// How full one session's context window is, and which session that is.
pub struct Reading {
    /// The used share of the window, and the number of compactions.
    pub fill: Fill,
    /// The level (green, yellow or red) that `fill` amounts to.
    pub level: Level,
    /// The tokens in the context.
    pub tokens: Option<u64>,
    window: Option<u64>,
    /// What people call the session, unless the reading is from a status line's payload.
    pub name: Option<ChatName>,
    channel: Option<String>,
}

impl Reading {
    /// The line that `health --footer` prints, for an agent to append to its chat messages.
    pub fn footer(&self) -> String {
        let alarm = if self.level == Level::Red { "⚠️ " } else { "" };
        let percent = self.fill.percent.map_or("?".into(), |percent| percent.to_string());
        match self.fill.compactions {
            0 => format!("{alarm}📊 {percent}% Context Window"),
            times => format!("{alarm}📊 {percent}% Context Window | {times}x compacted"),
        }
    }

    /// The reading as JSON.
    pub fn as_json(&self) -> Value {
        let name = self.name.as_ref();
        json!({
            "level": self.level, "percent": self.fill.percent, "compactions": self.fill.compactions,
            "tokens": self.tokens, "contextWindow": self.window, "footer": self.footer(),
            "runtime": name.map(|name| name.runtime.kind()), "agent": name.map(|name| &name.key.agent),
            "channel": self.channel,
        })
    }
}

/// Takes a reading from `input`, which is the JSON payload that a status line receives.
pub fn of_status_line(app: &App, input: &[u8]) -> Result<Reading> {
    let limits = &app.settings.config.supervisor.limits;
    let ContextHealth { session, tokens, window, fill, .. } =
        app.own_guard().sessions.health(input, &app.folders.state.join("health"), limits)?;
    Ok(Reading { fill, level: fill.level(limits), tokens, window, name: None, channel: session })
}

/// Takes a reading of the chat whose agent started this process with a tool call.
pub async fn of_calling_chat(app: App) -> Result<Reading> {
    let unnamed = || {
        Error::new(ErrorKind::Invalid, "no session was named")
            .remedy("Give an agent, a chat or a session id, or a status-line payload on stdin")
    };
    let chat = app.calling_chat().ok_or_else(unnamed)?;
    let installation = chat.runtime.as_ref().map(RuntimeId::as_str);
    of_chat(app, Wanted { loosest: Fit::Key, ..Wanted::new(&chat.name, None, installation) }).await
}

/// Takes a reading of the `wanted` chat.
pub async fn of_chat(mut app: App, wanted: Wanted<'_>) -> Result<Reading> {
    let (runtime, chat) = find::chat(&mut app, wanted).await?;
    of_worst(&app, runtime.id().clone(), &chat, &[]).await
}

/// Takes a reading of the chat `name` or, if that is an agent, of the one with the worst level among
/// its chats of the last day, or else of its most recent.
pub async fn of_agent_or_chat(
    mut app: App,
    name: &str,
    installation: Option<&str>,
) -> Result<Reading> {
    let (runtime, mut chats, _) = find::agent_or_chat(&mut app, name, installation).await?;
    chats.sort_by_key(|chat| (chat.one_shot, std::cmp::Reverse(chat.updated_at)));
    let none = || Error::new(ErrorKind::NotFound, format!("{name} has no chat yet"));
    let (latest, others) = chats.split_first().ok_or_else(none)?;
    of_worst(&app, runtime.id().clone(), latest, others).await
}

async fn of_worst(
    app: &App,
    runtime: RuntimeId,
    latest: &SessionState,
    others: &[SessionState],
) -> Result<Reading> {
    let observer = app.observer()?;
    let mut worst = observer.report(&runtime, &latest.key).await?;
    for chat in
        others.iter().filter(|chat| between(chat.updated_at, app.now()) < HORIZON && !chat.one_shot)
    {
        let report = observer.report(&runtime, &chat.key).await?;
        worst = if report.level > worst.level { report } else { worst };
    }
    let tokens = Some(worst.tokens);
    let window = worst.state.context_window;
    let name = app.names(observer.runtimes(), [(&runtime, &worst.state.key)]).pop();
    let channel = Some(worst.state.key.channel);
    Ok(Reading { fill: worst.fill, level: worst.level, tokens, window, name, channel })
}
