//! Moves and copies files and folders, so that a killed process never leaves a partial one at the
//! destination.

use std::fs;
use std::io::ErrorKind::CrossesDevices;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;
use warden_core::{Error, ErrorKind, Result};

use super::{STAGING_PREFIX, create_folder, folder_of, remove_all};

/// Moves `from` to `to`, and fails if `to` already exists. The check and the move are separate
/// steps, so concurrent callers must share a [`Lock`](crate::Lock).
pub fn move_to(from: &Path, to: &Path) -> Result<()> {
    if to.symlink_metadata().is_ok() {
        return Err(
            Error::new(ErrorKind::Refused, "it exists already, and is never overwritten").at(to)
        );
    }
    create_folder(folder_of(to))?;
    match fs::rename(from, to) {
        Err(error) if error.kind() == CrossesDevices => {
            copy_tree(from, to).and_then(|()| remove_all(from))
        }
        moved => moved.map_err(|error| Error::io("move", from, &error)),
    }
}

/// Atomically replaces `to` with an exact copy of `from`: the same symlink, or a file with the same
/// content, mode and modification time.
pub fn copy_exactly(from: &Path, to: &Path) -> Result<()> {
    create_folder(folder_of(to))?;
    let mut staging = tempfile::Builder::new();
    let staging = staging.prefix(STAGING_PREFIX);
    let copy = || {
        let staged = if let Ok(target) = from.read_link() {
            staging.make_in(folder_of(to), |link| symlink(&target, link))?.into_temp_path()
        } else {
            let file = staging.tempfile_in(folder_of(to))?;
            fs::copy(from, &file)?;
            file.as_file().set_modified(from.metadata()?.modified()?)?;
            file.as_file().sync_all()?;
            file.into_temp_path()
        };
        staged.persist(to)?;
        fs::File::open(folder_of(to))?.sync_all()
    };
    copy().map_err(|error| Error::io("write", to, &error))
}

/// Copies a file, a link, or a folder with all that is in it. `to` appears only when it is whole.
fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    let failed = |error| Error::io("move", from, &error);
    let staging = tempfile::TempDir::with_prefix_in(".moving-", folder_of(to)).map_err(failed)?;
    let copy = staging.path().join("copy");
    for entry in WalkDir::new(from).follow_root_links(false) {
        let entry = entry.map_err(|error| failed(error.into()))?;
        let within = entry.path().strip_prefix(from).unwrap_or(entry.path());
        let place: PathBuf = copy.iter().chain(within).collect();
        let kind = entry.file_type();
        if kind.is_dir() {
            create_folder(&place)?;
        } else if kind.is_file() || kind.is_symlink() {
            copy_exactly(entry.path(), &place)?;
        }
    }
    // A socket or a pipe holds no data and is not copied, so there may be nothing to rename.
    super::none_if_not_found(fs::rename(copy, to)).map(drop).map_err(failed)
}

/// An unused path in `folder` for the file name of `name`. A number is added if the plain name is
/// taken.
pub fn free_name(folder: &Path, name: &Path) -> PathBuf {
    let stem = name.file_stem().unwrap_or_default().to_string_lossy();
    let ending =
        name.extension().map(|ending| format!(".{}", ending.to_string_lossy())).unwrap_or_default();
    let numbers = std::iter::once(String::new()).chain((2..).map(|number| format!("-{number}")));
    let mut paths = numbers.map(|number| folder.join(format!("{stem}{number}{ending}")));
    paths.find(|path| path.symlink_metadata().is_err()).unwrap_or_default()
}

/// Moves `path` into `folder`, under a [`free_name`]. Returns the new path.
pub fn move_into(path: &Path, folder: &Path) -> Result<PathBuf> {
    let to = free_name(folder, path);
    move_to(path, &to).map(|()| to)
}

/// Atomically swaps two files or folders.
pub fn exchange(one: &Path, other: &Path) -> Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    let exchanged = renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE);
    exchanged.map_err(|error| Error::io("replace", other, &error.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_for_another_disk_has_every_link_and_deep_file() {
        let folder = tempfile::tempdir().unwrap();
        let from = folder.path().join("from");
        let to = folder.path().join("to");
        let deep = "a/".repeat(30) + "file";
        crate::files::write(&from.join(&deep), b"deep").unwrap();
        symlink("nowhere", from.join("link")).unwrap();
        copy_tree(&from, &to).unwrap();
        assert_eq!(fs::read(to.join(&deep)).unwrap(), b"deep");
        assert_eq!(to.join("link").read_link().unwrap(), Path::new("nowhere"));
        copy_tree(&from.join(deep), &to.join("single")).unwrap();
        assert_eq!(fs::read(to.join("single")).unwrap(), b"deep");
    }
}
