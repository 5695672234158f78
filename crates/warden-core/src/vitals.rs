use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::repetition::Repetition;
use crate::{Cycle, Event, EventKind, EventSink, Failure, Sender, Speaker};

/// The most entries in each list of recent items. This is more than any sensible loop limit, and
/// few enough to store with every session.
const MAX_REMEMBERED: usize = 64;

/// The counts and times of one generation that the policy needs, folded from its events.
///
/// Sources may be read one after another, so each time here is the latest of all events, and not
/// the time of the last event that was read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Vitals {
    /// The number of prompts in the main thread.
    pub prompts: u64,
    /// The number of prompts in the main thread that a person sent.
    pub requests: u64,
    /// The number of compactions of the main thread.
    pub compactions: u64,
    /// The context size at the first model call, in tokens.
    pub first_context: Option<u64>,
    /// The current context size, in tokens.
    pub context: Option<u64>,
    /// The sender of the last prompt that came from a person.
    pub last_sender: Option<Sender>,
    /// The time of the last prompt, reply or tool event, including those of subagents.
    pub last_progress: Option<Timestamp>,
    /// The time of the last prompt.
    pub last_prompt: Option<Timestamp>,
    /// The time of the last prompt that a person sent.
    pub last_request: Option<Timestamp>,
    /// The time of the last reply that ended a turn.
    pub last_answer: Option<Timestamp>,
    /// The number of parts of the history that could not be parsed.
    pub damaged: u64,
    /// The model of the last call, and the largest context that it has answered since the model
    /// last changed.
    largest_request: Option<(String, u64)>,
    /// The tool calls whose work continues in the background, each as its call id, start time and
    /// process id.
    background: VecDeque<(String, Timestamp, Option<u32>)>,
    last_error: Option<(Timestamp, Failure)>,
    /// Whether a person's message is still unanswered, both by its own turn and by any wake.
    answer_owed: bool,
    /// When and how the turn of a person's unanswered message failed. It is set once a prompt from
    /// the runtime or another agent has followed that failure.
    overtaken: Option<(Timestamp, Failure)>,
    open_calls: VecDeque<(String, Timestamp)>,
    /// The call id of the last tool result, if no open call matched it. A runtime may record a
    /// result just before its call.
    early_result: Option<String>,
    repetition: Repetition,
    /// The time of the last reply that is known for certain to have ended a turn.
    turn_ended: Option<Timestamp>,
    /// The times of the failed model calls that no progress has followed.
    errors_in_a_row: VecDeque<Timestamp>,
    /// The tags of the latest wakes in the history, oldest first.
    wake_tags: VecDeque<String>,
    /// Whether the last prompt is a wake.
    in_wake: bool,
}

impl Vitals {
    /// Erases the stored text of tool calls and errors. The counts and times are kept, except for
    /// the recent calls that are used to detect loops.
    pub fn forget_words(&mut self) {
        self.repetition = Repetition::default();
        let failures = self.last_error.iter_mut().chain(&mut self.overtaken);
        failures.for_each(|(_, failure)| failure.message.clear());
    }

    /// Updates the vitals with the next event.
    pub fn add(&mut self, event: &Event) {
        use EventKind::*;
        if matches!(event.kind, Prompt(_) | Reply(_) | ToolCall(_) | ToolResult(_)) {
            self.last_progress = self.last_progress.max(event.at);
            self.errors_in_a_row.retain(|at| Some(*at) > self.last_progress);
        }
        match (&event.kind, event.at) {
            (ToolCall(call), Some(at)) => {
                if self.early_result.take_if(|id| *id == call.id).is_none() {
                    push_bounded(&mut self.open_calls, (call.id.clone(), at));
                }
                if !event.in_subagent {
                    self.repetition.add_call(call, at);
                }
            }
            (ToolResult(result), at) => {
                if let Some(at) = at.filter(|_| result.in_background || result.pid.is_some()) {
                    push_bounded(&mut self.background, (result.call_id.clone(), at, result.pid));
                }
                let has_call = self.open_calls.iter().any(|(id, _)| *id == result.call_id);
                self.early_result = (!has_call).then(|| result.call_id.clone());
                self.open_calls.retain(|(id, _)| *id != result.call_id);
                self.repetition.add_result(result);
            }
            (BackgroundEnded(call), _) => self.background.retain(|(id, ..)| id != call),
            _ if event.in_subagent => {}
            (Prompt(prompt), at) => {
                self.overtaken = match prompt.speaker {
                    Speaker::System | Speaker::Agent if self.answer_owed => {
                        let failed = self.error_of_last_turn().and(self.last_error.clone());
                        self.overtaken.take().or(failed)
                    }
                    _ => None,
                };
                self.answer_owed |= prompt.is_awaited();
                self.in_wake = matches!(prompt.speaker, Speaker::Warden(_));
                self.prompts += 1;
                if prompt.speaker == Speaker::Person {
                    self.requests += 1;
                    self.last_request = self.last_request.max(at);
                    self.last_sender.clone_from(&prompt.sender);
                }
                self.last_prompt = self.last_prompt.max(at);
                if let Speaker::Warden(tag) = &prompt.speaker {
                    push_bounded(&mut self.wake_tags, tag.clone());
                }
            }
            (Reply(reply), at) if reply.ends_turn => {
                self.last_answer = self.last_answer.max(at);
                self.turn_ended = self.turn_ended.max(at.filter(|_| !reply.tentative));
                self.answer_owed = self.overtaken.is_some();
            }
            (Interrupted, _) => (self.answer_owed, self.overtaken) = (false, None),
            // A forked session repeats old replies with their usage set to zero, so those are
            // skipped.
            (Usage(usage), _) if usage.context() > 0 => {
                self.context = Some(usage.context());
                self.first_context = self.first_context.or(self.context);
                let same_model = self.largest_request.take().filter(|(of, _)| *of == usage.model);
                let (model, largest) = same_model.unwrap_or_else(|| (usage.model.clone(), 0));
                self.largest_request = Some((model, largest.max(usage.context())));
            }
            (Compaction(compaction), _) => {
                self.compactions += 1;
                self.context = compaction.tokens_after;
                // The compaction has resolved a context overflow, so that error no longer applies.
                self.last_error.take_if(|(_, error)| error.cause == crate::Cause::Session);
            }
            (ApiError(failure) | Retry(failure), Some(at)) => self.add_error(at, failure),
            _ => {}
        }
    }

