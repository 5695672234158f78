//! The handoffs of a person's sessions. Each session has a file of its own in each place that it
//! has worked in, so two on one branch overwrite nothing.

mod commands;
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

pub use place::{GIT_DEADLINE, Place, folder_name};
pub use resuming::{Resumption, digest};
pub use transcript_state::TranscriptState;
pub use workspace::{Changes, listed};

/// How long a hook that a person waits for reads a transcript.
pub const QUICK_READ: Duration = Duration::from_millis(1500);
/// How long one reads whose handoff is about to be used.
pub const FULL_READ: Duration = Duration::from_secs(12);

/// A handoff as it was filed.
#[derive(Clone, Serialize, Deserialize)]
pub struct SavedHandoff {
    /// Its session.
    pub session: String,
    /// When it was last refreshed.
    pub at: Timestamp,
    /// The handoff, which names the file that holds its text.
    pub handoff: Handoff,
    pub(crate) seal: Option<Seal>,
    pub(crate) place: Place,
    pub(crate) workspace: Workspace,
    is_scripted: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Seal {
    pub at: Timestamp,
    pub why: String,
    pub checkpoint: Option<Checkpoint>,
    /// Why there is no checkpoint of this seal, though there should be.
    pub fault: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Note {
    text: String,
    pub at: Timestamp,
}

/// What a refresh is for.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// A turn has begun or ended.
    Turn,
    /// A seal for this reason, which is synced to the disk.
    Seal(&'a str),
    /// A seal with a git checkpoint.
    Checkpoint(&'a str),
}

impl SavedHandoff {
    /// The name of its last git checkpoint.
    pub fn checkpoint(&self) -> Option<&str> {
        Some(&self.seal.as_ref()?.checkpoint.as_ref()?.name)
    }

    /// The uncommitted files and folders that its last git checkpoint lacks.
    pub fn left_out(&self) -> &[String] {
        let checkpoint = self.seal.as_ref().and_then(|seal| seal.checkpoint.as_ref());
        checkpoint.map_or(&[], |checkpoint| &checkpoint.left_out)
    }

    /// Why its last seal has no checkpoint, though it should.
    pub fn fault(&self) -> Option<&str> {
        self.seal.as_ref()?.fault.as_deref()
    }
}

impl Guard {
    /// A session's story up to now. `transcript` is where that is, if the caller knows.
    pub(crate) fn transcript_state(
        &self,
        record: &Record,
        transcript: Option<&Path>,
        patience: Duration,
    ) -> TranscriptState {
        let mut state: TranscriptState = record.load(file::TRANSCRIPT_STATE).unwrap_or_default();
        let sought = || self.sessions.find_transcript(&record.id);
        // A hook of the first prompt names a transcript that is not there yet.
        let named = transcript.map(PathBuf::from).or(state.transcript.clone());
        let is_expected = transcript.is_some()
            && state.transcript.as_deref().is_none_or(|known| Some(known) == transcript);
        let found =
            named.clone().filter(|path| is_expected || path.is_file()).or_else(sought).or(named);
        found.into_iter().for_each(|path| state.follow(path));
        state.catch_up(&*self.sessions, patience);
        state
    }

    /// The handoff that a session in `place` would leave with this `state`, less its workspace.
    pub(crate) fn compose(
        &self,
        record: &Record,
        state: &TranscriptState,
        place: &Place,
        ending: Ending,
    ) -> Handoff {
        let summary_of = |record: &Record| record.load::<Summary>(file::SUMMARY);
        let mut carried: Option<Handoff> = record.load(file::CARRIED);
        // The summary of a broken session comes after the next one has begun.
        let late = record.load(file::FOLLOWS).and_then(|id: String| summary_of(&self.record(&id)));
        carried.iter_mut().zip(&late).for_each(|(carried, summary)| carried.compose(summary));

        let observed = &state.contents.observed;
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
        let program = self.program();
        handoff.how_to_close = Some(format!("run `{program} note --done ID`"));
        handoff.how_to_recall =
            Some(format!("call the MCP tool `recall` or run `{program} recall --as-agent WORDS`"));
        handoff
    }

    fn path_in(&self, place: &Place, session: &str, ending: &str) -> PathBuf {
        self.path("handoffs").join(place.key()).join(format!("{}.{ending}", unique_name(session)))
    }

    /// Files `handoff`, with the state of the files in `place` as it is now.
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

    /// Files a session's handoff on a command's behalf, where the session works or else in `folder`.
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
        let place = self.place_between(known, if is_caller { folder } else { known });
        // The session that runs the command is in the middle of a turn, and has not been cut off.
        let ending = state.ending().filter(|_| !is_caller).unwrap_or(Ending::Finished);
        let handoff = self.compose(record, &state, &place, ending);
        self.save_handoff(record, state, place, handoff, purpose)
    }

    /// The handoff of a session that has filed one before, up to now. With `seals`, it is sealed.
    pub fn handoff_of(&self, session: &str, seals: bool) -> Option<Handoff> {
        let record = self.record(session);
        let saved = self.saved_by(session)?;
        let seal =
            || self.refresh(&record, None, &saved.place.root, Purpose::Checkpoint("rotation")).ok();
        Some(seals.then(seal).flatten().unwrap_or_else(|| self.up_to_date(saved, false)).handoff)
    }

    /// Keeps a model's `summary` of a session for its handoffs, if it has any.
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
    /// How the last turn was cut off, if it has not ended.
    pub fn ending(&self) -> Option<Ending> {
        self.contents.observed.unfinished().map(Ending::Blocked)
    }
}
