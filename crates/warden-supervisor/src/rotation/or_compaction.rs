//! Choosing between a rotation and the runtime's own compaction, for a chat that has only grown large.
//!
//! A compaction keeps a model's summary. A handoff must keep as much: a summary, or all that people said.

use std::time::Duration;

use warden_core::Result;
use warden_core::policy::{Finding, Gate};
use warden_core::time::apart;

use crate::chat::Chat;
use crate::memory::session_label;
use crate::summary::Summarised;
use crate::{ChatReport, Outcome};

/// A summary that could not be made is tried again after this time.
const RETRY_AFTER: Duration = Duration::from_hours(6);

fn has_the_choice(report: &ChatReport, finding: &Finding) -> bool {
    finding.reason.is_size() && report.state.compacts_itself
}

impl Chat {
    /// Whether it is known without asking a model that a rotation would lose more. It blocks.
    pub fn is_left_to_compaction(&self, report: &ChatReport, finding: &Finding) -> bool {
        let failed_at = report.present_lineage().and_then(|lineage| lineage.summary_failed_at);
        let has_room = || self.has_room_for_all_words(&self.live_handoff(&report.state)?);
        has_the_choice(report, finding)
            && (failed_at.is_some_and(|at| apart(at, self.supervisor.now()) < RETRY_AFTER)
                || !self.may_get_a_summary() && has_room().is_ok_and(|has| !has))
    }

    /// Asks for the summary before anything else is done, if the rotation depends on it.
    pub(super) async fn summary_if_needed(
        &self,
        report: &ChatReport,
        finding: &Finding,
    ) -> Result<Option<Summarised>> {
        if !has_the_choice(report, finding) {
            return Ok(None);
        }
        let state = report.state.clone();
        let material = self.off_thread(move |chat| {
            let reading = chat.read(&state)?;
            let handoff = chat.handoff_from(&state, &reading)?;
            let is_needed = !chat.has_room_for_all_words(&handoff)?;
            Result::Ok(is_needed.then_some((handoff, reading.sources)))
        });
        let Some((handoff, sources)) = material.await? else { return Ok(None) };
        Ok(Some(self.summarise(&session_label(&report.state), &handoff, &sources).await))
    }

    pub(super) fn leave_to_compaction(&self) -> Result<Outcome> {
        let mut lineage = self.store().lineage(&self.id)?.unwrap_or_default();
        lineage.summary_failed_at = Some(self.supervisor.now());
        self.store().commit(|changes| changes.set_lineage(&self.id, &lineage))?;
        tracing::info!("ROTATE skipped {self}: {}", Gate::LeftToCompaction);
        Ok(Outcome::Held(Gate::LeftToCompaction))
    }
}
