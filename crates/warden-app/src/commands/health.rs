//! `health`: how full one session's context is.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use warden_core::policy::{Fill, Level};
use warden_core::time::between;
use warden_core::{ContextHealth, Error, ErrorKind, Result, RuntimeId, SessionState};

use super::find;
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
    runtime: Option<RuntimeId>,
    /// The session's agent.
    pub agent: Option<String>,
    /// The session's chat.
    pub channel: Option<String>,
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
        json!({
            "level": self.level, "percent": self.fill.percent, "compactions": self.fill.compactions,
            "tokens": self.tokens, "contextWindow": self.window, "footer": self.footer(),
            "runtime": self.runtime.as_ref().map(RuntimeId::kind), "agent": self.agent, "channel": self.channel,
        })
    }
}

/// Takes a reading from `input`, which is the JSON payload that a status line receives.
pub fn of_status_line(app: &App, input: &[u8]) -> Result<Reading> {
    let limits = &app.settings.config.supervisor.limits;
    let ContextHealth { session, tokens, window, fill, .. } =
        app.own_guard().sessions.health(input, &app.folders.state.join("health"), limits)?;
    Ok(Reading {
        fill,
        level: fill.level(limits),
        tokens,
        window,
        runtime: None,
        agent: None,
        channel: session,
    })
}

/// Takes a reading of the chat whose agent started this process with a tool call.
pub async fn of_calling_chat(app: App) -> Result<Reading> {
    let unnamed = || {
        Error::new(ErrorKind::Invalid, "no session was named")
            .remedy("Give an agent, a chat or a session id, or a status-line payload on stdin")
    };
    let chat = app.calling_chat().ok_or_else(unnamed)?;
    let installation = chat.runtime.as_ref().map(RuntimeId::as_str);
    of_chat(app, Wanted { installation, agent: None, name: Some(&chat.name) }).await
}

/// The names by which the user has selected a chat.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    /// The id or the kind of the chat's runtime.
    pub installation: Option<&'a str>,
    /// The chat's agent.
    pub agent: Option<&'a str>,
    /// The chat's key or its session's id. If `agent` is `None`, this can also be an agent's name.
    pub name: Option<&'a str>,
}

/// Takes a reading of the `wanted` chat. If several of an agent's chats match, it uses the one with
/// the worst level among those active in the last day, or else the most recent.
pub async fn of_chat(mut app: App, wanted: Wanted<'_>) -> Result<Reading> {
    let mut found = matching_chats(&app, wanted).await;
    if found.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
        && wanted.name.is_some()
    {
        app.looks_back_for = wanted.name.map(str::to_owned);
        found = matching_chats(&app, wanted).await;
    }
    let (runtime, chats) = found?;
    let observer = app.observer()?;
    let mut worst = observer.report(&runtime, &chats[0].key).await?;
    for chat in chats[1..]
        .iter()
        .filter(|chat| between(chat.updated_at, app.now()) < HORIZON && !chat.one_shot)
    {
        let report = observer.report(&runtime, &chat.key).await?;
        worst = if report.level > worst.level { report } else { worst };
    }
    let tokens = Some(worst.tokens);
    let window = worst.state.context_window;
    let key = worst.state.key;
    let runtime = Some(runtime);
    let agent = Some(key.agent);
    let channel = Some(key.channel);
    Ok(Reading { fill: worst.fill, level: worst.level, tokens, window, runtime, agent, channel })
}

/// Finds the matching chats, most recent first but with one-shot sessions last. It fails unless
/// there is at least one and they all belong to one agent.
async fn matching_chats(
    app: &App,
    Wanted { installation, agent, name }: Wanted<'_>,
) -> Result<(RuntimeId, Vec<SessionState>)> {
    let mut chats = Vec::new();
    let mut unread = String::new();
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
    // Prefer a match on an agent's name to one on a chat's, and then a gateway's agent to a
    // person's own sessions.
    let rank = |chat: &SessionState| (names_agent(chat), !chat.personal);
    let best = chats.iter().map(|(_, chat)| rank(chat)).max();
    chats.retain(|(_, chat)| Some(rank(chat)) == best);
    // A person's agent can have sessions in several tools. Its name stands for the first of them.
    if let Some((first, _)) = chats.first().cloned()
        && chats.iter().all(|(_, chat)| chat.personal && (name.is_none() || names_agent(chat)))
    {
        chats.retain(|(runtime, _)| *runtime == first);
    }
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
