//! An index of the latest handoffs of each place. A place can have thousands of handoffs, so a hook
//! reads only this short list, which is a folder with a small file for each session.

use std::cmp::Reverse;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warden_core::text::unique_name;
use warden_core::{Result, Timestamp};
use warden_host::files;

use super::{Place, SavedHandoff};
use crate::Guard;

/// The most sessions in a place's list. The limit applies separately to a person's sessions and to
/// scripted ones.
const LISTED: usize = 20;

/// One session's entry in a place's list of latest handoffs.
#[derive(Serialize, Deserialize)]
pub struct Recent {
    pub session: String,
    pub is_scripted: bool,
    pub at: Timestamp,
    last_event: Option<Timestamp>,
}

impl Recent {
    fn of(saved: &SavedHandoff) -> Self {
        let session = saved.session.clone();
        let is_scripted = saved.is_scripted;
        Self { session, is_scripted, at: saved.at, last_event: saved.handoff.last_at }
    }
}

impl Guard {
    pub(crate) fn recent_path(&self, place: &Place, session: &str) -> PathBuf {
        self.path("recent").join(place.key()).join(unique_name(session))
    }

    /// Adds or updates the entry for `saved` in its place's list, and drops the oldest entries to
    /// make room.
    pub(super) fn note_recent(&self, saved: &SavedHandoff) -> Result<()> {
        let path = self.recent_path(&saved.place, &saved.session);
        if !path.exists() {
            let all = self.recent_in(&saved.place);
            let alike = all.iter().filter(|recent| recent.is_scripted == saved.is_scripted);
            for old in alike.skip(LISTED - 1) {
                files::remove(&self.recent_path(&saved.place, &old.session))?;
            }
        }
        files::publish(&path, &files::to_json(&Recent::of(saved)))
    }

    /// The latest sessions with a handoff in `place`. A person's sessions come before scripted
    /// ones, and each group is sorted newest first.
    pub(crate) fn recent_in(&self, place: &Place) -> Vec<Recent> {
        let paths = files::list(&self.path("recent").join(place.key())).unwrap_or_default();
        let mut all: Vec<Recent> = paths.iter().filter_map(|path| files::read_json(path)).collect();
        all.retain(|recent| self.path_in(place, &recent.session, "json").exists());
        if all.is_empty() {
            all = self.rebuild_list(place);
        }
        all.sort_by_key(|recent| (recent.is_scripted, Reverse((recent.at, recent.last_event))));
        all
    }

    /// Rebuilds the list of the latest handoffs in `place` from the handoff files.
    fn rebuild_list(&self, place: &Place) -> Vec<Recent> {
        let mut paths = files::list(&self.path("handoffs").join(place.key())).unwrap_or_default();
        paths.retain(|path| path.extension().is_some_and(|ending| ending == "json"));
        paths.sort_by_cached_key(|path| Reverse(files::modified(path)));
        let mut all = Vec::new();
        let mut counts = [0, 0];
        for recent in
            paths.iter().filter_map(|path| files::read_json(path)).map(|saved| Recent::of(&saved))
        {
            let count = &mut counts[usize::from(recent.is_scripted)];
            *count += 1;
            if *count <= LISTED {
                // A failed write, as on a full disk, is harmless: the list is rebuilt next time.
                let _ = files::publish(
                    &self.recent_path(place, &recent.session),
                    &files::to_json(&recent),
                );
                all.push(recent);
            }
            if counts[0] == LISTED {
                break;
            }
        }
        all
    }

    pub(crate) fn saved_in(&self, place: &Place, session: &str) -> Option<SavedHandoff> {
        files::read_json(&self.path_in(place, session, "json"))
    }
}
