//! The last step: queuing what follows from a rotation.

use std::time::Duration;

use warden_core::Result;
use warden_core::policy::Reason;

use super::Rotation;
use crate::chat::{Chat, Lineage, Subject};
use crate::outbox::{Item, Wake};
use crate::survey::fact;

const FOLLOW_UP_LIFETIME: Duration = Duration::from_secs(86_400);

impl Chat {
    /// Ends the rotation. All that follows from it is queued in the same transaction.
    pub(super) async fn recover(&self, rotation: &Rotation) -> Result<()> {
        let (layout, now) = (self.off_thread(Chat::layout).await?, self.supervisor.now());
        let (handoff, occasion) = (&rotation.handoff, &rotation.occasion);
        let tag = self.id.tag("wake", &occasion.mark);
        let announces = self.supervisor.settings().announce_recoveries
            && rotation.is_broken()
            // A wake that broke must not bring on another.
            && occasion.unhelpful == 0;
        // No message will come to set a person's unattended session going again.
        let carries_on = occasion.personal && handoff.next_step().is_some();
        let wakes = !occasion.dormant
            && (handoff.needs_wake() || !layout.hooked || announces || carries_on);
        self.tell_of(rotation, wakes && handoff.needs_wake())?;
        let mut wake = Wake::carrying(self, &rotation.new_generation, &tag, handoff, &layout);
        if wakes && handoff.needs_wake() {
            wake = wake.adding(self.briefing(handoff).await.as_deref().unwrap_or_default());
        }
        if announces {
            wake = wake.announcing();
        }
        if rotation.may_have_missed {
            wake = wake.even_after_a_newer_turn();
        }
        let mut remedies = self.store().lineage(&self.id)?.unwrap_or_default().remedies;
        (remedies.last_rotation, remedies.last_remedy, remedies.in_a_row) =
            (Some(now), Some(now), occasion.unhelpful + 1);
        let looped = occasion.finding.reason == Reason::Loop;
        remedies.last_abort = looped.then_some(now).or(remedies.last_abort);
        let lineage = Lineage {
            generation: rotation.new_generation.clone(),
            remedies,
            replay: (!handoff.unanswered.is_empty()).then_some(tag),
            owes_briefing: !wakes && !layout.hooked,
            settled: Some(String::new()),
            ..Lineage::default()
        };
        self.store().commit(|changes| {
            changes.begin_generation(&self.id, &lineage, Some(handoff))?;
            changes.record(&rotation.record(now, "rotate", &occasion.finding.evidence))?;
            changes.set_fact(fact::LAST_ROTATION, &now)?;
            wakes.then(|| wake.queue(changes, &self.supervisor)).transpose()?;
            changes.queue(
                &format!("follow-up {}", rotation.id),
                &Item::FollowUp(rotation.id),
                now,
                FOLLOW_UP_LIFETIME,
            )?;
            changes.close_rotation(rotation, now)
        })
    }

    fn tell_of(&self, rotation: &Rotation, is_replayed: bool) -> Result<()> {
        let (settings, finding) = (self.supervisor.settings(), &rotation.occasion.finding);
        let (cause, is_wanted) = match finding.reason {
            // A person asked for the one, and has had an alarm about the other.
            Reason::Manual | Reason::Loop => return Ok(()),
            Reason::Failed | Reason::Zombie | Reason::Stall => {
                ("recovery", settings.notify_recoveries)
            }
            _ => ("rotation", settings.notify_rotations),
        };
        let text = format!(
            "The session was archived and replaced ({}): {}. The new one has its handoff{}. \
             Nothing needs doing; `session-warden history` has the details.",
            finding.reason.as_str(),
            finding.evidence.trim_end_matches('.'),
            if is_replayed { ", and what was left unanswered" } else { "" },
        );
        let key = format!("rotated {}", rotation.id);
        let told = is_wanted
            .then(|| self.supervisor.tell(&key, cause, Subject::Chat(&self.id), &text, None));
        told.transpose().map(drop)
    }
}
