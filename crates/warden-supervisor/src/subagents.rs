//! Following each subagent by its own events.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warden_core::policy::{Limits, Sleep};
use warden_core::text::one_line;
use warden_core::{Activity, Event, EventKind, Liveness, SessionState, Timestamp};
use warden_host::process::Identity;

use crate::ChatReport;
use crate::judge::Circumstances;

/// After this long, a process with a background command's id may be another one.
const PID_TRUSTED_FOR: Duration = Duration::from_hours(24);

/// Whether a subagent or a background command works for the chat.
pub fn has_background_work(report: &ChatReport, limits: &Limits, when: &Circumstances) -> bool {
    let goes_on = |(began, pid): (Timestamp, Option<u32>)| {
        let age = Sleep::time_awake(&when.sleeps, began, when.now);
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

/// What the events of one source say of whoever writes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Worker {
    pub id: String,
    label: Option<String>,
    last_progress: Option<Timestamp>,
    /// It is below zero for a moment if a result is recorded before its call.
    open_calls: i32,
    is_at_work: bool,
    is_main_thread: bool,
}

impl Worker {
    pub fn forget_label(&mut self) {
        self.label = Default::default();
    }

    pub fn add(&mut self, event: &Event) {
        self.is_main_thread |= !event.in_subagent;
        (self.is_at_work, self.open_calls) = match &event.kind {
            EventKind::Prompt(prompt) => {
                self.label.get_or_insert_with(|| one_line(&prompt.text, 80));
                (true, 0)
            }
            EventKind::ToolCall(_) => (true, self.open_calls.saturating_add(1)),
            EventKind::ToolResult(_) => (true, self.open_calls.saturating_sub(1)),
            EventKind::Reply(reply) => (!reply.ends_turn, self.open_calls),
            EventKind::ApiError(_) | EventKind::Interrupted => (false, 0),
            _ => return,
        };
        self.last_progress = self.last_progress.max(event.at);
    }

    /// Whether it is worth keeping at hand for each survey of the chat in `state`.
    pub fn is_unfinished_subagent_of(&self, state: &SessionState) -> bool {
        self.is_at_work && !self.is_main_thread && !state.one_shot
    }

    /// A session that serves one job, whose work can be spread over several sources, as one worker.
    pub fn joined<'a>(parts: impl Iterator<Item = &'a Self>, state: &SessionState) -> Self {
        let whole = Self { id: state.key.channel.clone(), is_at_work: true, ..Self::default() };
        parts.fold(whole, |whole, part| Self {
            label: whole.label.clone().or_else(|| part.label.clone()),
            last_progress: whole.last_progress.max(part.last_progress),
            open_calls: whole.open_calls.max(part.open_calls),
            ..whole
        })
    }
}

impl Subagent {
    /// A subagent that was killed writes no last word, so its parent's process and time must tell.
    pub(crate) fn at_work(
        workers: &[Worker],
        parent: &SessionState,
        limits: &Limits,
        when: &Circumstances,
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
                silence: Sleep::time_awake(&when.sleeps, last_progress, when.now),
                in_tool_call: worker.open_calls > 0,
            })
        };
        let subagents = workers.iter().filter(|_| has_a_process).filter_map(describe);
        subagents.filter(|subagent| subagent.silence <= limits.repair_window).collect()
    }
}
