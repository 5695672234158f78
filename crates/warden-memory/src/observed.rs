use serde::{Deserialize, Serialize};
use warden_core::text::{clip, one_line};
use warden_core::{
    Event, EventKind, EventSink, Intent, Message, Prompt, Remark, RemarkKind, Reply, Sender,
    Speaker, Timestamp, ToolResult, Wants,
};

use crate::calls::{Call, Calls};
use crate::commands::is_risky;
use crate::conversation::{Conversation, MAX_MESSAGE, Turn, Voice};
use crate::effects::{Effect, Kind};
use crate::todos::Todos;

// Every list is bounded, so a session of any size folds into a few hundred kilobytes at most.
const MAX_UNANSWERED: usize = 20;
const MAX_FILES: usize = 60;
const MAX_REWINDS: usize = 20;
/// How many characters of conversation are kept by default. It is more than any way of delivering a
/// handoff can show.
pub(crate) const DEFAULT_CONVERSATION_CHARS: usize = 40_000;

/// The state of one generation, folded from its events without a model's help.
///
/// It stores text as it is given, so mask the secrets in the events first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    first_at: Option<Timestamp>,
    pub(crate) last_at: Option<Timestamp>,
    pub(crate) conversation: Conversation,
    /// How many characters of conversation to keep, if not the default `DEFAULT_CONVERSATION_CHARS`.
    room: Option<usize>,
    pub(crate) unanswered: Vec<Message>,
    /// The messages queued behind the running turn, each with its time. An entry that no person is
    /// waiting on is `None`, and only holds its place in the queue.
    queued: Vec<(Option<Timestamp>, Option<Message>)>,
    /// The messages that were replayed by the first wake since the agent last answered.
    pub(crate) replayed: Vec<Message>,
    pub(crate) last_sender: Option<Sender>,
    /// The time since which every turn, wakes aside, has come from `last_sender`.
    sender_since: Option<Timestamp>,
    pub(crate) todos: Todos,
    /// Whether a person has asked for something since the agent last touched its to-dos.
    pub(crate) has_newer_request: bool,
    last_request: Option<Timestamp>,
    files: Vec<String>,
    pub(crate) calls: Calls,
    /// The spans of time whose turns were rewound. They are remembered because a subagent's events
    /// from those spans are read later, and must be ignored.
    rewinds: Vec<(Timestamp, Option<Timestamp>)>,
    /// Whether the last turn is one of session-warden's slash commands, whose reply is left out of
    /// the conversation.
    in_our_command: bool,
    /// Whether any turn of the generation was answered.
    pub(crate) answered: bool,
    /// Whether one of our wakes reached the generation.
    pub(crate) woken: bool,
    /// Whether the last turn is one of our wakes.
    pub(crate) in_wake: bool,
    turn_open: bool,
    error: Option<String>,
    /// The messages that a tentative reply answered. They count as unanswered again if a tool call
    /// shows that the turn went on.
    last_answer: Option<Vec<Message>>,
    pub(crate) turn_started: Option<Timestamp>,
    /// Whether the runtime or another agent started the last turn, such as a heartbeat, after a
    /// turn that failed. A reply to such a turn does not answer the waiting messages.
    in_aside: bool,
    /// The messages that were unanswered when the last turn was stopped. Cleared when the next turn
    /// begins.
    pub(crate) stopped: Vec<Message>,
    /// When a turn was last stopped, and that turn's messages. Unlike `stopped`, this is kept when
    /// the next turn begins.
    last_stop: (Option<Timestamp>, Vec<Message>),
    /// Whether the generation has had a prompt other than a wake.
    pub(crate) was_prompted: bool,
    /// The name of the handoff with which `continue` started the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    continues: Option<String>,
}

impl Observed {
    /// Creates an `Observed` that keeps about this many `characters` of the conversation, for a
    /// model to summarise.
    pub fn with_room(characters: usize) -> Self {
        Self { room: Some(characters), ..Self::default() }
    }

