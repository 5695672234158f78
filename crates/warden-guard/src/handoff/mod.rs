//! The handoffs of a person's sessions. Each session has its own file for each place that it has
//! worked in, so two sessions on one branch do not overwrite each other's handoff.

mod choosing;
mod commands;
mod continuing;
mod place;
mod recent;
mod resuming;
mod rules;
mod transcript_state;
mod workspace;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::text::unique_name;
use warden_core::{Result, Timestamp};
use warden_host::files;
use warden_memory::{Ending, Handoff, Summary};
use workspace::Workspace;

use crate::Guard;
use crate::checkpoints::Checkpoint;
use crate::record::{Record, file};

pub use choosing::{Choice, choose, limit_hit_by};
pub use place::{GIT_DEADLINE, Place, folder_name};
pub use resuming::{Resumption, digest};
pub use transcript_state::TranscriptState;
pub use workspace::{Changes, listed};

/// The time limit for reading a transcript in a hook that a person is waiting for.
pub const QUICK_READ: Duration = Duration::from_millis(1500);
/// The time limit for reading a transcript when its handoff is about to be used.
pub const FULL_READ: Duration = Duration::from_secs(12);

/// A handoff as it is stored on disk, with the state of the work tree when it was saved.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedHandoff {
    /// The id of the session that saved the handoff.
    pub session: String,
    /// When the handoff was last refreshed.
    pub at: Timestamp,
    /// The handoff itself. Its `full_text_at` is the path of the file with its full text.
    pub handoff: Handoff,
    pub(crate) seal: Option<Seal>,
    pub(crate) place: Place,
    pub(crate) workspace: Workspace,
    pub(crate) is_scripted: bool,
}

/// When and why a session's handoff was last sealed, and the session's latest git checkpoint.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seal {
    pub at: Timestamp,
    pub why: String,
    pub checkpoint: Option<Checkpoint>,
    /// The error, if this seal tried to make a git checkpoint and failed.
    pub fault: Option<String>,
}

/// A next action or a goal that was written down with `note`.
#[derive(Serialize, Deserialize)]
pub struct Note {
    text: String,
    pub at: Timestamp,
}

