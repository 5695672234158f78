//! Resolves the names that a user types to runtimes, agents and chats.

use std::sync::Arc;

use warden_core::{
    ChatName, Error, ErrorKind, Listing, Result, Runtime, RuntimeId, SessionKey, SessionState,
};
use warden_guard::{Guard, mcp};
use warden_supervisor::name_chats;

use super::App;
use super::matching::{Candidate, Fit};

impl App {
    /// Whether the caller may see the titles of sessions and chats. An agent may not, because what it
    /// is shown reaches its provider and its own chat.
    pub fn shows_titles(&self) -> bool {
        let guard = self.own_guard();
        self.env.get(mcp::AGENT_VARIABLE).is_none()
            && self.calling_chat().is_none()
            && guard.own_session().is_none()
            && !guard.is_under_a_gateway
    }

    /// The names of `chats` in `runtimes`, in the same order, as the caller may see them. It blocks.
    pub fn names<'a>(
        &self,
        runtimes: &[Arc<dyn Runtime>],
        chats: impl IntoIterator<Item = (&'a RuntimeId, &'a SessionKey)>,
    ) -> Vec<ChatName> {
        let mut names = name_chats(runtimes, chats);
        if !names.is_empty() && !self.shows_titles() {
            names.iter_mut().for_each(ChatName::hide_title);
        }
        names
    }

    /// The names of the sessions with these `ids` in the coding tool of `guard`, in the same order.
    pub fn session_names<'a>(
        &self,
        guard: &Guard,
        ids: impl IntoIterator<Item = &'a str>,
    ) -> Vec<ChatName> {
        let runtime = RuntimeId::new(guard.kind.id);
        let keys: Vec<_> = ids.into_iter().map(|id| SessionKey::new("", id)).collect();
        self.names(&self.runtimes(), keys.iter().map(|key| (&runtime, key)))
    }
}

/// The runtimes that `installation` names, or all if it is `None`. An exact runtime id is tried first,
/// and then a kind such as `openclaw`.
fn runtimes(app: &App, installation: Option<&str>) -> Result<Vec<Arc<dyn Runtime>>> {
    let mut all = app.runtimes();
    let Some(name) = installation else { return Ok(all) };
    let ids: Vec<_> = all.iter().map(|runtime| runtime.id().to_string()).collect();
    let is_exact = ids.iter().any(|id| id == name);
    all.retain(|runtime| {
        name == if is_exact { runtime.id().as_str() } else { runtime.id().kind() }
    });
    match all.is_empty() {
        true => Err(Error::new(
            ErrorKind::NotFound,
            format!("there is no installation {name}, only: {}", ids.join(", ")),
        )),
        false => Ok(all),
    }
}

/// Each of `runtimes`, with the chats that it lists.
pub(crate) async fn listings(
    runtimes: Vec<Arc<dyn Runtime>>,
) -> Result<Vec<(Arc<dyn Runtime>, Listing)>> {
    let mut listings = Vec::new();
    for runtime in runtimes {
        let listing = runtime.list_sessions().await?;
        listings.push((runtime, listing));
    }
    Ok(listings)
}

/// What a user has said about the chat that they mean.
#[derive(Clone, Copy)]
pub struct Wanted<'a> {
    /// The chat's key, its session's id or its name, or the start of one of those.
    pub name: &'a str,
    /// The chat's agent or, for a person's own session, its project.
    pub agent: Option<&'a str>,
    /// The id or the kind of the chat's runtime.
    pub installation: Option<&'a str>,
    /// Whether only a person's own sessions are meant.
    pub is_personal: bool,
    /// How loosely `name` may fit.
    pub loosest: Fit,
}

impl<'a> Wanted<'a> {
    /// The chat that `name` fits best, of `agent` and in `installation` if those are given.
    pub fn new(name: &'a str, agent: Option<&'a str>, installation: Option<&'a str>) -> Self {
        Self { name, agent, installation, is_personal: false, loosest: Fit::Start }
    }
}