    /// Updates the state with the session's next event.
    pub fn add(&mut self, event: &Event) {
        if event.in_subagent {
            return self.add_subagent_work(event);
        }
        self.conversation.keep_within(self.room.unwrap_or(DEFAULT_CONVERSATION_CHARS));
        match &event.kind {
            EventKind::Prompt(prompt) => self.add_prompt(prompt, event.at),
            EventKind::Queued(prompt) => {
                let message = prompt.is_awaited().then(|| clipped(prompt));
                return push_latest(&mut self.queued, (event.at, message), MAX_UNANSWERED);
            }
            EventKind::Dequeued(words) => return self.dequeue(words.as_deref(), event.at),
            EventKind::Remark(remark) => self.add_remark(remark, event.at),
            EventKind::Rewound(since) => self.rewind(*since, event.at),
            EventKind::Goal(goal) => self.todos.set_goal(goal.as_deref(), event.at),
            EventKind::Reply(reply) => self.add_reply(reply, event.at),
            EventKind::ToolCall(call) => {
                if let Some(messages) = self.last_answer.take() {
                    self.unanswered = messages;
                    self.turn_open = true;
                    self.conversation.reopen_turn();
                }
                self.calls
                    .start(call, event.at)
                    .into_iter()
                    .for_each(|early| self.add_result(&early));
            }
            EventKind::ToolResult(result) => self.add_result(result),
            EventKind::BackgroundEnded(id) => {
                let ended = self.calls.take_from_background(id);
                ended.into_iter().for_each(|call| self.add_effects(&call, None));
            }
            EventKind::CompactionSummary(summary) => {
                self.conversation.add_compaction(summary, event.at)
            }
            EventKind::ApiError(failure) => self.error = Some(one_line(&failure.message, 200)),
            // Whoever stops a turn does not want it resumed, so its messages stop counting as
            // unanswered.
            EventKind::Interrupted => {
                self.stopped.append(&mut self.unanswered);
                // A stop that is known only from the chat's state has no timestamp, so use the last
                // event's.
                self.last_stop = (event.at.or(self.last_at), self.stopped.clone());
                if std::mem::take(&mut self.turn_open) {
                    self.conversation.turn_at(None).was_stopped = true;
                }
            }
            _ => return,
        }
        self.first_at = self.first_at.or(event.at);
        self.last_at = self.last_at.max(event.at);
    }

    /// Records that `wake`, which was just added, replays `messages`. The messages count as
    /// unanswered in the wake's place, because they have their senders and the wake's text does
    /// not.
    pub fn add_replayed(&mut self, wake: &Prompt, messages: &[Message]) {
        let whole = clipped(wake);
        self.unanswered.retain(|message| *message != whole);
        if wake.is_awaited() {
            // This wake relays messages that no earlier turn has, so they replace its turn in the
            // conversation.
            let at = self.conversation.turns.pop().and_then(|relay| relay.at);
            messages
                .iter()
                .for_each(|message| self.conversation.push(Turn::of_message(at, message)));
        }
        for message in messages {
            if !self.unanswered.contains(message) {
                push_latest(&mut self.unanswered, message.clone(), MAX_UNANSWERED);
            }
        }
        if self.replayed.is_empty() {
            self.replayed = messages.to_vec();
        }
    }

    /// The messages of the last turn that was stopped, if that was at `time` or later.
    pub fn stopped_since(&self, time: Timestamp) -> &[Message] {
        if self.last_stop.0 >= Some(time) { &self.last_stop.1 } else { &[] }
    }

    /// The messages of people that still wait in the runtime's queue.
    pub(crate) fn queued(&self) -> impl Iterator<Item = &Message> {
        self.queued.iter().filter_map(|(_, message)| message.as_ref())
    }

    /// Removes a message from the queue: the one with these `words`, or the oldest if none are
    /// given. Words that match no message remove the oldest placeholder.
    fn dequeue(&mut self, words: Option<&str>, at: Option<Timestamp>) {
        let words = words.map(|words| clip(words.trim(), MAX_MESSAGE));
        let by_words = self.queued.iter().position(|(_, message)| {
            message.as_ref().is_some_and(|message| Some(&*message.text) == words.as_deref())
        });
        let oldest =
            || self.queued.iter().position(|(_, message)| words.is_none() || message.is_none());
        let taken = by_words.or_else(oldest).and_then(|place| self.queued.remove(place).1);
        // Older versions of Claude Code record no prompt for a message that joins a running turn.
        if let Some(message) = taken.filter(|_| words.is_none() && self.turn_open) {
            self.conversation.push(Turn::of_message(at, &message));
        }
    }

