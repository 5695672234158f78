//! Restores files from a git checkpoint.

use std::path::{Path, PathBuf};

use warden_core::{Error, ErrorKind, Result};
use warden_host::files;

use super::store::{self, REFS, Store};
use super::{LONG_DEADLINE, stamp};
use crate::Guard;
use crate::handoff::{GIT_DEADLINE, Place, listed};

/// What [`Guard::restore`] did.
pub struct Restored {
    /// The files that were restored.
    pub files: Vec<PathBuf>,
    /// The folder to which existing files were moved to make way for the restored ones, if there
    /// were any.
    pub set_aside: Option<PathBuf>,
}

impl Guard {
    /// Whether `name` looks like the name of a git checkpoint.
    pub fn is_checkpoint_name(name: &str) -> bool {
        name.starts_with(REFS)
    }

    /// Finds the store that holds the checkpoint `name`. The stores of other projects are searched
    /// too, because the project may have been moved or deleted.
    fn store_with(&self, name: &str, place: &Place) -> Result<Store> {
        self.move_old_checkpoints_of(place, LONG_DEADLINE)?;
        let own = self.store_in(place, LONG_DEADLINE).ok();
        let mut known = own.as_ref().map(Store::names).transpose()?.unwrap_or_default();
        let has_it =
            |store: &Store| store.names().is_ok_and(|all| all.iter().any(|own| own == name));
        own.into_iter().chain(self.stores()?).find(has_it).ok_or_else(|| {
            known.sort_by(|one, other| other.rsplit('/').next().cmp(&one.rsplit('/').next()));
            let error =
                Error::new(ErrorKind::NotFound, format!("{place} has no checkpoint {name}"));
            match known.len() {
                0 => error,
                count => error.remedy(format!("It has {}", listed(known.iter(), count))),
            }
        })
    }

    /// Restores the files at `paths`, which are relative to `folder`, from the checkpoint `name`.
    /// They are written into `to` if it is given, and otherwise into the work tree around `folder`.
    pub fn restore(
        &self,
        folder: &Path,
        name: &str,
        paths: &[PathBuf],
        to: Option<&Path>,
    ) -> Result<Restored> {
        let place = self.place_of(folder);
        let store = self.store_with(name, &place)?;
        let mut wanted = Vec::new();
        for path in paths {
            let whole = folder.canonicalize().unwrap_or(folder.into()).join(path);
            let outside = || Error::invalid(path, "it is outside the work tree");
            let found =
                store.files_in(name, whole.strip_prefix(&place.root).map_err(|_| outside())?)?;
            if found.is_empty() {
                return Err(Error::new(ErrorKind::NotFound, "the checkpoint has no such file")
                    .at(path)
                    .remedy(
                        store.advice_for_missing_file(name, &self.git_in(folder, GIT_DEADLINE)?),
                    ));
            }
            wanted.extend(found);
        }
        wanted.sort();
        wanted.dedup();

        // Existing files are moved aside and not overwritten, because they may be the only copy of
        // newer work.
        let target = to.map_or(place.root, |to| folder.join(to));
        let name_aside = format!("before-restore-{}", stamp(self.now));
        let aside = files::free_name(&self.state.join("set-aside"), Path::new(&name_aside));
        for path in wanted.iter().filter(|path| target.join(path).symlink_metadata().is_ok()) {
            files::move_to(&target.join(path), &aside.join(path))?;
        }
        let set_aside = aside.exists().then_some(aside);
        store::check_out(store.git, name, &wanted, &target).map_err(|error| match &set_aside {
            Some(aside) => error.remedy(format!("What was there is in {}", aside.display())),
            None => error,
        })?;
        Ok(Restored { files: wanted.iter().map(|path| target.join(path)).collect(), set_aside })
    }
}
