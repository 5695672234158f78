//! Hands a session's work to the new session that `continue` starts.
//!
//! The handoff is the new session's first prompt, so no hook is needed. The prompt ends with a tag
//! that names our copy of the handoff, by which the new session's own handoff carries it on.

use std::path::{Path, PathBuf};

use warden_core::text::{printable, safe_name, unique_name};
use warden_core::{Error, ErrorKind, Prompt, Result};
use warden_host::files;
use warden_memory::Handoff;

use crate::handoff::{QUICK_READ, TranscriptState};
use crate::record::{Record, file};
use crate::{Guard, Resumption};

/// The size budget of the handoff, in characters. At four bytes each, the prompt still fits into
/// the 128 KiB that Linux allows for one argument.
const BUDGET: usize = 24_000;
/// The most sessions that are followed back from one session to its predecessors.
const LONGEST_CHAIN: usize = 100;

/// The runtime's install name, the session and the time that the `name` of a handoff consists of.
fn parts_of(name: &str) -> Option<[&str; 3]> {
    name.split(' ').collect::<Vec<_>>().try_into().ok()
}

impl Guard {
    /// The file that holds the handoff with this `name`, which may be of any runtime.
    fn file_of_handed_on(&self, name: &str) -> Option<PathBuf> {
        let [runtime, session, second] = parts_of(name)?;
        let record =
            self.state.join(safe_name(runtime)).join("sessions").join(unique_name(session));
        Some(record.join(file::HANDED_ON).join(format!("{}.json", safe_name(second))))
    }

    /// The handoff with this `name`, which `continue` gave to a session.
    pub fn handed_on(&self, name: &str) -> Option<Handoff> {
        files::read_json(&self.file_of_handed_on(name)?)
    }

    /// Records which session `continue` started the session of `record` from, if it did.
    pub(super) fn note_predecessor(&self, record: &Record, state: &TranscriptState) -> Result<()> {
        match state.contents.observed.continues().and_then(parts_of) {
            Some([_, before, _]) if !record.has(file::FOLLOWS) => {
                record.save(file::FOLLOWS, &before)
            }
            _ => Ok(()),
        }
    }

    /// The sessions of any runtime whose work `session` carries on, the latest first.
    pub fn predecessors(&self, session: &str) -> Vec<String> {
        let record = self.record(session);
        let from_transcript = || {
            let state = self.transcript_state(&record, None, QUICK_READ);
            let [_, before, _] = parts_of(state.contents.observed.continues()?)?;
            Some(before.to_owned())
        };
        let runtimes = files::list(&self.state).unwrap_or_default();
        let before = |id: &String| {
            let file = Path::new("sessions").join(unique_name(id)).join(file::FOLLOWS);
            runtimes.iter().find_map(|runtime| files::read_json(&runtime.join(&file)))
        };
        let first = record.load(file::FOLLOWS).or_else(from_transcript);
        std::iter::successors(first, before).take(LONGEST_CHAIN).collect()
    }
}

impl Resumption {
    /// The first prompt of a session of `target` that is to carry on this work. Unless this is a
    /// dry run, the handoff is stored for that session's own handoffs.
    pub fn first_prompt(&self, target: &Guard, dry_run: bool) -> Result<String> {
        let guard = &self.guard;
        let session = &self.saved.session;
        let name = format!("{} {session} {}", guard.kind.install_name, guard.now.as_second());
        let unusable =
            || Error::new(ErrorKind::Invalid, format!("{session:?} is not a session id"));
        let path = guard.file_of_handed_on(&name).ok_or_else(unusable)?;
        let mut handoff = self.saved.handoff.clone();
        target.add_commands(&mut handoff);
        // A stored full text may lack the last turn, because no hook runs at some limits.
        handoff.full_text_at = (!dry_run).then(|| path.with_extension("md"));
        if !dry_run {
            let record = guard.record(session);
            files::write(&path, &files::to_json(&handoff))?;
            files::write(&path.with_extension("md"), handoff.render_full().as_bytes())?;
            guard.note_predecessor(&record, &guard.transcript_state(&record, None, QUICK_READ))?;
            // The new session has this handoff, so the hooks must not give or offer it again.
            record.mark(file::ARMED, false)?;
            guard.is_first_offer(&self.saved);
        }
        let text = format!(
            "You are taking over from the {} session whose handoff follows. Check the files where you \
             are unsure, repeat no step that has already taken effect, and carry on where it \
             stopped. If nothing is open, say so and wait.\n\n{}{}",
            guard.kind.name,
            handoff.render(BUDGET),
            self.changes_text(),
        );
        Ok(Prompt::tagged(&printable(&text), &format!("{}{name}", Prompt::CONTINUE)))
    }

    /// Returns true only the first time that it is asked about this state of the work, in any
    /// process.
    pub fn is_first_to_continue(&self) -> bool {
        self.guard
            .record(&self.saved.session)
            .once(&format!("continued {:?}", self.saved.handoff.last_at))
    }
}
