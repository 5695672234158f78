//! Git checkpoints: commits of a project's uncommitted files, in a repository of our own.
//!
//! A checkpoint holds whole copies of those files and needs nothing of the project's repository,
//! so no `git gc` there can harm it, and no push can publish it.

mod choosing;
mod restoring;
mod secrets;
mod store;
mod upgrade;

use std::path::{Path, PathBuf};
use std::time::Duration;

use choosing::Choice;
use serde::{Deserialize, Serialize};
use store::{REFS, Store};
use warden_core::text::{one_line, safe_name};
use warden_core::time::before;
use warden_core::{Error, ErrorKind, Result, Timestamp};
use warden_host::files;
use warden_host::git::{Git, Uncommitted};

use crate::Guard;
use crate::handoff::{GIT_DEADLINE, Place, folder_name, listed};

pub use restoring::Restored;

/// The deadline for git commands that no hook waits for, or that may copy a whole tree.
const LONG_DEADLINE: Duration = Duration::from_secs(120);

/// A git checkpoint: one commit of a project's uncommitted files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub name: String,
    pub commit: String,
    /// The last time that the files were seen to match this checkpoint.
    at: Timestamp,
    /// The project's HEAD when the checkpoint was made.
    parent: Option<String>,
    tree: String,
    pub left_out: Vec<String>,
    #[serde(default)]
    deleted: Vec<String>,
}

impl Checkpoint {
    /// The lines that describe this checkpoint in a handoff.
    pub fn lines(&self) -> Vec<String> {
        let at = self.at.strftime("%Y-%m-%d %H:%M UTC");
        let name = &self.name;
        let saved = format!(
            "The files as of {at} are in a checkpoint. To get one back: session-warden restore {name} PATH"
        );
        let left_out = (!self.left_out.is_empty()).then(|| {
            let names = listed(self.left_out.iter(), self.left_out.len());
            format!("Not in the checkpoint (too large, secret, or not a regular file): {names}")
        });
        [saved].into_iter().chain(left_out).collect()
    }
}

/// The prefix that the ref names of all checkpoints of `session` share.
fn prefix_of(session: &str) -> String {
    format!("{REFS}/{}/", safe_name(&one_line(session, 36)))
}

/// Formats a time as the last part of a checkpoint's name, so that a session's checkpoints sort by
/// time.
fn stamp(at: Timestamp) -> String {
    at.strftime("%Y%m%dT%H%M%SZ").to_string()
}

impl Guard {
    fn git_in(&self, folder: &Path, deadline: Duration) -> Result<Git> {
        Git::new(folder, &self.env, deadline)
            .ok_or_else(|| Error::new(ErrorKind::NotFound, "git is not on PATH"))
    }

    /// The store for the project whose git folder is `repository`. It may not exist yet.
    fn store_of(&self, repository: &Path, deadline: Duration) -> Result<Store> {
        let name = folder_name(repository, "checkpoints");
        Store::at(&self.path("checkpoints").join(name), self.git_in(Path::new("/"), deadline)?)
    }

    fn store_in(&self, place: &Place, deadline: Duration) -> Result<Store> {
        let outside =
            || Error::new(ErrorKind::NotFound, "it is in no git repository").at(&place.root);
        self.store_of(place.repository.as_ref().ok_or_else(outside)?, deadline)
    }

