//! Folds a session's last events into what a listing shows of it.

use warden_core::text::{is_among, one_line};
use warden_core::{Activity, Event, EventKind, EventSink, Speaker, Timestamp};

/// The tools with which an agent asks the person a question.
const ASKING: &str = "request_user_input question";

/// What the events at the end of a transcript show about its session.
#[derive(Clone, Default)]
pub struct LastTurn {
    /// How the last turn ended. It is `Running` if that turn has not ended, and `None` if there was
    /// no turn.
    pub ending: Option<Activity>,
    /// The time of the last event.
    pub last_at: Option<Timestamp>,
    /// The model and the prompt size of the last call.
    pub last_call: Option<(String, u64)>,
    /// The start of the person's last request. Its secrets are not masked.
    pub last_request: Option<String>,
    /// Whether the last event is a call that asks the person a question.
    pub is_asking: bool,
    /// Whether a line could not be parsed.
    pub is_damaged: bool,
}

impl EventSink for LastTurn {
    fn event(&mut self, event: Event) {
        self.last_at = self.last_at.max(event.at);
        if !event.in_subagent && !matches!(event.kind, EventKind::Usage(_)) {
            self.is_asking =
                matches!(&event.kind, EventKind::ToolCall(call) if is_among(ASKING, &call.name));
        }
        self.ending = Some(match event.kind {
            _ if event.in_subagent => return,
            EventKind::Usage(usage) if usage.context() > 0 => {
                return self.last_call = Some((usage.model.clone(), usage.context()));
            }
            EventKind::Prompt(prompt) if prompt.speaker == Speaker::Person => {
                self.last_request = Some(one_line(&prompt.text, 400));
                Activity::Running
            }
            EventKind::Reply(reply) if reply.ends_turn => Activity::Idle,
            EventKind::ApiError(failure) => Activity::Failed(failure),
            EventKind::Interrupted => Activity::Aborted,
            EventKind::Rewound(_) => Activity::Idle,
            EventKind::Prompt(_) | EventKind::ToolCall(_) => Activity::Running,
            // A command in the background may return after its turn has ended.
            EventKind::ToolResult(_) if self.ending.is_none() => Activity::Running,
            _ => return,
        });
    }

    fn damaged(&mut self) {
        self.is_damaged = true;
    }
}
