//! `pause` and `resume`: finding the agent.

use warden_core::{Error, ErrorKind, Result, RuntimeId};

use crate::app::App;
use crate::app::find::{self, AgentError};

/// Finds the runtime in which to pause or resume `agent`, within `installation` if one is named. It
/// fails for a person's own sessions, which are never paused.
pub async fn runtime_of(
    app: &App,
    agent: &str,
    installation: Option<&str>,
) -> Result<RuntimeId, AgentError> {
    app.ensure_runtime()?;
    // Look among the current pauses too, so that an agent that was removed from its runtime's
    // roster can still be resumed.
    let mut paused = app.observer()?.pauses()?;
    paused.retain(|pause| pause.agent == agent && installation.is_none());
    let found = find::agent(app, agent, installation).await;
    let is_personal =
        |runtime: &RuntimeId| app.kind_of(runtime).is_some_and(|kind| kind.is_personal);
    match (found, &paused[..]) {
        (Ok((runtime, _)), _) if runtime.control().is_some() && !is_personal(runtime.id()) => {
            Ok(runtime.id().clone())
        }
        (_, [pause]) => Ok(pause.runtime.clone()),
        (Err(failure), _) => Err(failure),
        (Ok(_), _) => {
            let cause = format!("the sessions of {agent} are a person's own, and are never paused");
            Err(Error::new(ErrorKind::Refused, cause).into())
        }
    }
}
