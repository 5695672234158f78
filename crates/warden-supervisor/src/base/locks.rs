//! Named locks. Where there is a folder to keep them in, they are file locks that other processes
//! see. Otherwise they apply only within this process.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use warden_core::text::unique_name;
use warden_core::{Error, ErrorKind, Result, Runtime};
use warden_host::{Lock, within};

use super::Base;
use super::chat::Chat;

/// How long a person's command waits for a chat that the daemon is busy with.
const LOCK_WAIT: Duration = Duration::from_secs(30);

/// The names of the in-process locks that are currently held.
#[derive(Default)]
pub struct LocalLocks {
    held: Mutex<HashSet<PathBuf>>,
    freed: Condvar,
}

/// Identifies a lock, which may or may not be held.
pub enum NamedLock {
    File(PathBuf),
    Local(Arc<LocalLocks>, PathBuf),
}

/// A held lock, which is released when this is dropped.
pub struct LockGuard {
    lock: NamedLock,
    _file: Option<Lock>,
}

impl NamedLock {
    pub fn try_take(self) -> Result<Option<LockGuard>> {
        let taken = match &self {
            Self::File(path) => Lock::try_take(path)?.map(Some),
            Self::Local(locks, name) => locked(&locks.held).insert(name.clone()).then_some(None),
        };
        Ok(taken.map(|_file| LockGuard { lock: self, _file }))
    }

    /// Blocks until the lock is free, and takes it. Use this only for locks that are always held
    /// briefly.
    pub fn take(self) -> Result<LockGuard> {
        let _file = match &self {
            Self::File(path) => Some(Lock::take(path)?),
            Self::Local(locks, name) => {
                drop(
                    locks.freed.wait_while(locked(&locks.held), |held| !held.insert(name.clone())),
                );
                None
            }
        };
        Ok(LockGuard { lock: self, _file })
    }
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        if let NamedLock::Local(locks, name) = &self.lock {
            locked(&locks.held).remove(name);
            locks.freed.notify_all();
        }
    }
}

impl Base {
    /// Takes the lock that is needed to change `chat`. Returns `None` if another task or process
    /// holds it.
    pub fn try_lock_chat(&self, chat: &Chat) -> Result<Option<LockGuard>> {
        let name = unique_name(&format!("{} {}", chat.key().channel, chat.key().agent));
        self.runtime_lock(&*chat.runtime, &name).try_take()
    }

    /// Takes the lock on `chat`, and fails if it does not become free within `LOCK_WAIT`.
    pub async fn lock_chat_soon(&self, chat: &Chat) -> Result<LockGuard> {
        let taken =
            || Error::new(ErrorKind::Unavailable, "another session-warden is working on this chat");
        within(LOCK_WAIT, || self.try_lock_chat(chat))
            .await?
            .ok_or_else(|| taken().remedy("Try again"))
    }

    /// The lock called `name`, which is shared by all that use this supervisor's state folder.
    pub fn lock(&self, name: impl Into<PathBuf>) -> NamedLock {
        match self.path("locks") {
            Some(folder) => NamedLock::File(folder.join(name.into())),
            None => NamedLock::Local(self.locks.clone(), name.into()),
        }
    }

    /// The lock called `name` for `runtime`. If the runtime has a lock folder, the lock is kept
    /// there, so that every warden of that runtime shares it.
    pub fn runtime_lock(&self, runtime: &dyn Runtime, name: &str) -> NamedLock {
        match runtime.lock_folder() {
            Some(folder) => NamedLock::File(folder.join(name)),
            None => self.lock(PathBuf::from(unique_name(runtime.id().as_str())).join(name)),
        }
    }

    /// Takes the lock that is needed to make passes over `runtime`. Returns `None` if another
    /// warden holds it.
    pub fn lock_home(&self, runtime: &Arc<dyn Runtime>) -> Result<Option<LockGuard>> {
        self.runtime_lock(&**runtime, "supervisor").try_take()
    }
}

/// Locks `mutex`, even if a thread panicked while it held it.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
