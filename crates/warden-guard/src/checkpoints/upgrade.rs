//! Migrates git checkpoints from format version 1, which kept them in the projects' own
//! repositories and listed those repositories in `claude/repositories`. The checkpoints move to our
//! stores and keep their names.

use std::path::{Path, PathBuf};
use std::time::Duration;

use warden_core::{Error, ErrorKind, Result};
use warden_host::{Lock, files};

use super::LONG_DEADLINE;
use super::store::{self, REFS};
use crate::Guard;
use crate::handoff::Place;

impl Guard {
    /// The project repositories that are listed as still holding checkpoints, each with the file
    /// that lists it.
    fn old_repositories(&self) -> Result<Vec<(PathBuf, PathBuf)>> {
        let with_path = |note: PathBuf| Some((files::read_text(&note).ok()??.into(), note));
        let noted = files::list(&self.path("repositories"))?.into_iter().filter_map(with_path);
        // A missing repository is skipped but stays listed, because it may be on a disk that is not
        // mounted.
        Ok(noted.filter(|(repository, _): &(PathBuf, _)| repository.is_dir()).collect())
    }

    fn move_from(&self, repository: &Path, deadline: Duration) -> Result<()> {
        let project = self.git_in(repository, deadline)?;
        let names = store::names_in(&project)?;
        if names.is_empty() {
            return Ok(());
        }
        let store = self.store_of(repository, deadline)?.create_if_missing(&project)?;
        let busy = || Error::new(ErrorKind::Busy, "its checkpoints are being moved").at(repository);
        let _moving = Lock::try_take(&store.path().join("moving"))?.ok_or_else(busy)?;
        // A `git fetch` that was killed leaves this lock file behind.
        files::remove(&store.path().join("shallow.lock"))?;
        let from = repository.to_string_lossy();
        let all = format!("+{REFS}/*:{REFS}/*");
        store.git.text(&["fetch", "--quiet", "--no-tags", "--depth=1", &from, &all])?;
        store::delete(&project, names.iter())
    }

    /// Moves any version 1 checkpoints out of the repository of `place`. A project that has been
    /// moved is not listed under its new path, so each project is checked whenever we work in it.
    pub(super) fn move_old_checkpoints_of(&self, place: &Place, deadline: Duration) -> Result<()> {
        place.repository.iter().try_for_each(|repository| self.move_from(repository, deadline))
    }

    /// Moves the version 1 checkpoints of all listed repositories to our stores, and returns a
    /// sentence for each repository.
    pub fn upgrade_checkpoints(&self, dry_run: bool) -> Result<Vec<String>> {
        let said = |(repository, _): &(PathBuf, _)| {
            format!("move the git checkpoints in {} to the state folder", repository.display())
        };
        let all = self.old_repositories()?;
        // A failure in one repository does not stop the others from being moved.
        let moved = all.iter().filter(|_| !dry_run).map(|(repository, note)| {
            self.move_from(repository, LONG_DEADLINE).and_then(|()| files::remove(note).map(drop))
        });
        moved.fold(Ok(()), Result::and).map(|()| all.iter().map(said).collect())
    }
}