    /// Why the last turn seems unfinished, judged from the events alone. `None` if it seems
    /// finished.
    pub fn unfinished(&self) -> Option<String> {
        (self.turn_open || self.queued().next().is_some()).then(|| {
            match (&self.error, self.was_at_work()) {
                (Some(error), _) => format!("the last turn failed: {error}"),
                (None, true) => "a tool call never returned".to_owned(),
                (None, false) => "the last turn has no answer".to_owned(),
            }
        })
    }

    /// The name of the handoff with which `continue` started the session, if it did.
    pub fn continues(&self) -> Option<&str> {
        self.continues.as_deref()
    }

    /// The files that were changed, the latest last.
    pub fn files(&self) -> &[String] {
        &self.files
    }

    /// When a person last asked for something.
    pub fn last_request(&self) -> Option<Timestamp> {
        self.last_request
    }

    /// The person whose turn started `subagent`, if that is certain. It is certain when every turn
    /// since the subagent began has come from the same person.
    pub fn sender_behind(&self, subagent: &Self) -> Option<&Sender> {
        self.last_sender.as_ref().filter(|_| {
            self.sender_since.zip(subagent.first_at).is_some_and(|(since, began)| since <= began)
        })
    }

    /// Whether a tool call of the last turn has not returned.
    pub(crate) fn was_at_work(&self) -> bool {
        self.calls.open.iter().any(|call| call.at >= self.turn_started)
    }

    fn add_prompt(&mut self, prompt: &Prompt, at: Option<Timestamp>) {
        self.in_aside = matches!(prompt.speaker, Speaker::System | Speaker::Agent)
            && (self.in_aside || self.error.is_some());
        self.turn_started = at;
        self.stopped = Vec::new();
        self.turn_open = true;
        self.error = None;
        self.last_answer = None;
        self.in_wake = matches!(prompt.speaker, Speaker::Warden(_));
        self.woken |= self.in_wake;
        if let Speaker::Warden(tag) = &prompt.speaker
            && let Some(name) = tag.strip_prefix(Prompt::CONTINUE)
        {
            self.continues = Some(name.to_owned());
        }
        if !self.in_wake {
            // A turn that another agent or the runtime starts has no sender, so that its work is
            // not attributed to the person who spoke before it.
            let sender = prompt.sender.clone().filter(|_| prompt.is_awaited());
            if sender != self.last_sender {
                self.sender_since = at;
            }
            self.last_sender = sender;
            self.was_prompted = true;
        }
        self.in_our_command = prompt.speaker == Speaker::System && prompt.text.starts_with('/');
        let message = clipped(prompt);
        self.conversation.push(match prompt.speaker {
            Speaker::Person => Turn::of_message(at, &message),
            Speaker::Agent => Turn::new(at, Voice::Agent, &prompt.text),
            _ => Turn::new(at, Voice::Nobody, ""),
        });
        if prompt.is_awaited() && !(message.text.is_empty() && message.attachments.is_empty()) {
            self.has_newer_request = true;
            self.last_request = self.last_request.max(at);
            // A runtime may record a message again with each retry, so keep only its latest copy.
            push_latest(&mut self.unanswered, message, MAX_UNANSWERED);
        }
    }

    fn add_remark(&mut self, remark: &Remark, at: Option<Timestamp>) {
        let voice = match (&remark.sender, &self.conversation.turn_at(at).voice) {
            (None, guest @ Voice::Guest(_)) => guest.clone(),
            (sender, _) => Voice::of(sender.as_ref()),
        };
        let mut turn = Turn::new(at, voice, &remark.text);
        turn.occasion = match &remark.kind {
            RemarkKind::Answer(question) => format!("asked \"{}\"", one_line(question, 120)),
            RemarkKind::Refusal(id) => match self.calls.take_open(id) {
                Some(call) if !call.intent.subject().is_empty() => {
                    format!("refusing {}", call.gist())
                }
                _ if remark.text.is_empty() => return,
                _ => "refusing".into(),
            },
            RemarkKind::Approval(file) => {
                turn.is_plan = true;
                let place = file.as_ref().map(|file| format!(" in {}", one_line(file, 300)));
                format!("who approved your plan{}", place.unwrap_or_default())
            }
            _ => String::new(),
        };
        self.conversation.insert(turn);
    }