/// Finds the `wanted` chat. If no recent chat fits, a person's older sessions are searched too, and
/// `app` then goes on listing those.
pub async fn chat(app: &mut App, wanted: Wanted<'_>) -> Result<(Arc<dyn Runtime>, SessionState)> {
    let mut found = listed_chat(app, wanted).await;
    // Looking for the start of an id opens only the transcripts that have it, so that comes first.
    for prefix in [wanted.name, ""] {
        if found.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
            && (wanted.loosest > Fit::Key || !prefix.is_empty())
        {
            app.looks_back_for = Some(prefix.into());
            let older = listed_chat(app, wanted).await;
            if !older.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
                found = older;
            }
        }
    }
    found
}

async fn listed_chat(app: &App, wanted: Wanted<'_>) -> Result<(Arc<dyn Runtime>, SessionState)> {
    let mut runtimes = runtimes(app, wanted.installation)?;
    runtimes.retain(|runtime| {
        !wanted.is_personal || app.kind_of(runtime.id()).is_some_and(|kind| kind.is_personal)
    });
    let listings = listings(runtimes.clone()).await?;
    let all = listings
        .iter()
        .flat_map(|(runtime, listing)| listing.sessions.iter().map(move |chat| (runtime, chat)));
    // An agent's name stands for that agent, and never for another's chat that has it as its title.
    let names_an_agent = wanted.loosest > Fit::Key
        && all.clone().any(|(_, chat)| !chat.personal && chat.key.agent == wanted.name);
    let wanted = Wanted { agent: wanted.agent.or(names_an_agent.then_some(wanted.name)), ..wanted };
    let is_the_agents =
        |chat: &SessionState| wanted.agent.is_none_or(|agent| agent == chat.key.agent);
    let is_agent = all.clone().any(|(_, chat)| is_the_agents(chat));
    let (mut chats, undeclared): (Vec<_>, Vec<_>) = all
        .filter(|(_, chat)| if is_agent { is_the_agents(chat) } else { chat.personal })
        .partition(|(_, chat)| chat.declared);

    // A script gives a key, and finding that needs no names.
    let has_key = |chat: &SessionState| {
        wanted.name == chat.key.channel || wanted.name == chat.short_channel()
    };
    if let [(runtime, chat)] =
        Vec::from_iter(chats.iter().filter(|(_, chat)| is_agent && has_key(chat)))[..]
    {
        return Ok((Arc::clone(runtime), SessionState::clone(chat)));
    }
    let names =
        name_chats(&runtimes, chats.iter().map(|(runtime, chat)| (runtime.id(), &chat.key)));
    let named = names.into_iter().zip(std::mem::take(&mut chats));
    let in_project = named.filter(|(name, _)| is_agent || name.project.as_deref() == wanted.agent);
    let (candidates, chats): (Vec<_>, Vec<_>) =
        in_project.map(|(name, own)| (Candidate::new(name, own.1), own)).unzip();
    if let Some(at) = app.pick(&candidates, wanted.name, wanted.loosest)? {
        return Ok((chats[at].0.clone(), chats[at].1.clone()));
    }

    let name = wanted.name;
    let problems = listings.iter().flat_map(|(_, listing)| &listing.problems);
    let unread: String = problems.map(|problem| format!("\n{}", problem.message)).collect();
    let cause = match wanted.agent {
        Some(agent) if chats.is_empty() && !undeclared.is_empty() => {
            format!("{agent} is not declared in its runtime's config, so it is left alone")
        }
        Some(agent) if chats.is_empty() => format!(
            "no agent named {agent} has a chat. `session-warden status` lists those that do"
        ),
        Some(agent) if wanted.loosest > Fit::Key => {
            format!(
                "{agent} has no chat {name}. Its chats are:{}",
                app.list_of(candidates.iter().map(|own| &own.name))
            )
        }
        _ => format!(
            "nothing is named {name}. `session-warden status --all` lists the agents, chats and sessions"
        ),
    };
    Err(Error::new(ErrorKind::NotFound, cause + &unread))
}

