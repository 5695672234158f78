//! Adds the handoff to a request, in a runtime that cannot add text when a session starts or has
//! been compacted.

use warden_core::{HookReply, Result, SessionSource};

use super::{Hook, add_context};
use crate::handoff::QUICK_READ;
use crate::record::file;

impl Hook<'_> {
    pub(super) fn before_request(
        &self,
        is_prompt: bool,
        keeps_text: bool,
    ) -> Result<Option<HookReply>> {
        let sessions = &self.guard.sessions;
        let transcript =
            self.call.transcript.clone().or_else(|| sessions.find_transcript(&self.record.id));
        let compactions = transcript.map_or(0, |path| sessions.compactions(&path));
        let was_compacted =
            compactions > 0 && self.record.once(&format!("compaction {compactions}"));
        let mut reply = None;
        if !self.record.has(file::START) {
            // These runtimes do not say whether a new session follows a clear.
            let is_new = self.transcript_state(QUICK_READ).contents.vitals.context.is_none();
            reply = self.session_start(if is_new {
                SessionSource::Cleared
            } else {
                SessionSource::Resumed
            })?;
        }
        if was_compacted {
            reply = self.after_compaction();
        }
        if is_prompt {
            self.prompt(None, false)?;
        }
        match reply {
            _ if keeps_text => Ok(reply),
            Some(HookReply::Show { to_model: Some(text), .. }) => {
                self.record.publish(file::SHOWN, &text).map(|()| Some(add_context(text)))
            }
            _ => Ok(self.record.load(file::SHOWN).map(add_context)),
        }
    }
}