    fn add_reply(&mut self, reply: &Reply, at: Option<Timestamp>) {
        // Our wakes ask an agent with nothing to do to reply only "OK", which is not worth keeping.
        let is_acknowledgement =
            self.in_wake && self.unanswered.is_empty() && reply.text.trim() == "OK";
        if !self.in_our_command && !is_acknowledgement {
            self.conversation.add_reply(reply, at);
        }
        if reply.ends_turn && self.turn_open {
            self.answered = true;
            self.turn_open = false;
            self.error = None;
            // A message that was queued before this turn began, and is still queued, belonged to a
            // process that died.
            self.queued.retain(|(at, _)| *at > self.turn_started);
            if !self.in_aside {
                self.replayed.clear();
                let answered = std::mem::take(&mut self.unanswered);
                self.last_answer = reply.tentative.then_some(answered);
            }
        }
    }

    fn rewind(&mut self, since: Timestamp, until: Option<Timestamp>) {
        self.conversation.rewind(since);
        self.todos.rewind(since);
        self.calls.open.retain(|call| call.at < Some(since));
        let is_live = |message: &Message| self.conversation.has(message);
        self.unanswered.retain(is_live);
        self.stopped = Vec::new();
        self.turn_open = false;
        self.error = None;
        push_latest(&mut self.rewinds, (since, until), MAX_REWINDS);
    }

    pub(crate) fn was_rewound(&self, at: Option<Timestamp>) -> bool {
        self.rewinds.iter().any(|(since, until)| (Some(*since)..*until).contains(&at))
    }

    /// Records a subagent's edits, outside changes and risky commands as the session's own.
    /// Everything else that the subagent does is ignored.
    fn add_subagent_work(&mut self, event: &Event) {
        match &event.kind {
            _ if self.was_rewound(event.at) => {}
            EventKind::ToolCall(call) => match &call.intent {
                Intent::Command(command) if !is_risky(command) => {}
                Intent::Edit(_) | Intent::Patch(_) | Intent::Change(_) | Intent::Command(_) => {
                    self.calls
                        .start(call, event.at)
                        .into_iter()
                        .for_each(|early| self.add_result(&early));
                }
                _ => {}
            },
            EventKind::ToolResult(result) => self.add_result(result),
            _ => {}
        }
    }

    fn add_result(&mut self, result: &ToolResult) {
        let Some(call) = self.calls.finish(result) else { return };
        if !result.is_error && self.todos.follow(&call.intent, result, call.at) {
            self.has_newer_request = false;
        }
        self.add_effects(&call, Some(result));
    }

    fn add_effects(&mut self, call: &Call, result: Option<&ToolResult>) {
        for effect in Effect::of(&call.name, &call.intent, result) {
            if effect.kind == Kind::File {
                push_latest(&mut self.files, effect.subject.clone(), MAX_FILES);
            }
            self.conversation.add_effect(effect, call.at);
        }
    }
}

/// The message in `prompt`, with its text cut to `MAX_MESSAGE` characters.
fn clipped(prompt: &Prompt) -> Message {
    let mut message = prompt.to_message();
    message.text = clip(&message.text, MAX_MESSAGE).into_owned();
    message.verbatim = message.verbatim.map(|sent| clip(&sent, MAX_MESSAGE).into_owned());
    message
}

/// Appends `entry` to `list` and removes any earlier copy. Drops the oldest entry if the list would
/// grow beyond `max`.
pub(crate) fn push_latest<T: PartialEq>(list: &mut Vec<T>, entry: T, max: usize) {
    list.retain(|known| *known != entry);
    if list.len() >= max {
        list.remove(0);
    }
    list.push(entry);
}

impl EventSink for Observed {
    fn wants(&self) -> Wants {
        Wants::ALL.without(Wants::USAGE)
    }

    fn event(&mut self, event: Event) {
        self.add(&event);
    }

    fn restart(&mut self) {
        *self = Self { room: self.room, ..Self::default() };
    }
}
