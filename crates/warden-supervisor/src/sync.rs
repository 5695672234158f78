//! Care for a chat between rotations. The caller holds the chat's lock.

use warden_core::policy::Evidence;
use warden_core::time::between;
use warden_core::{Activity, Began, Result, SessionState, Slot, Timestamp, Vitals};
use warden_extract::redact;
use warden_memory::Ending;

use crate::ChatReport;
use crate::chat::{Chat, Lineage};
use crate::handoffs::Basis;
use crate::judge::Circumstances;
use crate::memory::session_label;
use crate::outbox::Wake;
use crate::store::Changes;

/// A runtime is settled after each of this many turns in a generation that we began.
const UNSETTLED_TURNS: u64 = 3;

/// How the last turn stands, for a handoff that is made now.
pub fn ending(state: &SessionState, vitals: &Vitals) -> Ending {
    let seen = Evidence::new(state, vitals, Timestamp::MIN);
    let overtaken = vitals.overtaken_failure().map(|(_, failure)| failure);
    let Some(failure) = seen.failure().or(overtaken) else { return Ending::Finished };
    let said = if failure.message.is_empty() {
        String::new()
    } else {
        format!(": {}", redact(&failure.message))
    };
    let how = format!("the last turn failed ({}){said}", failure.cause);
    if failure.cause.is_outside() { Ending::Blocked(how) } else { Ending::CutOff(how) }
}

/// The same for a chat whose running turn will not go on.
pub fn ending_now(state: &SessionState, vitals: &Vitals) -> Ending {
    match state.activity {
        Activity::Running => Ending::CutOff("the last turn stopped without an answer".into()),
        _ => ending(state, vitals),
    }
}

impl Chat {
    /// Whether nothing has happened in the chat since well before supervision began.
    pub fn is_dormant(&self, state: &SessionState, when: &Circumstances) -> bool {
        let window = self.limits().repair_window;
        between(state.turn_changed_at.unwrap_or(state.updated_at), when.watching_since) > window
    }

    fn sync_is_due(
        &self,
        state: &SessionState,
        lineage: Option<&Lineage>,
        when: &Circumstances,
    ) -> bool {
        let interval = self.supervisor.settings().sync_interval;
        let is_live = state.activity != Activity::Fresh
            && !state.one_shot
            && !state.personal
            && !self.is_dormant(state, when);
        let is_stale = |(at, progress): &(Timestamp, String)| {
            // A running turn works without moving its mark.
            let changed = *progress != state.mark.progress || state.activity == Activity::Running;
            changed && (when.now < *at || between(*at, when.now) >= interval)
        };
        let synced = lineage.and_then(|lineage| lineage.synced.as_ref());
        is_live
            && !interval.is_zero()
            && self.runtime.memory().is_some()
            && synced.is_none_or(is_stale)
    }

    /// Whether [`tend`](Self::tend) has anything to do.
    pub fn needs_tending(&self, report: &ChatReport, when: &Circumstances) -> bool {
        let (state, lineage) = (&report.state, report.lineage.as_ref());
        let owed = |lineage: &Lineage| {
            lineage.generation != state.mark.generation
                || (lineage.owes_briefing && state.activity == Activity::Idle)
                || is_unsettled(lineage, report)
        };
        report.readable
            && (lineage.is_some_and(owed)
                || self.sync_is_due(state, lineage, when)
                || self.has_facts_to_save(report, lineage, when))
    }

    pub async fn tend(&self) -> Result<()> {
        let report = self.judge_afresh(None).await?;
        let state = report.state.clone();
        let mut lineage = self.off_thread(move |chat| chat.follow(&state)).await?;
        if let Some(control) = self.runtime.control().filter(|_| is_unsettled(&lineage, &report)) {
            control.settle(self.key()).await?;
            lineage.settled = Some(report.state.mark.progress.clone());
            self.store().note(|changes| changes.set_lineage(&self.id, &lineage))?;
        }
        self.off_thread(move |chat| {
            if lineage.owes_briefing && report.state.activity == Activity::Idle {
                chat.queue_briefing(&report.state, &mut lineage)?;
            }
            let when = chat.supervisor.circumstances()?;
            if chat.sync_is_due(&report.state, Some(&lineage), &when) {
                lineage.synced = Some((when.now, report.state.mark.progress.clone()));
                chat.sync(&report.state)?;
                chat.store().note(|changes| changes.set_lineage(&chat.id, &lineage))?;
            }
            match chat.has_facts_to_save(&report, Some(&lineage), &when) {
                true => chat.save_facts(&report, &mut lineage),
                false => Ok(()),
            }
        })
        .await
    }

