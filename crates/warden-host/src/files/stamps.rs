//! Computes one number that changes when any of a set of files changes.

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// How old a file's last write must be before its stamp is trusted. Modification times are coarse,
/// so a second write within this time may leave the time unchanged.
const SETTLE_TIME: Duration = Duration::from_secs(2);

/// Hashes the names, sizes and modification times of files into one number, the stamp. It lists
/// folders, but opens no file.
#[derive(Default)]
pub struct Stamper {
    hasher: DefaultHasher,
    newest: Option<SystemTime>,
}

impl Stamper {
    /// Adds a value other than a file that the stamp should depend on.
    pub fn add(&mut self, value: impl Hash) {
        value.hash(&mut self.hasher);
    }

    /// Adds the file at `path` to the stamp. A missing file adds nothing, so the stamp changes when
    /// it appears.
    pub fn add_file(&mut self, path: &Path) {
        path.metadata().iter().for_each(|file| self.add_found(path, file));
    }

    /// Adds the files in `folder`, and up to `depth` levels below it, to the stamp.
    pub fn add_folder(&mut self, folder: &Path, depth: u8) {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let followed = |found: Metadata| {
                if found.is_symlink() { entry.path().metadata() } else { Ok(found) }
            };
            match entry.metadata().and_then(followed) {
                Ok(found) if !found.is_dir() => self.add_found(entry.file_name().as_ref(), &found),
                Ok(_) if depth > 0 => self.add_folder(&entry.path(), depth - 1),
                _ => {}
            }
        }
    }

    /// Adds one file's metadata to the stamp. SQLite's `-shm` files and empty `-wal` files are
    /// skipped, because merely reading a database touches the first and can leave the second.
    fn add_found(&mut self, name: &Path, file: &Metadata) {
        let ends_in = |ending: &[u8]| name.as_os_str().as_encoded_bytes().ends_with(ending);
        if !(ends_in(b"-shm") || ends_in(b"-wal") && file.len() == 0) {
            self.add((name, file.ino(), file.len(), file.mode(), file.mtime(), file.mtime_nsec()));
            self.newest = self.newest.max(file.modified().ok());
        }
    }

    /// The stamp of everything added so far. A change to any of the files gives a different stamp,
    /// except perhaps just after an earlier write; see `settled`.
    pub fn stamp(&self) -> u64 {
        self.hasher.finish()
    }

    /// The stamp, or `None` if a file was written so recently that a further change might not alter
    /// the stamp.
    pub fn settled(&self) -> Option<u64> {
        let is_old =
            |at: SystemTime| at.elapsed().unwrap_or_else(|ahead| ahead.duration()) > SETTLE_TIME;
        self.newest.is_none_or(is_old).then(|| self.stamp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stamp_settles_and_then_moves_with_any_change_below_its_folder() {
        let folder = tempfile::tempdir().unwrap();
        let stamp = || {
            let mut stamper = Stamper::default();
            stamper.add_folder(folder.path(), 1);
            stamper.settled()
        };
        let write = |name: &str, content: &[u8], second: u64| {
            crate::files::write(&folder.path().join(name), content).unwrap();
            let file = std::fs::File::open(folder.path().join(name)).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
            stamp().unwrap()
        };
        let first = write("deep/a", b"1", 1);
        assert_eq!([write("db-shm", b"1", 2), write("db-wal", b"", 2)], [first; 2]);
        let later =
            [first, write("deep/a", b"1", 2), write("deep/a", b"22", 2), write("db-wal", b"1", 2)];
        assert_eq!(std::collections::HashSet::from(later).len(), 4);
        std::fs::write(folder.path().join("new"), "").unwrap();
        assert_eq!(stamp(), None);
    }
}
