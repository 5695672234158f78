use std::fs::{File, TryLockError};
use std::path::Path;

use warden_core::{Error, Result};

/// An exclusive file lock, which is released when it is dropped or its process dies.
///
/// The lock file is never deleted, because two processes could then lock different files with the
/// same name.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// Takes the lock at `path`, or returns `None` if someone holds it.
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(Error::io("lock", path, &error)),
        }
    }

    /// Waits for the lock at `path`. Use this only for a lock that is always held briefly.
    pub fn take(path: &Path) -> Result<Self> {
        let file = open(path)?;
        file.lock().map_err(|error| Error::io("lock", path, &error))?;
        Ok(Self(file))
    }

    /// Waits for a lock on `folder` itself, which is created if necessary. This leaves no lock file
    /// behind.
    pub fn take_folder(folder: &Path) -> Result<Self> {
        crate::files::create_folder(folder)?;
        let locked = File::open(folder).and_then(|file| file.lock().map(|()| Self(file)));
        locked.map_err(|error| Error::io("lock", folder, &error))
    }
}

impl Drop for Lock {
    /// Unlocks explicitly. Closing the file is not enough, because a child process that is just
    /// being started holds the file open too.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn open(path: &Path) -> Result<File> {
    crate::files::create_folder(crate::files::folder_of(path))?;
    let file = File::options().create(true).append(true).open(path);
    file.map_err(|error| Error::io("open", path, &error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_has_one_holder_at_a_time() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("locks/one");
        let held = Lock::take(&path).unwrap();
        assert!(Lock::try_take(&path).unwrap().is_none());
        drop(held);
        assert!(Lock::try_take(&path).unwrap().is_some());
    }
}