    /// Makes a git checkpoint of the uncommitted files in `place`. If those files and HEAD are
    /// unchanged since the `last` checkpoint, it returns that checkpoint with a new time instead.
    pub(crate) fn checkpoint(
        &self,
        session: &str,
        place: &Place,
        uncommitted: Option<Vec<Uncommitted>>,
        last: Option<&Checkpoint>,
    ) -> Result<Checkpoint> {
        // If moving the old checkpoints takes too long for a hook, the next periodic job or
        // `install` moves them.
        let _ = self.move_old_checkpoints_of(place, GIT_DEADLINE);
        let project = self.git_in(&place.root, GIT_DEADLINE)?;
        let uncommitted = uncommitted.map_or_else(|| project.uncommitted(), Ok)?;
        let Choice { taken, deleted, left_out } =
            Choice::of(&place.root, uncommitted, self.settings.checkpoint_max_bytes);
        let store = self.store_in(place, GIT_DEADLINE)?.create_if_missing(&project)?;
        let tree = store.tree_of(&place.root, &taken)?;
        let parent = project.head();
        let is_same = |last: &&Checkpoint| {
            last.tree == tree && last.parent == parent && store.has(&last.name)
        };
        if let Some(last) = last.filter(is_same) {
            return Ok(Checkpoint { at: self.now, left_out, deleted, ..last.clone() });
        }
        let name = prefix_of(session) + &stamp(self.now);
        let commit = store.commit(&name, &tree, parent.as_deref())?;
        store.drop_old(&self.oldest_kept())?;
        Ok(Checkpoint { name, commit, at: self.now, parent, tree, left_out, deleted })
    }

    /// The time at which the retention period begins, in the form used in checkpoint names.
    fn oldest_kept(&self) -> String {
        stamp(before(self.now, Duration::from_hours(24 * self.settings.days_kept)))
    }

    /// Whether `checkpoint` still exists in the store of `place`.
    pub(crate) fn has(&self, place: &Place, checkpoint: &Checkpoint) -> bool {
        let _ = self.move_old_checkpoints_of(place, LONG_DEADLINE);
        self.store_in(place, GIT_DEADLINE).is_ok_and(|store| store.has(&checkpoint.name))
    }

    /// Writes the files of `place` into `folder` as they were at `checkpoint` or, without a
    /// checkpoint, at the commit `head`.
    pub(crate) fn unpack(
        &self,
        place: &Place,
        checkpoint: Option<&Checkpoint>,
        head: Option<&String>,
        folder: &Path,
    ) -> Result<()> {
        let project = self.git_in(&place.root, LONG_DEADLINE)?;
        let base = checkpoint.map_or(head, |own| own.parent.as_ref());
        // The project may no longer have the base commit. The checkpoint's own files can be
        // unpacked without it.
        if let Some(base) = base.filter(|base| project.text(&["cat-file", "-e", base]).is_ok()) {
            store::check_out(project, base, &[], folder)?;
        }
        let Some(checkpoint) = checkpoint else { return Ok(()) };
        checkpoint.deleted.iter().try_for_each(|name| files::remove_all(&folder.join(name)))?;
        store::check_out(self.store_in(place, LONG_DEADLINE)?.git, &checkpoint.commit, &[], folder)
    }

    /// The checkpoint stores of all projects.
    fn stores(&self) -> Result<Vec<Store>> {
        let open = |path: &PathBuf| Store::at(path, self.git_in(Path::new("/"), LONG_DEADLINE)?);
        files::list(&self.path("checkpoints"))?.iter().map(open).collect()
    }

    /// Returns the names of the checkpoints of `sessions`, and deletes them unless this is a dry run.
    pub(crate) fn forget_checkpoints(
        &self,
        sessions: &[&str],
        dry_run: bool,
    ) -> Result<Vec<String>> {
        let mut all = Vec::new();
        for store in self.stores()? {
            let mut names = store.names()?;
            names.retain(|name| sessions.iter().any(|id| name.starts_with(&prefix_of(id))));
            if !dry_run && !names.is_empty() {
                store::delete(&store.git, names.iter()).and_then(|()| store.compact(true))?;
            }
            all.extend(names);
        }
        Ok(all)
    }

    pub(crate) fn prune_checkpoints(&self) -> Result<()> {
        let prune =
            |store: Store| store.drop_old(&self.oldest_kept()).and_then(|()| store.compact(false));
        self.stores()?.into_iter().map(prune).fold(Ok(()), Result::and)
    }
}
