//! Finds a saved handoff, and offers it to another session or resumes from it.

use std::path::Path;
use std::time::Duration;

use warden_core::time::{after, between, roughly};
use warden_core::{Error, ErrorKind, Result, SessionState};
use warden_memory::{Ending, Handoff};

use super::workspace::Workspace;
use super::{Changes, Choice, FULL_READ, Place, QUICK_READ, SavedHandoff, choose};
use crate::Guard;
use crate::handoff::TranscriptState;
use crate::record::{Record, file};

/// The size budget of a handoff that a hook passes on. The runtime may show only a preview of
/// output beyond 10,000 UTF-16 units.
const BUDGET: usize = 8000;
/// The most UTF-16 units in a digest. A longer digest is rendered again with a smaller budget.
const MOST_UNITS: usize = 9500;

/// How long after a session's last event its files and its snapshot may still have been written.
const SLACK: Duration = Duration::from_secs(2);

/// A handoff to resume from, with the changes to the work tree since it was saved.
pub struct Resumption {
    /// The guard of the session's runtime and account.
    pub guard: Guard,
    /// The session's state, if its transcript is still there.
    pub state: Option<SessionState>,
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
        digest(&self.saved.handoff) + &self.changes_text()
    }

    /// The folder that the session worked in.
    pub fn folder(&self) -> &Path {
        self.state
            .as_ref()
            .and_then(|state| state.folder.as_deref())
            .unwrap_or(&self.saved.place.root)
    }

    /// The section that says what has changed since the handoff.
    pub fn changes_text(&self) -> String {
        let mut lines = self.changes.lines();
        let summary =
            if lines.is_empty() { "Nothing has changed. Files checked" } else { "Unchanged files" };
        lines.push(format!("{summary}: {}", self.changes.unchanged));
        let lines: String = lines.iter().map(|line| format!("- {line}\n")).collect();
        format!("\n## Since this handoff\n{lines}")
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
    pub(crate) fn up_to_date(&self, saved: SavedHandoff, is_quick: bool) -> SavedHandoff {
        let patience = if is_quick { QUICK_READ } else { FULL_READ };
        let state = self.transcript_state(&self.record(&saved.session), None, patience);
        self.updated_from(saved, &state)
    }

    fn updated_from(&self, mut saved: SavedHandoff, state: &TranscriptState) -> SavedHandoff {
        let record = self.record(&saved.session);
        let is_here = state.place.as_ref().is_some_and(|own| own.key() == saved.place.key());
        if is_here && !state.is_outdated() {
            let fresh = self.compose(&record, state, &saved.place, self.ending_of(&record, state));
            let old = std::mem::replace(&mut saved.handoff, fresh);
            saved.handoff.workspace = old.workspace;
            saved.handoff.full_text_at = old.full_text_at;
        }
        saved
    }

    /// The branch on which `session` last saved a handoff.
    pub fn branch_of(&self, session: &str) -> Option<String> {
        self.saved_by(session)?.place.branch
    }

    /// The last handoff of `session`, wherever it worked.
    pub(crate) fn saved_by(&self, session: &str) -> Option<SavedHandoff> {
        let state: super::TranscriptState = self.record(session).load(file::TRANSCRIPT_STATE)?;
        self.saved_in(&state.place?, session)
    }

    /// Loads the handoff of `session` or, without one, the best of this runtime to resume from in
    /// `folder`.
    pub fn resumption(&self, session: Option<&str>, folder: &Path) -> Result<Resumption> {
        choose(std::slice::from_ref(self), session, folder, Choice::Resume, &|_| {})
    }

    /// The handoff of `session`, with what has changed in `place` since. A session that has saved no
    /// handoff gets one from its transcript, which its `state` describes. Returns `None` if the handoff
    /// would be empty.
    pub(super) fn resumption_of(
        &self,
        session: &str,
        state: Option<SessionState>,
        place: &Place,
    ) -> Option<Resumption> {
        let record = self.record(session);
        let stored = self.saved_in(place, session).or_else(|| self.saved_by(session));
        let has_snapshot = stored.is_some();
        let read = self.transcript_state(&record, None, FULL_READ);
        let mut saved = match stored {
            Some(saved) => self.updated_from(saved, &read),
            None => self.unsaved(&record, state.as_ref()?, &read)?,
        };
        (!saved.handoff.is_empty()).then_some(())?;
        let last_at = saved.handoff.last_at.unwrap_or(saved.at);
        // A hook's snapshot is taken before the runtime writes the last lines of the turn.
        let changes = if has_snapshot && last_at <= after(saved.at, SLACK) {
            self.changes_since(&saved.place, &saved.workspace, place)
        } else {
            let folder = state
                .as_ref()
                .and_then(|state| state.folder.as_deref())
                .unwrap_or(&saved.place.root);
            let in_place = |name: &String| {
                let path = folder.join(name);
                path.strip_prefix(&saved.place.root).unwrap_or(&path).to_string_lossy().into_owned()
            };
            let edited: Vec<_> = read.contents.observed.files().iter().map(in_place).collect();
            let (now, _) = self.survey(place, &edited, &saved.workspace);
            if !has_snapshot {
                saved.handoff.workspace = now.lines(place);
            }
            self.changes_after(after(last_at, SLACK), &saved.place, &now, place)
        };
        Some(Resumption { guard: self.clone(), state, saved, changes, others: Vec::new() })
    }

    /// The handoff of a session that runs no hooks, from what has been `read` of its transcript.
    fn unsaved(
        &self,
        record: &Record,
        state: &SessionState,
        read: &TranscriptState,
    ) -> Option<SavedHandoff> {
        let mut place = self.place_of(state.folder.as_deref()?);
        place.branch = place.branch.map(|now| state.branch.clone().unwrap_or(now));
        let handoff = self.compose(record, read, &place, self.ending_of(record, read));
        Some(SavedHandoff {
            session: record.id.clone(),
            at: state.updated_at,
            handoff,
            seal: None,
            place,
            workspace: Workspace::default(),
            is_scripted: state.is_scripted,
        })
    }

    /// How the last turn of the session of `record` ended. The session that runs this command has an
    /// unfinished turn, but that turn has not been cut off.
    pub(super) fn ending_of(&self, record: &Record, read: &TranscriptState) -> Ending {
        read.ending().filter(|_| self.own_session() != Some(&record.id)).unwrap_or(Ending::Finished)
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

    pub(super) fn no_handoff_error(&self, place: &Place) -> Error {
        let name = self.kind.install_name;
        Error::new(ErrorKind::NotFound, format!("there is no handoff for {place}")).remedy(format!("After `session-warden install {name}` one is saved at each turn. `session-warden seal` saves one now"))
    }

    /// Records that `saved` has been offered to a session, and returns whether this is the first
    /// time.
    pub(super) fn is_first_offer(&self, saved: &SavedHandoff) -> bool {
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
            "session-warden: a handoff from {} ago is saved here{}{}. To continue that work: {} resume",
            roughly(between(saved.at, self.now)),
            if saved.handoff.cut_off.is_some() { ", of a turn that was cut off" } else { "" },
            step.map(|step| format!(" (next: {step})")).unwrap_or_default(),
            self.program(),
        ))
    }
}
