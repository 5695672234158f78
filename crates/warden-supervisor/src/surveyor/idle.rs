//! Lets surveys skip a runtime in which nothing has changed and nothing is due.

use std::sync::Arc;
use std::time::Duration;

use warden_core::policy::{Gate, Verdict};
use warden_core::time::after;
use warden_core::{Result, RuntimeId, Timestamp};

use super::Surveyor;
use super::census::Census;
use super::survey::Survey;
use crate::base::{Chat, PassContext, locked};
use crate::judge::ChatReport;

/// The longest that an idle runtime is skipped. A runtime's change stamp does not show that a
/// process has died, so every runtime is read at least this often.
const LONGEST_IDLE: Duration = Duration::from_secs(600);

/// A runtime that surveys skip until `until`, as long as its change stamp stays the same.
#[derive(Clone)]
pub struct IdleRuntime {
    stamp: u64,
    since: Timestamp,
    pub until: Timestamp,
    pub census: Arc<Census>,
}

impl Surveyor {
    /// The cached entry for `runtime` if it can still be skipped: it was found idle, its `stamp` is
    /// unchanged, the entry has not expired, and no rotation is open.
    pub(super) fn idle_runtime(
        &self,
        runtime: &RuntimeId,
        stamp: Option<u64>,
    ) -> Result<Option<IdleRuntime>> {
        let idle = locked(&self.idle).get(runtime).cloned();
        let now = self.base.now();
        let idle = idle
            .filter(|idle| Some(idle.stamp) == stamp && (idle.since..idle.until).contains(&now));
        // Another process may have begun a rotation since the runtime was found idle.
        let is_rotating = idle.is_some() && !self.base.store().open_rotations()?.is_empty();
        Ok(idle.filter(|_| !is_rotating))
    }

    /// Remembers a runtime as idle if `survey` found nothing in it to act on or keep watching.
    /// Otherwise the runtime stops counting as idle.
    pub fn note_idle_runtimes(
        &self,
        survey: &Survey,
        needs_maintenance: impl Fn(&Chat, &ChatReport, &PassContext) -> bool,
    ) -> Result<()> {
        let mut later = self.base.pass_context()?;
        let since = std::mem::replace(&mut later.now, after(self.base.now(), LONGEST_IDLE));
        for (runtime, stamp, census) in &survey.stamps {
            let chats = survey.chats.iter().filter(|chat| chat.runtime == *runtime);
            let is_quiet = |report: &ChatReport| {
                let waits = matches!(
                    report.decision.verdict,
                    Verdict::Leave
                        | Verdict::Alert(_)
                        | Verdict::Hold(
                            Gate::BackOff
                                | Gate::Cooldown
                                | Gate::Grace
                                | Gate::Busy
                                | Gate::Background
                                | Gate::Undone
                                | Gate::NoRoute
                                | Gate::LeftToCompaction,
                            _
                        )
                );
                let chat = self.base.chat(runtime, &report.state.key);
                waits
                    && report.subagents.is_empty()
                    && chat.is_ok_and(|chat| !needs_maintenance(&chat, report, &later))
            };
            let until = chats
                .clone()
                .filter_map(|chat| chat.decision.look_again)
                .fold(later.now, Timestamp::min);
            let idle = IdleRuntime { stamp: *stamp, since, until, census: census.clone() };
            let mut all_idle = locked(&self.idle);
            match chats.clone().all(is_quiet) {
                true => all_idle.insert(runtime.clone(), idle),
                false => all_idle.remove(runtime),
            };
        }
        Ok(())
    }
}
