//! Reads files that other programs own, and writes them atomically, so that a crash never leaves a
//! partial file.

mod moving;
mod reading;
mod stamps;
mod text;

pub use moving::{copy_exactly, exchange, free_name, move_into, move_to};
pub use reading::{dotenv, free_space};
pub use reading::{
    export, list, modified, read, read_json, read_with, stamp, stamp_of, tail, walk,
};
use rustix::fs::{CWD, RenameFlags, renameat_with};
pub use stamps::Stamper;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
pub use text::{as_text, read_text};
pub use text::{decode, read_written, refuse_utf16};
use warden_core::{Error, ErrorKind, Result, Timestamp};

/// The name prefix of a temporary file that is about to be renamed into place. A process that is
/// killed can leave such a file behind.
pub const STAGING_PREFIX: &str = ".warden-";

/// Atomically replaces the content of `path`, unless the content is unchanged. Returns whether the
/// file was written.
pub fn write(path: &Path, content: &[u8]) -> Result<bool> {
    update(path, |_| Ok(Some(content.to_vec())))
}

/// Atomically replaces both the content and the mode of `path`.
pub fn write_with_mode(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    Staged::for_path(path)?.commit_with(content, mode)
}

/// Like [`write_with_mode`], but if `path` is a symlink, the link itself is replaced and its target
/// is left alone.
pub fn replace(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    Staged::for_target(path.to_owned(), path)?.commit_with(content, mode)
}

/// Atomically replaces the content of `path` with the result of `edit`, and returns whether the
/// file was written. `edit` gets `None` for a missing file, and returns `None` to leave the file
/// alone.
///
/// The program that owns the file does not take session-warden's locks, so if it writes meanwhile,
/// the edit starts over. A short race remains just before the rename, so session-warden's own
/// editors of one file must share a [`Lock`](crate::Lock).
pub fn update(
    path: &Path,
    mut edit: impl FnMut(Option<&[u8]>) -> Result<Option<Vec<u8>>>,
) -> Result<bool> {
    for _ in 0..5 {
        let before = read(path)?;
        let Some(after) = edit(before.as_deref())?.filter(|after| Some(after) != before.as_ref())
        else {
            return Ok(false);
        };
        let mut staged = Staged::for_path(path)?;
        let written = staged.write_all(&after).and_then(|()| staged.file.as_file().sync_all());
        written.map_err(|error| Error::io("write", path, &error))?;
        if read(path)? == before {
            return staged.put_in_place().map(|()| true);
        }
    }
    Err(Error::new(ErrorKind::Unavailable, "another program keeps changing it").at(path))
}

/// Atomically replaces one of session-warden's own files, without syncing it to disk. A power cut
/// may leave the file empty.
pub fn publish(path: &Path, content: &[u8]) -> Result<()> {
    let folder = folder_of(path);
    let failed = |error| Error::io("write", path, &error);
    let create = || NamedTempFile::with_prefix_in(STAGING_PREFIX, folder).map_err(failed);
    let file = create().or_else(|_| create_folder(folder).and_then(|()| create()))?;
    file.as_file().write_all(content).map_err(failed)?;
    // The files are exchanged if possible, because ext4 flushes a file to disk when it is renamed
    // over another, but not when the two are exchanged.
    match renameat_with(CWD, file.path(), CWD, path, RenameFlags::EXCHANGE) {
        Ok(()) => Ok(()),
        Err(_) => file.persist(path).map(drop).map_err(|error| failed(error.error)),
    }
}

/// Appends `lines` to a file in one write, so that the lines of several writers do not interleave.
pub fn append(path: &Path, lines: &str) -> Result<()> {
    let failed = |error| Error::io("write", path, &error);
    let open = || File::options().create(true).append(true).mode(0o600).open(path).map_err(failed);
    let mut file = open().or_else(|_| create_folder(folder_of(path)).and_then(|()| open()))?;
    file.write_all(lines.as_bytes()).map_err(failed)
}

/// Creates the empty, private file `path`, and returns whether this call created it. If several
/// callers race, only one gets `true`. If the file cannot be created, none does.
pub fn claim(path: &Path) -> bool {
    let create = || File::options().write(true).create_new(true).mode(0o600).open(path);
    !path.exists() && create_folder(folder_of(path)).is_ok() && create().is_ok()
}

