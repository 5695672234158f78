//! Locks that other processes see where there is a folder for them, and this process's own if not.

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

#[derive(Default)]
pub struct LocalLocks {
    held: Mutex<HashSet<PathBuf>>,
    freed: Condvar,
}

/// A lock, held or not.
pub enum NamedLock {
    File(PathBuf),
    Local(Arc<LocalLocks>, PathBuf),
}

/// The lock ends when this is dropped.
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

    /// Blocks. Use it only where every holder is brief.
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
    /// The right to change this chat, unless another task or process has it.
    pub fn try_lock_chat(&self, chat: &Chat) -> Result<Option<LockGuard>> {
        let name = unique_name(&format!("{} {}", chat.key().channel, chat.key().agent));
        self.runtime_lock(&*chat.runtime, &name).try_take()
    }

    pub async fn lock_chat_soon(&self, chat: &Chat) -> Result<LockGuard> {
        let taken = || Error::new(ErrorKind::Unavailable, "another warden is working on this chat");
        within(LOCK_WAIT, || self.try_lock_chat(chat))
            .await?
            .ok_or_else(|| taken().remedy("Try again"))
    }

    /// The lock `name` of this supervisor's store.
    pub fn lock(&self, name: impl Into<PathBuf>) -> NamedLock {
        match self.path("locks") {
            Some(folder) => NamedLock::File(folder.join(name.into())),
            None => NamedLock::Local(self.locks.clone(), name.into()),
        }
    }

    /// The lock `name`, in a place that every warden of `runtime` shares if there is one.
    pub fn runtime_lock(&self, runtime: &dyn Runtime, name: &str) -> NamedLock {
        match runtime.lock_folder() {
            Some(folder) => NamedLock::File(folder.join(name)),
            None => self.lock(PathBuf::from(unique_name(runtime.id().as_str())).join(name)),
        }
    }

    /// The right to make passes over `runtime`, unless another warden has it.
    pub fn lock_home(&self, runtime: &Arc<dyn Runtime>) -> Result<Option<LockGuard>> {
        self.runtime_lock(&**runtime, "supervisor").try_take()
    }
}

/// Locks `mutex`, even if a thread panicked while it held it.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
