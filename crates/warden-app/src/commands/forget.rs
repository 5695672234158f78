//! `forget`: deleting all our copies of a chat, a session or a project.

use std::path::{Path, PathBuf};

use warden_core::{Error, ErrorKind, Result};
use warden_guard::Guard;
use warden_host::files;
use warden_supervisor::{Copies, Forget, Supervisor};

use crate::app::App;

/// The session whose id is `id` or starts with it.
pub fn session(app: &App, id: &str) -> Result<Forget> {
    match app.own_guard().session_named(id) {
        Err(unknown) if unknown.kind() == ErrorKind::NotFound => Ok(Forget::Session(id.to_owned())),
        named => named.map(Forget::Session),
    }
}

/// A person's sessions in `folder` and below it. The folder itself may have been deleted.
pub fn project(app: &App, folder: &Path) -> Result<Forget> {
    let real = folder.canonicalize().or_else(|_| std::path::absolute(folder));
    let real = real.map_err(|error| Error::io("open", folder, &error))?;
    let sessions = app.guards().iter().flat_map(|guard| guard.sessions_in(&real)).collect();
    Ok(Forget::Project(real, sessions))
}

/// Everything that forgetting one thing would delete.
pub struct Deletion {
    /// A sentence for each thing that is deleted.
    pub changes: Vec<String>,
    supervisor: Supervisor,
    guards: Vec<Guard>,
    copies: Copies,
    /// The files of the learning loop that quote the agents concerned.
    quoting: Vec<PathBuf>,
}

impl Deletion {
    /// Finds our copies of `target`. It fails if there are none.
    pub async fn plan(app: &App, target: &Forget) -> Result<Self> {
        let guards = app.guards();
        let supervisor = if app.is_dry() { app.inspector()? } else { app.reporter()? };
        if !app.is_dry() {
            // Checkpoints and pages that have not yet reached their place would be missed.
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
            return Err(error.remedy("`session-warden status --all` and `history` show the names"));
        }
        let agents: Vec<_> = copies.chats().map(|(key, _)| key.agent.as_str()).collect();
        let quoting = warden_learn::quoting_files(&app.folders.state, Some(&agents))?;
        listed.extend(quoting.iter().map(|path| path.display().to_string()));
        let changes = listed.iter().map(|line| format!("delete {line}")).collect();
        Ok(Self { changes, supervisor, guards, copies, quoting })
    }

    /// Deletes it all.
    pub async fn apply(&self) -> Result<()> {
        let sessions: Vec<_> = self.copies.sessions().collect();
        // The handoffs go first, because the supervisor then rewrites the index of pages that covers them.
        self.guards.iter().try_for_each(|guard| guard.forget(&sessions, false).map(drop))?;
        self.quoting.iter().try_for_each(|path| files::remove_all(path))?;
        self.supervisor.forget(&self.copies).await
    }

    /// Whether a runtime still has one of the chats itself.
    pub fn is_still_in_a_runtime(&self) -> bool {
        self.copies.chats().any(|(_, is_listed)| is_listed)
    }
}
