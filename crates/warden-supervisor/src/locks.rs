//! Locks that other processes see where there is a folder for them, and this process's own if not.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use warden_core::text::unique_name;
use warden_core::{Result, Runtime};
use warden_host::Lock;

use crate::Supervisor;

#[derive(Default)]
pub struct LocalLocks {
    held: Mutex<HashSet<PathBuf>>,
    freed: Condvar,
}

impl LocalLocks {
    fn held(&self) -> MutexGuard<'_, HashSet<PathBuf>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A lock, held or not.
pub enum Latch {
    File(PathBuf),
    Local(Arc<LocalLocks>, PathBuf),
}

/// The lock ends when this is dropped.
pub struct Held {
    latch: Latch,
    _file: Option<Lock>,
}

impl Latch {
    pub fn try_take(self) -> Result<Option<Held>> {
        let taken = match &self {
            Self::File(path) => Lock::try_take(path)?.map(Some),
            Self::Local(locks, name) => locks.held().insert(name.clone()).then_some(None),
        };
        Ok(taken.map(|_file| Held { latch: self, _file }))
    }

    /// Blocks. Use it only where every holder is brief.
    pub fn take(self) -> Result<Held> {
        let _file = match &self {
            Self::File(path) => Some(Lock::take(path)?),
            Self::Local(locks, name) => {
                drop(locks.freed.wait_while(locks.held(), |held| !held.insert(name.clone())));
                None
            }
        };
        Ok(Held { latch: self, _file })
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        if let Latch::Local(locks, name) = &self.latch {
            locks.held().remove(name);
            locks.freed.notify_all();
        }
    }
}

impl Supervisor {
    /// The lock `name` of this supervisor's store.
    pub(crate) fn own_latch(&self, name: impl Into<PathBuf>) -> Latch {
        match self.path("locks") {
            Some(folder) => Latch::File(folder.join(name.into())),
            None => Latch::Local(self.0.locks.clone(), name.into()),
        }
    }

    /// The lock `name`, in a place that every warden of `runtime` shares if there is one.
    pub(crate) fn latch(&self, runtime: &dyn Runtime, name: &str) -> Latch {
        match runtime.lock_folder() {
            Some(folder) => Latch::File(folder.join(name)),
            None => self.own_latch(PathBuf::from(unique_name(runtime.id().as_str())).join(name)),
        }
    }
}
