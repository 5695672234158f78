//! The last step of a rotation, which queues its wakes and its follow-up.

use std::time::Duration;

use warden_core::policy::Reason;
use warden_core::{MemoryLayout, Result};

use super::Rotator;
use super::journal::Rotation;
use crate::alerts::texts;
use crate::base::store::{ActionKind, Lane};
use crate::base::{Chat, ChatRecord, Subject, keys};
use crate::wakes::Wake;

const FOLLOW_UP_LIFETIME: Duration = Duration::from_secs(86_400);

impl Rotator {
    /// Ends the rotation. Its wakes and its follow-up are queued in the same transaction.
    pub(super) async fn recover(&self, chat: &Chat, rotation: &Rotation) -> Result<()> {
        let layout = chat.off_thread(self, |_, chat| chat.layout()).await?;
        let now = self.base.now();
        let handoff = &rotation.handoff;
        let occasion = &rotation.occasion;
        let tag = chat.id.tag("wake", &occasion.mark);
        let announces = self.base.settings().announce_recoveries
            && rotation.is_broken()
            // Do not announce if an earlier remedy has failed, because a wake that broke the
            // session must not trigger another wake.
            && occasion.unhelpful == 0;
        // A person's unattended session needs a wake to continue, because no message will arrive to
        // start it.
        let carries_on = occasion.personal && handoff.next_step().is_some();
        let wakes = !occasion.dormant
            && (handoff.needs_wake() || !layout.hooked || announces || carries_on);
        self.notify_of_rotation(chat, rotation, wakes && handoff.needs_wake(), &layout)?;
        let mut queued = Wake::carrying(chat, &rotation.new_generation, &tag, handoff, &layout);
        if let Some(mut last) = queued.pop() {
            if wakes && handoff.needs_wake() {
                last = last.adding(
                    self.pages.briefing(chat, handoff).await.as_deref().unwrap_or_default(),
                );
            }
            queued.push(if announces { last.announcing() } else { last });
        }
        if rotation.may_have_missed || !rotation.waiting.is_empty() {
            queued = queued.into_iter().map(Wake::even_after_a_newer_turn).collect();
        }
        let mut remedies = self.base.store().chat_record(&chat.id)?.unwrap_or_default().remedies;
        remedies.last_rotation = Some(now);
        remedies.last_remedy = Some(now);
        remedies.in_a_row = occasion.unhelpful + 1;
        let looped = occasion.finding.reason == Reason::Loop;
        remedies.last_abort = looped.then_some(now).or(remedies.last_abort);
        // For an unknown error, the replay in the new session counts as its one retry.
        remedies.last_retry = occasion.unknown_error.as_ref().map(|_| now);
        let chat_record = ChatRecord {
            generation: rotation.new_generation.clone(),
            remedies,
            rotated_for: occasion.unknown_error.clone(),
            owes_briefing: !wakes && !layout.hooked,
            settled: Some(String::new()),
            ..ChatRecord::default()
        };
        self.base.store().commit(|changes| {
            changes.begin_generation(&chat.id, &chat_record, Some(handoff))?;
            changes.record(&rotation.record(
                now,
                ActionKind::Rotate,
                &occasion.finding.evidence,
            ))?;
            changes.set_value(keys::LAST_ROTATION, &now)?;
            wakes.then(|| Wake::queue_all(queued, changes, &self.base)).transpose()?;
            changes.queue(
                Lane::FollowUps,
                &format!("follow-up {}", rotation.id),
                &rotation.id,
                now,
                FOLLOW_UP_LIFETIME,
            )?;
            rotation.close(changes, now)
        })
    }

    fn notify_of_rotation(
        &self,
        chat: &Chat,
        rotation: &Rotation,
        is_replayed: bool,
        layout: &MemoryLayout,
    ) -> Result<()> {
        let settings = self.base.settings();
        let finding = &rotation.occasion.finding;
        let before = self.base.carried(chat, rotation.ended_generation())?.unwrap_or_default();
        let withholds =
            rotation.handoff.withheld.iter().any(|message| !before.withheld.contains(message));
        if withholds && finding.reason != Reason::Loop {
            let text = texts::poison_message(rotation.handoff.full_text_at.as_deref());
            return self.alerts.alert("poison", Some(&chat.id), &rotation.id.to_string(), text);
        }
        let (cause, is_wanted) = match finding.reason {
            // No notice is needed. A person asked for a manual rotation, and has already had an
            // alarm about a loop.
            Reason::Manual | Reason::Loop => return Ok(()),
            Reason::Failed | Reason::Zombie | Reason::Stall => {
                ("recovery", settings.notify_recoveries)
            }
            _ => ("rotation", settings.notify_rotations),
        };
        let text = texts::replaced(finding, is_replayed, layout.needs_setup.as_deref()).to_string();
        let key = format!("rotated {}", rotation.id);
        let told = is_wanted
            .then(|| self.alerts.notify(&key, cause, Subject::Chat(&chat.id), &text, None));
        told.transpose().map(drop)
    }
}
