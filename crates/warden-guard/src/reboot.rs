//! `/reboot` in one step: once its turn has ended, `/clear` is typed for the person.
//!
//! No hook can start a new session, and keys can only be typed once the hooks have returned. So the
//! hook starts a process of its own, which waits for that.

use warden_core::{HookReply, Result, Timestamp};
use warden_host::process;

use crate::Guard;
use crate::handoff::Note;
use crate::record::{Record, file};

impl Guard {
    /// Notes a prompt, which may be `/reboot`. Any prompt calls off the `/clear` of an earlier one.
    pub(crate) fn note_prompt(&self, record: &Record, is_reboot: bool) -> Result<()> {
        for name in [file::REBOOT_ASKED, file::CLEARING, file::UNUSED] {
            record.mark(name, false)?;
        }
        if is_reboot { record.publish(file::REBOOT_ASKED, &self.now) } else { Ok(()) }
    }

    /// Handles the end of a turn, if that was the turn of a `/reboot`. `has_tasks` says whether
    /// background tasks are still running.
    pub(crate) fn after_reboot_turn(
        &self,
        record: &Record,
        has_tasks: bool,
    ) -> Result<Option<HookReply>> {
        let Some(asked_at) = record.load::<Timestamp>(file::REBOOT_ASKED) else { return Ok(None) };
        record.mark(file::REBOOT_ASKED, false)?;
        let advice = if has_tasks {
            "Background or scheduled tasks are still running. Type /clear when you no longer need them."
        } else if record.load(file::NEXT).is_none_or(|note: Note| note.at < asked_at) {
            "The session wrote down no next step. Type /clear to continue in a fresh one all the same."
        } else if self.sessions.can_type() && Self::start_clearing(record).is_ok() {
            "We will type /clear, unless you are typing. If you send another message first, run /reboot again."
        } else {
            "Type /clear to continue in a fresh session."
        };
        let to_person = Some(format!("session-warden: the handoff is saved. {advice}"));
        Ok(Some(HookReply::Show { to_model: None, to_person }))
    }

    fn start_clearing(record: &Record) -> Result<()> {
        record.mark(file::CLEARING, true)?;
        process::start_in_background(&["finish-reboot", "--", &record.id])
    }

    /// Types `/clear` into `session`, unless the person has sent another prompt since `/reboot`.
    pub fn finish_reboot(&self, session: &str) -> Result<()> {
        let record = self.record(session);
        let typed = self.sessions.type_clear(session, &|| record.has(file::CLEARING));
        typed.or_else(|error| record.mark(file::CLEARING, false).and(Err(error)))
    }

    /// Says which session a new one, `cleared`, replaces, when the `/clear` was typed in `before`.
    ///
    /// A person who is used to two steps types `/clear` after we have. That must not lose the handoff,
    /// so the unused session in between is skipped.
    pub(crate) fn replaced_by(&self, cleared: &Record, before: String) -> Result<String> {
        let record = self.record(&before);
        if record.has(file::CLEARING) {
            record.mark(file::CLEARING, false).and(cleared.mark(file::UNUSED, true))?;
        }
        match record.load::<String>(file::FOLLOWS).filter(|_| record.has(file::UNUSED)) {
            Some(rebooted) => self.record(&rebooted).mark(file::ARMED, true).map(|()| rebooted),
            None => Ok(before),
        }
    }
}