    /// Brings the lineage up to the generation of `state`, after a reset that was not ours.
    pub fn follow(&self, state: &SessionState) -> Result<Lineage> {
        let old = self.store().lineage(&self.id)?;
        if let Some(current) = old.clone().filter(|old| old.generation == state.mark.generation) {
            return Ok(current);
        }
        let layout = self.layout()?;
        let mut remedies = old.as_ref().map(|old| old.remedies.clone()).unwrap_or_default();
        remedies.last_retry = None;
        let mut lineage =
            Lineage { generation: state.mark.generation.clone(), remedies, ..Lineage::default() };
        let is_new = old.is_none();
        let handoff = match (old, state.began) {
            (None, _) => self.inherited_from_bash(&layout),
            (Some(_), Began::ByPerson) => self.keep_only_pinned_rules(&layout)?,
            (Some(old), began) => {
                let observed = self.read_ended(&old.generation, &[])?.observed;
                let (generation, session) = (old.generation.clone(), old.generation.clone());
                let basis = Basis { generation, session, ..Basis::of(state) };
                let ending = observed.unfinished().map_or(Ending::Finished, Ending::CutOff);
                let mut handoff = self.build_handoff(&basis, &observed, ending)?;
                handoff.full_text_at = self.handoff_path("");
                if began != Began::ByRuntime {
                    // A person may have asked for a clean slate. The open items are kept, but of the
                    // conversation only what the chat is still being shown.
                    let shown = self.carried(&old.generation)?.filter(|_| layout.hooked);
                    handoff.take_conversation_of(shown.unwrap_or_default());
                } else {
                    self.remember(&layout, &handoff, &old.generation)?;
                    self.publish(&layout, Slot::Current, Some(&handoff))?;
                    lineage.owes_briefing = !layout.hooked;
                    tracing::info!("HANDOFF after the runtime's own reset {self}");
                }
                Some(handoff)
            }
        };
        let begin =
            |changes: &Changes<'_>| changes.begin_generation(&self.id, &lineage, handoff.as_ref());
        // A chat that is seen for the first time would just be seen so again.
        if is_new && handoff.is_none() {
            self.store().note(begin)
        } else {
            self.store().commit(begin)
        }?;
        Ok(lineage)
    }

    fn sync(&self, state: &SessionState) -> Result<()> {
        let (mut layout, reading) = (self.layout()?, self.read(state)?);
        let mut handoff = self.handoff_from(state, &reading)?;
        // That file keeps what a session began with, and a refresh has no summary.
        layout.handoff_file = None;
        handoff.full_text_at = self.handoff_path("");
        handoff.last_at = handoff.last_at.or(Some(state.updated_at));
        self.remember(&layout, &handoff, &session_label(state))?;
        self.mirror_live(&handoff, &reading.sources)?;
        self.publish(&layout, Slot::Standby, Some(&handoff))
    }

    pub fn queue_briefing(&self, state: &SessionState, lineage: &mut Lineage) -> Result<()> {
        let (layout, carried) = (self.layout()?, self.store().carried(&self.id)?);
        let tag = self.id.tag("wake", &state.mark);
        let wakes = carried.filter(|_| !layout.hooked).map(|mut handoff| {
            // It is too late to replay anything.
            (handoff.unanswered, handoff.interrupted_work) = (Vec::new(), false);
            Wake::carrying(self, &lineage.generation, &tag, &handoff, &layout)
        });
        lineage.owes_briefing = false;
        self.store().commit(|changes| {
            Wake::queue_all(wakes.unwrap_or_default(), changes, &self.supervisor)?;
            changes.set_lineage(&self.id, lineage)
        })
    }
}

fn is_unsettled(lineage: &Lineage, report: &ChatReport) -> bool {
    lineage.settled.as_ref().is_some_and(|progress| *progress != report.state.mark.progress)
        && (1..=UNSETTLED_TURNS).contains(&report.vitals.prompts)
}
