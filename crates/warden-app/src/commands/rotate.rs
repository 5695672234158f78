//! `rotate`: replacing the session of one chat.

use warden_core::{Error, ErrorKind, Result, RuntimeId, SessionKey};
use warden_supervisor::{ChatReport, Outcome, Survey};

use crate::app::App;

/// The result of `rotate`: the chat that was selected, and the outcome.
pub struct Rotation {
    /// The chat's runtime.
    pub runtime: RuntimeId,
    /// The chat's key.
    pub key: SessionKey,
    /// The outcome of the rotation. It is `None` in a dry run that found nothing to prevent it.
    pub outcome: Option<Outcome>,
}

/// Rotates the chat `channel` of `agent`, in the `installation` if one is named.
pub async fn run(
    app: App,
    agent: &str,
    channel: &str,
    installation: Option<&str>,
    reason: &str,
) -> Result<Rotation> {
    app.ensure_runtime()?;
    let app = app.only(Some(agent.to_owned()));
    let observer = app.observer()?;
    let survey = observer.survey().await?;
    let ChatReport { runtime, state, .. } = find(&survey, agent, channel, installation)?;
    let outcome = if app.is_dry() {
        observer.obstacle_to_rotating(runtime, &state.key).await?
    } else {
        Some(
            app.logged_supervisor()?
                .rotate(runtime, &state.key, &warden_extract::redact(reason))
                .await?,
        )
    };
    Ok(Rotation { runtime: runtime.clone(), key: state.key.clone(), outcome })
}

/// Finds the one chat in `survey` whose full or short key is `channel`. The error explains why
/// there is none, or that there are several.
fn find<'a>(
    survey: &'a Survey,
    agent: &str,
    channel: &str,
    runtime: Option<&str>,
) -> Result<&'a ChatReport> {
    let chats =
        || survey.chats.iter().filter(|chat| runtime.is_none_or(|id| id == chat.runtime.as_str()));
    let mut found: Vec<_> = chats().filter(|chat| chat.state.key.channel == channel).collect();
    if found.is_empty() {
        found.extend(chats().filter(|chat| chat.state.short_channel() == channel));
    }
    let cause = match (&found[..], survey.problems.first()) {
        ([chat], _) => return Ok(chat),
        ([_, _, ..], _) => {
            let ids: Vec<_> = found.iter().map(|chat| chat.runtime.as_str()).collect();
            format!(
                "several installations have this chat. Choose one with --runtime: {}",
                ids.join(", ")
            )
        }
        (_, Some(problem)) => problem.message.clone(),
        _ if survey.undeclared.iter().any(|name| name == agent) => {
            format!("{agent} is not declared in its runtime's config, so it is left alone")
        }
        _ if chats().next().is_none() => format!(
            "no agent named {agent} has a chat. `session-warden status` lists those that do"
        ),
        _ => {
            let keys: String =
                chats().map(|chat| format!("\n  {}", chat.state.key.channel)).collect();
            format!("{agent} has no chat {channel}. Its chats are:{keys}")
        }
    };
    Err(Error::new(ErrorKind::NotFound, cause))
}