/// Finds the runtime that has `agent`, and that agent's chats. If the name matches both a gateway's
/// agent and a person's own sessions, the gateway's agent wins. A person's tools name their agents
/// after the same folders, so of those the first is taken.
pub async fn agent(
    app: &App,
    agent: &str,
    installation: Option<&str>,
) -> Result<(Arc<dyn Runtime>, Vec<SessionState>), AgentError> {
    let mut found = Vec::new();
    let mut hiding = None;
    for (runtime, mut listing) in listings(runtimes(app, installation)?).await? {
        listing.sessions.retain(|chat| chat.key.agent == agent && chat.declared);
        match runtime.models().map(|models| models.chain(agent)) {
            Some(Ok(_)) => found.push((runtime, listing.sessions)),
            _ if !listing.sessions.is_empty() => found.push((runtime, listing.sessions)),
            Some(Err(fault)) if fault.kind() != ErrorKind::NotFound => hiding = Some(fault),
            _ => {}
        }
    }
    if found.iter().any(|(runtime, _)| runtime.models().is_some()) {
        found.retain(|(runtime, _)| runtime.models().is_some());
    }
    let ids: Vec<_> = found.iter().map(|(runtime, _)| runtime.id().to_string()).collect();
    let is_personal = |chats: &[SessionState]| chats.first().is_some_and(|chat| chat.personal);
    if found.len() > 1 && found.iter().all(|(_, chats)| is_personal(chats)) {
        app.warn(&format!(
            "this is the agent {agent} of {}. For that of {}, add --runtime",
            ids[0],
            ids[1..].join(" or ")
        ));
        found.truncate(1);
    }
    match (found.pop(), hiding) {
        (Some(only), _) if found.is_empty() => Ok(only),
        (Some(_), _) => Err(AgentError::Several(format!(
            "several installations have {agent}. Choose one with --runtime: {}",
            ids.join(", ")
        ))),
        (None, Some(fault)) => Err(fault.into()),
        (None, None) => Err(AgentError::Unknown(format!(
            "there is no agent named {agent}. `session-warden status` lists those with a chat"
        ))),
    }
}

/// Like [`agent`], but if no agent is called `name`, it finds the one chat that is.
pub async fn agent_or_chat(
    app: &mut App,
    name: &str,
    installation: Option<&str>,
) -> Result<(Arc<dyn Runtime>, Vec<SessionState>, Named), AgentError> {
    match agent(app, name, installation).await {
        Err(AgentError::Unknown(_)) => match chat(app, Wanted::new(name, None, installation)).await
        {
            Ok((runtime, chat)) => Ok((runtime, vec![chat], Named::Chat)),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(AgentError::Unknown(error.to_string()))
            }
            Err(error) => Err(error.into()),
        },
        found => found.map(|(runtime, chats)| (runtime, chats, Named::Agent)),
    }
}

/// What a name has turned out to stand for.
#[derive(Clone, Copy, PartialEq)]
pub enum Named {
    /// An agent, with all of its chats.
    Agent,
    /// One chat.
    Chat,
}

/// The error from looking up an agent by name.
pub enum AgentError {
    /// No runtime has the agent. The string is the message for the user.
    Unknown(String),
    /// Several runtimes have the agent. The string is the message for the user.
    Several(String),
    /// Any other error, such as a runtime that could not be read.
    Failed(Error),
}

impl From<Error> for AgentError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<AgentError> for Error {
    fn from(error: AgentError) -> Self {
        match error {
            AgentError::Unknown(why) => Self::new(ErrorKind::NotFound, why),
            AgentError::Several(why) => Self::new(ErrorKind::Invalid, why),
            AgentError::Failed(error) => error,
        }
    }
}
