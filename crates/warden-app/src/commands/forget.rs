//! `forget`: deleting all our copies of a chat, a session or a project.

use std::path::{Path, PathBuf};

use warden_core::{Error, ErrorKind, Result, SessionKey};
use warden_guard::Guard;
use warden_host::files;
use warden_supervisor::{Copies, Forget, Supervisor};

use crate::app::App;
use crate::app::find::{self, Wanted};
use crate::app::matching::Fit;

/// The target for forgetting the session whose id is `id`, in full or as `status` shows it, or whose
/// whole name it is. If the guard knows no such session, `id` is used as it is.
pub fn session(app: &App, id: &str) -> Result<Forget> {
    // An old session may have the same name as a recent one.
    let mut app = app.clone();
    app.looks_back_for = Some(String::new());
    match app.session_named(id, Fit::Name) {
        Err(unknown) if unknown.kind() == ErrorKind::NotFound => Ok(Forget::Session(id.to_owned())),
        named => named.map(|(_, whole)| Forget::Session(whole)),
    }
}

/// The target for forgetting the chat of `agent` whose key or whole name is `name`. A part of a name is
/// not enough, because nothing brings the copies back.
pub async fn chat(app: &App, agent: &str, name: &str) -> Result<Forget> {
    let by_key = Forget::Chat(SessionKey::new(agent, name));
    // We may hold copies of a chat that its runtime no longer lists.
    if app.inspector()?.copies_of(&by_key).await?.chats().next().is_some() {
        return Ok(by_key);
    }
    let wanted = Wanted { loosest: Fit::Name, ..Wanted::new(name, Some(agent), None) };
    match find::chat(&mut app.clone(), wanted).await {
        Err(unknown) if unknown.kind() == ErrorKind::NotFound => Ok(by_key),
        found => found.map(|(_, chat)| Forget::Chat(chat.key)),
    }
}

/// The target for forgetting a person's own sessions in `folder` and below it. The folder need not
/// exist any more.
pub fn project(app: &App, folder: &Path) -> Result<Forget> {
    let real = folder.canonicalize().or_else(|_| std::path::absolute(folder));
    let real = real.map_err(|error| Error::io("open", folder, &error))?;
    let sessions = app.guards().iter().flat_map(|guard| guard.sessions_in(&real)).collect();
    Ok(Forget::Project(real, sessions))
}

/// The plan of one `forget`: everything that it would delete.
pub struct Deletion {
    /// A description of each thing to be deleted, for the user.
    pub changes: Vec<String>,
    supervisor: Supervisor,
    guards: Vec<Guard>,
    copies: Copies,
    /// The files of the learning loop that quote the agents concerned.
    quoting: Vec<PathBuf>,
}

impl Deletion {
    /// Finds all of session-warden's copies of `target`. It fails if there are none.
    pub async fn plan(app: &App, target: &Forget) -> Result<Self> {
        let guards = app.guards();
        let supervisor = if app.is_dry() { app.inspector()? } else { app.reporter()? };
        if !app.is_dry() {
            // First move checkpoints and queued pages to their final places, or the search would
            // miss them.
            guards.iter().try_for_each(|guard| guard.upgrade_checkpoints(false).map(drop))?;
            supervisor.deliver_pages().await?;
        }
        let copies = supervisor.copies_of(target).await?;
        let sessions: Vec<_> = copies.sessions().collect();
        let mut listed = copies.lines();
        for guard in &guards {
            listed.extend(guard.forget(&sessions, true)?);
        }
        if listed.is_empty() {
            let error = Error::new(ErrorKind::NotFound, "we hold no copy of that");
            return Err(error.remedy(
                "Give a whole name or key. `session-warden status --all` and `history` show them",
            ));
        }
        let agents: Vec<_> = copies.chats().map(|(key, _)| key.agent.as_str()).collect();
        let quoting = warden_learn::quoting_files(&app.folders.state, Some(&agents))?;
        listed.extend(quoting.iter().map(|path| path.display().to_string()));
        let changes = listed.iter().map(|line| format!("delete {line}")).collect();
        Ok(Self { changes, supervisor, guards, copies, quoting })
    }

    /// Deletes everything in the plan.
    pub async fn apply(&self) -> Result<()> {
        let sessions: Vec<_> = self.copies.sessions().collect();
        // Delete the guards' handoffs first, because `Supervisor::forget` then rewrites the page
        // index, which covers them.
        self.guards.iter().try_for_each(|guard| guard.forget(&sessions, false).map(drop))?;
        self.quoting.iter().try_for_each(|path| files::remove_all(path))?;
        self.supervisor.forget(&self.copies).await
    }

    /// Whether a runtime still has its own copy of one of the forgotten chats.
    pub fn is_still_in_a_runtime(&self) -> bool {
        self.copies.chats().any(|(_, is_listed)| is_listed)
    }
}
