//! Watches the runtimes' folders for writes.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use notify::event::{EventKind, ModifyKind};
use notify::{RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::Notify;

/// Signals `changed` when a watched folder is written to. An event only starts a pass early, so a
/// lost one delays the pass no longer than the next timer tick.
pub struct Watcher {
    inner: Option<RecommendedWatcher>,
    folders: HashSet<PathBuf>,
    pub changed: Arc<Notify>,
}

impl Watcher {
    pub fn new() -> Self {
        let changed = Arc::new(Notify::new());
        let signal = changed.clone();
        let inner = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if event.as_ref().map_or(true, is_a_write) {
                signal.notify_one();
            }
        });
        let inner = inner.map_err(|error| {
            tracing::warn!("WATCH unavailable, so only the timer starts a scan: {error}")
        });
        Self { inner: inner.ok(), folders: HashSet::new(), changed }
    }

    pub fn watch(&mut self, folders: impl Iterator<Item = PathBuf>) {
        let Some(inner) = &mut self.inner else { return };
        self.folders.retain(|folder| folder.is_dir());
        for folder in folders {
            if !self.folders.contains(&folder)
                && inner.watch(&folder, RecursiveMode::NonRecursive).is_ok()
            {
                self.folders.insert(folder);
            }
        }
    }
}

/// Whether `event` may be a real write. Our own reading opens files and touches SQLite's shared
/// memory, and those events must not start a pass.
fn is_a_write(event: &notify::Event) -> bool {
    let is_read =
        matches!(event.kind, EventKind::Access(_) | EventKind::Modify(ModifyKind::Metadata(_)));
    event.need_rescan()
        || !is_read && !event.paths.iter().all(|path| path.to_string_lossy().ends_with("-shm"))
}
