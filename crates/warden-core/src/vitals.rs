use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::repetition::Repetition;
use crate::{Cycle, Event, EventKind, EventSink, Failure, Sender, Speaker};

/// More than any sensible loop limit, and few enough to store with every session.
const REMEMBERED: usize = 64;

/// The figures of one generation that the policy needs, folded from its events.
///
/// Sources may be read one after another, so every instant here is a maximum, not the last seen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Vitals {
    /// Prompts in the main thread.
    pub prompts: u64,
    /// Those of them that a person sent.
    pub requests: u64,
    /// Compactions of the main thread.
    pub compactions: u64,
    /// The context size at the first model call.
    pub first_context: Option<u64>,
    /// The context size now.
    pub context: Option<u64>,
    /// Who sent the last message that a person sent.
    pub last_sender: Option<Sender>,
    /// The last prompt, reply or tool event, a subagent's too.
    pub last_progress: Option<Timestamp>,
    /// The last prompt.
    pub last_prompt: Option<Timestamp>,
    /// The last prompt that a person sent.
    pub last_request: Option<Timestamp>,
    /// The last reply that ended a turn.
    pub last_answer: Option<Timestamp>,
    /// Stretches of history that could not be understood.
    pub damaged: u64,
    /// The model of the last call, and the largest request that it has answered in a row of calls.
    largest_request: Option<(String, u64)>,
    /// The calls whose work goes on in the background, each with its start and its process.
    background: VecDeque<(String, Timestamp, Option<u32>)>,
    last_error: Option<(Timestamp, Failure)>,
    /// Whether a person's message has had no answer in a turn of its own or of ours.
    answer_owed: bool,
    /// How its turn failed, if a turn of the runtime's own has come since.
    overtaken: Option<(Timestamp, Failure)>,
    open_calls: VecDeque<(String, Timestamp)>,
    /// The last result that had no call. A runtime may record it just before its call.
    early_result: Option<String>,
    repetition: Repetition,
    /// The last reply that surely ended a turn.
    turn_ended: Option<Timestamp>,
    /// When the model calls failed that have had no success after them.
    errors_in_a_row: VecDeque<Timestamp>,
    wake_tags: VecDeque<String>,
    in_wake: bool,
}

impl Vitals {
    /// Drops the words that it holds, of tool calls and errors. Its counts and times stay.
    pub fn forget_words(&mut self) {
        self.repetition = Repetition::default();
        let failures = self.last_error.iter_mut().chain(&mut self.overtaken);
        failures.for_each(|(_, failure)| failure.message.clear());
    }

    /// Takes in the next event.
    pub fn add(&mut self, event: &Event) {
        use EventKind::*;
        if matches!(event.kind, Prompt(_) | Reply(_) | ToolCall(_) | ToolResult(_)) {
            self.last_progress = self.last_progress.max(event.at);
            self.errors_in_a_row.retain(|at| Some(*at) > self.last_progress);
        }
        match (&event.kind, event.at) {
            (ToolCall(call), Some(at)) => {
                if self.early_result.take_if(|id| *id == call.id).is_none() {
                    remember(&mut self.open_calls, (call.id.clone(), at));
                }
                if !event.in_subagent {
                    self.repetition.add_call(call, at);
                }
            }
            (ToolResult(result), at) => {
                if let Some(at) = at.filter(|_| result.in_background || result.pid.is_some()) {
                    remember(&mut self.background, (result.call_id.clone(), at, result.pid));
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
                    remember(&mut self.wake_tags, tag.clone());
                }
            }
            (Reply(reply), at) if reply.ends_turn => {
                self.last_answer = self.last_answer.max(at);
                self.turn_ended = self.turn_ended.max(at.filter(|_| !reply.tentative));
                self.answer_owed = self.overtaken.is_some();
            }
            (Interrupted, _) => (self.answer_owed, self.overtaken) = (false, None),
            // A fork repeats old replies with their usage zeroed.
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
                // The runtime has dealt with an overflow by itself.
                self.last_error.take_if(|(_, error)| error.cause == crate::Cause::Session);
            }
            (ApiError(failure) | Retry(failure), Some(at)) => self.add_error(at, failure),
            _ => {}
        }
    }

    /// A runtime often follows the provider's error with a vaguer one of its own.
    fn add_error(&mut self, at: Timestamp, failure: &Failure) {
        remember(&mut self.errors_in_a_row, at);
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

    /// The most telling error since the last prompt.
    pub fn error_of_last_turn(&self) -> Option<&Failure> {
        let (at, failure) = self.last_error.as_ref()?;
        (Some(*at) >= self.last_prompt.max(self.last_answer)).then_some(failure)
    }

    /// When and how a person's message failed, if only turns such as heartbeats have come since.
    pub fn overtaken_failure(&self) -> Option<(Timestamp, &Failure)> {
        self.overtaken.as_ref().map(|(at, failure)| (*at, failure))
    }

    /// Whether a person's message, or our wake, has had no answer.
    pub fn owes_an_answer(&self) -> bool {
        self.answer_owed || self.in_wake && self.last_answer < self.last_prompt
    }

    /// The largest request that the present model has answered.
    pub fn largest_request(&self) -> u64 {
        self.largest_request.as_ref().map_or(0, |(_, tokens)| *tokens)
    }

    /// When each piece of background work began whose end is not recorded, and its process.
    pub fn background_work(&self) -> impl Iterator<Item = (Timestamp, Option<u32>)> {
        self.background.iter().map(|(_, at, pid)| (*at, *pid))
    }

    /// Whether a tool call of the last turn has not returned.
    pub fn has_open_call(&self) -> bool {
        self.open_calls.iter().any(|(_, at)| Some(*at) >= self.last_prompt)
    }

    /// The cycle that the last turn's last `count` tool calls, or a few more, go round in. A call
    /// that comes once in each turn, as in a heartbeat, makes none.
    pub fn cycle(&self, count: usize) -> Option<Cycle> {
        self.repetition.cycle(count, self.last_prompt.max(self.turn_ended))
    }

    /// When the last `count` model calls began to fail, if nothing else has happened since.
    pub fn errors_since(&self, count: usize) -> Option<Timestamp> {
        let first = self.errors_in_a_row.get(self.errors_in_a_row.len().checked_sub(count)?);
        first.copied().filter(|at| Some(*at) >= self.last_progress)
    }

    /// Whether the last prompt is one of ours, with a tag that starts with `purpose`.
    pub fn is_last_prompt_ours(&self, purpose: &str) -> bool {
        self.in_wake && self.wake_tags.back().is_some_and(|tag| tag.starts_with(purpose))
    }

    /// Whether the wake with this tag has reached the chat.
    pub fn has_wake(&self, tag: &str) -> bool {
        self.wake_tags.iter().any(|seen| seen == tag)
    }
}

pub(crate) fn remember<T>(list: &mut VecDeque<T>, item: T) {
    if list.len() == REMEMBERED {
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