/// Why a handoff is being saved. This decides whether it is sealed, and whether a git checkpoint is
/// made.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// A turn has begun or ended.
    Turn,
    /// A seal, for the given reason. The handoff is synced to disk.
    Seal(&'a str),
    /// A seal, for the given reason, that also makes a git checkpoint.
    Checkpoint(&'a str),
}

impl SavedHandoff {
    /// The name of the session's last git checkpoint.
    pub fn checkpoint(&self) -> Option<&str> {
        Some(&self.seal.as_ref()?.checkpoint.as_ref()?.name)
    }

    /// The uncommitted files and folders that the session's last git checkpoint left out.
    pub fn left_out(&self) -> &[String] {
        let checkpoint = self.seal.as_ref().and_then(|seal| seal.checkpoint.as_ref());
        checkpoint.map_or(&[], |checkpoint| &checkpoint.left_out)
    }

    /// The error, if the last seal tried to make a git checkpoint and failed.
    pub fn fault(&self) -> Option<&str> {
        self.seal.as_ref()?.fault.as_deref()
    }
}

impl Guard {
    /// Loads the session's transcript state, and reads what is new in its transcripts for at most
    /// `patience`. `transcript` is the path of the main transcript, if the caller knows it.
    pub(crate) fn transcript_state(
        &self,
        record: &Record,
        transcript: Option<&Path>,
        patience: Duration,
    ) -> TranscriptState {
        let mut state: TranscriptState = record.load(file::TRANSCRIPT_STATE).unwrap_or_default();
        let sought = || self.sessions.find_transcript(&record.id);
        // At the first prompt, the hook's input names a transcript that does not exist yet. That
        // path is accepted without searching for another.
        let current = || self.sessions.is_only_observed().then(sought)?;
        let named = transcript.map(PathBuf::from).or_else(current).or(state.transcript.clone());
        let is_expected = transcript.is_some()
            && state.transcript.as_deref().is_none_or(|known| Some(known) == transcript);
        let found = named
            .clone()
            .filter(|path| is_expected || transcript_state::is_there(path))
            .or_else(sought)
            .or(named);
        found.into_iter().for_each(|path| state.follow(path));
        state.catch_up(&*self.sessions, patience);
        state
    }

    /// Builds the handoff of a session in `place` from its transcript `state`, its notes and what
    /// it inherited. The lines about the workspace are left for the caller to add.
    pub(crate) fn compose(
        &self,
        record: &Record,
        state: &TranscriptState,
        place: &Place,
        ending: Ending,
    ) -> Handoff {
        let summary_of = |record: &Record| record.load::<Summary>(file::SUMMARY);
        let observed = &state.contents.observed;
        let handed_on = || self.handed_on(observed.continues()?);
        let mut carried: Option<Handoff> = record.load(file::CARRIED).or_else(handed_on);
        // A broken session is summarized only after its successor has started, so the inherited
        // handoff may lack that summary.
        let late = record.load(file::FOLLOWS).and_then(|id: String| summary_of(&self.record(&id)));
        carried.iter_mut().zip(&late).for_each(|(carried, summary)| carried.compose(summary));

        let mut handoff = Handoff::build(observed, carried.as_ref(), ending);
        summary_of(record).iter().for_each(|summary| handoff.compose(summary));
        self.pins_of(place).apply_to(&mut handoff);
        let done: Vec<String> = record.load(file::DONE).unwrap_or_default();
        handoff.items.retain(|item| !done.contains(&item.id));
        let next = record.load(file::NEXT).map(|Note { text, at }| {
            match observed.last_request() > Some(at) {
                true => format!("{text} (noted before the latest request, so it may be done)"),
                false => text,
            }
        });
        handoff.next = next.or(handoff.next);
        handoff.goal = record.load(file::GOAL).map(|note: Note| note.text).or(handoff.goal);
        self.add_commands(&mut handoff);
        handoff
    }

    /// Tells the reader of `handoff`, a session of this runtime, which of our commands it can use.
    pub(crate) fn add_commands(&self, handoff: &mut Handoff) {
        let program = self.program();
        let recall = format!("run `{program} recall --as-agent WORDS`");
        (handoff.how_to_close, handoff.how_to_recall) = match self.sessions.is_only_observed() {
            true => (None, Some(recall)),
            false => (
                Some(format!("run `{program} note --done ID`")),
                Some(format!("call the MCP tool `recall` or {recall}")),
            ),
        };
    }

    fn path_in(&self, place: &Place, session: &str, ending: &str) -> PathBuf {
        self.path("handoffs").join(place.key()).join(format!("{}.{ending}", unique_name(session)))
    }

    /// Saves `handoff` together with the current state of the files in `place`. Depending on
    /// `purpose`, it also seals the handoff and makes a git checkpoint.
    pub(crate) fn save_handoff(
        &self,
        record: &Record,
        mut state: TranscriptState,
        place: Place,
        mut handoff: Handoff,
        purpose: Purpose<'_>,
    ) -> Result<SavedHandoff> {
        let [data, text] = ["json", "md"].map(|ending| self.path_in(&place, &record.id, ending));
        let known =
            files::read_json(&data).map(|saved: SavedHandoff| saved.workspace).unwrap_or_default();
        let (workspace, uncommitted) = self.survey(&place, state.contents.observed.files(), &known);
        let mut seal: Option<Seal> = record.load(file::SEAL);
        if let Purpose::Seal(why) | Purpose::Checkpoint(why) = purpose {
            let mut checkpoint = seal.and_then(|seal| seal.checkpoint);
            let mut fault = None;
            let is_wanted =
                self.settings.git_checkpoints && matches!(purpose, Purpose::Checkpoint(_));
            if is_wanted && place.repository.is_some() {
                match self.checkpoint(&record.id, &place, uncommitted, checkpoint.as_ref()) {
                    Ok(made) => checkpoint = Some(made),
                    Err(error) => fault = Some(error.to_string()),
                }
            }
            seal = Some(Seal { at: self.now, why: why.into(), checkpoint, fault });
            record.save(file::SEAL, &seal)?;
        }
        handoff.workspace = workspace.lines(&place);
        let checkpoint = seal.as_ref().and_then(|seal| seal.checkpoint.as_ref());
        handoff.workspace.extend(checkpoint.into_iter().flat_map(Checkpoint::lines));
        handoff.full_text_at = Some(text.clone());
        self.note_predecessor(record, &state)?;
        state.place = Some(place.clone());
        record.publish(file::TRANSCRIPT_STATE, &state)?;

        let saved = SavedHandoff {
            session: record.id.clone(),
            at: self.now,
            handoff,
            seal,
            place,
            workspace,
            is_scripted: state.is_scripted,
        };
        for (path, content) in
            [(text, saved.handoff.render_full().into_bytes()), (data, files::to_json(&saved))]
        {
            match purpose {
                Purpose::Turn => files::publish(&path, &content),
                _ => files::write(&path, &content).map(drop),
            }?;
        }
        self.note_recent(&saved).map(|()| saved)
    }

    /// Rebuilds and saves a session's handoff for a caller other than a hook. It is saved under the
    /// place where the session works, or under `folder` if that place is unknown.
    pub(crate) fn refresh(
        &self,
        record: &Record,
        transcript: Option<&Path>,
        folder: &Path,
        purpose: Purpose<'_>,
    ) -> Result<SavedHandoff> {
        let state = self.transcript_state(record, transcript, FULL_READ);
        let is_caller = self.own_session() == Some(&record.id);
        let known = state.place.as_ref().map_or(folder, |own| &own.root);
        let place = self.place_of_session(known, if is_caller { folder } else { known });
        let handoff = self.compose(record, &state, &place, self.ending_of(record, &state));
        self.save_handoff(record, state, place, handoff, purpose)
    }

    /// The up-to-date handoff of `session`, or `None` if the session has never saved one. If
    /// `seals` is set, the handoff is also sealed.
    pub fn handoff_of(&self, session: &str, seals: bool) -> Option<Handoff> {
        let record = self.record(session);
        let saved = self.saved_by(session)?;
        let seal =
            || self.refresh(&record, None, &saved.place.root, Purpose::Checkpoint("rotation")).ok();
        Some(seals.then(seal).flatten().unwrap_or_else(|| self.up_to_date(saved, false)).handoff)
    }

    /// Stores a model's `summary` of `session` for use in its handoffs. It does nothing for a
    /// session that has no handoffs.
    pub fn keep_summary(&self, session: &str, summary: &Summary) -> Result<()> {
        let record = self.record(session);
        if record.has(file::TRANSCRIPT_STATE) {
            record.save(file::SUMMARY, summary)
        } else {
            Ok(())
        }
    }
}

impl TranscriptState {
    /// How the last turn was cut off, or `None` if it finished.
    pub fn ending(&self) -> Option<Ending> {
        self.contents.observed.unfinished().map(Ending::Blocked)
    }
}
