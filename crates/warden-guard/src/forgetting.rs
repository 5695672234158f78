//! Deleting what the hooks have kept of a session or a project.

use std::path::{Path, PathBuf};

use warden_core::Result;
use warden_host::files;

use crate::record::load;
use crate::{Filed, Guard};

impl Guard {
    /// Each handoff's data file, and what is in it.
    fn all_filed(&self) -> impl Iterator<Item = (PathBuf, Filed)> {
        let paths = files::walk(&self.path("handoffs"), 1).into_iter();
        paths.filter_map(|path| load(&path).map(|filed| (path, filed)))
    }

    /// The ids of the sessions that have a handoff in `folder` or below it, in any of its work trees.
    pub fn sessions_in(&self, folder: &Path) -> Vec<String> {
        let is_in = |filed: &Filed| {
            let place = &filed.place;
            place.repository.iter().chain([&place.root]).any(|own| own.starts_with(folder))
        };
        self.all_filed().filter(|(_, filed)| is_in(filed)).map(|(_, filed)| filed.session).collect()
    }

    /// Deletes the handoffs, notes and git checkpoints of these `sessions`, unless this is a dry run.
    /// Returns a line for each.
    pub fn forget(&self, sessions: &[&str], dry_run: bool) -> Result<Vec<String>> {
        let filed = self.all_filed().filter(|(_, filed)| sessions.contains(&&*filed.session));
        let handoffs = filed.flat_map(|(path, filed)| {
            [self.recent_path(&filed.place, &filed.session), path.with_extension("md"), path]
        });
        let records = sessions.iter().map(|id| self.record(id).path(""));
        let paths: Vec<_> = handoffs.chain(records).filter(|path| path.exists()).collect();
        let checkpoints = self.forget_checkpoints(sessions, dry_run)?;
        (!dry_run)
            .then(|| paths.iter().try_for_each(|path| files::remove_all(path)))
            .transpose()?;
        let checkpoints = checkpoints.iter().map(|name| format!("the git checkpoint {name}"));
        Ok(paths.iter().map(|path| path.display().to_string()).chain(checkpoints).collect())
    }
}
