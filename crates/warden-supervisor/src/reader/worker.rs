//! Tracks a subagent's activity from the events in its own source.

use serde::{Deserialize, Serialize};
use warden_core::text::one_line;
use warden_core::{Event, EventKind, SessionState, Timestamp};

/// The activity of the agent or subagent that writes one source, as its events show it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Worker {
    pub id: String,
    pub label: Option<String>,
    pub last_progress: Option<Timestamp>,
    /// The number of tool calls that await a result. It is briefly negative if a result is recorded
    /// before its call.
    pub open_calls: i32,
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

    /// Whether this is a subagent that is still working for the chat in `state`. Only such workers
    /// are kept in the reading's summary, which every survey loads.
    pub fn is_unfinished_subagent_of(&self, state: &SessionState) -> bool {
        self.is_at_work && !self.is_main_thread && !state.one_shot
    }

    /// Combines the sources of a one-shot session into a single worker. Such a session serves one
    /// job, whose work can be spread over several sources.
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