/// Copies `path`, if there is such a file, to its name with `.<ending>` added. Returns the path of
/// the copy.
pub fn back_up(path: &Path, ending: &str) -> Result<Option<PathBuf>> {
    let copy = path.with_added_extension(ending);
    // The copy is private, because a config file can hold tokens.
    read(path)?.map(|content| write_with_mode(&copy, &content, 0o600).map(|()| copy)).transpose()
}

/// Like [`back_up`], but adds the current time to the copy's name, and never overwrites an earlier
/// copy.
pub fn back_up_anew(path: &Path, ending: &str) -> Result<Option<PathBuf>> {
    let dated = format!("{ending}-{}", Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    let mut names = std::iter::once(dated.clone()).chain((2..).map(|n| format!("{dated}-{n}")));
    let free = names.find(|name| !path.with_added_extension(name).exists());
    back_up(path, &free.unwrap_or_default())
}

/// The copies of `path` that [`back_up`] or [`back_up_anew`] made with one of these `endings`.
pub fn backups_of(path: &Path, endings: &[&str]) -> Vec<PathBuf> {
    let is_backup = |other: &PathBuf| {
        let mut starts = endings.iter().map(|ending| path.with_added_extension(ending));
        starts.any(|start| other.to_string_lossy().starts_with(&*start.to_string_lossy()))
    };
    list(folder_of(path)).unwrap_or_default().into_iter().filter(is_backup).collect()
}

/// Sets the modification time of `path` to now, for a program that watches the file. The content is
/// not changed.
pub fn touch(path: &Path) -> Result<()> {
    let touched = File::open(path).and_then(|file| file.set_modified(std::time::SystemTime::now()));
    touched.map_err(|error| Error::io("touch", path, &error))
}

/// Deletes the file at `path`. Returns whether there was one.
pub fn remove(path: &Path) -> Result<bool> {
    let removed = none_if_not_found(fs::remove_file(path));
    removed.map(|done| done.is_some()).map_err(|error| Error::io("delete", path, &error))
}

/// Deletes the file at `path`, or the folder with all that is in it.
pub fn remove_all(path: &Path) -> Result<()> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    none_if_not_found(removed).map(drop).map_err(|error| Error::io("delete", path, &error))
}

/// Makes git ignore everything in `folder`, by writing a `.gitignore` there. Returns that file's
/// path, or `None` if it already existed.
pub fn keep_out_of_git(folder: &Path, dry_run: bool) -> Result<Option<PathBuf>> {
    let missing = Some(folder.join(".gitignore")).filter(|path| !path.exists());
    missing.iter().filter(|_| !dry_run).try_for_each(|path| write(path, b"*\n").map(drop))?;
    Ok(missing)
}

/// Removes all permissions that the group and other users have on `path`, if it exists.
pub fn close_to_others(path: &Path) -> Result<()> {
    let closed = fs::metadata(path).and_then(|found| match found.mode() & 0o077 {
        0 => Ok(()),
        _ => fs::set_permissions(path, fs::Permissions::from_mode(found.mode() & 0o700)),
    });
    none_if_not_found(closed).map(drop).map_err(|error| Error::io("protect", path, &error))
}

/// Creates `folder` and its parents. Only the current user can access the folders that are created.
pub fn create_folder(folder: &Path) -> Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.map_err(|error| Error::io("create", folder, &error))
}

/// Creates `folder` if necessary, and makes it accessible only to the current user.
pub fn make_private(folder: &Path) -> Result<()> {
    create_folder(folder)?;
    let closed = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
    closed.map_err(|error| Error::io("protect", folder, &error))
}

/// A temporary file that atomically replaces its target when it is committed.
///
/// It gets the old file's mode and owner, and is private if there was no old file. If the path is a
/// symlink, the link's target is replaced.
#[derive(Debug)]
pub struct Staged {
    file: NamedTempFile,
    target: PathBuf,
    /// The name by which the user knows the file, for errors.
    path: PathBuf,
}

impl Staged {
    /// Starts a temporary file that will replace `path`.
    pub fn for_path(path: &Path) -> Result<Self> {
        Self::for_target(follow_links(path), path)
    }

