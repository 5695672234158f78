//! Caches what was read from a store for as long as its files do not change.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use warden_core::Result;
use warden_host::files::Stamper;

/// A fingerprint of a store's files, and whether they had settled: were old enough that any further
/// write would change the fingerprint.
type Stamp = (u64, bool);

pub struct Memo<T>(Mutex<HashMap<PathBuf, (Stamp, T)>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Memo<T> {
    /// Returns the cached value for `store`, or calls `read`. The result is cached only if the
    /// files were not written recently, so it is never stale.
    pub fn once_settled(&self, store: &Path, read: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        self.get(store, false, read)
    }

    /// Returns the cached value for `store`, or calls `read`. The result is cached even just after
    /// a write, and is read once more when the files have settled.
    pub fn at_once(&self, store: &Path, read: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        self.get(store, true, read)
    }

    fn get(&self, store: &Path, at_once: bool, read: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let mut stamper = Stamper::default();
        [store, &store.with_extension("sqlite-wal")].iter().for_each(|file| stamper.add_file(file));
        let stamp = (stamper.stamp(), stamper.settled().is_some());
        let known = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, value)) = known().get(store).filter(|(then, _)| *then == stamp) {
            return Ok(value.clone());
        }
        let value = read(store)?;
        if at_once || stamp.1 {
            known().insert(store.to_owned(), (stamp, value.clone()));
        }
        Ok(value)
    }
}