    /// Records a failed model call. A more informative error from the same turn is kept, because a
    /// runtime often follows the provider's error with a vaguer one of its own.
    fn add_error(&mut self, at: Timestamp, failure: &Failure) {
        push_bounded(&mut self.errors_in_a_row, at);
        let vague = failure.cause == crate::Cause::Unknown;
        let keep = match (self.error_of_last_turn(), &self.last_error) {
            (Some(known), _) if known.cause == crate::Cause::Session => true,
            (Some(known), Some((then, _))) if known.cause != crate::Cause::Unknown => {
                vague || (at < *then && failure.clears_at.is_none())
            }
            _ => false,
        };
        if !keep && Some(at) >= self.last_prompt {
            self.last_error = Some((at, failure.clone()));
        }
    }

    /// The most informative error since the last prompt, unless an answer has followed it.
    pub fn error_of_last_turn(&self) -> Option<&Failure> {
        let (at, failure) = self.last_error.as_ref()?;
        (Some(*at) >= self.last_prompt.max(self.last_answer)).then_some(failure)
    }

    /// When and how the turn of a person's message failed, if only automatic turns, such as
    /// heartbeats, have come since.
    pub fn overtaken_failure(&self) -> Option<(Timestamp, &Failure)> {
        self.overtaken.as_ref().map(|(at, failure)| (*at, failure))
    }

    /// Whether a person's message, or a wake, is still unanswered.
    pub fn owes_an_answer(&self) -> bool {
        self.answer_owed || self.in_wake && self.last_answer < self.last_prompt
    }

    /// The largest context, in tokens, that the current model has answered.
    pub fn largest_request(&self) -> u64 {
        self.largest_request.as_ref().map_or(0, |(_, tokens)| *tokens)
    }

    /// The start time and process id of each background job whose end has not been recorded.
    pub fn background_work(&self) -> impl Iterator<Item = (Timestamp, Option<u32>)> {
        self.background.iter().map(|(_, at, pid)| (*at, *pid))
    }

    /// Whether a tool call of the last turn has not returned.
    pub fn has_open_call(&self) -> bool {
        self.open_calls.iter().any(|(_, at)| Some(*at) >= self.last_prompt)
    }

    /// The cycle that the last turn's latest `count` tool calls, or a few more, form. Only calls
    /// within one turn count, so a call that is made once in each turn, as in a heartbeat, is not a
    /// cycle.
    pub fn cycle(&self, count: usize) -> Option<Cycle> {
        self.repetition.cycle(count, self.last_prompt.max(self.turn_ended))
    }

    /// If the last `count` model calls all failed and nothing else has happened since, the time of
    /// the first of those failures.
    pub fn errors_since(&self, count: usize) -> Option<Timestamp> {
        let first = self.errors_in_a_row.get(self.errors_in_a_row.len().checked_sub(count)?);
        first.copied().filter(|at| Some(*at) >= self.last_progress)
    }

    /// Whether the last prompt is a wake whose tag starts with `purpose`.
    pub fn is_last_prompt_ours(&self, purpose: &str) -> bool {
        self.in_wake && self.wake_tags.back().is_some_and(|tag| tag.starts_with(purpose))
    }

    /// Whether the wake with this tag has reached the chat.
    pub fn has_wake(&self, tag: &str) -> bool {
        self.wake_tags.iter().any(|seen| seen == tag)
    }
}

/// Appends `item` to `list`, and drops the oldest entry if the list already has `MAX_REMEMBERED`
/// entries.
pub(crate) fn push_bounded<T>(list: &mut VecDeque<T>, item: T) {
    if list.len() == MAX_REMEMBERED {
        list.pop_front();
    }
    list.push_back(item);
}

impl EventSink for Vitals {
    fn event(&mut self, event: Event) {
        self.add(&event);
    }

    fn damaged(&mut self) {
        self.damaged += 1;
    }

    fn restart(&mut self) {
        *self = Self::default();
    }
}
