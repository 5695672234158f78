//! `handoff`: choosing the chats whose work is to be saved.

use warden_core::{Error, ErrorKind, Result, RuntimeId, SessionKey};
use warden_supervisor::{ActiveChats, Supervisor};

use crate::app::App;
use crate::app::find::{self, AgentError, Named, Wanted};

/// The chats of one agent that `handoff` is to save.
pub struct Chosen {
    /// The agent's runtime.
    pub runtime: RuntimeId,
    /// The agent's name.
    pub agent: String,
    /// The chats that have had a message since their last reset.
    pub sessions: Vec<SessionKey>,
    /// The errors for the agent's chats that could not be read.
    pub faults: Vec<Error>,
    /// The read-only supervisor that read the chats.
    pub observer: Supervisor,
}

/// Selects the chats of the agent `name` that have had a message since their last reset, or only the
/// one named `channel`. `name` can also be that of one chat. It fails if there are none, unless `force` or the setting `handoff_force` is
/// set, or the result's `faults` explain why.
pub async fn choose(
    app: &mut App,
    name: &str,
    channel: Option<&str>,
    installation: Option<&str>,
    force: bool,
) -> Result<Chosen, AgentError> {
    let (runtime, only) = match channel {
        None => {
            let (runtime, mut chats, named) = find::agent_or_chat(app, name, installation).await?;
            (runtime, chats.pop().filter(|_| named == Named::Chat))
        }
        Some(channel) => {
            match find::chat(app, Wanted::new(channel, Some(name), installation)).await {
                Ok((runtime, chat)) => (runtime, Some(chat)),
                // An unknown agent has an exit code of its own.
                Err(error) => {
                    return find::agent(app, name, installation).await.and(Err(error.into()));
                }
            }
        }
    };
    let agent = only.as_ref().map_or(name, |chat| &chat.key.agent).to_owned();
    let channel = only.as_ref().map(|chat| &*chat.key.channel);
    let observer = app.observer()?;
    let ActiveChats { sessions, faults, .. } =
        observer.active_chats(runtime.id(), &agent, channel).await?;
    // Read errors must not be reported as an empty chat.
    if sessions.is_empty() && faults.is_empty() && !force && !app.settings.config.handoff_force {
        let cause = format!(
            "nothing was saved, because {} has had no message since its last reset",
            channel.unwrap_or(name)
        );
        return Err(Error::new(ErrorKind::NotFound, cause).into());
    }
    Ok(Chosen { runtime: runtime.id().clone(), agent, sessions, faults, observer })
}
