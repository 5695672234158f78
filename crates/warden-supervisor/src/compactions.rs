//! Compactions that are under way. A transcript shows one only when it is over, and a hook tells sooner.

use std::path::{Path, PathBuf};

use warden_core::text::unique_name;
use warden_core::{Activity, Result, SessionState, Timestamp, Vitals};
use warden_host::files;

use crate::Supervisor;

/// It is among the hooks' files on the session, and is pruned with them.
fn note_of(state: &Path, session: &str) -> PathBuf {
    state.join("claude/sessions").join(unique_name(session)).join("compacting")
}

/// Notes in the folder `state` that Claude Code has begun to compact `session`.
#[doc(hidden)]
pub fn note_compaction(state: &Path, session: &str, now: Timestamp) -> Result<()> {
    files::publish(&note_of(state, session), now.to_string().as_bytes())
}

impl Supervisor {
    /// Whether a compaction began after the last sign of the chat's running turn.
    pub(crate) fn is_compacting(&self, chat: &SessionState, vitals: &Vitals) -> bool {
        let began = || {
            let session =
                chat.backend_session.as_ref().filter(|_| chat.activity == Activity::Running)?;
            files::read_text(&note_of(&self.path("")?, session)).ok()??.parse::<Timestamp>().ok()
        };
        began().is_some_and(|at| Some(at) >= vitals.last_progress)
    }
}
