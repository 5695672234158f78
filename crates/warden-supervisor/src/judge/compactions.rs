//! Checks on a runtime's own compactions: whether one is under way, and whether one would preserve
//! more than a rotation.

use std::time::Duration;

use warden_core::policy::Finding;
use warden_core::time::apart;
use warden_core::{Activity, SessionState, Vitals};

use super::Judge;
use super::report::ChatReport;
use crate::base::Chat;

/// How long a chat is left to its runtime's compaction after a summary failed, before a summary is
/// tried again.
const RETRY_AFTER: Duration = Duration::from_hours(6);

impl Judge {
    /// Whether the chat's running turn is being compacted, which is so if a compaction began after
    /// the turn's last progress.
    pub(super) fn is_compacting(&self, chat: &SessionState, vitals: &Vitals) -> bool {
        let began = || {
            let session =
                chat.backend_session.as_ref().filter(|_| chat.activity == Activity::Running)?;
            self.handoffs.hooked.as_ref()?.compaction_began(session)
        };
        began().is_some_and(|at| Some(at) >= vitals.last_progress)
    }

    /// Whether we can tell, without asking a model, that a rotation would lose more than the
    /// runtime's own compaction. That is so if a summary failed recently, or if no model can write
    /// one and the handoff cannot hold all that people said. It blocks.
    pub(super) fn is_left_to_compaction(
        &self,
        chat: &Chat,
        report: &ChatReport,
        finding: &Finding,
    ) -> bool {
        let failed_at =
            report.present_chat_record().and_then(|chat_record| chat_record.summary_failed_at);
        let has_room = || {
            self.handoffs.has_room_for_all_words(chat, &self.handoffs.live(chat, &report.state)?)
        };
        can_compact_instead(report, finding)
            && (failed_at.is_some_and(|at| apart(at, self.base.now()) < RETRY_AFTER)
                || !self.summarizer.may_get_a_summary(chat) && has_room().is_ok_and(|has| !has))
    }
}

/// Whether the runtime's own compaction is an alternative to a rotation, because the chat has only
/// grown large and its runtime compacts by itself.
pub fn can_compact_instead(report: &ChatReport, finding: &Finding) -> bool {
    finding.reason.is_size() && report.state.compacts_itself
}
