//! Finds a saved handoff, and offers it to another session or resumes from it.

use std::path::Path;

use warden_core::time::{between, roughly};
use warden_core::{Error, ErrorKind, Result};
use warden_memory::{Ending, Handoff};

use super::{Changes, FULL_READ, Place, QUICK_READ, SavedHandoff};
use crate::Guard;
use crate::record::{Record, file};

/// The size budget of a handoff that a hook passes on. The runtime may show only a preview of
/// output beyond 10,000 UTF-16 units.
const BUDGET: usize = 8000;
/// The most UTF-16 units in a digest. A longer digest is rendered again with a smaller budget.
const MOST_UNITS: usize = 9500;

/// A handoff to resume from, with the changes to the work tree since it was saved.
pub struct Resumption {
    /// The handoff, updated to its session's last event.
    pub saved: SavedHandoff,
    /// What has changed in the work tree since the handoff was saved.
    pub changes: Changes,
    /// The other sessions with a handoff in this place. Closed sessions come before open ones, then
    /// a person's before a script's, then the newest first.
    pub others: Vec<String>,
}

impl Resumption {
    /// The text for the resuming session: the handoff's digest, followed by what has changed since.
    pub fn text(&self) -> String {
        let mut lines = self.changes.lines();
        let rest = if lines.is_empty() { "; nothing else differs either" } else { "" };
        lines.push(format!("Files that are as they were: {}{rest}", self.changes.unchanged));
        let lines: String = lines.iter().map(|line| format!("- {line}\n")).collect();
        format!("{}\n## Since this handoff\n{lines}", digest(&self.saved.handoff))
    }
}

/// Renders `handoff`, shortened to the size that a hook can pass on.
pub fn digest(handoff: &Handoff) -> String {
    let text = handoff.render(BUDGET);
    if text.encode_utf16().count() > MOST_UNITS { handoff.render(MOST_UNITS / 2) } else { text }
}

impl Guard {
    /// Updates `saved` with the rest of its session's transcript, because a session that was killed
    /// ran no final hook. The state of the files stays as it was saved.
    pub(crate) fn up_to_date(&self, mut saved: SavedHandoff, is_quick: bool) -> SavedHandoff {
        let record = self.record(&saved.session);
        let state =
            self.transcript_state(&record, None, if is_quick { QUICK_READ } else { FULL_READ });
        let is_here = state.place.as_ref().is_some_and(|own| own.key() == saved.place.key());
        if is_here && !state.is_outdated() {
            let is_caller = self.own_session() == Some(&record.id);
            let ending = state.ending().filter(|_| !is_caller).unwrap_or(Ending::Finished);
            let fresh = self.compose(&record, &state, &saved.place, ending);
            let old = std::mem::replace(&mut saved.handoff, fresh);
            saved.handoff.workspace = old.workspace;
            saved.handoff.full_text_at = old.full_text_at;
        }
        saved
    }

    /// The last handoff of `session`, wherever it worked.
    pub(crate) fn saved_by(&self, session: &str) -> Option<SavedHandoff> {
        let state: super::TranscriptState = self.record(session).load(file::TRANSCRIPT_STATE)?;
        self.saved_in(&state.place?, session)
    }

    /// Loads the handoff of `session` or, without one, the best handoff to resume from in `folder`.
    /// It prefers the handoff of a closed session, and takes the calling session's own last.
    pub fn resumption(&self, session: Option<&str>, folder: &Path) -> Result<Resumption> {
        let place = self.place_of(folder);
        let open = self.sessions.open();
        let mut ids: Vec<_> = self.recent_in(&place).into_iter().map(|own| own.session).collect();
        let is_open = |id: &str| open.iter().any(|open| open.id == id);
        ids.sort_by_key(|id| (self.own_session() == Some(id), is_open(id)));
        let wanted = session.map_or(ids.clone(), |id| vec![id.to_owned()]);
        let mut fitting = wanted.iter().filter_map(|id| self.saved_in(&place, id));
        let fresh =
            |saved| Some(self.up_to_date(saved, false)).filter(|saved| !saved.handoff.is_empty());
        let found = fitting.find_map(fresh).or_else(|| fresh(self.saved_by(session?)?));
        let saved = found.ok_or_else(|| self.no_handoff_error(&place))?;
        let changes = self.changes_since(&saved.place, &saved.workspace, &place);
        let others =
            ids.into_iter().filter(|id| *id != saved.session && self.own_session() != Some(id));
        Ok(Resumption { others: others.collect(), saved, changes })
    }

    /// Makes `session` the continuation of `saved`: it inherits the open work and the goal.
    pub fn carry_on(&self, session: &str, saved: &SavedHandoff) -> Result<()> {
        if session == saved.session {
            return Ok(());
        }
        let record = self.record(session);
        record.save(file::CARRIED, &saved.handoff)?;
        record.save(file::FOLLOWS, &saved.session)?;
        record.mark(file::OWES_GOAL, !record.has(file::GOAL))?;
        self.is_first_offer(saved);
        Ok(())
    }

    fn no_handoff_error(&self, place: &Place) -> Error {
        let name = self.kind.install_name;
        Error::new(ErrorKind::NotFound, format!("there is no handoff for {place}")).remedy(format!("`session-warden install {name}` has one written at each turn, and `seal` writes one now"))
    }

    /// Records that `saved` has been offered to a session, and returns whether this is the first
    /// time.
    fn is_first_offer(&self, saved: &SavedHandoff) -> bool {
        self.record(&saved.session).once(&format!("offered {:?}", saved.handoff.last_at))
    }

    /// A line that offers the session `to` a handoff: `before`, which is its predecessor's, or else
    /// the latest of a closed session in `place`. Each handoff is offered only once.
    pub(crate) fn offer(
        &self,
        to: &Record,
        place: &Place,
        before: Option<SavedHandoff>,
    ) -> Option<String> {
        let latest = || {
            let open = self.sessions.open();
            let is_over = |id: &str| id != to.id && open.iter().all(|open| open.id != id);
            let recent = self.recent_in(place);
            let over = recent.iter().filter(|own| !own.is_scripted && is_over(&own.session));
            over.take(3)
                .filter_map(|own| self.saved_in(place, &own.session))
                .map(|saved| self.up_to_date(saved, true))
                .find(|saved| !saved.handoff.is_empty())
        };
        let saved = before.filter(|saved| !saved.handoff.is_empty()).or_else(latest)?;
        self.is_first_offer(&saved).then_some(())?;
        let step = saved.handoff.next_step().map(|step| warden_core::text::one_line(step, 80));
        Some(format!(
            "session-warden: a handoff from {} ago is saved here{}{}. To take that work up: {} resume",
            roughly(between(saved.at, self.now)),
            if saved.handoff.cut_off.is_some() { ", of a turn that was cut off" } else { "" },
            step.map(|step| format!(" (next: {step})")).unwrap_or_default(),
            self.program(),
        ))
    }
}
