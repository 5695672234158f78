//! The agent's own turn to write down its state, if that is turned on.

use warden_core::{Activity, Recovery, Result};

use super::Rotation;
use crate::chat::Chat;
use crate::{ChatReport, Deed};

const SAVE_STATE: &str = "This session may be about to be replaced by an empty one. Write whatever \
    you will need to carry on, and have not written down yet, to your memory files. Then reply in \
    one paragraph with where the work stands. Nobody in the chat sees this turn.";

impl Chat {
    pub(super) async fn save_state(&self, rotation: &mut Rotation) -> Result<()> {
        if !self.supervisor.settings().save_state_turn
            || rotation.is_broken()
            || rotation.occasion.dormant
        {
            return Ok(());
        }
        let before = self.look().await?;
        if before.state.mark != rotation.occasion.mark {
            return Ok(());
        }
        self.ask_to_save_state(&before).await;
        // Our own turn has moved the mark. Anyone else's must still stop the reset.
        let after = self.look().await?;
        if after.vitals.requests == before.vitals.requests
            && after.state.activity != Activity::Running
        {
            rotation.occasion.mark = after.state.mark;
        }
        Ok(())
    }

    /// Nothing depends on the turn, so its failure is only logged.
    pub async fn ask_to_save_state(&self, report: &ChatReport) {
        let settings = self.supervisor.settings();
        // After a crash the chat may have had this turn already, under an earlier mark.
        let is_wanted = settings.save_state_turn
            && !report.vitals.is_last_prompt_ours("save")
            && self.is_paused().is_ok_and(|is_paused| !is_paused)
            && !self.is_vetoed(Deed::Wake, "to save its state");
        let Some(control) = self.runtime.control().filter(|_| is_wanted) else { return };
        let mut turn = Recovery::new(SAVE_STATE, &self.id.tag("save", &report.state.mark), false);
        turn.sender.clone_from(&report.vitals.last_sender);
        if let Err(error) =
            control.silent_turn(self.key(), &turn, settings.save_state_timeout).await
        {
            tracing::warn!("SAVE-STATE turn skipped {self}: {error}");
        }
    }
}
