//! `rotate`: replacing the session of one chat.

use warden_core::{ChatName, Result};
use warden_supervisor::Outcome;

use crate::app::App;
use crate::app::find::{self, Wanted};

/// The result of `rotate`: the chat that was selected, and the outcome.
pub struct Rotation {
    /// The chat.
    pub name: ChatName,
    /// The outcome of the rotation. It is `None` in a dry run that found nothing to prevent it.
    pub outcome: Option<Outcome>,
}

/// Rotates the `wanted` chat.
pub async fn run(mut app: App, wanted: Wanted<'_>, reason: &str) -> Result<Rotation> {
    app.ensure_runtime()?;
    let (runtime, state) = find::chat(&mut app, wanted).await?;
    let name = app.names(std::slice::from_ref(&runtime), [(runtime.id(), &state.key)]).remove(0);
    let runtime = runtime.id();
    let app = app.only(Some(state.key.agent.clone()));
    let outcome = if app.is_dry() {
        app.observer()?.obstacle_to_rotating(runtime, &state.key).await?
    } else {
        Some(
            app.logged_supervisor()?
                .rotate(runtime, &state.key, &warden_extract::redact(reason))
                .await?,
        )
    };
    Ok(Rotation { name, outcome })
}
