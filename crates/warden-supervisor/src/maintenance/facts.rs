//! Saves what a chat has done to the daily notes, before it is lost from a context that is filling
//! up.

use std::path::PathBuf;

use warden_core::Result;
use warden_core::policy::Level;

use super::Maintenance;
use crate::base::store::ActionKind;
use crate::base::{Chat, ChatRecord, PassContext, Record};
use crate::judge::ChatReport;
use crate::notes::DailyNotes;

impl Maintenance {
    fn daily_folder(&self, chat: &Chat, report: &ChatReport) -> Option<PathBuf> {
        let settings = self.base.settings();
        if report.state.personal {
            let folder = settings.personal_daily_folder.clone()?;
            let is_anothers = settings
                .personal_daily_kind
                .as_ref()
                .is_some_and(|kind| kind != chat.id.runtime.kind());
            return if is_anothers { self.base.folder_of(&chat.id) } else { Some(folder) };
        }
        let own = || chat.runtime.memory()?.daily_folder(&chat.key().agent);
        settings.daily_folder.clone().or_else(own)
    }

    /// Whether the chat's facts should be saved: its context has reached a higher level, or has
    /// been compacted, since they were last saved.
    pub(super) fn has_facts_to_save(
        &self,
        chat: &Chat,
        report: &ChatReport,
        chat_record: Option<&ChatRecord>,
        pass: &PassContext,
    ) -> bool {
        let (level, compactions) =
            chat_record.map(|chat_record| chat_record.facts_saved_at).unwrap_or_default();
        self.base.settings().save_facts
            && report.level > Level::Green
            && (report.level > level || report.compactions > compactions)
            && !report.state.one_shot
            && !self.base.is_dormant(chat, &report.state, pass)
            && self.daily_folder(chat, report).is_some()
    }

    /// Adds the facts from the chat's live handoff to the daily notes, and records that in the
    /// history. Blocks the thread.
    pub(super) fn save_facts(
        &self,
        chat: &Chat,
        report: &ChatReport,
        chat_record: &mut ChatRecord,
    ) -> Result<()> {
        let Some(notes) = self.daily_folder(chat, report) else { return Ok(()) };
        let settings = self.base.settings();
        let now = self.base.now();
        let key = chat.key();
        let is_private = settings.daily_folder.is_none()
            && (report.state.personal || !chat.layout()?.shares_daily_notes);
        // If the facts of a person's own session go to a shared folder, they leave out quotations
        // from the conversation.
        let (folder, with_words) = match settings.share_handoffs || is_private {
            true => (Some(notes), true),
            false if report.state.personal => (Some(notes), false),
            false => (self.base.folder_of(&chat.id), true),
        };
        let used =
            report.fill.percent.map(|percent| format!("{percent}% used, ")).unwrap_or_default();
        let standing = format!("{}: {used}compactions: {}", report.level, report.compactions);
        let mut facts = vec![format!("The context of {} {} is {standing}", key.agent, key.channel)];
        facts.extend(self.handoffs.live(chat, &report.state)?.facts(with_words));
        let notes = folder.map(|folder| DailyNotes::new(folder, self.base.time_zone().clone()));
        let saved = notes.map(|notes| notes.add(&facts, now)).transpose()?;

        chat_record.facts_saved_at =
            (report.level.max(chat_record.facts_saved_at.0), report.compactions);
        let place = saved.map(|(file, _)| format!("; saved in {}", file.display()));
        let evidence = standing + &place.unwrap_or_default();
        self.base.store().commit(|changes| {
            changes.record(&Record::new(
                now,
                Some(&chat.id),
                ActionKind::Note,
                "context",
                &evidence,
            ))?;
            changes.set_chat_record(&chat.id, chat_record)
        })
    }
}
