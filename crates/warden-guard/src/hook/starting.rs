//! Handles the start and the end of a session, and compaction.

use std::path::PathBuf;

use warden_core::time::{between, roughly};
use warden_core::{Consent, HookReply, OpenSession, Result, SessionSource};
use warden_host::files;
use warden_memory::Ending;

use super::{Hook, add_context};
use crate::handoff::{FULL_READ, Purpose, QUICK_READ, digest};
use crate::record::{Start, file};
use crate::statusline::subagents;

impl Hook<'_> {
    /// The file that holds the id of the latest session of the runtime's process. A session that
    /// starts after a `/clear` is not told its predecessor's id, but it runs in the same process.
    pub(super) fn link(&self) -> PathBuf {
        let pid = self.guard.sessions.calling_process();
        self.guard.process_file(pid.unwrap_or(&self.project().to_string_lossy()))
    }

    pub(super) fn session_start(&self, source: SessionSource) -> Result<Option<HookReply>> {
        let guard = self.guard;
        let before = files::read_text(&self.link()).ok().flatten();
        let before = before.filter(|id| source == SessionSource::Cleared && *id != self.record.id);
        let before = before.map(|id| guard.replaced_by(&self.record, id.clone()).unwrap_or(id));
        files::publish(&self.link(), self.record.id.as_bytes())?;
        self.record.publish(file::START, &Start::at(guard.now))?;
        subagents::keep_only(&self.record, &[])?;
        if before.as_ref().is_some_and(|id| guard.is_kept(id)) {
            guard.keep(&self.record.id, true)?;
        }

        let armed = before
            .as_ref()
            .and_then(|id| files::read_text(&guard.record(id).path(file::ARMED)).ok()?);
        let is_due =
            |id: &&String| guard.sessions.hands_over_at_clear() && self.can_only_follow(id);
        let armed = armed.or_else(|| before.as_ref().filter(is_due).map(|_| String::new()));
        let saved = before.as_ref().and_then(|id| guard.saved_by(id));
        let saved = saved.map(|saved| guard.up_to_date(saved, armed.is_none()));
        let given = armed.and_then(|text| match text.is_empty() {
            true => saved
                .as_ref()
                .filter(|saved| !saved.handoff.is_empty())
                .map(|saved| digest(&saved.handoff)),
            false => Some(text),
        });
        if let Some(text) = given {
            // The new session gets the handoff even if recording the continuation fails.
            let _ = saved.map(|saved| guard.carry_on(&self.record.id, &saved));
            let _ = before.map(|id| guard.hand_over(&id, None));
            let notice = "session-warden: this session has the last one's handoff.";
            return Ok(Some(HookReply::Show {
                to_model: Some(text),
                to_person: Some(notice.into()),
            }));
        } else if self.call.is_scripted {
            return Ok(None);
        }

        let is_offered = guard.settings.offer_handoffs && source != SessionSource::Resumed;
        let offer = is_offered.then(|| guard.offer(&self.record, &self.place(), saved)).flatten();
        let to_model = offer.as_ref().map(|offer| {
            format!("{offer} (run it only if the person asks to go on with earlier work)")
        });
        let said: Vec<_> = offer.into_iter().chain(self.load_warning()).collect();

        // Prune here too, because nothing else cleans up for a person who does not run the daemon.
        let _ = guard.once_a_day("pruned").then(|| guard.prune_records());
        Ok((!said.is_empty())
            .then(|| HookReply::Show { to_model, to_person: Some(said.join("\n")) }))
    }

    /// Whether `before` is the only session that this one can have replaced, because no other is open
    /// in its folder. A session stays open for a while after it was itself replaced.
    fn can_only_follow(&self, before: &str) -> bool {
        let replaced = self.guard.predecessors(before);
        let is_another = |open: &OpenSession| {
            open.folder == self.project()
                && ![before, &self.record.id].contains(&&*open.id)
                && !replaced.contains(&open.id)
        };
        !self.guard.sessions.open().iter().any(is_another)
    }

    /// A warning that too many sessions are open, or that one has been open for too long. It is
    /// given at most once a day.
    fn load_warning(&self) -> Option<String> {
        let guard = self.guard;
        let settings = &self.guard.settings;
        (!guard.sessions.is_only_observed()).then_some(())?;
        let mut others = guard.sessions.open();
        others.retain(|other| other.id != self.record.id);
        let age = |other: &OpenSession| {
            let own =
                guard.record(&other.id).load(file::START).map(|start: Start| start.age(guard.now));
            own.or(other.started_at.map(|at| between(at, guard.now)))
        };
        let count = others.len() as u64 + 1;
        let many = (1..count)
            .contains(&settings.most_sessions)
            .then(|| format!("{count} sessions are open"));
        let oldest = others.iter().filter_map(|other| Some((age(other)?, &other.folder))).max();
        let old = oldest
            .filter(|(age, _)| {
                !settings.longest_session.is_zero() && *age > settings.longest_session
            })
            .map(|(age, folder)| {
                format!("one in {} has been open for {}", folder.display(), roughly(age))
            });
        let found: Vec<_> = many.into_iter().chain(old).collect();
        (!found.is_empty() && guard.once_a_day("warned")).then(|| {
            let found = warden_core::text::one_line(&found.join(", and "), 400);
            format!("session-warden: {found}. `session-warden status` lists them, and /reboot starts afresh without losing the work.")
        })
    }

    pub(super) fn before_compaction(&self) -> Result<()> {
        self.save_handoff(self.transcript_state(FULL_READ), None, Purpose::Checkpoint("compaction"))
            .map(drop)
    }

    /// Gives the session its handoff after a compaction. This needs no write, so it also works on a
    /// full disk.
    pub(super) fn after_compaction(&self) -> Option<HookReply> {
        let state = self.transcript_state(FULL_READ);
        let place = state.place.clone().unwrap_or_else(|| self.place());
        let mut handoff = self.guard.compose(&self.record, &state, &place, Ending::Finished);
        if let Some(sealed) = self.guard.saved_by(&self.record.id).map(|saved| saved.handoff) {
            handoff.workspace = sealed.workspace;
            handoff.full_text_at = sealed.full_text_at;
        }
        handoff.notice = Some("Your context has just been compacted.".into());
        handoff.forget_compaction();
        (!handoff.is_empty()).then(|| add_context(digest(&handoff)))
    }

    /// Seals the handoff when the session ends. It makes no git checkpoint, because the person is
    /// waiting to exit.
    pub(super) fn session_end(&self, is_cleared: bool) -> Result<()> {
        match is_cleared {
            true => files::publish(&self.link(), self.record.id.as_bytes())?,
            false => drop(files::remove(&self.link())?),
        }
        let state = self.transcript_state(QUICK_READ);
        // Without a terminal, the hook for a failed turn seldom gets to finish, so a rate limit is
        // recorded here too.
        self.record_rate_limit(&state)?;
        if state.contents.vitals.prompts == 0 && !self.record.has(file::TRANSCRIPT_STATE) {
            return Ok(());
        }
        let ending = state.ending();
        self.save_handoff(state, ending, Purpose::Seal("the end of the session")).map(drop)
    }
}
