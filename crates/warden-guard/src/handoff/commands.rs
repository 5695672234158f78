//! The `note` and `seal` commands, and finding the session that a command applies to.

use std::path::{Path, PathBuf};

use warden_core::text::{one_line, safe_name};
use warden_core::{Error, ErrorKind, Result, SessionFilter};
use warden_extract::redact;
use warden_host::files;

use super::{Note, Place, Purpose, SavedHandoff};
use crate::Guard;
use crate::record::{Record, file};

/// The prefix of a placeholder session's id. Notes that are written in a place with no session are
/// saved under that id.
const PLACEHOLDER_PREFIX: &str = "notes";

impl Guard {
    /// The id of the session whose tool call started this process, if any.
    pub fn own_session(&self) -> Option<&str> {
        self.env.get(self.sessions.session_variable())
    }

    /// The session that a command run in `folder` applies to: the calling session, or else the last
    /// one that worked there.
    pub fn session_at(&self, folder: &Path) -> Option<String> {
        let saved =
            || self.recent_in(&self.place_of(folder)).into_iter().next().map(|own| own.session);
        let without_handoff = || self.sessions.latest_in(folder);
        self.own_session().map(str::to_owned).or_else(saved).or_else(without_handoff)
    }

    /// Like `session_at`, but `None` if all that `folder` has is notes that no session has made.
    pub fn real_session_at(&self, folder: &Path) -> Option<String> {
        self.session_at(folder).filter(|id| *id != placeholder_session(&self.place_of(folder)))
    }

    fn record_at(&self, session: Option<&str>, folder: &Path) -> Record {
        let id = session.map(str::to_owned).or_else(|| self.session_at(folder));
        self.record(&id.unwrap_or_else(|| placeholder_session(&self.place_of(folder))))
    }

    /// Records the `next` action and the `goal`, and closes the open items whose ids are in `done`.
    /// An empty text deletes the earlier note.
    pub fn note(
        &self,
        session: Option<&str>,
        folder: &Path,
        next: Option<&str>,
        goal: Option<&str>,
        done: &[String],
    ) -> Result<SavedHandoff> {
        let record = self.record_at(session, folder);
        if !done.is_empty() {
            self.close(&record, folder, done)?;
        }
        for (name, text) in [(file::NEXT, next), (file::GOAL, goal)] {
            match text.map(|text| one_line(&redact(text), 2000)) {
                None => {}
                Some(text) if text.is_empty() => record.mark(name, false)?,
                Some(text) => record.save(name, &Note { text, at: self.now })?,
            }
        }
        if record.has(file::GOAL) {
            record.mark(file::OWES_GOAL, false)?;
        }
        self.refresh(&record, None, folder, Purpose::Turn)
    }

    fn close(&self, record: &Record, folder: &Path, ids: &[String]) -> Result<()> {
        let items = self.refresh(record, None, folder, Purpose::Turn)?.handoff.items;
        let mut done: Vec<String> = record.load(file::DONE).unwrap_or_default();
        for id in ids.iter().map(|id| id.trim_matches(['[', ']']).to_owned()) {
            if !done.contains(&id) && !items.iter().any(|item| item.id == id && !item.is_rule()) {
                return Err(Error::new(
                    ErrorKind::NotFound,
                    format!("the handoff has no open item {id}"),
                ));
            }
            done.push(id);
        }
        record.save(file::DONE, &done)
    }

    /// Moves the notes that were written in `place` before any session worked there to the session
    /// of `record`. A note that this session already has is not replaced.
    pub(crate) fn adopt_notes(&self, record: &Record, place: &Place) -> Result<()> {
        let orphan = self.record(&placeholder_session(place));
        for name in [file::NEXT, file::GOAL] {
            if let Some(note) = orphan.load::<Note>(name).filter(|_| !record.has(name)) {
                record.save(name, &note).and_then(|()| orphan.mark(name, false))?;
                for ending in ["json", "md"] {
                    files::remove(&self.path_in(place, &orphan.id, ending))?;
                }
            }
        }
        Ok(())
    }

    /// Seals a session's handoff, and arranges for the session that follows a `/clear` to receive
    /// it.
    pub fn seal(&self, session: Option<&str>, folder: &Path, why: &str) -> Result<SavedHandoff> {
        let record = self.record_at(session, folder);
        let saved = self.refresh(&record, None, folder, Purpose::Checkpoint(&redact(why)))?;
        record.mark(file::ARMED, true).map(|()| saved)
    }

    /// Expands `prefix` to the full id of a session. It fails if no session matches,
    /// or if the prefix is ambiguous.
    pub fn session_named(&self, prefix: &str) -> Result<String> {
        // A handoff's file name begins with its session's id, so only the matching files need to be
        // read.
        let start = safe_name(prefix).chars().take(80).collect::<String>();
        let is_named = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&start))
        };
        let paths = files::walk(&self.path("handoffs"), 1).into_iter().filter(is_named);
        let saved = paths
            .filter_map(|path| files::read_json(&path))
            .map(|saved: SavedHandoff| saved.session);
        let mut ids: Vec<_> =
            saved.chain(self.sessions.open().into_iter().map(|open| open.id)).collect();
        ids.retain(|id| id.starts_with(prefix));
        if ids.is_empty() {
            let unhooked = self.sessions.latest(SessionFilter::IdPrefix(prefix), 2).sessions;
            ids.extend(unhooked.into_iter().map(|state| state.mark.generation));
        }
        ids.sort();
        ids.dedup();
        let fault = |kind, cause| Err(Error::new(kind, format!("{cause} starts with {prefix}")));
        match &ids[..] {
            [first, rest @ ..] if rest.is_empty() || first == prefix => Ok(first.clone()),
            [] => fault(ErrorKind::NotFound, "no session"),
            _ => fault(ErrorKind::Invalid, "more than one session"),
        }
    }
}

fn placeholder_session(place: &Place) -> String {
    format!("{PLACEHOLDER_PREFIX}-{}", place.key())
}