    fn for_target(target: PathBuf, path: &Path) -> Result<Self> {
        let folder = folder_of(&target);
        create_folder(folder)?;
        let failed = |error| Error::io("write", path, &error);
        let file = NamedTempFile::with_prefix_in(STAGING_PREFIX, folder).map_err(failed)?;
        if let Some(old) = none_if_not_found(fs::symlink_metadata(&target)).map_err(failed)? {
            if old.permissions().readonly() {
                let error = Error::new(ErrorKind::Refused, "it is marked read-only").at(path);
                return Err(error.remedy("Make it writable if it should be kept up to date"));
            }
            // A failure is ignored: only root can change a file's owner, and only root is expected
            // to replace another user's file.
            let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
            file.as_file().set_permissions(old.permissions()).map_err(failed)?;
        }
        Ok(Self { file, target, path: path.to_owned() })
    }

    /// Syncs the content to disk, and renames the temporary file over its target.
    pub fn commit(self) -> Result<()> {
        self.file.as_file().sync_all().map_err(|error| Error::io("write", &self.path, &error))?;
        self.put_in_place()
    }

    fn commit_with(mut self, content: &[u8], mode: u32) -> Result<()> {
        let marked = self.file.as_file().set_permissions(fs::Permissions::from_mode(mode));
        let written = marked.and_then(|()| self.write_all(content));
        written.map_err(|error| Error::io("write", &self.path, &error))?;
        self.commit()
    }

    fn put_in_place(self) -> Result<()> {
        let failed = |error| Error::io("write", &self.path, &error);
        self.file.persist(&self.target).map_err(|error| failed(error.error))?;
        File::open(folder_of(&self.target)).and_then(|folder| folder.sync_all()).map_err(failed)
    }
}

impl Write for Staged {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_file().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Follows `path` through its symlinks. Unlike `canonicalize`, this also follows a link whose
/// target does not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    let next = |link: &PathBuf| fs::read_link(link).ok().map(|to| folder_of(link).join(to));
    std::iter::successors(Some(path.to_owned()), next).take(40).last().unwrap_or_default()
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn none_if_not_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Serialises `value` as JSON, for a file that [`read_json`] reads. The result is empty if JSON
/// cannot represent the value.
pub fn to_json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn mode_and_symlink_survive_a_write() {
        let folder = tempfile::tempdir().unwrap();
        let real = folder.path().join("real");
        let link = folder.path().join("link");
        symlink("real", &link).unwrap();
        write(&link, b"one").unwrap();
        assert_eq!(fs::metadata(&real).unwrap().mode() & 0o777, 0o600);
        fs::set_permissions(&real, fs::Permissions::from_mode(0o664)).unwrap();
        write(&link, b"two").unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read(&real).unwrap(), b"two");
        assert_eq!(fs::metadata(&real).unwrap().mode() & 0o777, 0o664);
        assert_eq!(list(folder.path()).unwrap(), [link, real]);
    }

    #[test]
    fn an_error_names_the_link_and_not_its_target() {
        let folder = tempfile::tempdir().unwrap();
        let link = folder.path().join("link");
        fs::create_dir(folder.path().join("target")).unwrap();
        symlink("target", &link).unwrap();
        let error = write_with_mode(&link, b"one", 0o700).unwrap_err().to_string();
        assert!(error.contains(link.to_str().unwrap()), "{error}");
    }

    #[test]
    fn what_the_owner_wrote_during_an_edit_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        fs::write(&path, "a").unwrap();
        update(&path, |old| {
            if old == Some(b"a") {
                fs::write(&path, "ab").unwrap();
            }
            Ok(Some([old.unwrap(), b"!"].concat()))
        })
        .unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"ab!");
    }

    #[test]
    fn a_dotenv_file_loses_its_quotes_and_comments() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(".env");
        fs::write(&path, "# A=0\r\nexport B='1 # x' # y\r\nC=a#b # note\nD=\"#ops\"").unwrap();
        assert_eq!(
            dotenv(&path),
            [("B", "1 # x"), ("C", "a#b"), ("D", "#ops")].into_iter().collect()
        );
    }

    #[test]
    fn a_read_only_file_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        fs::write(&path, "mine").unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o444)).unwrap();
        assert_eq!(write(&path, b"ours").unwrap_err().kind(), ErrorKind::Refused);
        assert_eq!(fs::read(&path).unwrap(), b"mine");
    }
}
