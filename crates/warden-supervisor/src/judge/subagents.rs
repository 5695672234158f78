//! Whether a subagent or a background command still works for a chat.

use std::time::Duration;

use warden_core::policy::{Limits, Sleep};
use warden_core::{Activity, Liveness, SessionState, Timestamp};
use warden_host::process::Identity;

use super::report::ChatReport;
use crate::base::PassContext;
use crate::reader::Worker;

/// After this long, a process with a background command's id may be another one.
const PID_TRUSTED_FOR: Duration = Duration::from_hours(24);

/// Whether a subagent or a background command works for the chat.
pub fn has_background_work(report: &ChatReport, limits: &Limits, pass: &PassContext) -> bool {
    let goes_on = |(began, pid): (Timestamp, Option<u32>)| {
        let age = Sleep::time_awake(&pass.sleeps, began, pass.now);
        match (pid, report.state.process) {
            (Some(pid), _) => age <= PID_TRUSTED_FOR && Identity::of(pid).is_some(),
            (None, Liveness::Gone) => false,
            (None, Liveness::Alive(_)) => age <= PID_TRUSTED_FOR,
            // Its end may never be recorded.
            (None, _) => age <= limits.repair_window,
        }
    };
    report.state.has_working_child
        || !report.subagents.is_empty()
        || report.vitals.background_work().any(goes_on)
}

/// A subagent that has not finished.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Subagent {
    /// The name of its transcript.
    pub id: String,
    /// The start of its task, with secrets masked.
    pub label: String,
    /// Its last prompt, reply or tool event.
    pub last_progress: Timestamp,
    /// The time since then in which the machine was awake.
    pub silence: Duration,
    /// Whether it is waiting for a tool.
    pub in_tool_call: bool,
}

impl Subagent {
    /// A subagent that was killed writes no last word, so its parent's process and time must tell.
    pub(crate) fn at_work(
        workers: &[Worker],
        parent: &SessionState,
        limits: &Limits,
        pass: &PassContext,
    ) -> Vec<Self> {
        let has_a_process = match parent.process {
            _ if parent.one_shot => parent.activity == Activity::Running,
            Liveness::Gone => false,
            Liveness::NotExpected => !parent.personal,
            _ => true,
        };
        let describe = |worker: &Worker| {
            let started = parent.turn_changed_at.filter(|_| parent.one_shot);
            let last_progress = worker.last_progress.max(started)?;
            Some(Self {
                id: worker.id.clone(),
                label: worker.label.clone().unwrap_or_else(|| worker.id.clone()),
                last_progress,
                silence: Sleep::time_awake(&pass.sleeps, last_progress, pass.now),
                in_tool_call: worker.open_calls > 0,
            })
        };
        let subagents = workers.iter().filter(|_| has_a_process).filter_map(describe);
        subagents.filter(|subagent| subagent.silence <= limits.repair_window).collect()
    }
}
