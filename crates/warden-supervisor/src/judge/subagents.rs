//! Finds out whether a subagent or a background command is still working for a chat.

use std::time::Duration;

use warden_core::policy::{Limits, Sleep};
use warden_core::{Activity, Liveness, SessionState, Timestamp};
use warden_host::process::Identity;

use super::report::ChatReport;
use crate::base::PassContext;
use crate::reader::Worker;

/// How long a background command's process id is trusted. After this time the id may belong to
/// another process.
const PID_TRUSTED_FOR: Duration = Duration::from_hours(24);

/// Whether a subagent or a background command is still working for the chat.
pub fn has_background_work(report: &ChatReport, limits: &Limits, pass: &PassContext) -> bool {
    let goes_on = |(began, pid): (Timestamp, Option<u32>)| {
        let age = Sleep::time_awake(&pass.sleeps, began, pass.now);
        match (pid, report.state.process) {
            (Some(pid), _) => age <= PID_TRUSTED_FOR && Identity::of(pid).is_some(),
            (None, Liveness::Gone) => false,
            (None, Liveness::Alive(_)) => age <= PID_TRUSTED_FOR,
            // The command's end may never be recorded, so assume that it ends with the repair
            // window.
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
    /// The name of the subagent's transcript.
    pub id: String,
    /// The start of the subagent's task prompt, with secrets masked.
    pub label: String,
    /// The time of the subagent's last prompt, reply or tool event.
    pub last_progress: Timestamp,
    /// How long the machine has been awake since `last_progress`.
    pub silence: Duration,
    /// Whether the subagent is waiting for a tool's result.
    pub in_tool_call: bool,
}

impl Subagent {
    /// Selects the `workers` that are still running. A subagent that was killed writes no final
    /// event, so this relies on whether its parent's process is alive and on how long the subagent
    /// has been silent.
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
