//! `reap`: ending a person's sessions that were left in detached tmux.

use warden_core::{Error, ErrorKind, OpenSession, Result};
use warden_host::process::{Identity, Tree};

use crate::app::App;
use crate::app::matching::Fit;

/// A session in a tmux session that nobody is attached to.
pub struct Detached {
    /// The open session of the agent program that runs inside tmux.
    pub open: OpenSession,
    /// The name of the tmux session.
    pub tmux: String,
    /// The reason why the session must not be ended, if there is one.
    pub spared: Option<&'static str>,
    /// Whether `end_all` has ended the session.
    pub is_ended: bool,
}

/// The detached sessions that `names` stand for, or all if none is given. A name can also be the start
/// of several ids.
pub fn list(app: &App, names: &[String]) -> Result<Vec<Detached>> {
    let guard = app.own_guard();
    let open = guard.sessions.open();
    let prefix = |name: &String| match open.iter().filter(|open| open.id.starts_with(name)).count()
    {
        2.. => Ok(name.clone()),
        _ => app.session_named(name, Fit::Start).map(|(_, id)| id),
    };
    let prefixes = names.iter().map(prefix).collect::<Result<Vec<_>>>()?;

    let pattern = |text: &String| {
        let fault =
            |error| Error::new(ErrorKind::Invalid, format!("reap_protect has {text:?}: {error}"));
        glob::Pattern::new(app.env.expand(text).to_string_lossy().trim_end_matches('/'))
            .map_err(fault)
    };
    let protected = guard.settings.protected.iter().map(pattern).collect::<Result<Vec<_>>>()?;
    let is_named = |open: &OpenSession| {
        prefixes.is_empty() || prefixes.iter().any(|prefix| open.id.starts_with(prefix))
    };
    let left = open.into_iter().filter(is_named).filter_map(|open| {
        let tmux = guard.sessions.detached_in(&open)?;
        let covers = |own: &glob::Pattern| {
            own.matches(&tmux) || open.folder.ancestors().any(|folder| own.matches_path(folder))
        };
        let reasons = [
            (guard.own_session() == Some(&open.id), "it runs this command"),
            (guard.is_kept(&open.id), "kept"),
            (protected.iter().any(covers), "protected"),
            (open.is_at_work, "at work"),
            (open.start_ticks.is_none(), "its process cannot be verified"),
        ];
        let spared = reasons.into_iter().find_map(|(holds, why)| holds.then_some(why));
        Some(Detached { open, tmux, spared, is_ended: false })
    });
    Ok(left.collect())
}

/// Seals and ends each of the `sessions` that is not spared. Returns the errors for those that
/// could not be ended.
pub async fn end_all(app: &App, sessions: &mut [Detached]) -> Result<Vec<Error>> {
    app.start_log();
    let mut errors = Vec::new();
    for session in sessions.iter_mut().filter(|session| session.spared.is_none()) {
        // The person may have taken a long time to agree, so each session is checked again.
        let is_still_due = |now: &Detached| now.open.id == session.open.id && now.spared.is_none();
        if list(app, &[])?.iter().any(is_still_due) {
            session.is_ended =
                end(app, &session.open).await.map_err(|error| errors.push(error)).is_ok();
        }
    }
    Ok(errors)
}

async fn end(app: &App, open: &OpenSession) -> Result<()> {
    app.own_guard().seal(Some(&open.id), &open.folder, "reap")?;
    let identity =
        Identity::of(open.pid).filter(|found| Some(found.start_ticks) == open.start_ticks);
    if let Some(tree) = identity.as_ref().map(Tree::pin).transpose()?.flatten() {
        tree.end(app.settings.config.supervisor.kill_grace).await?;
        tracing::info!("REAP complete session={} pid={}", open.id, open.pid);
    }
    Ok(())
}
