//! Chooses between a rotation and the runtime's own compaction, for a chat whose only problem is
//! its size.
//!
//! A compaction keeps a model's summary. To be as good, a handoff must hold either a summary or
//! everything that people said.

use warden_core::Result;
use warden_core::policy::{Finding, Gate};

use super::{Outcome, Rotator};
use crate::base::Chat;
use crate::handoffs::session_label;
use crate::judge::{ChatReport, can_compact_instead};
use crate::summarizer::Summarised;

impl Rotator {
    /// Asks for the summary up front if the rotation depends on it, which is when the runtime could
    /// compact the chat instead and the handoff has no room for everything that people said.
    /// Returns `None` otherwise.
    pub(super) async fn summary_if_needed(
        &self,
        chat: &Chat,
        report: &ChatReport,
        finding: &Finding,
    ) -> Result<Option<Summarised>> {
        if !can_compact_instead(report, finding) {
            return Ok(None);
        }
        let state = report.state.clone();
        let material = chat.off_thread(self, move |this, chat| {
            let reading = this.reader.read(chat, &state)?;
            let handoff = this.handoffs.build_from(chat, &state, &reading)?;
            let is_needed = !this.handoffs.has_room_for_all_words(chat, &handoff)?;
            Result::Ok(is_needed.then_some((handoff, reading.sources)))
        });
        let Some((handoff, sources)) = material.await? else { return Ok(None) };
        Ok(Some(
            self.summarizer
                .summarise(chat, &session_label(&report.state), &handoff, &sources)
                .await,
        ))
    }

    pub(super) fn leave_to_compaction(&self, chat: &Chat) -> Result<Outcome> {
        let mut chat_record = self.base.store().chat_record(&chat.id)?.unwrap_or_default();
        chat_record.summary_failed_at = Some(self.base.now());
        self.base.store().commit(|changes| changes.set_chat_record(&chat.id, &chat_record))?;
        tracing::info!("ROTATE skipped {chat}: {}", Gate::LeftToCompaction);
        Ok(Outcome::Held(Gate::LeftToCompaction))
    }
}
