//! Deletes what the hooks have stored about a session or a project.

use std::path::{Path, PathBuf};

use warden_core::Result;
use warden_host::files;

use crate::record::file;
use crate::{Guard, SavedHandoff};

impl Guard {
    /// Every saved handoff, with the path of its JSON file.
    fn all_saved(&self) -> impl Iterator<Item = (PathBuf, SavedHandoff)> {
        let paths = files::walk(&self.path("handoffs"), 1).into_iter();
        paths.filter_map(|path| files::read_json(&path).map(|saved| (path, saved)))
    }

    /// The ids of the sessions that saved a handoff in `folder` or below it. Sessions in any work
    /// tree of a repository there are included.
    pub fn sessions_in(&self, folder: &Path) -> Vec<String> {
        let is_in = |saved: &SavedHandoff| {
            let place = &saved.place;
            place.repository.iter().chain([&place.root]).any(|own| own.starts_with(folder))
        };
        self.all_saved().filter(|(_, saved)| is_in(saved)).map(|(_, saved)| saved.session).collect()
    }

    /// The record folders of the sessions that continue one of `records`, directly or through other
    /// sessions.
    fn successors_of(&self, records: &[PathBuf]) -> Vec<PathBuf> {
        let with_predecessor = |folder: PathBuf| {
            let before: String = files::read_json(&folder.join(file::FOLLOWS))?;
            Some((folder, self.record(&before).path("")))
        };
        // Work can pass through another runtime and come back, so the records of all runtimes are
        // followed, each under the path that it would have in this one.
        let as_ours = |(folder, before): (PathBuf, _)| {
            Some((self.path("sessions").join(folder.file_name()?), before))
        };
        let all = self.records_of_every_runtime().into_iter();
        let mut others: Vec<_> = all.filter_map(with_predecessor).filter_map(as_ours).collect();
        let mut found = Vec::new();
        while let Some(place) =
            others.iter().position(|(_, before)| records.contains(before) || found.contains(before))
        {
            found.push(others.swap_remove(place).0);
        }
        found
    }

    /// Deletes the handoffs, notes and git checkpoints of `sessions`, and the handoffs of the
    /// sessions that continue them. Returns a line for each deleted item. A dry run returns the
    /// lines and deletes nothing.
    pub fn forget(&self, sessions: &[&str], dry_run: bool) -> Result<Vec<String>> {
        let records: Vec<_> = sessions.iter().map(|id| self.record(id).path("")).collect();
        let mut successors = self.successors_of(&records);
        successors.retain(|folder| !records.contains(folder));
        let saved = self.all_saved().filter(|(_, saved)| {
            let record = self.record(&saved.session).path("");
            records.contains(&record) || successors.contains(&record)
        });
        let handoffs = saved.flat_map(|(path, saved)| {
            [self.recent_path(&saved.place, &saved.session), path.with_extension("md"), path]
        });
        let inherited = successors.iter().flat_map(|folder| {
            [file::CARRIED, file::SUMMARY, file::ARMED, file::SHOWN, file::HANDED_ON]
                .map(|name| folder.join(name))
        });
        let paths: Vec<_> =
            handoffs.chain(inherited).chain(records.clone()).filter(|path| path.exists()).collect();
        let checkpoints = self.forget_checkpoints(sessions, dry_run)?;
        (!dry_run)
            .then(|| paths.iter().try_for_each(|path| files::remove_all(path)))
            .transpose()?;
        let checkpoints = checkpoints.iter().map(|name| format!("the git checkpoint {name}"));
        Ok(paths.iter().map(|path| path.display().to_string()).chain(checkpoints).collect())
    }
}
